"""Real-time priority for the last moments before `now`, where the system grants it; the unit does.

On a busy machine an ordinary thread that wakes may wait several milliseconds for a core. All of the daemon's
threads are raised, since ZeroMQ's must send the message, and any other may be holding the interpreter.
"""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

LOOP_PRIORITY, OTHERS_PRIORITY = 2, 1  # the lowest there are


class RealTimePriority:
    """For the loop's thread."""

    def __init__(self) -> None:
        self._hurrying = False
        # A policy that the administrator chose is left alone.
        self._may = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER

    def set(self, hurrying: bool) -> None:
        if hurrying == self._hurrying or not self._may:
            return
        self._hurrying = hurrying
        # Nothing that is started meanwhile inherits it. Once set, only root may take that flag off again.
        policy = (os.SCHED_FIFO if hurrying else os.SCHED_OTHER) | os.SCHED_RESET_ON_FORK
        for thread in (int(task.name) for task in Path("/proc/self/task").iterdir()):
            priority = LOOP_PRIORITY if thread == threading.get_native_id() else OTHERS_PRIORITY
            with suppress(OSError):  # not granted, or that thread has ended
                os.sched_setscheduler(thread, policy, os.sched_param(priority if hurrying else 0))
