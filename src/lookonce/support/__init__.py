"""What every layer needs: files, documents, the terminal and threads."""
