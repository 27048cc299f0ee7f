"""Reads past results and stops from the ledger, whether or not a daemon is running."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rheedd.daemon.store.ledger_format import reading
from rheedd.daemon.store.rows import DAMAGE, DamagedRow, event

QUERY = """
SELECT * FROM (
    SELECT 'video' AS kind, rowid AS id, time, wafer, event FROM videos
    UNION ALL SELECT 'stop', rowid, time, wafer, event FROM stops
    UNION ALL SELECT 'turn', rowid, time, wafer, event FROM turns
)
WHERE instr(:kinds, kind) AND (:wafer IS NULL OR wafer = :wafer)
    AND (:since IS NULL OR time >= :since) AND (:until IS NULL OR time < :until)
ORDER BY time DESC LIMIT :last
"""
PICTURES = (
    "SELECT direction, jpeg FROM pictures WHERE event_time = ? AND typeof(jpeg) = 'blob' ORDER BY rowid"
)


def entries(
    state_dir: Path,
    *,
    kinds: Sequence[str] = ("video", "stop"),
    wafer: str | None = None,
    since_time: float | None = None,
    until_time: float | None = None,
    last: int | None = None,
    on_damage: Callable[[DamagedRow], object] = lambda row: None,
) -> list[dict[str, Any]]:
    """Oldest first. Each is its final event, with `kind`, `wafer`, and the `record_time` that orders them."""
    given = {
        "kinds": " ".join(kinds),
        "wafer": wafer,
        "since": since_time,
        "until": until_time,
        "last": last or -1,
    }
    with reading(state_dir) as db:
        rows = db.execute(QUERY, given).fetchall()  # at once: the daemon cannot write while we read
    found = []
    for its_kind, rowid, time, its_wafer, text in reversed(rows):
        try:
            _, fields = event(time, its_wafer, text)
        except DAMAGE:
            on_damage(DamagedRow(f"{its_kind}s", rowid))
        else:
            found.append({"kind": its_kind, "record_time": time, **fields, "wafer": its_wafer})
    return found


def latest_growth(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The entries from the start of the latest mounting on, or all if no picture has shown a mounting."""
    mountings = [(number, entry["mounting"]) for number, entry in enumerate(found) if entry.get("mounting")]
    other = max((number for number, own in mountings if own != mountings[-1][1]), default=-1)
    return found[min((number for number, _ in mountings if number > other), default=0) :]


def add_pictures(state_dir: Path, found: list[dict[str, Any]]) -> None:
    """Gives each entry `pictures`: JPEG files by the direction's name."""
    with reading(state_dir) as db:
        for entry in found:
            entry["pictures"] = dict(db.execute(PICTURES, (entry.get("time"),)))
