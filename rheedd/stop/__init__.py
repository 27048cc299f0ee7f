"""The stop logic decides when and where to stop the wafer. `planner.py` is the way in.

It takes values and a timestamp, and returns values. It uses no socket, file, thread or clock.
"""
