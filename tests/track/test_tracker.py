import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.measure.model import Model
from rheedd.track.tracker import Tracker
from tests.track.turning import FPS, clip_of, film, motion

MODEL = Model()
EPOCH = 1.8e9  # live frames carry Unix times


def track(clip, tracker=None, start_s=0.0):
    tracker = tracker or Tracker(MODEL)
    frames = zip(clip.times_s.tolist(), clip.pictures, strict=True)
    return [tracker.update(EPOCH + start_s + time_s, picture) for time_s, picture in frames]


def errors_deg(angles, truth):
    given = [angle for angle in angles if angle.azimuth_deg is not None]
    return [
        abs(wrap(angle.azimuth_deg - truth(angle.frame_time - EPOCH), angle.period_deg)) for angle in given
    ]


STEADY = motion(150, (0, 12))


@pytest.fixture(scope="module")
def warmed_up():
    tracker, clip = Tracker(MODEL), film(STEADY, 24)
    return tracker, track(clip_of(clip.pictures[: 16 * FPS]), tracker), clip.pictures[16 * FPS :]


@pytest.fixture
def locked(warmed_up):
    """A tracker after 16 s of steady rotation, and the pictures that would come next."""
    return copy.deepcopy(warmed_up[0]), warmed_up[2]


def test_it_locks_in_seconds_and_sharpens_at_crossings(warmed_up):
    angles = warmed_up[1]
    first = next(angle for angle in angles if angle.status == "locked")
    assert angles[0].status == "no_lock" and angles[0].reason
    assert first.frame_time - EPOCH < 5
    assert angles[-1].uncertainty_deg < 0.6 * first.uncertainty_deg
    assert angles[-1].rate_deg_s == pytest.approx(12, abs=0.03)
    assert errors_deg(angles, STEADY)[-1] < 0.2


@pytest.mark.parametrize("acceleration", [4, 17.5, 60])
@pytest.mark.parametrize("then", [6.0, -12.0, 0.0])
def test_it_follows_a_new_speed_and_is_never_far_off(locked, then, acceleration):
    truth = motion(150, (0, 12), (16.1, then), acceleration_deg_s2=acceleration)
    angles = track(film(lambda time_s: truth(16 + time_s), 9 + 24 / acceleration), locked[0], 16)
    assert max(errors_deg(angles, truth)) < 2
    assert angles[-1].status == "locked"
    assert angles[-1].rate_deg_s == pytest.approx(then, abs=0.15 if then else 0)
    assert errors_deg(angles, truth)[-1] < 0.5


@pytest.mark.parametrize(("stop_s", "bound_deg"), [(23.5, 0.35), (21.3, 1)], ids=["clear", "beside a shadow"])
def test_a_rest_is_measured_against_the_turn_before(stop_s, bound_deg):
    truth = motion(150, (0, 18), (stop_s, 0))
    angles = track(film(truth, stop_s + 3.7))
    assert angles[-1].uncertainty_deg < bound_deg
    assert (angles[-1].status, angles[-1].rate_deg_s) == ("locked", 0)
    assert errors_deg(angles, truth)[-1] < 0.15


def test_a_dark_screen_gives_no_angle_and_the_lock_returns_with_the_light(locked):
    tracker, pictures = locked
    angles = track(clip_of([*pictures[:FPS] * 0, *pictures[FPS : 2 * FPS]]), tracker, 16)
    assert {(angle.status, angle.cause) for angle in angles[:FPS]} == {("no_lock", "dark")}
    assert {angle.status for angle in angles[FPS:]} == {"locked"}
    assert angles[FPS - 1].shadowed and not angles[-1].shadowed
    assert max(errors_deg(angles, STEADY)) < 0.3


def test_a_picture_held_through_a_shadow_is_not_a_resting_wafer(locked):
    tracker, pictures = locked
    held = pictures[0] // 4 + np.random.default_rng(0).integers(
        30, size=pictures[:FPS].shape, dtype=np.uint16
    )
    angles = track(clip_of([*held, *pictures[FPS : 2 * FPS]]), tracker, 16)
    assert max(errors_deg(angles, STEADY)) < 0.3
    assert angles[-1].status == "locked"


