"""Passes over the archive: the files that were already there, and old, at the daemon's very first start."""

import json
import time

from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.watch.identity import FileStamp
from rheedd.text import encodable


class Backfill:
    def __init__(self, ledger: Ledger, backfill_hours: float) -> None:
        now = time.time()
        first = json.dumps({"first_start_time": now, "since_time": now - 3600 * backfill_hours})
        if "backfill" not in ledger.memory:
            ledger.remember("backfill", first)
        times = json.loads(ledger.memory.get("backfill", first))
        self._first_start_ns, self._since_ns = times["first_start_time"] * 1e9, times["since_time"] * 1e9
        self._ledger = ledger
        self._unsaved: list[str] = []

    def is_old(self, name: str, stamp: FileStamp) -> bool:
        if stamp.modified_ns >= self._since_ns:
            return False
        # A file that is copied in later may keep its old date, but gets a new change time. A mere chmod of
        # the archive also gives it new change times, so the names that were once old are remembered.
        name = encodable(name)
        if name not in self._ledger.skipped and stamp.changed_ns < self._first_start_ns:
            self._ledger.skipped.add(name)
            self._unsaved.append(name)
        return name in self._ledger.skipped

    def save(self) -> None:
        names, self._unsaved = self._unsaved, []
        if names:
            self._ledger.save_skipped(names)
