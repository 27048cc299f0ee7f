"""Draws the report of one recording, from which a grower can judge a lock or see why there is none."""

import textwrap
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.projections.polar import PolarAxes

from rheedd.analysis import Analysed
from rheedd.directions import Directions, or_axes, told_apart
from rheedd.errors import InputError
from rheedd.frames.clip import FULL_SCALE, Clip
from rheedd.frames.prepare import Frame
from rheedd.report.azimuthal import draw_map, draw_unrolled, map_frames, profiles
from rheedd.report.figure_file import DPI, PAGE_WIDTH_IN, save_figure
from rheedd.report.frame_lookup import look_up
from rheedd.report.frame_panels import draw_crop, draw_picture, enlarged
from rheedd.report.prediction_plot import draw_prediction_plot
from rheedd.report.summary import azimuths_at, facts, headline, passes_s
from rheedd.results import Analysis
from rheedd.text import printable
from rheedd.view import WHOLE_FRAME

STATUS_COLOURS = {"locked": "#1a7f37", "ambiguous": "#b26a00", "no_lock": "#c62828", "error": "#c62828"}
LINE_IN, STILLS_IN, PLOTS_IN = 0.21, 2.7, 4.8
TEXT_COLUMNS = 140
MAX_FACTS = 16
MAX_STILLS = 6
STILLS_WITHOUT_LOCK = 3
NEAR_DEG = 0.5


def write_report(
    folder: Path, analysis: Analysis, analysed: Analysed, directions: Directions, name: str | None = None
) -> Path:
    """Writes `name`.png, by default named after the video, and returns its path."""
    directions = or_axes(directions, analysed.period_deg)
    directions = {printable(name): azimuth_deg for name, azimuth_deg in directions.items()}
    rows = [(label, textwrap.wrap(text, TEXT_COLUMNS)) for label, text in facts(analysis, directions)]
    rows = rows[:MAX_FACTS]
    heights_in = [LINE_IN * (2.5 + sum(len(lines) for _, lines in rows)), STILLS_IN, PLOTS_IN]
    heights_in = heights_in if len(analysed.clip.times_s) > 1 else heights_in[:2]
    figure = Figure(
        figsize=(PAGE_WIDTH_IN, sum(heights_in)), dpi=DPI, layout=ConstrainedLayoutEngine(w_pad=0.1)
    )
    head, stills, *plots = figure.subfigures(len(heights_in), 1, squeeze=False, height_ratios=heights_in).flat
    _draw_head(head, analysis, rows, heights_in[0])
    _draw_stills(stills, analysis, analysed, directions)
    for part in plots:
        _draw_plots(part, analysis, analysed, directions)
    folder.mkdir(parents=True, exist_ok=True)
    return save_figure(figure, folder / f"{name or analysed.path.absolute().stem}.png")


def _draw_head(
    part: SubFigure, analysis: Analysis, rows: list[tuple[str, list[str]]], height_in: float
) -> None:
    step = LINE_IN / height_in
    title = headline(analysis)
    title = title if len(title) <= 90 else f"…{title[-89:]}"
    colour = STATUS_COLOURS[analysis.status]
    part.text(0.012, 1 - 1.5 * step, title, size=15, weight="bold", color=colour, parse_math=False)
    indent = 0.022 + 0.0072 * max(len(label) for label, _ in rows)
    height = 1 - 2.9 * step
    for label, lines in rows:
        part.text(0.012, height, label, size=10, weight="bold", parse_math=False)
        for line in lines:
            part.text(indent, height, line, size=10, parse_math=False)
            height -= step


