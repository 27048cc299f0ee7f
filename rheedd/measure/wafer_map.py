"""The wafer map: the streaks of one mounted wafer, indexed by azimuth from 0° to 360°.

Any frame is placed by correlating it with the map, which works at rest, on a ramp and on any surface. The map
knows where it is thin, and a poor match counts as no evidence.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Columns, Doubles, Floats, Mask
from rheedd.measure.features import BANDS, COLUMNS, Features, unit_rows
from rheedd.surfaces import Lattice

BIN_DEG = 1.0  # the map keeps the mean of the frames in each such bin
GRID = np.arange(360.0)  # and is compared with a frame at these azimuths
MAX_GAP_DEG = 25.0  # a whole turn has no wider hole; a deep shadow leaves one
KERNEL_SHARE, KERNEL_DEG = 1.2, (2.0, 5.0)  # its width, as a share of the frames' spacing, and its limits
NOISE_SHARE = 0.05  # of a frame's variance, which the interpolation need not reproduce
NEIGHBOUR_DEG = 1.5  # frames this close show how well any frame of this wafer can match
USUAL_SCORE = (
    0.9  # a correlation; no map expects more, and one that is too thin to measure its own expects this
)
FITS, RECOGNISED = 0.65, 0.88  # a match's correlation, as a share of the usual one
MAX_RIVAL_SHARE = 0.9  # of the best correlation, for that at an azimuth which is not equivalent
DECISIVE = 1.3  # a match's misfit must be this many times smaller than that at an equivalent azimuth
# The parts of a match's error, fitted by maximum likelihood to 900 simulated frames at rest.
FLOOR_DEG = 0.02
MISFIT_SHARE = 0.25  # of the misfit, over the root of the correlation peak's curvature
LEFT_OUT_SHARE = 0.33  # of the error with which the map's own frames are placed when each is left out
GAP_SHARE = 0.25  # of a gap between the map's frames, less what the kernel spans
MAX_SIGMA_DEG = 2.0  # a vaguer match could be on a neighbouring flare
WORSE = 1.5  # times the bias: such frames do not refresh a map that still serves
BATCH = 256

# Seven correlations around a peak, times this, are the polynomial through them at each of the finer steps.
_AROUND, _FINER_DEG = np.arange(-3, 4), np.linspace(-1, 1, 401)
_INTERPOLATION = np.linalg.solve(np.vander(_AROUND).T, np.vander(_FINER_DEG, len(_AROUND)).T)


@dataclass(frozen=True)
class Views(Features):
    """Frames whose azimuth is known. Thumbnails are relative to the usual brightness at their time."""

    azimuths_deg: Doubles
    sigmas_deg: Doubles

    def binned(self) -> Self:
        """The mean of the frames in each bin, by growing azimuth from 0 to 360. Times are then unordered."""
        azimuths_deg = self.azimuths_deg % 360
        order = np.argsort(azimuths_deg)
        starts = np.flatnonzero(np.diff(azimuths_deg[order] // BIN_DEG, prepend=-1))
        counts = np.diff(starts, append=len(order))

        def mean(column: np.ndarray) -> np.ndarray:
            total = column[order[starts]].astype(np.float32 if column.ndim > 1 else float)
            for later in range(1, counts.max()):
                total[counts > later] += column[order[starts[counts > later] + later]]
            return np.asarray((total.T / counts.astype(total.dtype)).T, column.dtype)

        return type(self)(*map(mean, vars(replace(self, azimuths_deg=azimuths_deg)).values()))


@dataclass(frozen=True)
class Matches(Columns):
    azimuths_deg: Doubles
    sigmas_deg: Doubles
    qualities: (
        Doubles  # the correlation, as a share of the map's usual one; 0 if another azimuth fits as well
    )
    moduli_deg: (
        Doubles  # 360 if the frame tells which part of the turn it shows, else 180 or the map's symmetry
    )

    def fitting(self) -> Self:
        return self[(self.qualities > FITS) & (self.sigmas_deg < MAX_SIGMA_DEG)]

    def recognised(self) -> bool:
        """Whether these frames show the map's own wafer, and not just one like it."""
        return len(self) > 0 and bool(np.median(self.qualities) > RECOGNISED)


