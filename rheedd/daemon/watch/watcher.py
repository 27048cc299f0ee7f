"""Offers each recording in the watched folder to the backlog.

Regular scans find every file. The kernel's file events only bring a local file in sooner; a share has none.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from rheedd.config import WatchSettings
from rheedd.daemon.component import Component
from rheedd.daemon.log import log
from rheedd.daemon.watch.backfill import Backfill
from rheedd.daemon.watch.backlog import Backlog, Writer
from rheedd.daemon.watch.folder import Folder, is_ignored
from rheedd.daemon.watch.identity import FileStamp, stamp_of
from rheedd.frames.formats import RECORDING_ENDINGS, STILL_ENDINGS, STILL_OR_STACK_ENDINGS, ending
from rheedd.frames.readers.stack_files import is_stack
from rheedd.messages import Health
from rheedd.text import encodable

CORE_SHARE = 0.004  # scans become rarer, rather than use more than this share of a core
EVENT_PAUSE_S = 0.05  # a writer makes thousands of events a second
HUNG_S = 30.0
EVENT_ENDINGS = RECORDING_ENDINGS | STILL_OR_STACK_ENDINGS
MAX_ENDINGS_LOGGED = 50  # some programs give each temporary file an ending of its own

SINGLE_STILL = "it is no stack that can be read; a single still is analysed only if it has a sidecar"
UNKNOWN_ENDING = "no format that rheedd reads has this ending"

WRITER_AFTER: dict[type[events.FileSystemEvent], Writer] = {
    events.FileCreatedEvent: "closed",  # moved in or linked; a file that is being written is modified next
    events.FileMovedEvent: "closed",
    events.FileModifiedEvent: "open",
    events.FileClosedEvent: "closed",
}


class FileEvents(events.FileSystemEventHandler):
    """Collects the kernel's events, which say whether a file's writer still has it open."""

    def __init__(self, root: Path) -> None:
        self.arrived = threading.Event()
        self._root = root
        self._writers: dict[str, Writer] = {}
        self._observer: BaseObserver | None = None
        self._followed: tuple[int, int] | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        name = os.fsdecode(event.dest_path or event.src_path).removeprefix(f"{self._root}/")
        wanted = ending(name) in EVENT_ENDINGS and not any(map(is_ignored, name.split("/")))
        if wanted and type(event) in WRITER_AFTER:
            self._writers[name] = WRITER_AFTER[type(event)]
            self.arrived.set()

    def take(self) -> dict[str, Writer]:
        self.arrived.clear()
        return dict(self._writers.popitem() for _ in range(len(self._writers)))

    def follow(self) -> None:
        """Listens to the folder that is there now: a share that returns is another folder to the kernel."""
        found = self._root.stat()
        listening = self._observer and all(emitter.is_alive() for emitter in self._observer.emitters)
        if self._followed == (found.st_dev, found.st_ino) and (listening or not self._observer):
            return
        self.close()
        self._followed, self._observer = (found.st_dev, found.st_ino), Observer()
        try:
            self._observer.schedule(self, f"{self._root}/", recursive=True, event_filter=list(WRITER_AFTER))
            self._observer.start()
        except OSError as error:
            self._observer.stop()
            self._observer = None
            log.info("no file events", reason=f"{error}; scans alone will find new videos")

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = self._followed = None


class Watcher(Component):
    def __init__(self, settings: WatchSettings, backlog: Backlog, backfill: Backfill) -> None:
        super().__init__("watcher")
        assert settings.directory
        self._settings, self._backlog, self._backfill = settings, backlog, backfill
        self._folder = Folder(settings.directory, leave_out=settings.reports, single_stills=True)
        self._file_events = FileEvents(settings.directory)
        self._health = Health(ok=True, detail="starting")
        self._scanned = False
        self._busy_since: float | None = None
        self._arrived_at = self._warned_at = time.monotonic()
        self._unmarked: set[str] = set()
        self._endings_logged: set[str] = set()

    def health(self) -> Health:
        busy_since = self._busy_since
        if busy_since and time.monotonic() - busy_since > HUNG_S:
            detail = f"{self._folder.root} does not answer; is the share hung?"
            return Health(ok=False, detail=encodable(detail))
        return self._health

    def _run(self) -> None:
        self._begun.wait()
        if not self._closed.is_set():
            self._backlog.settle_s = self._settings.settle_s
        scan_at, last_cost_s = 0.0, 0.0
        while not self._closed.is_set():
            for name, writer in self._file_events.take().items():
                self._on_file_event(name, writer)
            if time.monotonic() >= scan_at:
                started_s = time.thread_time()
                self._health = self._scan()
                cost_s = time.thread_time() - started_s
                # One costly scan, such as the first, should not put off the next.
                pause_s = max(self._settings.scan_every_s, min(min(cost_s, last_cost_s) / CORE_SHARE, HUNG_S))
                scan_at, last_cost_s = time.monotonic() + pause_s, cost_s
            self._busy_since = None
            if self._file_events.arrived.wait(max(0.0, scan_at - time.monotonic())):
                self._closed.wait(EVENT_PAUSE_S)
        self._file_events.close()

    def _interrupt(self) -> None:
        self._file_events.arrived.set()

    def _scan(self) -> Health:
        self._busy_since = time.monotonic()
        problem = None
        try:
            with suppress(OSError):  # the scan reports it
                self._file_events.follow()
            for name in dict.fromkeys(self._folder.scan() + self._backlog.recent()):
                self._look(name)
            self._scanned = True
            self._log_passed_over()
            problem = next(iter(self._folder.unreadable), None)
        except OSError as error:
            self._file_events.close()
            problem = f"{self._folder.root}: {error.strerror}; waiting for it"
        self._backfill.save()
        problem = self._overdue(problem)
        detail = problem or f"{len(self._folder)} recordings in {self._folder.root}"
        return Health(ok=problem is None, detail=encodable(detail))

    def _log_passed_over(self) -> None:
        """Logs one such file for each ending, so that no recording is ignored silently."""
        for kind, name in self._folder.passed_over().items():
            if kind not in self._endings_logged and len(self._endings_logged) < MAX_ENDINGS_LOGGED:
                self._endings_logged.add(kind)
                reason = SINGLE_STILL if kind in STILL_ENDINGS else UNKNOWN_ENDING
                log.info("files passed over", such_as=encodable(name), reason=reason)

    def _on_file_event(self, name: str, writer: Writer) -> None:
        """A TIFF or `.npy` file that is only a still is left to the scans, which see its neighbours."""
        self._busy_since = time.monotonic()
        if ending(name) in RECORDING_ENDINGS or is_stack(Path(self._folder.path(name))):
            self._look(name, writer)

    def _look(self, name: str, writer: Writer | None = None) -> None:
        self._busy_since = time.monotonic()
        path = self._folder.path(name)
        try:
            stamp = stamp_of(path)
        except OSError:
            return
        if self._backfill.is_old(name, stamp) or not self._is_recording(name, stamp):
            return
        if self._backlog.offer(name, stamp, fresh=self._scanned, writer=writer):
            self._arrived_at = self._warned_at = time.monotonic()

    def _is_recording(self, name: str, stamp: FileStamp) -> bool:
        """A folder of stills needs a sidecar. Nothing else tells a finished series from a few snapshots."""
        if not (path := Path(self._folder.path(name))).is_dir():
            return path.is_file()
        if not stamp.sidecar_ns and name not in self._unmarked:
            self._unmarked.add(name)
            log.info("stills passed over", folder=name, reason=f"write {name}.json to have them analysed")
        return bool(stamp.sidecar_ns)

    def _overdue(self, problem: str | None) -> str | None:
        limit_s, now = self._settings.warn_after_s, time.monotonic()
        if limit_s is None or now - self._arrived_at < limit_s:
            return problem
        reason = problem or "an expected video has not come; is the recorder running?"
        if now - self._warned_at >= limit_s:
            self._warned_at = now
            log.warning("video overdue", waited_s=round(now - self._arrived_at), reason=reason)
        return reason
