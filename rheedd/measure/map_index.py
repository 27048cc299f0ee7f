"""A wafer map's streaks at each whole degree, ready to be correlated with a frame.

The map's frames are interpolated by a Gaussian process with one kernel width all round. Otherwise an azimuth
that averages more frames would fit better than its neighbours, and pull every match towards it. There are two
forms. The sharp one tells wafers and azimuths apart. The smooth one is blurred along the streaks, and gives
little weight to pixels that interpolate badly, so it places a frame more closely.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles, Floats
from rheedd.measure.features import BANDS, COLUMNS, STRONG_STREAK, Streaks, unit_rows

GRID = np.arange(360.0)
KERNEL_DEG = 2.0, 5.0  # the kernel is as wide as the frames are apart, within these limits
NOISE_SHARE = 0.05  # of a frame's variance, which the interpolation need not reproduce
NEIGHBOUR_DEG = 1.5  # frames this close show how well any frame of this wafer can match
USUAL_SCORE = 0.9  # the correlation that a map expects at most, and if it is too thin to measure its own
BLUR_BANDS = 1.5  # a flare runs along its streak as the wafer turns, so this also smooths it in azimuth
# The parts of a match's error, fitted by maximum likelihood to simulated frames at rest.
FLOOR_DEG = 0.03
MISFIT_SHARE = 0.63  # of the misfit, over the root of the correlation peak's curvature
LEFT_OUT_SHARE = 0.36  # of the error with which the map's own frames are placed when each is left out
GAP_SHARE = 0.25  # of a gap between the map's frames, less what the kernel spans
MAX_SIGMA_DEG = 2.0  # a vaguer match could be on a neighbouring flare

# Seven correlations around a peak, times this, are the polynomial through them at each of the finer steps.
_AROUND, _FINER_DEG = np.arange(-3, 4), np.linspace(-1.5, 1.5, 601)
_INTERPOLATION = np.linalg.solve(np.vander(_AROUND).T, np.vander(_FINER_DEG, len(_AROUND)).T)


class MapIndex:
    def __init__(self, streaks: Streaks, azimuths_deg: Doubles, sigmas_deg: Doubles) -> None:
        """For frames in order of azimuth, each with the standard deviation of its own."""
        apart_deg = wrap(azimuths_deg - GRID[:, None], 360)
        width_deg = np.clip(np.percentile(np.diff(azimuths_deg, prepend=azimuths_deg[0]), 90), *KERNEL_DEG)
        kernel, among = (
            np.exp(-0.5 * np.minimum((each / width_deg) ** 2, 50))
            for each in (apart_deg, wrap(azimuths_deg - azimuths_deg[:, None], 360))
        )
        inverse = np.linalg.inv(among + NOISE_SHARE * np.eye(len(among)))
        shares = _single(kernel @ inverse * (kernel.max(axis=1, keepdims=True) > 0.01))
        leaving_out = _single(inverse / inverse.diagonal()[:, None])  # gives each frame less its prediction

        # The specular streak is by far the brightest, and says least about the azimuth.
        rows = _sharp(streaks)
        self._sharp = rows.mean(axis=0), _scales(rows.var(axis=0), 3)
        rows = _contrast(rows, *self._sharp)
        self.pictures = unit_rows(shares @ rows)
        close = np.flatnonzero(azimuths_deg[2:] - azimuths_deg[:-2] < 2 * NEIGHBOUR_DEG)
        scores = np.vecdot(rows[close + 1], unit_rows(rows[close] + rows[close + 2]))
        self.usual_score = min(float(np.median(scores)), USUAL_SCORE) if len(close) > 10 else USUAL_SCORE

        rows = _smooth(streaks)
        self._smooth = rows.mean(axis=0), _scales((leaving_out @ (rows - rows.mean(axis=0))).var(axis=0), 0.5)
        rows = _contrast(rows, *self._smooth)
        self._smooth_pictures = smooth = unit_rows(shares @ rows)

        # What is left of a frame along the map's slope is the error of azimuth that matching it would make.
        nearest = np.rint(azimuths_deg).astype(np.intp)
        slopes = (smooth[(nearest + 1) % len(GRID)] - smooth[nearest - 1]) / 2
        left_out_deg = np.abs(np.vecdot(leaving_out @ rows, slopes)) / (np.vecdot(slopes, slopes) + 1e-9)
        variances = sigmas_deg**2 + (LEFT_OUT_SHARE * left_out_deg.clip(max=MAX_SIGMA_DEG)) ** 2
        # A frame from inside a gap, or from beyond the map's end, matches the nearest frame that there is.
        sides_deg = [np.where(side * apart_deg > 1, side * apart_deg, 180).min(axis=1) for side in (1, -1)]
        gaps_deg = np.maximum(sum(sides_deg) - 2 - 2 * width_deg, 0)
        nearby = np.sqrt(kernel)
        self._variances = FLOOR_DEG**2 + nearby @ variances / nearby.sum(axis=1) + (GAP_SHARE * gaps_deg) ** 2

    def scores(self, streaks: Streaks) -> Floats:
        """(frames, GRID): the correlations."""
        return _contrast(_sharp(streaks), *self._sharp) @ self.pictures.T

    def place(self, streaks: Streaks, near: NDArray[np.intp]) -> tuple[Doubles, Doubles]:
        """The azimuths of frames that match best at those whole degrees, and their standard deviations."""
        rows = _contrast(_smooth(streaks), *self._smooth)
        around = np.vecdot(self._smooth_pictures[(near[:, None] + _AROUND) % len(GRID)], rows[:, None])
        peaks, curvatures = around @ _INTERPOLATION, np.maximum(around[:, 2:5] @ [-1.0, 2.0, -1.0], 1e-6)
        variances = (MISFIT_SHARE * (1 - peaks.max(axis=1))) ** 2 / curvatures + self._variances[near]
        return near + _FINER_DEG[peaks.argmax(axis=1)], np.sqrt(variances)


def _sharp(streaks: Streaks) -> Floats:
    return streaks.reshape(-1, BANDS * COLUMNS).astype(np.float32)


def _smooth(streaks: Streaks) -> Floats:
    levelled = np.tanh(streaks.astype(np.float32) * np.float32(1 / (2 * STRONG_STREAK)))
    return np.asarray(_blur() @ levelled).reshape(len(streaks), -1)


@cache
def _blur() -> Floats:
    """Every second band is enough after it."""
    apart = np.arange(0.5, BANDS, 2)[:, None] - np.arange(BANDS)
    return _single(np.exp(-0.5 * (apart / BLUR_BANDS) ** 2))


def _scales(variances: Floats, floor_of_mean: float) -> Floats:
    return np.asarray((variances + floor_of_mean * variances.mean() + 1e-12) ** -0.5)


def _contrast(rows: Floats, mean: Floats, scales: Floats) -> Floats:
    return unit_rows((rows - mean) * scales)


def _single(matrix: Doubles) -> Floats:
    """Denormal numbers would slow a product many times over, so tiny entries become 0."""
    return np.where(np.abs(matrix) > 1e-6, matrix, 0).astype(np.float32)
