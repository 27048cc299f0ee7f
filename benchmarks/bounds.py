"""Is the truth inside `uncertainty_deg` 93% to 99% of the time, for each kind of motion? Fails if not.

    python -m benchmarks.bounds [--videos 100] [--first 5000] [--only ripple,rest]

Each group has its own random chambers and surfaces. The frames are uncompressed, at 18 a second. An answer is
a segment's azimuth. `benchmarks.scenes` does so for each lattice, murky pictures and a grabber's timing.
"""

from collections.abc import Callable

import numpy as np

from benchmarks.accuracy import error_deg
from benchmarks.common import arguments, coverage, finish
from rheedd.measure.model import Model
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import random_scene
from rheedd.track.recording import analyze_clip
from tests.track.chambers import in_memory

SURFACES = ("2x1", "2x4", "hexagonal", "2x1", "perovskite")
BRAKING_DEG_S2 = 17.5

# From a start, a sign and a number between 0 and 1, the rotation and the video's length.
Motion = Callable[[float, float, float], tuple[Rotation, float]]


def steady(rpm: float, seconds: float) -> Motion:
    return lambda start, sign, _: (Rotation.steady(start, 6 * rpm * sign), seconds)


def ripple(start: float, sign: float, share: float) -> tuple[Rotation, float]:
    size_deg, count = (1.2 * share + 0.2, 1) if share > 0.3 else (0.15 + share / 2, 8)
    return Rotation(start, (0,), (24 * sign,), size_deg, count), 17


def change(first: float, then: float, at_s: float, start: float, sign: float) -> Rotation:
    times_s = (0, at_s, at_s + abs(then - first) / BRAKING_DEG_S2)
    return Rotation(start, times_s, (sign * first, sign * first, sign * then))


GROUPS: dict[str, Motion] = {
    "1 rpm": steady(1, 25),
    "5 rpm": steady(5, 14),
    "15 rpm": steady(15, 8),
    "30 rpm": steady(30, 8),
    "ripple": ripple,
    "speed changes": lambda start, sign, share: (
        change(20, (10, 30, -20)[int(3 * share)], 7, start, sign),
        16,
    ),
    "rest": lambda start, sign, share: (change(30, 0, 13 + 2 * share, start, sign), 19),
}


def answers(group: str, seeds: range, model: Model) -> list[tuple[float, float]]:
    """The error and the bound of each."""
    found = []
    for seed in seeds:
        rng = np.random.default_rng([seed, 11])
        truth, seconds = GROUPS[group](
            rng.uniform(0, 360), rng.choice((-1, 1)) * rng.uniform(0.97, 1.03), rng.random()
        )
        scene = random_scene(seed, SURFACES[seed % len(SURFACES)])
        segments = analyze_clip(in_memory(scene, truth, seconds, seed), model, "")[0].segments
        given = [
            own for own in segments if own.azimuth_deg is not None and (group != "rest" or not own.rate_deg_s)
        ]
        found += [(error_deg(own, truth), own.uncertainty_deg) for own in given]
    return found


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--videos", type=int, default=100, help="in each group")
    parser.add_argument("--first", type=int, default=5000, help="seed")
    parser.add_argument("--only", default=",".join(GROUPS))
    options, model, goals = parser.parse_args(), Model(), []
    for group in options.only.split(","):
        first = options.first + options.videos * list(GROUPS).index(group)
        goals.append(
            coverage(group, *np.array(answers(group, range(first, first + options.videos), model)).T)
        )
    finish(goals)


if __name__ == "__main__":
    main()
