"""Closed-loop alignments of simulated wafers: `python -m benchmarks.alignments [--wafers N] [--murky]`.

The real estimator and the real stop logic watch each wafer on a simulated clock. Its first alignment finds it
at rest, and it has never turned. It is then mapped afresh, by one turn at 2 to 5 rpm. Each later
alignment follows a restart that keeps the wafer map and forgets the stage's sign, with a new speed,
backlash and camera delay.
"""

import math
import random
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.common import Goal, arguments, finish, on_all_cores
from rheedd.angles import DEG_S_PER_RPM
from rheedd.sim.scene import clear_scene, random_scene
from rheedd.sim.variety import FIRST_SURFACES
from rheedd.surfaces import SYMMETRIES_DEG
from tests.stop.lab import Lab

FIRST_SEED = 910_000_000  # far from the chambers that the bundled model was trained on
TOLERANCE_DEG, GOAL_DEG, GOAL_SHARE = 0.25, 0.15, 0.95
WRONG_AXIS_DEG = 5.0
GOAL_S, GOAL_MOVES, GOAL_FIRST_S = 10.0, 3, 45.0
ALIGNMENTS_A_WAFER = 10
RPMS = (0, 0, 1, 5, 10, 20, 30)
DRIVE_DEG_S = 10 * DEG_S_PER_RPM


@dataclass(frozen=True)
class Outcome:
    lattice: str
    first: bool
    cause: str | None  # None if it was verified
    error_deg: float
    seconds: float
    moves: int


def align_wafer(
    number: int,
    acceleration_deg_s2: float,
    tolerance_deg: float,
    murky: bool = False,
    count: int = ALIGNMENTS_A_WAFER,
) -> list[Outcome]:
    """Surfaces take turns."""
    seed, surface = FIRST_SEED + number, FIRST_SURFACES[number % len(FIRST_SURFACES)]
    scene, dice = (random_scene if murky else clear_scene)(seed, surface), random.Random(seed)
    lattice = scene.wafer.surface.crystal.lattice
    period_deg = 180 if scene.wafer.surface.period_deg == 180 else SYMMETRIES_DEG[lattice]
    lab = Lab(
        scene,
        {"tolerance_deg": tolerance_deg},
        rate=0,
        sign=dice.choice((1, -1)),
        offset=dice.uniform(0, 360),
        acceleration_deg_s2=acceleration_deg_s2,
        drive_deg_s=DRIVE_DEG_S,
    )
    lab.clock_s, outcomes = math.inf, []
    lab.motor.go_to(lab.now, dice.uniform(0, 360))
    for done in range(count):
        if done == 1:
            lab.tracker.wafer_map = None
            lab.restart()
            lab.turn(dice.uniform(2, 5) * DEG_S_PER_RPM)
            lab.run(3 + 450 / abs(lab.rate(lab.now + 5)))
        rpm = dice.choice(RPMS) * dice.choice((1, -1)) if done else 0
        lab.motor.backlash_deg, lab.delay_s, lab.memory = dice.uniform(0, 0.5), dice.uniform(0, 0.5), None
        if done:
            lab.turn(rpm * DEG_S_PER_RPM or 20)
            lab.motor.turn(lab.now + dice.uniform(10, 30), rpm * DEG_S_PER_RPM)
        lab.now += 60
        lab.restart()
        lab.run(1.5)
        start, target_deg = lab.now, dice.choice((0, period_deg / 2))
        ended = lab.align(target_deg, period_deg=period_deg)
        cause = None if ended.verified else ended.cause
        error_deg = abs(lab.error(target_deg, period_deg))
        outcomes.append(Outcome(lattice, not done, cause, error_deg, lab.now - start, ended.moves))
        if cause or error_deg > GOAL_DEG:
            print(f"{number}.{done} {surface}, {rpm} rpm: {error_deg:.2f}° {ended.reason}", file=sys.stderr)
    return outcomes


