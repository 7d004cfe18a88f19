"""The typed options of each mode, under the names that ultralytics uses."""
