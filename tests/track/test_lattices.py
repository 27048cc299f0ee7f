"""Any lattice gets its angle from the pictures alone, and the surface is described."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rheedd.analysis import Analyzer
from rheedd.angles import wrap
from rheedd.config import Config
from rheedd.frames.recording import read_clip
from rheedd.measure.features import Features
from rheedd.measure.model import Model
from rheedd.sim.crystal import ZINC_BLENDE_001, Reconstruction
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import clear_scene, random_scene
from rheedd.sim.variety import any_scene
from rheedd.sim.video import simulate_video
from rheedd.track.recording import analyze_clip
from rheedd.track.surface import surface_state
from rheedd.track.tracker import Tracker
from tests.track.chambers import filmed
from tests.track.turning import CROP_PX, clip_of, film, film_scene, motion

MODEL = Model()
TURN = motion(17, (0, -30))
SEED = 14


@cache
def turn(surface):
    return film(TURN, 13, SEED, surface)


def state_of(details):
    return surface_state(details.solution, details.features, CROP_PX, None)[0]


@pytest.mark.parametrize(
    ("surface", "lattice", "status", "period_deg", "reconstruction"),
    [
        ("2x1", "square", "locked", 180, "2x1"),
        ("2x4", "square", "locked", 180, "2x4"),
        ("perovskite", "square", "ambiguous", 90, "1x1"),
        ("2x1+1x2", "square", "ambiguous", 90, "2x1+1x2"),
        ("c4x4", "square", "ambiguous", 90, "c4x4"),
        ("111", "hexagonal", "locked", 60, "1x1"),
        ("hexagonal-2x2", "hexagonal", "locked", 60, "2x2"),
        ("110", "rectangular", "locked", 180, "1x1"),
    ],
)
def test_a_turn_needs_no_network(surface, lattice, status, period_deg, reconstruction):
    result, details = analyze_clip(turn(surface), MODEL, "", use_network=False)
    assert (result.lattice, result.status, result.period_deg) == (lattice, status, period_deg)
    assert abs(wrap(result.azimuth_deg - TURN(result.time_s), period_deg)) < 0.2
    assert result.rate_deg_s == pytest.approx(-30, abs=0.03)
    assert state_of(details).reconstruction == reconstruction


def test_the_surface_setting_locks_a_fourfold_lattice_and_refuses_another():
    fourfold = analyze_clip(turn("perovskite"), MODEL, "", "perovskite-001")[0]
    assert (fourfold.status, fourfold.period_deg) == ("locked", 90)
    other = analyze_clip(turn("111"), MODEL, "", "perovskite-001")[0]
    assert (other.status, other.cause, other.azimuth_deg) == ("no_lock", "other_surface", None)


def test_live_frames_lock_on_an_unknown_lattice_within_a_turn_and_a_fifth():
    tracker, clip = Tracker(MODEL), film(TURN, 14.4, SEED, "111")
    angles = list(map(tracker.update, clip.times_s.tolist(), clip.pictures))
    assert (angles[-1].status, angles[-1].lattice) == ("locked", "hexagonal")
    given = [angle for angle in angles if angle.azimuth_deg is not None]
    assert max(abs(wrap(angle.azimuth_deg - TURN(angle.frame_time), 60)) for angle in given) < 0.5


def test_a_short_parked_start_is_not_taken_for_rotation():
    truth = motion(17, (1.4, 6), acceleration_deg_s2=100)
    track = analyze_clip(film(truth, 30, SEED, "111"), MODEL, "")[1].track
    errors_deg = np.abs(wrap(track.azimuths_deg - [*map(truth, track.times_s)], track.periods_deg))
    assert np.isfinite(errors_deg).mean() > 0.8 and np.nanmax(errors_deg) < 1


@pytest.mark.parametrize("strength", [0.7, 0.8])
def test_fractional_streaks_as_strong_as_the_others_give_no_wrong_axis(strength):
    scene = clear_scene(SEED, "111-root3")
    scene = replace(scene, wafer=replace(scene.wafer, extra_rod_strength=strength))
    result = analyze_clip(film_scene(scene, TURN, 13), MODEL, "")[0]
    assert abs(wrap(result.azimuth_deg - TURN(result.time_s), result.period_deg)) < 0.3


def test_a_reconstruction_that_has_no_name_gets_none():
    scene = clear_scene(SEED)
    threefold = Reconstruction(ZINC_BLENDE_001, 180, ((0, 1 / 3, 1), (0, 2 / 3, 1)))
    clip = film_scene(replace(scene, wafer=replace(scene.wafer, surface=threefold)), TURN, 13)
    assert state_of(analyze_clip(clip, MODEL, "")[1]).reconstruction is None


def test_spacing_offcut_and_wobble_are_those_of_the_scene():
    scene = clear_scene(SEED)
    tilts = {"offcut_deg": 1.5, "offcut_direction_deg": 70, "wobble_deg": 0.4, "wobble_direction_deg": 200}
    scene = replace(scene, wafer=replace(scene.wafer, stepped=0, **tilts))
    result, details = analyze_clip(film_scene(scene, TURN, 13), MODEL, "")
    state, ahead_deg = state_of(details), result.map_deg - TURN(result.time_s)
    assert state.spacing_px == pytest.approx(scene.rod_spacing_rad * scene.chamber.screen_distance, rel=0.01)
    assert abs(state.offcut_deg - 1.5) < state.offcut_uncertainty_deg < 0.5
    assert abs(state.wobble_deg - 0.4) < state.wobble_uncertainty_deg < 0.25
    assert abs(wrap(state.offcut_direction_deg - ahead_deg + 70, 360)) < 10
    assert abs(wrap(state.wobble_direction_deg - ahead_deg + 200, 360)) < 15


@pytest.mark.parametrize(
    ("pictures", "cause"),
    [
        (
            lambda clip: np.random.default_rng(0).integers(9000, 12000, clip.pictures.shape, np.uint16),
            "no_pattern",
        ),
        (lambda clip: clip.pictures[:12], "too_little_rotation"),
        (lambda clip: clip.pictures[::11], "too_few_frames"),
    ],
)
def test_no_answer_says_what_was_missing(pictures, cause):
    result = analyze_clip(clip_of(pictures(turn("111"))), MODEL, "")[0]
    assert (result.status, result.cause) == ("no_lock", cause)


def test_one_still_gets_a_guess_and_no_lock():
    result = analyze_clip(film(motion(88), 1 / 18), MODEL, "")[0]
    assert (result.status, result.azimuth_deg) == ("no_lock", None)
    assert abs(wrap(result.guess_deg - 88, 90)) < 3


def test_a_reversal_is_not_taken_for_rotation_that_goes_on():
    """Near a mirror plane, the streaks also fit a wafer that had turned the other way all along."""
    for seed in (8, 12):
        truth = motion(2.83 * seed, (0, -20), (7, 20))
        segments = analyze_clip(film(truth, 16, seed, "perovskite"), MODEL, "")[0].segments
        assert [round(own.rate_deg_s) for own in segments] == [-20, 20]
        assert max(abs(wrap(own.azimuth_deg - truth(own.time_s), own.period_deg)) for own in segments) < 0.5


def test_a_stretch_between_two_ramps_is_right_at_its_ends():
    truth = motion(0, (2, 40), (6.5, 0), (10, -40), (14.5, 0), acceleration_deg_s2=60)
    segments = analyze_clip(film(truth, 18, 3, "111"), MODEL, "")[0].segments
    assert max(abs(wrap(own.azimuth_deg - truth(own.time_s), own.period_deg)) for own in segments) < 0.5


def test_a_rectangular_lattice_with_strong_half_order_streaks_is_never_locked_on_its_other_axis():
    scene = clear_scene(SEED, "110")
    surface = Reconstruction(scene.wafer.surface.crystal, 180, ((0.5, 0, 1),))
    wafer = replace(scene.wafer, surface=surface, extra_rod_strength=0.6)
    result = analyze_clip(film_scene(replace(scene, wafer=wafer), TURN, 13), MODEL, "")[0]
    assert abs(wrap(result.azimuth_deg - TURN(result.time_s), result.period_deg)) < 0.3


@pytest.mark.parametrize("start_s", [0.01, 0.3])
def test_a_recording_that_starts_with_the_motor_is_right_from_its_first_angle(start_s):
    truth = motion(190, (start_s, -12))
    result, details = analyze_clip(film(truth, 34, 46, "perovskite"), MODEL, "", use_network=False)
    assert abs(wrap(result.azimuth_deg - truth(result.time_s), 90)) < 0.25
    assert np.nanmax(np.abs(wrap(details.track.azimuths_deg - [*map(truth, details.track.times_s)], 90))) < 1


def test_a_strong_c2x2_with_no_kikuchi_bands_is_not_placed_on_its_diagonal():
    """Nothing then tells it from a 1×1 surface that is turned by 45°, and the network takes it for one."""
    result = analyze_clip(film_scene(any_scene(2594)[1], TURN, 13), MODEL, "")[0]
    assert (
        result.azimuth_deg is None
        or abs(wrap(result.azimuth_deg - TURN(result.time_s), result.period_deg)) < 1
    )


def test_the_direction_of_rotation_is_right_when_the_shadow_edge_lies_halfway_down():
    truth = motion(0, (0, 87.5))
    result = analyze_clip(film_scene(random_scene(2226, "2x4"), truth, 8), MODEL, "", use_network=False)[0]
    assert result.rate_deg_s == pytest.approx(87.5, abs=0.2)


def test_pictures_of_only_one_kind_of_mirror_plane_settle_no_axis():
    """At 10° a frame, the frames come close to the diagonals and never to the axes."""
    truth = motion(3.5, (0, 180.09))
    result = analyze_clip(film_scene(random_scene(2319, "perovskite"), truth, 8), MODEL, "")[0]
    assert abs(wrap(result.azimuth_deg - truth(result.time_s), result.period_deg)) < 1


def test_a_codec_is_told_from_a_camera_by_the_noise_that_it_holds(tmp_path):
    scene, truth, shares = random_scene(2052), Rotation.steady(0, 6), []
    simulate_video(tmp_path / "a.mp4", scene, truth, 4, width=288, height=272, grabbed=False)
    for clip in (film_scene(scene, truth, 4), read_clip(tmp_path / "a.mp4", MODEL.preparation())):
        shares.append(Features.of(clip.times_s, clip.pictures).held_share())
    assert shares[0] < 0.3 and shares[1] > 0.6


def test_a_c4x4_whose_streaks_are_all_alike_is_not_placed_on_its_diagonal(tmp_path):
    path, truth, _ = filmed(2680, tmp_path)
    result = Analyzer(MODEL, Config()).analyze(path).analysis
    assert abs(wrap(result.azimuth_deg - truth(result.time_s), result.period_deg)) < 1
