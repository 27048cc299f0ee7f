import random

import pytest

from rheedd.angles import wrap
from rheedd.errors import InputError
from rheedd.messages import Stage, StageSample, Stopped, WaferRequest
from tests.stop.rig import START, Rig

PARKED_SPANS = ((0, 10), (12, 120))


def blind(stage=None, **options):
    rig = Rig(stage={"offset_max_age_s": 4500} | (stage or {}), **options)
    rig.picture = None
    return rig


def with_video(rig, start=START - 130, **options):
    rig.log(start - 5, start + 125)
    return rig.video(start, start_time=start, time_uncertainty_s=0.002, **options)


def parked(rig, start=START - 130, rate=6):
    """Parks the stage, and sets it turning ten seconds into the recording."""
    rig.motor.stop(start - 300)
    rig.motor.turn(start + 10, rate)
    return start, rig.motor.angle_deg(start) % 360


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rate", [6, -30, 60])
def test_live_frames_with_stage_samples(sign, rate):
    rig = Rig(sign=sign, rate=rate)
    rig.stage_skew_s = 0.0
    rig.run(8)
    assert abs(rig.position(90)) < 0.05
    assert 0 <= rig.stage_deg < 360


@pytest.mark.parametrize("sign", [1, -1])
def test_a_recordings_start_time_with_stage_samples(sign):
    rig = blind(sign=sign)
    video = with_video(rig)
    assert (video.stage_sign, video.stage_offset_deg) == (sign, pytest.approx(37, abs=0.01))
    assert abs(rig.position(45)) < 0.01


def test_samples_may_come_after_their_video():
    rig = blind()
    assert "no stage samples" in rig.video(START - 130, start_time=START - 130).stage_reason
    rig.log(START - 135, START)
    assert abs(rig.position()) < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_a_parked_start_needs_no_clock_but_it_needs_the_sign(sign):
    for settings in ({}, {"sign": sign}):
        rig = blind(stage=settings, sign=sign)
        start, stage_deg = parked(rig)
        rig.video(start, PARKED_SPANS, stage_deg=stage_deg)
        result = rig.position(90)
        assert abs(result) < 0.01 if settings else "stage.sign" in result


def test_the_fitted_sign_is_remembered_for_a_parked_start():
    rig = blind(sign=-1)
    with_video(rig, START - 900)
    rig.restart()
    assert "no stage offset" in rig.position()
    rig.now += 140
    start, stage_deg = parked(rig, START + 10)
    rig.video(start, PARKED_SPANS, stage_deg=stage_deg)
    assert abs(rig.position(30)) < 0.01


def test_a_configured_sign_that_the_samples_contradict_is_reported():
    assert "stage.sign is 1" in with_video(blind(stage={"sign": 1}, sign=-1)).stage_reason


def test_stage_deg_says_nothing_of_a_wafer_that_was_already_turning():
    rig = blind(stage={"sign": 1})
    assert "at rest" in rig.video(START - 130, stage_deg=10).stage_reason


def test_scattered_samples_and_a_wild_one_are_averaged():
    rig = blind(rate=30)
    rig.control.on_stage(rig.now, [StageSample(angle_deg=1.0, time=START - 99.3, time_uncertainty_s=0.002)])
    rig.log(START - 135, START, scatter_deg=0.46)
    rig.video(START - 130, start_time=START - 130, time_uncertainty_s=0.002)
    assert abs(rig.position()) < 0.15


@pytest.mark.parametrize(
    ("rate", "clock_s", "planned"), [(6, 0.02, True), (6, 0.1, False), (60, 0.02, False)]
)
def test_at_one_speed_the_clocks_uncertainty_is_part_of_the_bound(rate, clock_s, planned):
    rig = blind(rate=rate)
    rig.log(START - 135, START, clock_s=clock_s)
    video = rig.video(START - 130, start_time=START - 130, time_uncertainty_s=0)
    assert video.stage_uncertainty_deg == pytest.approx((0.15**2 + (rate * clock_s) ** 2) ** 0.5, abs=0.01)
    assert isinstance(rig.position(), float) == planned


def test_an_unknown_clock_at_one_speed_is_refused():
    rig = blind()
    rig.log(START - 400, START, clock_s=60, skew_s=-7)
    rig.video(START - 200, start_time=START - 200)
    assert "standstill or a second speed" in rig.position()


