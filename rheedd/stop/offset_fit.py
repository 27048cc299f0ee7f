"""Fits azimuth = sign × stage + offset to steady lines from the picture and samples from the stage.

At one speed, an error between the two clocks looks exactly like an offset: 1 s at 1 rpm is 6°. So the clocks'
stated uncertainty, times the speed, is added to the bound. With a standstill or a second speed, the clock
error is measured, and that measurement replaces what was stated.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rheedd.angles import fold, wrap
from rheedd.measure.columns import Doubles
from rheedd.surfaces import Lattice

OUTLIER_DEG = 3.0
MAX_OUTLIER_SHARE = 0.2
MAX_OUTLIER_RUN_S = 0.7  # single outliers are glitches, but a run of them is a real move of the stage
MIN_TURNING_SAMPLES = 3
MIN_HALF_WINDOW_S = 5.0
MIN_SPEED_STEP_DEG_S = 1.5

# A reading that is refreshed only now and then advances in equal steps, and lags by up to one of them.
STEP_SIGMAS = np.linspace(2.0, 5.0, 61)  # a step is about √12 standard deviations of the residuals
MIN_STEP_COHERENCE = 0.8  # random scatter reaches about 0.2
MIN_STEP_SAMPLES = 8  # with fewer, any scatter may be such steps

TRUSTED_CLOCK_S = 1.0
UNKNOWN_CLOCK_S = 120.0  # the uncertainty of a time that states none
MIN_SEARCH_S = 30.0
MAX_SEARCH_S = 120.0
SEARCH_STEP_DEG = 15.0
SEARCH_SAMPLES = 160
CANDIDATES = 4
ALIASES = (-2, -1, 1, 2)
CANDIDATE_SHARE = 0.7  # of the best one's score


@dataclass(frozen=True)
class AzimuthLine:
    """The picture's azimuth along one line, from `start` to `end` on the picture's clock."""

    start: float
    end: float
    azimuth_deg: float
    rate_deg_s: float
    bound_deg: float
    period_deg: float
    clock_s: float
    lattice: Lattice | None = None
    mounting: str | None = None

    def at(self, times: Doubles) -> Doubles:
        return self.azimuth_deg + self.rate_deg_s * (times - self.start)


class StageSamples(NamedTuple):
    """Stage angles in order of time. `clock_s` is the uncertainty of those times."""

    times: Doubles
    angles_deg: Doubles
    clock_s: float
    skew_s: float = 0.0  # a sample's time minus its arrival, if that exceeds the stated uncertainty


@dataclass(frozen=True)
class LineMatch:
    """The mean of azimuth − sign × stage along one line, modulo 360°."""

    line: AzimuthLine
    difference_deg: float
    bound_deg: float
    stale_s: float = 0.0  # how much older than their stamps the stage's readings may be


@dataclass(frozen=True)
class OffsetFit:
    offset_deg: float
    sign: int
    bound_deg: float
    period_deg: float
    matches: list[LineMatch]
    clock_error_s: float | None = None
    clock_bound_s: float = math.inf  # of that measurement


class Contradiction(Exception):
    """The stage did not move as the picture did."""


def pair(lines: list[AzimuthLine], samples: StageSamples, sign: int) -> OffsetFit | None:
    """The offset for this sign, or None if too few samples fall within the lines.

    All lines must have the same period. Raises Contradiction if no offset fits.
    """
    clock_s = math.hypot(samples.clock_s, max(line.clock_s for line in lines))
    if clock_s <= TRUSTED_CLOCK_S:
        try:
            return _with_stated_clock(_matches(lines, samples, sign, 0.0, clock_s), sign, clock_s)
        except Contradiction:
            if measured := _with_measured_clock(lines, samples, sign, clock_s):
                return measured
            raise
    if measured := _with_measured_clock(lines, samples, sign, clock_s):
        return measured
    matches = _matches(lines, samples, sign, 0.0, clock_s)
    slowest = sorted(matches, key=lambda match: (abs(match.line.rate_deg_s), -match.line.end))[:1]
    return _with_stated_clock(slowest, sign, clock_s)


def speeds_differ(lines: list[AzimuthLine]) -> bool:
    return bool(lines) and _speed_range(lines) >= MIN_SPEED_STEP_DEG_S


def _speed_range(lines: list[AzimuthLine]) -> float:
    rates = [line.rate_deg_s for line in lines]
    return max(rates) - min(rates)


def _with_stated_clock(matches: list[LineMatch], sign: int, clock_s: float) -> OffsetFit | None:
    if not matches:
        return None
    return _solve(matches, sign, 0.0, math.hypot(clock_s, max(match.stale_s for match in matches)))


def _with_measured_clock(
    lines: list[AzimuthLine], samples: StageSamples, sign: int, clock_s: float
) -> OffsetFit | None:
    if not speeds_differ(lines):
        return None
    shifts = _search(lines, samples, sign, min(max(clock_s, MIN_SEARCH_S), MAX_SEARCH_S))
    possible = _possible(lines, samples, sign, shifts)
    best = next(filter(None, possible), None)
    if best is None:
        return None
    # Two clock errors fit almost equally well if, in the time between them, one speed gains a whole period on
    # the other. Such aliases are harmless only if they give the same offset, as with a standstill.
    matched = [match.line for match in best.matches]
    step_s = best.period_deg / _speed_range(matched)
    possible += _possible(lines, samples, sign, [(best.clock_error_s or 0) + n * step_s for n in ALIASES])
    rests = any(line.rate_deg_s == 0 for line in matched)
    harmless = (
        abs(wrap(fit.offset_deg - best.offset_deg, best.period_deg)) <= best.bound_deg if fit else rests
        for fit in possible
    )
    return best if all(harmless) else None


def _possible(
    lines: list[AzimuthLine], samples: StageSamples, sign: int, shifts: list[float]
) -> list[OffsetFit | None]:
    """The fits that no sample contradicts."""
    possible = []
    for shift_s in shifts:
        with suppress(Contradiction):
            possible.append(_refined(lines, samples, sign, shift_s))
    return possible


def _refined(lines: list[AzimuthLine], samples: StageSamples, sign: int, shift_s: float) -> OffsetFit | None:
    """None if, at this clock error, too few samples remain to measure it."""
    # The second round checks every sample again, at the finely measured clock error.
    for margin_s in (TRUSTED_CLOCK_S, 0.0):
        matches = _matches(lines, samples, sign, shift_s, margin_s)
        if not speeds_differ([match.line for match in matches]):
            return None
        fit = _solve(matches, sign, shift_s, math.inf)
        shift_s = fit.clock_error_s or 0.0
    return fit


def _search(lines: list[AzimuthLine], samples: StageSamples, sign: int, reach_s: float) -> list[float]:
    """Rough candidates for the clock error, the likeliest first.

    At each trial shift, azimuth − stage is summed as unit vectors. The sum is long if the samples agree.
    """
    period_deg, speed_range = lines[0].period_deg, _speed_range(lines)
    shifts = np.arange(-reach_s, reach_s, min(SEARCH_STEP_DEG / speed_range, TRUSTED_CLOCK_S))
    step = math.ceil(len(samples.times) / SEARCH_SAMPLES) or 1
    times, stage = samples.times[::step], sign * samples.angles_deg[::step]
    radians = 2 * np.pi / period_deg
    sums, counts = np.zeros(len(shifts), complex), np.zeros(len(shifts))
    for line in lines:
        running = np.concatenate([[0], np.cumsum(np.exp(1j * radians * (line.at(times) - stage)))])
        first, last = (np.searchsorted(times, edge + shifts) for edge in (line.start, line.end))
        sums += (running[last] - running[first]) * np.exp(-1j * radians * line.rate_deg_s * shifts)
        counts += last - first
    scores = 2 * np.abs(sums) - counts  # a sample that disagrees counts against
    found: list[float] = []
    enough = CANDIDATE_SHARE * max(scores.max(), 0)
    while len(found) < CANDIDATES and scores.max() > enough:
        peak = np.lexsort((np.abs(shifts), -scores.round(2)))[0]
        found.append(float(shifts[peak]))
        scores[np.abs(shifts - shifts[peak]) * speed_range < period_deg / 2] = 0
    return found


def _matches(
    lines: list[AzimuthLine], samples: StageSamples, sign: int, shift_s: float, margin_s: float
) -> list[LineMatch]:
    """Compares each line with the samples inside it, after taking `shift_s` off their times."""
    times, stage = samples.times - shift_s, sign * samples.angles_deg
    found = []
    for line in lines:
        # Use the samples that lie in the line for any clock error within the margin. If the line is too short
        # for that, the stage must have been steady for the margin's length on both sides of it.
        first, last = line.start + margin_s, line.end - margin_s
        if last < first and not (len(times) and times[0] <= last and first <= times[-1]):
            continue
        half_s = max(abs(last - first) / 2, min(margin_s, MIN_HALF_WINDOW_S))
        inside = np.abs(times - (first + last) / 2) <= half_s
        if inside.sum() >= (MIN_TURNING_SAMPLES if line.rate_deg_s else 1):
            found.append(_match(line, times[inside], line.at(times[inside]) - stage[inside]))
    return found


def _match(line: AzimuthLine, times: Doubles, differences_deg: Doubles) -> LineMatch:
    centre_deg = np.angle(np.exp(1j * np.radians(differences_deg)).sum(), deg=True)
    centre_deg += np.median(wrap(differences_deg - centre_deg, 360))
    residuals = wrap(differences_deg - centre_deg, 360)
    outliers = np.abs(residuals) > OUTLIER_DEG
    edges = np.flatnonzero(np.diff(outliers, prepend=False, append=False))
    if (
        outliers.mean() > MAX_OUTLIER_SHARE
        or (times[edges[1::2] - 1] - times[edges[::2]] > MAX_OUTLIER_RUN_S).any()
    ):
        raise Contradiction
    kept = residuals[~outliers]
    scatter_deg = trend_deg = 0.0
    if (count := len(kept)) > 1:
        # This is Student's t for 95%, to within 4% from five samples on. Importing scipy.stats for it
        # would add about a second to the daemon's start.
        scatter_deg = (2 + 3 / (count - 1)) * kept.std(ddof=1) / math.sqrt(count)
        trend_deg = (kept[: count // 2].mean() - kept[count // 2 :].mean()) / 2
    bound_deg = math.hypot(line.bound_deg, scatter_deg, trend_deg)
    stale_s = _step_deg(line.at(times[~outliers]) - kept, kept) / abs(line.rate_deg_s or math.inf)
    return LineMatch(line, float(centre_deg + kept.mean()), bound_deg, stale_s)


def _step_deg(readings_deg: Doubles, residuals_deg: Doubles) -> float:
    """The step in which the readings advance, or 0 if their scatter is only noise.

    The coherence of a step q is |mean of exp(2πi × advance / q)|, which is 1 if all are multiples of q.
    """
    steps_deg = STEP_SIGMAS * max(float(residuals_deg.std()), 1e-9)
    if len(readings_deg) < MIN_STEP_SAMPLES:
        return float(np.median(steps_deg))
    coherence = np.abs(np.exp(2j * np.pi * np.diff(readings_deg) / steps_deg[:, None]).mean(axis=1))
    return float(steps_deg[coherence.argmax()]) if coherence.max() >= MIN_STEP_COHERENCE else 0.0


def _solve(matches: list[LineMatch], sign: int, shift_s: float, clock_s: float) -> OffsetFit:
    """Weighted least squares for the offset and the clock error, with `clock_s` as a prior on the latter.

    The weights use 95% bounds in place of standard deviations, so the results are 95% bounds too.
    """
    period_deg = matches[0].line.period_deg
    rates = np.array([match.line.rate_deg_s for match in matches])
    bounds = np.array([max(match.bound_deg, 1e-3) for match in matches])
    differences = np.array([match.difference_deg for match in matches])
    slowest_deg = differences[np.abs(rates).argmin()]
    apparent = wrap(differences - slowest_deg, period_deg)
    design = np.column_stack([np.ones_like(rates), rates]) / bounds[:, None]
    prior = np.diag([0.0, max(clock_s, 1e-6) ** -2])
    covariance = np.linalg.inv(design.T @ design + prior)
    offset_deg, error_s = covariance @ design.T @ (apparent / bounds)
    misfits = np.abs(apparent - offset_deg - rates * error_s) / bounds
    if max(misfits.max(), abs(error_s) / max(clock_s, 1e-6)) > 1.5:
        raise Contradiction
    return OffsetFit(
        offset_deg=fold(slowest_deg + offset_deg, period_deg),
        sign=sign,
        # The lines share the model's bias, so together they are no better than the best one.
        bound_deg=max(math.sqrt(covariance[0, 0]), float(bounds.min())),
        period_deg=period_deg,
        matches=matches,
        clock_error_s=shift_s + float(error_s) if speeds_differ([m.line for m in matches]) else None,
        clock_bound_s=math.sqrt(covariance[1, 1]),
    )
