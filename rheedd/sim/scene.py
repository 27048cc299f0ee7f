"""What a simulated camera looks at: a chamber, and a wafer in it.

Lengths on the screen are fractions of the frame's width, rows are fractions of its height, and lengths in
reciprocal space are fractions of the spacing between rods. The random ranges are wider than any one lab.
"""

from dataclasses import dataclass, replace
from math import exp, log, pi, sqrt

import numpy as np

from rheedd.errors import InputError
from rheedd.sim.crystal import RECONSTRUCTIONS, Reconstruction

WAVENUMBER_AT_1_KEV = 16.2  # per ångström


@dataclass(frozen=True)
class Chamber:
    """The gun, the screen and the camera."""

    seed: int  # places dust, stray light and burnt-in text
    energy_kev: float
    screen_distance: float
    incidence_deg: float
    beam_column: float
    horizon_row: float
    roll_deg: float
    stretch: float  # vertical scale over horizontal: the camera seldom faces the screen squarely
    barrel: float
    edge_softness: float
    edge_bend: float
    edge_step: float
    rim_radius: float
    blur: float
    glow: float  # share of the light that the phosphor spreads into a halo
    stray_light: float
    dust_specks: int
    burnt_in_text: bool
    background_level: float  # of full scale
    gamma: float
    noise: float  # as a share of the background
    sway: float = 0.0  # how far a magnet that turns with the stage pushes the beam


@dataclass(frozen=True)
class Wafer:
    """The surface, and how it sits in its holder."""

    seed: int  # draws the strength of each rod and band
    surface: Reconstruction
    lattice_angstrom: float
    rod_width: float
    rod_elongation: float  # along the beam, where coherence and curvature differ
    rod_tails: float  # 0 for a Gaussian profile, 1 for a Lorentzian one
    knot_strength: float
    rod_strength: float  # over the background
    rod_falloff: float
    rod_scatter: float  # multiple scattering makes rods differ in ways that kinematic theory misses
    extra_rod_strength: float
    bragg_contrast: float  # near 1, rods break into the blobs of 3D growth
    specular_strength: float
    band_contrast: float
    line_contrast: float
    band_sharpness: float
    background_falloff: float
    offcut_deg: float
    offcut_direction_deg: float
    stepped: float  # 0 when rods follow the terraces' normal, 1 when they follow the mean surface's
    wobble_deg: float
    wobble_direction_deg: float
    holder_deg: float  # the first of three clamps
    holder_width_deg: float
    holder_depth: float
    flake_deg: float
    flake_size: float


@dataclass(frozen=True)
class Scene:
    chamber: Chamber
    wafer: Wafer

    @property
    def rod_spacing_rad(self) -> float:
        """The angle between neighbouring streaks."""
        return _rod_spacing_rad(self.wafer.lattice_angstrom, self.chamber.energy_kev)


class _Dice:
    def __init__(self, *seeds: int) -> None:
        self._rng = np.random.default_rng(seeds)

    def even(self, low: float, high: float) -> float:
        return low + (high - low) * self._rng.random()

    def scale(self, low: float, high: float) -> float:
        return exp(self.even(log(low), log(high)))

    def around(self, centre: float, spread: float) -> float:
        return float(self._rng.normal(centre, spread))

    def chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def seed(self) -> int:
        return int(self._rng.integers(2**31))


def _rod_spacing_rad(lattice_angstrom: float, energy_kev: float) -> float:
    return 2 * pi * sqrt(2) / lattice_angstrom / (WAVENUMBER_AT_1_KEV * sqrt(energy_kev))


def random_chamber(seed: int) -> Chamber:
    dice = _Dice(seed, 0)
    energy_kev = dice.scale(9, 30)
    streak_spacing = float(np.clip(exp(dice.around(log(0.08), 0.33)), 0.04, 0.18))
    distance = streak_spacing / _rod_spacing_rad(6.0, energy_kev)
    return Chamber(
        seed=dice.seed(),
        energy_kev=energy_kev,
        screen_distance=distance,
        incidence_deg=min(dice.scale(0.9, 3.6), 15 / distance),
        beam_column=dice.around(0.51, 0.04),
        horizon_row=dice.around(0.28, 0.05),
        roll_deg=dice.around(0, 1.5),
        stretch=exp(dice.around(0, 0.06)),
        barrel=dice.around(0, 0.06),
        edge_softness=dice.scale(0.003, 0.04),
        edge_bend=dice.around(0, 0.12) * dice.chance(0.4),
        edge_step=dice.around(0, 0.02) * dice.chance(0.1),
        rim_radius=dice.even(0.44, 0.7),
        blur=dice.scale(0.0008, 0.005),
        glow=dice.even(0, 0.3) * dice.chance(0.6),
        stray_light=dice.scale(0.02, 0.4),
        dust_specks=int(dice.even(0, 30)),
        burnt_in_text=dice.chance(0.06),
        background_level=dice.scale(0.1, 0.6),
        gamma=exp(dice.around(-0.05, 0.18)),
        noise=dice.scale(0.015, 0.1),
    )


