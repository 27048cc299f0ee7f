"""Equal moves with halts between them, re-timed as one steady rotation, so that they can make a wafer map.

An alignment turns a new wafer by such moves. A stage speeds up and brakes at a constant acceleration, so a
move's speed is a trapezoid in time. The pictures show roughly when each move starts and ends. A few lengths
of ramp are tried until the streaks fit a lattice, and the trapezoids are then fitted to its flares.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rheedd.measure.columns import Columns, Doubles
from rheedd.measure.features import Features
from rheedd.measure.lattice.flares import time_flares
from rheedd.measure.lattice.search import LatticeFit, find_lattice
from rheedd.measure.lattice.spots import Sweep

C = TypeVar("C", bound=Columns)

RAMP_SHARES = (0.05, 0.15, 0.29, 0.46)  # of a move's time, for each of its two ramps
MIN_HALT_S = 1.0  # in a shadow, the pattern may seem to stand still for less than this
MIN_MOVE_S = 1.5  # half a turn takes longer, at any speed that frames can follow
SAME_LENGTH = 0.1  # moves whose times differ by less than this share are taken to be equal
UNSEEN_SHARE = 0.003  # of a move: the wafer turns about half a degree before its picture changes
MAX_MISS_FRAMES = 2.0  # between when a fitted move starts or ends and when it was seen to
RAMP_DOUBT = 1.5  # flares on a ramp err alike, so its error is this many times what least squares finds
THINNING = 0.4  # of the step between frames at full speed; closer frames, on the ramps, are left out


@dataclass(frozen=True)
class Moves:
    middles_s: Doubles
    length_s: float
    ramp_share: float
    ramp_errors: tuple[Doubles, Doubles] = (np.zeros(1), np.zeros(1))  # steady times, and sigmas in degrees

    def steady_s(self, times_s: Doubles) -> Doubles:
        """How long the wafer would have taken to turn as far as it has by each time, always at full speed."""
        ramp, shares = self.ramp_share, ((times_s[:, None] - self.middles_s) / self.length_s + 0.5).clip(0, 1)
        starting, braking = np.minimum(shares, ramp), (shares - 1 + ramp).clip(0)
        turned = shares - starting + (starting**2 - braking**2) / (2 * ramp)
        return np.asarray(self.length_s * turned.sum(axis=1))

    def seen_s(self) -> Doubles:
        """(moves, 2): when pictures would show each to start and to end."""
        half_s = self.length_s * _seen_share(self.ramp_share) / 2
        return np.column_stack([self.middles_s - half_s, self.middles_s + half_s])

    def sigmas_deg(self, steady_s: Doubles) -> Doubles:
        """What the ramps add to the error at those times. Near a halt there are few flares to fit them to."""
        return np.interp(steady_s, *self.ramp_errors)

    def retimed(self, rows: C) -> C:
        rows = rows.between(self.middles_s[0] - self.length_s / 2, self.middles_s[-1] + self.length_s / 2)
        steady_s, step_s = (
            self.steady_s(rows.times_s),
            np.median(np.diff(rows.times_s)) if len(rows) > 1 else 1,
        )
        return replace(rows, times_s=steady_s)[np.diff(steady_s // (THINNING * step_s), prepend=-1) > 0]


def equal_moves(features: Features) -> Moves | None:
    """The latest two or more, if they make about a turn and their streaks fit a lattice."""
    spans_s = _equal_spans_s(features)
    if len(spans_s) < 2:
        return None
    seen_s = float(np.median(np.diff(spans_s)))
    trials = [Moves(spans_s.mean(axis=1), seen_s / _seen_share(ramp), ramp) for ramp in RAMP_SHARES]
    for _ in range(2):
        fits = [(fit, moves) for moves in trials if (fit := find_lattice(Sweep.of(moves.retimed(features))))]
        best = max(fits, key=lambda pair: pair[0].indexed.evidence, default=None)
        if best is None or np.ptp(best[0].indexed.azimuths) < 1.5 * np.pi:
            return None
        trials, beam_column = [_refined(*best, features, spans_s)], best[0].geometry.beam_column
    # A move out and back, or a shorter second one, can fit the flares as well.
    went_back = Sweep.of(trials[0].retimed(features)).reversal_s(beam_column) is not None
    misses_frames = np.abs(trials[0].seen_s() - spans_s) / np.median(np.diff(features.times_s))
    return None if went_back or misses_frames.max() > MAX_MISS_FRAMES else trials[0]


def _refined(fit: LatticeFit, moves: Moves, features: Features, spans_s: Doubles) -> Moves:
    """Robust least squares, to the flares and to when the moves were seen to start and to end."""
    from scipy.optimize import least_squares  # importing it takes longer than most analyses

    flares = time_flares(fit, moves.retimed(features))
    # Added to a Unix time, the solver's small trial steps would be rounded away.
    origin_s = moves.middles_s[0]
    frames_s, spans_s = features.times_s - origin_s, spans_s - origin_s
    flares_s = np.interp(flares.times_s, moves.steady_s(features.times_s), frames_s)

    # The values are a line's rate and first azimuth, a move's length and ramp share, and the moves' middles.
    def azimuths_deg(values: Doubles, times_s: Doubles) -> Doubles:
        return np.asarray(np.polyval(values[:2], Moves(values[4:], *values[2:4]).steady_s(times_s)))

    def misses(values: Doubles) -> Doubles:
        return np.append(
            (azimuths_deg(values, flares_s) - flares.azimuths_deg) / flares.sigmas_deg,
            (Moves(values[4:], *values[2:4]).seen_s() - spans_s) / np.median(np.diff(frames_s)),
        )

    start = np.r_[fit.line, moves.length_s, moves.ramp_share, moves.middles_s - origin_s]
    limits = np.full((2, len(start)), np.inf) * [[-1], [1]]
    limits[:, 3] = 1e-3, 0.5
    best = least_squares(misses, start, bounds=tuple(limits), loss="soft_l1")
    fitted = Moves(origin_s + best.x[4:], *best.x[2:4])
    slopes = np.array([azimuths_deg(best.x + step, frames_s) for step in 1e-6 * np.eye(len(start))])
    slopes = (slopes - azimuths_deg(best.x, frames_s)).T / 1e-6
    sigmas_deg = RAMP_DOUBT * np.linalg.norm(slopes @ np.linalg.pinv(np.asarray(best.jac, float)), axis=1)
    return replace(fitted, ramp_errors=(fitted.steady_s(features.times_s), sigmas_deg - sigmas_deg.min()))


def _seen_share(ramp_share: float) -> float:
    """Of a move's time. Its very start and end change the picture too little to show."""
    return float(1 - np.sqrt(8 * ramp_share * (1 - ramp_share) * UNSEEN_SHARE))


