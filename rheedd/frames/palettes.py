"""False colour: camera software paints each grey level in a colour of its own, and this undoes it."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from rheedd.frames.geometry import Levels

OPENCV_PALETTES = {
    "jet": cv2.COLORMAP_JET,
    "turbo": cv2.COLORMAP_TURBO,
    "hot": cv2.COLORMAP_HOT,
    "inferno": cv2.COLORMAP_INFERNO,
    "magma": cv2.COLORMAP_MAGMA,
    "plasma": cv2.COLORMAP_PLASMA,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "parula": cv2.COLORMAP_PARULA,
}
# Red, green and blue at equal steps of grey: black, blue, cyan, green, yellow, red, white.
SPECTRUM = ((0, 0, 0), (0, 0, 1), (0, 1, 1), (0, 1, 0), (1, 1, 0), (1, 0, 0), (1, 1, 1))
PALETTES = (*OPENCV_PALETTES, "spectrum")
STEPS = 64  # of each of red, green and blue in the table that undoes a palette
SAMPLED_PIXELS = 400
MIN_ADVANTAGE = 2.0  # a palette must be this many times nearer to the colours than any one tint is
CODEC_ERROR = 0.012  # of full scale: how far compression moves a colour


@cache
def palette_colours(name: str) -> NDArray[np.uint8]:
    """The red, green and blue of each of 256 grey levels."""
    levels = np.arange(256, dtype=np.uint8)
    if name in OPENCV_PALETTES:
        return np.ascontiguousarray(cv2.applyColorMap(levels, OPENCV_PALETTES[name]).reshape(-1, 3)[:, ::-1])
    anchors = np.linspace(0, 255, len(SPECTRUM))
    return np.array([255 * np.interp(levels, anchors, part) for part in np.transpose(SPECTRUM)], np.uint8).T


def find_palette(rgb: Levels) -> str | None:
    """The palette that these colours, from 0 to 1, come from; None for a plain or tinted picture."""
    colours = rgb.reshape(-1, 3)
    colours = colours[np.linspace(0, len(colours) - 1, SAMPLED_PIXELS).astype(int)]
    # The shades of one tint lie on a straight line from black, which is the first singular vector.
    off_line = float(np.linalg.norm(np.linalg.svd(colours, compute_uv=False)[1:]))
    off_tint = off_line / len(colours) ** 0.5
    if off_tint < MIN_ADVANTAGE * CODEC_ERROR:
        return None
    off = {name: float(np.sqrt(_squared_distances(colours, name).min(axis=1).mean())) for name in PALETTES}
    best = min(off, key=lambda name: off[name])
    return best if MIN_ADVANTAGE * off[best] < off_tint else None


def grey_levels(rgb: Levels, name: str) -> Levels:
    """For colours from 0 to 1, the grey levels that the palette paints so."""
    steps = (rgb * (STEPS - 1) + 0.5).astype(np.intp).clip(0, STEPS - 1)
    return np.asarray(_table(name)[steps[..., 0], steps[..., 1], steps[..., 2]])


@cache
def _table(name: str) -> Levels:
    grid = (np.indices((STEPS,) * 3).reshape(3, -1).T / (STEPS - 1)).astype(np.float32)
    nearest = [_squared_distances(part, name).argmin(axis=1) for part in np.split(grid, STEPS)]
    return np.asarray(np.reshape(nearest, (STEPS,) * 3) / 255, np.float32)


def _squared_distances(colours: Levels, name: str) -> Levels:
    own = palette_colours(name) / np.float32(255)
    squared = (colours**2).sum(axis=1, keepdims=True) - 2 * colours @ own.T + (own**2).sum(axis=1)
    return np.asarray(np.maximum(squared, 0))
