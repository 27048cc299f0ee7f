"""Lattice fits for all the steady stretches of a recording, which may also rest and change its speed."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rheedd.measure.features import Features
from rheedd.measure.lattice.flares import Flares, supported, time_flares
from rheedd.measure.lattice.search import LatticeFit, find_lattice
from rheedd.measure.lattice.spots import Sweep

MIN_FRAMES = 20
MIN_FLARES = 6
MIN_FITTED_DEG = 35.0  # less than this holds too few rods to tell one lattice from another
MIN_STEPS = 25  # of a sweep; with fewer, it has turned less than that
MAX_STEPS = 640  # of a sweep: about two turns. Over more, a slight change of speed would spoil the fit
MAX_PAUSE_S = 1.5  # the pattern may seem to stand still for this long in a shadow
HALVINGS = 2


class Stretch(NamedTuple):
    fit: LatticeFit
    flares: Flares


# The rate in degrees a second that something else suggests around a time, or 0.
LikelyRate = Callable[[float], float]


def steady_stretches(features: Features, likely_rate: LikelyRate, halvings: int = HALVINGS) -> list[Stretch]:
    """In order of time. Where one speed does not fit the whole, its halves are tried, so many times over."""
    moving_s = features.times_s[features.moving()] if len(features) >= MIN_FRAMES else np.empty(0)
    spans = np.split(moving_s, np.flatnonzero(np.diff(moving_s) > MAX_PAUSE_S) + 1)
    parts = [features.between(span[0], span[-1]) for span in spans if len(span)]
    found = [stretch for part in parts for stretch in _within(part, likely_rate, halvings)]
    if len(parts) < 2:
        return found
    # A faint pattern may seem to stand still while it turns.
    return _proven(found) or list(_within(features.between(*moving_s[[0, -1]]), likely_rate, 0))


def _proven(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Of several tries, one may fit by chance, so each must show more."""
    return [stretch for stretch in stretches if len(stretch.flares) >= 2 * MIN_FLARES]


def _within(features: Features, likely_rate: LikelyRate, halvings: int) -> Iterator[Stretch]:
    if len(features) < MIN_FRAMES or (steps := Sweep.steps(features)) < MIN_STEPS:
        return
    for rows in np.array_split(np.arange(len(features)), steps // MAX_STEPS + 1):
        yield from _fitted(features[rows[0] : rows[-1] + 1], likely_rate, halvings * (steps > 4 * MIN_STEPS))


def _fitted(features: Features, likely_rate: LikelyRate, halvings: int) -> Iterator[Stretch]:
    if found := _fit(features, likely_rate(float(np.median(features.times_s)))):
        start_s, end_s = np.sort(found.fit.spots.times_s[supported(found.fit)])[[0, -1]]
        rate_deg_s = found.fit.line[0]
        shortest_s = MIN_FITTED_DEG / abs(rate_deg_s) / 2  # the rest may have turned faster
        before, after = features.between(-np.inf, start_s), features.between(end_s)
        if max(before.span_s, after.span_s) > shortest_s:  # spots at other speeds have blurred the fit
            found = _fit(features.between(start_s, end_s), rate_deg_s) or found
        yield from _within(before, likely_rate, halvings - 1) if before.span_s > shortest_s else ()
        yield found
        yield from _within(after, likely_rate, halvings - 1) if after.span_s > shortest_s else ()
    elif halvings > 0:
        for half in (features[: len(features) // 2], features[len(features) // 2 :]):
            yield from _proven(_within(half, likely_rate, halvings - 1))


def _fit(features: Features, likely_deg_s: float) -> Stretch | None:
    if len(features) < MIN_FRAMES or (fit := find_lattice(sweep := Sweep.of(features), likely_deg_s)) is None:
        return None
    if (reversal_s := sweep.reversal_s(fit.geometry.beam_column)) is not None:
        return _fit(
            max(features.between(-np.inf, reversal_s), features.between(reversal_s), key=len), likely_deg_s
        )
    flares = time_flares(fit, features)
    enough = len(flares) >= MIN_FLARES and np.ptp(flares.azimuths_deg) >= MIN_FITTED_DEG
    return Stretch(fit, flares) if enough else None
