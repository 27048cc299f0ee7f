"""Electrons leaving a wafer: kinematic rods cut by the Ewald sphere, Kikuchi bands and the specular spot.

The laboratory's x runs along the beam, y to the right of the picture, and z down it, away from the shadow.
Intensities are relative to the diffuse background.
"""

from math import cos, radians, sin

import cv2
import numpy as np

from rheedd.sim.crystal import Floats
from rheedd.sim.scene import Scene

MAX_ROD = 14
KNOT_WIDTH = 0.3  # of the rod's, along the beam
MIN_WIDTH_PIXELS = 0.6


def tilt(angle_deg: float, direction_deg: float) -> Floats:
    """The rotation that leans z by an angle, towards a direction in the x-y plane."""
    direction = radians(direction_deg)
    return _rotation(radians(angle_deg) * np.array([-sin(direction), cos(direction), 0]))


def _rotation(vector: np.ndarray) -> Floats:
    return np.asarray(cv2.Rodrigues(vector)[0], np.float32)


class Diffraction:
    """`rays` are unit vectors to each pixel, shaped (3, height, width)."""

    def __init__(self, scene: Scene, rays: Floats, pixel_rad: float) -> None:
        self._wafer = wafer = scene.wafer
        self._spacing_rad = scene.rod_spacing_rad
        incidence = radians(scene.chamber.incidence_deg)
        self._beam = np.array([cos(incidence), 0, -sin(incidence)], np.float32)
        self._shape = rays.shape[1:]
        self._rays = rays.reshape(3, -1)
        self._transfer = (self._rays - self._beam[:, None]) / np.float32(self._spacing_rad)
        self._width = float(np.hypot(wafer.rod_width, MIN_WIDTH_PIXELS * pixel_rad / self._spacing_rad))
        self._basis = np.array(wafer.surface.crystal.rod_basis, np.float32)

        rng = np.random.default_rng(wafer.seed)
        self._narrow_tails = float(rng.choice([0, 0.3]))
        self._steepness = float(rng.uniform(1, 3))
        extras = [(h, k, share * wafer.extra_rod_strength) for h, k, share in wafer.surface.extra_rods]
        self._families = [(h, k, *self._rod_table(rng, h, k, s)) for h, k, s in [(0, 0, 1), *extras]]
        self._bragg_sharpness = float(rng.uniform(1, 8))
        self._refraction = float(rng.uniform(0, 1.2) * (rng.random() < 0.6))
        self._bragg_spacing = wafer.surface.crystal.layer_g * int(rng.choice([1, 1, 2]))
        self._specular_width = self._width * float(rng.uniform(0.8, 2.2))

        self._planes = wafer.surface.crystal.planes()
        lengths = np.linalg.norm(self._planes, axis=1)
        by_length = np.exp(rng.normal(0, 0.5, 256))[np.rint(8 * lengths**2).astype(int)]
        self._band_weights = by_length * (lengths / 1.5) ** -rng.uniform(0.7, 2.5)
        self._band_weights[lengths > rng.uniform(2.1, 5.1)] = 0
        # Bands are broad, so half the resolution is enough.
        self._coarse_shape = (self._shape[0] // 2, self._shape[1] // 2)
        coarse = [cv2.resize(part, self._coarse_shape[::-1], interpolation=cv2.INTER_AREA) for part in rays]
        self._coarse_rays = np.reshape(coarse, (3, -1))

    def surface(self, azimuth_deg: float) -> Floats:
        """The rotation from the wafer's frame to the laboratory's; its last column is the surface normal."""
        spin = _rotation(np.array([0, 0, radians(azimuth_deg)]))
        return spin @ tilt(self._wafer.wobble_deg, self._wafer.wobble_direction_deg)

    def pattern(self, surface: Floats) -> tuple[Floats, Floats]:
        """The factor by which Kikuchi bands change the background, and the light in rods and spots."""
        wafer = self._wafer
        crystal = surface @ tilt(wafer.offcut_deg, wafer.offcut_direction_deg)
        terraces = surface @ tilt(wafer.offcut_deg * (1 - wafer.stepped), wafer.offcut_direction_deg)
        elastic = wafer.rod_strength * self._rods(terraces) + self._specular(surface[:, 2])
        return self._bands(crystal), elastic.reshape(self._shape)

    def _rod_table(
        self, rng: np.random.Generator, h0: float, k0: float, strength: float
    ) -> tuple[Floats, Floats]:
        """Strength and Bragg phase of each rod of one family. Both keep the crystal's mirror planes."""
        h, k = np.mgrid[-MAX_ROD : MAX_ROD + 1, -MAX_ROD : MAX_ROD + 1].reshape(2, -1)
        g = np.column_stack([h + h0, k + k0]) @ self._basis
        squared = (g**2).sum(axis=1)
        # One stream for all families, so that those related by symmetry get the same strengths.
        scatter, lean, shift = np.random.default_rng([self._wafer.seed, 1]).normal(size=(3, 512))
        shell = np.rint(16 * squared).astype(int) % 512
        log_strength = scatter[shell]
        if self._wafer.surface.period_deg == 180 and rng.random() < 0.5:
            log_strength += lean[shell] * (g[:, 0] ** 2 - g[:, 1] ** 2) / (squared + 1e-6) / 2
        falloff = (1 + self._wafer.rod_falloff * squared / self._steepness) ** self._steepness
        weights = np.exp(self._wafer.rod_scatter * log_strength) / falloff
        phases = np.column_stack([h, k]) @ self._wafer.surface.crystal.stagger if h0 == k0 == 0 else 0
        phases = phases + 0.4 * self._wafer.rod_scatter * shift[shell]
        return (strength * weights).astype(np.float32), np.asarray(phases, np.float32)

    def _rods(self, terraces: Floats) -> Floats:
        wafer = self._wafer
        transfer = terraces.T @ self._transfer
        indices = np.linalg.inv(self._basis).T @ transfer[:2]
        height = np.sqrt(transfer[2] ** 2 + self._refraction**2) / self._bragg_spacing
        # From a miss in rod indices to one along and across the beam, in rod widths.
        scale = np.array([[wafer.rod_width * wafer.rod_elongation], [self._width]], np.float32)
        to_widths = terraces[:2, :2] @ self._basis.T / scale
        total = np.zeros_like(height)
        for h0, k0, weights, phases in self._families:
            miss = indices - np.array([[h0], [k0]], np.float32)
            nearest = np.rint(miss)
            miss -= nearest
            along, across = (to_widths @ miss) ** 2
            lit = np.flatnonzero(across + along < 40)
            along, across = along[lit], across[lit]
            profile = (1 - wafer.rod_tails) * np.exp(-0.5 * (along + across))
            tails = np.maximum(1 / (1 + 0.8 * (along + across)) - 0.031, 0)
            profile += wafer.rod_tails * tails * np.exp(-self._narrow_tails * across)
            profile += wafer.knot_strength * np.exp(-0.5 * (along / KNOT_WIDTH**2 + across))
            # Fade out at the edge of the rod's cell, where its neighbour takes over.
            profile *= np.minimum(8 * (0.5 - np.maximum(abs(miss[0, lit]), abs(miss[1, lit]))), 1)
            h, k = (np.clip(row[lit], -MAX_ROD, MAX_ROD).astype(np.intp) + MAX_ROD for row in nearest)
            rod = h * (2 * MAX_ROD + 1) + k
            peaks = np.exp(self._bragg_sharpness * (np.cos(2 * np.pi * (height[lit] - phases[rod])) - 1))
            contrast = wafer.bragg_contrast * (1 if h0 == k0 == 0 else 0.3)
            total[lit] += weights[rod] * profile * (1 - contrast + 1.5 * contrast * peaks)
        return np.asarray(total / (1 + 0.08 * wafer.rod_falloff * transfer[2] ** 2))

    def _specular(self, normal: Floats) -> Floats:
        reflected = self._beam - 2 * (self._beam @ normal) * normal
        distance = ((self._rays[1] - reflected[1]) ** 2 + 0.6 * (self._rays[2] - reflected[2]) ** 2) / (
            self._specular_width * self._spacing_rad
        ) ** 2
        return np.asarray(self._wafer.specular_strength / (1 + 0.35 * distance) ** 2)

    def _bands(self, crystal: Floats) -> Floats:
        wafer = self._wafer
        planes = self._planes @ crystal.T
        # Scaled so that a ray's product with it is ±1 at the Bragg angle.
        normals = planes / ((planes**2).sum(axis=1, keepdims=True) * (self._spacing_rad / 2))
        sample = normals @ self._coarse_rays[:, ::97]
        seen = (sample.min(axis=1) < 1.5) & (sample.max(axis=1) > -1.5) & (self._band_weights > 0)
        inside = (1 - np.abs(normals[seen] @ self._coarse_rays)) * np.float32(wafer.band_sharpness / 2)
        weights = self._band_weights[seen].astype(np.float32)
        change = wafer.band_contrast * (weights @ np.clip(inside + 0.5, 0, 1))
        if wafer.line_contrast:
            change += wafer.line_contrast * (np.sqrt(weights) @ np.maximum(1 - np.abs(inside), 0))
        factor = ((1 + change) / (1 + change.mean())).reshape(self._coarse_shape)
        return np.asarray(cv2.resize(factor, self._shape[::-1]), np.float32)
