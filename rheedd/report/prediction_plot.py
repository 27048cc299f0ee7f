"""Plots the network's predictions against time, with the fitted line and the residuals from it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from rheedd.analysis import Analysed
from rheedd.angles import wrap
from rheedd.directions import Directions, told_apart
from rheedd.report.summary import azimuths_at
from rheedd.results import Analysis

DOTS, LINE, SHADOW, MIRROR = "#1f5fa8", "#e65100", "#dddddd", "#1a7f37"
LINE_POINTS = 4000
RESIDUAL_RANGES_DEG = (1.5, 10.0)
MAX_MIRRORS = 40


def draw_prediction_plot(
    part: SubFigure, analysis: Analysis, analysed: Analysed, directions: Directions
) -> None:
    above, below = part.subplots(2, 1, sharex=True, height_ratios=[3, 2])
    _draw_predictions(above, analysis, analysed, directions)
    if analysis.azimuth_deg is None:
        _draw_confidence(below, analysed)
    else:
        _draw_residuals(below, analysis, analysed)
    for axes in above, below:
        for number, (start_s, end_s) in enumerate(analysis.shadows_s):
            axes.axvspan(start_s, end_s, color=SHADOW, zorder=0, label=None if number else "holder's shadow")
    below.set(xlabel="Time (s)", xlim=(0, analysed.clip.frame_times_s[-1]))
    above.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9, markerscale=1.5)


def _draw_predictions(axes: Axes, analysis: Analysis, analysed: Analysed, directions: Directions) -> None:
    period_deg, predictions = analysed.period_deg, analysed.details.predictions
    axes.plot(
        predictions.times_s, predictions.azimuths_deg, ".", ms=4, color=DOTS, label="network, one frame"
    )
    if analysis.azimuth_deg is not None:
        times_s = np.linspace(0, analysed.clip.frame_times_s[-1], LINE_POINTS)
        # An ambiguous fit is as good one axis further on.
        for shift_deg in np.arange(0, period_deg, analysis.period_deg):
            line_deg = (azimuths_at(analysis, times_s) + shift_deg) % period_deg
            line_deg[np.abs(np.diff(line_deg, prepend=line_deg[0])) > period_deg / 2] = np.nan
            axes.plot(times_s, line_deg, color=LINE, lw=1.2, label=None if shift_deg else "fitted line")
    if mirrors_s := analysis.mirror_times_s[:MAX_MIRRORS]:
        heights = [0] * len(mirrors_s)
        axes.plot(mirrors_s, heights, "^", ms=5, color=MIRROR, clip_on=False, label="mirror symmetry")
    named = told_apart(directions, period_deg)
    axes.set(ylabel="Azimuth (°)", ylim=(0, period_deg), yticks=np.linspace(0, period_deg, 5))
    if analysis.status == "locked":
        axes.secondary_yaxis("right").set_yticks(list(named.values()), list(named), parse_math=False)
        for azimuth_deg in named.values():
            axes.axhline(azimuth_deg, color="#999999", lw=0.6, zorder=1)


def _draw_residuals(axes: Axes, analysis: Analysis, analysed: Analysed) -> None:
    predictions = analysed.details.predictions
    fitted_deg = azimuths_at(analysis, predictions.times_s)
    residuals_deg = wrap(predictions.azimuths_deg - fitted_deg, analysis.period_deg)
    sizes_deg = np.abs(residuals_deg[np.isfinite(residuals_deg)])
    reach_deg = float(np.clip(4 * np.median(sizes_deg) if len(sizes_deg) else 0, *RESIDUAL_RANGES_DEG))
    axes.plot(predictions.times_s, residuals_deg, ".", ms=3, color=DOTS)
    for segment in analysis.segments:
        if segment.uncertainty_deg is not None:
            span_s, bound_deg = (segment.time_s, segment.end_s), segment.uncertainty_deg
            axes.fill_between(span_s, -bound_deg, bound_deg, color=LINE, alpha=0.35, lw=0, zorder=3)
    beyond = np.count_nonzero(sizes_deg > reach_deg)
    title = f"Orange: the line's 95% bound. {beyond} of {len(sizes_deg)} frames lie off this scale."
    axes.set_title(title, loc="left", fontsize=9)
    axes.set(ylabel="Residual (°)", ylim=(-reach_deg, reach_deg))


def _draw_confidence(axes: Axes, analysed: Analysed) -> None:
    predictions = analysed.details.predictions
    axes.plot(predictions.times_s, predictions.confidence, ".", ms=3, color=DOTS)
    axes.set_title("No line fits, so there are no residuals.", loc="left", fontsize=9)
    axes.set(ylabel="Network's confidence", ylim=(0, 1))
