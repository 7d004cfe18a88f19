"""What a run leaves and shows: its folder, checkpoints, report, display, loggers and users' events."""
