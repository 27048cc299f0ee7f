"""A study follows the paper's protocol: repeated random splits by wafer, and bootstrap intervals over them.

A split is a number of wafers to train on. A fold is one random choice of that many, with its own model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from scipy import stats

from rheedd.errors import InputError
from rheedd.label.label_file import Label
from rheedd.train.recipe import Recipe, RecipeKind
from rheedd.train.scoring import Score, Summary, summarise
from rheedd.view import Strict

PAPER_WAFERS = 20
PAPER_SPLITS = (7, 10, 12, 15, 17)  # the training wafers, including those that validate
PAPER_SPLIT_3D = 19
RESAMPLES = 2000

Interval = tuple[float, float]


@dataclass(frozen=True)
class Fold:
    recipe: Recipe
    repeat: int
    training: tuple[Label, ...]
    held_out: tuple[Label, ...]


class FoldResult(Strict):
    """A finished fold, as a study stores it."""

    format_version: Literal[1] = 1
    recipe: Recipe
    repeat: int
    training_wafers: list[str]
    held_out_wafers: list[str]
    training_s: float
    device: str
    scores: list[Score]

    @property
    def split(self) -> str:
        return f"{len(self.training_wafers)}/{len(self.held_out_wafers)}"


class SplitResult(Summary):
    """All the runs of one recipe on one split. Each interval is the 95% one of the mean over runs."""

    recipe: str
    split: str
    runs: int
    training_s: float
    bare_mae_interval_deg: Interval | None
    intercept_error_interval_deg: Interval | None
    error_interval_deg: Interval | None


def wafers_of(labels: Sequence[Label]) -> list[str]:
    return sorted({label.wafer for label in labels})


def divide(labels: Sequence[Label], wafers: int, seed: Sequence[int]) -> tuple[list[Label], list[Label]]:
    """All the videos of that many random wafers, and the rest."""
    chosen = set(np.random.default_rng(seed).permutation(wafers_of(labels))[:wafers])
    return [row for row in labels if row.wafer in chosen], [row for row in labels if row.wafer not in chosen]


def default_splits(recipe: RecipeKind, wafers: int) -> list[int]:
    """The paper's, scaled to the number of wafers."""
    splits = (PAPER_SPLIT_3D,) if recipe == "paper-3d" else PAPER_SPLITS
    return sorted({max(1, min(round(split * wafers / PAPER_WAFERS), wafers - 1)) for split in splits})


def folds(labels: Sequence[Label], recipe: Recipe, splits: Sequence[int], repeats: int) -> list[Fold]:
    """Each has its own seed. Recipes with equal seeds get the same wafers, so that they can be compared."""
    wafers = len(wafers_of(labels))
    result = []
    for split in splits:
        if not 0 < split < wafers:
            raise InputError(f"cannot train on {split} of {wafers} labelled wafers and hold out the rest")
        for repeat in range(repeats):
            seed = (recipe.seed, split, repeat)
            training, held_out = divide(labels, split, seed)
            own = recipe.model_copy(update={"seed": int(np.random.SeedSequence(seed).generate_state(1)[0])})
            result.append(Fold(own, repeat, tuple(training), tuple(held_out)))
    return result


def bootstrap(means: Sequence[float]) -> Interval | None:
    """The percentile method. Videos of one run share a model, so it is runs that are resampled."""
    if len(means) < 2:
        return None
    result = stats.bootstrap((means,), np.mean, n_resamples=RESAMPLES, method="percentile", rng=0)
    low, high = result.confidence_interval
    return float(low), float(high)


def by_split(runs: Sequence[FoldResult]) -> list[list[FoldResult]]:
    def kind(run: FoldResult) -> tuple[str, int]:
        return run.recipe.title, len(run.training_wafers)

    return [list(group) for _, group in groupby(sorted(runs, key=lambda run: (kind(run), run.repeat)), kind)]


def combine(runs: Sequence[FoldResult]) -> SplitResult:
    """`runs` are of one recipe and one split."""
    each = [summarise(run.scores) for run in runs]
    fields = summarise([score for run in runs for score in run.scores]).model_dump()
    for name in ("bare_mae", "intercept_error", "error"):
        means = [mean for summary in each if (mean := getattr(summary, f"{name}_deg")) is not None]
        fields[f"{name}_deg"] = float(np.mean(means)) if means else None
        fields[f"{name}_interval_deg"] = bootstrap(means)
    return SplitResult(
        **fields,
        recipe=runs[0].recipe.title,
        split=runs[0].split,
        runs=len(runs),
        training_s=float(np.mean([run.training_s for run in runs])),
    )
