"""Measurements of the azimuth from a lattice fit: one for each rod that passes through the Ewald sphere.

A lossy codec shows a small change only once it has grown large enough, so a faint, slow flare comes late, by
up to a few frames. One part of that lag is inversely proportional to a flare's sharpness, and is fitted. The
part that all flares share follows from how much of the noise the codec holds.
"""

from dataclasses import dataclass

import numpy as np

from rheedd.measure.columns import Columns, Doubles, Mask
from rheedd.measure.features import Features
from rheedd.measure.lattice.geometry import SPOTS_AS_ONE
from rheedd.measure.lattice.search import LatticeFit
from rheedd.measure.shadows import SHADOW_SIGMA_DEG, deepest_dimming

MERGED_DEG = 3.0  # flares within this much rotation become one measurement
# Over these sectors, the share of spots that fit shows whether the rotation was as the fit supposed.
SECTORS, SECTOR_DEG = 5, 5.0
MIN_SUPPORT = 0.4  # of the best such share
CELL_STEPS = 12  # along each side of the unit cell, so that half, third and quarter orders fall on a step
CROWDED = 3.0  # times as many spots as an even spread would put in one place
FLARE_REACH_DEG = 6.0  # from its peak to where it has faded
LAG_SIGMAS = 2.0  # a lag of this many standard errors counts half
STRAY_SIGMAS = 3.0
VAGUE = 1.7  # times the usual error of a flare
NEIGHBOURS = 3
MAD_TO_SIGMA = 1.48
# The error that all flares share, fitted by maximum likelihood to 800 simulated turns, half with a codec.
FLOOR_DEG = 0.02
LAG_SHARE = 0.7  # of a flare's own error, if a codec holds all noise; the lag is about as uncertain as large
# These three were chosen, not fitted.
SAMPLING_SHARE = 0.08  # of the step between frames: so much scatter comes from the step alone
ECHO_DEG = 1.0  # flares that scatter by this much more say no more together than one alone
PART_TURN_DEG = 0.04  # with no whole turn, a rolled camera cannot be told from offcut


@dataclass(frozen=True)
class Flares(Columns):
    azimuths_deg: Doubles  # not folded
    sigmas_deg: Doubles
    biases_deg: Doubles  # the standard deviation of the error that they share


def time_flares(fit: LatticeFit, features: Features) -> Flares:
    """Only from the times through which the fit holds."""
    held = features.held_share()
    if (timed := _against_the_line(fit, held)) is None:
        return Flares(*np.empty((4, 0)))
    times_s, line_deg, errors_deg, sigmas_deg = timed
    # A Kikuchi line or the edge of a shadow can pass for a flare. It then stands out from its neighbours.
    neighbours = np.lib.stride_tricks.sliding_window_view(
        np.pad(errors_deg, NEIGHBOURS, "median"), 2 * NEIGHBOURS + 1
    )
    strays_deg = np.abs(errors_deg - np.median(neighbours, axis=1))

    # No fit can see the codec lag that all flares share. The fainter they are, the more they scatter and lag.
    usual_deg = float(np.median(sigmas_deg))
    lag_deg = LAG_SHARE * held**2 * usual_deg
    # Spots are selected near the fit, which biases noisy flares towards it, whether it is right or wrong.
    step_deg = abs(fit.line[0]) * np.median(np.diff(features.times_s))
    echo_deg = max(usual_deg - SAMPLING_SHARE * step_deg, 0) ** 2 / ECHO_DEG
    unseen = max(1 - np.ptp(line_deg) / 360, 0)
    bias_deg = np.linalg.norm(
        [FLOOR_DEG, lag_deg, echo_deg, usual_deg / np.sqrt(len(times_s)), PART_TURN_DEG * unseen]
    )

    # A flare that rises or fades in a shadow seems to peak on the brighter side.
    around_s = times_s + np.array([[-1], [0], [1]]) * FLARE_REACH_DEG / fit.line[0]
    dimmed = np.interp(around_s, features.times_s, deepest_dimming(features)).max(axis=0)
    shadowed_deg = np.hypot(sigmas_deg, SHADOW_SIGMA_DEG * dimmed)
    flares = Flares(
        times_s,
        line_deg + errors_deg + np.sign(fit.line[0]) * lag_deg,
        np.maximum(shadowed_deg, strays_deg / 2),
        np.full(len(times_s), bias_deg),
    )
    # A stretch starts and ends with a flare that shows the speed to be the same. A stray may lie on a ramp,
    # a lone one may have fitted by chance, and a vague one shows nothing.
    lit_deg = np.maximum(sigmas_deg, strays_deg / 2)
    stray, vague = strays_deg > STRAY_SIGMAS * shadowed_deg, lit_deg > VAGUE * np.median(lit_deg)
    sound = np.flatnonzero(~(stray | vague | _lone(line_deg)))
    return Flares.joined([flares[sound.min(initial=len(flares)) : sound.max(initial=0) + 1]])


