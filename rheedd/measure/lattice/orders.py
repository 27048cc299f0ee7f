"""Which streaks are of integer order, and which axis is zero.

Fractional streaks are the weaker ones between the others. Each sublattice is weighed by how much weaker the
rods that it leaves out are than those that stay, by how usual its spacing is, and by the axis network.
Where that cannot be told, as with a strong c(2×2) or √3×√3, two lattices with different axes remain.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from math import erf, exp, log, pi, sqrt

import numpy as np

from rheedd.measure.axis_network import CONFIRMING_LOG_ODDS
from rheedd.measure.columns import Doubles
from rheedd.measure.features import COLUMNS
from rheedd.measure.lattice.geometry import Complex, Geometry
from rheedd.measure.lattice.reciprocal import ReciprocalMap

# What the vectors of a lattice are multiplied by to give each sublattice of the same shape.
SUBLATTICES = {"square": (1 + 1j, 2), "hexagonal": (1.5 + 0.75**0.5 * 1j, 2), "rectangular": (2,)}
MIN_SPACING_PX = 4.0  # closer streaks blur into one another
FAINT_SHARE = 0.06  # of the strongest rods; fainter ones count as this faint
LIT_SHARE = 0.15
CLEARLY_WEAKER, WEAKER = 0.35, 0.65  # shares of the other rods' strength
# Natural logarithms of ratios of strength.
USUAL_SCATTER = 0.2  # between rings of integer-order rods, which multiple scattering makes unequal
CLASS_SCATTER = 0.1  # between whole classes of them
STRONGEST_FRACTIONAL, WEAKEST_FRACTIONAL = log(0.95), log(FAINT_SHARE)
# The angle between integer-order streaks in radians, and the spread of its logarithm, for guns of 10 to
# 30 keV and surface lattices of 3.8 to 4.6 Å, or 3.1 to 4.6 Å if hexagonal.
USUAL_ANGLES = {"square": (0.0235, 0.22), "hexagonal": (0.026, 0.28), "rectangular": (0.0166, 0.22)}
UNUSUAL_SHARE = 0.04  # of labs have another gun or crystal
# On a rough surface, integer-order rods break into spots, and fractional ones may then be the stronger.
ROUGH_SHARE = 0.2
STRONGER_DENSITY = 0.15  # Bragg peaks may also make one class of integer-order rods much the stronger
SURE = 0.89
POSSIBLE_ODDS = 0.35  # that every second streak is of half order; above this, it is not ruled out
CLEAR_LOG_RATIO, MAX_LOG_RATIO = 5.0, 12.0  # of likelihoods; no prior outweighs a clear one
MIN_RINGS = 3
MIN_INNER_SHARE = 0.09
MIN_SIGMAS = 4.0  # for a class of fractional rods to count as seen
MIN_FRACTIONAL_SHARE = 0.04  # of the integer-order rods' strength


@dataclass(frozen=True)
class Orders:
    factor: complex  # from the fitted lattice's vectors to the integer-order ones
    certain: bool  # False if a lattice with other axes is about as likely
    axes_log_odds: float  # the other evidence alone, that these are the axes


def integer_orders(reciprocal: ReciprocalMap, geometry: Geometry, zero_log_odds: float) -> Orders | None:
    """None if the two innermost rings of rods are not both lit: one ring alone fits any lattice.

    `zero_log_odds` is other evidence that the fitted lattice has the axes of the integer-order one.
    """
    half_period = np.angle(SUBLATTICES[geometry.lattice][0]) or 1
    factors, log_likelihoods = map(np.array, zip(*_candidates(reciprocal, geometry), strict=True))
    other_axes = np.rint(np.angle(factors) / half_period) % 2 == 1
    axes_log_odds = np.where(other_axes, -zero_log_odds, zero_log_odds)
    chances = np.exp(log_likelihoods + axes_log_odds / 2) * [plausibility(geometry, own) for own in factors]
    chances /= chances.sum()
    # It is the finest lattice that cannot be ruled out.
    chosen = np.searchsorted(np.cumsum(chances), 1 - SURE)
    factor, log_odds = complex(factors[chosen]), float(axes_log_odds[chosen])

    radii, strengths = _rings(reciprocal, rods(geometry, factor))
    inner = strengths[radii < 1.01 * abs(factor * sum(geometry.basis))]
    if len(inner) < 2 or inner.min() < MIN_INNER_SHARE * strengths.max():
        return None
    if geometry.lattice == "rectangular":
        return Orders(factor, _has_its_own_axes(reciprocal, geometry, factor), log_odds)
    judged = np.count_nonzero(strengths > FAINT_SHARE * strengths.max()) >= MIN_RINGS
    axes_chance = chances[other_axes == other_axes[chosen]].sum()
    # Bragg peaks can make one class of integer-order rods five times as strong as the others. So if a finer
    # lattice with other axes is lit, its weakness proves nothing, and the other evidence must rule it out.
    step = SUBLATTICES[geometry.lattice][0]
    finer_is_lit = _share(reciprocal, *_split(geometry, factor / step, step))[0] > LIT_SHARE
    # It must also back a spacing that few guns and crystals give, as that of a strong c(4×4)'s streaks.
    unusual = plausibility(geometry, factor) < 2 * UNUSUAL_SHARE
    backed = log_odds >= CONFIRMING_LOG_ODDS * (finer_is_lit or unusual)
    return Orders(factor, bool(judged and backed and axes_chance > SURE), log_odds)


def _candidates(reciprocal: ReciprocalMap, geometry: Geometry) -> list[tuple[complex, float]]:
    """The factor and the log likelihood of each lattice that may be of integer order, the finest first.

    A step leads to a coarser sublattice. Candidates lie up to two steps beyond the last certain one, and
    their log likelihood is the sum over those steps. A clear second step so outweighs an unclear first one,
    as on c(4×4), which has three classes of weak rods. A doubled square lattice is reached in one step and in
    two, and counts for both.
    """
    steps, finest = SUBLATTICES[geometry.lattice], 1 + 0j
    log_ratio = cache(partial(_log_ratio, reciprocal, geometry))

    def weakest_step(factor: complex) -> complex:
        return min(steps, key=lambda step: _share(reciprocal, *_split(geometry, factor, step)))

    def strengths(factor: complex) -> Doubles:
        return _rings(reciprocal, rods(geometry, factor))[1]

    for step in steps:
        resolved = geometry.spacing_px * abs(finest / step) > MIN_SPACING_PX
        if resolved and log_ratio(finest / step, step) < CLEAR_LOG_RATIO:
            finest /= step
    while log_ratio(finest, step := weakest_step(finest)) >= CLEAR_LOG_RATIO:
        finest *= step
    found = {finest: 0.0} | {finest * step: log_ratio(finest, step) for step in steps}
    lit = LIT_SHARE * strengths(finest).max(initial=0)
    for first, second in product(steps, repeat=2):
        factor = finest * first * second
        # With fewer lit rings, noise and the fading of the rods pass for a contrast.
        if factor not in found and np.count_nonzero(strengths(factor) > lit) >= MIN_RINGS:
            found[factor] = log_ratio(finest, first) + log_ratio(finest * first, second)
    return sorted(found.items(), key=lambda item: abs(item[0]))


def _has_its_own_axes(reciprocal: ReciprocalMap, geometry: Geometry, factor: complex) -> bool:
    """Halving a rectangular lattice's long side, or doubling its short one, swaps its two axes."""
    vectors = rods(geometry, factor)
    odd = np.rint((vectors / factor).imag / geometry.spacing_px) % 2 == 1
    prior = plausibility(geometry, factor) / plausibility(geometry, factor * geometry.aspect)
    finer = fractional_strength(reciprocal, geometry, (0, 0.5), factor)[0]
    return (
        finer < CLEARLY_WEAKER and _share(reciprocal, vectors[~odd], vectors[odd])[0] * prior**0.25 > WEAKER
    )


