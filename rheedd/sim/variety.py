"""Random labs for tests and benchmarks: any surface in any chamber, seen through any camera."""

from dataclasses import replace

import numpy as np

from rheedd.frames.palettes import PALETTES
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.display import PHOSPHORS, Display
from rheedd.sim.scene import Scene, random_scene

# In "1x2", zero is not where the streaks are twofold. It is a later state of a wafer that was "2x1".
FIRST_SURFACES = tuple(name for name in RECONSTRUCTIONS if name not in ("1x2", "hexagonal-root3"))
STRONG_SURFACES = ("c2x2", "111-root3")  # strong fractional streaks make these look like another lattice


def any_scene(seed: int) -> tuple[str, Scene]:
    """The surface's name and the scene. Surfaces take turns, so a few dozen seeds cover them all."""
    rng = np.random.default_rng([seed, 6])
    surface = FIRST_SURFACES[seed % len(FIRST_SURFACES)]
    scene = random_scene(seed, surface)
    chamber = replace(scene.chamber, sway=rng.uniform(0.003, 0.012) * (rng.random() < 0.1))
    wafer = scene.wafer
    if surface in STRONG_SURFACES and rng.random() < 0.5:
        wafer = replace(wafer, extra_rod_strength=rng.uniform(0.5, 0.8))
    return surface, Scene(chamber, wafer)


def any_display(seed: int) -> Display:
    rng = np.random.default_rng([seed, 7])
    return Display(
        colours=str(rng.choice(PALETTES if rng.random() < 0.15 else list(PHOSPHORS))),
        turn_deg=int(rng.choice((0, 0, 0, 90, 180, 270))),
        zoom=rng.uniform(1.2, 1.8) if rng.random() < 0.2 else 1.0,
        window=rng.random() < 0.15,
        auto_exposure=rng.random() < 0.15,
        seed=seed,
    )
