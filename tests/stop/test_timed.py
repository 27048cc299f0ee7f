import math

import pytest

from rheedd.errors import ConfigError, InputError
from rheedd.messages import Calibrate, Cancel, StopAt, Stopped, WaferRequest
from rheedd.stop.settings import StopSettings
from tests.stop.rig import LEAD, Rig


@pytest.mark.parametrize("rate", [6, -6, 12, -30])
@pytest.mark.parametrize(("azimuth", "target"), [("[110]", 0), ("[1-10]", 90), (-45, 135)])
def test_the_wafer_comes_to_rest_on_the_target(rate, azimuth, target):
    rig = Rig(rate=rate, jitter_s=0)
    done = rig.timed_stop(azimuth)
    assert rig.states() == ["armed", "planned", "now", "done"]
    assert abs(rig.error(target)) < 0.08
    assert done.error_deg == pytest.approx(rig.error(target), abs=0.08)
    assert done.target_deg == target


def test_now_leaves_at_the_announced_time_and_expires_with_what_is_left_of_the_tolerance():
    rig = Rig()
    rig.arm(timeout_s=100)
    rig.run(100, until=["now"])
    *_, planned, now = rig.events
    assert now.stop_time == planned.stop_time == rig.now
    assert now.expires == pytest.approx(now.stop_time + (0.5 - now.uncertainty_deg) / 6, abs=1e-5)
    assert planned.expires == rig.events[0].expires


def test_a_noisy_estimate_does_not_flood_subscribers():
    rig = Rig()
    rig.noise_deg = 0.08
    rig.timed_stop()
    assert rig.stop.state == "done"
    assert len(rig.events) < 15


def test_the_plan_follows_an_estimate_that_improves_at_the_last_moment():
    rig = Rig(jitter_s=0)
    rig.arm()
    rig.run(5, until=["planned"])
    rig.run(rig.stop.stop_time - rig.now - 0.6)
    rig.offset += 0.2
    rig.run(20, until=["done"])
    assert abs(rig.error()) < 0.08


def test_a_change_of_speed_drops_the_plan_and_makes_another():
    rig = Rig()
    rig.arm()
    rig.run(3)
    rig.turn(-12)
    rig.run(100, until=["done"])
    assert rig.states() == ["armed", "planned", "armed", "planned", "now", "done"]
    assert abs(rig.error()) < 0.2


@pytest.mark.parametrize(
    ("picture", "words"),
    [
        (None, "no live picture"),
        ({"status": "no_lock", "reason": "the screen is dark"}, "the screen is dark"),
        ({"status": "ambiguous", "period_deg": 90}, "period_deg 90"),
        ({"uncertainty_deg": 0.7}, "the picture's bound"),
        ({"rate_deg_s": 0.0}, "not turning"),
        ({"azimuth_deg": float("nan")}, "no live lock"),
        ({"frame_time": 1e9}, "s old"),
        ({"frame_time": 2e9}, "in the future"),
    ],
)
def test_without_evidence_it_expires_and_says_what_was_missing(picture, words):
    rig = Rig()
    rig.picture = picture
    assert words in rig.timed_stop(timeout_s=40).reason
    assert rig.states() == ["armed", "expired"]


def test_jitter_and_the_frames_clock_count_in_proportion_to_the_speed():
    shaky = LEAD | {"latency_jitter_s": 0.02}
    assert Rig(shaky, rate=6).timed_stop().state == "done"
    assert "latency_jitter_s" in Rig(shaky, rate=30).timed_stop(timeout_s=20).reason
    rig = Rig(rate=30)
    rig.clock_s = 0.02
    assert "time_uncertainty_s" in rig.timed_stop(timeout_s=20).reason
    assert rig.timed_stop(tolerance_deg=1).state == "done"


def test_an_ambiguous_lock_serves_a_request_for_either_axis():
    rig = Rig()
    rig.picture = {"status": "ambiguous", "period_deg": 90}
    assert rig.timed_stop(period_deg=90).state == "done"
    assert abs(rig.error(period=90)) < 0.2


def test_frames_that_end_before_the_pass_take_the_plan_with_them():
    rig = Rig()
    rig.arm(timeout_s=60)
    rig.run(5, until=["planned"])
    rig.run(rig.stop.stop_time - rig.now - 1)
    rig.picture = None
    rig.run(70)
    assert rig.states() == ["armed", "planned", "armed", "expired"]