def may_be_halved(reciprocal: ReciprocalMap, geometry: Geometry, factor: complex) -> bool:
    """Whether every second streak may be of half order. That would not move the axes."""
    prior = plausibility(geometry, 2 * factor) / plausibility(geometry, factor)
    return _log_ratio(reciprocal, geometry, factor, 2) + log(prior) > log(POSSIBLE_ODDS)


def rods(geometry: Geometry, factor: complex = 1, offset: tuple[float, float] = (0, 0)) -> Complex:
    """Those in view. `offset` is in the basis, whose first vector is across the beam at azimuth 0."""
    first, second = geometry.basis
    reach = int(COLUMNS / 2 / (0.85 * abs(factor * first))) + 1
    h, k = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    vectors = ((h + offset[0]) * first + (k + offset[1]) * second) * factor
    return np.asarray(vectors[(np.abs(vectors) > 1e-6) & (np.abs(vectors) < COLUMNS / 2)])


def fractional_strength(
    reciprocal: ReciprocalMap, geometry: Geometry, offset: tuple[float, float], factor: complex = 1
) -> tuple[float, float]:
    """The strength of that class of rods as a share of the integer-order ones', and its standard error."""
    return _share(reciprocal, rods(geometry, factor), rods(geometry, factor, offset))


def _share(reciprocal: ReciprocalMap, strong: Complex, vectors: Complex) -> tuple[float, float]:
    radii, strengths = _rings(reciprocal, strong)
    if not len(radii) or strengths.max() <= 0:
        return np.inf, np.inf
    vectors = vectors[np.abs(vectors) > MIN_SPACING_PX * 1.2]
    seen, usual = reciprocal.at(vectors), np.interp(np.abs(vectors), radii, strengths.clip(0), right=0)
    return _slope(usual[np.isfinite(seen)], seen[np.isfinite(seen)])


