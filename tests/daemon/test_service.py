"""Starting, reloading, systemd's protocol and keys, with the real daemon."""

import json
import os
import pty
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
import zmq

from rheedd.client import NoDaemon, connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.sockets.keys import KeyFolder
from rheedd.measure.model import BUNDLED
from tests.daemon.rig import (
    PATIENCE_S,
    QUICK_WATCH,
    Pusher,
    Subscriber,
    child,
    eventually,
    free_address,
    with_sitecustomize,
)


def refusal(daemon):
    daemon.start(wait=False)
    try:
        return daemon.process.wait(PATIENCE_S), daemon.log_path.read_text()
    finally:
        daemon.stop()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"wacth": {}}, "wacth: unknown key"),
        ({"model": "none.onnx"}, "none.onnx"),
        ({"model": "rheedd.yaml"}, "cannot load the model"),
        ({"plugins": [{"entry_point": "absent"}]}, "plugin absent"),
        ({"stop": {"always_at": "[112]"}}, "stop.always_at"),
        ({"live": {"listen": "tcp://0.0.0.0:1"}}, "live.listen: tcp://0.0.0.0:1 can be reached"),
        ({"zmq": {"events": "tcp://*:1"}}, "rheedd keys"),
        ({"zmq": {"keys": "absent"}}, "server.secret"),
    ],
)
def test_a_bad_configuration_exits_78_with_one_line(tmp_path, settings, cause):
    code, output = refusal(DaemonProcess(tmp_path, **settings))
    assert (code, output.count("\n")) == (78, 1)
    assert cause in output


def test_a_ledger_from_a_later_release_or_a_damaged_one_is_refused_and_kept(tmp_path):
    path = tmp_path / "state/ledger.sqlite"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    for content, cause in ((path.read_bytes(), "newer rheedd"), (b"junk" * 999, "not a database")):
        path.write_bytes(content)
        code, output = refusal(DaemonProcess(tmp_path))
        assert (code, path.read_bytes()) == (78, content)
        assert cause in output


def test_a_second_daemon_is_refused_and_the_first_carries_on(tmp_path):
    with DaemonProcess(tmp_path / "first") as first, first.client() as client:
        same_state = DaemonProcess(tmp_path / "second", state_dir=tmp_path / "first/state")
        same_sockets = DaemonProcess(tmp_path / "third", zmq=first.settings["zmq"])
        for second in (same_state, same_sockets):
            code, output = refusal(second)
            assert code == 1
            assert "already running" in output
        assert client.status()["ok"]


def test_a_reload_takes_good_settings_and_keeps_the_old_ones_over_bad(tmp_path, videos):
    (tmp_path / "model.onnx").write_bytes(BUNDLED.read_bytes())
    with (
        DaemonProcess(tmp_path, model="model.onnx", watch=QUICK_WATCH, live=True) as daemon,
        Subscriber(daemon.events_address) as events,
        daemon.client() as client,
    ):
        tracking = child(daemon, "live_process")
        client.request("stop_at", azimuth_deg=0, mode="position", timeout_s=1000)
        daemon.configure(directions={"[110]": 0}, state_dir="elsewhere")
        assert daemon.reload()["event"] == "reloaded"
        assert "state_dir" in daemon.wait_for_log("restart needed")["reason"]
        assert (client.status()["directions"], client.status()["stop"]["state"]) == ({"[110]": 0}, "armed")
        assert child(daemon, "live_process") == tracking

        good = dict(daemon.settings)
        for bad in ({"fps": "fast"}, {"stop": {"always_at": "x"}}, {"plugins": [{"path": "rheedd.yaml"}]}):
            daemon.settings = dict(good)
            daemon.configure(directions={}, **bad)
            assert daemon.reload()["level"] == "error"
        daemon.settings = good
        daemon.configure()
        (tmp_path / "model.onnx").write_bytes(b"half a model")
        assert "model.onnx" in daemon.reload()["reason"]
        assert client.status()["directions"] == {"[110]": 0}
        child(daemon, "analysis_process").kill()  # its successor must still run the old model
        (daemon.videos / "a.mp4").write_bytes(videos["turn"])
        events.next("video", status="locked")

        (tmp_path / "model.onnx").write_bytes(BUNDLED.read_bytes())
        daemon.configure(orientation={"flip": True}, crop={"left": 0.10, "right": 0.13})
        assert daemon.reload()["event"] == "reloaded"
        events.next("stop", state="cancelled")  # its azimuth now means something else
        (daemon.videos / "b.mp4").write_bytes(videos["turn"])
        assert events.next("video", video="b.mp4")["rate_deg_s"] == pytest.approx(-12, abs=0.2)
        with Pusher(daemon.frames_address):
            events.next("angle")
        assert child(daemon, "live_process") != tracking


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_of_each_state_and_fed_only_while_the_loop_runs(tmp_path_factory, abstract):
    folder = tmp_path_factory.mktemp("n")
    name = f"@rheedd-test-{os.getpid()}" if abstract else str(folder / "notify")
    env = os.environ | {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "400000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name.replace("@", "\0"))
        systemd.settimeout(PATIENCE_S)

        def next_state():
            return next(
                m for m in iter(lambda: systemd.recv(4096), b"") if m[:6] not in (b"WATCHD", b"STATUS")
            )

        with DaemonProcess(folder, env=env) as daemon:
            assert [systemd.recv(4096) for _ in range(3)] == [
                b"READY=1",
                b"STATUS=all parts work",
                b"WATCHDOG=1",
            ]
            daemon.process.send_signal(signal.SIGHUP)
            assert [next_state(), next_state()] == [b"RELOADING=1", b"READY=1"]
            assert systemd.recv(4096) == b"WATCHDOG=1"
            daemon.process.terminate()
            assert next_state() == b"STOPPING=1"
            assert daemon.process.wait(PATIENCE_S) == 0


def test_the_watchdog_goes_hungry_while_no_worker_can_start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("n")
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if 'run' in sys.orig_argv:\n"
        "    import rheedd.daemon.workers.analysis\n"
        "    rheedd.daemon.workers.analysis.START_TIMEOUT_S = 0\n"
        f"elif os.path.exists({str(folder / 'broken')!r}):\n"
        "    os._exit(9)\n"
    )
    env = with_sitecustomize(folder) | {"NOTIFY_SOCKET": str(folder / "notify")}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(env["NOTIFY_SOCKET"])
        with DaemonProcess(folder, env=env, watch={"timeout_s": 2}) as daemon, daemon.client() as client:
            (folder / "broken").touch()
            child(daemon, "analysis_process").kill()
            systemd.settimeout(2.5)
            with pytest.raises(TimeoutError):
                for _ in range(30):
                    systemd.recv(4096)
            eventually(lambda: not client.status()["health"]["analysis"]["ok"])
            (folder / "broken").unlink()
            systemd.settimeout(PATIENCE_S)
            eventually(lambda: systemd.recv(4096) == b"WATCHDOG=1")


