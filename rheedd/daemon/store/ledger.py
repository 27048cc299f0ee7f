"""Writes results, stops and learned settings to the ledger.

A thread does the writing, so no caller waits for the disk. Writes that fail, as on a full disk, are kept and
tried again.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rheedd.daemon.log import log
from rheedd.daemon.sockets.publisher import encode
from rheedd.daemon.store.ledger_format import FILE_NAME, reading, upgrade
from rheedd.daemon.store.rows import Rows
from rheedd.daemon.watch.copies import CopyDetector
from rheedd.daemon.watch.identity import FileRecord
from rheedd.messages import Health, Json
from rheedd.text import encodable

RETRY_S = 1.0
MAX_QUEUED = 100_000
MAX_PICTURES = 20_000  # about 40 MB; the oldest then go
MAX_DAMAGE_LOGGED = 20
# A daemon that was killed left its stop open. A restart disarms, so the history must not show it as armed.
ENDED_BY_RESTART = {"armed": "cancelled", "planned": "cancelled", "now": "failed"}


class Write(NamedTuple):
    statement: str
    rows: Sequence[Sequence[object]]
    on_stored: Callable[[], object] | None = None


class Ledger:
    """`memory`, `records`, `copies`, `skipped` and `last_video` start as what the file held at opening."""

    def __init__(self, state_dir: Path) -> None:
        with reading(state_dir) as db:
            rows = Rows(db)
            self.memory, recordings = rows.memory(), list(rows.recordings())
            self.records, self.copies = dict(recordings), CopyDetector(recordings)
            self.skipped: set[str] = {name for (name,) in db.execute("SELECT name FROM skipped")}
            last_stop = next(rows.latest_first("stops"), None)
            self.last_video = next((event for _, event in rows.latest_first("videos")), None)
        for row in rows.damaged[:MAX_DAMAGE_LOGGED]:
            log.error("ledger damaged", reason=str(row))
        self._path = state_dir / FILE_NAME
        self._queued: dict[Hashable, Write] = {}  # a later write to the same row replaces an earlier one
        self._changed = threading.Condition()
        self._error: sqlite3.Error | None = None  # of the latest write
        self._writing_since: float | None = None
        threading.Thread(target=self._run, name="ledger", daemon=True).start()
        if last_stop and (stop := last_stop[1])["state"] in ENDED_BY_RESTART:
            state, reason = ENDED_BY_RESTART[stop["state"]], "the daemon ended before the stop did"
            self.save_stop(last_stop[0], stop | {"state": state, "reason": reason})

    def save_video(
        self,
        record: FileRecord,
        captured_time: float,
        event: Json,
        pictures: Mapping[str, bytes] | None = None,
        on_stored: Callable[[], object] | None = None,
    ) -> None:
        """The writing thread calls `on_stored`, unless a later revision replaces this one first."""
        self._save_pictures(event, pictures or {})
        row = (event["video"], record.generation, captured_time, event["wafer"], _text(event), _file(record))
        self._queue(
            ("video", *row[:2]), "INSERT OR REPLACE INTO videos VALUES (?, ?, ?, ?, ?, ?)", [row], on_stored
        )

    def save_turn(self, event: Json, pictures: Mapping[str, bytes]) -> None:
        row = (event["frame_time"], event["wafer"], _text(event))
        self._queue(("turn", row[0]), "INSERT OR REPLACE INTO turns VALUES (?, ?, ?)", [row])
        self._save_pictures(event, pictures)

    def _save_pictures(self, event: Json, pictures: Mapping[str, bytes]) -> None:
        if rows := [(event["time"], encodable(name), jpeg) for name, jpeg in pictures.items()]:
            self._queue(object(), "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", rows)
            oldest = "DELETE FROM pictures WHERE rowid <= (SELECT max(rowid) FROM pictures) - ?"
            self._queue("oldest pictures", oldest, [(MAX_PICTURES,)])

    def save_stamp(self, name: str, record: FileRecord) -> None:
        """Notes the new times of a file that was only touched, so that the next start need not read it."""
        row = (_file(record), name, record.generation, record.revision)
        # Damaged JSON would fail this statement, and with it every write that waits behind it.
        revision = "CASE WHEN json_valid(file) THEN json_extract(file, '$.revision') END"
        where = f"name = ? AND generation = ? AND {revision} = ?"
        self._queue(("stamp", name), f"UPDATE videos SET file = ? WHERE {where}", [row])

    def save_stop(self, wafer: str | None, event: Json) -> None:
        row = (event["id"], event["time"], wafer, _text(event))
        self._queue(("stop", event["id"]), "INSERT OR REPLACE INTO stops VALUES (?, ?, ?, ?)", [row])

    def save_skipped(self, names: list[str]) -> None:
        self._queue(object(), "INSERT OR IGNORE INTO skipped VALUES (?)", [(name,) for name in names])

    def remember(self, key: str, value: str) -> None:
        self._queue(("memory", key), "INSERT OR REPLACE INTO memory VALUES (?, ?)", [(key, value)])

    def flush(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queued, timeout_s)

    def health(self) -> Health:
        since = self._writing_since
        slow = "the disk does not answer" if since and time.monotonic() - since > 10 * RETRY_S else None
        if problem := self._error or slow:
            return Health(ok=False, detail=encodable(f"{self._path}: {problem}; results wait in memory"))
        return Health(ok=True)

    def _queue(
        self,
        key: Hashable,
        statement: str,
        rows: Sequence[Sequence[object]],
        on_stored: Callable[[], object] | None = None,
    ) -> None:
        with self._changed:
            if len(self._queued) < MAX_QUEUED or key in self._queued:
                self._queued[key] = Write(statement, rows, on_stored)
                self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queued)
                batch, self._writing_since = dict(self._queued), time.monotonic()
            self._error = self._write(list(batch.values()))
            self._writing_since = None
            if self._error:
                time.sleep(RETRY_S)
                continue
            with self._changed:
                self._queued = {key: w for key, w in self._queued.items() if batch.get(key) is not w}
                self._changed.notify_all()
            for write in batch.values():
                if write.on_stored:
                    write.on_stored()

    def _write(self, writes: list[Write]) -> sqlite3.Error | None:
        """Writes all or none. The file is opened afresh each time, in case a backup has replaced it."""
        try:
            with closing(sqlite3.connect(self._path, timeout=RETRY_S)) as db, db:
                upgrade(db)
                for write in writes:
                    db.executemany(write.statement, write.rows)
        except sqlite3.Error as error:
            return error
        return None


def _text(event: Json) -> str:
    return encode(event).decode()


def _file(record: FileRecord) -> str:
    return json.dumps(record._asdict() | {"stamp": record.stamp._asdict()})
