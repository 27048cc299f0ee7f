"""The two workers: one for recordings and one for live frames.

`NAME.py` holds a worker's messages and its thread in the daemon. `NAME_process.py` is its child process.
"""
