"""Finds the time of each frame: in timestamps, in names and tags, or in fields beside the frames."""
