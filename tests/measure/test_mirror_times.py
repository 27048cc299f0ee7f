"""Mirror symmetry finds the moment at which an axis passes, and finds nothing where nothing turns."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.measure import mirror_times
from rheedd.measure.features import Features
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from rheedd.sim.unfamiliar import desktop, unfamiliar_picture
from rheedd.view import Crop

FPS = 18


def film(scene, azimuths_deg, size=(128, 72)):
    camera = Camera(scene, *size, crop=Crop())
    pictures = np.array([camera.expose(azimuth) for azimuth in azimuths_deg], np.uint16) * 257
    return np.arange(len(pictures)) / FPS, pictures


def mirror_times_s(times_s, pictures):
    return np.array(mirror_times.mirror_times_s(Features.of(times_s, pictures)))


def passing(scene, rate_deg_s, axis_deg=0, span_deg=24, size=(128, 72)):
    """The times and pictures around one axis, and the moment at which it passes, between two frames."""
    true_s = max(span_deg / abs(rate_deg_s), 0.8) + 0.3 / FPS
    times_s = np.arange(round(2 * true_s * FPS)) / FPS
    return *film(scene, axis_deg + rate_deg_s * (times_s - true_s), size), true_s


def error_deg(times_s, pictures, true_s, rate_deg_s=6):
    return np.abs((mirror_times_s(times_s, pictures) - true_s) * rate_deg_s).min()


@cache
def whole_turn(rate_deg_s=18):
    return film(clear_scene(4), 10 + rate_deg_s * np.arange(420) / FPS)


@pytest.mark.parametrize(
    ("seed", "rate_deg_s", "axis_deg", "within_deg"),
    [(0, 6, 0, 0.1), (1, -6, 90, 0.1), (2, 12, 45, 0.15), (3, -30, 180, 0.25), (5, 60, 0, 0.6)],
)
def test_a_crossing_is_timed_to_a_fraction_of_a_frame(seed, rate_deg_s, axis_deg, within_deg):
    assert error_deg(*passing(clear_scene(seed), rate_deg_s, axis_deg), rate_deg_s) < within_deg


@pytest.mark.parametrize("size", [(96, 56), (256, 150)])
def test_any_size_of_picture_will_do(size):
    assert error_deg(*passing(clear_scene(2), 6, size=size)) < 0.1


@pytest.mark.parametrize(("column", "roll_deg"), [(0.34, 6), (0.68, -7), (0.5, 11)])
def test_the_mirror_may_be_off_centre_and_tilted(column, roll_deg):
    scene = clear_scene(4)
    chamber = replace(
        scene.chamber, beam_column=column, roll_deg=roll_deg, burnt_in_text=True, dust_specks=30
    )
    assert error_deg(*passing(replace(scene, chamber=chamber), 6)) < 0.1


@pytest.mark.parametrize("flake_deg", [-3, -1.5, 1.9])
def test_a_shadow_that_passes_with_the_axis_misleads_little(flake_deg):
    scene = clear_scene(2)
    scene = replace(
        scene,
        chamber=replace(scene.chamber, beam_column=0.34),
        wafer=replace(scene.wafer, flake_deg=flake_deg),
    )
    assert error_deg(*passing(scene, 6)) < 0.7


@pytest.mark.parametrize("missing_deg", [(2, 7), (-3, 2)])
def test_missing_pictures_do_not_move_a_crossing(missing_deg):
    times_s, pictures, true_s = passing(clear_scene(2), 6)
    past_deg = (times_s - true_s) * 6
    kept = (past_deg < missing_deg[0]) | (past_deg > missing_deg[1])
    assert error_deg(times_s[kept], pictures[kept], true_s) < 0.15


@pytest.mark.parametrize("seed", range(8))
def test_sixty_degrees_of_a_hexagonal_surface_show_their_axes(seed):
    start_deg, step_deg = 47.3 * seed, 0.8 * (-1) ** seed
    times_s, pictures = film(clear_scene(seed, "hexagonal"), start_deg + step_deg * np.arange(75))
    errors_deg = np.abs(wrap(start_deg + step_deg * mirror_times_s(times_s, pictures) * FPS, 30))
    assert errors_deg[0] < 0.15
    assert max(errors_deg) < 0.4


def test_a_turn_has_only_real_crossings():
    found_s = mirror_times_s(*whole_turn())
    assert len(found_s) >= 4
    assert np.abs(wrap(10 + 18 * found_s, 45)).max() < 0.4


def shifted(picture, right, down=0.0):
    matrix = np.float32([[1, 0, right], [0, 1, down]])
    return cv2.warpAffine(picture, matrix, picture.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


NOT_TURNING = {
    "frozen": lambda still, window, time_s, rng: still,
    "parked": lambda still, window, time_s, rng: still + rng.normal(0, 400, still.shape),
    "oscillating": lambda still, window, time_s, rng: (
        still + 0.3 * np.sin(3 * time_s) * (still - still.mean())
    ),
    "shaking": lambda still, window, time_s, rng: shifted(still, 2 * np.sin(4 * time_s), np.cos(4 * time_s)),
    "drifting": lambda still, window, time_s, rng: shifted(still, time_s - 5),
    "noise": lambda still, window, time_s, rng: rng.uniform(0, 65535, still.shape),
    "scrolling": lambda still, window, time_s, rng: np.roll(window, round(time_s * FPS), axis=1),
    "pointer": lambda still, window, time_s, rng: cv2.circle(
        window.copy(), (int(10 * time_s), 30), 2, 65535, -1
    ),
    "flashing": lambda still, window, time_s, rng: unfamiliar_picture(rng, 128, 72) * 257.0,
}


@pytest.mark.parametrize("kind", NOT_TURNING)
def test_nothing_mirrors_unless_a_wafer_turns(kind):
    rng = np.random.default_rng(1)
    still, window = (
        film(clear_scene(3), [0])[1][0].astype(np.float32),
        desktop(rng, 128, 72) * np.float32(200),
    )
    times_s = np.arange(200) / FPS
    pictures = np.array([NOT_TURNING[kind](still, window, time_s, rng) for time_s in times_s])
    assert not len(mirror_times_s(times_s, pictures.clip(0, 65535).astype(np.uint16)))


@pytest.mark.parametrize("count", [0, 1, 5, 23, 24, 25])
def test_very_short_recordings_are_no_error(count):
    times_s, pictures = whole_turn()
    assert not len(mirror_times_s(times_s[:count], pictures[:count]))


def test_a_long_pause_between_pictures_keeps_the_crossings_on_both_sides():
    times_s, pictures = whole_turn()
    paused_s = times_s + 3000 * (times_s > 12)
    moments_s = mirror_times_s(paused_s, pictures)
    assert moments_s.min() < 12 and moments_s.max() > 3012
    assert np.abs(wrap(10 + 18 * (moments_s % 3000), 45)).max() < 0.5
