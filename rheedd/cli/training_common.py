"""The options, label checks and tables that `label`, `train` and `evaluate` share."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rheedd.cli.options import progress_bar
from rheedd.cli.terminal import note, print_table
from rheedd.errors import InputError, RheeddError

if TYPE_CHECKING:
    from rheedd.config import Config
    from rheedd.label.label_check import LabelCheck
    from rheedd.label.label_file import Label
    from rheedd.train.recipe import Recipe
    from rheedd.train.scoring import Score
    from rheedd.view import Preparation

PLANE_VIDEOS = 6  # enough to find the mirror plane of labels that are trusted
RECIPE_OPTIONS = ("seed", "epochs", "steps", "batch_size", "weights", "clip_frames", "clip_stride")
EXTRAS = {"train": ("torch", "onnx", "safetensors", "huggingface_hub"), "dask": ("distributed",)}


class RecipeName(StrEnum):
    fast = "fast"
    paper_2d = "paper-2d"
    paper_3d = "paper-3d"


LabelFile = Annotated[Path, typer.Argument(metavar="LABELS", help="From `rheedd label`, or a spreadsheet.")]
Period = Annotated[int | None, typer.Option(metavar="DEG", help="60, 90, 120 or 180 [as in the labels].")]
Trust = Annotated[bool, typer.Option("--trust-labels", help="Do not check the labels against symmetry.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Of the splits and of training.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="Passes over the frames [150 for the paper's].")]
Steps = Annotated[int | None, typer.Option(min=2, help="Batches in all, instead of --epochs.")]
BatchSize = Annotated[int, typer.Option(min=8, max=4096, help="Frames or clips in a batch.")]
Weights = Annotated[
    str | None,
    typer.Option(
        help="Where to start, or `none`. fast: an .onnx model [the bundled one]. "
        "paper-2d: a .safetensors file or a Hugging Face name [timm/resnet50.tv2_in1k]."
    ),
]
ClipFrames = Annotated[int | None, typer.Option(min=2, max=32, help="paper-3d: frames in a clip [4].")]
ClipStride = Annotated[int | None, typer.Option(min=1, max=32, help="paper-3d: from frame to frame [1].")]
SIZE_HELP = "Of the network's input [128x72; 96x56 for the paper's]."


def require(extra: str) -> None:
    if missing := [name for name in EXTRAS[extra] if find_spec(name) is None]:
        raise RheeddError(
            f"this needs the `{extra}` extra ({', '.join(missing)} not found). "
            f"In rheedd's source folder, run: {sys.executable} -m pip install -c constraints.txt '.[{extra}]'"
        )


def configuration(config_file: Path | None, fps: float | None) -> "Config":
    from rheedd.config import load_config

    config = load_config(config_file)
    return config.model_copy(update={"fps": fps or config.fps})


def make_recipe(name: RecipeName, config: "Config", size: str | None, options: Mapping[str, Any]) -> "Recipe":
    """`options` are all those of the command. One that is None leaves the recipe's default."""
    from rheedd.train.recipe import FROM_SCRATCH, Recipe

    settings = {key: options[key] for key in RECIPE_OPTIONS}
    settings |= {
        "name": name.value,
        "crop": config.crop,
        "orientation": config.orientation,
        "fps": config.fps,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    if name is not RecipeName.paper_3d and given.keys() & {"clip_frames", "clip_stride"}:
        raise typer.BadParameter("only paper-3d has clips", param_hint="--clip-frames, --clip-stride")
    if name is RecipeName.paper_3d and given.get("weights", FROM_SCRATCH) != FROM_SCRATCH:
        raise typer.BadParameter("paper-3d always starts from scratch", param_hint="--weights")
    if given.keys() >= {"epochs", "steps"}:
        raise typer.BadParameter("give one of them", param_hint="--epochs, --steps")
    if size:
        sides = [int(side) for side in re.findall(r"[0-9]{1,4}", size)]
        if not re.fullmatch(r"[0-9]{2,3}[x×][0-9]{2,3}", size) or min(sides) < 32 or max(sides) > 512:
            raise typer.BadParameter("should look like 112x64, with sides of 32 to 512", param_hint="--size")
        given["size"] = sides
    return Recipe.model_validate(given)


def framed(recipe: "Recipe", config: "Config", labels: Sequence["Label"]) -> "Recipe":
    """Gives the `fast` recipe the framing of the lab's camera. The paper's recipes keep the paper's crop."""
    from rheedd.label.framing import lab_framing

    if recipe.name != "fast":
        return recipe
    framing = lab_framing([label.video for label in labels], config)
    return recipe.model_copy(
        update={key: getattr(framing, key) for key in ("crop", "orientation", "palette")}
    )


def labels_of(path: Path, period_deg: int | None) -> list["Label"]:
    from rheedd.label.label_file import PERIODS_DEG, read_labels

    if period_deg not in (None, *PERIODS_DEG):
        raise typer.BadParameter(f"must be one of {PERIODS_DEG}", param_hint="--period")
    if not (labels := read_labels(path)):
        raise InputError(f"{path}: no row has a label; `rheedd label` says why it left each one empty")
    return [replace(label, period_deg=float(period_deg or label.period_deg)) for label in labels]


def for_training(path: Path, labels: Sequence["Label"], recipe: "Recipe", *, trusted: bool) -> list["Label"]:
    """Sets `plane_deg`. Unless the labels are trusted, rows that disagree are corrected or left out."""
    if trusted:
        checks = _check(labels[:: 1 + len(labels) // PLANE_VIDEOS], recipe.preparation, recipe.fps)
        kept = [replace(label, plane_deg=checks[0].label.plane_deg) for label in labels]
    else:
        kept = []
        for check in _check(labels, recipe.preparation, recipe.fps):
            label = check.corrected if check.problem else check.label
            action = "left out" if not label else "used as it is" if label == check.label else "corrected"
            _report(path, check, action)
            kept += [label] if label else []
    if not kept:
        raise InputError(f"{path}: no row agrees with its video; make labels with `rheedd label`")
    if kept[0].plane_deg:
        note(f"{path}: a mirror plane lies at {kept[0].plane_deg:.2f}°; the model keeps the labels' own zero")
    return kept


def disagreeing(path: Path, labels: Sequence["Label"], preparation: "Preparation", fps: float) -> list[int]:
    """The lines that disagree with their video. Correcting them would flatter the scores, so none is."""
    checks = _check(labels, preparation, fps)
    for check in checks:
        _report(path, check, "scored as it is")
    return [check.label.line for check in checks if check.problem and check.corrected != check.label]


def _check(labels: Sequence["Label"], preparation: "Preparation", fps: float) -> list["LabelCheck"]:
    from rheedd.label.label_check import check_labels
    from rheedd.view import Preparation

    usual = Preparation(
        crop=preparation.crop, orientation=preparation.orientation, palette=preparation.palette
    )
    with progress_bar("Checking the labels") as progress:
        return check_labels(labels, usual, fps, progress)


def _report(path: Path, check: "LabelCheck", action: str) -> None:
    if check.problem:
        note(f"{path}, line {check.label.line} ({check.label.video}): {check.problem}; {action}")


def degrees(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}.2f}°"


def print_scores(scores: Sequence["Score"]) -> None:
    header = ("wafer", "video", "status", "error", "bound", "bare MAE", "paper's intercept")
    rows = [
        (
            *(row.wafer, Path(row.video).name, row.status),
            *(degrees(row.error_deg, "+"), degrees(row.uncertainty_deg)),
            *(degrees(row.bare_mae_deg), degrees(row.intercept_error_deg, "+")),
        )
        for row in scores
    ]
    print_table(header, rows)