@pytest.mark.parametrize("clock", [False, True])
def test_a_frozen_screen_is_not_a_resting_wafer(locked, clock):
    pictures = np.repeat(locked[1][:1], 4 * FPS, axis=0)
    if clock:
        pictures[:, :6, :30] = np.random.default_rng(0).integers(65535, size=(4 * FPS, 6, 30))
    angles = track(clip_of(pictures), locked[0], 16)
    assert all(angle.status == "no_lock" and "frozen" in angle.reason for angle in angles[FPS:])
    assert all(angle.rate_deg_s != 0 for angle in angles)
    assert {angle.status for angle in angles[3:]} == {"no_lock"}  # the wafer may have stopped instead


@pytest.mark.parametrize("start_s", [5.0, 23.5])
def test_a_gap_or_a_step_of_the_clock_voids_the_lock(locked, start_s):
    assert track(clip_of(locked[1][:1]), locked[0], start_s)[0].status == "no_lock"


def test_a_change_of_speed_hidden_by_lost_frames_is_not_missed(locked):
    truth = motion(150, (0, 12), (16.1, 8))
    angles = track(film(lambda time_s: truth(17.5 + time_s), 6), locked[0], 17.5)
    assert angles[0].status == "no_lock"
    assert max(errors_deg(angles, truth)) < 0.5
    assert all(abs(each.rate_deg_s - 8) < each.rate_uncertainty_deg_s for each in angles if each.rate_deg_s)


@pytest.mark.parametrize("jump_deg", [5, 40])
def test_a_jump_of_the_wafer_is_noticed_within_a_few_frames(locked, jump_deg):
    def truth(time_s):
        return STEADY(time_s) + jump_deg

    angles = track(film(lambda time_s: truth(16 + time_s), 14), locked[0], 16)
    assert max(errors_deg(angles[4:], truth)) < 1
    assert angles[-1].status == "locked"


def test_a_change_from_2x1_to_1x2_never_moves_zero(locked):
    """It looks just like a jump by 90°, which no stage can make between two frames."""
    angles = track(film(lambda time_s: STEADY(16 + time_s), 14, surface="1x2"), locked[0], 16)
    assert max(errors_deg(angles, STEADY)) < 1


def test_axes_that_look_alike_are_never_locked():
    truth = motion(20, (0, 18))
    angles = track(film(truth, 14, surface="c2x2"))
    assert "locked" not in {angle.status for angle in angles}
    assert (angles[-1].status, angles[-1].period_deg) == ("ambiguous", 90)
    assert max(errors_deg(angles, truth)) < 1


@pytest.mark.parametrize(("surface", "rate"), [("hexagonal", 12), ("2x1", 0)])
def test_part_of_a_turn_of_a_foreign_surface_or_a_wafer_never_seen_to_turn_gives_no_angle(surface, rate):
    assert {angle.status for angle in track(film(motion(0, (0, rate)), 8, surface=surface))} == {"no_lock"}


@pytest.mark.parametrize("fps", [5, 60])
def test_other_frame_rates_lock_too(fps):
    angles = track(film(STEADY, 8, fps=fps))
    assert angles[-1].status == "locked"
    assert max(errors_deg(angles, STEADY)) < 0.7


def test_frames_are_placed_while_a_turn_is_solved_in_another_thread():
    truth = motion(150, (0, 30))
    clip, angles = film(truth, 19, 14, "111"), []
    with ThreadPoolExecutor(1) as solver:
        tracker = Tracker(MODEL, solver=solver)
        for start in range(0, len(clip.pictures), 6):
            angles += track(clip_of(clip.pictures[start : start + 6]), tracker, start / FPS)
            solver.submit(int).result()  # each solve is over within six frames
    assert angles[-1].status == "locked" and angles[-1].map_deg is not None
    assert max(errors_deg(angles, truth)) < 0.5