def test_with_keys_only_listed_clients_get_through(tmp_path):
    subprocess.run([sys.executable, "-m", "rheedd", "keys", tmp_path / "keys", "molly", "gone"], check=True)
    keys, key = KeyFolder(tmp_path / "keys"), tmp_path / "keys/molly.key"
    assert {stat.S_IMODE(file.stat().st_mode) for file in (keys.server_file, key)} == {0o600}
    before = keys.server(), key.read_text()
    assert keys.add_client("molly") is None
    assert (keys.server(), key.read_text()) == before
    (tmp_path / "keys/allowed/gone.pub").unlink()
    addresses, frames = {"events": free_address(), "control": free_address()}, free_address()
    with DaemonProcess(tmp_path, zmq=addresses | {"keys": "keys"}, live={"listen": frames}) as daemon:
        with Subscriber(daemon.events_address, key_file=key) as events:
            for outsider in (None, tmp_path / "keys/gone.key"):
                with (
                    daemon.client(key_file=outsider, reply_s=0.3) as client,
                    connect(zmq.Context.instance(), zmq.SUB, daemon.events_address, outsider) as listener,
                    Pusher(frames, key_file=outsider),
                ):
                    listener.subscribe("")
                    with pytest.raises(NoDaemon):
                        client.status()
                    assert not listener.poll(1200)
            assert events.next("status")["angle"] is None
            with Pusher(frames, key_file=key):
                events.next("angle")
        assert "allowed" in daemon.wait_for_log("connection refused")["reason"]
        status = [sys.executable, "-m", "rheedd", "status", "--json", "--config", daemon.config_path]
        assert json.loads(subprocess.run(status, capture_output=True, check=True).stdout)["ok"]


LOGGING = (
    "from rheedd.daemon.log import log, start_logging\n"
    "output = start_logging()\n"
    "log.info('video', video='a\\n<0>\\x1b[2J.mp4'); log.warning('lock lost'); log.error('fault')\n"
    "output.flush(60)"
)


@pytest.mark.parametrize("journal", [False, True])
def test_lines_carry_their_priority_in_the_journal_and_only_there(tmp_path, journal):
    with (tmp_path / "out").open("w") as out:
        stream = os.fstat(out.fileno())
        env = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not journal)}"}
        subprocess.run([sys.executable, "-c", LOGGING], stdout=out, env=env, check=True)
    lines = (tmp_path / "out").read_text().splitlines()
    assert [line[: line.index("{")] for line in lines] == (["<6>", "<4>", "<3>"] if journal else [""] * 3)
    assert json.loads(lines[0].removeprefix("<6>"))["video"] == "a\n<0>\x1b[2J.mp4"


def test_a_terminal_gets_readable_lines_that_a_name_cannot_steer():
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", LOGGING], stdout=theirs, env=os.environ | {"NO_COLOR": "1"}, check=True
    )
    text = os.read(ours, 4096).decode()
    os.close(ours), os.close(theirs)
    assert "video='a\\n<0>\\x1b[2J.mp4'" in text
    assert "\x1b" not in text


def test_an_unread_log_keeps_its_latest_lines_and_counts_the_others():
    code = (
        "import sys; from rheedd.daemon.log import log, start_logging\n"
        "output = start_logging()\n"
        "for number in range(12_000): log.info('line', number=number)\n"
        "print(file=sys.stderr, flush=True); output.flush(60)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stderr.readline()
        lines = [json.loads(line) for line in process.stdout]
    numbers = [line["number"] for line in lines if line["event"] == "line"]
    assert numbers[-9_000:] == list(range(3_000, 12_000))
    assert sum(line.get("count", 0) for line in lines) == 12_000 - len(numbers) > 0
