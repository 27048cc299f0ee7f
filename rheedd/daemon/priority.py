"""Gives the daemon real-time priority for the last moments before `now`, if the system allows it.

On a busy machine an ordinary thread may wait several milliseconds for a core. All of the daemon's threads are
raised, because ZeroMQ's thread must send the message, and any other may be holding the interpreter.
"""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

LOOP_PRIORITY, OTHERS_PRIORITY = 2, 1  # the lowest there are


class RealTimePriority:
    """Only the loop's thread may use it."""

    def __init__(self) -> None:
        self._raised = False
        # A policy that the administrator chose is left alone.
        self._allowed = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER

    def set(self, raised: bool) -> None:
        if raised == self._raised or not self._allowed:
            return
        self._raised = raised
        # RESET_ON_FORK keeps new processes from inheriting the priority. Only root may clear that flag again.
        policy = (os.SCHED_FIFO if raised else os.SCHED_OTHER) | os.SCHED_RESET_ON_FORK
        for thread in (int(task.name) for task in Path("/proc/self/task").iterdir()):
            priority = LOOP_PRIORITY if thread == threading.get_native_id() else OTHERS_PRIORITY
            with suppress(OSError):  # not granted, or that thread has ended
                os.sched_setscheduler(thread, policy, os.sched_param(priority if raised else 0))
