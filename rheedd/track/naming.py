"""Which of a lattice's equivalent axes is zero.

The estimator follows the wafer modulo its lattice's symmetry. A name says what to add to that azimuth, and
modulo what the sum is right. It comes from the wafer map if the wafer is known, and else from its streaks.
"""

from typing import NamedTuple

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles
from rheedd.measure.model import ModelInfo
from rheedd.measure.network import NetworkOutputs
from rheedd.measure.wafer_map import Matches, WaferMap
from rheedd.track.trajectory import Trajectory

# A missing half-order streak proves little: the surface may have none. So mild log odds do not add up,
# however many frames repeat them, and strong ones count only if few point the other way.
SECTOR_DEG = 4.0  # frames within one sector show the same thing, and count once
MILD_LOG_ODDS = 1.5  # typical of surfaces whose axes look alike
MIN_MEAN_LOG_ODDS = 1.0  # over all sectors; such surfaces lean now one way and now the other
AGREES_DEG = 1.5  # an output that is further off has misread the streaks, and is often sure of the axis too
# Support is the sum of the sectors' log odds beyond mild ones.
MAX_SECTOR_SUPPORT = 2.0  # so that one odd view cannot name the axis
MIN_SUPPORT = 7.0  # so at least four sectors
MIN_SUPPORT_A_SECTOR = 0.15  # in a long video, a few sectors lean strongly by chance
MAX_DISSENT = 0.15  # of the support, or of the matches, may point the other way


class AxisName(NamedTuple):
    shift_deg: float
    period_deg: float
    on_map: bool = False  # the sum is the wafer map's azimuth, out of 360


class Run(NamedTuple):
    """Frames through which the wafer was followed without a break."""

    trajectory: Trajectory  # as the estimator counts
    name: AxisName


def network_shift_deg(
    azimuths_deg: Doubles, sure: NetworkOutputs, period_deg: float, *, ease: float = 1
) -> float | None:
    """0 or half the period, to be added to the azimuths at those outputs; None if they do not tell.

    With `ease`, that many times less evidence will do, as it does for keeping a name.
    """
    apart_deg = sure.azimuths_deg - azimuths_deg
    agreeing = np.abs(wrap(apart_deg, period_deg / 2)) < AGREES_DEG + 2 * sure.sigmas_deg
    if not agreeing.any():
        return None
    log_odds = np.where(np.abs(wrap(apart_deg, period_deg)) < period_deg / 4, sure.log_odds, -sure.log_odds)
    # A second turn shows what the first did, so it shares its sectors.
    sectors = (azimuths_deg[agreeing] % 360 // SECTOR_DEG).astype(int)
    counts = np.bincount(sectors)
    means = np.bincount(sectors, log_odds[agreeing])[counts > 0] / counts[counts > 0]
    this, other = (
        float((sign * means - MILD_LOG_ODDS).clip(0, MAX_SECTOR_SUPPORT).sum()) for sign in (1, -1)
    )
    support, dissent = max(this, other), min(this, other)
    if (
        ease * support < max(MIN_SUPPORT, MIN_SUPPORT_A_SECTOR * len(means))
        or dissent > ease * MAX_DISSENT * support
    ):
        return None
    if ease * abs(means.mean()) < MIN_MEAN_LOG_ODDS:
        return None
    return 0.0 if this > other else period_deg / 2


def name_without_half_orders(info: ModelInfo, *, confirmed: bool) -> AxisName:
    """For a wafer that the network follows. Other evidence may have `confirmed` its axes.

    To the bundled model, a strong c(2×2) looks like a plain lattice that is turned by 45°.
    """
    return AxisName(0.0, info.period_deg / (2 if confirmed or not info.bundled else 4))


def name_from_matches(azimuths_deg: Doubles, matches: Matches, wafer_map: WaferMap) -> AxisName | None:
    """For frames of the map's own wafer, which the estimator put at those azimuths."""
    step_deg = wafer_map.symmetry_deg / 2
    shifts_deg = np.rint((matches.azimuths_deg - azimuths_deg) / step_deg) * step_deg
    # Where offcut and wobble do not show, only the reconstruction tells axes apart, and it may change.
    choices = [(360.0, wafer_map.period_deg), *[(180.0, wafer_map.period_deg)] * wafer_map.named_by_streaks]
    for modulus_deg, period_deg in (
        *choices,
        (wafer_map.symmetry_deg, min(wafer_map.symmetry_deg, wafer_map.period_deg)),
    ):
        telling = shifts_deg[(matches.moduli_deg >= modulus_deg) & np.isfinite(shifts_deg)] % modulus_deg
        values, counts = np.unique(telling, return_counts=True)
        if 3 * len(telling) >= len(matches) > 0 and counts.max() >= (1 - MAX_DISSENT) * len(telling):
            return AxisName(float(values[counts.argmax()]), period_deg, on_map=modulus_deg == 360)
    return None
