"""First guesses of the speed and the lattice, by Fourier indexing.

At the right speed, spots plotted at their distance from the beam and the angle turned so far fall on a
lattice. Its Fourier transform, the Patterson map, then peaks at the lattice vectors of the surface. Offcut
only shifts the plotted lattice, which leaves those peaks as they are.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from rheedd.measure.columns import Floats
from rheedd.measure.features import COLUMNS
from rheedd.measure.lattice.geometry import Geometry
from rheedd.measure.lattice.spots import Spots, Sweep
from rheedd.surfaces import Lattice

GRID, GRID_PX = 192, 1.25  # the plotted lattice: cells a side, and pixels a cell
SPACINGS_PX = np.geomspace(4.5, 48, 110)
TURNS = 90  # angles tried in half a turn
ASPECTS = (1.22, 2**0.5, 1.63)  # of rectangular lattices; the fit finds those in between
# 1/2L for screens that are 10 to 2.5 picture widths away.
CURVATURES = (3e-4, 7e-4, 11e-4, 15e-4, 20e-4, 26e-4)
REPEAT_ANGLES_DEG = (60, 90, 180, 360)
REPEATS = 4
SHORT_TURNS_DEG = np.geomspace(40, 230, 32)  # how far a wafer may have turned if nothing repeats
COARSE_BIAS = 0.3  # a finer lattice holds the same spots, so scores grow with this power of the spacing
SAME_SPEED = 0.015
NEAR_PX = 45.0  # spots further from the foot of the specular streak count less, as curvature moves them most


@dataclass(frozen=True)
class Guess:
    score: float
    rate: float  # radians a second
    azimuth: float  # radians, at time 0
    geometry: Geometry


def repeat_speeds(sweep: Sweep) -> list[float]:
    """Speeds, in radians a second, at which a lattice would repeat as the streaks do."""
    series = sweep.moving.reshape(len(sweep.moving), 3, -1, COLUMNS).mean(axis=2)
    series /= np.sqrt(np.square(series).mean(axis=0) + np.square(series).mean())
    count = len(series)
    waves = np.fft.rfft(series.reshape(count, -1), cv2.getOptimalDFTSize(count) * 2, axis=0)
    likeness = np.fft.irfft(np.square(np.abs(waves)).sum(axis=1))[:count] / np.sqrt(count - np.arange(count))
    inner = np.arange(4, count - 4)
    peaks = inner[(likeness[inner] > likeness[inner - 1]) & (likeness[inner] >= likeness[inner + 1])]
    speeds: list[float] = []
    for peak in peaks[np.argsort(-likeness[peaks])[:REPEATS]]:
        before, top, after = likeness[peak - 1 : peak + 2]
        lag_s = (peak + (after - before) / (2 * (2 * top - before - after))) * np.diff(sweep.times_s[:2])[0]
        for speed in np.radians(REPEAT_ANGLES_DEG) / lag_s:
            if all(abs(speed / known - 1) > SAME_SPEED for known in speeds):
                speeds.append(float(speed))
    return speeds


def short_speeds(sweep: Sweep) -> list[float]:
    return list(np.radians(SHORT_TURNS_DEG) / np.ptp(sweep.times_s))


def guesses(spots: Spots, beam_column: float, speeds: list[float], kept: int) -> list[Guess]:
    """The best lattice of each kind, at the few speeds that show one best; best first."""

    def at(rate: float, curvature: float, aside_px: float = 0) -> list[Guess]:
        return _guesses_at(spots, beam_column + aside_px, rate, curvature)

    def best(found: list[Guess]) -> float:
        return max(guess.score for guess in found)

    found = []
    rates = [sign * speed for speed in speeds for sign in (1, -1)]
    for rate in sorted(rates, key=lambda rate: -best(at(rate, CURVATURES[1])))[:kept]:
        curvature = max(CURVATURES, key=lambda curvature: best(at(rate, curvature)))
        found += max((at(rate, curvature, aside_px) for aside_px in (0, -1.2, 1.2)), key=best)
    return sorted(found, key=lambda guess: -guess.score)


def _guesses_at(spots: Spots, beam_column: float, rate: float, curvature: float) -> list[Guess]:
    # Each spot has a negative twin at another moment, which cancels all that does not depend on the angle.
    times_s = np.array([spots.times_s, np.random.default_rng(0).permutation(spots.times_s)])
    across = spots.columns - beam_column
    reach = across**2 + spots.rows**2
    vectors = (1j * across - curvature * (reach - 650)) * np.exp(-1j * rate * times_s)
    weights = spots.weights * np.minimum(np.abs(across) / 6, 1) ** 2 / (1 + reach / NEAR_PX**2)
    cells = (np.rint(vectors.imag / GRID_PX) % GRID * GRID + np.rint(vectors.real / GRID_PX) % GRID).astype(
        int
    )
    plotted = (
        np.bincount(cells.ravel(), np.r_[weights, -weights], GRID * GRID)
        .astype(np.float32)
        .reshape(GRID, GRID)
    )
    patterson = cv2.magnitude(*cv2.split(cv2.dft(plotted, flags=cv2.DFT_COMPLEX_OUTPUT)))
    polar = cv2.remap(patterson, *_polar_grid(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    polar = np.maximum(polar - np.median(polar[:, ::3], axis=1, keepdims=True), 0) / np.float32(
        np.linalg.norm(weights)
    )

    polar *= (SPACINGS_PX[:, None] / 10).astype(np.float32) ** COARSE_BIAS

    def peak(spacing: float, turn_deg: float) -> Floats:
        """The Patterson map for rows of rods this many times further apart, and turned."""
        shift = np.log(spacing) / np.log(SPACINGS_PX[1] / SPACINGS_PX[0])
        move = np.array([[1, 0, -turn_deg * TURNS / 180], [0, 1, -shift]])
        return np.asarray(cv2.warpAffine(wide, move, (TURNS, len(SPACINGS_PX))))

    wide = np.hstack([polar, polar])
    shapes: list[tuple[Lattice, float, Floats]] = [
        ("hexagonal", 1, np.cbrt(polar * peak(1, 60) * peak(1, 120))),
        ("square", 1, np.sqrt(polar * peak(1, 90))),
        *(("rectangular", aspect, np.sqrt(polar * peak(aspect, 90))) for aspect in ASPECTS),
    ]
    found: dict[Lattice, Guess] = {}
    for lattice, aspect, scores in shapes:
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if lattice not in found or scores[row, column] > found[lattice].score:
            hexagonal = lattice == "hexagonal"
            spacing_px = SPACINGS_PX[row] / (0.75**0.5 if hexagonal else 1)
            azimuth = np.pi * column / TURNS - (0 if hexagonal else np.pi / 2)
            geometry = Geometry.ideal(lattice, spacing_px, aspect, beam_column, curvature)
            found[lattice] = Guess(float(scores[row, column]), rate, float(azimuth), geometry)
    return list(found.values())


@cache
def _polar_grid() -> tuple[Floats, Floats]:
    """For rows of rods at each spacing and angle, the place of their peak in the Patterson map."""
    places = GRID * GRID_PX / SPACINGS_PX[:, None] * np.exp(1j * np.pi * np.arange(TURNS) / TURNS)
    return places.real.astype(np.float32), places.imag.astype(np.float32)
