"""Decodes the ledger's rows. A damaged row is noted and passed over, so the other rows can still be used."""

import json
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from rheedd.daemon.watch.identity import FileRecord
from rheedd.messages import Json

Decoded = TypeVar("Decoded")

# What Python raises for text that is not JSON, a missing field, or a value of the wrong type or size.
DAMAGE = (ValueError, LookupError, TypeError, OverflowError)
MEMORY_FIELDS: dict[str, tuple[Any, ...]] = {
    "backfill": (int | float, "first_start_time", "since_time"),
    "surface": (str | None, "mounting", "reconstruction"),
}

_FILE_RECORD = TypeAdapter(FileRecord)


class DamagedRow(NamedTuple):
    table: str
    rowid: int

    def __str__(self) -> str:
        return (
            f"row {self.rowid} of the ledger's table {self.table} is damaged, and is passed over; restore a "
            f"backup, or remove it with `DELETE FROM {self.table} WHERE rowid = {self.rowid}`"
        )


class Rows:
    """Each method gives one table's sound rows, and adds the others to `damaged`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.damaged: list[DamagedRow] = []

    def memory(self) -> dict[str, str]:
        return dict(self._read("memory", "key, value", "", _fact))

    def recordings(self) -> Iterator[tuple[str, FileRecord]]:
        """The name and the record of each file, including those whose name has since been used again."""
        return self._read("videos", "name, file", "ORDER BY generation", _file_record)

    def latest_first(self, table: str) -> Iterator[tuple[str | None, Json]]:
        """The wafer and the event of each of the `videos`, `turns` or `stops`."""
        decode = _stop if table == "stops" else event
        return self._read(table, "time, wafer, event", "ORDER BY rowid DESC", decode)

    def find_damage(self) -> list[DamagedRow]:
        self.memory()
        for rows in (self.recordings(), *map(self.latest_first, ("videos", "turns", "stops"))):
            deque(rows, maxlen=0)  # reads the table to its end
        return self.damaged

    def _read(
        self, table: str, columns: str, order: str, decode: Callable[..., Decoded]
    ) -> Iterator[Decoded]:
        for rowid, *values in self._db.execute(f"SELECT rowid, {columns} FROM {table} {order}"):
            try:
                yield decode(*values)
            except DAMAGE:
                if DamagedRow(table, rowid) not in self.damaged:
                    self.damaged.append(DamagedRow(table, rowid))


def event(time: float, wafer: str | None, text: str) -> tuple[str | None, Json]:
    """The wafer and the event. Raises one of DAMAGE unless all three columns are sound."""
    datetime.fromtimestamp(time)
    if not isinstance(wafer, str | None):
        raise TypeError("a wafer's name is text")
    return wafer, _object(text)


def _stop(time: float, wafer: str | None, text: str) -> tuple[str | None, Json]:
    wafer, stop = event(time, wafer, text)
    _require(stop, str, "id", "state")
    _require(stop, (int, float), "time")
    return wafer, stop


def _fact(key: str, value: str) -> tuple[str, str]:
    _require(json.loads(value), *MEMORY_FIELDS.get(key, (object,)))
    return key, value


def _file_record(name: str, file: str) -> tuple[str, FileRecord]:
    return name, _FILE_RECORD.validate_python(_object(file))


def _object(text: str) -> Json:
    return {**json.loads(text)}


def _require(fields: Json, kind: Any, *names: str) -> None:
    if not all(isinstance(fields[name], kind) for name in names):
        raise TypeError("a field has the wrong type")
