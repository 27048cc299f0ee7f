"""Whether two turns show the same mounted wafer, and which of its equivalent axes is which.

Holder shadows, wobble and offcut come once a turn, whatever the reconstruction does, while a crystal looks
the same half a turn on. So a mounting's signature is its thumbnails less those half a turn later. A wafer
that has slipped in its holder has the same signature, but shifted against the crystal's axes.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles
from rheedd.measure.wafer_map import WaferMap

STEPS = 720
HARMONICS = np.arange(1, 46, 2)
SHIFTS_DEG = np.arange(0, 360, 0.1)
# Three clamps look the same a third of a turn on, and so does a (111) face. The other harmonics are unique.
UNIQUE = HARMONICS % 3 != 0
DARK_SHARE = 0.15  # of the usual brightness; added before the logarithm
MIN_CONTRAST = 0.004  # root mean square, of the logarithm; less may be noise or drift
SAME, OTHER = 0.85, 0.75  # correlations; between the two, the pictures cannot tell
COARSELY_SAME = 0.5  # turns of one mounting with frames 7° apart reach 0.65 or more
MAX_SHIFT_DEG = 0.6  # between the signatures of one mounting, as closely as they can be placed
OFFCUT_MARGIN = 0.1  # a correlation; with no offcut, those at all equivalent axes are this close to 0
OFFCUT_WEIGHT = 0.5  # of the lead that the streaks give one axis; it is added to the thumbnails' correlation
MAX_DIMMING = 0.3  # of the logarithm; the shallowest shadows dim by more, and drift by less
MAX_SLIP_DEG = 5.0  # after more, it may as well be the next wafer in the same holder


@dataclass(frozen=True)
class Comparison:
    verdict: Literal["same", "slipped", "other", "unknown"]
    # For the first two: what to add to the new map's azimuths. It leads from one mirror plane to another.
    shift_deg: float = 0.0


def has_signature(wafer_map: WaferMap) -> bool:
    return wafer_map.whole and bool(np.linalg.norm(_signature(wafer_map)[UNIQUE]) > MIN_CONTRAST)


def compare(new: WaferMap, old: WaferMap) -> Comparison:
    if new.lattice != old.lattice:
        return Comparison("other")
    if not (has_signature(new) and has_signature(old)):
        return Comparison("unknown")
    whole, unique = _correlations(new, old)
    best = int(whole.argmax())
    slip_deg = wrap(float(SHIFTS_DEG[best]), new.symmetry_deg / 2)
    shift_deg = float(SHIFTS_DEG[best] - slip_deg)
    if whole[best] < OTHER:
        return Comparison("other")
    # Integer-order streaks outlast any reconstruction, and so does the way in which offcut shifts them.
    offcut, *rivals = (
        new.likeness(old, shift_deg + by, odd=True) for by in np.arange(0, 360, new.symmetry_deg)
    )
    # With much offcut a reconstruction shows in the thumbnails, and the streaks make up for that.
    likeness = min(whole[best], unique[best] + OFFCUT_WEIGHT * max(offcut - max(*rivals, 0), 0))
    if likeness < SAME:
        return Comparison("other" if likeness < OTHER else "unknown")
    # The crystal may have turned by whole mirror planes, in a holder that looks as it did.
    between, on_axes = (new.likeness(old, shift_deg + own) for own in (new.symmetry_deg / 2, 0))
    if abs(slip_deg) > MAX_SLIP_DEG or between > on_axes or max(rivals) > offcut + OFFCUT_MARGIN:
        return Comparison("other")
    return Comparison("same" if abs(slip_deg) < MAX_SHIFT_DEG else "slipped", shift_deg)


def may_be_unmoved(new: WaferMap, old: WaferMap) -> bool:
    """For maps with one zero: whether their shadows lie together, as far as their frames can show.

    The frames of a fast turn miss the edges of the shadows. Two such turns of one mounting then correlate
    poorly, and seem shifted by up to half the step between frames.
    """
    step_deg = max(float(np.percentile(np.diff(each.views.azimuths_deg), 90)) for each in (new, old))
    apart_deg = np.abs(wrap(SHIFTS_DEG, 360))
    whole = np.where(apart_deg < 2 * MAX_SLIP_DEG, _correlations(new, old)[0], 0)
    return bool(whole.max() > COARSELY_SAME and apart_deg[whole.argmax()] < step_deg / 2)


def same_shadows(part: WaferMap, whole: WaferMap) -> bool:
    """For part of a turn whose streaks match the whole map. After a slip, its shadows do not."""
    own, theirs = (np.log(each.views.thumbnails.mean(axis=(1, 2)) + DARK_SHARE) for each in (part, whole))
    apart = np.abs(own - np.interp(part.views.azimuths_deg, whole.views.azimuths_deg, theirs, period=360))
    return bool(np.percentile(apart, 98) < MAX_DIMMING)


def _correlations(new: WaferMap, old: WaferMap) -> list[Doubles]:
    """Of the signatures at each of SHIFTS_DEG: with all harmonics, and with the unique ones."""
    own, theirs = _signature(new), _signature(old)
    products = (theirs * own.conj()).sum(axis=1)
    turns = np.exp(1j * np.outer(np.radians(SHIFTS_DEG), HARMONICS))

    def weighted(weights: Doubles) -> Doubles:
        lengths = [np.sqrt(weights @ np.square(np.abs(each)).sum(axis=1)) for each in (own, theirs)]
        return np.asarray((turns @ (weights * products)).real / (lengths[0] * lengths[1]))

    # High harmonics are faint, and it is they that place a shadow's edge.
    return [weighted(np.sqrt(harmonics)) for harmonics in (HARMONICS, HARMONICS * UNIQUE)]


def _signature(wafer_map: WaferMap) -> np.ndarray:
    """(HARMONICS, pixels): the odd Fourier terms, round the turn, of the logarithm of the thumbnails."""
    views = wafer_map.views
    logs = np.log(views.thumbnails.reshape(len(views), -1) + DARK_SHARE)
    places = np.arange(STEPS) * 360 / STEPS
    even = np.array([np.interp(places, views.azimuths_deg, pixel, period=360) for pixel in logs.T])
    return np.asarray(np.fft.rfft(even)[:, HARMONICS].T / (STEPS * len(even) ** 0.5))
