"""The commands. Each imports its large libraries inside its function, so that all of them start quickly."""
