"""Where simulated wafers come to rest: `python -m benchmarks.stops [--chambers N] [--rpm 1 2]`.

The real tracker and the bundled model watch each wafer turn once at each speed. Until `now` is sent, the
motor cannot change the pictures, so that one approach is replayed to the stop logic for every target, time
of arming, tolerance and jitter. The stops of one row therefore share approaches, but no two share a pass.
The `chained` rows have no replay: there the wafer is stopped, measured at rest and started again.
"""

import copy
import random
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from benchmarks import stops_rig as rig
from benchmarks.common import Goal, arguments, finish
from benchmarks.stops_rig import LEAD, START, Daemon, StageSource
from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.messages import Calibrate, Cancel, StopAt, Stopped
from rheedd.results import Angle
from rheedd.sim.lab import FPS, SimulatedLab
from rheedd.stop.settings import StopSettings

GOAL_DEG, GOAL_SHARE, NEVER_DEG = 0.25, 0.95, 1.0
GOAL_ROWS = re.compile(r"timed,  [12] rpm, tolerance 0\.5|position, +\d+ rpm, tolerance 0\.4")
TOLERANCES_DEG = (0.5, 0.3)
POSITION_TOLERANCES_DEG = (0.5, 0.4, 0.3)
FAST_TOLERANCE_DEG = 1.0
JITTERS_S = (0.0, 0.02, 0.05)
APPROACH_S = {1: 130, 2: 90, 5: 50, 10: 50}  # by rpm
REST_S = 12
TARGETS_DEG = (0.0, 45.0, 90.0, 135.0)
SKEWS_S = (-25, -3, -0.3, 0.1, 1, 14)
STOPS_A_TARGET = 3
CHAINED_STOPS = 7
CHAINED_CHAMBERS = 6


@dataclass(frozen=True)
class Approach:
    chamber: SimulatedLab
    rpm: int
    angles: list[Angle]
    rest: list[Angle]  # after that, the wafer brakes and stands still


@dataclass(frozen=True)
class Outcome:
    error_deg: float
    bound_deg: float
    wait_s: float


Rows = dict[str, list[Outcome | None]]  # None: nothing was planned while the approach lasted


def approach(number: int, wafer: int, rpm: int) -> Approach:
    chamber = rig.chamber(number, wafer, rpm)
    steady = copy.deepcopy(chamber)
    chamber.motor.stop(START + APPROACH_S[rpm])
    angles = rig.track(chamber)
    turning = list(islice(angles, int(APPROACH_S[rpm] * FPS)))
    return Approach(steady, rpm, turning, list(islice(angles, int(REST_S * FPS))))


def timed(seen: Approach, tolerance_deg: float, jitter_s: float, dice: random.Random) -> list[Outcome | None]:
    """For each target, a stop armed with the first frame, and others as soon as the one before has ended."""
    settings = StopSettings(**LEAD | {"tolerance_deg": tolerance_deg, "latency_jitter_s": jitter_s})
    outcomes: list[Outcome | None] = []
    for target_deg in TARGETS_DEG:
        daemon, angles = Daemon(settings, dice), iter(seen.angles)
        for _ in range(STOPS_A_TARGET):
            armed_time = daemon.now
            daemon.control.handle(armed_time, StopAt(azimuth_deg=target_deg, timeout_s=600))
            signal = next((event for event in daemon.play(angles) if event.state == "now"), None)
            if signal is None:
                outcomes += [None] if armed_time == START else []
                break
            chamber = SimulatedLab(
                seen.chamber.scene, copy.copy(seen.chamber.motor), seen.chamber.offset_deg, seen.chamber.sign
            )
            chamber.motor.jitter_s, chamber.motor.random = jitter_s, dice
            chamber.motor.stop(daemon.now)
            outcomes.append(
                Outcome(
                    chamber.error_deg(target_deg), signal.uncertainty_deg, _cold_wait_s(daemon, armed_time)
                )
            )
            if not any(event.state == "failed" for event in daemon.play(angles)):  # the replay turns on
                break
    return outcomes


