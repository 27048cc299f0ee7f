"""Thin commands. Heavy libraries are imported inside each, so that all of them start quickly."""
