"""Promises that hold for any sequence of events. The checks keep their own books, not the controller's."""

import json
import random
from contextlib import suppress

import pytest

from rheedd.angles import wrap
from rheedd.errors import InputError
from rheedd.messages import Calibrate, Cancel, StopAt, Stopped, WaferRequest, parse_request
from tests.stop.rig import Rig

# From docs/messages.md, written out again on purpose.
LEGAL = {
    None: {"armed"},
    "armed": {"planned", "cancelled", "expired"},
    "planned": {"armed", "planned", "now", "done", "failed", "cancelled", "expired"},
    "now": {"done", "failed"},
}
PICTURES = [{}] * 6 + [
    None,
    {"status": "no_lock", "azimuth_deg": None},
    {"status": "no_lock"},
    {"status": "ambiguous", "period_deg": 90},
    {"status": "ambiguous", "period_deg": 90},
    {"uncertainty_deg": 0.9},
]
GOOD = [
    {"cmd": "stop_at", "azimuth_deg": 0, "timeout_s": 9, "mode": "timed", "period_deg": 90},
    {"cmd": "stopped", "id": "b1-1"},
    {"cmd": "cancel", "id": "b1-1"},
    {"cmd": "stage", "angle_deg": 1.5, "time": 1.8e9, "time_uncertainty_s": 0.1},
    {"cmd": "wafer", "name": "C1"},
    {"cmd": "calibrate", "timeout_s": 5},
]
BAD_VALUES = [True, [], {}, "", "x" * 999, float("nan"), float("inf"), 1e300, -1e300]


class Audited(Rig):
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.requests, self.last_state, self.last_angle, self.signals = {}, {}, None, 0
        self.pending = None
        super().__init__(rate=self.dice.choice([12, -18, 30]), seed=seed)

    def restart(self, started_time=None):
        super().restart(started_time)
        self.requests, self.last_angle = {}, None

    def angle(self):
        self.last_angle = super().angle()
        return self.last_angle

    def collect(self):
        for event in self.control._events:
            if self.pending and event.id not in self.last_state:
                self.requests[event.id], self.pending = self.pending, None
            assert event.state in LEGAL.get(self.last_state.get(event.id), ()), event
            self.last_state[event.id] = event.state
            if event.state == "now":
                self.check_signal(event)
        super().collect()

    def check_signal(self, event):
        request, armed_time = self.requests.pop(event.id)  # armed in this boot, not cancelled, and only once
        assert request.mode == "timed"
        assert event.stop_time <= self.now < min(event.expires, armed_time + request.timeout_s)
        angle = self.last_angle
        assert angle and self.now - angle.frame_time < 1 and angle.uncertainty_deg <= 0.5
        assert angle.status == "locked" or (angle.status == "ambiguous" and request.period_deg == 90)
        speed = angle.rate_deg_s
        rest = angle.azimuth_deg + speed * (self.now - angle.frame_time + 0.3 + abs(speed) / 35)
        assert event.calibration or abs(wrap(rest - request.azimuth_deg, request.period_deg or 180)) < 1
        self.signals += 1

    def random_event(self):
        dice = self.dice
        match dice.choice(["arm"] * 4 + ["run"] * 4 + ["near", "picture", "picture", "turn", "other"]):
            case "arm":
                request = StopAt(
                    azimuth_deg=dice.uniform(0, 180),
                    mode=dice.choice(["timed", "timed", "timed", "position"]),
                    timeout_s=dice.choice([0.5, 3, 20]),
                    period_deg=dice.choice([None, 90]),
                    request_id=dice.choice([None, "a", "b"]),
                )
                self.pending = request, self.now
                self.ask(request)
            case "run":
                self.run(dice.expovariate(1 / 3))
            case "near" if self.events and self.stop.state == "planned" and self.stop.stop_time:
                self.run(self.stop.stop_time - self.now - dice.choice([0.06, 0.1, 0.9]))
                self.disturb()
            case "picture":
                self.picture = dice.choice(PICTURES)
            case "turn":
                self.turn(dice.choice([12, -18, 30]))
            case "other":
                self.disturb()

    def disturb(self):
        match self.dice.randrange(9):
            case 0:
                self.requests.clear()
                self.ask(Cancel())
            case 1:
                self.restart()
            case 2:
                self.now += self.dice.choice([0.05, 0.2, 2, 30])  # the daemon stalls
                self.control.tick(self.now)
                self.collect()
            case 3:
                self.requests.clear()
                self.last_angle = None
                self.ask(WaferRequest())
            case 4:
                self.log(self.now - 30, self.now)
                self.video(self.now - 30, ((0, 30),), start_time=self.now - 30)
            case 5 if self.events:
                self.ask(Stopped(id=self.dice.choice(self.events).id))
            case 6:
                self.obeys = not self.obeys
            case _:
                self.picture = self.dice.choice(PICTURES)


def play(rig, events):
    for _ in range(events):
        with suppress(InputError):
            rig.random_event()
        rig.pending = None


def test_now_is_only_ever_sent_when_it_may_be():
    rigs = [Audited(seed) for seed in range(60)]
    for rig in rigs:
        play(rig, 150)
    assert sum(rig.signals for rig in rigs) > 100
    assert {state for rig in rigs for state in rig.last_state.values()} >= {
        "done",
        "failed",
        "cancelled",
        "expired",
    }


def test_a_recording_alone_never_times_a_stop():
    rig = Rig()
    rig.picture = None
    rig.ask(Calibrate())
    rig.arm(timeout_s=100)
    for _ in range(20):
        rig.log(rig.now - 30, rig.now)
        assert rig.video(rig.now - 30, ((0, 30),), start_time=rig.now - 30).stage_offset_deg
        rig.run(6)
    assert rig.states() == ["armed", "expired"]


def spoilt(dice):
    request = dict(dice.choice(GOOD))
    key = dice.choice(list(request))
    match dice.randrange(5):
        case 0:
            return json.dumps(request).encode()[: dice.randrange(len(json.dumps(request)))]
        case 1:
            request[key + "_"] = request.pop(key)
        case 2:
            return dice.randbytes(20)
        case 3:
            request = dice.choice(
                [GOOD[0] | {"azimuth_deg": "[999]"}, GOOD[0] | {"period_deg": 70}, GOOD[3] | {"time": 9e9}]
                + [GOOD[n] | {"id": "other"} for n in (1, 2)]
            )
        case _:
            request[key] = dice.choice(BAD_VALUES)
    return json.dumps(request).encode()


@pytest.mark.parametrize("seed", range(8))
def test_a_bad_request_gets_an_error_and_changes_nothing(seed):
    clean, pestered, dice = Audited(seed), Audited(seed), random.Random(seed)
    for _ in range(60):
        for _ in range(5):
            with pytest.raises(InputError):
                pestered.control.handle(pestered.now, parse_request(spoilt(dice)))
        play(clean, 1)
        play(pestered, 1)
    assert clean.events == pestered.events != []
    assert clean.memory == pestered.memory
