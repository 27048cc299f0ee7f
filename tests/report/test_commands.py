"""`rheedd analyze` and `rheedd check VIDEO` on one simulated wafer, saved in several ways."""

import json
import os
import shutil
import subprocess
import sys
from fractions import Fraction
from functools import cache

import cv2
import numpy as np
import pytest

from rheedd.analysis import Analyzer
from rheedd.angles import wrap
from rheedd.cli.check import check_video
from rheedd.config import Config, load_config
from rheedd.frames.prepare import prepare
from rheedd.frames.recording import read_clip
from rheedd.frames.times.timestamps import assumed_rate
from rheedd.frames.writer import write_video
from rheedd.measure.model import Model
from rheedd.report.frame_lookup import look_up
from rheedd.report.recording_report import write_report
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from rheedd.view import Preparation
from tests.frames.saving import ksa_bytes, save

START_DEG, RATE_DEG_S, FRAMES = 160.0, 12.0, 200


@cache
def frames(surface="2x1"):
    camera = Camera(clear_scene(1, surface), 256, 240, 1)
    return [camera.expose(START_DEG + RATE_DEG_S * number / 18) for number in range(FRAMES)]


def written(path, pictures):
    write_video(path, ((number / 18, picture) for number, picture in enumerate(pictures)))
    return path


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    written(folder / "good.mp4", frames())
    written(folder / "dark.mp4", [np.zeros((240, 256), np.uint8)] * 20)
    (folder / "bad.mp4").write_text("no video")
    return folder


@pytest.fixture(scope="module")
def analyzer():
    return Analyzer(Model(), Config())


def analyze(folder, *arguments):
    command = [sys.executable, "-m", "rheedd", "analyze", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def tinted(*colour, crf="12"):
    # The codec's blocks are four times as coarse on these frames as on a camera's, so it gets more bits.
    return lambda path: save(path, [f[..., None] / 255 * colour for f in frames()], options={"crf": crf})


def as_stills(folder):
    folder.mkdir()
    for number, frame in enumerate(frames()):
        (folder / f"Image{number}.img").write_bytes(ksa_bytes(frame.astype(np.uint16) * 16))


def skipping(path):
    kept = [0, *np.flatnonzero(np.random.default_rng(0).random(FRAMES - 1) < 0.7) + 1]
    save(path, [frames()[n] / 255 for n in kept], ticks=[round(1000 * n / 18) for n in kept])


SAVED = {
    "green.MP4": tinted(0, 1, 0),
    "blue.mov": tinted(0, 0, 1),
    "red.mkv": tinted(1, 0, 0),
    "odd size.avi": lambda path: save(path, [cv2.resize(f, (301, 283)) / 255 for f in frames()], "mpeg4"),
    "mjpeg é.avi": lambda path: save(
        path, [f / 255 for f in frames()], "mjpeg", "yuvj420p", Fraction(18001, 1000)
    ),
    "12 bits.mkv": lambda path: save(path, [f / 4096 for f in frames()], "ffv1", "gray16le"),
    "turned.mp4": lambda path: save(path, [np.rot90(f) / 255 for f in frames()], shown=(270,)),
    "variable rate.mp4": skipping,
    "stills": as_stills,
}


@pytest.mark.parametrize("name", SAVED)
def test_input_as_labs_save_it_gives_the_same_angle(tmp_path, analyzer, name):
    SAVED[name](tmp_path / name)
    analysis = analyzer.analyze(tmp_path / name).analysis
    warnings = [assumed_rate(18)] if name == "stills" else []
    assert (analysis.status, analysis.warnings) == ("locked", warnings)
    assert abs(wrap(analysis.azimuth_deg - START_DEG - RATE_DEG_S * analysis.time_s, 180)) < 0.25
    assert analysis.rate_deg_s == pytest.approx(RATE_DEG_S, abs=0.05)


@pytest.mark.parametrize("colour", [(0, 0, 1), (1, 0, 0)])
def test_a_starved_codec_widens_the_bound_enough(tmp_path, analyzer, colour):
    tinted(*colour, crf="23")(tmp_path / "a.mp4")
    analysis = analyzer.analyze(tmp_path / "a.mp4").analysis
    error_deg = wrap(analysis.azimuth_deg - START_DEG - RATE_DEG_S * analysis.time_s, 180)
    assert abs(error_deg) < analysis.uncertainty_deg


def test_json_has_one_line_a_video_also_for_one_that_fails(videos):
    result = analyze(videos, "bad.mp4", "good.mp4", "dark.mp4", "absent.mp4", "--json")
    bad, good, dark, absent = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, result.stderr) == (1, "")
    assert [line["status"] for line in (bad, good, dark, absent)] == ["error", "locked", "no_lock", "error"]
    assert bad.keys() == good.keys() and bad["reason"].startswith("bad.mp4: ")
    assert (good["video"], good["frames"], dark["azimuth_deg"]) == ("good.mp4", FRAMES, None)


