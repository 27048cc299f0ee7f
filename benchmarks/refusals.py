"""A hunt for confident wrong angles, in simulated videos that are meant to be hard; fails if it finds one.

    python -m benchmarks.refusals [--videos 40] [--first 3400]

Each H.264 video has its own random chamber, the murkiest included, and its own motion: steady, a change of
speed (some as small as 3%), a reversal, a stop or a start, with ramps from brisk to very slow. Four in ten
show a surface whose axes look alike, or a hexagonal one. Each is analysed, and replayed live.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.accuracy import error_deg
from benchmarks.common import Goal, arguments, finish
from benchmarks.live import Replay, replay
from rheedd.frames.recording import read_clip
from rheedd.measure.model import Model
from rheedd.results import Analysis
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import random_scene
from rheedd.sim.video import simulate_video
from rheedd.track.recording import analyze_clip

KNOWN = ("2x1", "2x1", "2x1", "2x1", "2x1+c2x2", "2x4")
ALIKE = ("1x1", "c2x2")
HEXAGONAL = ("hexagonal", "111")
SURFACES = (*KNOWN, *ALIKE, *HEXAGONAL)
SECONDS = 30.0


def random_motion(rng: np.random.Generator) -> Rotation:
    rate = 6 * rng.choice((-1, 1)) * rng.choice((1, 1, 2, 2, 3, 5)) * rng.uniform(0.97, 1.03)
    first, then = rate * np.array(
        [(1, 1), (1, 0.5), (1, 1.03), (1, 1.15), (1, -1), (1, 0), (0, 1)][rng.integers(7)]
    )
    change_s = rng.uniform(1, SECONDS - 1)
    ramp_s = abs(then - first) / rng.choice((17.5, 17.5, 60, 4, 1)) + 1e-3
    return Rotation(rng.uniform(0, 360), (0, change_s, change_s + ramp_s), (first, first, then))


def trial(seed: int, model: Model, folder: Path) -> tuple[str, Rotation, Analysis, Replay]:
    surface, truth = SURFACES[seed % len(SURFACES)], random_motion(np.random.default_rng(seed))
    simulate_video(folder / "a.mp4", random_scene(seed, surface), truth, SECONDS, width=288, height=272)
    clip = read_clip(folder / "a.mp4", model.preparation())
    return surface, truth, analyze_clip(clip, model, "")[0], replay(clip, model, truth)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--videos", type=int, default=40)
    parser.add_argument("--first", type=int, default=3400, help="seed")
    options, model = parser.parse_args(), Model()
    seen = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.videos):
            surface, truth, analysis, live = trial(seed, model, Path(folder))
            given = [part for part in analysis.segments if part.azimuth_deg is not None]
            worst_deg = max([0, *(error_deg(part, truth) for part in given), *live.errors_deg])
            print(f"{seed} {surface}: {analysis.status}, worst {worst_deg:.2f}°", file=sys.stderr)
            if surface in ALIKE:
                seen["alike"].append(any(part.status == "locked" for part in given) or live.wait_s < SECONDS)
            elif surface in KNOWN:
                seen["known"].append(analysis.status == "locked")
            seen["errors"] += [error_deg(part, truth) for part in given]
            seen["bounds"] += [part.uncertainty_deg for part in given]
            seen["live errors"] += live.errors_deg
            seen["live bounds"] += live.bounds_deg
    counts = {kind: f"{sum(seen[kind])} of {len(seen[kind])}" for kind in ("known", "alike")}
    goals = [
        Goal("videos with half-order streaks that lock", counts["known"]),
        Goal("videos whose axes look alike that ever lock", counts["alike"], "none", not any(seen["alike"])),
    ]
    for name, key, limit_deg in (("stretches", "", 1), ("live angles", "live ", 2)):
        errors, bounds = np.array(seen[f"{key}errors"]), np.array(seen[f"{key}bounds"])
        worst = f"{errors.max():.2f}°; {np.sum(errors > limit_deg)} beyond {limit_deg}°"
        goals += [
            Goal(f"worst of {len(errors)} {name}", worst, f"{limit_deg}°", errors.max() <= limit_deg),
            Goal(f"{name} with the truth inside the bound", f"{np.mean(errors <= bounds):.1%}"),
        ]
    finish(goals)


if __name__ == "__main__":
    main()