def _against_the_line(fit: LatticeFit, held: float) -> tuple[Doubles, Doubles, Doubles, Doubles] | None:
    """Each flare's time, the fit's azimuth then, how far the flare is from that, and its scatter."""
    spots, indexed = fit.spots, fit.indexed
    across_px = (indexed.rods * np.exp(1j * indexed.azimuths)).imag
    kept = (indexed.membership > 0.5) & (np.abs(across_px) > np.abs(indexed.rods) / 2) & supported(fit)
    if kept.sum() < 2:
        return None
    for part in (indexed.misses.real, indexed.misses.imag):  # quarter-order spots can pass for members
        kept &= np.abs(part) <= STRAY_SIGMAS * MAD_TO_SIGMA * np.median(np.abs(part[kept]))
    line_deg, times_s = np.degrees(indexed.azimuths[kept]), spots.times_s[kept]
    sharpness = (spots.sharpness[kept] / np.percentile(spots.sharpness[kept], 90)).clip(0.02, 1)
    errors_deg = -np.degrees(indexed.misses.real[kept] / across_px[kept])
    errors_deg -= held * _lag_deg(errors_deg, sharpness, fit.line[0]) / sharpness

    # The spots of one flare share their errors, so the scatter is measured between flares.
    rods = indexed.rods[kept].round(3)
    half_turns = np.rint((np.radians(line_deg) + np.angle(rods) - np.pi / 2) / np.pi)
    flares = np.unique(rods + 1e4 * half_turns, return_inverse=True)[1]
    weights, times_s, line_deg, errors_deg = _means(flares, sharpness**2, times_s, line_deg, errors_deg)
    weights, order = np.sqrt(weights), np.argsort(times_s)
    steps = np.diff(errors_deg[order]) / np.hypot(weights[order][1:] ** -0.5, weights[order][:-1] ** -0.5)
    scale_deg = MAD_TO_SIGMA * float(np.median(np.abs(steps))) if len(steps) else 1.0

    merged = np.unique(line_deg // MERGED_DEG, return_inverse=True)[1]
    weights, times_s, line_deg, errors_deg = _means(merged, weights, times_s, line_deg, errors_deg)
    return times_s, line_deg, errors_deg, np.hypot(scale_deg / np.sqrt(weights), FLOOR_DEG)


def _lag_deg(errors_deg: Doubles, sharpness: Doubles, rate_deg_s: float) -> float:
    """How far a codec makes the sharpest spots lag, by weighted least squares."""
    terms, weights = np.array([np.ones(len(sharpness)), 1 / sharpness]), sharpness**2
    covariance = np.linalg.pinv((terms * weights) @ terms.T)
    line = covariance @ (terms * weights) @ errors_deg
    variance = covariance[1, 1] * np.mean(weights * (errors_deg - line @ terms) ** 2) * SPOTS_AS_ONE
    # A picture cannot come early, and a lag that few spots show is shrunk towards none.
    lag_deg = float(line[1])
    return lag_deg**3 / (lag_deg**2 + LAG_SIGMAS**2 * float(variance)) if lag_deg * rate_deg_s < 0 else 0.0


def _lone(azimuths_deg: Doubles) -> Mask:
    """Which flares are far from both neighbours, or not among three that lie close together."""
    gaps = np.diff(azimuths_deg, prepend=-np.inf, append=np.inf)
    gaps /= min(np.median(gaps), 360)
    in_a_trio = np.convolve(np.maximum(gaps[:-1], gaps[1:]) < 3, np.ones(3))[1:-1]
    return np.asarray((np.minimum(gaps[:-1], gaps[1:]) > 2) | (in_a_trio == 0))


def _means(groups: np.ndarray, weights: Doubles, *columns: Doubles) -> list[Doubles]:
    """Each group's total weight, and its weighted mean of each column."""
    totals = np.bincount(groups, weights).astype(float)
    return [totals, *(np.bincount(groups, weights * column) / totals for column in columns)]


def supported(fit: LatticeFit) -> Mask:
    """Which spots are from the times through which the fit holds. At another speed, a few fit by chance.

    Where the wafer turned the other way, all those on one side of the beam may fit, so the worse side counts.
    """
    line_deg = np.degrees(fit.indexed.azimuths)
    sectors = ((line_deg - line_deg.min()) // SECTOR_DEG).astype(int)
    weights, left = fit.spots.weights * (fit.indexed.rods != 0), fit.spots.columns < fit.geometry.beam_column
    fitting, seen = (
        np.array([np.convolve(np.bincount(sectors, own * side), np.ones(SECTORS)) for side in (left, ~left)])[
            :, SECTORS // 2 : -(SECTORS // 2)
        ]
        for own in (weights * _on_any_rod(fit), weights)
    )
    # A sector with few spots, as in a shadow, has no say.
    usual, few = fitting.sum() / seen.sum(), seen.mean() / 4
    shares = ((fitting + usual * few) / (seen + few)).min(axis=0)
    edges = np.flatnonzero(np.diff(np.pad(shares > MIN_SUPPORT * np.percentile(shares, 80), 1)))
    # A wafer that had changed its speed would not come back to the line, so a gap is only a shadow.
    parts = edges.reshape(-1, 2).tolist()
    longest = max(after - first for first, after in parts)
    holds = np.zeros(len(shares), bool)
    for first, after in parts:
        if after - first >= min(2 * SECTORS, longest):
            holds[first + (first > 0) : after - (after < len(shares))] = True
    return np.asarray(holds[sectors])


def _on_any_rod(fit: LatticeFit) -> Doubles:
    """The chance for each spot. Folded into one unit cell, those of fractional rods crowd together too."""
    vectors = fit.indexed.misses * np.exp(-1j * fit.indexed.azimuths)
    h, k = (np.rint(index * CELL_STEPS).astype(int) % CELL_STEPS for index in fit.geometry.indices(vectors))
    places = h * CELL_STEPS + k
    shares = np.bincount(places, fit.spots.weights)[places] / fit.spots.weights.sum()
    return np.where(shares * CELL_STEPS**2 > CROWDED, 1, fit.indexed.membership)