def test_text_uses_the_configured_names(videos):
    (videos / "named.yaml").write_text('directions: {"[110]": 0, "[1-10]": 90}')
    result = analyze(videos, "good.mp4", "--config", "named.yaml")
    assert result.returncode == 0 and result.stdout.startswith("good.mp4: locked")
    (line,) = [line for line in result.stdout.splitlines() if "On [1-10]" in line]
    assert float(line.split()[3]) == pytest.approx((270 - START_DEG) / RATE_DEG_S, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["dark.mp4"], 3, "no lock"),
        (["good.mp4", "--method", "paper"], 2, "--rpm"),
        (["good.mp4", "--rpm", "2"], 2, "--method paper"),
        (["good.mp4", "--fps", "nan"], 2, "--fps"),
        (["good.mp4", "--config", "absent.yaml"], 78, "absent.yaml"),
        (["good.mp4", "--model", "bad.mp4"], 1, "cannot load the model"),
        (["good.mp4", "--method", "paper", "--rpm", "1"], 3, "no lock"),
        (["good.mp4", "--method", "paper", "--rpm", "2.06"], 0, "ran at the measured"),
    ],
)
def test_exit_codes(videos, arguments, code, words):
    result = analyze(videos, *arguments)
    assert result.returncode == code and words in result.stdout + result.stderr


def test_videos_of_one_name_each_get_a_report(videos, tmp_path):
    odd = os.fsdecode(b"w$\\x$ \xe9")
    for folder, source in ("w1", "good.mp4"), (odd, "dark.mp4"):
        (tmp_path / folder).mkdir()
        shutil.copy(videos / source, tmp_path / folder / "turn.mp4")
    result = analyze(tmp_path, "w1/turn.mp4", f"{odd}/turn.mp4", "--report", "out", "--json")
    assert result.returncode == 3 and len(result.stdout.splitlines()) == 2
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"w1_turn.mp4.png", f"{odd}_turn.mp4.png"}


def test_a_report_that_cannot_be_written_does_not_cost_the_result(videos):
    result = analyze(videos, "good.mp4", "--json", "--report", "bad.mp4/reports")
    assert json.loads(result.stdout)["status"] == "locked"
    assert result.returncode == 1 and "no report" in result.stderr


def test_a_report_shows_the_very_frames_that_it_names(videos):
    clip = read_clip(videos / "good.mp4", Preparation())
    numbers = [150, 0, 31, 199]
    found = look_up(videos / "good.mp4", [(number, clip.times_s[number]) for number in numbers])
    np.testing.assert_array_equal([prepare(frame, Preparation()) for frame in found], clip.pictures[numbers])


@pytest.mark.parametrize("kind", ["turning", "ambiguous", "hexagonal", "at rest", "one frame"])
def test_every_outcome_has_a_report_even_after_the_file_has_gone(tmp_path, analyzer, kind):
    surface = {"ambiguous": "c2x2", "hexagonal": "hexagonal"}.get(kind, "2x1")
    pictures = {"at rest": frames()[:1] * 40, "one frame": frames()[:1]}.get(kind) or frames(surface)
    analysed = analyzer.analyze(written(tmp_path / "a.mp4", pictures))
    (tmp_path / "a.mp4").unlink()
    picture = cv2.imread(write_report(tmp_path, analysed.analysis, analysed, {"$\\nope$": 0, "[1-10]": 90}))
    assert picture.shape[1] == 1300 and (picture.max(axis=2) < 128).mean() > 0.03


def check(video, config_text, capsys):
    (video.parent / "rheedd.yaml").write_text(config_text)
    fine = check_video(video, load_config(video.parent / "rheedd.yaml"), video.with_suffix(".png"))
    assert cv2.imread(video.with_suffix(".png")) is not None
    lines = capsys.readouterr().out.splitlines()
    return fine, "\n".join(line for line in lines if line.startswith(("crop:", "orientation:"))), lines


@pytest.mark.parametrize("surface", ["2x1", "hexagonal"])
def test_check_leaves_a_good_camera_alone(tmp_path, capsys, surface):
    fine, pasted, lines = check(written(tmp_path / "a.mp4", frames(surface)), "", capsys)
    assert (fine, pasted) == (True, "")
    assert "no lock" not in lines[0] and "(found)" in lines[1]


@pytest.mark.parametrize(("surface", "quarters"), [("2x1", 1), ("2x1", 2), ("hexagonal", 3)])
def test_check_suggests_settings_that_work_when_pasted(tmp_path, capsys, surface, quarters):
    desktop = [
        np.rot90(np.pad(frame, ((120, 8), (240, 16)), constant_values=60), quarters)
        for frame in frames(surface)
    ]
    video = written(tmp_path / "a.mp4", desktop)
    assert check(video, "", capsys)[:2] == (True, "")
    fine, pasted, lines = check(video, "crop: {top: 0.23}\norientation: {turn_deg: 0}", capsys)
    assert not fine and f"turn_deg: {90 * quarters}" in pasted
    assert {1: "on the left", 2: "at the bottom", 3: "on the right"}[quarters] in lines[1]
    fine, _, lines = check(video, pasted, capsys)
    assert fine and "no lock" not in lines[0]


def test_check_exits_with_1_for_a_crop_that_misses_the_pattern(videos, tmp_path):
    (tmp_path / "bad.yaml").write_text("crop: {top: 0, bottom: 0.8}")
    command = [sys.executable, "-m", "rheedd", "check", videos / "good.mp4"]
    codes = [
        subprocess.run([*command, *more], cwd=tmp_path).returncode for more in ([], ["--config", "bad.yaml"])
    ]
    assert codes == [0, 1]