def test_a_late_timer_lets_the_pass_go_and_takes_the_next():
    rig = Rig()
    rig.arm()
    rig.run(5, until=["planned"])
    rig.run(rig.stop.stop_time - rig.now - 0.2)
    missed = rig.stop.stop_time
    rig.now = missed + 0.1
    rig.run(60, until=["done"])
    assert rig.stop.stop_time == pytest.approx(missed + 30, abs=0.05)
    assert abs(rig.error()) < 0.2


@pytest.mark.parametrize("shadow", [-37, 143])
def test_the_pass_that_no_holder_covers_is_preferred(shadow):
    rig = Rig()
    rig.shadow = shadow
    rig.run(65)
    rig.timed_stop()
    assert (rig.motor.angle_deg(rig.now) - shadow) % 360 == pytest.approx(180, abs=0.3)


@pytest.mark.parametrize("acknowledged", [False, True])
def test_a_wafer_that_keeps_turning_fails_the_stop_whatever_the_controller_says(acknowledged):
    rig = Rig()
    rig.obeys = False
    stop_id = rig.arm()
    rig.run(60, until=["now"])
    if acknowledged:
        rig.ask(Stopped(id=stop_id))
    rig.run(60)
    assert rig.states()[-2:] == ["now", "failed"]
    assert "kept turning" in rig.stop.reason


@pytest.mark.parametrize(
    ("picture", "cause"),
    [(None, "no_picture"), ({"status": "no_lock", "cause": "dark", "moving": None}, "dark")],
)
@pytest.mark.parametrize("acknowledges", [True, False])
def test_a_picture_that_loses_the_wafer_fails_the_stop_whatever_the_controller_says(
    picture, cause, acknowledges
):
    rig = Rig()
    rig.acknowledges = acknowledges
    rig.arm()
    rig.run(60, until=["now"])
    rig.picture = picture
    rig.run(15)
    assert (rig.stop.state, rig.stop.cause, rig.stop.error_deg, rig.stop.verified) == (
        "failed",
        cause,
        None,
        False,
    )


@pytest.mark.parametrize(
    ("late_s", "cause"), [(0.0, None), (0.07, "imprecise"), (0.12, "missed"), (1.7, "missed")]
)
def test_it_is_done_only_if_the_picture_shows_the_wafer_within_the_tolerance(late_s, cause):
    rig = Rig(latency_s=0.3 + late_s, jitter_s=0)
    ended = rig.timed_stop()
    assert (ended.state, ended.verified, ended.cause) == ("failed" if cause else "done", not cause, cause)
    assert ended.error_deg == pytest.approx(6 * late_s, abs=0.08)


@pytest.mark.parametrize("bound_deg", [0.1, 0.3, 0.42])
def test_a_signal_that_is_obeyed_at_its_last_moment_still_keeps_the_tolerance(bound_deg):
    rig = Rig()
    rig.picture = {"uncertainty_deg": bound_deg}
    rig.arm()
    rig.run(60, until=["now"])
    late_deg = 6 * (rig.stop.expires - rig.stop.stop_time)
    assert late_deg > 0 and bound_deg + late_deg <= 0.5


def test_a_camera_of_unknown_delay_times_no_stop_until_a_calibration_has_measured_it():
    rig = Rig()
    rig.delay_s, rig.clock_s = 0.25, math.inf
    refused = rig.timed_stop(timeout_s=40)
    assert (refused.state, refused.cause) == ("expired", "unknown_delay")
    rig.ask(Calibrate())
    assert rig.timed_stop().error_deg == pytest.approx(1.5, abs=0.1)
    assert rig.timed_stop(rate=6).verified and abs(rig.error()) < 0.2


def test_a_stop_seen_with_stage_samples_measures_the_cameras_delay():
    rig = Rig()
    rig.delay_s, rig.clock_s, rig.stage_skew_s = 0.25, math.inf, 0.0
    rig.run(20)
    assert "camera delay" in rig.position()
    assert rig.align().verified
    rig.run(15)
    assert rig.control.status(rig.now).camera_delay_s == pytest.approx(0.25, abs=0.02)
    assert rig.timed_stop(rate=6).verified and abs(rig.error()) < 0.2


