"""What is kept of each picture: its streaks, for the lattice and the wafer map, and a thumbnail."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from rheedd.frames.clip import FULL_SCALE, Pictures
from rheedd.measure.columns import Columns, Doubles, Floats, Mask

COLUMNS, ROWS = 128, 72  # positions in a picture are in pixels of this size
BANDS = 18  # streaks are tall, so rows are averaged in bands
BAND_ROWS = (np.arange(BANDS) + 0.5) * ROWS / BANDS
THUMBNAIL = (6, 8)
STREAK_PX = 11  # a thumbnail leaves out anything narrower, so no reconstruction shows in it
# Gaussian widths across the picture. Streaks are what lies between the first two.
STREAK_SIGMA_PX, GLOW_SIGMA_PX, BACKGROUND_SIGMA_PX = 0.6, 2.2, 16.0
FLOOR_OF_MEAN = 0.7  # added to the background, so that the noise in a shadow is not magnified
REPEAT_SHARE = 0.15  # a repeated frame differs from its forerunner by less than this share of the usual
MOVING_S = 0.35  # a wafer counts as moving if its pattern has changed within this time
STRONG_STREAK = 0.1  # of the background; brighter streaks count no more than this in a change
MIN_COHERENCE = 0.2  # the correlation of neighbouring bands; noise stays below it
MIN_CHANGE = 0.02  # of the pattern's energy; a shaking camera stays below it
HELD_FRAMES = 12  # after this many, a codec has renewed most of a changing picture
BATCH = 128  # keeps the work in the processor's cache

Streaks = NDArray[np.float16]


@dataclass(frozen=True)
class Features(Columns):
    streaks: Streaks  # (frames, BANDS, COLUMNS), as a share of the background
    thumbnails: Floats
    profiles: Floats  # (frames, BANDS): the brightness down the middle half, which shows the shadow edge
    pictures: NDArray[np.object_]  # each refers to a whole picture, so that taking rows copies none

    @classmethod
    def of(cls, times_s: Doubles, pictures: Pictures) -> Self:
        streaks = np.empty((len(pictures), BANDS, COLUMNS), np.float16)
        thumbnails = np.empty((len(pictures), *THUMBNAIL), np.float32)
        profiles = np.empty((len(pictures), BANDS), np.float32)
        for start in range(0, len(pictures), BATCH):
            part = slice(start, start + BATCH)
            light = _resized(pictures[part].astype(np.float32), BANDS, COLUMNS)
            glow = cv2.erode(light.reshape(-1, COLUMNS), np.ones((1, STREAK_PX), np.uint8))
            thumbnails[part] = _resized(np.asarray(glow, np.float32).reshape(light.shape), *THUMBNAIL)
            profiles[part] = light[..., COLUMNS // 4 : -COLUMNS // 4].mean(axis=2)
            floor = FLOOR_OF_MEAN * light.mean(axis=(1, 2), keepdims=True) + FULL_SCALE / 1024
            streaks[part] = light @ _band_pass() / (light @ blur(BACKGROUND_SIGMA_PX) + floor)
        return cls(times_s, streaks, thumbnails, profiles, np.fromiter(pictures, object, len(pictures)))

    @property
    def brightness(self) -> Floats:
        return np.asarray(self.thumbnails.mean(axis=(1, 2)))

    def repeats(self) -> Mask:
        """Which frames show their forerunner again, as a screen grabber's do when it outruns the camera."""
        change = np.zeros(len(self) + 1)
        for start in range(0, len(self) - 1, BATCH):
            rows = unit_rows(
                self.streaks[start : start + BATCH + 1].reshape(-1, BANDS * COLUMNS).astype(np.float32)
            )
            change[start + 1 : start + len(rows)] = 1 - np.einsum("ij,ij->i", rows[:-1], rows[1:])
        around = np.minimum(np.roll(change, 1), np.roll(change, -1))
        repeats = np.asarray(change < REPEAT_SHARE * around)[:-1]
        # At rest, a codec repeats frames by itself.
        near = np.flatnonzero(repeats)
        repeats[near] = self[(near + 2).clip(max=len(self) - 1)].changed_since(self[(near - 3).clip(0)])
        return repeats

    def changed_since(self, earlier: Self) -> Mask:
        """Row by row. Noise differs from band to band, while a streak that comes or goes spans several."""
        now, then = (
            np.tanh(each.streaks.astype(np.float32) * (1 / STRONG_STREAK)) for each in (self, earlier)
        )
        coherent, energy = _coherence(now - then)
        return np.asarray((coherent > MIN_COHERENCE * energy) & (coherent > MIN_CHANGE * _coherence(now)[0]))

    def moving(self) -> Mask:
        before = np.searchsorted(self.times_s, self.times_s - MOVING_S, "right") - 1
        other = np.where(before < 0, np.searchsorted(self.times_s, self.times_s + MOVING_S), before)
        other = other.clip(max=len(self) - 1)
        some = np.flatnonzero(np.diff(self.times_s // (MOVING_S / 2), prepend=-1))
        changed = self[some].changed_since(self[other[some]])
        return np.asarray(np.interp(np.arange(len(self)), some, changed) > 0)

    def held_share(self) -> float:
        """How much of the noise a lossy codec carries over from one frame to the next, from 0 to 1.

        A camera's noise is new in every frame. A codec leaves faint changes out, and so shows them late.
        """
        later = min(HELD_FRAMES, len(self) - 1)
        starts = np.linspace(0, len(self) - 1 - later, 32).astype(np.intp)
        changes = self.streaks[starts + np.array([[1], [later]])].astype(np.float32) - self.streaks[starts]
        # Streaks are tall, so what differs from band to band is noise.
        next_frame, later_frame = np.median(np.median(np.abs(np.diff(changes, 2, axis=2)), (2, 3)), axis=1)
        return max(1 - float(next_frame / (later_frame + 1e-9)), 0)

    def streaky(self) -> Mask:
        coherent, energy = _coherence(self.streaks.astype(np.float32))
        return np.asarray(coherent > 2 * MIN_COHERENCE * energy)


def _coherence(streaks: Floats) -> tuple[Floats, Floats]:
    """For each frame, the sum of products of neighbouring bands, and the sum of squares."""
    return np.einsum("nij,nij->n", streaks[:, 1:], streaks[:, :-1]), np.einsum("nij,nij->n", streaks, streaks)


def unit_rows(rows: Floats) -> Floats:
    """Each row scaled to length 1, so that products of rows are correlations."""
    return np.asarray(rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-9)))


@cache
def blur(sigma_px: float) -> Floats:
    """A row of pixels times this is that row under a Gaussian blur."""
    pixels = np.eye(COLUMNS, dtype=np.float32)
    return np.ascontiguousarray(
        cv2.GaussianBlur(pixels, (1, 0), 1, sigmaY=sigma_px, borderType=cv2.BORDER_REPLICATE).T, np.float32
    )


@cache
def _band_pass() -> Floats:
    return blur(STREAK_SIGMA_PX) - blur(GLOW_SIGMA_PX)


def _resized(stack: Floats, rows: int, columns: int) -> Floats:
    """As one tall picture, which takes a single call."""
    sheet = cv2.resize(
        stack.reshape(-1, stack.shape[2]), (columns, len(stack) * rows), interpolation=cv2.INTER_AREA
    )
    return np.asarray(sheet, np.float32).reshape(len(stack), rows, columns)
