"""`rheedd train` and `rheedd evaluate`, on a small simulated lab."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from rheedd.cli.train import _warnings
from rheedd.errors import InputError
from rheedd.frames.writer import write_video
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, write_labels
from rheedd.measure.model import Model, ModelInfo
from rheedd.paper.recording import analyze_clip_paper
from rheedd.sim.unfamiliar import unfamiliar_picture
from rheedd.train.dataset import gather
from rheedd.train.imagenet import load_imagenet
from rheedd.train.paper_recipes import pixel_statistics, plan_for
from rheedd.train.recipe import Recipe
from rheedd.train.resnet import SMALL, ResNet
from rheedd.train.scoring import score_video
from rheedd.train.training import Trained, train_model
from tests.train.labs import make_lab, make_wafer
from tests.train.schedules import learning_rates

# A None in `sys.modules` would not do: scipy takes that to mean that the package is there.
HIDE = """
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == {!r} else find_spec(name, *rest)
"""


def rheedd(*arguments, without=None):
    hide = HIDE.format(without) if without else ""
    command = [sys.executable, "-c", f"{hide}from rheedd.cli.main import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    return folder, make_lab(folder, 4)


@pytest.fixture(scope="module")
def trained(lab):
    """From an operator's spreadsheet, in which the last row has the wrong direction."""
    folder, labels = lab
    rows = [f"w{n}\\2x1.mp4;w{n};{row.zero_frame};{row.rpm},0" for n, row in enumerate(labels[:2])]
    rows.append(f"w2\\2x1.mp4;w2;{labels[2].zero_frame + 7};{-labels[2].rpm},0")
    (folder / "own.csv").write_text("\r\n".join(["video;wafer;zero_frame;rpm", *rows]), "utf-8-sig")
    model = folder / "new" / "model.onnx"
    return model, rheedd(
        "train", folder / "own.csv", "-o", model, "--steps", 40, "--batch-size", 32, "--json"
    )


def test_training_validates_on_a_held_out_wafer_and_reports_the_bad_row(trained):
    model, done = trained
    assert done.returncode == 0, done.stderr
    assert "line 4" in done.stderr and "line 2" not in done.stderr
    result = json.loads(done.stdout)
    assert [row["status"] for row in result["validation"]] == ["locked"]
    assert result["warnings"] == []
    assert Model(model).info.calibration.model_dump() == result["calibration"]
    assert [path.name for path in model.parent.iterdir()] == ["model.onnx"]


def test_evaluation_needs_no_torch_and_leaves_out_wafers_that_were_seen(lab, trained, tmp_path):
    _, labels = lab
    renamed = shutil.copy(labels[1].video, tmp_path / "other.mp4")
    rows = [labels[0], Label(renamed, "alias", labels[1].zero_frame, labels[1].rpm), labels[3]]
    write_labels(tmp_path / "labels.csv", rows)
    options = ("--model", trained[0], "--json", "--plot", tmp_path / "errors.png")
    done = rheedd("evaluate", tmp_path / "labels.csv", *options, without="torch")
    result = json.loads(done.stdout)
    assert result["wafers_left_out"] == ["alias", "w0"]
    assert [(row["wafer"], row["status"]) for row in result["scores"]] == [("w3", "locked")]
    assert result["worst_error_deg"] < 0.7  # a frame is 1° at this speed
    assert (tmp_path / "errors.png").stat().st_size > 10_000


def test_evaluating_on_the_training_wafers_is_refused(lab, trained, tmp_path):
    write_labels(tmp_path / "labels.csv", lab[1][:2])
    done = rheedd("evaluate", tmp_path / "labels.csv", "--model", trained[0])
    assert (done.returncode, done.stdout) == (1, f"Model: {trained[0]}\n")
    assert "trained on every one" in done.stderr


def test_a_new_wafer_with_an_old_name_is_measured(lab, trained, tmp_path):
    write_labels(tmp_path / "labels.csv", [replace(lab[1][3], wafer="w0")])
    done = rheedd("evaluate", tmp_path / "labels.csv", "--model", trained[0], "--json")
    result = json.loads(done.stdout)
    assert (result["videos"], result["wafers_left_out"], result["lines_off_symmetry"]) == (1, [], [])
    assert "wafers named w0" in done.stderr


def test_evaluation_names_its_model_and_scores_the_labels_as_given(lab, tmp_path):
    label = lab[1][0]
    write_labels(tmp_path / "labels.csv", [replace(label, zero_frame=label.zero_frame + 3)])
    done = rheedd("evaluate", tmp_path / "labels.csv")
    assert done.stdout.startswith("Model: the bundled one") and "line 2" in done.stderr
    assert "; 0% are within 0.5°" in done.stdout and "1 of the labels disagree" in done.stdout
    assert float(done.stdout.split("worst ")[1].split("°")[0]) == pytest.approx(3, abs=0.7)


