"""`rheedd label` on simulated videos, and the check of an operator's labels."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.frames.writer import write_video
from rheedd.label.label_check import axes_alike, check_labels
from rheedd.label.label_file import Label, Unlabelled, azimuths_deg, read_labels
from rheedd.label.labelling import label_videos
from rheedd.label.measured_video import LabelSettings, group_by_axes, measure_video
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene, random_scene, random_wafer
from rheedd.sim.video import grabbed_frames, simulate_video
from rheedd.view import Preparation

FPS = 18
WITHIN_DEG = 0.5  # half a frame at these speeds


def record(
    video, number, surface="2x1", *, seconds=22.5, warp=lambda time_s: time_s, view=lambda frame: frame
):
    """A turn and a bit at about 3 rpm, with its true label."""
    scene = clear_scene(1, surface, number)
    label = Label(
        video, video.parent.name, 40 + 13 * number, (3 + 0.04 * number) * (-1) ** number, line=number + 2
    )
    frames = grabbed_frames(
        Camera(scene, 160, 150),
        lambda at_s: 6 * label.rpm * (warp(at_s) - label.zero_frame / FPS),
        seconds,
        seed=number,
    )
    video.parent.mkdir(parents=True, exist_ok=True)
    write_video(video, ((time_s, np.ascontiguousarray(view(frame))) for time_s, frame in frames), crf=18)
    return replace(label, period_deg=scene.wafer.surface.period_deg)


def offsets_deg(label, truth):
    clip = LabelSettings().clip(label.video)
    return wrap(azimuths_deg(label, clip) - azimuths_deg(truth, clip), label.period_deg)


def assert_right(labels, truths, zero_deg=0):
    assert [label.video.resolve() for label in labels] == [truth.video.resolve() for truth in truths]
    for label, truth in zip(labels, truths, strict=True):
        assert np.abs(wrap(offsets_deg(label, truth) + zero_deg, label.period_deg)).max() < WITHIN_DEG


def label_all(truths, **options):
    folder = truths[0].video.parent.parent
    names = [str(truth.video.relative_to(folder)) for truth in truths]
    period_deg = options.pop("period_deg", truths[0].period_deg)
    return label_videos(
        folder,
        names,
        LabelSettings(period_deg=period_deg, use_network=options.pop("use_network", True)),
        **options,
    )


def rheedd(*arguments):
    command = [sys.executable, "-m", "rheedd", "label", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    return [record(folder / f"w{number}" / "turn.mp4", number) for number in range(3)]


def test_one_rough_pick_labels_every_wafer_and_a_bad_video_is_left_empty(lab, tmp_path):
    folder = shutil.copytree(lab[0].video.parents[1], tmp_path / "videos")
    (folder / "w0" / "broken $x$.MP4").write_bytes(b"not a video")
    shutil.copy(lab[2].video, folder / "w2" / "caf\udce9.mp4")
    record(folder / "w1" / "parked.mp4", 1, seconds=4, warp=lambda time_s: 0)
    done = rheedd(folder, "--zero", "w0/turn.mp4:46", "-o", tmp_path / "labels.csv")
    assert done.returncode == 0, done.stderr
    labels = read_labels(tmp_path / "labels.csv")
    assert_right(labels, [replace(truth, video=folder / truth.wafer / "turn.mp4") for truth in lab])
    assert [label.wafer for label in labels] == ["w0", "w1", "w2"]
    with (tmp_path / "labels.csv").open() as file:
        empty = {
            row["video"]: row["reason"] for row in csv.DictReader(file) if not row["zero_frame"] + row["rpm"]
        }
    assert empty.keys() == {"videos/w0/broken $x$.MP4", "videos/w1/parked.mp4", "videos/w2/caf\\xe9.mp4"}
    assert "not turning" in empty["videos/w1/parked.mp4"] and "not turning" in done.stdout
    assert cv2.imread(str(tmp_path / "labels-sheet.png")).std() > 20


def test_the_bundled_model_names_the_axis_and_earlier_labels_are_kept(lab, tmp_path):
    output = tmp_path / "labels.csv"
    output.write_text("my own work")
    done = rheedd(lab[0].video.parents[1], "-o", output)
    assert "bundled model" in done.stdout and "labels.1.csv" in done.stderr
    assert_right(read_labels(output), lab)
    rheedd(lab[0].video.parents[1], "-o", output)  # the same labels again need no copy
    assert [path.read_text() for path in tmp_path.glob("labels.?.csv")] == ["my own work"]


def test_without_a_model_or_a_pick_one_mirror_plane_is_proposed_for_all(lab):
    labelling = label_all(lab, use_network=False)
    assert "Proposed as zero: the axis at w0/turn.mp4:" in labelling.notes[0]
    assert_right(labelling.rows, lab, zero_deg=90 * round(offsets_deg(labelling.rows[0], lab[0])[0] / 90))


@pytest.mark.parametrize(("axis_deg", "warned"), [(90, False), (45, True)])
def test_a_pick_may_name_any_axis(lab, axis_deg, warned):
    labelling = label_all(lab, picks={lab[0].video: lab[0].zero_frame + axis_deg - 8})
    assert_right(labelling.rows, lab, zero_deg=axis_deg)
    assert any("not a true mirror plane" in note for note in labelling.notes) == warned


def test_picks_that_name_different_axes_label_nothing(lab):
    labelling = label_all(lab, picks={lab[0].video: lab[0].zero_frame, lab[1].video: lab[1].zero_frame + 90})
    assert all("different axes" in row.reason for row in labelling.rows)


@pytest.mark.parametrize(("surface", "axis_deg"), [("hexagonal", 0), ("c2x2", 0), ("111", 0)])
def test_other_periods(tmp_path, surface, axis_deg):
    truths = [record(tmp_path / f"w{number}" / "turn.mp4", number, surface) for number in (0, 2)]
    # On (111), azimuths 60° apart differ so little that each wafer needs its own pick.
    picked = truths if surface == "111" else truths[:1]
    labelling = label_all(truths, picks={truth.video: truth.zero_frame + axis_deg + 4 for truth in picked})
    assert_right(labelling.rows, truths, zero_deg=axis_deg)
    if surface == "hexagonal":
        assert "--period should be 60 or 120" in label_all(truths[:1], period_deg=180).rows[0].reason
    if surface == "c2x2":
        assert axes_alike([replace(truth, period_deg=180) for truth in truths], Preparation())
        assert not axes_alike(truths, Preparation())


def test_a_short_video_is_checked_by_its_rough_speed(tmp_path):
    truth = record(tmp_path / "w0" / "short.mp4", 0, seconds=16)
    assert_right(label_all([truth]).rows, [truth])
    assert "not at about 2.3" in label_all([truth], rough_rpm=2.3).rows[0].reason
    labelling = label_all([truth], rough_rpm=2.8, picks={truth.video: 44})
    assert np.abs(offsets_deg(labelling.rows[0], truth)).max() < labelling.bounds_deg[truth.video] < 1


@pytest.mark.parametrize(
    "warp",
    [
        lambda at_s: max(at_s, 1.5),
        lambda at_s: min(at_s, 10 + (at_s - 10) * 0.8),
        lambda at_s: min(at_s, 48 - at_s),
    ],
    ids=["parked start", "slows down", "turns back"],
)
def test_unsteady_rotation_is_never_labelled(tmp_path, warp):
    truth = record(tmp_path / "w0" / "turn.mp4", 0, seconds=27, warp=warp)
    assert isinstance(label_all([truth], rough_rpm=3).rows[0], Unlabelled)


def test_the_configuration_turns_the_picture_upright(tmp_path):
    truth = record(tmp_path / "videos" / "w0" / "turn.mp4", 0, view=np.rot90)
    (tmp_path / "rheedd.yaml").write_text("orientation: {turn_deg: 90}")
    options = ["--config", tmp_path / "rheedd.yaml", "--zero", "turn.mp4:40", "-o", tmp_path / "labels.csv"]
    assert rheedd(tmp_path / "videos", *options).returncode == 0
    assert_right(read_labels(tmp_path / "labels.csv"), [truth])


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--period", "45"], 2, "--period"),
        (["--zero", "w0/turn.mp4"], 2, "should look like"),
        (["--zero", "other.mp4:3"], 1, "not one of the videos"),
        (["--zero", "w0/turn.mp4:9999"], 1, "has only 405 frames"),
    ],
)
def test_a_bad_option_is_named_and_writes_nothing(lab, tmp_path, options, code, cause):
    done = rheedd(lab[0].video.parents[1], "-o", tmp_path / "labels.csv", *options)
    assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert not list(tmp_path.iterdir())


def test_too_few_stills_are_told_the_limit(tmp_path):
    (tmp_path / "w0").mkdir()
    for number in range(9):
        cv2.imwrite(tmp_path / "w0" / f"{number}.png", np.zeros((32, 32), np.uint8))
    done = rheedd(tmp_path, "-o", tmp_path / "labels.csv")
    assert done.returncode == 1 and "at least 10 numbered stills" in done.stderr


def test_true_labels_pass_the_check(lab):
    assert [verdict.problem for verdict in check_labels(lab, Preparation())] == [None] * 3
    assert not axes_alike(lab, Preparation())


@pytest.mark.parametrize(
    ("late_frames", "speed", "cause", "corrected"),
    [
        (3, 1, "° off", True),
        (0, 0.97, "° off", True),
        (0, -1, "the other way", False),
        (20, 1, "from the nearest axis", False),
        (89, 1, "another axis, 90° from that of line 2", False),
    ],
)
def test_the_check_reports_the_row_that_disagrees(lab, late_frames, speed, cause, corrected):
    wrong = replace(lab[1], zero_frame=lab[1].zero_frame + late_frames, rpm=lab[1].rpm * speed)
    first, verdict, last = check_labels([lab[0], wrong, lab[2]], Preparation())
    assert (first.problem, last.problem) == (None, None)
    assert cause in verdict.problem
    if corrected:
        assert_right([verdict.corrected], [lab[1]])
    else:
        assert verdict.corrected is None


@pytest.mark.parametrize("number", range(2))
def test_the_proposed_zero_of_a_hexagonal_surface_has_the_closest_streaks(tmp_path, number):
    truth = record(tmp_path / "w0" / "turn.mp4", number, "hexagonal")
    assert_right(label_all([truth]).rows, [truth])


def test_one_pick_labels_every_wafer_of_a_murky_chamber_with_offcut(tmp_path):
    scene, truths = random_scene(35), []  # its half-order streaks barely rise above the noise
    for number in range(3):
        other = random_wafer(3500 + number)
        own = ("seed", "offcut_direction_deg", "wobble_direction_deg", "holder_deg", "flake_deg")
        wafer = replace(scene.wafer, offcut_deg=0.5, **{name: getattr(other, name) for name in own})
        video = tmp_path / f"w{number}" / "turn.mp4"
        video.parent.mkdir()
        truth = Label(video, f"w{number}", 40 + 13 * number, (3 + 0.04 * number) * (-1) ** number)
        line = np.polynomial.Polynomial([-6 * truth.rpm * truth.zero_frame / FPS, 6 * truth.rpm])
        simulate_video(video, replace(scene, wafer=wafer), line, 22.5, width=192, height=180)
        truths.append(truth)
    assert_right(label_all(truths, picks={truths[0].video: 44}).rows, truths)

    # The videos match one another even if the estimator can name the zero of none.
    measured = [measure_video(truth.video, LabelSettings()) for truth in truths]
    unnamed = [replace(each, rotation=replace(each.rotation, zero_is_known=False)) for each in measured]
    (group,) = group_by_axes(unnamed)
    zeros = [
        each.rotation.nearest_axis(truth.zero_frame / FPS)[0]
        for each, truth in zip(unnamed, truths, strict=True)
    ]
    assert len(set(map(group.steps_to, unnamed, zeros))) == 1 and not group.halves_alike