@pytest.mark.parametrize("stated_s", [0.02, 60])
@pytest.mark.parametrize("skew_s", [-25, -0.4, 0.15, 3, 14.9])
@pytest.mark.parametrize(("first", "second"), [(0, 6), (6, 18), (0, -60), (-6, -12)])
def test_a_standstill_or_a_second_speed_measures_the_clock_error(first, second, skew_s, stated_s):
    rig = blind(rate=first, sign=-1)
    start = START - 300
    rig.motor.turn(start + 40, second)
    rig.log(start - 100, start + 220, skew_s=skew_s, clock_s=stated_s)
    rig.video(start, ((0, 40), (45, 120)), start_time=start)
    assert abs(rig.position()) < 0.02
    # At 10 rpm a half turn takes less time than the change of speed, which leaves that much open.
    unseen_s = 3 if second == -60 else 1000
    assert abs(wrap(rig.control.status(rig.now).offset.clock_error_s - skew_s, unseen_s)) < 0.01


@pytest.mark.parametrize("skew_s", [-200, -90, -45, -7.5, -0.4, 0.15, 15, 60, 75, 150])
@pytest.mark.parametrize(("first", "second"), [(0, 6), (6, 18), (6, 30), (12, -12), (24, 60)])
def test_a_clock_error_that_cannot_be_pinned_down_never_gives_a_wrong_position(first, second, skew_s):
    rig = blind(rate=first)
    start = START - 600
    rig.motor.turn(start + 40, second)
    rig.log(start - 300, start + 400, skew_s=skew_s, clock_s=0.02)
    rig.video(start, ((0, 40), (45, 120)), start_time=start)
    result = rig.position()
    assert isinstance(result, str) or abs(result) < 0.02


def test_a_clock_that_was_found_wrong_is_not_believed_later():
    rig = Rig(rate=0)
    rig.stage_skew_s, rig.stage_clock_s, rig.stage_logged = -0.5, 0.02, True
    rig.run(10)
    rig.turn(6)
    rig.run(700)
    assert abs(rig.position()) < 0.1


def test_samples_from_the_future_show_that_their_clock_is_wrong():
    rig = Rig()
    rig.stage_skew_s = 0.5
    rig.run(20)
    assert isinstance(rig.position(), str)
    with pytest.raises(InputError, match="ahead"):
        rig.ask(Stage(angle_deg=1.0, time=rig.now + 3600))


def test_one_sample_from_the_future_is_not_held_against_the_clock_for_ever():
    rig = Rig()
    rig.stage_skew_s = 0.0
    rig.ask(Stage(angle_deg=1.0, time=rig.now + 3))
    rig.run(260)
    assert abs(rig.position()) < 0.05


@pytest.mark.parametrize("shadow", [-37, 143])
def test_the_position_that_no_holder_covers_is_preferred(shadow):
    live = Rig()
    live.shadow, live.stage_skew_s = shadow, 0.0
    live.run(70)
    live.position()
    recorded = blind(stage={"sign": 1})
    start, stage_deg = parked(recorded)
    covered_s = 20 + (shadow - recorded.motor.angle_deg(start + 20)) % 360 / 6
    recorded.video(start, PARKED_SPANS, stage_deg=stage_deg, shadows=[(covered_s - 1, covered_s + 1)])
    recorded.position()
    assert [live.stage_deg, recorded.stage_deg] == pytest.approx([(shadow + 180) % 360] * 2, abs=0.05)


def test_an_ambiguous_offset_serves_only_a_request_for_either_axis():
    rig = blind()
    with_video(rig, fields={"status": "ambiguous", "period_deg": 90})
    assert "period_deg 90" in rig.position()
    assert abs(rig.position(period_deg=90)) < 0.01


@pytest.mark.parametrize("newest_first", [False, True])
def test_evidence_counts_by_when_it_was_captured(newest_first):
    rig = blind()
    for start, offset in [(START - 900, 10.0), (START - 130, 37.0)][:: -1 if newest_first else 1]:
        rig.offset = offset
        with_video(rig, start, name=f"{offset}.mp4")
    rig.offset = 37.0
    assert abs(rig.position()) < 0.01


def test_a_partial_file_sets_no_offset_and_a_later_revision_replaces_an_earlier():
    rig = blind()
    assert with_video(rig, partial=True).stage_offset_deg is None
    assert isinstance(rig.position(), str)
    with_video(rig, revision=2)
    assert abs(rig.position()) < 0.01
    with_video(rig, revision=3, fields={"status": "no_lock"})
    assert isinstance(rig.position(), str)