def _draw_stills(part: SubFigure, analysis: Analysis, analysed: Analysed, directions: Directions) -> None:
    clip, preparation = analysed.clip, analysed.preparation
    chosen = _on_directions(analysis, analysed, directions) or _without_azimuth(analysis, clip)
    first, *frames = _frames(analysed, [clip.times_s[index] for _, index in chosen])
    panels = part.subplots(1, 1 + max(len(chosen), 2), squeeze=False)[0]
    for panel in panels:
        panel.set_axis_off()
    if first is not None:
        whole = enlarged(first, preparation.orientation, WHOLE_FRAME)
        white = None if len(clip.times_s) else max(FULL_SCALE / 4, float(whole.max()))  # dark must look dark
        draw_crop(panels[0], whole, preparation.crop, "#ffd54f", "The whole frame, and the crop", white)
    for panel, (title, index), frame in zip(panels[1:], chosen, frames, strict=False):
        picture = clip.pictures[index]
        if frame is not None:
            picture = enlarged(frame, preparation.orientation, preparation.crop)
        time_s = clip.times_s[index]
        draw_picture(panel, picture, f"{title}\nframe {clip.number_at(time_s)}, {time_s:.2f} s")


def _frames(analysed: Analysed, times_s: list[float]) -> list[Frame | None]:
    """The first usable frame, then those at these times."""
    clip = analysed.clip
    times_s = [clip.times_s[0] if len(clip.times_s) else 0.0, *times_s]
    try:
        return look_up(analysed.path, [(clip.number_at(time_s), time_s) for time_s in times_s])
    except InputError:  # the file has gone since: the clip's small pictures will do
        return [None] * len(times_s)


def _on_directions(analysis: Analysis, analysed: Analysed, directions: Directions) -> list[tuple[str, int]]:
    """For each direction that the wafer passes, a title and the picture that shows it best."""
    chosen = []
    alike = round(analysed.period_deg / analysis.period_deg)  # an ambiguous fit shows each of its candidates
    for name, azimuth_deg in told_apart(directions, analysis.period_deg).items():
        times_s = passes_s(analysis, azimuth_deg)
        for first in range(alike):
            if best := _best_pass(analysis, analysed.clip, times_s[first::alike]):
                chosen.append((f"{name}  ({best[0]:+.2f}° off)", best[1]))
    return chosen[:MAX_STILLS]


def _best_pass(analysis: Analysis, clip: Clip, times_s: list[float]) -> tuple[float, int] | None:
    """A picture's error in degrees, and its index. Among close ones the brightest wins, to avoid shadows."""
    options = []
    for time_s in times_s:
        index = int(np.abs(clip.times_s - time_s).argmin())
        off_deg = float(np.diff(azimuths_at(analysis, np.array([time_s, clip.times_s[index]])))[0])
        if np.isfinite(off_deg):
            options.append((max(abs(off_deg), NEAR_DEG), -clip.pictures[index].mean(), off_deg, index))
    return min(options)[2:] if options else None


def _without_azimuth(analysis: Analysis, clip: Clip) -> list[tuple[str, int]]:
    if not len(clip.times_s):
        return []
    mirrors = [int(np.abs(clip.times_s - time_s).argmin()) for time_s in analysis.mirror_times_s]
    spread = np.unique(np.linspace(0, len(clip.times_s) - 1, STILLS_WITHOUT_LOCK).astype(int)).tolist()
    chosen = [("Mirror-symmetric", index) for index in mirrors]
    return (chosen + [("The crop", index) for index in spread if index not in mirrors])[:STILLS_WITHOUT_LOCK]


def _draw_plots(part: SubFigure, analysis: Analysis, analysed: Analysed, directions: Directions) -> None:
    left, right = part.subfigures(1, 2, squeeze=False, width_ratios=[1.75, 1]).flat
    draw_prediction_plot(left, analysis, analysed, directions)
    clip = analysed.clip
    turn, azimuths_deg = map_frames(analysis, clip)
    if not len(turn):
        draw_unrolled(right.add_subplot(), profiles(clip.pictures), clip.times_s)
        return
    axes = cast(PolarAxes, right.add_subplot(projection="polar"))
    named = directions if analysis.status == "locked" else {}
    draw_map(axes, profiles(clip.pictures[turn]), azimuths_deg, named)
