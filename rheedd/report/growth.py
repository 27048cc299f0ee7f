"""Draws one growth on one page: the pictures along each direction through time, and the measurements."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from rheedd.report.figure_file import DPI, PAGE_WIDTH_IN, save_figure
from rheedd.text import printable

Entry = dict[str, Any]  # a row of the history; those of recordings and turns may have `pictures`

MAX_COLUMNS, MAX_DIRECTIONS = 8, 4
MAX_NAMED_STOPS = 12
COLOURS = ("#9ecae1", "#fdd0a2", "#c7e9c0", "#dadaeb", "#fcbba1", "#d9d9d9")
DOTS, DONE, FAILED = "#1f5fa8", "#1a7f37", "#c62828"
MIN_STRAIN_REACH = 0.3  # percent; a smaller scale would make noise look like a change


def write_growth(path: Path, entries: Sequence[Entry]) -> Path:
    """The entries are in order of time, and at least one is not a stop."""
    measured = [entry for entry in entries if entry["kind"] != "stop"]
    shown = _chosen([entry for entry in measured if entry.get("pictures")])
    names = list(dict.fromkeys(name for entry in shown for name in entry["pictures"]))[:MAX_DIRECTIONS]
    heights_in = [0.5 + 1.0 * len(names), 4.4]
    figure = Figure(figsize=(PAGE_WIDTH_IN, sum(heights_in) + 0.4), dpi=DPI, layout="constrained")
    wafers = ", ".join(dict.fromkeys(printable(entry["wafer"]) for entry in entries if entry["wafer"]))
    span = " to ".join(f"{_when(entry):%Y-%m-%d %H:%M}" for entry in (entries[0], entries[-1]))
    title = f"{wafers[:60] or 'Growth'}: {span}"
    figure.suptitle(title, x=0.01, ha="left", size=15, weight="bold", parse_math=False)
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights_in).flat
    if names:
        _draw_pictures(above.subplots(len(names), max(len(shown), 4), squeeze=False), shown, names)
    strain, width, phases, stops = below.subplots(4, 1, sharex=True, height_ratios=[3, 2, 0.9, 1.1])
    _draw_measured(strain, measured, "strain", "percent", "Strain (%)")
    low, high = strain.get_ylim()
    strain.set_ylim(min(low, -MIN_STRAIN_REACH), max(high, MIN_STRAIN_REACH))
    _draw_measured(width, measured, "streak_width", "px", "Streak\nwidth (px)")
    width.set_ylim(bottom=0)
    _draw_reconstructions(phases, measured)
    _draw_stops(stops, [entry for entry in entries if entry["kind"] == "stop"])
    start, end = date2num([_when(entries[0]), _when(entries[-1])])
    margin = max(0.04 * (end - start), 30 / 86400)
    stops.set_xlim(start - margin, end + margin)
    stops.xaxis.set_major_locator(locator := AutoDateLocator())
    stops.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return save_figure(figure, path)


def _when(entry: Entry) -> datetime:
    return datetime.fromtimestamp(entry["record_time"])


def _chosen(entries: Sequence[Entry]) -> list[Entry]:
    """The first of each reconstruction, and then others that are spread through the growth."""
    named = [number for number, entry in enumerate(entries) if entry.get("reconstruction")]
    firsts = [next(run) for _, run in groupby(named, lambda number: entries[number]["reconstruction"])]
    spread = np.linspace(0, len(entries) - 1, min(len(entries), MAX_COLUMNS)).round().astype(int).tolist()
    chosen = firsts[:MAX_COLUMNS]
    while len(chosen) < len(spread):
        chosen.append(max(spread, key=lambda own: min((abs(own - other) for other in chosen), default=0)))
    return [entries[number] for number in sorted(chosen)]


def _draw_pictures(panels: np.ndarray, shown: Sequence[Entry], names: Sequence[str]) -> None:
    for panel in panels.flat:
        panel.set(xticks=[], yticks=[], frame_on=False)
    for column, entry in enumerate(shown):
        title = f"{_when(entry):%H:%M}  {printable(entry.get('reconstruction') or '')}"
        panels[0, column].set_title(title, fontsize=10, parse_math=False)
        pictures: Mapping[str, bytes] = entry["pictures"]
        for row, name in enumerate(names):
            panels[row, 0].set_ylabel(printable(name).replace(" or ", " or\n"), parse_math=False)
            picture = cv2.imdecode(np.frombuffer(pictures.get(name) or b"?", np.uint8), cv2.IMREAD_GRAYSCALE)
            if picture is not None:
                panels[row, column].imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="bicubic")


def _draw_measured(axes: Axes, measured: Sequence[Entry], name: str, unit: str, label: str) -> None:
    own = [entry for entry in measured if entry.get(f"{name}_{unit}") is not None]
    values, bounds = ([entry[f"{name}{part}_{unit}"] for entry in own] for part in ("", "_uncertainty"))
    axes.errorbar(date2num(list(map(_when, own))), values, bounds, fmt="o", ms=4, color=DOTS, elinewidth=0.6)
    axes.set_ylabel(label)
    axes.grid(axis="y", color="#e5e5e5")


def _draw_reconstructions(axes: Axes, measured: Sequence[Entry]) -> None:
    """A band lasts from the first picture that showed it to the last. Between two bands, nothing is known."""
    colours: dict[str, str] = {}
    named = (entry for entry in measured if entry.get("reconstruction"))
    for name, run in groupby(named, lambda entry: str(entry["reconstruction"])):
        first, *rest = date2num(list(map(_when, run)))
        last, colour = max([first, *rest]), colours.setdefault(name, COLOURS[len(colours) % len(COLOURS)])
        axes.plot([first, last + 1e-6], [0, 0], color=colour, lw=20, solid_capstyle="projecting")
        axes.text((first + last) / 2, 0, printable(name), ha="center", va="center", parse_math=False)
    axes.set(yticks=[0], yticklabels=["Surface"], ylim=(-1, 1))


def _draw_stops(axes: Axes, stops: Sequence[Entry]) -> None:
    for stop in stops:
        done, when = stop["state"] == "done", date2num(_when(stop))
        axes.plot(when, -0.4, "v" if done else "x", color=DONE if done else FAILED)
        if len(stops) <= MAX_NAMED_STOPS:
            off = "" if stop.get("error_deg") is None else f" ({stop['error_deg']:+.2f}°)"
            text = f"{stop.get('target_deg', 0):g}°{off if done else ' ' + printable(stop['state'])}"
            axes.text(when, 0.1, text, ha="center", size=8, parse_math=False)
    axes.set(yticks=[0], yticklabels=["Stops"], ylim=(-1, 1))