@dataclass(frozen=True)
class WaferMap:
    views: Views  # binned
    lattice: Lattice | None
    symmetry_deg: float  # the lattice repeats after this
    period_deg: float  # zero is named modulo this
    bias_deg: float  # the standard deviation of the error that all its azimuths share
    network_knows: bool  # the network's azimuths agree with it
    mounting: str | None = None
    named_by_streaks: bool = True  # the streaks that it holds would name its zero as it is named
    renamed_deg: float = 0.0  # the sum of what growers have added to its azimuths, by naming its axes

    @property
    def identity(self) -> tuple[str | None, float, float]:
        """Two maps that share it are of one mounting, and have one zero."""
        return self.mounting, self.renamed_deg, self.period_deg

    def named(self, shift_deg: float, period_deg: float) -> Self:
        """With the zero that a grower has given it."""
        return replace(
            self.turned(shift_deg),
            period_deg=period_deg,
            network_knows=self.network_knows and wrap(shift_deg, self.symmetry_deg) == 0,
            named_by_streaks=False,
            renamed_deg=(self.renamed_deg + shift_deg) % 360,
        )

    @property
    def whole(self) -> bool:
        return bool(
            np.diff(self.views.azimuths_deg, append=self.views.azimuths_deg[0] + 360).max() < MAX_GAP_DEG
        )

    def turned(self, by_deg: float) -> Self:
        return replace(
            self, views=replace(self.views, azimuths_deg=self.views.azimuths_deg + by_deg).binned()
        )

    def refreshed(self, own: Self) -> Self:
        """New frames replace the old in their bins. If the surface has changed, those between go too.

        A frame that was placed much less closely than one beside it is left out.
        """
        old, new = self.views, own.views
        unchanged = self.match(new[:: 1 + len(new) // 60]).recognised()
        if own.bias_deg > WORSE * self.bias_deg and (unchanged or not own.whole):
            return self  # frames from short moves are placed less closely than those of a steady turn
        reach_deg = BIN_DEG / 2 if unchanged else MAX_GAP_DEG / 2
        kept = old[_distances_deg(old.azimuths_deg, np.sort(new.azimuths_deg % 360)) > reach_deg]
        views = Views.joined([kept, new])
        beside = np.abs(wrap(views.azimuths_deg - views.azimuths_deg[:, None], 360)) < KERNEL_DEG[0]
        best_deg = np.where(beside, np.hypot(views.sigmas_deg, own.bias_deg), np.inf).min(axis=1)
        return replace(
            self,
            views=views[views.sigmas_deg <= WORSE * best_deg].binned(),
            bias_deg=own.bias_deg if own.whole else self.bias_deg,
        )

    def likeness(self, other: Self, shift_deg: float) -> float:
        """The mean correlation of two maps' streaks, once that is added to this one's azimuths."""
        own = np.roll(self._index.pictures, round(shift_deg), axis=0)
        return float(np.vdot(own, other._index.pictures)) / len(GRID)

    def match(self, frames: Features) -> Matches:
        parts = [self._match(frames[start : start + BATCH]) for start in range(0, len(frames), BATCH)]
        return Matches.joined(parts) if parts else Matches(*np.empty((5, 0)))

    def _match(self, frames: Features) -> Matches:
        index = self._index
        scores = index.contrast(frames) @ index.pictures.T
        best = scores.argmax(axis=1)
        around = np.take_along_axis(scores, (best[:, None] + _AROUND) % len(GRID), axis=1)
        peaks = around @ _INTERPOLATION
        azimuths_deg, top = best + _FINER_DEG[peaks.argmax(axis=1)], peaks.max(axis=1).clip(1e-3, 0.999)
        curvature = np.maximum(around[:, 2:5] @ [-1.0, 2.0, -1.0], 1e-6)
        sigmas_deg = np.hypot(MISFIT_SHARE * (1 - top) / np.sqrt(curvature), index.sigmas_deg[best])

        def rival(among: Mask) -> Doubles:
            return np.asarray(np.where(among, scores, 0).max(axis=1), float)

        apart_deg = np.abs(wrap(GRID - best[:, None], 360))
        equivalent = np.abs(wrap(apart_deg, self.symmetry_deg)) < 4 + 2 * sigmas_deg[:, None]
        qualities = np.where(rival(~equivalent) < MAX_RIVAL_SHARE * top, top / index.usual_score, 0)
        others = equivalent & (apart_deg > self.symmetry_deg / 2)
        beats_all, beats_most = (
            1 - rival(among) > DECISIVE * (1 - top) for among in (others, others & (apart_deg < 170))
        )
        moduli_deg = np.select([beats_all, beats_most], [360.0, 180.0], self.symmetry_deg)
        return Matches(frames.times_s, azimuths_deg, sigmas_deg, qualities, moduli_deg)

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self.views)


class _Index:
    """The map at each azimuth of GRID, ready for correlation."""

    def __init__(self, views: Views) -> None:
        rows = views.streaks.reshape(len(views), -1).astype(np.float32)
        self._mean = rows.mean(axis=0)
        variances = rows.var(axis=0)
        # The specular streak is by far the brightest, and says least about the azimuth.
        self._scale = (variances + 3 * variances.mean() + 1e-12) ** -0.5
        rows = self.contrast(views)
        apart_deg = wrap(views.azimuths_deg - GRID[:, None], 360)
        # Gaussian-process interpolation, with one width all round. Otherwise a grid point that averages more
        # frames would fit better than its neighbours, and pull every match towards it.
        spacing_deg = np.percentile(np.diff(views.azimuths_deg, prepend=views.azimuths_deg[0]), 90)
        width_deg = float(np.clip(spacing_deg * KERNEL_SHARE, *KERNEL_DEG))
        weights, among = (
            np.exp(-0.5 * np.minimum((each / width_deg) ** 2, 50))
            for each in (apart_deg, wrap(views.azimuths_deg - views.azimuths_deg[:, None], 360))
        )
        inverse = np.linalg.inv(among + NOISE_SHARE * np.eye(len(views)))
        coefficients = _single(inverse) @ rows
        self.pictures = unit_rows(_single(weights) @ coefficients) * (
            weights.max(axis=1, keepdims=True) > 0.01
        )

        # Leave-one-out residuals have a closed form. Their part along the map's slope is an error of azimuth.
        nearest = np.rint(views.azimuths_deg).astype(np.intp)
        slopes = (self.pictures[(nearest + 1) % len(GRID)] - self.pictures[nearest - 1]) / 2
        left_out_deg = (
            np.vecdot(coefficients, slopes) / inverse.diagonal() / (np.vecdot(slopes, slopes) + 1e-9)
        )
        variances = (
            views.sigmas_deg**2 + (LEFT_OUT_SHARE * np.minimum(np.abs(left_out_deg), MAX_SIGMA_DEG)) ** 2
        )
        # A frame from inside a gap, or from beyond the map's end, matches the nearest frame that there is.
        sides_deg = [np.where(side * apart_deg > 1, side * apart_deg, 180).min(axis=1) for side in (1, -1)]
        gaps_deg = np.maximum(sum(sides_deg) - 2 - 2 * width_deg, 0)
        nearby = weights**0.25  # twice as wide
        self.sigmas_deg = np.sqrt(
            FLOOR_DEG**2 + nearby @ variances / nearby.sum(axis=1) + (GAP_SHARE * gaps_deg) ** 2
        )
        close = np.flatnonzero(views.azimuths_deg[2:] - views.azimuths_deg[:-2] < 2 * NEIGHBOUR_DEG)[
            :: 1 + len(views) // 100
        ]
        scores = np.einsum("ij,ij->i", rows[close + 1], unit_rows(rows[close] + rows[close + 2]))
        self.usual_score = min(float(np.median(scores)), USUAL_SCORE) if len(close) > 10 else USUAL_SCORE

    def contrast(self, frames: Features) -> Floats:
        rows = frames.streaks.reshape(-1, BANDS * COLUMNS).astype(np.float32)
        return unit_rows((rows - self._mean) * self._scale)


def _single(matrix: Doubles) -> Floats:
    """Denormal numbers would slow a product many times over, so tiny entries become 0."""
    return np.where(np.abs(matrix) > 1e-7, matrix, 0).astype(np.float32)


def _distances_deg(azimuths_deg: Doubles, ordered_deg: Doubles) -> Doubles:
    """From each azimuth to the nearest of the ordered ones, round the circle."""
    after = np.searchsorted(ordered_deg, azimuths_deg % 360)
    sides = ordered_deg[[after - 1, after % len(ordered_deg)]]
    return np.asarray(np.abs(wrap(sides - azimuths_deg, 360)).min(axis=0))
