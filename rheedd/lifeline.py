"""Kills a group of child processes when this process ends, however it ends. Linux only."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lifeline(process_group: int) -> Iterator[None]:
    """The group is killed when the block ends, and also if this process dies first, even by `kill -9`.

    When one end of a pipe closes, the kernel signals the owner of the other end. Here the group owns both
    ends, since a dying process closes them in no set order, and the signal is SIGKILL.
    """
    ends = os.pipe()
    try:
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -process_group)
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
        yield
    finally:
        for end in ends:
            os.close(end)
