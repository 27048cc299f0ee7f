"""Trains a model file from labels and a recipe. Its bound is measured on wafers kept out of training."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from rheedd.errors import InputError
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_check import axes_alike
from rheedd.label.label_file import PERIODS_DEG, Label, azimuths_deg
from rheedd.measure.model import Calibration, Model, ModelInfo
from rheedd.train.axis_ambiguity import bundled_model_is_ambiguous, confused_axes
from rheedd.train.calibration import calibrate
from rheedd.train.export import export
from rheedd.train.fast_recipe import FastTraining
from rheedd.train.loop import best_device
from rheedd.train.paper_recipes import train_paper
from rheedd.train.provenance import digest, record
from rheedd.train.recipe import Recipe
from rheedd.train.scoring import PER_FRAME, Score, predict, score
from rheedd.train.study_design import divide, wafers_of
from rheedd.view import Preparation

VALIDATION_WAFERS = 2
WAFERS_FOR_EACH_VALIDATED = 3  # so that few wafers still leave most for training
FIRST_STAGE_SHARE = 0.5
UNVALIDATED = Calibration(local_deg=1.5, bias_deg=0.5)

OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class Trained:
    info: ModelInfo
    validation: list[Score]  # empty from a single wafer
    alike_axes: int  # with 2, a model for a period of 180° answers only modulo 90°
    seconds: float
    device: str


def train_model(
    labels: Sequence[Label],
    recipe: Recipe,
    output: Path,
    *,
    checkpoints: Path | None = None,
    progress: OnProgress = lambda fraction: None,
) -> Trained:
    """Writes `output` whole, or not at all. A paper recipe resumes from its file in `checkpoints`."""
    started = time.monotonic()
    wafers = len(wafers_of(labels))
    held_out = min(VALIDATION_WAFERS, max(1, wafers // WAFERS_FOR_EACH_VALIDATED), wafers - 1)
    validation, training = divide(labels, held_out, [recipe.seed])
    checkpoint = (checkpoints or output.parent) / f".{recipe.name}-{digest(recipe, labels)}.checkpoint"
    alike = axes_alike(labels, Preparation().framed(recipe.framing), recipe.fps)
    network: nn.Module
    if recipe.name == "fast":
        network, info, scores, alike_axes = _train_fast(training, validation, recipe, alike, progress)
    elif alike:
        half_deg = labels[0].period_deg / 2
        shorter = f"--period {half_deg:g}, or " if half_deg in PERIODS_DEG else ""
        raise InputError(
            f"axes {half_deg:g}° apart look alike here, and {recipe.name} would guess between them: "
            f"use {shorter}the fast recipe"
        )
    else:
        network, info, earlier_s = train_paper(training, validation, recipe, checkpoint, progress)
        started -= earlier_s
        info, scores = _validated(network, info, validation, recipe)
        alike_axes = 1
    provenance = {
        "rheedd": version("rheedd"),
        "torch": torch.__version__,
        "recipe": recipe.name,
        "settings": recipe.model_dump(mode="json"),
        "alike_axes": alike_axes,
        "validation": [row.model_dump(exclude={"video", *PER_FRAME}) for row in scores],
    }
    info = info.model_copy(update={"provenance": provenance | record(labels) | info.provenance})
    _export(network, info, output, labels[0], recipe)
    checkpoint.unlink(missing_ok=True)
    return Trained(info, scores, alike_axes, time.monotonic() - started, _device_name())


def _train_fast(
    training: list[Label], validation: list[Label], recipe: Recipe, alike: bool, progress: OnProgress
) -> tuple[nn.Module, ModelInfo, list[Score], int]:
    labels = training + validation
    run = FastTraining(labels, recipe)
    doubted = bundled_model_is_ambiguous(labels, recipe)  # only locks on held-out wafers can overrule this
    alike_axes = 2 if alike or (doubted and not validation) else 1
    share = FIRST_STAGE_SHARE if validation else 1.0
    run.fit(training, share, alike_axes, lambda done: progress(share * done))
    info, scores = _validated(run.network, run.info, validation, recipe)
    if validation:
        unproven = doubted and any(row.status != "locked" for row in scores)
        alike_axes = max(alike_axes, confused_axes(scores), 2 if unproven else 1)
        run.fit(labels, 1 - share, alike_axes, lambda done: progress(share + (1 - share) * done))
    return run.network, info, scores, alike_axes


def _validated(
    network: nn.Module, info: ModelInfo, labels: Sequence[Label], recipe: Recipe
) -> tuple[ModelInfo, list[Score]]:
    """Exports the network and measures that file. Returns `info` with its calibration, and the scores."""
    if not labels:
        return info.model_copy(update={"calibration": UNVALIDATED}), []
    with tempfile.TemporaryDirectory() as scratch:
        _export(network, info, Path(scratch, "model.onnx"), labels[0], recipe)
        model = Model(Path(scratch, "model.onnx"))
    runs = []
    for label in labels:
        clip, probabilities = predict(model, label, recipe.preparation, recipe.fps)
        runs.append((azimuths_deg(label, clip) - label.plane_deg, probabilities))
    model.info = info.model_copy(update={"calibration": calibrate(runs, info.period_deg)})
    return model.info, [
        score(model, label, cached_clip(label.video, recipe.preparation, recipe.fps), probabilities)
        for label, (_, probabilities) in zip(labels, runs, strict=True)
    ]


def _export(network: nn.Module, info: ModelInfo, path: Path, example: Label, recipe: Recipe) -> None:
    export(network, info, path, cached_clip(example.video, recipe.preparation, recipe.fps).pictures)


def _device_name() -> str:
    if best_device().type == "cuda":
        return torch.cuda.get_device_name()
    return f"{torch.get_num_threads()} CPU threads"
