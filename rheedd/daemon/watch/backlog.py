"""The recordings that still need a result, and which of them goes next. Safe to use from any thread.

A file is ready once it has been quiet for a while: briefly if its writer is known to have closed it, long if
it is known to be still open, and for `settle_s` on a share, where neither is known.
"""

import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Literal

from rheedd.daemon.watch.identity import FileRecord, FileStamp
from rheedd.text import encodable

Writer = Literal["open", "closed", "unknown"]

CLOSED_QUIET_S = 0.15
OPEN_QUIET_S = 15.0
HOLD_S = 0.6  # a result waits until its file has been quiet this long, for writers that close and reopen
SCAN_S = 2.0
RECENT_NAMES = 50


@dataclass
class PendingFile:
    name: str
    stamp: FileStamp
    changed_at: float  # on the monotonic clock, which all processes share
    fresh: bool  # it came, or changed, while we were watching
    writer: Writer = "unknown"
    failures: int = 0
    unreadable: bool = False  # as it is now; an MP4 is, until its writer has finished
    before: FileRecord | None = None

    def changed(self, stamp: FileStamp) -> None:
        self.stamp, self.changed_at, self.fresh = stamp, time.monotonic(), True
        self.failures, self.unreadable = 0, False

    def may_be_unfinished(self) -> bool:
        """Whether it is too early to call an unreadable file an error."""
        return self.fresh and self.writer == "unknown" and not self.unreadable


class Backlog:
    def __init__(self, record: dict[str, FileRecord]) -> None:
        self.settle_s = 0.0
        self._records = record  # by encodable name
        self._waiting: dict[str, PendingFile] = {}
        self._taken: PendingFile | None = None
        self._recent: deque[str] = deque(maxlen=RECENT_NAMES)
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting) + (self._taken is not None)

    def recent(self) -> list[str]:
        """The names most likely to change again."""
        with self._changed:
            return list(self._recent)

    def offer(self, name: str, stamp: FileStamp, *, fresh: bool, writer: Writer | None = None) -> bool:
        """Whether this is news. Offering the same file again and again is harmless."""
        with self._changed:
            record, job = self._records.get(encodable(name)), self._waiting.get(name)
            if record and record.stamp == stamp and not job:
                return False
            if not job and self._taken and (self._taken.name, self._taken.stamp) == (name, stamp):
                return False
            news = not job or job.stamp != stamp
            if not job:
                job = self._waiting[name] = PendingFile(name, stamp, time.monotonic(), fresh)
            elif not stamp.same_content(job.stamp):
                job.changed(stamp)
            job.stamp, job.writer = stamp, writer or job.writer
            if fresh and name not in self._recent:
                self._recent.append(name)
            self._changed.notify_all()
            return news

    def take(self, timeout_s: float) -> PendingFile | None:
        """The newest ready recording, or None after a wait. One that has failed goes after all others."""
        with self._changed:
            now = time.monotonic()
            waits = {name: job.changed_at + self._quiet_s(job) - now for name, job in self._waiting.items()}
            # What one scan found settles over a moment or two, and is still to be taken in order.
            near = [job for job in self._waiting.values() if waits[job.name] <= (0 if job.fresh else SCAN_S)]
            job = max(near, key=lambda job: (-job.failures, job.fresh, job.stamp.modified_ns), default=None)
            if job is None or waits[job.name] > 0:
                self._changed.wait(min([timeout_s, *(wait_s for wait_s in waits.values() if wait_s > 0)]))
                return None
            job.before = self._records.get(encodable(job.name))
            self._taken = self._waiting.pop(job.name)
            return job

    def finish(self, job: PendingFile, record: FileRecord | None) -> None:
        """With no `known`, the file is gone or out of reach, and a later scan offers it again."""
        with self._changed:
            self._taken = None
            if record:
                self._records[encodable(job.name)] = record

    def give_back(self, job: PendingFile) -> None:
        with self._changed:
            self._taken = None
            self._waiting.setdefault(job.name, job)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _quiet_s(self, job: PendingFile) -> float:
        if job.writer == "open" or job.unreadable:
            return max(OPEN_QUIET_S, self.settle_s)
        return CLOSED_QUIET_S if job.writer == "closed" and job.stamp.size else self.settle_s
