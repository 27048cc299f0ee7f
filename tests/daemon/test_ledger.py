import sqlite3
from contextlib import closing

from rheedd.daemon.store.history import add_pictures, entries
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.watch.backfill import Backfill
from rheedd.daemon.watch.identity import FileRecord, FileStamp
from tests.daemon.rig import PATIENCE_S

# As the first release wrote it. Every later one must read this, so it is never edited.
FORMAT_1 = """
PRAGMA user_version = 1;
CREATE TABLE videos (
    name TEXT, generation INTEGER, time REAL, wafer TEXT, event TEXT, file TEXT,
    PRIMARY KEY (name, generation)
);
CREATE TABLE stops (id TEXT PRIMARY KEY, time REAL, wafer TEXT, event TEXT);
CREATE TABLE skipped (name TEXT PRIMARY KEY);
CREATE TABLE memory (key TEXT PRIMARY KEY, value TEXT);
INSERT INTO videos VALUES ('a.mp4', 2, 1500, 'C1', '{"video": "a.mp4", "azimuth_deg": 12.5}',
    '{"generation": 2, "revision": 3, "samples": [7, 8], "failed": false,
      "stamp": {"size": 4, "modified_ns": 5, "changed_ns": 6, "sidecar_ns": 0}}');
INSERT INTO stops VALUES ('b-1', 1600, 'C1', '{"id": "b-1", "state": "now", "time": 1600}');
INSERT INTO skipped VALUES ('old.mp4');
INSERT INTO memory VALUES ('backfill', '{"first_start_time": 2000, "since_time": 1000}');
"""


def test_a_ledger_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db:
        db.executescript(FORMAT_1)
    ledger = Ledger(tmp_path)
    assert ledger.records == {"a.mp4": FileRecord(2, 3, FileStamp(4, 5, 6, 0), (7, 8))}
    backfill = Backfill(ledger, backfill_hours=0)
    times_s = {
        "old.mp4": (900, 3000),
        "there.mp4": (900, 900),
        "copied.mp4": (900, 3000),
        "b.mp4": (1100, 1100),
    }
    old = [n for n, (m, c) in times_s.items() if backfill.is_old(n, FileStamp(1, m * 10**9, c * 10**9, 0))]
    assert old == ["old.mp4", "there.mp4"]
    assert ledger.flush(PATIENCE_S)
    video, stop = entries(tmp_path)
    assert (video["azimuth_deg"], video["wafer"], stop["state"]) == (12.5, "C1", "failed")


def test_a_ledger_of_format_1_is_read_untouched_and_then_takes_turns(tmp_path):
    path = tmp_path / "ledger.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(FORMAT_1.replace('"now"', '"done"'))
    before, found = path.read_bytes(), entries(tmp_path, kinds=["video", "stop", "turn"])
    add_pictures(tmp_path, found)
    assert len(found) == 2 and path.read_bytes() == before
    ledger = Ledger(tmp_path)
    ledger.save_turn({"time": 1701.0, "frame_time": 1700.0, "wafer": "C1"}, {"[110]": b"picture"})
    assert ledger.flush(PATIENCE_S)
    *old, turn = after = entries(tmp_path, kinds=["video", "stop", "turn"])
    add_pictures(tmp_path, after)
    assert old == found and turn["pictures"] == {"[110]": b"picture"}
    assert Ledger(tmp_path).skipped == {"old.mp4"}
