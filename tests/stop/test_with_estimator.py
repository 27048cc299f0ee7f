"""Faults that depend on the pictures, with the real estimator. Each ends rightly, or is refused, or fails."""

from dataclasses import replace

import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.frames.clip import Clip
from rheedd.messages import Stopped, WaferRequest
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.scene import clear_scene
from tests.stop.lab import Lab

SCENE, TWIN = clear_scene(3), clear_scene(3, wafer=1)
QUICK = {"acceleration_deg_s2": 60, "drive_deg_s": 60}
LEAD = {"latency_s": 0.3, "latency_jitter_s": 0.005, "deceleration_deg_s2": 60}
ENDED = ("done", "failed", "expired")


@pytest.fixture(scope="module")
def wafer_map():
    lab = Lab(SCENE, rate=12.3)
    assert lab.land(lab.film(33)).mounting
    return lab.tracker.wafer_map


@pytest.fixture
def lab(wafer_map):
    return Lab(SCENE, LEAD, {"sign": 1}, wafer_map=wafer_map, rate=0, **QUICK)


def park(lab, seconds=0, **file):
    lab.motor.go_to(lab.now, 53)
    lab.now += 10
    lab.picture = None
    return lab.land(lab.film(seconds), file, stage_deg=lab.motor.angle_deg(lab.now))


def drive_to_position(lab, target_deg):
    stop_id = lab.arm(target_deg, mode="position", timeout_s=10)
    lab.run(10, until=("planned", "expired"))
    if lab.stop.state == "planned":
        lab.motor.go_to(lab.now, lab.stop.stage_deg)
        lab.ask(Stopped(id=stop_id))
        lab.run(15, until=ENDED)
    return lab.stop


def run_until_before_the_signal(lab, seconds, rate_deg_s, period_deg):
    lab.turn(rate_deg_s)
    lab.arm(period_deg=period_deg)
    lab.run(30, until=["planned"])
    lab.run(lab.stop.stop_time - lab.now - seconds)


def test_an_alignment_ends_on_the_axis(lab):
    lab.motor.backlash_deg, lab.delay_s = 0.5, 0.5
    lab.turn(120)
    lab.run(4)
    assert lab.align("[1-10]").verified and abs(lab.error(90)) < 0.25


@pytest.mark.parametrize(
    ("screen", "stuck", "cause"),
    [(None, True, "jammed"), ("dark", False, "dark"), ("frozen", False, "frozen")],
)
def test_a_jam_a_closed_shutter_and_a_frozen_screen_are_named(lab, screen, stuck, cause):
    lab.run(2)
    lab.screen = screen
    ended = lab.align(stuck=stuck)
    assert (ended.state, ended.cause) == ("failed", cause)


def test_a_change_of_reconstruction_moves_no_axis_and_is_named_in_any_refusal(lab):
    lab.stage_skew_s = 0.0
    lab.turn(12.3)
    lab.run(6)
    lab.mount(replace(SCENE, wafer=replace(SCENE.wafer, surface=RECONSTRUCTIONS["1x2"])))
    results = []
    for _ in range(36):
        lab.run(1)
        results.append(lab.position())
    assert all("reconstruction" in r if isinstance(r, str) else abs(r) < 0.5 for r in results), results
    assert not isinstance(results[-1], str), results
    lab.timed_stop(timeout_s=20)
    assert abs(lab.error()) < 0.5 and "now" in lab.states()


def test_a_slip_under_live_frames_is_refused_and_then_corrected(lab):
    lab.stage_skew_s = 0.0
    lab.turn(6)
    lab.run(10)
    assert abs(lab.position()) < 0.25
    lab.offset += 1.5
    results = []
    for _ in range(30):
        lab.run(0.3)
        results.append(lab.position())
    assert all(isinstance(r, str) or abs(r) < 0.5 for r in results), results
    assert not isinstance(results[-1], str), results


def test_a_change_of_speed_a_second_before_the_signal_withdraws_the_plan(lab):
    run_until_before_the_signal(lab, 1, rate_deg_s=6, period_deg=45)
    lab.turn(7.2)
    lab.run(1.2)
    assert "now" not in lab.states()
    lab.run(40, until=ENDED)
    assert "now" in lab.states() and abs(lab.error(0, 45)) < 0.5


def test_a_dark_spell_at_the_moment_of_the_signal_does_not_lose_the_pass(lab):
    run_until_before_the_signal(lab, 0.3, rate_deg_s=12, period_deg=90)
    lab.screen = "dark"
    lab.run(0.4)
    lab.screen = None
    assert "now" in lab.states()
    lab.run(10, until=ENDED)
    assert lab.stop.verified and abs(lab.error(0, 90)) < 0.5


def test_no_signal_is_sent_after_a_second_of_darkness(lab):
    run_until_before_the_signal(lab, 1, rate_deg_s=12, period_deg=180)
    lab.screen = "dark"
    lab.run(2)
    assert "now" not in lab.states() and lab.stop.cause == "dark"


