"""Where the pattern lies in a camera's whole frame, and which way up. It needs no model.

As the wafer turns, the pattern is what changes: windows, text and dust do not. Its shadow edge is a step
from dark to bright with the streaks just beyond it. Left and right cannot be told apart, and need not be: a
flip only reverses the sign of the angles.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from rheedd.frames.clip import Pictures
from rheedd.frames.geometry import Levels, upright
from rheedd.view import MIN_KEPT_FRACTION, Crop, Orientation

MAX_PICTURES = 240
STREAK_SIGMA = 1.0  # pixels, in a whole frame about 250 wide
LIT_SHARE = 0.15  # these two are shares of the usual change on the screen
STATIC_SHARE = 0.01
BORDER_WEIGHT = 0.3
EDGE_REACH = 0.04  # these three are shares of the screen's width
STREAK_REACH = 0.3
BAND = 0.2

# The default crop, on a frame that the screen fills.
WIDTH_SHARE = 0.77
ASPECT = 0.575
ABOVE_EDGE = 0.12  # of the crop's height


@dataclass(frozen=True)
class Framing:
    """Positions are in pixels of the upright frame."""

    orientation: Orientation
    streaks: Levels  # how much each pixel's streaks change
    edge_row: float
    column: float
    screen_width: float

    def crop(self, zoom: float = 1.0) -> Crop:
        """A crop that holds the pattern as the default one does for a well-aimed camera."""
        rows, columns = self.streaks.shape
        half_width = min(WIDTH_SHARE * self.screen_width / zoom, columns) / 2
        height = 2 * half_width * ASPECT
        top = self.edge_row - ABOVE_EDGE * height
        left, right = _margins(self.column - half_width, 2 * half_width, columns)
        top, bottom = _margins(top, height, rows)
        return Crop(top=top, left=left, right=right, bottom=bottom)

    def complaint(self, crop: Crop) -> str | None:
        """What is wrong with that crop of the upright frame."""
        rows, columns = self.streaks.shape
        width, height = 1 - crop.left - crop.right, 1 - crop.top - crop.bottom
        if not 0.3 < (self.column / columns - crop.left) / width < 0.7:
            return "the pattern is not in the middle of the crop"
        if not -0.08 < (self.edge_row / rows - crop.top) / height < 0.45:
            return "the shadow edge is not near the top of the crop"
        if width * columns > 1.25 * self.screen_width:
            return "the pattern fills little of the crop"
        if width * columns < 0.3 * self.screen_width:
            return "the crop holds little of the pattern"
        return None


def find_framing(whole: Pictures, flip: bool = False) -> Framing:
    """From pictures of the whole frame, with square pixels. A wafer that turns gives the best answer."""
    levels = whole[:: -(-len(whole) // MAX_PICTURES)].astype(np.float32)
    mean = levels.mean(axis=0)
    changes = levels - mean
    if not changes.any():
        changes = levels  # one still: its own streaks must do
    lit = _blur(np.sqrt((changes**2).mean(axis=0)), 2 * STREAK_SIGMA)
    across, along = (_streaks(changes, axis) for axis in (2, 1))
    candidates = []
    for turn_deg in 0, 90, 180, 270:
        orientation = Orientation.model_validate({"turn_deg": turn_deg, "flip": flip})
        # What changes as much along the streaks as across them is noise.
        streaks = np.maximum(along - across if turn_deg % 180 else across - along, 0) ** 2
        candidates.append(
            _assuming(orientation, *(upright(plane, orientation) for plane in (mean, lit, streaks)))
        )
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _assuming(orientation: Orientation, mean: Levels, lit: Levels, streaks: Levels) -> tuple[float, Framing]:
    """The framing if the frame is that way up, and a score for how well that fits."""
    lit_columns = np.flatnonzero((lit > LIT_SHARE * _strong(lit)).mean(axis=0) > EDGE_REACH)
    screen_width = float(np.ptp(lit_columns) + 1) if len(lit_columns) else float(mean.shape[1])
    by_column = np.cumsum(streaks.sum(axis=0))
    column = float(np.searchsorted(by_column, by_column[-1] * np.array([0.2, 0.5, 0.8])).mean() + 0.5)
    band = slice(max(round(column - BAND * screen_width), 0), round(column + BAND * screen_width) + 1)
    scores = _edge_scores(mean[:, band], lit[:, band] / _strong(lit), streaks, screen_width)
    edge_row = int(scores.argmax())
    return float(scores[edge_row]), Framing(orientation, streaks, edge_row + 0.5, column, screen_width)


def _edge_scores(mean: Levels, lit: Levels, streaks: Levels, screen_width: float) -> Levels:
    """For each row, how much it looks like the shadow edge."""
    near, far = (max(round(share * screen_width), 1) for share in (EDGE_REACH, STREAK_REACH))
    step = _rise(np.median(mean, axis=1), near, "edge")
    beyond = _rise(streaks.sum(axis=1), far, "constant")
    # A window's border is a step too, but nothing at all changes on its dark side.
    dark_side = np.pad(np.median(lit, axis=1), (2 * near, 0), "edge")[: len(step)]
    return np.asarray(
        np.sqrt(step) * beyond * np.where(dark_side > STATIC_SHARE, 1, BORDER_WEIGHT), np.float32
    )


def _rise(values: Levels, reach: int, outside: Literal["edge", "constant"]) -> Levels:
    """How far the sum of the next values exceeds that of the ones before."""
    kernel = np.repeat([-1.0, 1.0], reach)
    return np.maximum(np.correlate(np.pad(values, (reach, reach - 1), outside), kernel), 0).astype(np.float32)


def _streaks(changes: Levels, axis: int) -> Levels:
    """How sharply the changes bend along that axis."""
    dx, dy = (2, 0) if axis == 2 else (0, 2)
    power = np.zeros(changes.shape[1:], np.float32)
    for change in changes:
        power += cv2.Sobel(_blur(change, STREAK_SIGMA), cv2.CV_32F, dx, dy) ** 2
    return _blur(np.sqrt(power), 2 * STREAK_SIGMA)


def _strong(lit: Levels) -> float:
    """The level of change on the screen, however little of the frame the screen is."""
    return float(np.median(lit[lit >= lit.mean()]))


def _blur(plane: Levels, sigma: float) -> Levels:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma), np.float32)


def _margins(start: float, length: float, total: int) -> tuple[float, float]:
    """Fractions before and after a span, which is moved to lie inside the frame."""
    share = min(max(length / total, 2 * MIN_KEPT_FRACTION), 1.0)
    before = min(max(start / total, 0.0), 1 - share)
    return round(before, 2), round(max(1 - share - before, 0.0), 2)
