"""The wafer's own last turn is the reference: for its zero, its mounting, and where it rests."""

from dataclasses import replace
from functools import cache

import pytest

from rheedd.angles import wrap
from rheedd.config import Config
from rheedd.daemon.store.wafer_maps import StoredReferences
from rheedd.measure.features import Features
from rheedd.measure.model import Model
from rheedd.reference import Reference
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.scene import clear_scene
from rheedd.track.recording import analyze_clip
from rheedd.track.surface import surface_state
from rheedd.track.tracker import Tracker
from tests.track.chambers import Chamber
from tests.track.turning import CROP_PX, film_scene, motion

MODEL = Model()
SCENE = clear_scene(1)
LATER = motion(250, (0, -28))


def changed(**fields):
    return replace(SCENE, wafer=replace(SCENE.wafer, **fields))


@cache
def first_turn():
    return analyze_clip(film_scene(SCENE, motion(40, (0, 24)), 16.5), MODEL, "")


def after_it(scene, truth, seconds):
    return analyze_clip(
        film_scene(scene, truth, seconds, seed=2), MODEL, "", wafer_map=first_turn()[1].wafer_map
    )


@pytest.mark.parametrize("surface", ["1x2", "c2x2"])
def test_zero_and_the_mounting_outlast_a_new_reconstruction_and_strain(surface):
    scene = changed(surface=RECONSTRUCTIONS[surface], lattice_angstrom=1.02 * SCENE.wafer.lattice_angstrom)
    (first, before), (result, details) = first_turn(), after_it(scene, LATER, 14)
    assert (result.status, result.mounting) == ("locked", first.mounting) and first.mounting
    assert abs(wrap(result.azimuth_deg - LATER(result.time_s), 180)) < 0.2
    baseline = surface_state(before.solution, before.features, CROP_PX, None)[1]
    state = surface_state(details.solution, details.features, CROP_PX, baseline)[0]
    assert (state.reconstruction, state.strain_percent) == (surface, pytest.approx(2, abs=0.15))


@pytest.mark.parametrize(
    ("seed", "early", "late"),
    [(2186, "2x4", "c4x4"), (2249, "2x1", "2x2")],
    ids=["a turn that ends in a shadow", "a reconstruction that shows in the glow"],
)
def test_a_mounting_with_much_offcut_is_recognised(seed, early, late):
    scene, chamber = clear_scene(seed, early), Chamber(MODEL, seed)
    later = replace(scene, wafer=replace(scene.wafer, surface=RECONSTRUCTIONS[late]))
    first, second = (chamber.turn(each)[0].mounting for each in (scene, later))
    assert first and first == second


@pytest.mark.parametrize("by_deg", [3, 45, 70, 90])
def test_a_wafer_that_slipped_or_was_remounted_is_another_mounting(by_deg):
    wafer = SCENE.wafer
    scene = changed(holder_deg=wafer.holder_deg + by_deg, flake_deg=wafer.flake_deg + by_deg)
    assert after_it(scene, LATER, 14)[0].mounting != first_turn()[0].mounting


def test_a_wafer_with_no_shadow_wobble_or_offcut_has_no_mounting():
    scene = changed(holder_depth=0, flake_size=1e-3, wobble_deg=0, offcut_deg=0)
    result = analyze_clip(film_scene(scene, LATER, 14), MODEL, "")[0]
    assert (result.status, result.mounting) == ("locked", None)


@pytest.mark.parametrize("azimuth_deg", [0.4, 207.3])
def test_a_parked_second_is_placed_by_the_map(azimuth_deg):
    result = after_it(SCENE, motion(azimuth_deg), 1)[0]
    assert (result.status, result.rate_deg_s, result.mounting) == ("locked", 0, first_turn()[0].mounting)
    assert abs(wrap(result.azimuth_deg - azimuth_deg, 180)) < 0.2


def test_another_parked_wafer_is_not():
    assert after_it(clear_scene(1, wafer=1), motion(30), 1)[0].status == "no_lock"


def test_a_sudden_stop_is_placed_within_a_second():
    truth = motion(100, (0, 24), (3, 0), acceleration_deg_s2=1000)
    tracker, clip = Tracker(MODEL, first_turn()[1].wafer_map), film_scene(SCENE, truth, 4.05, seed=3)
    *_, last = map(tracker.update, clip.times_s.tolist(), clip.pictures)
    assert (last.status, last.rate_deg_s) == ("locked", 0)
    assert abs(wrap(last.azimuth_deg - truth(4), 180)) < 0.2


