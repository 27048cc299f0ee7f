"""A component works beside the daemon's loop, in a thread of its own. Most keep a child process running."""

import threading
import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Generic, TypeVar

from rheedd.daemon.child_process import ChildProcess, ProcessLost
from rheedd.daemon.log import Throttle
from rheedd.errors import RheeddError
from rheedd.messages import Health
from rheedd.text import encodable

START_TIMEOUT_S = 120.0
FIRST_RETRY_S, LAST_RETRY_S = 0.05, 3.0
STEADY_S = 10.0
RESTART_S = 8.0
CLOSE_WAIT_S = 2.0

Ready = TypeVar("Ready")


class Component(ABC):
    """`prepare` starts it up without affecting the daemon, `begin` sets it to work, and `close` ends it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._begun = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def prepare(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def begin(self) -> None:
        self.prepare()
        self._begun.set()

    def close(self) -> None:
        self._closed.set()
        self._begun.set()
        self._interrupt()
        if self._thread.is_alive():
            self._thread.join(CLOSE_WAIT_S)

    def is_stuck(self) -> bool:
        """Whether only a restart of the daemon would get the component going again."""
        return False

    @abstractmethod
    def health(self) -> Health: ...

    @abstractmethod
    def _run(self) -> None: ...

    @abstractmethod
    def _interrupt(self) -> None:
        """Ends whatever wait the thread is in."""


class ProcessComponent(Component, Generic[Ready]):
    """Talks to a child process, and starts another when that one is lost. `Ready` is its first message."""

    def __init__(self, name: str, module: str, settings: object, payload: bytes = b"") -> None:
        super().__init__(name)
        self.ready: Future[Ready] = Future()  # the first child's first message, or why it sent none
        self._module, self._settings, self._payload = module, settings, payload
        self._child: ChildProcess | None = None
        self._problem: str | None = "starting"
        self._progress_at = self._down_at = time.monotonic()
        self._losses = Throttle(burst=10)

    @abstractmethod
    def _serve(self, child: ChildProcess, ready: Ready) -> None:
        """Exchanges messages with the child until the component is closed, or raises ProcessLost."""

    def _health_while_down(self) -> Health | None:
        """None while the child runs. A prompt restart is logged, but does not count as a fault."""
        problem = self._problem
        return Health(ok=time.monotonic() - self._down_at < RESTART_S, detail=problem) if problem else None

    def _progressed(self) -> None:
        self._progress_at = time.monotonic()

    def _silence_s(self) -> float:
        return time.monotonic() - self._progress_at

    def _run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self._closed.is_set():
            born_at = time.monotonic()
            try:
                self._run_child()
            except (RheeddError, OSError) as error:
                if not self.ready.done():
                    named = ProcessLost(f"{self.name}: {error}") if isinstance(error, ProcessLost) else error
                    self.ready.set_exception(named)
                self._begun.wait()
                if self._closed.is_set():
                    return
                # The pause grows, or a process that keeps failing would use a whole core for its restarts.
                steady = time.monotonic() - born_at > STEADY_S
                retry_s = FIRST_RETRY_S if steady else min(2 * retry_s, LAST_RETRY_S)
                self._down_at = self._down_at if self._problem else time.monotonic()
                self._problem = encodable(f"{error}; starting it again")
                self._losses.warning("process lost", part=self.name, reason=self._problem)
                self._closed.wait(retry_s)

    def _run_child(self) -> None:
        with ChildProcess(self._module) as child:
            self._child = child
            if self._closed.is_set():
                return
            ready = child.start(self._settings, self._payload, START_TIMEOUT_S)
            self._problem = None
            self._progressed()
            if not self.ready.done():
                self.ready.set_result(ready)
            self._begun.wait()
            self._serve(child, ready)

    def _interrupt(self) -> None:
        if self._child:
            self._child.kill()
