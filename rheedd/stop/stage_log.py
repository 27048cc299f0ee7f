"""The stage's own angles, in order of time, and how far their clock can be trusted.

Arrival times check that clock. A sample cannot arrive before it was measured, and the quickest sample of a
steady stream arrives just after. A batch or a plugin's log may be late by any amount, so its arrival shows
nothing. The time of a sample that states no uncertainty is therefore trusted only in a steady stream.
"""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles
from rheedd.messages import TIME_UNCERTAINTY_S, StageSample
from rheedd.stop.offset_fit import UNKNOWN_CLOCK_S, StageSamples

MIN_SPACING_S = 0.1
MAX_SAMPLES = 100_000
SAME_SOURCE_S = 0.5  # samples whose clock is this much worse than the best come from another source
DOUBT_LASTS_S = 86_400.0
MIN_DOUBT_S = 0.05  # a smaller error cannot be told from the noise of its measurement
AHEAD_LASTS_S = 60.0
PACE_SHARE = 0.5  # in a stream, the gaps between arrivals match those between stamps to within this
UNSTATED = -1.0  # in place of a sample's uncertainty
LAG_BLOCK_S = 30.0  # a stream is judged in pieces, since its clock may be set meanwhile


class StageLog:
    def __init__(self) -> None:
        self._rows: list[tuple[float, float, float, float]] = []  # time, angle, uncertainty, delay
        self._doubt_s = 0.0
        self._doubt_time = -math.inf
        # how far samples were stamped ahead of their arrival
        self._ahead_s, self._ahead_time = 0.0, -math.inf

    def add(self, now: float, sample: StageSample, direct: bool) -> bool:
        """Returns False for a repeated sample. A `direct` one came as a request, and not from a log."""
        stated_s = UNSTATED if sample.time_uncertainty_s is None else sample.time_uncertainty_s
        if sample.time - now > max(stated_s, 0.0):
            recent_s = self._ahead_s if now - self._ahead_time < AHEAD_LASTS_S else 0.0
            self._ahead_s, self._ahead_time = max(sample.time - now, recent_s), now
        delay_s = now - sample.time if direct else math.inf
        row = (sample.time, sample.angle_deg % 360, stated_s, delay_s)
        index = bisect_left(self._rows, row)
        for held in self._rows[max(index - 1, 0) : index + 1]:
            if (
                abs(held[0] - sample.time) < MIN_SPACING_S
                and _at_best_s(held) <= _at_best_s(row) + SAME_SOURCE_S
            ):
                return False
        self._rows.insert(index, row)
        return True

    def doubt(self, now: float, error_s: float) -> None:
        """The clock was measured to be this far off. For a day, no sample's time counts as any better."""
        self._doubt_s, self._doubt_time = abs(error_s) * (abs(error_s) > MIN_DOUBT_S), now

    def clear(self) -> None:
        self._rows.clear()
        self._ahead_time = -math.inf

    def forget_before(self, time: float) -> None:
        del self._rows[: max(bisect_left(self._rows, (time,)), len(self._rows) - MAX_SAMPLES)]

    def between(self, now: float, start: float, end: float) -> StageSamples:
        rows = self._rows[bisect_left(self._rows, (start,)) : bisect_left(self._rows, (end,))]
        times, angles, clocks, delays = np.array(rows).reshape(-1, 4).T
        sent = np.flatnonzero(np.isfinite(delays))
        streamed = np.isin(np.arange(len(times)), sent[_streams(times[sent], delays[sent])])
        clocks = np.where(clocks == UNSTATED, np.where(streamed, TIME_UNCERTAINTY_S, UNKNOWN_CLOCK_S), clocks)
        best = clocks <= clocks.min(initial=math.inf) + SAME_SOURCE_S
        doubt_s = self._doubt_s if now - self._doubt_time < DOUBT_LASTS_S else 0.0
        ahead_s = self._ahead_s if self._ahead_time > start else 0.0
        direct = best & np.isfinite(delays)
        skew_s = max(ahead_s, -_lag_s(times[direct], delays[direct]), key=abs)
        stated_s = float(clocks[best].max(initial=0.0))
        clock_s = max(stated_s, doubt_s, abs(skew_s))
        return StageSamples(times[best], angles[best], clock_s, skew_s if abs(skew_s) > stated_s else 0.0)

    def latest_deg(self) -> float | None:
        return self._rows[-1][1] if self._rows else None

    def rests_at(self, angle_deg: float, within_deg: float, since: float, for_s: float) -> bool:
        """Whether the newest samples, all after `since`, have stayed at that angle for so long."""
        for time, angle, *_ in reversed(self._rows):
            if time < since or abs(wrap(angle - angle_deg, 360)) > within_deg:
                return False
            if self._rows[-1][0] - time >= for_s:
                return True
        return False


def _at_best_s(row: tuple[float, float, float, float]) -> float:
    """The smallest uncertainty that this sample's time can be given."""
    _, _, stated_s, delay_s = row
    if stated_s != UNSTATED:
        return stated_s
    return TIME_UNCERTAINTY_S if math.isfinite(delay_s) else UNKNOWN_CLOCK_S


def _streams(times: Doubles, delays_s: Doubles) -> NDArray[np.intp]:
    """The indices of every three consecutive samples that arrived at the pace of their time stamps."""
    paced = np.abs(np.diff(delays_s)) < PACE_SHARE * np.diff(times)
    return np.asarray(np.flatnonzero(paced[:-1] & paced[1:])[:, None] + np.arange(3))


def _lag_s(times: Doubles, delays_s: Doubles) -> float:
    """How far the stage's clock runs behind: the smallest delay in a stream, or 0 without a stream."""
    streams = _streams(times, delays_s)
    if not len(streams):
        return 0.0
    streamed, quickest_s = streams[:, 0], delays_s[streams].min(axis=1)
    blocks = int((times[streamed[-1]] - times[streamed[0]]) / LAG_BLOCK_S)
    pieces = np.array_split(quickest_s, min(max(blocks, 1), len(streamed)))
    return max(0.0, *(float(piece.min()) for piece in pieces))