def test_the_next_wafer_in_the_same_holder_takes_no_name_from_the_last():
    """Its shadows look like those of a wafer that slipped by 20° the other way, onto its other axis."""
    wafer = SCENE.wafer
    turned = {"holder_deg": wafer.holder_deg + 70, "flake_deg": wafer.flake_deg + 70}
    result = after_it(changed(**turned, wobble_deg=0, offcut_deg=0), LATER, 14)[0]
    assert abs(wrap(result.azimuth_deg - LATER(result.time_s), 180)) < 0.2


def followed(tracker, scene, truth, start_s, seconds):
    """The last angle, less the truth, and that angle."""
    clip = film_scene(scene, lambda time_s: truth(start_s + time_s), seconds)
    *_, last = map(tracker.update, (start_s + clip.times_s).tolist(), clip.pictures)
    return wrap(last.azimuth_deg - truth(last.frame_time), last.period_deg), last


@pytest.mark.parametrize("start_deg", [10, 100])
def test_a_recording_that_first_names_the_axes_names_them_live_too(start_deg):
    truth, tracker = motion(start_deg, (0, 30)), Tracker(MODEL)
    assert followed(tracker, changed(surface=RECONSTRUCTIONS["1x1"]), truth, 0, 15)[1].period_deg == 90
    tracker.offer(
        analyze_clip(film_scene(SCENE, LATER, 14), MODEL, "", wafer_map=tracker.wafer_map)[1].wafer_map
    )
    error_deg, angle = followed(tracker, SCENE, truth, 15, 1)
    assert angle.status == "locked" and abs(error_deg) < 0.5


@pytest.mark.parametrize("bare", [False, True])
def test_no_recording_undoes_a_growers_name(bare):
    scene = changed(holder_depth=0, flake_size=1e-6, wobble_deg=0, offcut_deg=0) if bare else SCENE
    truth, tracker = motion(10, (0, 30)), Tracker(MODEL)
    followed(tracker, scene, truth, 0, 15)
    begun_before = analyze_clip(film_scene(scene, LATER, 14), MODEL, "", wafer_map=tracker.wafer_map)[
        1
    ].wafer_map
    tracker.offer(tracker.wafer_map.named(90, 180))
    tracker.offer(begun_before)
    assert abs(followed(tracker, scene, truth, 15, 1)[0]) == pytest.approx(90, abs=0.5)


def test_a_stored_name_outlasts_an_analysis_that_began_before_it(tmp_path):
    references, wafer_map = StoredReferences(Config(state_dir=tmp_path), b""), first_turn()[1].wafer_map
    for each in (wafer_map.named(90, 180), wafer_map):
        references.keep(Reference((192, 108), None, each))
    assert references.recall((192, 108)).wafer_map.renamed_deg == 90


@pytest.mark.parametrize("rpm", [5, 10])
def test_a_parked_start_is_seen_at_rest_before_a_quick_turn(rpm):
    truth = motion(33, (2, 6 * rpm))
    rest, *_ = analyze_clip(film_scene(SCENE, truth, 5 + 80 / rpm), MODEL, "")[0].segments
    assert (rest.time_s, rest.rate_deg_s) == (0, 0) and abs(wrap(rest.azimuth_deg - 33, 180)) < 0.25


@pytest.mark.parametrize("by_deg", [0, 15])
def test_part_of_a_turn_keeps_the_mounting_only_if_its_shadows_have_not_moved(by_deg):
    result = after_it(changed(holder_deg=SCENE.wafer.holder_deg + by_deg), LATER, 9)[0]
    assert (result.mounting == first_turn()[0].mounting) == (by_deg == 0)


def test_a_picture_that_changes_slowly_around_an_axis_still_matches():
    scene = clear_scene(910_000_926, "2x4")
    wafer_map = analyze_clip(film_scene(scene, motion(40, (0, 24)), 16.5), MODEL, "")[1].wafer_map
    for azimuth_deg in (0, 4, 359):
        still = film_scene(scene, motion(azimuth_deg, (0, 0)), 0.2, seed=2)
        matches = wafer_map.match(Features.of(still.times_s, still.pictures)).fitting()
        assert len(matches) == len(still.times_s)
        assert abs(wrap(matches.azimuths_deg - azimuth_deg, 90)).max() < 0.25


@pytest.mark.parametrize(("seed", "surface", "rate"), [(5600, "2x1", 118.1), (5608, "perovskite", -118.7)])
def test_fast_turns_keep_one_mounting_and_fill_in_the_map(seed, surface, rate):
    clip, tracker = film_scene(clear_scene(seed, surface), motion(40, (0, rate)), 16), Tracker(MODEL)
    angles = [tracker.update(*frame) for frame in zip(clip.times_s, clip.pictures, strict=True)]
    assert len({angle.mounting for angle in angles} - {None}) == 1
    assert len(tracker.wafer_map.views) > 1.5 * 360 * 18 / abs(rate)
