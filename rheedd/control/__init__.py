"""When and where to stop. Values and a timestamp go in and values come out: no socket, file, thread or clock."""
