"""Live frames and requests in, angles and stops out, with the real daemon."""

import json
import random
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import zmq

from rheedd.angles import wrap
from rheedd.client import connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.store.history import entries
from rheedd.frames.pushed import encode_frame
from tests.daemon.rig import LEAD, PATIENCE_S, Pusher, Subscriber, child, eventually, with_sitecustomize

PLUGINS = {
    # This match never lets go of the interpreter. Its low priority spares the other tests.
    "spinner": "def on_angle(event):\n    os.nice(19), re.fullmatch('(a+)+b', 'a' * 99)",
    "raiser": "def on_stop(event):\n    print('stray text')\n    sys.exit('no motor')",
    "recorder": "def on_stop(event):\n    print(event.state, file=open('stops.txt', 'a'), flush=True)",
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    with DaemonProcess(folder, live=True, stop=LEAD) as daemon:
        yield daemon


def soon(pusher):
    """An azimuth that the wafer reaches in a few seconds."""
    return pusher.azimuth_at(time.time() + 3) % 180


def exchange(daemon, kind, parts):
    with connect(zmq.Context.instance(), kind, daemon.control_address, None) as socket:
        socket.send_multipart(parts)
        assert socket.poll(1000 * PATIENCE_S)
        return socket.recv_multipart()


def test_a_stop_gets_through_bad_plugins_and_a_full_disk(tmp_path):
    for name, hook in PLUGINS.items():
        (tmp_path / f"{name}.py").write_text(f"import os, re, rheedd, sys\n@rheedd.hookimpl\n{hook}\n")
    plugins = [{"path": f"{name}.py"} for name in PLUGINS]
    with (
        DaemonProcess(tmp_path, live=True, stop=LEAD, plugins=plugins) as daemon,
        Subscriber(daemon.events_address) as events,
        Pusher(daemon.frames_address) as pusher,
        daemon.client() as client,
    ):
        angle = events.next("angle", status="locked")
        assert abs(wrap(angle["azimuth_deg"] - pusher.azimuth_at(angle["frame_time"]), 180)) < 2
        assert daemon.wait_for_log("lock")["level"] == "info"
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        target_deg = soon(pusher)
        stop_id = client.request("stop_at", azimuth_deg=target_deg)["id"]
        now = events.next("stop", state="now", id=stop_id)
        rests_at_deg = pusher.azimuth_at(now["stop_time"] + 0.3) + 12**2 / (2 * 17.5)
        assert abs(wrap(rests_at_deg - target_deg, 180)) < 2
        assert now["stop_time"] <= now["time"] <= now["expires"]

        with Subscriber(daemon.events_address) as late:
            assert late.greeting["stop"]["id"] == stop_id
            events.next("stop", state="failed")  # the wafer keeps turning
            late.next("status")
            assert "now" not in [stop["state"] for stop in late.of("stop")]
        health = events.next("status", lambda status: not status["health"]["ledger"]["ok"])["health"]
        assert "no motor" in health["plugin raiser"]["detail"]
        states = [stop["state"] for stop in events.of("stop")]
        assert states.count("now") == 1
        eventually(lambda: (tmp_path / "stops.txt").read_text().split() == states)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert eventually(lambda: entries(tmp_path / "state"))[0]["state"] == "failed"
        for topic in ("angle", "stop"):
            assert set(np.diff([event["seq"] for event in events.of(topic)])) == {1}


def test_a_lock_ends_with_its_frames_its_process_and_its_wafer(daemon):
    with Subscriber(daemon.events_address) as events, daemon.client() as client:
        with Pusher(daemon.frames_address):
            events.next("angle", status="locked")
            changed_time = client.wafer("C2")["time"]
            assert events.next("angle", lambda angle: angle["time"] > changed_time)["status"] == "no_lock"
            child(daemon, "live_process").kill()
            assert daemon.wait_for_log("process lost")["part"] == "live"
            events.next("angle", status="locked")
        status = events.next("status", lambda status: status["angle"]["reason"] == "no frames come")
        assert status["angle"]["azimuth_deg"] is None
        lost = eventually(
            lambda: [line for line in daemon.log("lock lost") if "frames come" in line["reason"]]
        )
        assert (lost[0]["level"], lost[0]["wafer"]) == ("warning", "C2")


def test_a_file_is_replayed_once_as_a_live_source(tmp_path, videos):
    (tmp_path / "a.mkv").write_bytes(videos["short"])
    with (
        DaemonProcess(tmp_path, live={"source": "a.mkv"}) as daemon,
        Subscriber(daemon.events_address) as events,
    ):
        assert "ended" in daemon.wait_for_log("fault")["reason"]
        assert events.next("status", lambda status: not status["health"]["live"]["ok"])["angle"]["seq"] <= 54


def test_a_subscriber_that_stalls_holds_up_nobody_and_then_learns_the_state(tmp_path):
    with (
        DaemonProcess(tmp_path) as daemon,
        Subscriber(daemon.events_address) as stalled,
        daemon.client(reply_s=30) as client,
    ):
        for _ in range(2000):  # more events than its queues hold
            client.request("stop_at", azimuth_deg=0, mode="position")
            client.cancel()
        last_id = client.request("stop_at", azimuth_deg=0, mode="position")["id"]
        status = stalled.next("status", lambda status: status["stop"] and status["stop"]["id"] == last_id)
        assert status["stop"]["state"] == "armed"
        assert len(stalled.of("stop")) < 4000


def test_a_bad_frame_gets_a_log_line_and_no_angle(daemon):
    grey = np.zeros((64, 64), np.uint8)
    with (
        Subscriber(daemon.events_address) as events,
        connect(zmq.Context.instance(), zmq.PUSH, daemon.frames_address, None) as push,
    ):
        header, pixels = encode_frame(time.time(), grey)
        bad = [[b"{"], [b"[]", pixels], [header, pixels[1:]], encode_frame(time.time() + 3600, grey)]
        for parts in bad:
            push.send_multipart(parts)
        daemon.wait_for_log("frame refused", count=len(bad))
        push.send_multipart(encode_frame(sent_time := time.time(), grey))
        assert events.next("angle")["frame_time"] == sent_time
        push.send_multipart(encode_frame(sent_time - 0.5, grey))
        assert "not after" in daemon.wait_for_log("frame refused", count=len(bad) + 1)["reason"]


@pytest.mark.parametrize(("kind", "envelope"), [(zmq.REQ, []), (zmq.DEALER, []), (zmq.DEALER, [b""])])
def test_req_and_dealer_are_answered_in_their_own_form(daemon, kind, envelope):
    *returned, reply = exchange(daemon, kind, [*envelope, b'{"cmd": "status"}'])
    assert returned == envelope
    assert json.loads(reply).keys() >= {"ok", "time", "schema", "boot_id", "seq", "health", "angle", "stop"}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([b""], "JSON"),
        ([b"\xff\xfe"], "JSON"),
        ([b"[" * 4000], "JSON"),
        ([b'{"cmd": "status"}', b"more"], "one part"),
        ([b'{"cmd": "stop_at", "azimuth_deg": NaN}'], "azimuth_deg"),
        ([b'{"cmd": "stop_at", "azimuth_deg": "[112]"}'], "[112]"),
        ([b" " * 2_000_000], "limit"),
    ],
)
def test_a_bad_request_gets_an_error_and_changes_nothing(daemon, parts, cause):
    reply = json.loads(exchange(daemon, zmq.REQ, parts)[0])
    assert reply["ok"] is False
    assert cause in reply["error"]
    with daemon.client() as client:
        assert client.status()["stop"] is None


