"""The diffraction geometry that puts spots on a lattice, fitted by robust least squares.

A spot's in-plane momentum transfer is the complex number q = along + i·across, in pixels, where `along` is
the beam's direction. At azimuth θ, the rod at reciprocal vector G lights up where q = G·exp(iθ). For small
angles, with x and y counted from the foot of the specular streak and L the distance to the screen,

    across = x        along = -(x² + y² - y_specular²) / 2L

Both are fitted as short polynomials, which also take up a rolled camera and a distorting lens. Offcut, wobble
and a swaying beam add terms that go round once a turn. An error in the azimuth moves `along` in opposite
ways on the two sides of the beam and all other terms in the same way, so none of them can bias the azimuth.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rheedd.measure.columns import Doubles
from rheedd.measure.features import COLUMNS, ROWS
from rheedd.measure.lattice.spots import Spots
from rheedd.surfaces import Lattice

Complex = NDArray[np.complex128]

# Standard deviations that each term is expected to stay within, in pixels at the picture's border.
ACROSS_PRIORS_PX = np.array([10, 3, 0.5, 0.5, 0.5, 1, 1, 1, 1])
ALONG_PRIORS_PX = np.array([10, 10, 3, 3, 1, 1, 1, 1])
SPOTS_AS_ONE = 5.0  # the spots of one flare share their errors, so this many count as one against a prior
FIRST_SCATTER = 0.15  # of the spacing
MIN_SCATTER_PX = 0.12
RATE_PRIOR = 0.02  # of the rate, for each round
MAX_ELONGATION = 4.0
ROUNDS = 8


@dataclass(frozen=True)
class Geometry:
    lattice: Lattice
    spacing_px: float  # of the streaks at azimuth 0
    aspect: float  # of a rectangular lattice: the spacing at azimuth 90 over that at 0
    beam_column: float
    across: Doubles  # the coefficients of the two polynomials
    along: Doubles

    @classmethod
    def ideal(
        cls, lattice: Lattice, spacing_px: float, aspect: float, beam_column: float, curvature: float
    ) -> "Geometry":
        """`curvature` is 1/2L."""
        half = ROWS / 2
        along = -curvature * np.array([half**2 / 2, 2 * half**2, half**2, (COLUMNS / 2) ** 2, 0, 0, 0, 0])
        return cls(lattice, spacing_px, aspect, beam_column, np.zeros(len(ACROSS_PRIORS_PX)), along)

    @property
    def basis(self) -> tuple[complex, complex]:
        second = np.exp(1j * np.pi / 6) if self.lattice == "hexagonal" else self.aspect
        return 1j * self.spacing_px, complex(second * self.spacing_px)

    @property
    def distance_px(self) -> float:
        """To the screen. It is negative if the fit has found no curvature."""
        return float(-((COLUMNS / 2) ** 2) / (2 * self.along[3] + 1e-12))

    def terms(self, columns: Doubles, rows: Doubles, azimuths: Doubles) -> tuple[Doubles, Doubles]:
        """Of `across` and of `along`, a row for each term. Azimuths are in radians."""
        x, y = (columns - self.beam_column) / (COLUMNS / 2), rows / (ROWS / 2) - 1
        turning = np.array([np.cos(azimuths), np.sin(azimuths)])
        # A roll that leans streaks lifts one side.
        level = y - self.across[1] * x * COLUMNS / (ROWS / 2) / ROWS
        aside = x + (self.across[0] + self.across[1] * y) / (COLUMNS / 2)
        one = np.ones_like(x)
        return (
            np.array([one, y, x * y, x * x, x * x * x, *turning, *(y * turning)]),
            np.array([one, level, level * level, aside * aside, *turning, *(y * turning)]),
        )

    def transfer(self, columns: Doubles, rows: Doubles, azimuths: Doubles) -> Complex:
        across, along = self.terms(columns, rows, azimuths)
        return np.asarray(self.along @ along + 1j * (columns - self.beam_column + self.across @ across))

    def rescaled(self, factor: complex) -> "Geometry":
        """For the lattice whose vectors are this one's times `factor`; the azimuth grows by its argument."""
        cos, sin = np.cos(np.angle(factor)), np.sin(np.angle(factor))

        def turned(terms: Doubles) -> Doubles:
            return np.concatenate(
                [terms[:-4], (terms[-4:].reshape(2, 2) @ [[cos, sin], [-sin, cos]]).ravel()]
            )

        return replace(
            self,
            spacing_px=self.spacing_px * abs(factor),
            across=turned(self.across),
            along=turned(self.along),
        )

    def reversed(self) -> "Geometry":
        """The same spots on the same lattice, for a wafer that turns the other way."""
        sines = np.array([1, -1, 1, -1])
        return replace(
            self, across=self.across * np.r_[np.ones(5), sines], along=-self.along * np.r_[np.ones(4), sines]
        )

    def indices(self, vectors: Complex) -> tuple[Doubles, Doubles]:
        """The coordinates in the basis of vectors in the crystal's frame."""
        first, second = self.basis
        k = vectors.real / second.real
        return (vectors.imag - k * second.imag) / first.imag, k

    def nearest_rods(self, vectors: Complex) -> Complex:
        """The nearest lattice point to each vector in the crystal's frame."""
        first, second = self.basis
        h = np.rint(vectors.real / second.real)
        return np.asarray(h * second + np.rint((vectors.imag - h * second.imag) / first.imag) * first)