def twofold_axis_deg(reciprocal: ReciprocalMap, geometry: Geometry) -> float | None:
    """0 or 90, whichever azimuth of a square lattice shows twofold streaks; None if both do, or neither."""
    halves, quarters = (_difference(reciprocal, geometry, order) for order in (0.5, 0.25))
    if halves is None:
        return None
    shares = [fractional_strength(reciprocal, geometry, offset)[0] for offset in ((0.5, 0), (0, 0.5))]
    if quarters is not None and quarters != halves and shares[1 - quarters] > MIN_FRACTIONAL_SHARE:
        return 90.0 * halves
    # A fourfold axis has half-order streaks too, and two domains, as on silicon, are seldom quite equal.
    return 90.0 * halves if quarters is None and shares[1 - halves] < shares[halves] / 2 else None


def _difference(reciprocal: ReciprocalMap, geometry: Geometry, order: float) -> int | None:
    """Which axis, 0 or 1, clearly has the stronger rods of that order, rod by rod against those 90° on."""
    radii, strengths = _rings(reciprocal, rods(geometry))
    vectors = rods(geometry, 1, (order, 0))
    excess = reciprocal.at(vectors) - reciprocal.at(1j * vectors)
    usual = np.interp(np.abs(vectors), radii, strengths.clip(0), right=0)[np.isfinite(excess)]
    share, error = _slope(usual, excess[np.isfinite(excess)])
    return int(share < 0) if abs(share) > max(MIN_FRACTIONAL_SHARE, MIN_SIGMAS * error) else None


def _slope(usual: Doubles, seen: Doubles) -> tuple[float, float]:
    """Of a line through the origin, with its standard error. Opposite rods share frames, and count as one."""
    weight = float(usual @ usual) + 1e-12
    share = float(usual @ seen) / weight
    return share, sqrt(2 * float(np.sum((usual * (seen - share * usual)) ** 2))) / weight + 1e-3


