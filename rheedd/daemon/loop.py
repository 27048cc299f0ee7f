"""The main thread's loop. Everything that touches the stop logic or a socket runs here, one call at a time.

Nothing that runs here may wait for a disk, a pipe or another process. Other threads hand work in with `post`.
"""

import os
import sched
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

import zmq

from rheedd.daemon.log import log

POLL_RESOLUTION_S = 0.001
MIN_CLOCK_STEP_S = 0.01

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Call = Callable[[], object]


class Loop:
    def __init__(self) -> None:
        self._prompt: deque[Call] = deque()
        self._slow: deque[Call] = deque()
        self._timers = sched.scheduler()
        self._woken, self.wake_descriptor = os.pipe()
        os.set_blocking(self.wake_descriptor, False)
        self._poller = zmq.Poller()
        self._handlers: dict[Any, Call] = {}
        self.on_readable(self._woken, lambda: os.read(self._woken, 4096))

    def on_readable(self, socket: "zmq.Socket[bytes] | int", handler: Call) -> None:
        self._handlers[socket] = handler
        self._poller.register(socket, zmq.POLLIN)

    def post(
        self, call: Callable[Arguments, object], *args: Arguments.args, **named: Arguments.kwargs
    ) -> None:
        """Runs the call soon. Any thread or signal handler may post. The call must take well under 1 ms."""
        self._queue(self._prompt, partial(call, *args, **named))

    def post_slow(
        self, call: Callable[Arguments, object], *args: Arguments.args, **named: Arguments.kwargs
    ) -> None:
        """Like `post`, for a call that may take milliseconds, and so is held back just before a stop."""
        self._queue(self._slow, partial(call, *args, **named))

    def call_later(self, delay_s: float, call: Call) -> None:
        """Like `post`, after a delay. Only the loop's own thread may use it."""
        self._timers.enter(delay_s, 0, self._prompt.append, (call,))

    def run_in_thread(self, work: Callable[[], Value]) -> Future[Value]:
        """Does slow work in a new thread. The future's callbacks run on the loop."""
        future: Future[Value] = Future()

        def run() -> None:
            try:
                self.post_slow(future.set_result, work())
            except Exception as error:
                self.post_slow(future.set_exception, error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def due(self, timeout_s: float, *, hold_slow: bool) -> list[Call]:
        """Waits for work, or for the time-out. Each source gets one call, so that none starves another."""
        if (next_timer_s := self._timers.run(blocking=False)) is not None:
            timeout_s = min(timeout_s, next_timer_s)
        queues = [self._prompt] if hold_slow else [self._prompt, self._slow]
        # A poll counts whole milliseconds and may overrun, so the last part of the wait is slept instead.
        poll_ms = 0 if any(queues) else max(0, int(timeout_s / POLL_RESOLUTION_S) - 1)
        calls = [self._handlers[socket] for socket, _ in self._poller.poll(poll_ms)]
        calls += [queue.popleft() for queue in queues if queue]
        if not calls and not poll_ms:
            time.sleep(max(0.0, timeout_s))
        return calls

    def _queue(self, queue: deque[Call], call: Call) -> None:
        queue.append(call)
        with suppress(BlockingIOError):  # a full pipe wakes the loop as well as one more byte would
            os.write(self.wake_descriptor, b"!")


def guarded(call: Call) -> bool:
    """Logs an exception and goes on, so that one bad input cannot end the daemon. Returns False if it did."""
    try:
        call()
    except Exception:
        log.exception("internal error")
        return False
    return True


class ClockStepDetector:
    """Notices when the wall clock is set, or the machine wakes from sleep. NTP's slewing is not a step."""

    def __init__(self) -> None:
        self._offset_s = self._measure()

    def step_s(self) -> float:
        """How far the wall clock has jumped since the last call; 0 if it has not."""
        before, self._offset_s = self._offset_s, self._measure()
        step_s = self._offset_s - before
        return step_s if abs(step_s) >= MIN_CLOCK_STEP_S else 0.0

    def _measure(self) -> float:
        while True:  # a pause between the readings would look like a step, so they are then taken again
            first, wall, last = time.monotonic(), time.time(), time.monotonic()
            if last - first < MIN_CLOCK_STEP_S / 10:
                return wall - first
