"""Pictures and their times become an azimuth. No sockets, threads or clock."""
