"""A child process and the channel to it. Any work that may crash, hang or hold the interpreter runs in one.

`ChildProcess("package.module")` runs `serve(parent, settings, payload)` from that module. The two ends
exchange pickled messages. A RheeddError that `serve` raises is raised again by `receive`. A child, and the
programs that it starts, end with the daemon, even after `kill -9`.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self, TypeAlias

from rheedd.daemon.log import start_logging
from rheedd.errors import RheeddError
from rheedd.lifeline import lifeline

REAP_S = 1.0  # a process stuck in a dead share may outlast even SIGKILL
# Maths libraries would otherwise start a spinning thread for each core, beside the camera's software.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Channel: TypeAlias = "Connection[Any, Any]"


class ProcessLost(RheeddError):
    """The process ended, or was silent for too long."""


class ChildProcess:
    def __init__(self, module: str) -> None:
        self._channel, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the daemon, which then ends its children in order
                env=ONE_THREAD | dict(os.environ),
            )
        self._lifeline = ExitStack()
        self._lifeline.enter_context(lifeline(self._process.pid))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._channel.close()
        self._lifeline.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(REAP_S)

    def kill(self) -> None:
        """May be called from any thread. A `receive` that is waiting then raises ProcessLost."""
        self._process.kill()

    def start(self, settings: object, payload: bytes, timeout_s: float) -> Any:
        """Hands over the arguments of `serve`, and returns its first message."""
        self.send(settings)
        with suppress(OSError):
            self._channel.send_bytes(payload)  # pickling would copy it while holding the interpreter
        return self.receive(timeout_s)

    def send(self, message: object) -> None:
        with suppress(OSError):  # the next `receive` says how it ended
            self._channel.send(message)

    def receive(self, timeout_s: float) -> Any:
        try:
            if not self._channel.poll(timeout_s):
                raise ProcessLost(f"it was silent for {timeout_s:g} s")
            message = self._channel.recv()
        except (EOFError, OSError) as error:
            raise ProcessLost(self._how_it_ended()) from error
        if isinstance(message, RheeddError):
            raise message
        return message

    def check(self) -> None:
        """Raises ProcessLost if the process has ended."""
        if self._process.poll() is not None:
            raise ProcessLost(self._how_it_ended())

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(REAP_S)
            return f"it crashed ({signal.strsignal(-code)})" if code < 0 else f"it exited with code {code}"
        return "it closed its channel"


def _main(module: str, descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    parent: Channel = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        settings, payload = parent.recv(), parent.recv_bytes()
        output = start_logging()
        os.dup2(2, 1)  # a stray print must not break the log's JSON
        try:
            import_module(module).serve(parent, settings, payload)
        except RheeddError as error:
            output.flush()
            parent.send(error)


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
