"""Finds new recordings in the watched folder. `watcher.py` is the way in."""
