"""Simulated RHEED pictures, videos and a chamber with a motor."""
