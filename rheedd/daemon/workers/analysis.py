"""Hands the backlog to the worker process, one recording at a time.

A recording that crashes or hangs the worker is tried once more, after all others, and then gets an error.
"""

from collections.abc import Callable

from rheedd.config import Config
from rheedd.daemon.child_process import ChildProcess, ProcessLost
from rheedd.daemon.component import START_TIMEOUT_S, ProcessComponent
from rheedd.daemon.watch.backlog import Backlog, PendingFile
from rheedd.daemon.watch.identity import FileRecord, FileStamp
from rheedd.daemon.workers import analysis_process
from rheedd.daemon.workers.analysis_process import Finding, Postponed, Unchanged
from rheedd.daemon.workers.model_file import Optics
from rheedd.messages import Health
from rheedd.text import encodable

IDLE_CHECK_S = 1.0
FIRST_TRY_SHARE = 0.25  # of `watch.timeout_s`, so that the other videos wait only briefly behind a hang


class Analyst(ProcessComponent):
    def __init__(
        self,
        config: Config,
        optics: Optics,
        backlog: Backlog,
        on_finding: Callable[[Finding], None],
        on_touched: Callable[[str, FileRecord], None],
    ) -> None:
        super().__init__("analysis", analysis_process.__name__, config, optics.model_bytes)
        self._watch, self._backlog = config.watch, backlog
        self._on_finding, self._on_touched = on_finding, on_touched
        self._doing = "idle"

    def health(self) -> Health:
        waiting = len(self._backlog)
        detail = f"{self._doing}; {waiting} to do" if waiting else self._doing
        return self._while_down() or Health(ok=True, detail=encodable(detail))

    def is_stuck(self) -> bool:
        return self._silence_s() > self._watch.timeout_s + START_TIMEOUT_S

    def _interrupt(self) -> None:
        super()._interrupt()
        self._backlog.wake()

    def _converse(self, child: ChildProcess, period_deg: float) -> None:
        while not self._closed.is_set():
            child.check()
            self._progressed()
            if job := self._backlog.take(IDLE_CHECK_S):
                try:
                    self._conclude(job, self._outcome(child, job, period_deg))
                    self._doing = f"drawing {job.name}"
                    child.receive(self._watch.timeout_s)
                finally:
                    self._doing = "idle"

    def _outcome(
        self, child: ChildProcess, job: PendingFile, period_deg: float
    ) -> Finding | Unchanged | Postponed:
        timeout_s = self._watch.timeout_s * (1 if job.failures else FIRST_TRY_SHARE)
        record, self._doing = None, f"reading {job.name}"
        child.send(job)
        try:
            while isinstance(message := child.receive(timeout_s), FileRecord | float):
                self._progressed()
                record = message if isinstance(message, FileRecord) else record
        except ProcessLost as error:
            self._lost(job, record, error, period_deg)
            raise ProcessLost(f"{error} on {encodable(job.name)}") from error
        assert isinstance(message, Finding | Unchanged | Postponed)
        return message

    def _lost(
        self, job: PendingFile, record: FileRecord | None, error: ProcessLost, period_deg: float
    ) -> None:
        if self._closed.is_set():
            self._backlog.give_back(job)
        elif record and job.failures:
            reason = f"{self._watch.directory}/{job.name}: the decoder failed twice: {error}"
            self._conclude(job, analysis_process.failure(job.name, record, reason, period_deg))
        else:  # with no `known`, not even a few bytes could be read: the share's fault, not the video's
            job.failures += 1
            self._backlog.give_back(job)

    def _conclude(self, job: PendingFile, outcome: Finding | Unchanged | Postponed) -> None:
        match outcome:
            case Finding(record=record):
                self._backlog.finish(job, record)
                self._on_finding(outcome)
            case Unchanged(record):
                self._backlog.finish(job, record)
                self._on_touched(encodable(job.name), record)
            case Postponed(unreadable=True):
                job.unreadable = True
                self._backlog.give_back(job)
            case Postponed(stamp=FileStamp() as stamp):
                job.changed(stamp)
                self._backlog.give_back(job)
            case Postponed():
                self._backlog.finish(job, None)
