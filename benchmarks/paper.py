"""The paper's recipes beside rheedd's, on the same held-out wafers.

    python -m benchmarks.paper REFERENCE [--study FOLDER] [--epochs 150] [--batch-size 64] [--weights NAME]

REFERENCE holds `one-lab/labels.csv`. The paper's recipes train on 15 of its 20 wafers, `fast` on 3 of those.
Their runs are kept in the study's folder, so they can be made on a GPU (`--train-only RECIPE`) and the table
finished elsewhere. Frames a second are of prepared pictures, one at a time, on one core of this machine.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import arguments
from benchmarks.training import replays
from rheedd.angles import DEG_S_PER_RPM
from rheedd.cli.terminal import print_table
from rheedd.cli.training_common import degrees
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, read_labels
from rheedd.measure.model import Model
from rheedd.paper.postprocess import WINDOW_DEG, postprocess
from rheedd.track.tracker import Tracker
from rheedd.train.export import export
from rheedd.train.paper_recipes import PaperNetwork, describe
from rheedd.train.recipe import PAPER_EPOCHS, Recipe
from rheedd.train.scoring import Summary, score_video, summarise
from rheedd.train.study_design import Fold, FoldResult, folds, wafers_of
from rheedd.train.study_runner import run_study
from rheedd.train.training import train_model

TRAINING_SHARE = 15 / 20
FAST_WAFERS = 3
TIMED_FRAMES = 60
HEADER = ("method", "wafers", "training", "mean error", "≤ 0.5°", "≤ 1°", "first estimate", "frames/s")


def frames_a_second(step: Callable[[int], object], frames: int) -> float:
    step(0)
    started = time.process_time()
    for number in range(1, frames):
        step(number)
    return (frames - 1) / (time.process_time() - started)


def paper_rows(run: FoldResult, example: Label, scratch: Path) -> list[tuple[str, ...]]:
    """A network's speed does not depend on its weights, so an untrained one is timed."""
    recipe, total = run.recipe, summarise(run.scores)
    clip, info = cached_clip(example.video, recipe.preparation), describe(recipe, example.period_deg)
    export(PaperNetwork(recipe, info.period_deg), info, scratch / "paper.onnx", clip.pictures)
    model = Model(scratch / "paper.onnx")
    bare = frames_a_second(lambda n: model.probabilities(clip.pictures, np.array([n])), TIMED_FRAMES)
    predicted_deg, labelled_deg = np.array(run.scores[0].predicted_deg), np.array(run.scores[0].labelled_deg)
    turns = frames_a_second(lambda n: postprocess(predicted_deg, abs(labelled_deg - labelled_deg[0])), 20)
    both = 1 / (1 / bare + 1 / (turns * len(predicted_deg)))
    start = (str(len(run.training_wafers)), f"{run.training_s:.0f} s, {run.device}")
    shares = (f"{total.bare_within_target:.0%}", f"{total.bare_within_tolerance:.0%}")
    after = (f"{total.intercept_within_target:.0%}", f"{total.intercept_within_tolerance:.0%}")
    first_s = info.clip_frames * np.median(np.diff(clip.times_s))
    window_s = WINDOW_DEG / abs(DEG_S_PER_RPM * example.rpm)
    return [
        (
            f"{recipe.name}, bare",
            *start,
            degrees(total.bare_mae_deg),
            *shares,
            f"{first_s:.2f} s",
            f"{bare:.0f}",
        ),
        (
            *(f"{recipe.name}, postprocessed", *start, degrees(total.intercept_error_deg), *after),
            *(f"{window_s:.0f} s", f"{both:.0f}"),
        ),
    ]


def our_row(name: str, start: tuple[str, str], model: Model, fold: Fold) -> tuple[tuple[str, ...], Summary]:
    preparation = model.preparation()
    total = summarise([score_video(model, label, preparation, fold.recipe.fps) for label in fold.held_out])
    waits_s = [each.wait_s for each in replays(model, fold.held_out)]
    clip = cached_clip(fold.held_out[0].video, preparation)
    tracker = Tracker(model)
    speed = frames_a_second(lambda n: tracker.update(clip.times_s[n], clip.pictures[n]), len(clip.times_s))
    shares = (f"{total.within_target:.0%}", f"{total.within_tolerance:.0%}")
    return (
        name,
        *start,
        degrees(total.error_deg),
        *shares,
        f"{np.median(waits_s):.1f} s",
        f"{speed:.0f}",
    ), total


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--study", type=Path, default=Path("study"))
    parser.add_argument("--epochs", type=int, default=PAPER_EPOCHS)
    parser.add_argument("--batch-size", type=int, default=Recipe().batch_size)
    parser.add_argument("--weights", help="of paper-2d")
    parser.add_argument("--train-only", choices=("paper-2d", "paper-3d"))
    options = parser.parse_args()
    labels = read_labels(options.reference / "one-lab" / "labels.csv")
    split = round(TRAINING_SHARE * len(wafers_of(labels)))
    planned = []
    for name in [options.train_only] if options.train_only else ["paper-2d", "paper-3d"]:
        weights = options.weights if name == "paper-2d" else None
        recipe = Recipe(name=name, epochs=options.epochs, batch_size=options.batch_size, weights=weights)
        planned += folds(labels, recipe, [split], repeats=1)
    with ThreadPoolExecutor(1) as executor:
        runs = run_study(planned, options.study, executor)
    if options.train_only:
        print(summarise(runs[0].scores))
        return

    fold = planned[0]
    few = [label for label in fold.training if label.wafer in wafers_of(fold.training)[:FAST_WAFERS]]
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for run in runs for row in paper_rows(run, fold.held_out[0], Path(scratch))]
        trained = train_model(few, Recipe(), Path(scratch, "fast.onnx"))
        fast = Model(Path(scratch, "fast.onnx"))
    ours = [
        our_row("rheedd, bundled model", ("0", "none"), Model(), fold),
        our_row("rheedd, fast", (str(FAST_WAFERS), f"{trained.seconds:.0f} s, {trained.device}"), fast, fold),
    ]
    print(f"Held out: {', '.join(wafers_of(fold.held_out))}. The paper's recipes: {options.epochs} epochs.")
    print_table(HEADER, rows + [row for row, _ in ours])
    if any(total.within_target < 1 for _, total in ours):
        sys.exit("missed: rheedd must be within 0.5° on every held-out wafer")


if __name__ == "__main__":
    main()
