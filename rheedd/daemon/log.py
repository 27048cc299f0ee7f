"""Writes log lines to standard output: as JSON, or readably on a terminal.

Logging never blocks, because a thread does the writing. While nothing reads the output, the oldest lines are
dropped and counted. Under systemd each line starts with its priority, which the journal takes off.
"""

import logging
import os
import time
from contextlib import suppress
from logging.handlers import QueueListener
from queue import Empty, Full, Queue

import structlog
from structlog.typing import EventDict, Processor

STDOUT = 1
MAX_QUEUED_LINES = 10_000
PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}

log = structlog.get_logger()


class LogWriter(QueueListener):
    """structlog's logger: it queues each finished line, and the listener's thread writes it."""

    def __init__(self, descriptor: int) -> None:
        self._lines: Queue[logging.LogRecord] = Queue(MAX_QUEUED_LINES)
        self._descriptor, self._dropped = descriptor, 0
        super().__init__(self._lines)
        self.start()

    def msg(self, line: str) -> None:
        while True:
            with suppress(Full):
                return self._lines.put_nowait(logging.makeLogRecord({"msg": line}))
            with suppress(Empty):
                self._lines.get_nowait()
                self._lines.task_done()
                self._dropped += 1

    debug = info = warning = error = critical = msg

    def handle(self, record: logging.LogRecord) -> None:
        dropped, self._dropped = self._dropped, 0
        with suppress(OSError):  # a closed pipe or a full disk leaves nowhere to complain
            os.write(self._descriptor, f"{record.msg}\n".encode(errors="backslashreplace"))
        if dropped:
            log.warning("log lines dropped", count=dropped, reason="nothing was reading the log")

    def flush(self, timeout_s: float = 1.0) -> None:
        """Is used in place of `stop`, which would wait for ever if nothing reads the output."""
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, timeout_s)


class Throttle:
    """Logs at most `burst` warnings a minute, so that a faulty sender cannot fill the journal."""

    def __init__(self, burst: int = 30, window_s: float = 60.0) -> None:
        self._burst, self._window_s = burst, window_s
        self._opened_at, self._count = time.monotonic(), 0

    def warning(self, event: str, **fields: object) -> None:
        if time.monotonic() - self._opened_at > self._window_s:
            if self._count > self._burst:
                fields["left_out_before"] = self._count - self._burst
            self._opened_at, self._count = time.monotonic(), 0
        self._count += 1
        if self._count <= self._burst:
            log.warning(event, **fields)


def start_logging() -> LogWriter:
    """Sends structlog's lines, and libraries' warnings, to what is standard output now."""
    output = LogWriter(os.dup(STDOUT))
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            *_renderers(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: output,
    )
    logging.basicConfig(handlers=[_Forwarder()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    return output


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning(self.format(record), logger=record.name)


def _renderers() -> list[Processor]:
    if os.isatty(STDOUT):
        console = structlog.dev.ConsoleRenderer(
            colors="NO_COLOR" not in os.environ,
            sort_keys=False,
            pad_event_to=16,
            repr_native_str=True,  # a name's control characters must not reach the terminal
            exception_formatter=structlog.dev.plain_traceback,
        )
        return [structlog.processors.TimeStamper("%H:%M:%S", utc=False), console]
    as_json = structlog.processors.JSONRenderer()
    journal = _is_journal()

    def render(logger: object, method: str, fields: EventDict) -> str:
        line = str(as_json(logger, method, {"event": fields.pop("event", None), **fields}))
        return f"<{PRIORITIES[fields['level']]}>{line}" if journal else line

    return [structlog.processors.TimeStamper("iso"), structlog.processors.format_exc_info, render]


def _is_journal() -> bool:
    """Whether standard output is the journal. A program may inherit JOURNAL_STREAM with another output."""
    stream = os.fstat(STDOUT)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
