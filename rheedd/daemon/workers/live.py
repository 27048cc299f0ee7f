"""Keeps the tracking process running, and passes on its angles."""

import time
from collections.abc import Callable

from rheedd.config import Config
from rheedd.daemon.child_process import ChildProcess
from rheedd.daemon.component import START_TIMEOUT_S, ProcessComponent
from rheedd.daemon.workers import live_process
from rheedd.daemon.workers.live_process import Tracked
from rheedd.daemon.workers.model_file import Optics
from rheedd.messages import Health
from rheedd.text import encodable

NO_PICTURE_S = 2.0
HUNG_S = 10.0


class Live(ProcessComponent):
    def __init__(
        self, config: Config, optics: Optics, epoch: Callable[[], int], on_tracked: Callable[[Tracked], None]
    ) -> None:
        super().__init__("live", live_process.__name__, config, optics.model_bytes)
        self._epoch, self._on_tracked = epoch, on_tracked
        self._frame_at = time.monotonic()
        self._why_no_frames: str | None = None

    def health(self) -> Health:
        coming = time.monotonic() - self._frame_at < NO_PICTURE_S
        detail = self._why_no_frames or ("frames are coming" if coming else "no frames come")
        return self._while_down() or Health(ok=coming, detail=detail)

    def is_stuck(self) -> bool:
        return self._silence_s() > HUNG_S + START_TIMEOUT_S

    def _converse(self, child: ChildProcess, greeting: None) -> None:
        told, self._frame_at = None, time.monotonic()
        while not self._closed.is_set():
            if told != self._epoch():
                child.send(told := self._epoch())
            message = child.receive(HUNG_S)
            self._progressed()
            if isinstance(message, Tracked):
                self._on_tracked(message)
                self._frame_at, self._why_no_frames = time.monotonic(), None
            else:
                self._why_no_frames = message and encodable(message)