def test_after_a_new_wafer_older_recordings_count_for_nothing_even_across_a_restart():
    rig = blind()
    with_video(rig)
    rig.arm(mode="position", timeout_s=5)
    rig.ask(WaferRequest(name="C2"))
    assert rig.states() == ["armed", "planned", "cancelled"]
    assert "before the wafer was changed" in with_video(rig, wafer="C1").stage_reason
    rig.restart()
    assert "before the daemon started" in with_video(rig, wafer="C1").stage_reason
    assert rig.control.status(rig.now).wafer == "C2"


def test_a_video_of_another_wafer_voids_the_offset_even_with_no_lock():
    rig = blind()
    with_video(rig, START - 900, wafer="C1")
    rig.video(START - 130, name="b.mp4", fields={"status": "no_lock"}, mounting=None, wafer="C2")
    assert isinstance(rig.position(), str)


def test_homing_and_age_void_the_offset():
    rig = blind(stage={"offset_max_age_s": 60})
    with_video(rig)
    rig.run(51)
    assert "offset_max_age_s" in rig.position()
    rig = blind()
    with_video(rig)
    rig.ask(Stage(angle_deg=0.0, time=rig.now, homed=True))
    assert "homed" in rig.position()


def test_newer_evidence_that_disagrees_takes_the_plan_back():
    rig = blind()
    with_video(rig, START - 900)
    stop_id = rig.arm(mode="position")
    first = rig.stop.stage_deg
    rig.offset += 20
    with_video(rig, name="b.mp4")
    assert rig.states() == ["armed", "planned", "armed", "planned"]
    with pytest.raises(InputError, match="plan has changed"):
        rig.ask(Stopped(id=stop_id, stage_deg=first))


def test_with_no_picture_it_is_done_on_the_controllers_word_or_the_stages():
    rig = blind()
    with_video(rig)
    rig.ask(Stopped(id=rig.arm(mode="position")))
    assert (rig.stop.state, rig.stop.error_deg, rig.stop.verified) == ("done", None, False)
    rig.arm(90, mode="position")
    rig.stage_skew_s = 0.0
    rig.motor.go_to(rig.now, rig.stop.stage_deg)
    rig.run(20, until=["done"])
    assert rig.stop.state == "done" and rig.now > rig.motor.settled_time


@pytest.mark.parametrize("acknowledged", [False, True])
def test_with_a_picture_the_error_is_measured(acknowledged):
    rig = Rig()
    rig.stage_skew_s = 0.0
    rig.run(8)
    stop_id = rig.arm(mode="position")
    rig.motor.go_to(rig.now, rig.stop.stage_deg + 0.3)
    rig.run(rig.motor.settled_time - rig.now)
    if acknowledged:
        rig.ask(Stopped(id=stop_id))
    rig.run(5)
    assert rig.states() == ["armed", "planned", "done"]
    assert rig.stop.error_deg == pytest.approx(0.3, abs=0.08)


def test_a_wafer_that_rests_elsewhere_is_not_done_before_it_was_driven():
    rig = Rig(stage={"sign": 1}, rate=0)
    rig.stage_skew_s = 0.0
    rig.run(5)
    rig.arm(mode="position", timeout_s=30)
    rig.run(40)
    assert rig.states() == ["armed", "planned", "expired"]


def test_a_measured_miss_voids_the_offset():
    rig = blind()
    with_video(rig)
    rig.offset, rig.picture = rig.offset + 20, {}
    stop_id = rig.arm(mode="position")
    rig.motor.go_to(rig.now, rig.stop.stage_deg)
    rig.run(rig.motor.settled_time - rig.now)
    rig.ask(Stopped(id=stop_id))
    rig.run(10)
    assert (rig.stop.state, rig.stop.error_deg) == ("failed", pytest.approx(20, abs=0.1))
    assert "missed by" in rig.position()


