"""Draws the contact sheet. It shows each video at zero and at two other axes, so a wrong label stands out."""

import textwrap
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import minimum_filter1d

from rheedd.angles import wrap
from rheedd.errors import InputError
from rheedd.frames.clip import Clip
from rheedd.label.label_file import Label, Unlabelled, azimuths_deg
from rheedd.label.labelling import Labelling
from rheedd.label.measured_video import LabelSettings
from rheedd.measure.columns import Floats
from rheedd.report.figure_file import DPI, save_figure
from rheedd.text import printable

WIDTH, HEIGHT = 176, 99  # of one picture, in pixels
GAP, MARGIN, CAPTION, LINE = 3, 14, 22, 19
TILE_WIDTH, TILE_HEIGHT = 3 * (WIDTH + GAP) + MARGIN, HEIGHT + CAPTION + 8
MAX_COLUMNS = 3
NAME_LETTERS = 34
NEAR_DEG = 0.3  # of the frames this near an azimuth the brightest is shown, since some are in a shadow
GAMMA = 0.8
BAD = "#c0392b"


def write_sheet(path: Path, labelling: Labelling, settings: LabelSettings) -> None:
    rows = labelling.rows
    columns = min(MAX_COLUMNS, 1 + len(rows) // 5)
    azimuths = [0, settings.period_deg / 4, settings.period_deg / 2]
    notes = ["Pictures under one heading should all show the same streaks.", *labelling.notes]
    lines = [line for note in notes for line in textwrap.wrap(printable(note), 68 * columns)]
    top = MARGIN + LINE * (len(lines) + 2)
    height, width = top + TILE_HEIGHT * -(-len(rows) // columns), MARGIN + TILE_WIDTH * columns
    figure = Figure((width / DPI, height / DPI), DPI)

    def write(
        x: float, y: float, text: str, align: str = "left", colour: str = "black", size: int = 9
    ) -> None:
        figure.text(
            x / width, 1 - y / height, text, ha=align, va="top", color=colour, size=size, parse_math=False
        )

    for number, line in enumerate(lines):
        write(MARGIN, MARGIN + LINE * number, line, size=10)
    for column in range(columns):
        for place, azimuth in enumerate(azimuths):
            x = MARGIN + column * TILE_WIDTH + place * (WIDTH + GAP) + WIDTH / 2
            write(x, top - 1.3 * LINE, f"{azimuth:g}°", "center", size=13)
    canvas = np.ones((height, width), np.float32)
    for number, row in enumerate(rows):
        x, y = MARGIN + number % columns * TILE_WIDTH, top + number // columns * TILE_HEIGHT
        name = printable(labelling.names[row.video])
        write(x, y + 5, name if len(name) <= NAME_LETTERS else "…" + name[1 - NAME_LETTERS :])
        right = x + TILE_WIDTH - MARGIN - GAP
        if isinstance(row, Label):
            bound_deg = labelling.bounds_deg[row.video]
            write(
                right, y + 5, f"frame {row.zero_frame:.1f}   {row.rpm:+.3f} rpm   ±{bound_deg:.2f}°", "right"
            )
        else:
            write(right, y + 5, "not labelled", "right", BAD)
            reason = textwrap.fill(printable(row.reason), 48, max_lines=6)
            write(x + WIDTH + 10, y + CAPTION + 4, reason, colour=BAD)
        for place, picture in enumerate(_pictures(row, azimuths, settings)):
            left = x + place * (WIDTH + GAP)
            canvas[y + CAPTION : y + CAPTION + HEIGHT, left : left + WIDTH] = picture
    figure.figimage(canvas, cmap="gray", vmin=0, vmax=1, zorder=-1)
    save_figure(figure, path)


def _pictures(row: Label | Unlabelled, azimuths: list[float], settings: LabelSettings) -> list[Floats]:
    """The picture at each azimuth. A video without a label shows only its middle picture."""
    try:
        clip = settings.clip(row.video)
    except InputError:
        return []
    if isinstance(row, Unlabelled):
        return [_shown(clip, len(clip.times_s) // 2)] if len(clip.times_s) else []
    shown = []
    for azimuth in azimuths:
        distance = np.abs(wrap(azimuths_deg(row, clip) - azimuth, settings.period_deg))
        reach_deg = max(NEAR_DEG, float(np.median(np.abs(np.diff(distance)))) / 2)
        minima = distance == minimum_filter1d(distance, 3)
        if len(passes := np.flatnonzero(minima & (distance <= 1.1 * reach_deg))):
            shown.append(_shown(clip, int(passes[clip.pictures[passes].mean(axis=(1, 2)).argmax()])))
        else:
            shown.append(np.ones((HEIGHT, WIDTH), np.float32))
    return shown


def _shown(clip: Clip, index: int) -> Floats:
    picture = cv2.resize(
        clip.pictures[index].astype(np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    black, white = np.percentile(picture, [5, 99.7])
    return np.asarray(((picture - black) / max(white - black, 1)).clip(0, 1) ** GAMMA, np.float32)