def test_a_dark_frame_is_not_taken_for_the_move_that_a_person_was_asked_for(lab):
    lab.motor.go_to(lab.now, 70)
    lab.run(4)
    stop_id = lab.arm(mode="align")
    lab.run(2, until=["planned"])
    lab.ask(Stopped(id=stop_id, moving=True))
    for lab.screen, seconds in (None, 2), ("dark", 0.1), (None, 3):
        lab.run(seconds)
    assert (lab.stop.state, lab.stop.moves) == ("planned", 1)


@pytest.mark.parametrize("delay_s", [0.5, 1.5])
def test_a_wafer_that_has_just_left_the_axis_is_not_verified_by_a_late_picture(lab, delay_s):
    lab.delay_s = delay_s
    lab.run(2)
    assert lab.align().verified
    lab.turn(120)
    ended = lab.align()
    assert ended.verified and ended.moves > 0 and abs(lab.error()) < 0.25


def test_ripple_behind_a_steady_encoder_is_never_done_off_the_axis(lab):
    lab.stage_skew_s, lab.ripple_deg = 0.0, 1.7
    lab.turn(12)
    lab.run(8)
    ended = drive_to_position(lab, 90.0)
    assert abs(lab.error(90)) > 0.5 and ended.state in ("failed", "expired")


def test_ripple_that_a_recording_showed_still_counts_after_a_restart():
    lab = Lab(SCENE, LEAD, {"sign": 1}, rate=12.3, **QUICK)
    lab.ripple_deg, lab.picture = 1.7, None
    lab.land(lab.film(33))
    lab.restart()
    assert park(lab, 1).stage_uncertainty_deg > 2 * 1.7
    assert "tolerance" in lab.position()


@pytest.mark.parametrize("seconds", [0, 1])
def test_a_parked_picture_gives_the_offset_and_another_wafers_video_voids_it(lab, seconds):
    assert park(lab, seconds).stage_reason is None
    assert abs(lab.position(90)) < 0.25
    lab.mount(TWIN)
    lab.offset += 50
    lab.turn(31)
    lab.now += 10
    assert lab.land(lab.film(6 + 7 * seconds)).status == "locked"
    assert isinstance(lab.position(), str)


def test_a_video_that_went_dark_before_a_homing_gives_no_offset(lab):
    lab.picture, stage_deg = None, lab.motor.angle_deg(lab.now)
    lit = lab.film(4)
    lab.now += 1
    lab.ask(WaferRequest())
    lab.offset, lab.now = lab.offset + 30, lab.now + 5
    video = lab.land(Clip(lit.pictures, lit.times_s, np.arange(180) / 18), stage_deg=stage_deg)
    assert "homed" in video.stage_reason


@pytest.mark.parametrize("frozen_s", [0.5, 3])
def test_a_parked_video_that_starts_frozen_gives_no_wrong_offset(lab, frozen_s):
    lab.picture = None
    lab.film(0)
    lab.motor.go_to(lab.now, 45)
    lab.now, lab.screen = lab.now + 10, "frozen"
    frozen = lab.film(frozen_s).pictures
    lab.screen = None
    pictures = np.concatenate([frozen, lab.film(2).pictures])
    times_s = np.arange(len(pictures)) / 18
    lab.land(Clip(pictures, times_s, times_s), stage_deg=45)
    result = lab.position()
    assert isinstance(result, str) or abs(result) < 0.25


def test_a_wafer_that_has_never_turned_is_told_to_turn_once():
    lab = Lab(SCENE, stage={"sign": 1}, rate=0)
    lab.ask(WaferRequest(name="C1"))
    lab.run(2)
    assert "has to turn once" in lab.position()
    assert "has to turn once" in park(lab, 1).stage_reason
    assert "has to turn once" in lab.position()


@pytest.mark.parametrize(
    ("surface", "period_deg", "acceleration"), [("2x1", 180, 120), ("hexagonal-2x2", 60, 17.5)]
)
def test_a_wafer_that_has_never_turned_is_mapped_by_moves_and_aligned(surface, period_deg, acceleration):
    lab = Lab(clear_scene(14, surface), rate=0, sign=-1, acceleration_deg_s2=acceleration, drive_deg_s=60)
    lab.motor.backlash_deg, lab.delay_s = 0.3, 0.3
    lab.run(1)
    assert lab.align(0, period_deg=period_deg).verified
    assert abs(lab.error(0, period_deg)) < 0.3


@pytest.mark.parametrize(("screen", "by_deg"), [("dark", 90), ("frozen", 90), ("dark", 90.5)])
def test_a_move_that_the_picture_did_not_see_is_not_taken_for_a_rest(lab, screen, by_deg):
    lab.run(2)
    assert lab.align("[110]").verified
    lab.screen = screen
    lab.motor.go_to(lab.now, lab.motor.angle_deg(lab.now) + by_deg)
    lab.run(4)
    lab.screen = None
    lab.run(3)
    angle = lab.last_angle
    assert abs(wrap(angle.azimuth_deg - lab.azimuth(lab.now), 180)) < angle.uncertainty_deg
    assert lab.align("[110]").verified and abs(lab.error(0)) < 0.25
