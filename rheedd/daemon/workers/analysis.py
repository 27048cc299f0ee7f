"""Hands the recordings of the backlog to the analysis process, one at a time.

The process answers each `PendingFile` with any number of `Progress` messages, one `Outcome`, and `Finished`.
A recording that crashes or hangs it is tried once more, after all others, and then gets an error.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from rheedd.config import Config
from rheedd.daemon.child_process import ChildProcess, ProcessLost
from rheedd.daemon.component import START_TIMEOUT_S, ProcessComponent
from rheedd.daemon.watch.backlog import Backlog, PendingFile
from rheedd.daemon.watch.identity import FileRecord, FileStamp
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import Health
from rheedd.results import Analysis
from rheedd.text import encodable

IDLE_CHECK_S = 1.0
FIRST_TRY_SHARE = 0.25  # of `watch.timeout_s`, so that the other videos wait only briefly behind a hang


@dataclass(frozen=True)
class AnalysisReady:
    period_deg: float


@dataclass(frozen=True)
class Progress:
    """The process has identified the file, and is still working on it."""

    record: FileRecord


@dataclass(frozen=True)
class VideoResult:
    record: FileRecord
    analysis: Analysis
    sidecar: Sidecar | None = None
    partial: bool = False
    analysis_s: float | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of_error(cls, name: str, record: FileRecord, error: Exception, period_deg: float) -> Self:
        reason = encodable(str(error))
        analysis = Analysis(video=encodable(name), status="error", reason=reason, period_deg=period_deg)
        return cls(record._replace(failed=True), analysis)


@dataclass(frozen=True)
class Unchanged:
    """The file was only touched, so its earlier result stands."""

    record: FileRecord


@dataclass(frozen=True)
class StillChanging:
    stamp: FileStamp


class NotYetReadable:
    """The file cannot be decoded, but its writer may not have finished."""


class Unreachable:
    """The file is gone, or its share is."""


class Finished:
    """The report is drawn too, and the process is free for the next file."""


Outcome = VideoResult | Unchanged | StillChanging | NotYetReadable | Unreachable


class AnalysisWorker(ProcessComponent[AnalysisReady]):
    def __init__(
        self,
        config: Config,
        model_bytes: bytes,
        backlog: Backlog,
        on_video: Callable[[VideoResult], None],
        on_touched: Callable[[str, FileRecord], None],
    ) -> None:
        super().__init__("analysis", f"{__name__}_process", config, model_bytes)
        self._watch, self._backlog = config.watch, backlog
        self._on_video, self._on_touched = on_video, on_touched
        self._doing = "idle"

    def health(self) -> Health:
        waiting = len(self._backlog)
        detail = f"{self._doing}; {waiting} to do" if waiting else self._doing
        return self._health_while_down() or Health(ok=True, detail=encodable(detail))

    def is_stuck(self) -> bool:
        return self._silence_s() > self._watch.timeout_s + START_TIMEOUT_S

    def _interrupt(self) -> None:
        super()._interrupt()
        self._backlog.wake()

    def _serve(self, child: ChildProcess, ready: AnalysisReady) -> None:
        while not self._closed.is_set():
            child.check()
            self._progressed()
            if file := self._backlog.take(IDLE_CHECK_S):
                try:
                    self._doing = f"reading {file.name}"
                    self._conclude(file, self._analyze(child, file, ready.period_deg))
                    self._doing = f"drawing {file.name}"
                    child.receive(self._watch.timeout_s)
                finally:
                    self._doing = "idle"

    def _analyze(self, child: ChildProcess, file: PendingFile, period_deg: float) -> Outcome:
        timeout_s, record = self._watch.timeout_s * (1 if file.failures else FIRST_TRY_SHARE), None
        child.send(file)
        try:
            while isinstance(message := child.receive(timeout_s), Progress):
                self._progressed()
                record = message.record
        except ProcessLost as error:
            # With no record, not even a few bytes could be read. That is the share's fault, not the video's.
            if record and file.failures and not self._closed.is_set():
                twice = ProcessLost(f"{self._watch.directory}/{file.name}: the decoder failed twice: {error}")
                self._conclude(file, VideoResult.of_error(file.name, record, twice, period_deg))
            else:
                file.failures += not self._closed.is_set()
                self._backlog.give_back(file)
            raise ProcessLost(f"{error} on {encodable(file.name)}") from error
        assert isinstance(message, Outcome)
        return message

    def _conclude(self, file: PendingFile, outcome: Outcome) -> None:
        match outcome:
            case VideoResult(record):
                self._backlog.finish(file, record)
                self._on_video(outcome)
            case Unchanged(record):
                self._backlog.finish(file, record)
                self._on_touched(encodable(file.name), record)
            case StillChanging(stamp):
                file.changed(stamp)
                self._backlog.give_back(file)
            case NotYetReadable():
                file.unreadable = True
                self._backlog.give_back(file)
            case Unreachable():
                self._backlog.finish(file, None)
