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
from rheedd.measure.features import BATCH, Features, Streaks
from rheedd.measure.map_index import GRID, MAX_SIGMA_DEG, MapIndex
from rheedd.surfaces import Lattice

BIN_DEG = 1.0  # the map keeps the mean of the frames in each such bin
MAX_GAP_DEG = 25.0  # a whole turn has no wider hole; a deep shadow leaves one
FITS, RECOGNISED = 0.65, 0.88  # a match's correlation, as a share of the usual one; other wafers reach 0.85
MAX_RIVAL_SHARE = 0.9  # of the best correlation, for that at an azimuth which is not equivalent
DECISIVE = 1.3  # a match's misfit must be this many times smaller than that at an equivalent azimuth
# On an axis, errors on the two sides of the beam partly cancel: in simulations, this share of them.
AXIS_GAIN, AXIS_REACH_DEG = 0.35, 2.0
WORSE = 1.5  # a frame that is placed this many times less closely than one beside it is left out


@dataclass(frozen=True)
class Views(Columns):
    """Frames whose azimuth is known. Thumbnails are relative to the usual brightness at their time."""

    streaks: Streaks
    thumbnails: Floats
    azimuths_deg: Doubles
    sigmas_deg: Doubles

    def best(self, floor_deg: float) -> Self:
        """Drops the frames whose sigma far exceeds both a neighbour's and `floor_deg`."""
        bins, best_deg = (
            (self.azimuths_deg % 360 // BIN_DEG).astype(np.intp) % len(GRID),
            np.full(len(GRID), np.inf),
        )
        np.minimum.at(best_deg, bins, self.sigmas_deg)
        beside_deg = np.min([np.roll(best_deg, by) for by in range(-2, 3)], axis=0)[bins]
        return self[self.sigmas_deg <= WORSE * np.hypot(beside_deg, floor_deg)]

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
    qualities: Doubles  # the correlation, as a share of the usual one; 0 if another azimuth fits as well
    moduli_deg: Doubles  # 360 if the frame tells which part of the turn it shows, else 180 or the symmetry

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
    namings: int = 0  # how often they have; of two maps of one mounting, that with more has the right zero

    @property
    def identity(self) -> tuple[str | None, float, float]:
        """Two maps that share it are of one mounting, and have one zero."""
        return self.mounting, self.renamed_deg, self.period_deg

    def outranks(self, other: Self) -> bool:
        """Whether it holds a name that a grower gave after the other map was begun."""
        return self.mounting == other.mounting and self.namings > other.namings

    def named(self, shift_deg: float, period_deg: float) -> Self:
        """With the zero that a grower has given it."""
        return replace(
            self.turned(shift_deg),
            period_deg=period_deg,
            network_knows=self.network_knows and wrap(shift_deg, self.symmetry_deg) == 0,
            named_by_streaks=False,
            namings=self.namings + 1,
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
        """With new frames of the same mounting. If the surface has changed, they replace the old ones."""
        old, new, bias_deg = self.views, own.views, own.bias_deg
        if self.match(new[:: 1 + len(new) // 60]).recognised():
            bias_deg = min(own.bias_deg, self.bias_deg)
        elif own.whole or own.bias_deg <= WORSE * self.bias_deg:
            old = old[_apart_deg(old, new).min(axis=1) > MAX_GAP_DEG / 2]
        else:
            return self
        views = Views.joined(
            [old, replace(new, sigmas_deg=np.maximum(new.sigmas_deg, own.bias_deg - bias_deg))]
        )
        return replace(self, views=views.best(bias_deg).binned(), bias_deg=bias_deg)

    def likeness(self, other: Self, shift_deg: float, *, odd: bool = False) -> float:
        """The correlation of two maps' streaks, once that is added to this one's azimuths.

        With `odd`, it is that of what differs half a turn on, which comes from offcut and wobble.
        """
        own, theirs = np.roll(self._index.pictures, round(shift_deg), axis=0), other._index.pictures
        if odd:
            own, theirs = (each[:180] - each[180:] for each in (own, theirs))
        return float(np.vdot(own, theirs) / (np.linalg.norm(own) * np.linalg.norm(theirs) + 1e-9))

    def match(self, frames: Features | Views) -> Matches:
        parts = [self._match(frames[start : start + BATCH]) for start in range(0, len(frames), BATCH)]
        return Matches.joined(parts) if parts else Matches(*np.empty((5, 0)))

    def _match(self, frames: Features | Views) -> Matches:
        index = self._index
        scores = index.scores(frames.streaks)
        best, top = scores.argmax(axis=1), scores.max(axis=1).astype(float).clip(1e-3, 0.999)
        azimuths_deg, sigmas_deg = index.place(frames.streaks, best)
        from_axis_deg = wrap(azimuths_deg, self.symmetry_deg)
        sigmas_deg *= 1 - AXIS_GAIN * np.exp(-0.5 * (from_axis_deg / AXIS_REACH_DEG) ** 2)

        def rival(among: Mask) -> Doubles:
            return np.asarray(np.where(among, scores, 0).max(axis=1), float)

        apart_deg = np.abs(wrap(GRID - best[:, None], 360))
        equivalent = np.abs(wrap(apart_deg, self.symmetry_deg)) < 4 + 2 * sigmas_deg[:, None]
        # The flank of a broad peak is no rival; the sigma accounts for it.
        peaks = (scores >= np.roll(scores, 1, axis=1)) & (scores >= np.roll(scores, -1, axis=1))
        qualities = np.where(rival(peaks & ~equivalent) < MAX_RIVAL_SHARE * top, top / index.usual_score, 0)
        others = equivalent & (apart_deg > self.symmetry_deg / 2)
        beats_all, beats_most = (
            1 - rival(among) > DECISIVE * (1 - top) for among in (others, others & (apart_deg < 170))
        )
        moduli_deg = np.select([beats_all, beats_most], [360.0, 180.0], self.symmetry_deg)
        return Matches(frames.times_s, azimuths_deg, sigmas_deg, qualities, moduli_deg)

    @cached_property
    def _index(self) -> MapIndex:
        return MapIndex(self.views.streaks, self.views.azimuths_deg, self.views.sigmas_deg)


def _apart_deg(first: Views, second: Views) -> Doubles:
    return np.asarray(np.abs(wrap(first.azimuths_deg[:, None] - second.azimuths_deg, 360)))