@pytest.mark.parametrize(
    ("lattice", "seen_deg", "asked_deg", "state"),
    [("hexagonal", 60, 60, "done"), ("hexagonal", 60, None, "expired"), ("square", 180, 60, "expired")],
)
def test_a_stop_is_planned_only_on_a_lattice_that_fits_its_period(lattice, seen_deg, asked_deg, state):
    rig = Rig()
    rig.lattice, rig.period = lattice, seen_deg
    assert rig.timed_stop(period_deg=asked_deg, timeout_s=40).state == state


def test_a_timed_stop_is_refused_until_the_lead_is_set():
    with pytest.raises(InputError, match="rheedd calibrate"):
        Rig({"latency_s": 0.3}).arm()


def test_one_stop_at_a_time_but_a_repeat_gets_the_same_one():
    rig = Rig()
    first = rig.arm(request_id="r")
    assert rig.arm(request_id="r") == first
    for other in ({}, {"request_id": "s"}, {"request_id": "r", "azimuth": 90}):
        with pytest.raises(InputError, match=first):
            rig.arm(**other)
    rig.run(60, until=["done"])
    assert rig.arm(request_id="r") == first
    assert rig.arm(request_id="s") != first


@pytest.mark.parametrize("standing", [{}, {"always_at": 90}])
def test_a_repeat_after_cancel_gets_the_cancelled_stop(standing):
    rig = Rig(LEAD | standing)
    first = rig.arm(request_id="r")
    rig.ask(Cancel(id=first))
    count = len(rig.events)
    reply = rig.ask(StopAt(azimuth_deg=0.0, request_id="r"))
    assert (reply["id"], reply["stop"]["state"], len(rig.events)) == (first, "cancelled", count)
    assert rig.arm(request_id="s") != first


def test_an_unknown_direction_is_refused_with_the_line_to_add():
    with pytest.raises(InputError) as refusal:
        Rig().arm("[100]")
    assert str(refusal.value).endswith('directions: {"[110]": 0, "[1-10]": 90, "[100]": DEGREES}')


def test_cancel_with_an_id_spares_other_stops():
    rig = Rig()
    first = rig.arm()
    assert rig.ask(Cancel(id=first))["id"] == first
    assert rig.ask(Cancel())["id"] is None
    rig.arm()
    with pytest.raises(InputError):
        rig.ask(Cancel(id=first))
    assert rig.stop.state == "armed"


def test_a_new_wafer_or_a_jump_of_the_clock_ends_the_stop():
    rig = Rig()
    rig.arm()
    rig.run(2)
    rig.ask(WaferRequest(name="C2"))
    rig.run(60)
    assert rig.states() == ["armed", "planned", "cancelled"]
    rig.arm()
    rig.control.clock_stepped(rig.now, -3600)
    rig.collect()
    assert rig.stop.state == "cancelled"


def test_always_at_signals_every_pass_until_it_is_cancelled():
    rig = Rig(LEAD | {"always_at": "[1-10]"})
    rig.obeys = False
    rig.run(125)
    signals = [event for event in rig.events if event.state == "now"]
    assert len({event.id for event in signals}) == len(signals) == 4
    assert signals[-1].stop_time - signals[0].stop_time == pytest.approx(90, abs=0.05)
    rig.ask(Cancel())
    rig.run(70)
    assert rig.stop.state == "cancelled"


def test_always_at_gives_way_to_a_request_and_then_returns():
    rig = Rig(LEAD | {"always_at": 90})
    rig.run(1)
    asked = rig.arm(0)
    rig.run(60)
    assert [event.state for event in rig.events if event.id == asked][-1] == "done"
    assert abs(rig.error(0)) < 0.2
    assert (rig.stop.state, rig.stop.target_deg) == ("armed", 90)


def test_shutting_down_disarms_for_good():
    rig = Rig(LEAD | {"always_at": 0})
    rig.run(1)
    rig.control.shut_down(rig.now)
    rig.run(40)
    assert (rig.stop.state, rig.stop.reason) == ("cancelled", "the daemon stopped")


def test_a_reload_with_an_unknown_direction_changes_nothing():
    rig = Rig()
    with pytest.raises(ConfigError, match=r"always_at.*\[100\]"):
        rig.control.configure(rig.now, StopSettings(always_at="[100]"), rig.settings[1], {}, period_deg=180)
    assert rig.timed_stop("[110]").state == "done"
