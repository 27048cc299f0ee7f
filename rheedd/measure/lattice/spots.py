"""Where and when streaks light up.

As the wafer turns, each rod of its reciprocal lattice passes through the Ewald sphere, and its streak flares
at one height after another. A spot is the place and the moment of that flare, in one band of rows.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from rheedd.measure.columns import Columns, Doubles, Floats
from rheedd.measure.features import BAND_ROWS, BANDS, COLUMNS, GLOW_SIGMA_PX, Features, Streaks, blur

FLARE_STEPS = 2.0  # frames are averaged until a flare fades by half in about this many steps
TAIL_SHARE = 0.03  # of a flare's height; below this, its tails are noise
MIN_SIGMAS = 3.0  # of the noise, for a spot
REVERSAL_SIGMAS = 4.5  # the significance needed on each side; it is high, as neighbouring steps share errors
MARGIN_PX = 2  # at the picture's sides, where the band-pass has no pixels to work with
MARGIN_SHARE = 0.2  # of the width, on each side, where the beam is not looked for


@dataclass(frozen=True)
class Spots(Columns):
    columns: Doubles
    rows: Doubles
    weights: Doubles  # from 0 to 1, by how far each stands above the noise
    sharpness: Doubles  # the second derivative of its flare, at the top

    def strongest(self, count: int) -> Self:
        return self[np.sort(np.argsort(-self.weights)[:count])]


@dataclass(frozen=True)
class Sweep:
    """The streaks of a turning wafer, at equal steps of time."""

    times_s: Doubles
    moving: Floats  # (steps, BANDS, COLUMNS), less what stands still, such as dust
    still: Floats
    frames: Features

    @classmethod
    def of(cls, features: Features) -> Self:
        """For three frames or more."""
        times_s, streaks = features.times_s, features.streaks
        still = _still(streaks)
        grid_s, step_s = np.linspace(times_s[0], times_s[-1], cls.steps(features), retstep=True)
        moving = np.empty((len(grid_s), BANDS * COLUMNS), np.float32)
        width_s, gaps_s = 0.7 * step_s, np.gradient(times_s)
        # Frames that lie closer together, as on a ramp, would otherwise pull each mean towards themselves.
        shares = (gaps_s / np.median(gaps_s)).clip(max=1)
        for start in range(0, len(grid_s), 32):
            at_s = grid_s[start : start + 32]
            near = slice(*np.searchsorted(times_s, [at_s[0] - 3 * width_s, at_s[-1] + 3 * width_s]))
            weights = np.exp(-0.5 * np.minimum(((at_s[:, None] - times_s[near]) / width_s) ** 2, 20))
            weights *= shares[near]
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 0.5)
            flat = (streaks[near] - still).reshape(-1, BANDS * COLUMNS)
            moving[start : start + 32] = weights.astype(np.float32) @ flat
        return cls(grid_s, moving.reshape(-1, BANDS, COLUMNS), still, features)

    @staticmethod
    def steps(features: Features) -> int:
        """So many that each flare spans a few, but no more than there are frames."""
        frame_s = float(np.median(np.diff(features.times_s)))
        step_s = frame_s * max(flare_frames(features.streaks) / FLARE_STEPS, 1)
        return int(np.clip(round(features.span_s / step_s) + 1, 5, 2 * len(features)))

    def spots(self) -> Spots:
        """Local maxima in time and column, to a fraction of a step and of a pixel."""
        bands = np.ascontiguousarray(self.moving.transpose(1, 0, 2))
        noise = 1.48 * np.median(np.abs(bands[:, :: 1 + len(self.times_s) // 50]), axis=(1, 2))
        noise = np.maximum(noise, np.median(noise)) + 1e-4
        highest = np.array([cv2.dilate(band, np.ones((3, 3), np.uint8)) for band in bands])
        peaks = (bands == highest) & (bands > MIN_SIGMAS * noise[:, None, None])
        peaks[:, :2] = peaks[:, -2:] = peaks[..., :MARGIN_PX] = peaks[..., -MARGIN_PX:] = False
        band, step, column = np.unravel_index(np.flatnonzero(peaks), peaks.shape)
        height = bands[band, step, column]
        before, after = bands[band, step - 1, column], bands[band, step + 1, column]
        # A flare is a Gaussian. A parabola through its heights, and not their logarithms, leans to a step.
        late = vertex(*(np.log(own.clip(0) + TAIL_SHARE * height) for own in (before, height, after)))
        right = vertex(bands[band, step, column - 1], height, bands[band, step, column + 1])
        excess = height / noise[band] - MIN_SIGMAS + 0.5
        weights = (excess / (np.percentile(excess, 93) if len(excess) else 1)).clip(max=1)
        times_s = np.interp(step + late, np.arange(len(self.times_s)), self.times_s)
        return Spots(
            times_s,
            (column + right).astype(float),
            BAND_ROWS[band],
            weights.astype(float),
            2.0 * height - before - after,
        )

    def reversal_s(self, beam_column: float) -> float | None:
        """When the wafer turned back, if it did. Near a mirror plane, the lattice fit would not notice.

        Flares run down the streaks on one side of the beam and up on the other, and a reversal swaps the two.
        Each step votes on the direction (a Reichardt detector), and the change point is that of their sum.
        """
        now, later = self.moving[:-1].clip(0), self.moving[1:].clip(0)
        down = (later[:, 1:] * now[:, :-1] - later[:, :-1] * now[:, 1:]).sum(axis=1)
        votes = np.sign(down @ np.sign(np.arange(COLUMNS) - beam_column))
        sums, counts = np.cumsum(votes)[:-1], np.arange(1, len(votes))
        before, after = sums / np.sqrt(counts), (votes.sum() - sums) / np.sqrt(counts[::-1])
        if not ((before * after < 0) & (np.minimum(np.abs(before), np.abs(after)) > REVERSAL_SIGMAS)).any():
            return None
        return float(self.times_s[1 + np.abs(before - after).argmax()])

    def beam_columns(self) -> list[float]:
        """Where the beam may be: amid the streaks that come and go, or else on the brightest one."""
        moving, still = (
            self.moving[:, : BANDS * 2 // 3].mean(axis=1),
            self.still[: BANDS * 2 // 3].mean(axis=0),
        )
        activity = np.square(moving).mean(axis=0)
        activity -= np.median(activity)
        middle = MARGIN_SHARE * COLUMNS
        symmetry = np.convolve(activity, activity)[round(2 * middle) : -round(2 * middle)]
        light = (np.square((moving + still).clip(0)).mean(axis=0) @ blur(GLOW_SIGMA_PX))[
            round(middle) : -round(middle)
        ]
        amid, brightest = round(2 * middle) / 2 + symmetry.argmax() / 2, round(middle) + light.argmax()
        return [float(amid), float(brightest)] if abs(amid - brightest) > 1 else [float(amid)]


def flare_frames(streaks: Streaks) -> float:
    """After how many frames the moving streaks are half as alike as neighbouring frames are."""
    still = _still(streaks)
    lags = np.unique(np.rint(1.5 ** np.arange(14)).astype(int))
    lags = lags[lags <= max(len(streaks) // 3, 1)]
    starts = np.linspace(0, len(streaks) - 1 - lags[-1], 64).astype(int)
    first = streaks[starts] - still
    # Each column has one say, or the specular streak, which drifts slowly, would set the pace.
    first /= np.square(first).mean(axis=(0, 1)) + 1e-6
    likeness = np.minimum.accumulate([np.vdot(first, streaks[starts + lag] - still) for lag in lags])
    return float(np.interp(-likeness[0] / 2, -likeness, lags))


def _still(streaks: Streaks) -> Floats:
    some = np.sort(streaks[:: 1 + len(streaks) // 100].astype(np.float32).reshape(-1, BANDS * COLUMNS).T)
    return np.asarray(some[:, some.shape[1] // 2]).reshape(BANDS, COLUMNS)


def vertex(before: Floats, top: Floats, after: Floats) -> Floats:
    """Where the parabola through three values peaks, from the middle one."""
    return np.asarray((after - before) / (2 * (2 * top - before - after) + 1e-9))
