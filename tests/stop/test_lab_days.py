"""Whole days of a lab, at random. Whatever happens, a stop is right, or it is refused, or it fails.

rheedd cannot know what nobody reports and no picture shows. So without a live picture, each wafer change
is followed by a request or a recording, and each homing by a request.
"""

import math
import random
from collections import Counter

import pytest

from rheedd.messages import Stage, Stopped, WaferRequest
from tests.stop.rig import LEAD, Rig

TOLERANCE_DEG = 0.5


class Day(Rig):
    def __init__(self, seed, live):
        self.dice = dice = random.Random(seed)
        sign = dice.choice([1, -1])
        super().__init__(LEAD, {"sign": sign}, sign=sign, seed=seed, acceleration_deg_s2=17.5, drive_deg_s=60)
        self.live, self.picture, self.endings, self.archive = live, {} if live else None, Counter(), []
        if live:
            self.delay_s, self.clock_s = dice.choice([(0, 0.002), (0.25, math.inf), (0.25, 0.002)])
            self.stage_skew_s, self.stage_clock_s = dice.choice(
                [(None, 0), (0, 0.002), (-3, None), (-3, 0.002)]
            )
            self.stage_logged = dice.random() < 0.5
        self.tells = dice.random() < 0.8  # whether pictures can tell one mounting from another
        self.remount(0)

    def remount(self, by_deg):
        self.offset += by_deg
        self.mounting = f"m{self.dice.random()}" if self.tells else None

    def record(self):
        """A parked picture or an hourly video, whose sidecar may be missing, faulty or misdated."""
        dice, parked = self.dice, self.dice.random() < 0.6
        self.turn(0 if parked else 6)
        self.now += 200
        start, length_s = self.now - 62, dice.choice([0, 1, 60]) if parked else 60
        sidecar = {"stage_deg": self.motor.angle_deg(start)} if parked else {}
        if dice.random() < 0.4:
            sidecar |= {"start_time": start + dice.choice([-3600, -3, 3]), "time_uncertainty_s": None}
            self.log(start - 5, self.now, clock_s=dice.choice([None, 0.02]))
        file = dice.choice([{}] * 6 + [{"partial": True}, {"sidecar_unread": True}])
        sidecar = {} if "sidecar_unread" in file else sidecar
        self.video(start, ((0, length_s),), name=f"{self.now}.mp4", file=file, **sidecar)
        if parked:
            self.archive.append((start, self.offset, self.mounting, self.motor.angle_deg(start)))

    def copy_in(self):
        """An old picture again: as a copy, or under its old date after the ledger was lost."""
        start, offset, mounting, stage_deg = self.dice.choice(self.archive)
        file = {"seen_before": True, "modified_time": self.now}
        if self.dice.random() < 0.3:
            self.memory, file = None, {}
            self.restart()
        present, self.offset = self.offset, offset
        self.video(start, ((0, 0),), name="copy.mp4", mounting=mounting, file=file, stage_deg=stage_deg)
        self.offset = present

    def happen(self):
        dice = self.dice
        match dice.choice(
            ["wafer", "slip", "home", "restart", "copy", "clock", "wait"] + ["record", "stop"] * 3
        ):
            case "wafer" | "slip" as change:
                self.remount(dice.uniform(0, 360) if change == "wafer" else dice.uniform(1, 3))
                if not self.live:
                    self.ask(WaferRequest()) if dice.random() < 0.5 else self.record()
            case "home":
                self.offset += dice.uniform(0, 360)
                if not self.live or dice.random() < 0.5:
                    self.ask(
                        dice.choice([WaferRequest(), Stage(angle_deg=0.0, time=self.now - 3, homed=True)])
                    )
            case "restart":
                self.restart()
            case "copy" if self.archive:
                self.copy_in()
            case "clock":
                self.control.clock_stepped(self.now, 5)
            case "wait":
                self.now += dice.uniform(0, 900)
            case "record":
                self.record()
            case "stop":
                self.stop_somehow(dice.choice([0.0, 90.0]))
        self.run(dice.uniform(0.1, 3))

    def stop_somehow(self, target_deg):
        mode = self.dice.choice(["align", "timed", "position"]) if self.live else "position"
        if mode == "align":
            self.align(target_deg)
        elif mode == "timed":
            self.timed_stop(target_deg, rate=12, timeout_s=20)
        else:
            stop_id = self.arm(target_deg, mode="position", timeout_s=60)
            if self.stop.state == "planned":
                self.motor.go_to(self.now, self.stop.stage_deg)
                self.ask(Stopped(id=stop_id))
            self.run(70, until=("done", "failed", "expired"))
        ended = self.stop
        self.endings[ended.state] += 1
        assert ended.state in ("done", "failed", "expired")
        if ended.state == "done":
            assert abs(self.error(target_deg)) <= TOLERANCE_DEG, ended
            assert ended.verified == self.live, ended


@pytest.mark.parametrize(("live", "days"), [(False, 40), (True, 12)])
def test_no_day_has_a_wrong_stop_that_is_called_done(live, days):
    endings = Counter()
    for seed in range(days):
        day = Day(seed, live)
        day.run(1)
        for _ in range(40):
            day.happen()
        endings += day.endings
    assert endings["done"] >= 40 and endings["expired"] >= 10, endings