@dataclass(frozen=True)
class Indexed:
    """Spots on a lattice."""

    geometry: Geometry
    azimuths: Doubles  # of each spot, in radians
    rods: Complex  # the nearest rod of each
    misses: Complex  # from that rod to the spot, in the laboratory's frame
    membership: Doubles  # the probability that it belongs to that rod
    scatter_px: complex  # the standard deviations of `along` and `across`
    evidence: float  # the log-likelihood of the lattice, against spots that are strewn at random


def centred(spots: Spots, azimuths: Doubles, geometry: Geometry) -> Geometry:
    """With a first value for the offcut, which shifts the whole lattice, from two Fourier phases."""
    vectors = geometry.transfer(spots.columns, spots.rows, azimuths) * np.exp(-1j * azimuths)
    first, second = geometry.basis
    weights = spots.weights * (np.abs(vectors) > abs(first) / 2)
    shares = [np.angle(weights @ np.exp(2j * np.pi * own)) / (2 * np.pi) for own in geometry.indices(vectors)]
    shift = shares[0] * first + shares[1] * second
    across, along = geometry.across.copy(), geometry.along.copy()
    across[-4:-2] -= shift.imag, shift.real
    along[-4:-2] -= shift.real, -shift.imag
    return replace(geometry, across=across, along=along)


def on_sublattice(spots: Spots, indexed: Indexed, factor: complex) -> Indexed:
    """It keeps the scatter at first. With a wider one, the rods that are left out would pass for members."""
    geometry = indexed.geometry.rescaled(factor)
    return refine(spots, indexed.azimuths + np.angle(factor), geometry, indexed.scatter_px)


def refine(spots: Spots, azimuths: Doubles, geometry: Geometry, scatter_px: complex = 0) -> Indexed:
    """Expectation-maximisation, with one Gauss-Newton step a round. The azimuths may shift and stretch."""
    lever = spots.times_s - spots.times_s.mean()
    lever /= max(float(np.abs(lever).max()), 1e-9)
    span = float(np.ptp(azimuths)) / 2 + 1e-6
    scatter, share = scatter_px or FIRST_SCATTER * geometry.spacing_px * (1 + 1j), 0.5
    count = len(ACROSS_PRIORS_PX)
    for done in range(ROUNDS + 1):
        across, along = geometry.terms(spots.columns, spots.rows, azimuths)
        seen = geometry.along @ along + 1j * (spots.columns - geometry.beam_column + geometry.across @ across)
        turn = np.exp(1j * azimuths)
        rods = geometry.nearest_rods(seen * turn.conj())
        expected = rods * turn
        misses = seen - expected
        cell = geometry.spacing_px * geometry.basis[1].real
        density = np.exp(-0.5 * ((misses.real / scatter.real) ** 2 + (misses.imag / scatter.imag) ** 2))
        odds = share * density * cell / (2 * np.pi * scatter.real * scatter.imag)
        weights = spots.weights * (rods != 0)
        membership = odds / (odds + 1 - share) * (rods != 0)
        if done == ROUNDS:
            break
        trust = weights * membership + 1e-12
        share = min(float(trust.sum() / (weights.sum() + 1e-9)), 0.95)
        # How `misses` changes with each unknown: spacing, aspect, azimuth, rate, and the two polynomials.
        stretch = rods.real * turn * (geometry.lattice == "rectangular")
        common = -np.array([expected, stretch, 1j * expected, 1j * expected * lever])
        size = len(common) + count + len(ALONG_PRIORS_PX)
        normal, pull = np.zeros((size, size)), np.zeros(size)
        for part, own, terms in (
            (np.imag, slice(4, 4 + count), across),
            (np.real, slice(4 + count, size), along),
        ):
            slopes, which = np.vstack([part(common), terms]), np.r_[:4, own]
            weighted = slopes * (trust / (SPOTS_AS_ONE * part(scatter) ** 2))
            normal[np.ix_(which, which)] += weighted @ slopes.T
            pull[which] -= weighted @ part(misses)
        stiffness = np.r_[1, 1, 1, (RATE_PRIOR * span) ** -2, ACROSS_PRIORS_PX**-2.0, ALONG_PRIORS_PX**-2.0]
        pull -= stiffness * np.r_[np.zeros(4), geometry.across, geometry.along]
        step = np.linalg.solve(normal + np.diag(stiffness), pull)
        left = misses + step[:4] @ common + 1j * (step[4 : 4 + count] @ across) + step[4 + count :] @ along
        scatter = complex(
            *(
                max(np.sqrt(trust @ part(left) ** 2 / trust.sum()), MIN_SCATTER_PX)
                for part in (np.real, np.imag)
            )
        )
        # The widths are tied, or a row of streaks that never moves would fit as a lattice at rest.
        scatter = complex(
            max(scatter.real, scatter.imag / 2), max(scatter.imag, scatter.real / MAX_ELONGATION)
        )
        azimuths = azimuths + step[2] + step[3] * lever
        geometry = replace(
            geometry,
            spacing_px=geometry.spacing_px * np.exp(step[0]),
            aspect=geometry.aspect * np.exp(step[1]),
            across=geometry.across + step[4 : 4 + count],
            along=geometry.along + step[4 + count :],
        )
    # Further below the shadow edge, `along` falls, which tells the direction of rotation. The slope is taken
    # where the spots are, since the edge may lie anywhere in the picture.
    if (weights * membership) @ (geometry.along[1] + 2 * geometry.along[2] * along[1]) > 0:
        geometry, azimuths, rods, misses = geometry.reversed(), -azimuths, -rods.conj(), -misses.conj()
    evidence = float(weights @ np.log(odds + 1 - share))
    return Indexed(geometry, azimuths, rods, misses, membership, scatter, evidence)
