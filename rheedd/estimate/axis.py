"""Which of the two axes half a period apart is which.

A missing half-order streak proves little: the surface may have none. So mild leanings do not add up, however
many frames repeat them, and strong ones count only if few point the other way.
"""

import numpy as np

from rheedd.angles import wrap
from rheedd.estimate.line import Line
from rheedd.estimate.votes import Votes

SECTOR_DEG = 4.0  # votes within one sector show the same thing, and count once
MILD_LEAN = 1.5
MIN_SUPPORT = 6.0
MIN_SUPPORT_A_SECTOR = 0.15
MAX_DISSENT = 0.15  # of the support


def axis_shift_deg(line: Line, sure: Votes, period_deg: float) -> float | None:
    """What to add to the line to name its axis: 0 or half the period. None if the votes do not tell."""
    expected_deg = line.at(sure.times_s)
    same_half = np.abs(wrap(sure.angles_deg - expected_deg, period_deg)) < period_deg / 4
    # A second turn shows what the first did.
    sectors = (expected_deg % 360 // SECTOR_DEG).astype(int)
    counts = np.bincount(sectors)
    leans = np.bincount(sectors, np.where(same_half, sure.lean, -sure.lean))[counts > 0] / counts[counts > 0]
    this, other = (float((sign * leans - MILD_LEAN).clip(0).sum()) for sign in (1, -1))
    support, dissent = max(this, other), min(this, other)
    if support < max(MIN_SUPPORT, MIN_SUPPORT_A_SECTOR * len(leans)) or dissent > MAX_DISSENT * support:
        return None
    return 0.0 if this > other else period_deg / 2
