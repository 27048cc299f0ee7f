"""A wafer that stands still: whether it does, and where."""

from dataclasses import dataclass
from math import hypot

import numpy as np

from rheedd.angles import wrap
from rheedd.estimate.fit import SIGMAS_95
from rheedd.estimate.line import Line, jitter, median
from rheedd.estimate.symmetry import Features
from rheedd.estimate.symmetry.texture import averaging, bells, flat, lengths
from rheedd.estimate.votes import Doubles, Votes

MAX_CREEP_DEG = 0.3
MAX_JITTER_DEG = 0.6
MATCH_REACH_DEG = 3.0
MATCH_BLUR_DEG = 0.4
MAX_MATCH_STEP_DEG = 1.2
MIN_MATCH = 0.3
MATCH_BOUND_DEG = 0.12
MATCH_BOUND_STEPS = 0.4  # a picture's age is uncertain by a part of a frame


@dataclass(frozen=True)
class Place:
    azimuth_deg: float  # not folded
    bound_deg: float


def resting_place(sure: Votes, near_deg: float, period_deg: float) -> Place | None:
    """Where the network puts the wafer, on the branch nearest `near_deg`; None if it is moving."""
    branch = Line(0, near_deg + wrap(float(sure.angles_deg[-1]) - near_deg, period_deg / 2), 0)
    residuals = branch.residuals(sure, period_deg)
    centre_deg, jitter_deg = median(residuals), jitter(residuals)
    third = len(residuals) // 3
    ends = (residuals[:third], residuals[-third:], residuals[-3:])
    creep_deg = float(np.ptp([centre_deg, *map(median, ends)]))
    if jitter_deg > MAX_JITTER_DEG or creep_deg > MAX_CREEP_DEG + 1.5 * jitter_deg:
        return None
    return Place(branch.azimuth_deg + centre_deg, SIGMAS_95 * median(sure.sigmas_deg))


def passes(place: Place, azimuths_deg: Doubles) -> np.ndarray:
    """Which pictures of a turning wafer were taken close to this place."""
    return np.flatnonzero(np.abs(wrap(azimuths_deg - place.azimuth_deg, 360)) < MATCH_REACH_DEG)


def matched(
    place: Place, resting: Features, passing: Features, azimuths_deg: Doubles, bound_deg: float
) -> Place:
    """A better place, if the resting pictures look like those taken in passing at azimuths known to `bound_deg`.

    Whole turns only: with an offcut, the picture half a turn away is a different one.
    """
    offsets_deg = wrap(azimuths_deg - place.azimuth_deg, 360)
    step_deg = float(np.diff(np.sort([-MATCH_REACH_DEG, *offsets_deg, MATCH_REACH_DEG])).max())
    if step_deg > MAX_MATCH_STEP_DEG:
        return place
    moving = flat(passing)
    fixed = moving.mean(axis=0)  # dust and the specular streak match at every azimuth
    moving, still = moving - fixed, flat(resting).mean(axis=0) - fixed
    likeness = moving @ still / (lengths(moving) * np.linalg.norm(still) + 1e-6)
    grid_deg = np.linspace(-MATCH_REACH_DEG, MATCH_REACH_DEG, 301) / 2
    curve = averaging(bells(grid_deg, offsets_deg, max(MATCH_BLUR_DEG, step_deg))) @ likeness
    best = int(curve.argmax())
    match_bound_deg = hypot(bound_deg, MATCH_BOUND_DEG, MATCH_BOUND_STEPS * step_deg)
    if curve[best] < MIN_MATCH or best in (0, len(curve) - 1) or match_bound_deg > place.bound_deg:
        return place
    return Place(place.azimuth_deg + float(grid_deg[best]), match_bound_deg)
