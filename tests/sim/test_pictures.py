"""The simulator's physics, checked against what is known without it."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.sim.camera import Camera
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.scene import Scene, clear_scene, random_scene
from rheedd.sim.video import grabbed_frames
from rheedd.train.synthetic import make_chunk

WIDTH = 288


def ideal(surface="2x1", **changes):
    """A camera with no flaws, on a wafer with none."""
    scene = clear_scene(1, surface)
    chamber = replace(
        scene.chamber, beam_column=0.5, roll_deg=0, barrel=0, noise=0, dust_specks=0, stray_light=0, gamma=1
    )
    flawless = {"offcut_deg": 0, "wobble_deg": 0, "holder_depth": 0, "flake_size": 1e-3, "rod_strength": 1.5}
    scene = Scene(chamber, replace(scene.wafer, **flawless | changes))
    return scene, Camera(scene, WIDTH, 272)


def streak_columns(picture):
    profile = picture[90:150].mean(axis=0)
    ridge = profile[3:-3] - (profile[:-6] + profile[6:]) / 2
    peaks = (ridge[1:-1] > np.maximum(ridge[:-2], 0.15 * ridge.max())) & (ridge[1:-1] >= ridge[2:])
    return np.flatnonzero(peaks) + 4


def test_streaks_are_spaced_by_the_lattice_and_halved_along_one_axis():
    scene, camera = ideal(band_contrast=0, line_contrast=0, extra_rod_strength=1)
    wavelength_angstrom = 12.26 / np.sqrt(scene.chamber.energy_kev * 1000)
    spacing = WIDTH * scene.chamber.screen_distance * wavelength_angstrom / (6.48 / np.sqrt(2))
    assert np.median(np.diff(streak_columns(camera.expose(90)))) == pytest.approx(spacing, abs=1.2)
    assert np.median(np.diff(streak_columns(camera.expose(0)))) == pytest.approx(spacing / 2, abs=1.2)


def test_kikuchi_bands_drift_right_by_the_screen_distance():
    scene, camera = ideal(rod_strength=0, specular_strength=0, band_contrast=0.5)
    plain = ideal(rod_strength=0, specular_strength=0, band_contrast=0, line_contrast=0)[1].expose(0)
    before, after = (camera.expose(angle)[110:170, 50:-50] / plain[110:170, 50:-50] for angle in (-1, 1))
    shifts = range(-60, 61)
    likeness = [
        np.corrcoef(np.roll(before, s, axis=1)[:, 60:-60].flat, after[:, 60:-60].flat)[0, 1] for s in shifts
    ]
    expected = WIDTH * scene.chamber.screen_distance * np.tan(np.radians(2))
    assert shifts[np.argmax(likeness)] == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("surface", RECONSTRUCTIONS)
def test_each_surface_repeats_with_its_period_and_has_a_mirror_plane(surface):
    scene, camera = ideal(surface)
    plain = ideal(surface, rod_strength=0, specular_strength=0, band_contrast=0, line_contrast=0)[1].expose(0)

    def picture(azimuth_deg):
        return camera.expose(azimuth_deg)[90:170, 60:-60] / plain[90:170, 60:-60]

    def likeness(first, second):
        return np.corrcoef(first.flat, second.flat)[0, 1]

    assert likeness(picture(3), picture(3 + scene.wafer.surface.period_deg)) > 0.98
    plane = 30 if surface.startswith("111") else 0  # a (111) face mirrors about ⟨11-2⟩ only
    assert likeness(picture(plane + 3), picture(plane - 3)[:, ::-1]) > 0.98
    assert likeness(picture(plane + 3), picture(plane - 3)) < 0.8


def test_the_holder_dims_the_pattern_three_times_a_turn():
    camera = ideal(holder_depth=0.8, holder_deg=30)[1]
    levels = np.array([camera.expose(angle)[100:200].mean() for angle in range(0, 360, 30)])
    assert np.flatnonzero(levels < 0.7 * np.median(levels)).tolist() == [1, 5, 9]


def test_the_grabber_repeats_some_frames():
    frames = [frame for _, frame in grabbed_frames(Camera(random_scene(0), 64, 64), float, 60)]
    assert 0.01 < np.mean([frames[at] is frames[at - 1] for at in range(1, len(frames))]) < 0.15


def test_training_pictures_follow_from_their_number():
    first, again, other = (make_chunk(number, 8)[0] for number in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_simulated_video_is_analysed_to_its_truth_and_never_overwritten(tmp_path):
    def rheedd(*words):
        return subprocess.run([sys.executable, "-m", "rheedd", *words], cwd=tmp_path, capture_output=True)

    options = ["--seconds", "12", "--rpm", "-2", "--azimuth", "200", "--width", "340", "--height", "320"]
    truth = json.loads(rheedd("simulate", "a.mp4", *options).stdout)
    result = json.loads(rheedd("analyze", "a.mp4", "--json").stdout)
    assert (truth["azimuth_deg"], result["status"], result["frames"]) == (20, "locked", 216)
    assert abs(wrap(result["azimuth_deg"] - 20 + 12 * result["time_s"], 180)) < 0.5
    assert rheedd("simulate", "a.mp4").returncode == 2
    assert b"choose from" in rheedd("simulate", "b.mp4", "--surface", "9x9").stderr
