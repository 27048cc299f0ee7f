"""Crystals as electrons see them: rods from the surface lattice, and planes that make Kikuchi bands.

Vectors are in the crystal's frame, in units of the surface's reciprocal spacing: x lies along the beam at
azimuth 0, and z is the growth direction.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from rheedd.surfaces import Lattice

Floats = NDArray[np.float32]

MAX_INDEX = 8
MAX_PLANE_G = 5.1  # higher orders are too faint to see


@dataclass(frozen=True)
class Crystal:
    """A bulk lattice cut along one face. At azimuth 0 its integer-order streaks are closest."""

    lattice: Lattice
    rod_basis: tuple[tuple[float, float], tuple[float, float]]  # of the surface's reciprocal lattice
    layer_g: float  # Bragg peaks repeat along a rod with this spacing...
    stagger: tuple[float, float]  # ...shifted by this fraction of it for each step along the basis

    @cache  # noqa: B019 - there are only a few crystals
    def planes(self) -> Floats:
        """Reciprocal vectors of the bulk, one of each opposite pair."""
        span = range(-MAX_INDEX, MAX_INDEX + 1)
        index = np.array([hkl for hkl in product(span, repeat=3) if hkl > (0, 0, 0)], float)
        heights = (index[:, 2] + index[:, :2] @ self.stagger) * self.layer_g
        vectors = np.column_stack([index[:, :2] @ self.rod_basis, heights])
        return np.asarray(vectors[np.linalg.norm(vectors, axis=1) < MAX_PLANE_G], np.float32)


_SQUARE, _HEXAGONAL = ((1, 0), (0, 1)), ((sqrt(0.75), 0.5), (0, 1))
ZINC_BLENDE_001 = Crystal("square", _SQUARE, sqrt(2), (0.5, 0.5))
ZINC_BLENDE_110 = Crystal("rectangular", ((1, 0), (0, sqrt(0.5))), 2.0, (0.5, 0.5))
ZINC_BLENDE_111 = Crystal("hexagonal", _HEXAGONAL, sqrt(1.125), (1 / 3, -1 / 3))
WURTZITE_0001 = Crystal("hexagonal", _HEXAGONAL, 1.06, (0, 0))
PEROVSKITE_001 = Crystal("square", _SQUARE, 1.0, (0, 0))


@dataclass(frozen=True)
class Reconstruction:
    """A crystal face and the extra rods of its surface: offsets in the basis, with a relative strength."""

    crystal: Crystal
    period_deg: float
    extra_rods: tuple[tuple[float, float, float], ...] = ()


_FOURFOLD_ROWS = ((0.25, 0, 0.7), (0.5, 0, 0.35), (0.75, 0, 0.7))
_C4X4 = (
    *((h, k, 0.8) for h in (0.25, 0.75) for k in (0.25, 0.75)),
    *((0, 0.5, 1), (0.5, 0, 1), (0.5, 0.5, 0.7)),
)
_ROOT3 = ((1 / 3, 1 / 3, 1), (2 / 3, 2 / 3, 1))
RECONSTRUCTIONS = {
    "2x1": Reconstruction(ZINC_BLENDE_001, 180, ((0, 0.5, 1),)),
    "1x2": Reconstruction(ZINC_BLENDE_001, 180, ((0.5, 0, 1),)),  # zero stays on the crystal axis of 2x1
    "2x1+c2x2": Reconstruction(ZINC_BLENDE_001, 180, ((0, 0.5, 1), (0.5, 0.5, 0.7))),
    "2x4": Reconstruction(ZINC_BLENDE_001, 180, ((0, 0.5, 1), *_FOURFOLD_ROWS)),
    "1x1": Reconstruction(ZINC_BLENDE_001, 90),
    "c2x2": Reconstruction(ZINC_BLENDE_001, 90, ((0.5, 0.5, 1),)),
    "2x2": Reconstruction(ZINC_BLENDE_001, 90, ((0, 0.5, 1), (0.5, 0, 1), (0.5, 0.5, 0.7))),
    "c4x4": Reconstruction(ZINC_BLENDE_001, 90, _C4X4),
    "2x1+1x2": Reconstruction(ZINC_BLENDE_001, 90, ((0, 0.5, 1), (0.5, 0, 1))),  # silicon's two domains
    "perovskite": Reconstruction(PEROVSKITE_001, 90),
    "110": Reconstruction(ZINC_BLENDE_110, 180),
    "111": Reconstruction(ZINC_BLENDE_111, 120),
    "111-root3": Reconstruction(ZINC_BLENDE_111, 120, _ROOT3),
    "hexagonal": Reconstruction(WURTZITE_0001, 60),
    "hexagonal-root3": Reconstruction(WURTZITE_0001, 60, _ROOT3),
    "hexagonal-2x2": Reconstruction(WURTZITE_0001, 60, ((0, 0.5, 1), (0.5, 0, 1), (0.5, 0.5, 1))),
}
