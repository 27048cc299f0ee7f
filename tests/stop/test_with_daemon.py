"""The commands and the client against the real daemon, with the bundled model and a simulated chamber."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
import yaml

from rheedd.client import Client, NotStopped
from rheedd.daemon.launch import DaemonProcess
from rheedd.frames.sidecar import Sidecar
from rheedd.sim.filming import filming
from rheedd.sim.lab import SimulatedLab
from rheedd.sim.motor import Motor
from rheedd.sim.scene import clear_scene

PROJECT = Path(__file__).parents[2]
FIRST_DAY = (PROJECT / "docs" / "first-day.md").read_text("utf-8")
RHEEDD = [sys.executable, "-m", "rheedd"]


def rheedd(folder, *arguments, **options):
    return subprocess.run(
        [*RHEEDD, *arguments], cwd=folder, capture_output=True, text=True, timeout=300, **options
    )


def start(daemon, *arguments):
    command = [*RHEEDD, *arguments, "--config", daemon.config_path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def shown(command):
    """The arguments of that command, as the first-day page gives them."""
    return shlex.split(re.search(rf"^ *rheedd ({command} .*)$", FIRST_DAY, re.MULTILINE)[1])


def block(language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", FIRST_DAY, re.DOTALL)[number]


def wait_for(client, condition):
    deadline = time.monotonic() + 120
    while not condition(status := client.status()):
        assert time.monotonic() < deadline, status
        time.sleep(0.1)


@pytest.fixture(scope="module")
def one_turn(tmp_path_factory):
    """A video that maps the wafer of `clear_scene(3)`."""
    chamber, path = SimulatedLab(clear_scene(3), Motor()), tmp_path_factory.mktemp("turn") / "hourly.mp4"
    chamber.motor.turn(0, 12.3)
    chamber.record(path, 10, 33)
    return path


def test_the_first_day_page_aligns_by_hand_and_then_from_its_recipe(tmp_path, monkeypatch, one_turn):
    motor = Motor(acceleration_deg_s2=120, drive_deg_s=60, backlash_deg=0.3)
    chamber, errors_deg = SimulatedLab(clear_scene(3), motor, offset_deg=61.7, sign=-1), []

    def go_to(stage_deg):
        motor.go_to(time.time(), stage_deg)
        time.sleep(max(motor.settled_time - time.time(), 0))

    def grow(layer):
        errors_deg.append(chamber.error_deg(0))
        time.sleep(2)

    with (
        DaemonProcess(tmp_path, **yaml.safe_load(block("yaml")) | {"live": True}) as daemon,
        daemon.client() as client,
        filming(chamber, daemon.frames_address),
    ):
        motor.turn(time.time(), 12)
        shutil.copy(one_turn, daemon.videos)  # quicker than waiting for the live picture to show a turn
        wait_for(client, lambda status: status["mounting"])
        with subprocess.Popen(
            [*RHEEDD, *shown("align")], cwd=tmp_path, stdout=subprocess.PIPE, text=True
        ) as guide:
            for line in guide.stdout:
                if line.startswith("Drive the stage to"):
                    go_to(float(line.split()[4]))
        assert guide.returncode == 0 and line.startswith("Aligned") and abs(chamber.error_deg(0)) < 0.5

        monkeypatch.setattr(
            Client.__init__, "__defaults__", (daemon.events_address, daemon.control_address, None)
        )
        driver = SimpleNamespace(turn=lambda rpm: motor.turn(time.time(), 6 * rpm), go_to=go_to)
        exec(block("python"), {"motor": driver, "grow": grow})
        assert abs(errors_deg[1]) < 0.5 and abs(chamber.error_deg(90)) < 0.5
        assert rheedd(tmp_path, *shown("history")).stdout.count("done") == 3
        assert not [line for line in daemon.log("lock lost") if "speed" in line["reason"]]


def test_the_first_day_page_with_recordings_only_and_what_voids_their_offset(tmp_path, one_turn):
    settings = yaml.safe_load(block("yaml", 1))
    chamber = SimulatedLab(clear_scene(3), Motor(0.0), offset_deg=91.7, sign=settings["stage"]["sign"])
    shutil.copy(one_turn, tmp_path)
    for number in range(2):
        chamber.record(tmp_path / f"parked{number}.mp4", 0, 1 + number / 9)

    with DaemonProcess(tmp_path, **settings) as daemon, daemon.client() as client:

        def land(source, name, sidecar=None):
            if sidecar:
                (daemon.videos / f"{name}.json").write_text(sidecar)
            shutil.copy(tmp_path / f"{source}.mp4", daemon.videos / f"{name}.mp4")
            wait_for(client, lambda status: status["video"] and status["video"]["video"] == f"{name}.mp4")
            return client.status()

        def refusal():
            refused = rheedd(tmp_path, *shown("align"), "--timeout", "0.2")
            assert (refused.returncode, refused.stdout) == (3, "")
            return refused.stderr

        assert "stage_deg" in refusal()
        assert land("hourly", "hourly")["mounting"]
        assert land("parked0", "parked", block("json"))["offset"]
        named = rheedd(tmp_path, *shown("align"), "--timeout", "2")
        assert named.returncode == 0 and "Not verified" in named.stdout, named.stderr
        chamber.motor.go_to(100, float(named.stdout.split()[4]))
        assert abs(chamber.error_deg(0)) < 0.5

        assert land("parked1", "faulty", '{"stage_deg": "0,0", "wafer": "B"}')["offset"] is None
        assert rheedd(tmp_path, "wafer", "B", "--config", "rheedd.yaml").returncode == 0
        assert "wafer was changed" in refusal()
        daemon.stop()
        daemon.start()
        time.sleep(1.2)
        assert "seen before" in land("parked0", "copy", block("json"))["video"]["stage_reason"]
        refusal()


@pytest.mark.parametrize(
    "arguments",
    ["nan", "-inf", "--jsn", "0 --mod position", "0 --timeout 0", "0 --timeout nan", "0 --tolerance -1"],
)
def test_a_bad_number_or_option_is_a_usage_error(tmp_path, arguments):
    done = rheedd(tmp_path, "stop-at", *arguments.split(), "--config", "missing.yaml")
    assert (done.returncode, done.stdout) == (2, "")


def test_a_negative_azimuth_is_taken_and_a_cancelled_stop_is_not_armed_again(tmp_path):
    with DaemonProcess(tmp_path) as daemon, daemon.client() as client:
        with start(daemon, "stop-at", "-10.5", "--mode", "position", "--timeout", "0.2", "--json") as asking:
            assert json.loads(asking.communicate(timeout=60)[0])["target_deg"] == 169.5
        first = client.request("stop_at", azimuth_deg=0, mode="position", request_id="r")["id"]
        client.cancel()
        with pytest.raises(NotStopped, match="cancelled") as ended:
            client.move_to(0, move=pytest.fail, request_id="r")
        assert ended.value.stop["id"] == client.status()["stop"]["id"] == first


def test_cancel_and_termination_end_a_waiting_stop_at(tmp_path):
    lead = {"latency_s": 0.3, "deceleration_deg_s2": 17.5}
    with (
        DaemonProcess(tmp_path, live=True, stop=lead, directions={"110": 45}) as daemon,
        daemon.client() as client,
    ):
        with start(daemon, "stop-at", "110", "--json") as waiting:
            wait_for(client, lambda status: status["stop"])
            assert "no live picture" in start(daemon, "status").communicate()[0]
            assert "Cancelled" in start(daemon, "cancel").communicate()[0]
            event = json.loads(waiting.communicate(timeout=60)[0])
        assert (waiting.returncode, event["ok"], event["state"], event["target_deg"]) == (
            3,
            False,
            "cancelled",
            45,
        )

        with start(daemon, "stop-at", "0") as waiting:
            wait_for(client, lambda status: status["stop"]["state"] == "armed")
            time.sleep(0.5)  # for its reply to arrive
            waiting.terminate()
        assert waiting.returncode != 0 and client.status()["stop"]["state"] == "cancelled"

        with start(daemon, "status", "--watch", "--json") as watching:
            first, second = (json.loads(watching.stdout.readline()) for _ in range(2))
            watching.terminate()
        assert first["time"] < second["time"]
        assert "live picture" in start(daemon, "calibrate").communicate()[1]
    with start(daemon, "status") as unanswered:
        assert "is rheedd running" in unanswered.communicate()[1] and unanswered.returncode == 1


def test_calibrate_measures_a_recipe_that_uses_stop_at(tmp_path):
    chamber = SimulatedLab(clear_scene(3), Motor(latency_s=0.6))
    # The wide tolerance keeps a busy test machine from missing the signal.
    with (
        DaemonProcess(tmp_path, live=True, stop={"tolerance_deg": 5}) as daemon,
        daemon.client() as client,
        filming(chamber, daemon.frames_address),
    ):
        chamber.motor.turn(time.time(), 12)
        refused = rheedd(tmp_path, "stop-at", "0", "--config", daemon.config_path)
        assert refused.returncode == 3 and "rheedd calibrate" in refused.stderr
        wait_for(client, lambda status: status["angle"] and status["angle"]["status"] == "locked")
        with start(daemon, "calibrate", "--stops", "1") as guide:
            while "Trial 1" not in guide.stdout.readline():
                assert guide.poll() is None
            with start(daemon, "stop-at", "0", "--period", "45", "--json") as recipe:
                signal = json.loads(recipe.stdout.readline())
                chamber.motor.stop(signal["stop_time"])
            assert (recipe.returncode, signal["state"]) == (0, "now")
            assert "rpm only" in guide.stdout.read()
        assert guide.returncode == 0
        assert client.status()["lead"]["latency_s"] == pytest.approx(0.6 + 12 / 35, abs=0.07)


def test_the_demo_stops_and_aligns_the_wafer_and_leaves_nothing_behind(tmp_path):
    with TemporaryDirectory() as scratch:  # a socket's path must be shorter than tmp_path allows
        demo = rheedd(tmp_path, "demo", env=os.environ | {"TMPDIR": scratch})
        assert not list(Path(scratch).iterdir())
    assert demo.returncode == 0, demo.stdout + demo.stderr
    video_error, stop_error, align_error = map(float, re.findall(r"error +([-+][\d.]+)°", demo.stdout))
    assert abs(video_error) < 0.5 and abs(stop_error) < 1 and abs(align_error) < 0.5
    assert not list(tmp_path.iterdir())


def test_both_plugins_run_in_the_daemon(tmp_path, one_turn):
    log_time, angles = time.time() - 200, tmp_path / "GM1_subs_rot.Measured.txt"
    angles.write_text("Elapsed time [s]\tValue\r\n0.000\t0\r\n")
    (tmp_path / "Growth module #1.Manipulator.Homed.txt").write_text("0.000\t1\tHOMED\r\n")
    export = {"export": ".", "export_start": datetime.fromtimestamp(log_time - 2, UTC)}  # 2 s behind
    drive = {"event": "stop", "when": {"state": "planned"}, "run": ["touch", "go-{stage_deg}"]}
    plugins = [
        {"path": PROJECT / "plugins/molly.py", "options": export},
        {"path": PROJECT / "plugins/command.py", "options": {"commands": [drive]}},
    ]
    with DaemonProcess(tmp_path, plugins=plugins) as daemon, daemon.client() as client:
        shutil.copy(one_turn, daemon.videos)
        start_time = time.time()  # a recording from before the daemon's start would give no offset
        chamber = SimulatedLab(clear_scene(3), Motor(40.0), offset_deg=25, sign=-1)
        chamber.motor.turn(start_time - 100, 12)
        chamber.motor.stop(start_time + 14)
        chamber.motor.go_to(start_time + 30, 0)
        rows = {}
        for poll in range(110):  # on change only
            rows.setdefault(chamber.motor.angle_deg(log_time + poll * 2.16) % 360, poll * 2.16)
        lines = ["Elapsed time [s]\tValue", *(f"{s:.3f}\t{angle:.4f}" for angle, s in rows.items())]
        chamber.record(
            tmp_path / "a.mp4", start_time, 24, Sidecar(start_time=start_time, time_uncertainty_s=0.02)
        )
        time.sleep(max(start_time + 24 - time.time(), 0))
        (tmp_path / "draft").write_text("\r\n".join(lines))
        (tmp_path / "draft").rename(angles)
        for name in ("a.json", "a.mp4"):
            (tmp_path / name).rename(daemon.videos / name)
        done = client.move_to(
            90, move=lambda stage_deg: chamber.motor.go_to(time.time(), stage_deg), timeout_s=20
        )
        assert abs(chamber.error_deg(90)) < 0.5
        assert client.status()["offset"]["clock_error_s"] == pytest.approx(-2, abs=0.1)
        wait_for(client, lambda _: (tmp_path / f"go-{done['stage_deg']}").exists())
