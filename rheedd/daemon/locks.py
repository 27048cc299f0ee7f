"""File locks that keep two daemons apart. The kernel releases them when the process ends, however it ends."""

import fcntl
import os
from pathlib import Path

from rheedd.errors import RheeddError


def claim(path: Path, what: str) -> int:
    """Locks a folder, or a file that is made if need be. Closing the returned descriptor lets it go."""
    descriptor = os.open(path, os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        os.close(descriptor)
        raise RheeddError(f"another rheedd is already running on {what}") from error
    return descriptor
