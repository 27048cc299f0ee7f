"""The daemon. `main.py` shows how its parts are connected."""