def test_whatever_the_stage_did_an_unknown_clock_gives_the_right_position_or_none():
    dice, results = random.Random(5), []
    for _ in range(600):
        speeds = [0, 6, -6, 12, 18, 30, -30, 60, dice.uniform(-40, 40)]
        rig = blind(rate=dice.choice(speeds), sign=dice.choice([1, -1]), offset=dice.uniform(0, 360))
        start, change_s = START - 500, dice.choice([dice.uniform(5, 12), dice.uniform(12, 105)])
        rig.motor.turn(start - dice.uniform(10, 90), dice.choice(speeds))
        rig.motor.turn(start + change_s, dice.choice(speeds))
        spans = ((0, change_s), (rig.motor.settled_time + 0.3 - start, 120))
        rig.motor.turn(start + dice.uniform(121, 200), dice.choice(speeds))
        margin_s = dice.choice([0, 200])
        rig.log(
            start - margin_s,
            start + 120 + margin_s,
            skew_s=dice.uniform(-60, 60),
            clock_s=60,
            scatter_deg=0.1,
        )
        rig.video(start, spans, start_time=start)
        results.append(rig.position(dice.uniform(0, 180)))
    errors = [abs(result) for result in results if not isinstance(result, str)]
    assert len(errors) > 200 and max(errors) < 0.5


def test_a_position_that_was_handed_on_waits_to_be_measured_but_holds_up_no_other_stop():
    rig = Rig(stage={"sign": 1}, rate=0)
    rig.stage_skew_s = 0.0
    rig.run(5)
    rig.ask(Stopped(id=rig.arm(mode="position", timeout_s=15), moving=True))
    rig.run(20)
    assert (rig.stop.state, rig.stop.cause) == ("failed", "missed")
    rig.ask(Stopped(id=rig.arm(mode="position"), moving=True))
    rig.ask(Stopped(id=rig.arm(90, mode="position"), moving=True))
    rig.run(20)
    rig.motor.go_to(rig.now, rig.stop.stage_deg)
    rig.run(20)
    assert (rig.stop.state, rig.stop.target_deg) == ("done", 90)
    assert abs(rig.stop.error_deg) < 0.1


@pytest.mark.parametrize("glimpse", [False, True])
def test_a_standstill_that_is_dim_or_barely_seen_still_shows_up_a_wrong_clock(glimpse):
    rig = Rig()
    rig.stage_skew_s, rig.stage_logged = -0.3, True
    rig.run(30)
    rig.turn(0)
    rig.picture = {"shadowed": True}
    rig.run(2.5 if glimpse else 8)
    rig.picture = {"status": "no_lock"}
    rig.run(2)
    result = rig.position()
    assert "at rest is 1.8°" in result if glimpse else abs(result) < 0.1


@pytest.mark.parametrize("picture", [{}, None, {"status": "no_lock", "cause": "dark", "moving": None}])
def test_a_wafer_that_turns_on_or_is_lost_to_view_fails_the_stop(picture):
    rig = Rig()
    rig.stage_skew_s = 0.0
    rig.run(8)
    rig.ask(Stopped(id=rig.arm(mode="position")))
    rig.picture = picture
    rig.run(20)
    assert rig.states() == ["armed", "planned", "failed"]


@pytest.mark.parametrize("after_s", [0.7, 2, 5, 30])
def test_a_slip_under_live_frames_is_refused_and_then_corrected(after_s):
    rig = Rig()
    rig.stage_skew_s = 0.0
    rig.run(70)
    rig.offset += 1.5
    rig.run(after_s)
    result = rig.position()
    assert "slipped" in result if after_s < 3 else abs(result) < 0.05


@pytest.mark.parametrize("every_s", [0.12, 0.3, 0.7, 1.13])
def test_a_reading_that_is_refreshed_only_now_and_then_counts_as_a_poor_clock(every_s):
    rig = blind()
    times = [START - 135 + n * every_s for n in range(int(130 / every_s))]
    rig.control.on_stage(rig.now, [rig.sample(t - t % 0.5, skew_s=t % 0.5) for t in times])
    rig.video(START - 130, start_time=START - 130)
    assert "good to" in rig.position()


def test_ripple_is_part_of_the_bound():
    rig = blind()
    with_video(rig, fields={"ripple_deg": 1.7})
    assert "good to 1.8" in rig.position()


def test_with_no_lock_the_refusal_names_the_picture_and_not_the_samples():
    rig = Rig(rate=0)
    rig.stage_skew_s = 0.0
    rig.ask(WaferRequest(name="C2"))
    rig.picture = {"status": "no_lock", "cause": "too_few_frames", "reason": "it turns too fast"}
    rig.run(5)
    assert rig.position() == rig.control.status(rig.now).offset_reason == "no live lock: it turns too fast"
    rig.picture = {"status": "no_lock", "cause": "not_turning"}
    rig.run(1)
    assert "has to turn once" in rig.position()
