"""`client.py` as a program, and the released client, against the real stop logic on real sockets.

The pictures are made up, so that these take seconds. RHEEDD_CLIENT_PYTHON names another interpreter to run
the program with, as `make windows` does.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import zmq

from rheedd import client, messages
from rheedd.errors import InputError
from tests.stop.rig import LEAD, Rig

PYTHON = shlex.split(os.environ.get("RHEEDD_CLIENT_PYTHON", "")) or [sys.executable]
SPEED = 10  # the rig's seconds in a real one


class Served(Rig):
    """The rig behind a daemon's two sockets. It obeys the angles that appear in the file `setpoint`."""

    def __init__(self, folder):
        super().__init__(LEAD | {"tolerance_deg": 3.0}, rate=0, sign=-1, acceleration_deg_s2=60)
        self.obeys, self.stage_skew_s = False, 0.0
        self.setpoint, self.context = folder / "setpoint", zmq.Context()
        self.publisher, self.requests = self.context.socket(zmq.PUB), self.context.socket(zmq.REP)
        self.addresses = [
            f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
            for socket in (self.publisher, self.requests)
        ]
        self.sent, self.latest, self.finished = 0, None, threading.Event()

    def event(self, body):
        return messages.event(body, boot_id="b1", seq=self.sent, time=self.now)

    def status(self):
        return self.event(messages.DaemonStatus(**dict(self.control.status(self.now)), stop=self.latest))

    def answer(self):
        try:
            request = messages.parse_request(self.requests.recv())
            reply = {"ok": True} | (self.status() if request.cmd == "status" else self.ask(request))
        except InputError as error:
            reply = {"ok": False, "error": str(error)}
        self.requests.send_json(reply | {"time": self.now})

    def speed(self):
        """Real time around a signal, so that the client's clock can judge whether it came too late."""
        stop_time = self.events and self.stop.stop_time
        return 1 if stop_time and abs(stop_time - self.now) < 0.5 else SPEED

    def serve(self):
        while not self.finished.is_set():
            before = self.now
            self.step()
            if self.requests.poll(1000 * (self.now - before) / self.speed()):
                self.answer()
            if self.setpoint.exists():
                self.motor.go_to(self.now, float(self.setpoint.read_text()))
                self.setpoint.unlink()
            while self.sent < len(self.events):
                self.sent += 1
                self.latest = self.event(self.events[self.sent - 1])
                self.publisher.send_multipart([b"stop", json.dumps(self.latest).encode()])
            if int(self.now) > int(before):
                self.publisher.send_multipart([b"status", json.dumps(self.status()).encode()])

    def drive(self, stage_deg):
        draft = self.setpoint.with_suffix(".draft")
        draft.write_text(str(stage_deg))
        draft.rename(self.setpoint)


@pytest.fixture
def lab(tmp_path):
    shutil.copy(client.__file__, tmp_path)
    served = Served(tmp_path)
    thread = threading.Thread(target=served.serve)
    thread.start()
    yield served
    served.finished.set()
    thread.join()
    served.context.destroy(linger=0)


def start(lab, *words):
    events, control = lab.addresses
    return subprocess.Popen(
        [*PYTHON, "client.py", *words, "--events", events, "--control", control],
        cwd=lab.setpoint.parent,
        env=os.environ | {"PYTHONPATH": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )


def run(lab, *words):
    with start(lab, *words) as program:
        return (*program.communicate(timeout=120), program.returncode)


def test_status_and_a_position(lab):
    lab.turn(6)
    out, _, code = run(lab, "stop-at", "-45", "--mode", "position")
    assert code == 0 and (37 - float(out) + 45 + 1) % 180 == pytest.approx(1, abs=0.2)
    out, _, code = run(lab, "status")
    assert code == 0 and "azimuth = -stage + 3" in out


def test_a_timed_stop_exits_at_the_signal(lab):
    lab.turn(6)
    out, _, code = run(lab, "stop-at", "0", "--period", "15", "--json")
    assert (code, json.loads(out)["state"]) == (0, "now")


def test_align_runs_a_command_for_each_move_and_its_words_stay_text(lab):
    (lab.setpoint.parent / "drive.py").write_text(
        "import os, sys\n"
        "assert sys.argv[2:] == ['$HOME; {id} #*'], sys.argv\n"
        "with open('draft', 'w') as file: file.write(sys.argv[1])\n"
        "os.replace('draft', 'setpoint')\n"
    )
    command = f"'{PYTHON[-1]}' drive.py {{stage_deg}} '$HOME; {{id}} #*'"
    out, err, code = run(lab, "align", "[1-10]", "--command", command)
    assert code == 0 and "Aligned" in out, err
    assert abs(lab.error(90)) < 0.2


def test_align_guides_a_person(lab):
    with start(lab, "align", "[110]") as guide:
        for line in guide.stdout:
            if line.startswith("Drive the stage to"):
                time.sleep(0.8)  # longer than the daemon waits for a program's move to show
                lab.drive(line.split()[4])
    assert guide.returncode == 0 and line.startswith("Aligned")
    assert abs(lab.error()) < 0.2


def test_a_refusal_names_the_option_and_a_bad_command_is_a_usage_error(lab):
    lab.picture = {"status": "ambiguous", "period_deg": 90}
    _, err, code = run(lab, "align", "0")
    assert code == 3 and "--period 90" in err and "period_deg" not in err
    assert run(lab, "align", "0", "--command", "drive 10")[2] == 2


def test_the_first_day_recipe_for_a_controller_that_can_only_stop(lab, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "first-day.md").read_text("utf-8")
    errors_deg = []

    def grow(layer):
        errors_deg.append(lab.error())
        time.sleep(0.5)

    def turn(rpm):
        lab.turn(6 * rpm)

    motor = SimpleNamespace(turn=turn, stop=lambda: lab.motor.stop(lab.stop.stop_time))
    monkeypatch.setattr(client.Client.__init__, "__defaults__", (*lab.addresses, None))
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], {"motor": motor, "grow": grow})
    assert abs(errors_deg[1]) < 1 and abs(lab.error(90)) < 1


@pytest.fixture
def released():
    """The file as the first release gave it out."""
    module = ModuleType("released_client")
    exec(Path(__file__).with_name("released_client.py.txt").read_text("utf-8"), module.__dict__)
    return module


def test_the_released_client_moves_to_a_position_and_raises_on_a_miss(lab, released):
    lab.turn(6)
    with released.Client(*lab.addresses) as rheed:
        assert rheed.move_to("[110]", move=lab.drive)["verified"] and abs(lab.error()) < 0.2
        with pytest.raises(released.NotStopped, match="failed: the wafer came to rest"):
            rheed.move_to("[1-10]", move=lambda stage_deg: lab.drive(stage_deg + 63))


def test_the_released_client_times_a_stop_and_raises_on_a_miss(lab, released):
    def stop(late_s):
        lab.motor.stop(lab.stop.stop_time + late_s)

    with released.Client(*lab.addresses) as rheed:
        lab.turn(6)
        assert rheed.stop_at(0, stop=lambda: stop(0.1), period_deg=15)["verified"]
        lab.turn(6)
        with pytest.raises(released.NotStopped, match="failed: the wafer came to rest"):
            rheed.stop_at(0, stop=lambda: stop(1.0), period_deg=15)
