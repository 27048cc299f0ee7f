"""Closed-loop alignment, against estimates that are as good as they claim."""

import math
import random
import statistics

import pytest

from rheedd.angles import wrap
from rheedd.errors import InputError
from rheedd.messages import Stopped, WaferRequest
from rheedd.results import Angle
from tests.stop.rig import Rig

DARK = {"status": "no_lock", "cause": "dark", "reason": "the screen is dark", "moving": None}
FROZEN = {"status": "no_lock", "cause": "frozen", "reason": "the picture is frozen", "moving": None}


def any_rig(seed, kind=Rig):
    dice = random.Random(seed)
    rig = kind(
        {},
        rate=dice.choice([0, 6, -30, 120, -180]),
        sign=dice.choice([1, -1]),
        offset=dice.uniform(0, 360),
        backlash_deg=dice.uniform(0, 0.5),
        acceleration_deg_s2=60,
        drive_deg_s=60,
    )
    rig.lattice, rig.period = dice.choice([("square", 180), ("square", 90), ("hexagonal", 60)])
    rig.delay_s, rig.clock_s = dice.uniform(0, 0.5), math.inf
    rig.run(1)
    return rig


@pytest.mark.parametrize("by_hand", [False, True])
def test_it_ends_on_the_axis_from_one_side_whatever_the_sign_backlash_and_delay(by_hand):
    moves = []
    for seed in range(60):
        rig = any_rig(seed)
        done = rig.align(30, by_hand=by_hand, period_deg=rig.period, tolerance_deg=0.25)
        assert (done.state, done.verified) == ("done", True), (seed, done.reason)
        assert abs(rig.error(30, rig.period)) < 0.15
        assert len(rig.driven) < 2 or wrap(rig.driven[-1] - rig.driven[-2], 360) > 0
        moves.append(done.moves)
    assert statistics.median(moves) <= 3 and max(moves) <= 5


def test_what_it_remembers_saves_moves_and_is_not_relied_on():
    rig = Rig({}, sign=-1)
    rig.align()
    assert (rig.align().moves, rig.stop.verified) == (0, True)
    rig.turn(60)
    rig.run(10)
    assert rig.align("[1-10]").moves == 2
    rig.offset, rig.sign = rig.offset + 7, 1
    assert rig.align().verified and abs(rig.error()) < 0.15
    rig.restart()
    assert rig.align(45).verified and abs(rig.error(45)) < 0.15


class NeverTurned(Rig):
    """It gives no angle until it has seen a whole turn."""

    lowest, highest = math.inf, -math.inf

    def angle(self):
        angle, azimuth = super().angle(), self.azimuth(self.now)
        self.lowest, self.highest = min(self.lowest, azimuth), max(self.highest, azimuth)
        if self.highest - self.lowest > 370:
            return angle
        return Angle(frame_time=angle.frame_time, cause="too_little_rotation", moving=angle.moving)


@pytest.mark.parametrize("seed", range(10))
def test_a_wafer_that_has_no_map_is_turned_once(seed):
    rig = any_rig(seed, NeverTurned)
    assert rig.align(period_deg=rig.period).verified
    assert abs(rig.error(0, rig.period)) < 0.35


class DeepShadow(Rig):
    def angle(self):
        angle = super().angle()
        return Angle(frame_time=angle.frame_time, **DARK) if angle.shadowed else angle


@pytest.mark.parametrize("kind", [Rig, DeepShadow])
@pytest.mark.parametrize("shadow", [-37, 143, 20])
def test_it_does_not_end_in_a_holders_shadow(kind, shadow):
    rig = kind({}, rate=0)
    rig.shadow = shadow
    assert rig.align().verified and abs(rig.error()) < 0.35
    assert abs(wrap(rig.driven[-1] - shadow, 360)) > 5


@pytest.mark.parametrize(
    ("rate", "picture", "stuck", "cause"),
    [
        (0, {}, True, "jammed"),
        (0, {"status": "no_lock", "cause": "not_turning"}, True, "jammed"),
        (6, {}, True, "kept_turning"),
        (6, DARK, False, "dark"),
        (6, FROZEN, False, "frozen"),
        (6, None, False, "no_picture"),
        (6, {"uncertainty_deg": 0.6}, False, "imprecise"),
        (6, {"status": "ambiguous", "period_deg": 90}, False, "ambiguous"),
        (6, {"lattice": "hexagonal", "period_deg": 60}, False, "other_surface"),
        (6, {"status": "no_lock", "cause": "unknown_lattice", "map_deg": None}, False, "unknown_lattice"),
    ],
)
def test_what_it_cannot_mend_ends_in_an_error_that_names_the_cause(rate, picture, stuck, cause):
    rig = Rig({}, rate=rate)
    rig.picture = picture
    ended = rig.align(stuck=stuck)
    assert (ended.state, ended.cause, ended.verified) == ("failed", cause, False)


@pytest.mark.parametrize("max_moves", [5, 6], ids=["all used", "the last would back off"])
def test_a_stage_that_creeps_gives_up_within_the_stated_number_of_moves_and_near_the_axis(max_moves):
    rig = Rig({})
    go_to = rig.motor.go_to
    rig.motor.go_to = lambda time, angle: go_to(time, angle + 0.9 * len(rig.driven))
    ended = rig.align(max_moves=max_moves)
    assert (ended.state, ended.cause, len(rig.driven)) == ("failed", "too_many_moves", 5)
    assert ended.error_deg == pytest.approx(rig.error(), abs=0.1) and abs(rig.error()) < 2


def test_a_picture_that_overstates_small_errors_does_not_make_it_overshoot_for_ever():
    class Overstating(Rig):
        def angle(self):
            angle = super().angle()
            if angle.azimuth_deg is None:
                return angle
            error_deg = wrap(angle.azimuth_deg, 180)
            read_deg = error_deg + 1.3 * (error_deg - 0.3) * math.exp(-(error_deg**2) / 4)
            return angle.model_copy(update={"azimuth_deg": read_deg % 180})

    rig = Overstating({})
    ended = rig.align(tolerance_deg=0.25)
    assert ended.verified and len(rig.driven) <= 7 and abs(rig.error()) < 0.25


def test_a_picture_that_hardly_follows_the_stage_verifies_nothing_beyond_the_tolerance():
    class Sluggish(Rig):
        def angle(self):
            angle = super().angle()
            if angle.azimuth_deg is None or abs(error_deg := wrap(angle.azimuth_deg, 180)) > 1:
                return angle
            return angle.model_copy(update={"azimuth_deg": (0.25 * error_deg - 0.22) % 180})

    rig = Sluggish({})
    assert not rig.align(tolerance_deg=0.25).verified or abs(rig.error()) < 0.25


def test_a_repeated_acknowledgement_is_not_taken_for_the_next_move():
    rig = Rig({})
    rig.run(1)
    stop_id = rig.arm(mode="align")
    first = Stopped(id=stop_id, stage_deg=rig.stop.stage_deg)
    rig.motor.go_to(rig.now, first.stage_deg)
    rig.ask(first)  # as a controller does that answers before the stage is there
    rig.run(20)
    assert rig.stop.moves == 2
    with pytest.raises(InputError, match="plan has changed"):
        rig.ask(first)
    rig.ask(WaferRequest())
    assert rig.stop.state == "cancelled"
