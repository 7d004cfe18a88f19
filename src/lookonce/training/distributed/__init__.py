"""Starting and joining the processes of a run on several devices."""
