"""Runs each plugin in a process of its own, and calls its hooks."""