def _rings(reciprocal: ReciprocalMap, vectors: Complex) -> tuple[Doubles, Doubles]:
    """The distances from the origin at which these rods were seen, and their mean strength at each."""
    strengths = reciprocal.at(vectors)
    seen = np.isfinite(strengths)
    radii, ring = np.unique(np.abs(vectors[seen]).round(3), return_inverse=True)
    return radii, np.bincount(ring, strengths[seen]) / np.bincount(ring)


def _split(geometry: Geometry, factor: complex, step: complex) -> tuple[Complex, Complex]:
    """The rods in a sublattice, and those outside it."""
    vectors = rods(geometry, factor)
    inside = np.abs(geometry.nearest_rods(vectors / (factor * step)) - vectors / (factor * step)) < 1e-3
    return vectors[inside], vectors[~inside]


def _contrast(
    reciprocal: ReciprocalMap, geometry: Geometry, factor: complex, step: complex
) -> tuple[float, float]:
    """The log ratio of the rods outside a sublattice to those in it, and its standard error.

    It is a least-squares fit of log strength = a + b·radius + c·radius² + ratio·(outside), one ring a point.
    """
    kept, left_out = (_rings(reciprocal, vectors) for vectors in _split(geometry, factor, step))
    radii, strengths = (np.concatenate(parts) for parts in zip(kept, left_out, strict=True))
    if not len(kept[0]) or not len(left_out[0]) or strengths.max() <= 0:
        return 0.0, 1.0
    outside = np.arange(len(radii)) >= len(kept[0])
    # Far out, all rods fade into the noise alike.
    reach = max(radii[strengths > LIT_SHARE * strengths.max()].max(), kept[0][0]) * 1.001
    near = radii <= reach
    logs = np.log(np.maximum(strengths[near], FAINT_SHARE * strengths.max() / 2))
    radii = radii[near] / reach
    terms = np.array([outside[near], np.ones(len(logs)), radii, radii**2]).T
    # The trend with radius is held gently towards falling by a factor of e² across the rings.
    stiffness, expected = np.diag([1e-6, 1e-6, 1, 1]) * USUAL_SCATTER**2, np.array([0, 0, -0.5, -0.5])
    covariance = np.linalg.inv(terms.T @ terms + stiffness)
    fitted = covariance @ (terms.T @ logs + stiffness @ expected)
    variance = (np.sum((logs - terms @ fitted) ** 2) + 2 * USUAL_SCATTER**2) / (2 + max(len(logs) - 3, 0))
    return float(fitted[0]), sqrt(variance * covariance[0, 0])


def _log_ratio(reciprocal: ReciprocalMap, geometry: Geometry, factor: complex, step: complex) -> float:
    """The log likelihood ratio that the rods outside the sublattice are fractional."""
    if _share(reciprocal, *_split(geometry, factor, step))[0] < CLEARLY_WEAKER:
        return MAX_LOG_RATIO
    ratio, error = _contrast(reciprocal, geometry, factor, step)
    spread = np.hypot(error, CLASS_SCATTER)
    if_integer = exp(-0.5 * (ratio / spread) ** 2) / (sqrt(2 * pi) * spread) + STRONGER_DENSITY * (ratio > 0)
    weaker = (1 + erf((STRONGEST_FRACTIONAL - ratio) / (error * sqrt(2)))) / 2
    if_fractional = (weaker + ROUGH_SHARE * (1 - weaker)) / (STRONGEST_FRACTIONAL - WEAKEST_FRACTIONAL)
    return min(log(if_fractional / (if_integer + 1e-300)), MAX_LOG_RATIO)


def plausibility(geometry: Geometry, factor: complex) -> float:
    """Of integer-order streaks so far apart. The Laue circles' curvature makes their spacing an angle."""
    if geometry.distance_px < 0:
        return 1.0
    usual, spread = USUAL_ANGLES[geometry.lattice]
    angle = geometry.spacing_px * abs(factor) / geometry.distance_px
    return exp(-0.5 * (log(angle / usual) / spread) ** 2) + UNUSUAL_SHARE