def test_one_wafer_trains_and_says_what_was_not_validated(lab, tmp_path):
    write_labels(tmp_path / "labels.csv", lab[1][:1])
    done = rheedd(
        "train", tmp_path / "labels.csv", "-o", tmp_path / "m.onnx", "--steps", 4, "--batch-size", 8
    )
    assert done.returncode == 0, done.stderr
    assert "not validated" in done.stdout


def test_the_labels_choose_the_zero(lab, tmp_path):
    def on_other_axis(label):
        return Label(label.video, label.wafer, label.zero_frame + 90, label.rpm)

    recipe = Recipe(steps=10, batch_size=32)
    train_model([on_other_axis(lab[1][0])], recipe, tmp_path / "model.onnx")
    score = score_video(Model(tmp_path / "model.onnx"), on_other_axis(lab[1][3]), recipe.preparation, 18)
    assert score.status == "locked" and abs(score.error_deg) < 1


@pytest.mark.parametrize(("zero_deg", "options"), [(45, []), (20, []), (118, ["--trust-labels"])])
def test_zero_need_not_lie_on_a_mirror_plane(lab, tmp_path, zero_deg, options):
    def moved(label):  # a frame is 1°
        return replace(label, zero_frame=label.zero_frame + np.sign(label.rpm) * zero_deg + 180)

    write_labels(tmp_path / "labels.csv", map(moved, lab[1][:2]))
    options = ["-o", tmp_path / "m.onnx", "--steps", 10, "--batch-size", 32, "--json", *options]
    done = rheedd("train", tmp_path / "labels.csv", *options)
    assert done.returncode == 0 and "line" not in done.stderr.replace(str(tmp_path), ""), done.stderr
    result = json.loads(done.stdout)
    assert result["warnings"] == [] and abs(result["validation"][0]["error_deg"]) < 1
    model, label = Model(tmp_path / "m.onnx"), moved(lab[1][3])
    score = score_video(model, label, model.preparation(), 18)
    assert score.status == "locked"
    assert max(abs(score.error_deg), abs(score.intercept_error_deg), score.bare_mae_deg / 2) < 1


def test_no_warning_advises_a_period_that_does_not_exist():
    for axes, advised in (2, True), (4, False), (6, False):
        assert ("--period" in _warnings(Trained(ModelInfo(), [], axes, 0, "CPU"))[-1]) == advised


