"""The best line through a stretch's votes and mirror crossings, and how wrong it may be.

Three things are fitted: the azimuth, the rate, and the network's bias, which only crossings can reveal.
Neighbouring votes share their errors, so CORRELATED_DEG of rotation counts as one measurement, however many
frames it holds. Evidence that scatters more than it claims to widens the bound.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, floor, hypot, sqrt

import numpy as np

from rheedd.estimate.line import MAD_TO_SIGMA, Line, median
from rheedd.estimate.model import ModelInfo
from rheedd.estimate.symmetry import Crossing
from rheedd.estimate.votes import Doubles, Votes

SIGMAS_95 = 2.0
CORRELATED_DEG = 10.0
MIRROR_BIAS_DEG = 0.04  # shared by all crossings: a codec shows faint detail a little late
OUTLIER_SIGMAS = 3.0  # where a measurement has lost half of its weight
PRIOR_CROSSINGS = 5  # the crossings' own sigmas count as much as the scatter of this many
MIN_CROSSING_SCALE = 0.4
ROUNDS = 3

# By the azimuth, not folded, at which each should be.
Crossings = Mapping[float, Crossing]


@dataclass(frozen=True)
class Rotation:
    line: Line
    covariance: Doubles  # of the line's azimuth and rate
    network_bias_deg: float
    crossing_misfit: float  # their scatter over what they claim; near 1 when the speed is steady

    def bound_deg(self, time_s: float) -> float:
        lever = np.array([1, time_s - self.line.time_s])
        return SIGMAS_95 * hypot(sqrt(lever @ self.covariance @ lever), MIRROR_BIAS_DEG)

    @property
    def rate_bound_deg_s(self) -> float:
        return SIGMAS_95 * sqrt(self.covariance[1, 1])


def mirror_azimuths(line: Line, start_s: float, end_s: float, period_deg: float) -> list[float]:
    """Those that the line passes between two times, in that order. Square lattices mirror every 45°."""
    spacing_deg = 45.0 if period_deg % 90 == 0 else 30.0
    if end_s <= start_s:
        return []
    low, high = sorted((line.at(start_s) / spacing_deg, line.at(end_s) / spacing_deg))
    return sorted((step * spacing_deg for step in range(ceil(low), floor(high) + 1)), key=line.when)


def fit_rotation(
    near: Line, sure: Votes, crossings: Crossings, info: ModelInfo, rounds: int = ROUNDS
) -> Rotation:
    """Reweighted least squares, starting from a line that is already within a degree or two."""
    centre_s = float(sure.times_s.mean())
    near = Line(centre_s, near.at(centre_s), near.rate_deg_s)
    voted = near.residuals(sure, info.period_deg)
    vote_terms = np.column_stack([np.ones(len(sure)), sure.times_s - centre_s, np.ones(len(sure))])
    share = min(abs(near.rate_deg_s) * median(np.diff(sure.times_s)) / CORRELATED_DEG, 1)

    rows = [(azimuth_deg, found.time_s, found.sigma_deg) for azimuth_deg, found in crossings.items()]
    azimuths_deg, times_s, sigmas_deg = np.reshape(rows, (-1, 3)).T
    mirrored = azimuths_deg - near.at(times_s)
    mirror_terms = np.column_stack([np.ones(len(rows)), times_s - centre_s, np.zeros(len(rows))])

    change = np.array([median(mirrored) if len(rows) > 2 else 0.0, 0, 0])
    change[2] = median(voted) - change[0]
    for _ in range(rounds):
        vote_errors = (voted - vote_terms @ change) / sure.sigmas_deg
        vote_scale = max(MAD_TO_SIGMA * median(np.abs(vote_errors)), 1)
        vote_weights = share * _trust(vote_errors / vote_scale) / (vote_scale * sure.sigmas_deg) ** 2

        errors = (mirrored - mirror_terms @ change) / sigmas_deg
        misfit = _misfit(errors)
        scale = max(misfit, MIN_CROSSING_SCALE)
        weights = _trust(errors / scale) / (scale * sigmas_deg) ** 2

        normal = (vote_terms.T * vote_weights) @ vote_terms + (mirror_terms.T * weights) @ mirror_terms
        normal[2, 2] += (SIGMAS_95 / info.calibration.bias_deg) ** 2
        covariance = np.linalg.inv(normal)
        change = covariance @ (vote_terms.T @ (vote_weights * voted) + mirror_terms.T @ (weights * mirrored))
    line = Line(centre_s, near.azimuth_deg + float(change[0]), near.rate_deg_s + float(change[1]))
    return Rotation(line, covariance[:2, :2], float(change[2]), misfit)


def _trust(errors: Doubles) -> Doubles:
    return 1 / (1 + (errors / OUTLIER_SIGMAS) ** 4)


def _misfit(errors: Doubles) -> float:
    """A shadow spoils one crossing in fifteen or so: the worst few say nothing about the others."""
    squares = np.sort(errors**2)
    kept = len(squares) - len(squares) // 6
    squares[kept:] = np.minimum(squares[kept:], OUTLIER_SIGMAS**2)
    return sqrt((PRIOR_CROSSINGS + squares.sum()) / (PRIOR_CROSSINGS + max(len(squares) - 2, 0)))
