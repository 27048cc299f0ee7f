"""`rheedd train` trains a lab's own model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli import training_common as common
from rheedd.cli.options import AsJson, ConfigFile, Fps, progress_bar
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.training_common import RecipeName

if TYPE_CHECKING:
    from rheedd.train.training import Trained


def train(
    context: typer.Context,
    label_file: common.LabelFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path("model.onnx"),
    recipe: Annotated[RecipeName, typer.Option(help="`fast` takes minutes on a CPU.")] = RecipeName.fast,
    config_file: ConfigFile = None,
    period: common.Period = None,
    fps: Fps = None,
    trust_labels: common.Trust = False,
    seed: common.Seed = 0,
    epochs: common.Epochs = None,
    steps: common.Steps = None,
    batch_size: common.BatchSize = 64,
    size: Annotated[str | None, typer.Option(metavar="WxH", help=common.SIZE_HELP)] = None,
    weights: common.Weights = None,
    clip_frames: common.ClipFrames = None,
    clip_stride: common.ClipStride = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on labelled videos. It keeps the framing of their camera."""
    common.require("train")
    config = common.configuration(config_file, fps)
    settings = common.make_recipe(recipe, config, size, context.params)
    labels = common.labels_of(label_file, period)
    check_ending(output, [".onnx"], "--output")
    prepare_output(output, [label_file, *([Path(weights)] if weights else [])])
    settings = common.framed(settings, config, labels)
    labels = common.for_training(label_file, labels, settings, trusted=trust_labels)

    from rheedd.train.training import train_model

    with progress_bar(f"Training {settings.name}") as progress:
        trained = train_model(labels, settings, output, progress=progress)
    (_print_json if as_json else _print_text)(trained, output)


def _warnings(trained: "Trained") -> list[str]:
    from rheedd.label.label_file import PERIODS_DEG
    from rheedd.train.axis_ambiguity import confused_axes

    period_deg = trained.info.period_deg / trained.alike_axes
    missed = [row for row in trained.validation if row.status == "no_lock"]
    warnings = [f"no lock on the held-out {row.video}: {row.reason}" for row in missed]
    if not trained.validation:
        warnings.append(
            "not validated: with a single wafer, neither the accuracy on another wafer nor the choice of "
            "axis could be tested, and the bound is a cautious default. Add a second wafer when you have one"
        )
    if trained.alike_axes > 1:
        remedy = "Check the labels on the contact sheet, and add wafers"
        if period_deg in PERIODS_DEG:
            remedy = f"If they are equivalent, use --period {period_deg:g}; if not, add wafers"
        warnings.append(
            f"axes {period_deg:g}° apart could not be told apart, so this model answers `ambiguous`. {remedy}"
        )
    elif confused_axes(trained.validation) > 1:
        warnings.append("it locked far from the label on a held-out wafer, so do not stop a wafer with it")
    elif any(row.status == "ambiguous" for row in trained.validation):
        warnings.append("a held-out wafer was `ambiguous`; check on the contact sheet that its axes differ")
    return warnings


def _print_json(trained: "Trained", output: Path) -> None:
    from rheedd.train.scoring import PER_FRAME

    result = {
        "model": str(output),
        "seconds": round(trained.seconds, 1),
        "device": trained.device,
        "period_deg": trained.info.period_deg,
        "offset_deg": trained.info.offset_deg,
        "calibration": trained.info.calibration.model_dump(),
        "validation": [row.model_dump(exclude=PER_FRAME) for row in trained.validation],
        "warnings": _warnings(trained),
    }
    print(json.dumps(result))


def _print_text(trained: "Trained", output: Path) -> None:
    from rheedd.text import printable

    if trained.validation:
        print("Validation, on wafers that the network had not been trained on:")
        common.print_scores(trained.validation)
    for warning in _warnings(trained):
        print(printable(f"Warning: {warning}."))
    print(printable(f"Wrote {output} in {trained.seconds:.0f} s on {trained.device}."))
    print(
        printable(f"To use it, put `model: {output.absolute()}` in the configuration and reload the daemon.")
    )
