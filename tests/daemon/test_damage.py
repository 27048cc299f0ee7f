"""A damaged row in the ledger, or an error in the stop logic's timer, does not end the daemon."""

import json
import socket
import sqlite3
from contextlib import closing, suppress

import pytest

from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.store.history import entries
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.store.ledger_format import reading
from rheedd.daemon.store.rows import Rows
from rheedd.daemon.watch.backfill import Backfill
from tests.daemon.rig import PATIENCE_S, Subscriber, eventually, with_sitecustomize
from tests.daemon.test_commands import rheedd
from tests.daemon.test_ledger import FORMAT_1

SECOND_ROWS = """
INSERT INTO videos SELECT 'b.mp4', 1, 1700, wafer, replace(event, 'a.mp4', 'b.mp4'), file FROM videos;
INSERT INTO stops VALUES ('b-2', 1800, 'C1', '{"id": "b-2", "state": "armed", "time": 1800}');
INSERT INTO memory VALUES ('control', '{}');
"""


def ledger_with(folder, damage):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
        db.executescript(FORMAT_1 + SECOND_ROWS + damage)


def damage_in(folder):
    with reading(folder) as db:
        return Rows(db).find_damage()


def test_a_sound_ledger_has_no_damage(tmp_path):
    ledger_with(tmp_path, "")
    assert damage_in(tmp_path) == []


@pytest.mark.parametrize("value", ["'{\"cut'", "NULL", "'[]'", "CAST(x'7bff' AS TEXT)", "x'00ff'"])
@pytest.mark.parametrize(
    ("table", "column", "rowid"),
    [
        ("videos", "event", 2),
        ("videos", "file", 2),
        ("videos", "time", 2),
        ("stops", "event", 2),
        ("memory", "value", 1),
    ],
)
def test_a_damaged_row_costs_only_itself(tmp_path, table, column, rowid, value):
    ledger_with(tmp_path, f"UPDATE {table} SET {column} = {value} WHERE rowid = {rowid};")
    assert damage_in(tmp_path) == [(table, rowid)]
    ledger = Ledger(tmp_path)
    Backfill(ledger, 24)
    ledger.save_stamp("b.mp4", ledger.records["a.mp4"]._replace(generation=1))
    assert ledger.flush(PATIENCE_S)
    names = {entry.get("video") or entry["id"] for entry in entries(tmp_path)}
    assert names >= {"a.mp4", "b-1"} and len(names) == (3 if column in ("event", "time") else 4)


def test_the_daemon_history_and_check_name_the_row_and_go_on(tmp_path):
    ledger_with(tmp_path / "state", "UPDATE videos SET event = '{', file = '{}' WHERE rowid = 2;")
    words = "row 2 of the ledger's table videos is damaged"
    with DaemonProcess(tmp_path) as daemon:
        assert words in daemon.wait_for_log("ledger damaged")["reason"]
    for form in ([], ["--csv"], ["--json"]):
        history = rheedd("history", "--config", daemon.config_path, *form)
        assert history.returncode == 0 and words in history.stderr and "C1" in history.stdout
    assert json.loads(history.stdout.splitlines()[0])["video"] == "a.mp4"
    check = rheedd("check", "--config", daemon.config_path)
    assert check.returncode == 1 and words in " ".join(check.stdout.split())


BREAKABLE_TICK = """
import os, sys
if "run" in sys.orig_argv:
    from rheedd.daemon.dispatcher import Dispatcher
    tick = Dispatcher.tick
    Dispatcher.tick = lambda self: 1 / 0 if os.path.exists("broken") else tick(self)
"""


def test_a_failing_tick_is_a_fault_that_starves_the_watchdog_until_it_passes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("n")
    (folder / "sitecustomize.py").write_text(BREAKABLE_TICK)
    env = with_sitecustomize(folder) | {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "400000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(env["NOTIFY_SOCKET"])

        def told():
            messages = []
            with suppress(BlockingIOError):
                while True:
                    messages.append(systemd.recv(4096, socket.MSG_DONTWAIT))
            return messages

        with (
            DaemonProcess(folder, env=env) as daemon,
            daemon.client() as client,
            Subscriber(daemon.events_address) as events,
        ):
            (folder / "broken").touch()
            events.next("status", lambda status: "stops" in status["health"])
            client.request("stop_at", azimuth_deg=0, mode="position", timeout_s=0.1)
            told()
            for _ in range(6):
                assert not events.next("status")["health"]["stops"]["ok"]
            assert b"WATCHDOG=1" not in told()
            assert len(daemon.log("internal error")) <= len(events.of("status")) + 20  # it does not spin
            (folder / "broken").unlink()
            events.next("stop", state="expired")
            eventually(lambda: b"WATCHDOG=1" in told())
            assert "stops" not in client.status()["health"]