def _cold_wait_s(daemon: Daemon, armed_time: float) -> float:
    """The wait that a tolerance costs shows in the stops that were armed before the first lock."""
    return daemon.now - armed_time if armed_time == START else np.nan


def position(
    chamber: SimulatedLab,
    stage: StageSource,
    angles: list[Angle],
    arm_s: float,
    tolerance_deg: float,
    dice: random.Random,
) -> Outcome | None:
    """The stage is taken to reach the angle that it is given."""
    daemon, first = Daemon(StopSettings(tolerance_deg=tolerance_deg), dice), int(arm_s * FPS)
    list(daemon.play(angles[:first], stage))
    armed_time, target_deg = daemon.now, dice.choice(TARGETS_DEG)
    daemon.control.handle(armed_time, StopAt(azimuth_deg=target_deg, mode="position", timeout_s=600))
    plan = next((event for event in daemon.play(angles[first:], stage) if event.state == "planned"), None)
    if plan is None:
        return None
    error_deg = wrap(chamber.sign * plan.stage_deg + chamber.offset_deg - target_deg, 180)
    return Outcome(error_deg, plan.uncertainty_deg, _cold_wait_s(daemon, armed_time))


def replay(seen: Approach, rows: Rows, dice: random.Random) -> None:
    chamber, rpm, jitter_s = seen.chamber, seen.rpm, LEAD["latency_jitter_s"]
    for tolerance_deg in TOLERANCES_DEG if rpm <= 2 else (FAST_TOLERANCE_DEG, 0.5):
        rows[f"timed, {rpm:2} rpm, tolerance {tolerance_deg}"] += timed(seen, tolerance_deg, jitter_s, dice)
    for other_s in JITTERS_S if rpm == 1 else ():
        rows[f"jitter {other_s * 1000:2.0f} ms, 1 rpm, tolerance 1.0"] += timed(
            seen, FAST_TOLERANCE_DEG, other_s, dice
        )
    for tolerance_deg, arm_s in product(POSITION_TOLERANCES_DEG, (0, APPROACH_S[rpm] * 0.7)):
        outcome = position(chamber, StageSource(chamber.motor), seen.angles, arm_s, tolerance_deg, dice)
        rows[f"position, {rpm:2} rpm, tolerance {tolerance_deg}"].append(outcome)

    skew_s, end_s = dice.choice(SKEWS_S), APPROACH_S[rpm]
    outcome = position(
        chamber, StageSource(chamber.motor, skew_s, abs(skew_s)), seen.angles, end_s - 2, 0.5, dice
    )
    rows["skew as stated, one speed"].append(outcome)
    braked = copy.deepcopy(chamber.motor)
    braked.stop(START + end_s)
    outcome = position(chamber, StageSource(chamber.motor, skew_s, None), seen.angles, end_s - 2, 0.5, dice)
    rows["skew unstated, one speed"].append(outcome)
    for name, stated_s in (
        ("skew unstated, with a standstill", None),
        ("skew unknown, with a standstill", 60),
    ):
        stage = StageSource(braked, skew_s, stated_s)
        rows[name].append(position(chamber, stage, seen.angles + seen.rest, end_s + REST_S - 2, 0.5, dice))


