"""The recordings that still need a result, and which of them goes next. Any thread may use it.

A file is ready once it has been unchanged for a while. That is 0.15 s if its writer has closed it, and 15 s
if it is still open. On a share, which tells neither, it is `watch.settle_s`.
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
SETTLE_S = 0.6  # a result waits until its file has been quiet this long, for writers that close and reopen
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
    unreadable: bool = False  # the last try could not decode it, as with any MP4 that is still being written
    before: FileRecord | None = None

    def changed(self, stamp: FileStamp) -> None:
        self.stamp, self.changed_at, self.fresh = stamp, time.monotonic(), True
        self.failures, self.unreadable = 0, False

    def may_be_unfinished(self) -> bool:
        """Whether it is too early to call an unreadable file an error."""
        return self.fresh and self.writer == "unknown" and not self.unreadable


class Backlog:
    def __init__(self, records: dict[str, FileRecord]) -> None:
        self.settle_s = 0.0
        self._records = records  # by name, as `encodable` spells it
        self._waiting: dict[str, PendingFile] = {}
        self._taken: PendingFile | None = None
        self._recent: deque[str] = deque(maxlen=RECENT_NAMES)
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._waiting) + (self._taken is not None)

    def recent(self) -> list[str]:
        """The names that changed last, which are the most likely to change again."""
        with self._changed:
            return list(self._recent)

    def offer(self, name: str, stamp: FileStamp, *, fresh: bool, writer: Writer | None = None) -> bool:
        """Returns whether the file is new or has changed. Offering the same file again is harmless."""
        with self._changed:
            record, file = self._records.get(encodable(name)), self._waiting.get(name)
            if record and record.stamp == stamp and not file:
                return False
            if not file and self._taken and (self._taken.name, self._taken.stamp) == (name, stamp):
                return False
            news = not file or file.stamp != stamp
            if not file:
                file = self._waiting[name] = PendingFile(name, stamp, time.monotonic(), fresh)
            elif not stamp.same_content(file.stamp):
                file.changed(stamp)
            file.stamp, file.writer = stamp, writer or file.writer
            if fresh and name not in self._recent:
                self._recent.append(name)
            self._changed.notify_all()
            return news

    def take(self, timeout_s: float) -> PendingFile | None:
        """The newest ready recording, or None after a wait. One that has failed goes after all others."""
        with self._changed:
            now = time.monotonic()
            waits = {
                name: file.changed_at + self._quiet_s(file) - now for name, file in self._waiting.items()
            }
            # The files of one scan become ready at slightly different times, but are still taken in order.
            near = [
                file for file in self._waiting.values() if waits[file.name] <= (0 if file.fresh else SCAN_S)
            ]
            file = max(
                near, key=lambda file: (-file.failures, file.fresh, file.stamp.modified_ns), default=None
            )
            if file is None or waits[file.name] > 0:
                self._changed.wait(min([timeout_s, *(wait_s for wait_s in waits.values() if wait_s > 0)]))
                return None
            file.before = self._records.get(encodable(file.name))
            self._taken = self._waiting.pop(file.name)
            return file

    def finish(self, file: PendingFile, record: FileRecord | None) -> None:
        """`record` is None if the file is gone or out of reach. A later scan then offers it again."""
        with self._changed:
            self._taken = None
            if record:
                self._records[encodable(file.name)] = record

    def give_back(self, file: PendingFile) -> None:
        with self._changed:
            self._taken = None
            self._waiting.setdefault(file.name, file)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _quiet_s(self, file: PendingFile) -> float:
        if file.writer == "open" or file.unreadable:
            return max(OPEN_QUIET_S, self.settle_s)
        return CLOSED_QUIET_S if file.writer == "closed" and file.stamp.size else self.settle_s
