"""Models in memory and on disk: our own files, ultralytics checkpoints, and exports."""