def chained(number: int, kind: str, rows: Rows, dice: random.Random) -> None:
    """Stops of one wafer, one after the other, with the lead `right`, `wrong` by 0.1 s, or `calibrated`."""
    rpm = 2 - number // 3 % 2
    chamber = rig.chamber(number, 7, rpm)
    chamber.motor.latency_s += 0.1 * (kind != "right")
    lead = {"latency_jitter_s": LEAD["latency_jitter_s"]} if kind == "calibrated" else LEAD
    daemon, angles = Daemon(StopSettings(**lead), dice), rig.track(chamber)
    for count in range(CHAINED_STOPS):
        target_deg, early = dice.choice((0.0, 90.0)), count < 4 and kind != "right"
        chamber.motor.turn(daemon.now, rpm * DEG_S_PER_RPM)
        list(daemon.play(islice(angles, int((60 / rpm + 2) * FPS))))  # as in a growth, it has been turning
        armed_time = daemon.now
        if kind == "calibrated" and (early or not daemon.control.status(daemon.now).lead.calibration_stops):
            daemon.control.handle(armed_time, Calibrate())
        daemon.control.handle(armed_time, StopAt(azimuth_deg=target_deg))
        outcome = None
        for event in daemon.play(angles):
            if event.state == "now":
                chamber.motor.stop(daemon.now)
                outcome = Outcome(chamber.error_deg(target_deg), event.uncertainty_deg, np.nan)
                daemon.control.handle(daemon.now, Stopped(id=event.id))
            elif event.state not in ("armed", "planned"):
                break
        daemon.control.handle(daemon.now, Cancel())
        if not early:
            rows[f"chained, lead {kind}" + (", after 4 stops" if kind != "right" else "")].append(outcome)
        if outcome:
            missed = None if event.error_deg is None else event.error_deg - outcome.error_deg
            measured = missed is not None and Outcome(missed, event.error_uncertainty_deg, np.nan)
            rows["chained, verified (None: failed)"].append(outcome if event.verified else None)
            rows["chained, error_deg minus the truth"].append(measured or None)


def report(rows: Rows) -> list[Goal]:
    """Prints the table, and returns how it meets the goals."""
    print("| Case | Stops | None | Within 0.25° | In bound | Error: median, 95%, worst | Wait: median, 95% |")
    print("|---|---|---|---|---|---|---|")
    goals, worst_deg = [], 0.0
    for name, outcomes in sorted(rows.items(), key=lambda row: (row[0][0] != "t", row[0])):
        made = np.array([(abs(o.error_deg), o.bound_deg, o.wait_s) for o in outcomes if o]).reshape(-1, 3)
        errors, bounds, waits = made.T
        share = np.sum(errors <= GOAL_DEG) / max(len(made), 1)
        cells = [name, len(made), len(outcomes) - len(made)]
        if len(made):
            cells += [f"{share:.1%}", f"{np.mean(errors <= bounds):.1%}"]
            cells += [", ".join(f"{value:.2f}°" for value in np.percentile(errors, (50, 95, 100)))]
        if np.isfinite(waits).any():
            cells += [", ".join(f"{value:.0f} s" for value in np.nanpercentile(waits, (50, 95)))]
        print("|", " | ".join(map(str, [*cells, *["-"] * (7 - len(cells))])), "|")
        if GOAL_ROWS.fullmatch(name):
            met = share >= GOAL_SHARE and len(made) >= len(outcomes) / 2
            measured = f"{share:.1%} of {len(made)}; {len(outcomes) - len(made)} not stopped"
            goals.append(Goal(name, measured, f"{GOAL_SHARE:.0%} within {GOAL_DEG}°", met))
        if GOAL_ROWS.fullmatch(name) or name.startswith("skew"):
            worst_deg = max(worst_deg, errors.max(initial=0))
    worst = Goal(
        "worst of those, and of the skewed", f"{worst_deg:.2f}°", f"{NEVER_DEG}°", worst_deg <= NEVER_DEG
    )
    return [*goals, worst]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--chambers", type=int, default=12, help="each with two wafers")
    parser.add_argument("--rpm", type=int, nargs="+", choices=APPROACH_S, default=list(APPROACH_S))
    options = parser.parse_args()
    chambers = options.chambers
    rows: Rows = defaultdict(list)
    dice = random.Random(0)
    for number in range(chambers):
        for wafer, rpm in product(range(2), options.rpm):
            replay(approach(number, wafer, rpm), rows, dice)
        if number < CHAINED_CHAMBERS:
            chained(number, ("right", "wrong", "calibrated")[number % 3], rows, dice)
        print(f"chamber {number + 1} of {chambers}", file=sys.stderr, flush=True)
    finish(report(rows))


if __name__ == "__main__":
    main()
