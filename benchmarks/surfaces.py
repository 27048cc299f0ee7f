"""Turns of one simulated wafer: its mounting, reconstruction, strain and offcut. Fails on a missed goal.

    python -m benchmarks.surfaces [--wafers 100] [--first 2400]

Each wafer is in a well-aligned chamber of its own, and is seen again with another reconstruction, a strain of
up to 3%, and another speed and start. It is then seen once more, either remounted or slipped by 2° to 20° in
its holder. The frames are uncompressed; every second wafer has a screen grabber's timing.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import Goal, arguments, coverage, finish
from rheedd.angles import wrap
from rheedd.measure.model import Model
from rheedd.results import Analysis
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import Scene, clear_scene
from tests.track.chambers import Chamber

NAMES = {
    "110": "1x1",
    "111": "1x1",
    "hexagonal": "1x1",
    "perovskite": "1x1",
    "hexagonal-2x2": "2x2",
    "111-root3": "root3xroot3",
}
GROWTHS = (
    *(("2x1", later) for later in ("1x2", "c2x2", "2x4")),
    ("2x4", "c4x4"),
    ("2x1", "2x2"),
    ("2x4", "1x1"),
    ("hexagonal", "hexagonal-2x2"),
    ("111", "111-root3"),
    ("110", "110"),
    ("perovskite", "perovskite"),
)


def reconstruction_goals(pairs: Sequence[tuple[str | None, str]]) -> Iterator[Goal]:
    right = sum(seen == NAMES.get(true, true) for seen, true in pairs)
    wrong = sum(seen is not None for seen, _ in pairs) - right
    yield Goal("reconstruction right", f"{right} of {len(pairs)}", "90%", right >= 0.9 * len(pairs))
    yield Goal("reconstruction wrong", f"{wrong} of {len(pairs)}", "2%", wrong <= 0.02 * len(pairs))


def offcut_goal(seen: Sequence[tuple[Analysis, Scene, Rotation]]) -> Goal:
    large = [(result, scene.wafer, truth) for result, scene, truth in seen if scene.wafer.offcut_deg >= 1]
    errors = [
        abs(
            wrap(
                result.offcut_direction_deg
                - result.map_deg
                + truth(result.time_s)
                + wafer.offcut_direction_deg,
                360,
            )
        )
        for result, wafer, truth in large
        if None not in (result.offcut_direction_deg, result.map_deg)
    ]
    measured = (
        f"given for {len(errors)} of {len(large)}; median {np.median(errors):.1f}°, worst {max(errors):.1f}°"
    )
    return Goal("direction of an offcut of 1° or more", measured, "15°", max(errors) <= 15)


def moved(scene: Scene, by_deg: float) -> Scene:
    """The crystal has turned in its holder. Azimuths count from the crystal, so the holder moves."""
    wafer = scene.wafer
    angles = {"holder_deg": wafer.holder_deg + by_deg, "flake_deg": wafer.flake_deg + by_deg}
    return replace(
        scene, wafer=replace(wafer, wobble_direction_deg=wafer.wobble_direction_deg - by_deg, **angles)
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--wafers", type=int, default=100)
    parser.add_argument("--first", type=int, default=2400, help="seed")
    options, model = parser.parse_args(), Model()
    turns, names, same, mistaken, strains, jumps = [], [], [], [], [], []
    for seed in range(options.first, options.first + options.wafers):
        rng, chamber = np.random.default_rng([seed, 10]), Chamber(model, seed)
        (early, late), strain = GROWTHS[seed // 2 % len(GROWTHS)], rng.uniform(-3, 3)
        scene = clear_scene(seed, early)
        grown = replace(
            scene.wafer,
            surface=RECONSTRUCTIONS[late],
            lattice_angstrom=scene.wafer.lattice_angstrom * (1 + strain / 100),
        )
        later = replace(scene, wafer=grown)
        by_deg = rng.choice((-1, 1)) * rng.uniform(2, 20) if seed % 4 < 2 else rng.uniform(20, 340)
        seen = [chamber.turn(each) for each in (scene, later, moved(later, by_deg))]
        first, second, third = (result for result, _, _ in seen)
        turns += seen[:2]
        names += [(first.reconstruction, early), (second.reconstruction, late)]
        same.append(first.mounting is not None and first.mounting == second.mounting)
        mistaken.append(third.mounting is not None and third.mounting in (first.mounting, second.mounting))
        if mistaken[-1] or not same[-1]:
            print(
                seed,
                early,
                late,
                f"{by_deg:.1f}°",
                [(own.cause, own.mounting) for own, *_ in seen],
                file=sys.stderr,
            )
        if same[-1]:
            zeros_deg = [result.map_deg - truth(result.time_s) for result, _, truth in seen[:2]]
            jumps.append(abs(wrap(zeros_deg[1] - zeros_deg[0], 360)))
        if same[-1] and None not in (first.strain_percent, second.strain_percent):
            strains.append((abs(second.strain_percent - strain), second.strain_uncertainty_percent))
    errors, bounds = np.array(strains).T
    finish(
        [
            Goal("true pairs recognised", f"{sum(same)} of {len(same)}", "95%", np.mean(same) >= 0.95),
            Goal("  their zeros differ by at most", f"{max(jumps):.2f}°", "2°", max(jumps) < 2),
            Goal(
                "moved wafers taken for the same",
                f"{sum(mistaken)} of {len(mistaken)}",
                "none",
                not any(mistaken),
            ),
            *reconstruction_goals(names),
            Goal(
                f"error of {len(errors)} strains: median, worst",
                f"{np.median(errors):.3f}%, {errors.max():.3f}%",
                "0.2%",
                errors.max() <= 0.2,
            ),
            coverage("strain", errors, bounds, "%")._replace(goal="", met=True),
            offcut_goal(turns),
        ]
    )


if __name__ == "__main__":
    main()
