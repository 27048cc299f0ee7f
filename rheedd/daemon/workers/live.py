"""Keeps the live process running, and passes its results on to the loop.

The process sends a `FrameResult` for each frame that it takes, and `NoFrame` while it gets none.
"""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rheedd.config import Config
from rheedd.daemon.child_process import ChildProcess
from rheedd.daemon.component import START_TIMEOUT_S, ProcessComponent
from rheedd.messages import Health
from rheedd.results import Angle, Turn
from rheedd.text import encodable
from rheedd.view import Framing

NO_PICTURE_S = 2.0
HUNG_S = 10.0


class LiveReady:
    """The model is loaded. The process now waits for its first `StartTracking`."""


class StartTracking(NamedTuple):
    """The tracker must forget what it has seen. Its later results carry this epoch."""

    epoch: int


class FrameResult(NamedTuple):
    epoch: int
    angle: Angle
    time_uncertainty_s: float
    framing: Framing | None = None
    turn: Turn | None = None  # if this frame completes one
    pictures: Mapping[str, bytes] = {}  # of that turn


class NoFrame(NamedTuple):
    problem: str | None


class LiveWorker(ProcessComponent[LiveReady]):
    def __init__(
        self,
        config: Config,
        model_bytes: bytes,
        epoch: Callable[[], int],
        on_frame: Callable[[FrameResult], None],
    ) -> None:
        super().__init__("live", f"{__name__}_process", config, model_bytes)
        self._epoch, self._on_frame = epoch, on_frame
        self._frame_at = time.monotonic()
        self._why_no_frames: str | None = None

    def health(self) -> Health:
        coming = time.monotonic() - self._frame_at < NO_PICTURE_S
        detail = self._why_no_frames or ("frames are coming" if coming else "no frames come")
        return self._health_while_down() or Health(ok=coming, detail=encodable(detail))

    def is_stuck(self) -> bool:
        return self._silence_s() > HUNG_S + START_TIMEOUT_S

    def _serve(self, child: ChildProcess, ready: LiveReady) -> None:
        epoch, self._frame_at = None, time.monotonic()
        while not self._closed.is_set():
            if epoch != self._epoch():
                child.send(StartTracking(epoch := self._epoch()))
            match child.receive(HUNG_S):
                case FrameResult() as result:
                    self._on_frame(result)
                    self._frame_at, self._why_no_frames = time.monotonic(), None
                case NoFrame(problem):
                    self._why_no_frames = problem
            self._progressed()
