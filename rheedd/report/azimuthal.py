"""The azimuthal RHEED map: each frame's profile across the streaks, laid along its azimuth.

A streak's distance from the specular one is a distance in reciprocal space, so a turn draws the surface's
reciprocal lattice. It is sharp only if the fitted speed is right, which makes it a check by eye.
"""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from rheedd.directions import Directions
from rheedd.frames.clip import Clip, Pictures, Times
from rheedd.frames.geometry import Levels
from rheedd.report.summary import azimuths_at
from rheedd.results import Analysis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.projections.polar import PolarAxes

BACKGROUND_SHARE = 1 / 6  # of the width; anything broader is background
BAND_SHARE = 0.3  # of the height
SPECULAR_REACH_SHARE = 0.04  # of the width: how far wobble may move the specular streak
STEP_DEG = 0.5
MAX_GAP_DEG = 3.0
COLOURS = "magma"


def profiles(pictures: Pictures) -> Levels:
    """For each picture, the streaks' brightness over the background, in the rows where they are brightest."""
    mean = pictures[:: max(len(pictures) // 500, 1)].mean(axis=0, dtype=np.float32)
    height = max(round(BAND_SHARE * pictures.shape[1]), 1)
    strength = _without_background(mean).max(axis=1)
    top = int(np.convolve(strength, np.ones(height), "valid").argmax())
    lines = pictures[:, top : top + height].mean(axis=1, dtype=np.float32)
    # Dividing by each line's own level takes out the holder's shadows.
    return np.asarray(_without_background(lines) / (lines.mean(axis=1, keepdims=True) + 1))


def map_frames(analysis: Analysis, clip: Clip) -> tuple[np.ndarray, Times]:
    """The numbers and azimuths of the pictures for a map: at most one turn, without shadows."""
    longest = [segment for segment in analysis.segments if segment.time_s == analysis.time_s]
    azimuths_deg = azimuths_at(analysis.model_copy(update={"segments": longest}), clip.times_s)
    for start_s, end_s in analysis.shadows_s:
        azimuths_deg[(clip.times_s >= start_s) & (clip.times_s <= end_s)] = np.nan
    known = np.flatnonzero(np.isfinite(azimuths_deg))
    if not analysis.rate_deg_s or len(known) < 2:
        return known[:0], azimuths_deg[:0]
    turn = known[np.abs(azimuths_deg[known] - azimuths_deg[known[0]]) <= 360]
    return turn, azimuths_deg[turn]


def azimuthal_map(lines: Levels, azimuths_deg: Times) -> Levels:
    """A row for each STEP_DEG of the circle; NaN in sectors that no frame shows."""
    angles_deg, halves = spokes(lines, azimuths_deg)
    centres_deg = np.arange(0, 360, STEP_DEG)
    apart_deg = np.abs((centres_deg[:, None] - angles_deg + 180) % 360 - 180)
    nearest_deg = apart_deg.min(axis=1, keepdims=True)
    weights = (apart_deg <= np.maximum(nearest_deg, STEP_DEG)).astype(np.float32)
    picture = weights @ halves / weights.sum(axis=1, keepdims=True)
    return np.asarray(np.where(nearest_deg <= MAX_GAP_DEG, picture, np.nan), np.float32)


def draw_map(axes: "PolarAxes", lines: Levels, azimuths_deg: Times, directions: Directions) -> None:
    shown = azimuthal_map(lines, azimuths_deg)
    radii = np.arange(shown.shape[1])
    axes.pcolormesh(
        np.radians(np.arange(0, 360, STEP_DEG)),
        radii,
        _scaled(shown.T, shown[:, len(radii) // 10 :]),
        cmap=COLOURS,
        vmin=0,
        vmax=1,
    )
    axes.set_thetagrids(
        [azimuth_deg % 360 for azimuth_deg in directions.values()], list(directions), parse_math=False
    )
    axes.set_ylim(0, radii[-1])
    axes.set_yticks([])
    axes.grid(visible=False)
    axes.set_facecolor("#303030")
    axes.tick_params(axis="x", pad=9)
    axes.set_title("Azimuthal RHEED map", fontsize=10, pad=14)


def draw_unrolled(axes: "Axes", lines: Levels, times_s: Times) -> None:
    """Draws the profiles against time. A turning wafer makes arcs, and one at rest makes straight lines."""
    every = max(len(lines) // 1500, 1)
    columns = np.linspace(0, 1, lines.shape[1])
    axes.pcolormesh(columns, times_s[::every], _scaled(lines[::every], lines), cmap=COLOURS, vmin=0, vmax=1)
    axes.invert_yaxis()
    axes.set(xlabel="Across the crop", ylabel="Time (s)", xticks=[])
    axes.set_title("Streaks through time (a map needs a fitted turn)", fontsize=10)


def _without_background(lines: Levels) -> Levels:
    kernel = np.ones((1, round(BACKGROUND_SHARE * lines.shape[1]) | 1), np.uint8)
    return np.asarray(cv2.morphologyEx(lines, cv2.MORPH_TOPHAT, kernel), np.float32)


def spokes(lines: Levels, azimuths_deg: Times) -> tuple[Times, Levels]:
    """Splits each profile at the specular streak. Returns each half's direction, and the half itself."""
    columns = lines.shape[1]
    middle = slice(columns // 4, columns - columns // 4)
    centre = middle.start + int(np.median(lines, axis=0)[middle].argmax())
    reach = round(SPECULAR_REACH_SHARE * columns)
    own = centre - reach + lines[:, centre - reach : centre + reach + 1].argmax(axis=1)
    smooth = cv2.blur(own.astype(np.float32)[:, None], (1, max(len(lines) // 20, 1)))
    radii = np.arange(min(centre, columns - 1 - centre), dtype=np.float32)
    rows = np.broadcast_to(np.arange(len(lines), dtype=np.float32)[:, None], (len(lines), len(radii))).copy()
    left, right = (cv2.remap(lines, smooth + sign * radii, rows, cv2.INTER_LINEAR) for sign in (-1, 1))
    # The beam points along the azimuth, and the screen shows the lattice at right angles to it.
    return np.concatenate([azimuths_deg - 90, azimuths_deg + 90]) % 360, np.concatenate([left, right])


def _scaled(values: Levels, reference: Levels) -> Levels:
    return np.asarray(np.sqrt(values / max(float(np.nanpercentile(reference, 99.8)), 1e-6)))
