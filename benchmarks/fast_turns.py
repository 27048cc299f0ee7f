"""Live frames at 20 rpm, and then a sudden stop; fails if a goal is missed.

    python -m benchmarks.fast_turns [--wafers 28] [--first 6000]

Each simulated wafer is new to the tracker, in a well-aligned chamber of its own. It turns for 30 s and then
stops within a tenth of a second, at a random azimuth. The frames are uncompressed.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from benchmarks.common import Goal, arguments, finish
from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.measure.model import Model
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import clear_scene
from rheedd.sim.variety import FIRST_SURFACES
from rheedd.track.tracker import Tracker
from tests.track.chambers import in_memory

RATE_DEG_S, BRAKE_S, REST_S = 20 * DEG_S_PER_RPM, 30.0, 30.1
GOAL_WAIT_S, GOAL_DEG, SETTLED_S = 10.0, 0.2, 1.0


class Trial(NamedTuple):
    wait_s: float  # for the first angle
    mountings: int  # how many ids the wafer was given
    shadowed: bool  # it rests in a holder's shadow, where it cannot be seen
    error_deg: float  # at the end; infinite if there is no angle


def trial(seed: int, fps: int, model: Model) -> Trial:
    rng = np.random.default_rng([seed, fps])
    rate_deg_s = RATE_DEG_S * rng.choice((-1, 1)) * rng.uniform(0.97, 1.03)
    truth = Rotation(rng.uniform(0, 360), (0, BRAKE_S, REST_S), (rate_deg_s, rate_deg_s, 0))
    scene = clear_scene(seed, FIRST_SURFACES[seed % len(FIRST_SURFACES)])
    clip, tracker = in_memory(scene, truth, REST_S + SETTLED_S, seed, fps=fps), Tracker(model)
    angles = [tracker.update(*frame) for frame in zip(clip.times_s.tolist(), clip.pictures, strict=True)]
    wait_s = next((angle.frame_time for angle in angles if angle.azimuth_deg is not None), inf)
    last, mountings = angles[-1], {angle.mounting for angle in angles} - {None}
    error_deg = inf
    if last.azimuth_deg is not None:
        error_deg = abs(wrap(last.azimuth_deg - truth(last.frame_time), last.period_deg))
    return Trial(wait_s, len(mountings), last.shadowed, error_deg)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--wafers", type=int, default=28)
    parser.add_argument("--first", type=int, default=6000, help="seed")
    options, model, goals = parser.parse_args(), Model(), []
    for fps in (18, 30):
        trials = [trial(seed, fps, model) for seed in range(options.first, options.first + options.wafers)]
        waits_s = np.array([own.wait_s for own in trials])
        errors_deg = np.array([own.error_deg for own in trials if not own.shadowed])
        renamed = sum(own.mountings > 1 for own in trials)
        prompt, close, given = waits_s <= GOAL_WAIT_S, errors_deg <= GOAL_DEG, errors_deg[errors_deg < inf]
        goals += [
            Goal(
                f"{fps} frames a second: an angle within {GOAL_WAIT_S:g} s",
                f"{prompt.sum()} of {len(prompt)}; median {np.median(waits_s):.1f} s",
                "all",
                prompt.all(),
            ),
            Goal("  wafers with more than one mounting", str(renamed), "0", not renamed),
            Goal(
                f"  within {GOAL_DEG}°, {SETTLED_S:g} s after the stop, if not in a shadow",
                f"{close.sum()} of {len(close)}; {len(given)} answered, median {np.median(given):.2f}°, "
                f"worst {given.max():.2f}°",
                "95%",
                close.mean() >= 0.95,
            ),
        ]
    finish(goals)


if __name__ == "__main__":
    main()