def _equal_spans_s(features: Features) -> Doubles:
    """(moves, 2): when each of the latest moves of one length was seen to start and to end."""
    moving_s = features.times_s[features.moving()]
    spans = np.split(moving_s, np.flatnonzero(np.diff(moving_s) > MIN_HALT_S) + 1)
    if len(spans) < 2:
        return np.empty((0, 2))
    seen = np.array([_seen_s(features, span[0], span[-1]) for span in spans])
    seen = seen[np.diff(seen)[:, 0] > MIN_MOVE_S]
    lengths_s = np.diff(seen)[:, 0]
    alike = np.abs(lengths_s / lengths_s[-1:] - 1) < SAME_LENGTH
    # A short move between two long ones leaves the second to start from another picture.
    halts_s = [seen[:-1, 1] + MIN_HALT_S / 3, seen[1:, 0] - MIN_HALT_S / 3]
    after, before = (features[rows - 1] for rows in np.searchsorted(features.times_s, halts_s))
    alike[:-1] &= ~before.changed_since(after)
    return np.asarray(seen[len(seen) - np.cumprod(alike[::-1]).sum() :])


def _seen_s(features: Features, first_s: float, last_s: float) -> tuple[float, float]:
    """A move's start and end, found by comparing its frames with the still pictures on either side."""
    first, last = np.searchsorted(features.times_s, [first_s, last_s]).tolist()
    move = features[max(first - 2, 0) : last + 1]
    left, away = (move.changed_since(move[np.full(len(move), end)]) for end in (0, -1))
    return float(move.times_s[left.argmax()]), float(move.times_s[::-1][away[::-1].argmax()])