def random_wafer(seed: int, surface: str = "2x1") -> Wafer:
    if surface not in RECONSTRUCTIONS:
        raise InputError(f"unknown surface {surface!r}: choose from {', '.join(RECONSTRUCTIONS)}")
    dice = _Dice(seed, 1)
    rough = dice.chance(0.08)
    width = dice.scale(0.06, 0.13) if rough else dice.scale(0.02, 0.1)
    return Wafer(
        seed=dice.seed(),
        surface=RECONSTRUCTIONS[surface],
        lattice_angstrom=dice.even(5.4, 6.5),
        rod_width=width,
        rod_elongation=min(dice.scale(0.8, 4) if dice.chance(0.7) else 1, 0.2 / width),
        rod_tails=min(dice.even(0, 1.3), 1) * dice.chance(0.75),
        knot_strength=dice.scale(0.2, 2.5) * dice.chance(0.5),
        rod_strength=dice.scale(0.5, 6),
        rod_falloff=dice.scale(0.04, 0.7),
        rod_scatter=dice.even(0.05, 0.55),
        extra_rod_strength=dice.scale(0.06, 0.7),
        bragg_contrast=dice.even(0.8, 0.97) if rough else dice.even(0, 0.8),
        specular_strength=dice.scale(0.3, 5) * dice.chance(0.8),
        band_contrast=dice.scale(0.025, 0.6) * dice.chance(0.92),
        line_contrast=dice.scale(0.02, 0.3) * dice.chance(0.4),
        band_sharpness=dice.scale(1.5, 14),
        background_falloff=dice.scale(0.25, 1.2),
        offcut_deg=dice.even(0, 2.8) * dice.chance(0.85),
        offcut_direction_deg=90 * int(dice.even(0, 4)) if dice.chance(0.6) else dice.even(0, 360),
        stepped=dice.even(0, 1) * dice.chance(0.3),
        wobble_deg=dice.scale(0.03, 0.7),
        wobble_direction_deg=dice.even(0, 360),
        holder_deg=dice.even(0, 120),
        holder_width_deg=dice.even(2, 7),
        holder_depth=dice.even(0.5, 0.95),
        flake_deg=dice.even(0, 360),
        flake_size=dice.even(0.04, 0.14),
    )


def random_scene(seed: int, surface: str = "2x1") -> Scene:
    """Any chamber with any wafer, the murkiest included."""
    return Scene(random_chamber(seed), random_wafer(seed, surface))


def clear_scene(seed: int, surface: str = "2x1", wafer: int = 0) -> Scene:
    """A well-aligned chamber, chosen by `seed`, with a smooth wafer, chosen by `wafer`."""
    dice = _Dice(seed, 2)
    chamber = replace(
        random_chamber(seed),
        energy_kev=dice.even(12, 20),
        screen_distance=dice.even(3.2, 4.4),
        incidence_deg=dice.even(1.7, 2.6),
        beam_column=dice.even(0.48, 0.54),
        horizon_row=dice.even(0.25, 0.31),
        blur=0.002,
        edge_step=0,
        burnt_in_text=False,
        background_level=0.3,
        noise=0.04,
    )
    wafer_seed = _Dice(seed, wafer, 3).seed()
    dice = _Dice(wafer_seed, 4)
    smooth = replace(
        random_wafer(wafer_seed, surface),
        lattice_angstrom=6.48,
        rod_width=dice.even(0.04, 0.07),
        rod_elongation=dice.even(1, 2),
        rod_strength=dice.even(2, 4),
        rod_falloff=dice.even(0.1, 0.25),
        rod_scatter=0.2,
        extra_rod_strength=dice.even(0.3, 0.6),
        bragg_contrast=dice.even(0.2, 0.6),
        band_contrast=dice.even(0.08, 0.25),
        offcut_deg=dice.even(0, 2),
        wobble_deg=dice.even(0.05, 0.35),
    )
    return Scene(chamber, smooth)