def test_the_same_seed_gives_the_same_model(lab, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        train_model(lab[1][:1], Recipe(steps=2, batch_size=8, seed=seed), tmp_path / f"{name}.onnx")
    pictures = cached_clip(lab[1][3].video, Recipe().preparation).pictures[:3]
    a, b, c = (Model(tmp_path / f"{name}.onnx").probabilities(pictures) for name in "abc")
    assert np.allclose(a, b, atol=1e-3) and not np.allclose(a, c, atol=1e-3)


def test_a_hexagonal_surface_is_learned_and_other_pictures_are_refused(lab, tmp_path):
    labels, recipe = make_lab(tmp_path, 2, "hexagonal"), Recipe(steps=250, batch_size=32)
    assert (
        score_video(Model(), labels[1], recipe.preparation, 18).bare_mae_deg > 5
    )  # its network does not know it
    train_model(labels[:1], recipe, tmp_path / "model.onnx")
    model = Model(tmp_path / "model.onnx")
    score = score_video(model, labels[1], recipe.preparation, 18)
    assert (score.status, score.period_deg) == ("locked", 60) and abs(score.error_deg) < 0.7
    assert score_video(model, lab[1][0], recipe.preparation, 18).status == "no_lock"
    rng = np.random.default_rng(0)
    pictures = np.stack([unfamiliar_picture(rng, 128, 72) for _ in range(40)]) * np.uint16(257)
    assert np.median(model.probabilities(pictures).max(axis=1)) < 0.02


def test_axes_that_look_alike_give_ambiguous(tmp_path):
    rows = [make_wafer(tmp_path, number, "c2x2") for number in (0, 2)]
    first, second = (Label(row.video, row.wafer, row.zero_frame, row.rpm, 180) for row in rows)
    recipe = Recipe(steps=60, batch_size=32)
    assert train_model([first], recipe, tmp_path / "model.onnx").alike_axes == 2
    assert score_video(Model(tmp_path / "model.onnx"), second, recipe.preparation, 18).status == "ambiguous"
    with pytest.raises(InputError, match="--period 90"):
        train_model([second], Recipe(name="paper-2d", weights="none"), tmp_path / "paper.onnx")


def ramp(path):
    """A task that a few steps can learn: the picture brightens with the azimuth, over a period of 60°."""
    columns = np.tile(np.arange(64), (64, 1))

    def picture(step):  # the streaks' spacing tells 0° from 30°
        return (30 + 10 * step + 10 * np.cos(columns * (0.5 + abs(step - 10) / 20))).astype(np.uint8)

    write_video(path, ((number / 18, picture(number % 20)) for number in range(65)))
    return Label(path, path.stem, 0, 9, 60)


@pytest.mark.parametrize(("name", "frames", "epochs"), [("paper-2d", 1, 6), ("paper-3d", 2, 3)])
def test_a_paper_recipe_learns_and_its_model_runs(tmp_path, name, frames, epochs):
    labels = [ramp(tmp_path / f"w{number}.mp4") for number in range(2)]
    recipe = Recipe(name=name, size=(32, 32), weights="none", epochs=epochs, batch_size=8, clip_frames=2)
    trained = train_model(labels, recipe, tmp_path / "model.onnx")
    best_mae_deg = min(trained.info.provenance["validation_mae_deg"])
    assert trained.info.provenance["training_mse"][-1] < 150  # a constant answer has 300
    assert best_mae_deg < 14  # and 15
    assert trained.validation[0].bare_mae_deg == pytest.approx(best_mae_deg, abs=0.5)
    model = Model(tmp_path / "model.onnx")
    assert (model.info.head, model.info.clip_frames) == ("scalar", frames)
    analysis, _ = analyze_clip_paper(cached_clip(labels[0].video, model.preparation()), model, "video", 9)
    assert analysis.status != "locked"  # so little training is far from 1°, and the bound must know


def test_the_papers_schedules():
    flat, deep = (plan_for(Recipe(name=name), frames=6400) for name in ("paper-2d", "paper-3d"))
    assert (flat.steps, flat.round_steps, flat.warmup_steps) == (15_000, 100, 500)
    assert (flat.learning_rate, flat.weight_decay, deep.weight_decay) == (1e-3, 1e-4, 1e-5)
    rates = np.take(learning_rates(deep), [0, 4999, 5000, 14_999]).tolist()
    assert rates == pytest.approx([2e-3, 1e-7, 2e-3, 1e-7], rel=0.01)


def test_clips_play_either_way_and_stay_inside_their_video(lab):
    frames = gather(lab[1][:2], Recipe(name="paper-3d"), lambda clip, azimuths_deg: np.arange(10))
    device = frames.pictures.device
    at, strides = torch.tensor([7, 7, 11], device=device), torch.tensor([[2], [-1], [1]], device=device)
    expected = [[1, 3, 5, 7], [9, 9, 8, 7], [10, 10, 10, 11]]
    assert torch.equal(frames.clips(at, 4, strides), frames.pictures[torch.tensor(expected)].float())
    pixels = frames.pictures.double()
    assert pixel_statistics(frames.pictures) == pytest.approx(
        (pixels.mean().item(), pixels.std().item()), 1e-4
    )


def test_imagenet_filters_are_summed_over_colours(tmp_path):
    weights = ResNet(SMALL, 1000).state_dict() | {"conv1.weight": torch.ones(16, 3, 5, 5)}
    save_file(weights, tmp_path / "weights.safetensors")
    network = ResNet(SMALL, 1)
    load_imagenet(network, str(tmp_path / "weights.safetensors"))
    assert torch.equal(network.conv1.weight, torch.full((16, 1, 5, 5), 3.0))
    assert torch.equal(network.layer4[1].conv2.weight, weights["layer4.1.conv2.weight"])
    with pytest.raises(InputError, match="--weights"):
        load_imagenet(network, str(tmp_path / "missing.safetensors"))


@pytest.mark.parametrize("arguments", [["train"], ["evaluate", "--recipe", "fast"]])
def test_without_the_extra_the_message_says_what_to_install(lab, arguments):
    done = rheedd(*arguments, lab[0] / "labels.csv", without="torch")
    assert done.returncode == 1
    assert "pip install" in done.stderr and ".[train]" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "-o", "labels.csv"],
        ["train", "--size", "9x9"],
        ["train", "--clip-frames", "3"],
        ["train", "--period", "45"],
        ["evaluate", "--repeats", "3"],
        ["evaluate", "--recipe", "fast", "--trust-labels", "--splits", "15/5"],
    ],
)
def test_options_that_cannot_work_are_usage_errors(lab, arguments):
    done = rheedd(*arguments, lab[0] / "labels.csv")
    assert done.returncode == 2 and arguments[-2].lstrip("-") in done.stderr
