"""Splits, intervals and scores."""

from pathlib import Path

import numpy as np
import pytest

from rheedd.errors import InputError
from rheedd.label.label_file import Label
from rheedd.train.axis_ambiguity import confused_axes
from rheedd.train.plots import plot_evaluation, plot_study
from rheedd.train.recipe import Recipe
from rheedd.train.scoring import Score, intercept_error, summarise
from rheedd.train.study_design import (
    FoldResult,
    bootstrap,
    by_split,
    combine,
    default_splits,
    folds,
    wafers_of,
)

LABELS = [Label(Path(f"{wafer}-{video}.mp4"), f"w{wafer}", 0, 1) for wafer in range(20) for video in range(3)]


def score(bare=1.0, intercept=0.1, error=0.1, status="locked", wafer="w"):
    return Score(
        video="a.mp4",
        wafer=wafer,
        period_deg=180,
        bare_mae_deg=bare,
        intercept_error_deg=intercept,
        status=status,
        error_deg=error,
        uncertainty_deg=None if error is None else 0.3,
        labelled_deg=[0, 90, 200],
        predicted_deg=[179, 91, 20],
    )


def run(scores, repeat=0, wafers=2, **recipe):
    return FoldResult(
        recipe=Recipe(**recipe),
        repeat=repeat,
        training_wafers=list("abcdef"[:wafers]),
        held_out_wafers=["z"],
        training_s=1,
        device="a CPU",
        scores=scores,
    )


def test_the_default_splits_are_the_papers():
    assert default_splits("paper-2d", 20) == [7, 10, 12, 15, 17]
    assert default_splits("paper-3d", 20) == [19]
    assert default_splits("paper-2d", 4) == [1, 2, 3]


def test_no_wafer_is_on_both_sides_and_each_run_differs():
    result = folds(LABELS, Recipe(), [7, 15], 10)
    assert [len(wafers_of(fold.training)) for fold in result] == [7] * 10 + [15] * 10
    for fold in result:
        assert not set(wafers_of(fold.training)) & set(wafers_of(fold.held_out))
        assert len(fold.training) + len(fold.held_out) == len(LABELS)
    assert len({fold.held_out for fold in result}) == len({fold.recipe.seed for fold in result}) == 20


def test_recipes_are_compared_on_the_same_wafers():
    one, other = (folds(LABELS, Recipe(name=name), [15], 3) for name in ("paper-2d", "paper-3d"))
    assert [fold.held_out for fold in one] == [fold.held_out for fold in other]


@pytest.mark.parametrize("split", [0, 20])
def test_a_split_must_leave_wafers_on_both_sides(split):
    with pytest.raises(InputError, match="of 20 labelled wafers"):
        folds(LABELS, Recipe(), [split], 1)


def test_the_bootstrap_agrees_with_the_normal_interval():
    means = np.random.default_rng(1).normal(5, 2, 100)
    half = 1.96 * means.std() / 10
    assert bootstrap(list(means)) == pytest.approx((means.mean() - half, means.mean() + half), abs=0.04)
    assert bootstrap([1.0]) is None


def test_runs_weigh_the_same_however_many_videos_they_hold():
    result = combine([run([score(bare=1)] * 9), run([score(bare=3)], repeat=1)])
    assert (result.bare_mae_deg, result.bare_mae_interval_deg, result.videos) == (2, (1, 3), 10)


def test_a_refusal_is_a_miss_and_an_ambiguous_answer_is_no_lock():
    total = summarise(
        [
            score(intercept=-0.4, error=-0.2),
            score(intercept=0.8, error=0.6),
            score(intercept=None, error=None, status="no_lock"),
            score(intercept=3, error=0.1, status="ambiguous"),
        ]
    )
    assert (total.intercept_within_target, total.intercept_within_tolerance) == (0.25, 0.5)
    assert (total.locked, total.within_target, total.within_bound) == (0.5, 0.25, 0.5)
    assert (total.error_deg, total.worst_error_deg) == pytest.approx((0.4, 0.6))


def test_the_intercept_error_is_signed_and_wraps():
    labelled = 179.9 - np.arange(1080) / 3
    assert intercept_error((labelled + 0.3) % 180, labelled, 180) == pytest.approx(0.3)


@pytest.mark.parametrize(("error", "axes"), [(0.4, 1), (-89.7, 2), (60.2, 3), (45, 4), (30, 6)])
def test_a_lock_on_a_wrong_axis_in_validation_merges_those_axes(error, axes):
    assert confused_axes([score(), score(error=error)]) == axes


def test_plots_cope_with_refusals_single_runs_and_odd_names(tmp_path):
    scores = [score(wafer="$a_{"), score(intercept=None, error=None, status="no_lock", wafer="$b^$", bare=40)]
    runs = [run(scores), run(scores, repeat=1), run(scores[1:], wafers=3), run(scores, size=(112, 64))]
    assert [len(group) for group in by_split(runs)] == [1, 2, 1]
    plot_evaluation(scores, tmp_path / "errors.png")
    paths = [tmp_path / "errors.png", *plot_study(runs, tmp_path)]
    assert len(paths) == 6
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
