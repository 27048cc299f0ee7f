"""`rheedd evaluate` scores a model on wafers that it never saw, or a recipe under the paper's protocol."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli import training_common as common
from rheedd.cli.options import AsJson, ConfigFile, Fps, ModelFile, progress_bar
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.terminal import note, print_table
from rheedd.cli.training_common import RecipeName, degrees
from rheedd.errors import InputError
from rheedd.text import printable

if TYPE_CHECKING:
    from rheedd.config import Config
    from rheedd.label.label_file import Label
    from rheedd.measure.model import Model
    from rheedd.train.scoring import Score
    from rheedd.train.study_design import Fold, FoldResult, Interval, SplitResult

MODEL_ONLY = ("model_file", "plot")
STUDY_ONLY = ("splits", "repeats", "study", "jobs", "dask", "sizes", *common.RECIPE_OPTIONS)


def evaluate(
    context: typer.Context,
    label_file: common.LabelFile,
    model_file: ModelFile = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the model's errors here.")] = None,
    period: common.Period = None,
    fps: Fps = None,
    trust_labels: common.Trust = False,
    recipe: Annotated[RecipeName | None, typer.Option(help="Run a study of this recipe instead.")] = None,
    splits: Annotated[str | None, typer.Option(help="Wafers to train on, as in 7,15 [the paper's].")] = None,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Random splits of each size.")] = 10,
    study: Annotated[Path, typer.Option(metavar="FOLDER", help="For its results and plots.")] = Path("study"),
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Folds at once on this machine.")] = 1,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run folds on this cluster.")] = None,
    seed: common.Seed = 0,
    epochs: common.Epochs = None,
    steps: common.Steps = None,
    batch_size: common.BatchSize = 64,
    sizes: Annotated[
        list[str] | None,
        typer.Option("--size", metavar="WxH", help=f"{common.SIZE_HELP} Repeat to compare."),
    ] = None,
    weights: common.Weights = None,
    clip_frames: common.ClipFrames = None,
    clip_stride: common.ClipStride = None,
) -> None:
    """Measure a model on labelled wafers that it never saw.

    With --recipe, train and measure a model for each of many random splits of the wafers, as the paper does.
    The same command resumes a study that was interrupted.
    """
    _refuse_options(
        context, MODEL_ONLY if recipe else STUDY_ONLY, "drop --recipe" if recipe else "add --recipe"
    )
    config = common.configuration(config_file, fps)
    if recipe is None:
        _evaluate_model(label_file, period, trust_labels, model_file or config.model, config, plot, as_json)
        return
    common.require("dask" if dask else "train")
    from rheedd.train.study_design import default_splits, folds, wafers_of

    recipes = [
        common.make_recipe(recipe, config, size, context.params) for size in dict.fromkeys(sizes or [""])
    ]
    labels = common.labels_of(label_file, period)
    recipes = [common.framed(settings, config, labels) for settings in recipes]
    given = {label.video: label for label in labels}
    labels = common.for_training(label_file, labels, recipes[0], trusted=trust_labels)
    wafers = len(wafers_of(labels))
    counts = _parse_splits(splits, wafers) if splits else default_splits(recipes[0].name, wafers)
    all_folds = [  # corrections serve training only
        replace(fold, held_out=tuple(given[label.video] for label in fold.held_out))
        for settings in recipes
        for fold in folds(labels, settings, counts, repeats)
    ]
    _report_study(_run(all_folds, study, jobs, dask), study, as_json)


def _refuse_options(context: typer.Context, names: Sequence[str], remedy: str) -> None:
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in names and source and source.name == "COMMANDLINE":
            raise typer.BadParameter(f"has no effect here; {remedy}", param_hint=parameter.opts[0])


def _evaluate_model(
    label_file: Path,
    period: int | None,
    trust_labels: bool,
    model_file: Path | None,
    config: "Config",
    plot: Path | None,
    as_json: bool,
) -> None:
    from rheedd.label.framing import lab_framing
    from rheedd.measure.model import Model
    from rheedd.train.scoring import PER_FRAME, score_video, summarise

    labels = common.labels_of(label_file, period)
    if plot:
        check_ending(plot, [".png", ".pdf", ".svg"], "--plot")
        prepare_output(plot, [label.video for label in labels])
    model = Model(model_file)
    if not as_json:
        print(printable(f"Model: {model_file or 'the bundled one; name your own with --model'}"), flush=True)
    labels, seen = _unseen(label_file, labels, model)
    preparation = model.preparation(config.crop, config.orientation)
    if model.info.bundled:
        preparation = preparation.framed(lab_framing([label.video for label in labels], config))
    doubted = [] if trust_labels else common.disagreeing(label_file, labels, preparation, config.fps)
    scores = []
    with progress_bar("Evaluating") as progress:
        for label in labels:
            scores.append(score_video(model, label, preparation, config.fps))
            progress(len(scores) / len(labels))
    if as_json:
        summary = {"model": str(model.path), **summarise(scores).model_dump(), "wafers_left_out": seen}
        summary["lines_off_symmetry"] = doubted
        print(json.dumps(summary | {"scores": [row.model_dump(exclude=PER_FRAME) for row in scores]}))
    else:
        _print_evaluation(scores, doubted)
    if plot:
        from rheedd.train.plots import plot_evaluation

        plot_evaluation(scores, plot)


def _unseen(label_file: Path, labels: Sequence["Label"], model: "Model") -> tuple[list["Label"], list[str]]:
    """The labels of wafers that are new to the model, and the names of the others."""
    from rheedd.train.provenance import names_seen, wafers_seen

    seen = sorted(wafers_seen(model.info, labels))
    unseen = [label for label in labels if label.wafer not in seen]
    if not unseen:
        raise InputError(
            f"{label_file}: the model was trained on every one of these wafers. Label others, or use "
            "`--recipe fast` to train and measure on splits of these"
        )
    if seen:
        note(f"left out, because the model was trained on them: {', '.join(seen)}")
    if namesakes := sorted(names_seen(model.info, unseen)):
        note(
            f"the model was trained on other videos of wafers named {', '.join(namesakes)}; "
            "if these are the same wafers, their scores are too good"
        )
    return unseen, seen


def _print_evaluation(scores: Sequence["Score"], doubted: Sequence[int]) -> None:
    from rheedd.train.scoring import TARGET_DEG, TOLERANCE_DEG, summarise

    common.print_scores(scores)
    total = summarise(scores)
    print(
        f"\n{total.locked:.0%} of {total.videos} videos locked; {total.within_target:.0%} are within "
        f"{TARGET_DEG:g}° of their label, and {total.within_tolerance:.0%} within {TOLERANCE_DEG:g}°."
    )
    if total.within_bound is not None:
        print(
            f"Locks: mean error {degrees(total.error_deg)}, worst {degrees(total.worst_error_deg)}; "
            f"{total.within_bound:.0%} inside their bound."
        )
    print(f"Bare MAE {degrees(total.bare_mae_deg)}; paper's intercept {degrees(total.intercept_error_deg)}.")
    if doubted:
        print(f"{len(doubted)} of the labels disagree with their video's symmetry; their errors count above.")
    if total.locked and not total.within_tolerance:
        print("Every lock misses its label: do the labels and the model take the same axis as zero?")
    for row in scores:
        if row.reason:
            note(f"{row.video}: {row.reason}")


def _parse_splits(text: str, wafers: int) -> list[int]:
    counts = set()
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,6})(?:/([0-9]{1,6}))?", part.strip())
        if not match or (match[2] and int(match[1]) + int(match[2]) != wafers):
            problem = (
                f"{part!r} is neither a number of wafers nor a split of all {wafers}, such as {wafers - 1}/1"
            )
            raise typer.BadParameter(problem, param_hint="--splits")
        counts.add(int(match[1]))
    return sorted(counts)


def _run(folds: Sequence["Fold"], folder: Path, jobs: int, dask: str | None) -> list["FoldResult"]:
    from rheedd.train.scoring import summarise
    from rheedd.train.study_runner import dask_executor, local_executor, run_study

    numbers = count(1)

    def finished(run: "FoldResult") -> None:
        bare = degrees(summarise(run.scores).bare_mae_deg)
        note(f"fold {next(numbers)} of {len(folds)}: {run.recipe.title}, {run.split}, bare MAE {bare}")

    note(f"{len(folds)} folds; results are kept in {folder}")
    with dask_executor(dask) if dask else local_executor(jobs) as executor:
        return run_study(folds, folder, executor, finished)


def _report_study(runs: Sequence["FoldResult"], folder: Path, as_json: bool) -> None:
    from rheedd.train.plots import plot_study
    from rheedd.train.study_design import by_split, combine

    results = [combine(group) for group in by_split(runs)]
    if as_json:
        print("\n".join(result.model_dump_json() for result in results))
    else:
        header = ("recipe", "split", "runs", "estimate", "mean error", "95% interval", "≤ 0.5°", "≤ 1°")
        print_table(header, [row for result in results for row in _study_rows(result)])
    note(f"plots: {', '.join(map(str, plot_study(runs, folder)))}")


def _study_rows(result: "SplitResult") -> list[tuple[str, ...]]:
    def row(name: str, mean: float | None, ends: "Interval | None", *shares: float) -> tuple[str, ...]:
        interval = " to ".join(map(degrees, ends)) if ends else "-"
        start = (result.recipe, result.split, str(result.runs), name, degrees(mean), interval)
        return (*start, *(f"{share:.0%}" for share in shares))

    r = result
    return [
        row("bare", r.bare_mae_deg, r.bare_mae_interval_deg, r.bare_within_target, r.bare_within_tolerance),
        row(
            "postprocessed",
            r.intercept_error_deg,
            r.intercept_error_interval_deg,
            r.intercept_within_target,
            r.intercept_within_tolerance,
        ),
        row("rheedd", r.error_deg, r.error_interval_deg, r.within_target, r.within_tolerance),
    ]
