"""One wafer through a growth, with the real daemon: its map, its name, its changes and its page."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import zmq

from rheedd.angles import wrap
from rheedd.client import connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.store.history import entries
from rheedd.frames.pushed import encode_frame
from rheedd.sim.camera import Camera
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.display import Display
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video
from tests.daemon.rig import PATIENCE_S, QUICK_WATCH, Subscriber, eventually

PLUGIN = """
import rheedd

@rheedd.hookimpl
def on_change(event):
    with open("changes.txt", "a") as file:
        print(event.previous_reconstruction, event.reconstruction, file=file)
"""


def land(daemon, events, name, scene, start_deg, rate_deg_s, age_s=0, **options):
    """The event of one turn, or of a parked second, with its error."""
    draft, truth = daemon.config_path.with_name(name), Rotation.steady(start_deg, rate_deg_s)
    seconds = 385 / abs(rate_deg_s) if rate_deg_s else 1
    simulate_video(draft, scene, truth, seconds, width=256, height=240, grabbed=False, **options)
    os.utime(draft, (time.time() - age_s,) * 2)
    draft.rename(daemon.videos / name)
    video = events.next("video", video=name)
    if video["azimuth_deg"] is not None:
        video["error_deg"] = wrap(video["azimuth_deg"] - truth(video["time_s"]), video["period_deg"])
    return video


def rheedd(daemon, *words):
    command = [sys.executable, "-m", "rheedd", *map(str, words), "--config", daemon.config_path]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_hexagonal_wafer_seen_sideways_in_false_colour_needs_no_configuration(tmp_path):
    display = Display(colours="jet", turn_deg=90)
    with DaemonProcess(tmp_path, watch=QUICK_WATCH) as daemon, Subscriber(daemon.events_address) as events:
        video = land(daemon, events, "a.mp4", clear_scene(14, "111"), 20, 30, display=display)
    assert (video["status"], video["lattice"], video["framing"]["palette"]) == ("locked", "hexagonal", "jet")
    assert abs(video["error_deg"]) < 0.25


def test_a_growth_keeps_its_zero_across_a_restart_and_tells_each_change_once(tmp_path):
    scene = clear_scene(1)
    later = replace(
        scene, wafer=replace(scene.wafer, surface=RECONSTRUCTIONS["1x2"], lattice_angstrom=6.48 * 1.02)
    )
    (tmp_path / "notes.py").write_text(PLUGIN)
    settings = {"watch": QUICK_WATCH, "surface": "zinc-blende-001", "plugins": [{"path": "notes.py"}]}
    with DaemonProcess(tmp_path, **settings) as daemon:
        with Subscriber(daemon.events_address) as events:
            first = land(daemon, events, "0.mp4", scene, 10, 30)
            events.next("change", reconstruction="2x1")
        daemon.stop()
        daemon.start()
        with Subscriber(daemon.events_address) as events:
            videos = [
                land(daemon, events, f"{n}.mp4", own, 70 * n, -30) for n, own in ((1, scene), (2, later))
            ]
            events.next("change", reconstruction="1x2", previous_mounting=first["mounting"])
            assert len(events.of("change")) == 1
        assert {(own["status"], own["mounting"]) for own in videos} == {("locked", first["mounting"])}
        assert max(abs(own["error_deg"]) for own in videos) < 0.25
        assert [own["strain_percent"] for own in videos] == pytest.approx([0, 2], abs=0.2)
        assert daemon.wait_for_log("new reconstruction")["previous_reconstruction"] == "2x1"
        eventually(lambda: (tmp_path / "changes.txt").read_text() == "None 2x1\n2x1 1x2\n")
        assert "1x2; strain +" in rheedd(daemon, "history").stdout
        assert rheedd(daemon, "history", "--report", tmp_path / "growth.png").returncode == 0
    page = cv2.imread(tmp_path / "growth.png", cv2.IMREAD_GRAYSCALE)
    assert (page[: len(page) // 3] < 128).mean() > 0.1  # the pictures


def test_a_grower_names_an_ambiguous_wafer_and_a_damaged_map_is_rebuilt(tmp_path):
    scene = clear_scene(14, "perovskite")
    with DaemonProcess(tmp_path, watch=QUICK_WATCH) as daemon, Subscriber(daemon.events_address) as events:
        assert land(daemon, events, "turn.mp4", scene, 10, 30)["status"] == "ambiguous"
        assert "last seen turning" in rheedd(daemon, "name", 90).stderr
        land(daemon, events, "parked.mp4", scene, 97, 0)
        land(daemon, events, "old.mp4", scene, 7, 0, age_s=3600)  # neither of these is the present position
        (daemon.videos / "copy.mp4").write_bytes((daemon.videos / "old.mp4").read_bytes())
        events.next("video", video="copy.mp4")
        for azimuth_deg in (0, 90, 90):  # a mistake, its correction, and a repeat
            named = json.loads(rheedd(daemon, "name", azimuth_deg, "--json").stdout)
            assert named["azimuth_deg"] == pytest.approx(azimuth_deg + 7, abs=0.4)
        video = land(daemon, events, "later.mp4", scene, 200, -30)
        assert (video["status"], video["period_deg"], abs(video["error_deg"]) < 0.25) == ("locked", 180, True)

        (stored,) = (tmp_path / "state/wafer-maps").iterdir()
        stored.write_bytes(stored.read_bytes()[:100_000])
        assert land(daemon, events, "again.mp4", scene, 30, 30)["status"] == "ambiguous"
        assert len(daemon.log("wafer map damaged")) == 1 and stored.stat().st_size > 100_000


def test_a_slow_naming_holds_up_no_other_request_and_its_repeat_names_only_once(tmp_path):
    scene, stored = clear_scene(14, "perovskite"), tmp_path / "state/wafer-maps/256x240.npz"
    with DaemonProcess(tmp_path, watch=QUICK_WATCH) as daemon, Subscriber(daemon.events_address) as events:
        land(daemon, events, "turn.mp4", scene, 10, 30)
        land(daemon, events, "parked.mp4", scene, 97, 0)
        os.mkfifo(slow := stored.with_name("1x1.npz"))  # reading it waits, as on a hung disk
        with (
            connect(zmq.Context.instance(), zmq.DEALER, daemon.control_address) as socket,
            daemon.client(reply_s=PATIENCE_S) as client,
        ):
            socket.rcvtimeo = int(1000 * PATIENCE_S)
            for azimuth_deg in (0, 0, 90):
                socket.send_json({"cmd": "name", "azimuth_deg": azimuth_deg})
            assert "another name" in socket.recv_json()["error"]
            assert client.status()["ok"] and not socket.poll(0)
            slow.write_bytes(b"")
            first, repeat = socket.recv_json(), socket.recv_json()
        assert first["azimuth_deg"] == repeat["azimuth_deg"] == pytest.approx(7, abs=0.4)
        daemon.stop()
        assert len(daemon.log("axes named")) == 1


def test_each_live_turn_is_an_event_and_the_ledger_keeps_one_a_minute(tmp_path):
    camera, rate_deg_s = Camera(clear_scene(1), 256, 240, 1), 66
    with (
        DaemonProcess(tmp_path, live=True) as daemon,
        Subscriber(daemon.events_address) as events,
        zmq.Context.instance().socket(zmq.PUSH) as socket,
    ):
        socket.connect(daemon.frames_address)
        started = time.time()
        while len(events.of("turn")) < 2:
            now = time.time()
            assert now - started < 60
            socket.send_multipart(encode_frame(now, camera.expose(rate_deg_s * (now - started))))
            while events.read(0.04):
                pass
    first, second = events.of("turn")[:2]
    assert second["frame_time"] - first["frame_time"] >= 5
    assert (second["lattice"], second["reconstruction"]) == ("square", "2x1")
    assert np.isfinite(second["spacing_px"]) and second["mounting"] == first["mounting"]
    assert [turn["seq"] for turn in entries(tmp_path / "state", kinds=["turn"])] == [1]
