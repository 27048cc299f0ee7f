"""The smoothed path, read off at each frame and cut into stretches of one speed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from rheedd.measure.columns import Columns, Doubles, Mask
from rheedd.track.filter import Numbers, SmoothedStates
from rheedd.track.motion import USUAL_DEG_S2, Mode

MAX_BRIDGE_DEG = 45.0  # of steady rotation between two measurements, as through a shadow
MAX_EDGE_DEG, MAX_EDGE_S = 12.0, 2.0  # from the first or last measurement to the end of a recording
MIN_TURNED_DEG = 12.0  # less than this could be chance, on a picture that the network does not know
MAX_BEYOND_S = 0.06  # a stretch of rotation is given out to one frame beyond its measurements
# After a change of speed by 3%, the wafer turns this many sigmas before it is three sigmas off its line.
HIDDEN_CHANGE_SIGMAS = 100.0
MIN_REST_S = 0.5  # a shorter halt may be a reversal


@dataclass(frozen=True)
class Trajectory(Columns):
    """Only for frames that were placed."""

    azimuths_deg: Doubles  # not folded
    sigmas_deg: Doubles
    rates_deg_s: Doubles
    rate_sigmas_deg_s: Doubles
    modes: Numbers
    stretch_numbers: Numbers  # rises at each change of speed
    runs_s: Doubles  # when the wafer was last lost; within one run, azimuths are continuous
    beyond_s: Doubles  # how long before the first measurement, or after the last

    @classmethod
    def along(cls, path: SmoothedStates, times_s: Doubles) -> Self:
        numbers = np.cumsum(path.changes.astype(np.intp))
        path, numbers = path[path.fitting], numbers[path.fitting]
        if not len(path):
            return cls(*(np.empty(0, own) for own in (float,) * 5 + (np.intp, np.intp, float, float)))
        following = np.searchsorted(path.times_s, times_s - 1e-6)
        before, after = (following - 1).clip(0), following.clip(max=len(path) - 1)
        since_s, until_s = times_s - path.times_s[before], times_s - path.times_s[after]
        gaps_s = path.times_s[after] - path.times_s[before]
        shares = np.where(gaps_s > 0, since_s / np.maximum(gaps_s, 1e-9), 1).clip(0, 1)
        nearest = np.where(shares < 0.5, before, after)
        rates = path.rates_deg_s

        def blend(first: Doubles, second: Doubles) -> Doubles:
            return np.asarray(first + shares * (second - first))

        # A cubic between two measurements, and a straight line beyond the first and the last.
        inside = (1 - shares) * shares * (1 - 2 * shares)
        early, late = (
            path.azimuths_deg[before] + rates[before] * since_s,
            path.azimuths_deg[after] + rates[after] * until_s,
        )
        azimuths_deg = blend(early, late) - inside * (late - early)
        unseen_s = np.minimum(np.abs(since_s), np.abs(until_s))
        between = (numbers[before] != numbers[after]) & (unseen_s > 1e-5)  # two stretches, and in neither
        modes = np.where(between, Mode.RAMP, path.modes[nearest])
        # Beyond the first and the last measurement, a turning stage may be on a ramp that nothing shows.
        may_ramp = (modes == Mode.RAMP) | ((gaps_s == 0) & (modes != Mode.REST))
        sigmas_deg = np.linalg.norm(
            [
                blend(path.sigmas_deg[before], path.sigmas_deg[after]),
                path.rate_sigmas_deg_s[nearest] * unseen_s * (gaps_s == 0),
                may_ramp * USUAL_DEG_S2 * unseen_s**2 / 2,
            ],
            axis=0,
        )
        speeds = np.abs(rates[nearest])
        edge = (unseen_s * speeds < MAX_EDGE_DEG) & (unseen_s < np.where(speeds > 0, MAX_EDGE_S, MIN_REST_S))
        bridged = (path.run_starts_s[before] == path.run_starts_s[after]) & (gaps_s * speeds < MAX_BRIDGE_DEG)
        # Only a recording's own end shows that nothing else happened after the last measurement.
        edge &= np.where(following == 0, edge[0], edge[-1])
        whole = cls(
            times_s,
            azimuths_deg,
            sigmas_deg,
            blend(rates[before], rates[after]),
            path.rate_sigmas_deg_s[nearest],
            modes,
            np.where(between, 2 * numbers[after] - 1, 2 * numbers[nearest]),
            path.run_starts_s[nearest],
            unseen_s * (gaps_s == 0),
        )
        return whole[(unseen_s < 1e-5) | np.where(gaps_s > 0, bridged, edge)]

    @property
    def turning(self) -> Mask:
        return np.asarray((self.modes != Mode.REST) & (self.modes != Mode.RAMP))

    def runs(self) -> Iterator[Self]:
        return self._split(self.runs_s)

    def steady(self) -> Iterator[Self]:
        """The stretches at rest or at one speed that are long enough to mean something."""
        for part in self._split(self.stretch_numbers):
            if part.modes[0] == Mode.REST and part.span_s >= min(MIN_REST_S, self.span_s):
                yield part
            elif part.turning[0] and np.ptp(part.azimuths_deg) >= MIN_TURNED_DEG:
                yield part[part.beyond_s < MAX_BEYOND_S]

    def clear_of_changes(self, first_s: float, last_s: float) -> Self:
        """A steady stretch of a recording with those ends, less what lies next to a change of speed.

        When a change came is never quite known: a gentle one takes a while to outgrow three sigmas. Of a
        short stretch, nothing may be left.
        """
        edges_s = np.abs(self.times_s[[0, -1]] - [first_s, last_s])
        if not self.turning[0]:  # the very end of a ramp, and its very start, look like rest
            margins_s = (edges_s > MAX_BEYOND_S) * np.sqrt(2 * 3 * self.sigmas_deg[[0, -1]] / USUAL_DEG_S2)
            return self.between(self.times_s[0] + margins_s[0], self.times_s[-1] - margins_s[1])
        inner = (edges_s > MAX_EDGE_S) | (edges_s * np.abs(self.rates_deg_s[0]) > MAX_EDGE_DEG)
        margins_deg = inner * self.sigmas_deg[[0, -1]] * HIDDEN_CHANGE_SIGMAS
        clear = (np.abs(self.azimuths_deg[:, None] - self.azimuths_deg[[0, -1]]) >= margins_deg).all(axis=1)
        too_short = margins_deg.any() and np.ptp(self.azimuths_deg) - margins_deg.sum() < MIN_TURNED_DEG
        return self[clear & ~(too_short or clear.sum() < 2)]

    def at(self, times_s: Doubles) -> Doubles:
        """NaN outside its span."""
        return np.interp(times_s, self.times_s, self.azimuths_deg, left=np.nan, right=np.nan)

    def extended(self, times_s: Doubles) -> Self:
        """At those times, with the speed kept beyond its ends."""
        near = self[np.searchsorted(self.times_s, times_s).clip(max=len(self) - 1)]
        azimuths_deg = near.azimuths_deg + near.rates_deg_s * (times_s - near.times_s)
        return replace(near, times_s=times_s, azimuths_deg=azimuths_deg)

    def _split(self, labels: Doubles | Numbers) -> Iterator[Self]:
        edges = np.flatnonzero(np.diff(labels, prepend=np.nan, append=np.nan))
        return (self[first:after] for first, after in pairwise(edges))


class Line(NamedTuple):
    """The straight line that a stretch is given out as. It starts at the stretch's first azimuth."""

    rate_deg_s: float
    rate_sigma_deg_s: float
    sigma_deg: float  # at the worse end
    ripple_deg: float

    @classmethod
    def through(cls, stretch: Trajectory) -> "Line":
        first, last = stretch.sigmas_deg[[0, -1]].tolist()
        if stretch.modes[0] == Mode.REST:
            return cls(0.0, 0.0, float(np.median(stretch.sigmas_deg)), 0.0)
        elapsed_s, turned_deg = (
            stretch.times_s - stretch.times_s[0],
            stretch.azimuths_deg - stretch.azimuths_deg[0],
        )
        rate_deg_s = float(turned_deg[-1] / elapsed_s[-1])
        ripple_deg = float(np.abs(turned_deg - rate_deg_s * elapsed_s).max())
        return cls(
            rate_deg_s,
            float(np.linalg.norm([first, last, ripple_deg]) / elapsed_s[-1]),
            max(first, last),
            ripple_deg,
        )