def print_row(name: str, outcomes: list[Outcome]) -> None:
    done = np.array([(o.error_deg, o.seconds, o.moves) for o in outcomes if not o.cause]).reshape(-1, 3)
    cells = [name, len(outcomes), len(done), f"{np.sum(done[:, 0] <= GOAL_DEG) / max(len(outcomes), 1):.1%}"]
    if len(done):
        cells.append(", ".join(f"{value:.2f}°" for value in np.percentile(done[:, 0], (50, 95, 100))))
        cells.append(", ".join(f"{value:.1f} s" for value in np.percentile(done[:, 1], (50, 95))))
        cells.append(", ".join(f"{value:.0f}" for value in np.percentile(done[:, 2], (50, 95))))
    print("|", " | ".join(map(str, cells)), "|")


def report(outcomes: list[Outcome], tolerance_deg: float) -> list[Goal]:
    head = "Error: median, 95%, worst | Time: median, 95% | Moves: median, 95%"
    print(f"| Case | Asked | Verified | Within {GOAL_DEG}° | {head} |\n{'|---' * 7}|")
    for name, belongs in {
        "All": lambda o: True,
        "With a map": lambda o: not o.first,
        "Never turned": lambda o: o.first,
        **{name.title(): lambda o, name=name: o.lattice == name for name in SYMMETRIES_DEG},
    }.items():
        print_row(name, list(filter(belongs, outcomes)))
    left = [o.error_deg for o in outcomes if o.cause == "imprecise"]
    print(f"Left within {GOAL_DEG}°, though too imprecise to verify: {sum(own <= GOAL_DEG for own in left)}")
    print("Not verified:", dict(Counter(o.cause for o in outcomes if o.cause)))
    done = [o for o in outcomes if not o.cause]
    share = sum(o.error_deg <= GOAL_DEG for o in done) / len(outcomes)
    beyond, wrong = (sum(o.error_deg > limit for o in done) for limit in (tolerance_deg, WRONG_AXIS_DEG))
    # An alignment that failed never got there, so it counts as endless.
    costs = {o: (math.inf, math.inf) if o.cause else (o.seconds, o.moves) for o in outcomes}
    seconds, moves = np.median([costs[o] for o in outcomes if not o.first], axis=0)
    first_s = np.median([costs[o][0] for o in outcomes if o.first])
    return [
        Goal(f"verified and within {GOAL_DEG}°", f"{share:.1%}", f"{GOAL_SHARE:.0%}", share >= GOAL_SHARE),
        Goal("verified beyond the tolerance", str(beyond), "0", not beyond),
        Goal("verified on a wrong axis", str(wrong), "0", not wrong),
        Goal("median time, with a map", f"{seconds:.1f} s", f"{GOAL_S:g} s", seconds <= GOAL_S),
        Goal("median moves, with a map", f"{moves:g}", str(GOAL_MOVES), moves <= GOAL_MOVES),
        Goal("median time, never turned", f"{first_s:.1f} s", f"{GOAL_FIRST_S:g} s", first_s <= GOAL_FIRST_S),
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--wafers", type=int, default=50)
    parser.add_argument("--each", type=int, default=ALIGNMENTS_A_WAFER, help="alignments of each wafer")
    parser.add_argument("--murky", action="store_true", help="any chamber, and not only well-aligned ones")
    parser.add_argument("--seed", type=int, default=1000, help="the first wafer's number")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE_DEG, help="in degrees")
    parser.add_argument("--acceleration", type=float, default=120.0, help="of the stage, in °/s²")
    options = parser.parse_args()
    numbers = range(options.seed, options.seed + options.wafers)
    settings = {"acceleration_deg_s2": options.acceleration, "tolerance_deg": options.tolerance}
    wafers = on_all_cores(partial(align_wafer, **settings, murky=options.murky, count=options.each), numbers)
    outcomes = [outcome for own in wafers for outcome in own]
    finish(report(outcomes, options.tolerance))


if __name__ == "__main__":
    main()