def test_mangled_requests_are_all_answered(daemon):
    rng, sound = random.Random(1), b'{"cmd": "stage", "angle_deg": 12.5, "time": 1000.5}'
    with connect(zmq.Context.instance(), zmq.REQ, daemon.control_address, None) as socket:
        for _ in range(500):
            start = rng.randrange(len(sound))
            socket.send(sound[:start] + rng.randbytes(rng.randrange(3)) + sound[start + rng.randrange(4) :])
            assert socket.poll(1000 * PATIENCE_S)
            assert "internal" not in socket.recv_json().get("error", "")
    assert len(daemon.log("request refused")) <= 60


def test_a_restart_disarms_and_remembers_the_wafer(tmp_path):
    with DaemonProcess(tmp_path) as daemon, Subscriber(daemon.events_address) as events:
        with daemon.client() as client:
            client.wafer("C9")
            client.request("stop_at", azimuth_deg=0, mode="position")
        assert daemon.stop() == 0
        events.next("stop", state="cancelled")
        daemon.start()
        status = events.next("status", lambda status: status["boot_id"] != events.greeting["boot_id"])
        assert (status["stop"], status["wafer"]) == (None, "C9")
        assert [(stop["wafer"], stop["state"]) for stop in entries(tmp_path / "state")] == [
            ("C9", "cancelled")
        ]

        with daemon.client() as client:
            client.request("stop_at", azimuth_deg=0, mode="position")
        eventually(lambda: len(entries(tmp_path / "state")) == 2)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        eventually(lambda: entries(tmp_path / "state")[1]["state"] == "cancelled")


def test_a_step_of_the_clock_disarms(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        f"time.time = lambda plain=time.time: plain() - 3600 * os.path.exists({str(tmp_path / 'step')!r})\n"
    )
    with (
        DaemonProcess(tmp_path, env=with_sitecustomize(tmp_path)) as daemon,
        Subscriber(daemon.events_address) as events,
        daemon.client() as client,
    ):
        client.request("stop_at", azimuth_deg=0, mode="position")
        (tmp_path / "step").touch()
        assert "clock" in events.next("stop", state="cancelled")["reason"]
        assert daemon.wait_for_log("clock stepped")["step_s"] == pytest.approx(-3600, abs=0.01)
        events.next("status", lambda status: status["time"] < time.time() - 3000)


def test_a_log_that_nobody_reads_blocks_nothing(tmp_path):
    daemon = DaemonProcess(tmp_path)
    command = [sys.executable, "-m", "rheedd", "run", "--config", daemon.config_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["event"] == "ready"
            with daemon.client(reply_s=30) as client:
                for number in range(600):  # twice what a pipe holds
                    assert client.wafer(f"{number:0200}")["ok"]
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) == 0
