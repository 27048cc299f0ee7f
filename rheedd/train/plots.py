"""Plots the evaluation of a model, and a study. A study's plots follow the paper's figures 4 to 7."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm

from rheedd.angles import wrap
from rheedd.report.figure_file import save_figure
from rheedd.train.scoring import TARGET_DEG, TOLERANCE_DEG, Score
from rheedd.train.study_design import FoldResult, by_split, combine

LEVELS = {"target": (TARGET_DEG, "tab:green"), "tolerance": (TOLERANCE_DEG, "goldenrod")}
KERNEL_SHARE = 1 / 40  # of the axis, for the densities


def plot_evaluation(scores: Sequence[Score], path: Path) -> None:
    """Each video's error beside its bound, then the frames of the video that the network found hardest."""
    figure = Figure((11, 8), layout="constrained")
    panels = figure.subplot_mosaic("aa;bc")
    _errors_by_video(panels["a"], scores)
    _predictions(panels["b"], panels["c"], max(scores, key=lambda score: score.bare_mae_deg))
    save_figure(figure, path)


def plot_study(runs: Sequence[FoldResult], folder: Path) -> list[Path]:
    """Draws `predictions` (figure 4 or 6) and `splits` (5) for each recipe, and `densities` (7) for all."""
    groups = by_split(runs)
    figures = {"densities": _compare_recipes(groups)}
    for title in dict.fromkeys(run.recipe.title for run in runs):
        own = [group for group in groups if group[0].recipe.title == title]
        stem = title.replace(" ", "-").replace("×", "x")
        figures[f"{stem}-splits"] = _compare_splits(own)
        scores = sorted((score for run in own[-1] for score in run.scores), key=lambda s: s.bare_mae_deg)
        figure = figures[f"{stem}-predictions"] = Figure((11, 4.5), layout="constrained")
        _predictions(figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2), scores[len(scores) // 2])
        figure.suptitle(f"{title}, split {own[-1][0].split}: the median held-out video")
    return [save_figure(figure, folder / f"{name}.png") for name, figure in figures.items()]


def _errors_by_video(axes: Axes, scores: Sequence[Score]) -> None:
    for status, colour in ("locked", "tab:blue"), ("ambiguous", "tab:orange"):
        rows = [(n, s.error_deg, s.uncertainty_deg or 0) for n, s in enumerate(scores) if s.status == status]
        if rows:
            numbers, errors, bounds = np.array(rows, float).T
            axes.errorbar(numbers, errors, bounds, fmt="o", color=colour, label=f"{status}, with its bound")
    if refused := [number for number, score in enumerate(scores) if score.error_deg is None]:
        axes.plot(refused, [0] * len(refused), "x", color="tab:red", label="no lock")
    firsts = {score.wafer: number for number, score in reversed(list(enumerate(scores)))}
    axes.set_xticks(list(firsts.values()), list(firsts), rotation=90, parse_math=False)
    axes.set(xlabel="videos, by wafer", ylabel="azimuth − label (°)")
    _levels(axes, signs=(1, -1))


def _predictions(line: Axes, spread: Axes, score: Score) -> None:
    labelled, predicted = np.array(score.labelled_deg), np.array(score.predicted_deg)
    line.plot(labelled % score.period_deg, predicted % score.period_deg, ".", markersize=2)
    line.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    line.set(xlabel="label (°)", ylabel="prediction (°)")
    line.set_title(f"{score.wafer}: bare MAE {score.bare_mae_deg:.2f}°", parse_math=False)
    residuals = wrap(predicted - labelled, score.period_deg)
    reach = max(2 * TOLERANCE_DEG, 1.5 * float(np.percentile(np.abs(residuals), 90)))
    spread.hist(residuals, bins=60, range=(-reach, reach))
    if score.intercept_error_deg is not None:
        spread.axvline(score.intercept_error_deg, color="tab:red", label="the paper's intercept")
    spread.set(xlabel="prediction − label (°)", ylabel="frames")
    spread.set_title(f"{np.mean(np.abs(residuals) > reach):.0%} of frames lie outside this range")
    _levels(spread, signs=(1, -1), upright=True)


def _compare_splits(groups: Sequence[Sequence[FoldResult]]) -> Figure:
    figure = Figure((12, 9), layout="constrained")
    panels = figure.subplot_mosaic("ab;cc")
    scatter, means = panels["a"], panels["b"]
    for group in groups:
        scores = [s for run in group for s in run.scores if s.intercept_error_deg is not None]
        intercepts = [abs(s.intercept_error_deg or 0) for s in scores]
        scatter.plot([s.bare_mae_deg for s in scores], intercepts, ".", label=group[0].split)
    scatter.axline((0, 0), slope=1, color="grey", linewidth=0.8, label="intercept = MAE")
    scatter.set(xlabel="bare MAE (°)", ylabel="intercept error (°)", title="Each held-out video")
    results = [combine(group) for group in groups]
    for name, label in (
        ("bare_mae", "bare"),
        ("intercept_error", "postprocessed"),
        ("error", "rheedd's estimator"),
    ):
        values = np.array([getattr(result, f"{name}_deg") for result in results], float)
        ends = np.array([getattr(r, f"{name}_interval_deg") or (None, None) for r in results], float).T
        means.errorbar([r.split for r in results], values, np.abs(ends - values), fmt="o-", label=label)
    means.set(xlabel="split", ylabel="mean error (°)", yscale="log", title="Means, with 95% intervals")
    _levels(scatter)
    _levels(means)
    _densities(panels["c"], {group[0].split: _values(group, "intercept_error_deg") for group in groups})
    panels["c"].set(xlabel="intercept − label (°)")
    figure.suptitle(groups[0][0].recipe.title)
    return figure


def _compare_recipes(groups: Sequence[Sequence[FoldResult]]) -> Figure:
    figure = Figure((12, 4.5), layout="constrained")
    largest = {group[0].recipe.title: group for group in groups}
    names = {"bare_mae_deg": "bare MAE of a video (°)", "intercept_error_deg": "intercept − label (°)"}
    for axes, (field, name) in zip(figure.subplots(1, 2), names.items(), strict=True):
        _densities(
            axes, {f"{title}, {runs[0].split}": _values(runs, field) for title, runs in largest.items()}
        )
        axes.set(xlabel=name)
    return figure


def _values(runs: Sequence[FoldResult], field: str) -> list[float]:
    return [value for run in runs for score in run.scores if (value := getattr(score, field)) is not None]


def _densities(axes: Axes, samples: dict[str, list[float]]) -> None:
    """Gaussian kernel density estimates. They share one width, so a sample of one value can be drawn too."""
    everything = np.array([0.0, *(value for values in samples.values() for value in values)])
    reach = 1.5 * max(TOLERANCE_DEG, float(np.percentile(np.abs(everything), 95)))
    signed = everything.min() < 0
    grid = np.linspace(-reach if signed else 0, reach, 400)
    width = KERNEL_SHARE * float(np.ptp(grid))
    for name, values in samples.items():
        if values:
            axes.plot(grid, norm.pdf(grid[:, None], values, width).mean(axis=1), label=name)
    axes.set(ylabel="probability density")
    _levels(axes, signs=(1, -1) if signed else (1,), upright=True)


def _levels(axes: Axes, signs: Sequence[int] = (1,), upright: bool = False) -> None:
    draw = axes.axvline if upright else axes.axhline
    for name, (level_deg, colour) in LEVELS.items():
        for sign in signs:
            label = f"{name}, {level_deg:g}°" if sign > 0 else None
            draw(sign * level_deg, color=colour, linestyle="--", linewidth=1, label=label)
    axes.legend(fontsize="small")
