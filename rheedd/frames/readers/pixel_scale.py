"""Floats and wide or signed integers become 16-bit pixels, on one scale for a whole recording.

A scale for each frame would hide changes of brightness, such as a holder's shadow.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from rheedd.frames.clip import FULL_SCALE
from rheedd.frames.geometry import Pixels
from rheedd.frames.readers.frame_stack import Values

OUTLYING_PERCENT = 0.1  # of a frame's pixels, at each end
HEADROOM = 2.0  # for the specular spot, and for frames that are brighter than those sampled
LARGEST = 1e30  # well within float32


@dataclass(frozen=True)
class PixelScale:
    black: float
    white: float

    @classmethod
    def of(cls, frames: Iterable[Values]) -> "PixelScale":
        """Fits a sample of frames, ignoring NaN, hot pixels and the one brightest frame. Zero stays black."""
        lows, highs = np.array([_range(frame) for frame in frames]).T
        black = min(float(np.median(lows)), 0.0)
        brightest = float(np.sort(highs)[-2 if len(highs) > 2 else -1])
        return cls(black, black + HEADROOM * (brightest - black) if brightest > black else black + FULL_SCALE)

    def apply(self, frame: Values) -> Pixels:
        levels = _finite(frame).clip(self.black, self.white)
        levels -= self.black
        levels /= self.white - self.black
        return np.asarray(np.rint(levels * FULL_SCALE), np.uint16)


def needs_scale(frame: Values) -> bool:
    return frame.dtype.kind != "u" or frame.itemsize > 2


def _finite(frame: Values) -> Values:
    """A float32 copy, with 0 for NaN and infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        levels = frame.astype(np.float32, order="C")
    levels[~(np.abs(levels) < LARGEST)] = 0
    return levels


def _range(frame: Values) -> Values:
    """The median filter removes hot pixels and bad rows, except on the border, which is left out."""
    smooth = cv2.medianBlur(_finite(frame), 3)[1:-1, 1:-1]
    return np.percentile(smooth, [OUTLYING_PERCENT, 100 - OUTLYING_PERCENT])
