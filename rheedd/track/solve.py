"""Frames become a named trajectory and a wafer map. Recordings, live frames and labels all come through here.

Equal moves with halts between them are first re-timed as one steady rotation. Then:

1. The network and the lattice fit give measurements, and the estimator smooths them.
2. The frames of steady rotation become a map. If they show the wafer of the map in hand, they refresh that
   one and take over its zero; otherwise the streaks name the zero.
3. The other frames, such as those at rest, are matched with the map, and the estimator runs again.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.features import Features
from rheedd.measure.frame_age import EXACT
from rheedd.measure.lattice.stretches import HALVINGS
from rheedd.measure.model import ModelInfo
from rheedd.measure.network import NO_OUTPUTS, NetworkOutputs
from rheedd.measure.wafer_map import Matches, WaferMap
from rheedd.surfaces import SYMMETRIES_DEG, Lattice
from rheedd.track.evidence import Evidence, gather
from rheedd.track.filter import Filter
from rheedd.track.mapping import joined, own_map
from rheedd.track.motion import Measurements, Source
from rheedd.track.moves import Moves, equal_moves
from rheedd.track.naming import AGREES_DEG, AxisName, Run, name_from_matches
from rheedd.track.trajectory import MIN_REST_S, Trajectory
from rheedd.track.verdict import Estimate

MATCH_EVERY_S, MAX_MATCHES = 0.1, 3000  # closer frames repeat each other's errors, and more only cost time
MATCH_REACH_DEG = 15.0  # frames this close to the flares are placed by those, and need no match


class Fix(NamedTuple):
    """A known azimuth at one moment. It carries zero into the next solve, if the wafer was not lost since."""

    time_s: float
    azimuth_deg: float
    period_deg: float
    on_map: bool
    rate_deg_s: float = 0.0
    steady_s: float = 0.0  # for how long before that it had kept this rate


@dataclass(frozen=True)
class Solution:
    evidence: Evidence
    runs: list[Run]
    lattice: Lattice | None
    bias_deg: float  # the standard deviation of an error that the estimator does not carry
    wafer_map: WaferMap | None  # the one to keep: new, refreshed or as it was
    recognised: bool = False  # these frames are of that map's wafer
    estimator: Filter | None = None  # after the last measurement

    def estimate(
        self, name: AxisName, azimuth_deg: float, sigma_deg: float, rate_deg_s: float, rate_sigma_deg_s: float
    ) -> Estimate:
        mounting_id = self.wafer_map.mounting if self.wafer_map and name.on_map else None
        sigma_deg = float(np.hypot(sigma_deg, self.bias_deg))
        azimuth_deg += name.shift_deg
        return Estimate(
            azimuth_deg,
            sigma_deg,
            rate_deg_s,
            rate_sigma_deg_s,
            name.period_deg,
            self.lattice,
            name.on_map,
            mounting_id,
        )


def solve(
    features: Features,
    outputs: NetworkOutputs,
    info: ModelInfo,
    stored: WaferMap | None = None,
    fix: Fix | None = None,
    halvings: int = HALVINGS,
) -> Solution:
    """For at least one frame. `outputs` are the network's, for any of them."""
    if moves := equal_moves(features):
        steady = moves.retimed(features)
        mapped = _solve(steady, gather(steady, moves.retimed(outputs), info, 0), stored, fix, moves)
        if mapped.recognised:  # the moves have made the map, which now places the frames at their own times
            evidence = replace(
                mapped.evidence,
                outputs=outputs.sure() if len(mapped.evidence.outputs) else NO_OUTPUTS,
                stretches=[],
                age=replace(mapped.evidence.age, fitted=EXACT.fitted),
            )
            return _with_map(
                replace(mapped, evidence=evidence, runs=[], estimator=None), features, mapped.wafer_map
            )
    return _solve(features, gather(features, outputs, info, halvings), stored, fix)


def _solve(
    features: Features,
    evidence: Evidence,
    stored: WaferMap | None,
    fix: Fix | None,
    moves: Moves | None = None,
) -> Solution:
    """With `moves`, the frames have been re-timed by them."""
    if moves and fix:
        time_s = min(float(moves.steady_s(np.array([fix.time_s]))[0]), features.times_s[-1])
        fix = fix._replace(time_s=time_s, steady_s=0.0)
    if evidence.conflict:
        return Solution(evidence, [], None, 0, stored)
    estimator, trajectory = evidence.estimate(features.times_s)
    named = [(run, _by_fix(run, fix, evidence) or evidence.name_by_streaks(run)) for run in trajectory.runs()]
    runs = [Run(run, name) for run, name in named if name]
    main = max(runs, key=lambda run: np.count_nonzero(run.trajectory.turning), default=None)
    if main is None or not (own := own_map(features, main, evidence, moves)):
        return _with_map(
            Solution(evidence, runs, evidence.lattice, evidence.bias_deg, stored, False, estimator),
            features,
            stored,
        )

    wafer_map, name = joined(own, main, stored, continuous=bool(fix and fix.on_map and main.name.on_map))
    runs = [Run(main.trajectory, name) if run is main else run for run in runs]
    kept = wafer_map if wafer_map.whole else stored
    solution = Solution(evidence, runs, evidence.lattice, evidence.bias_deg, kept, wafer_map.whole, estimator)
    return _with_map(solution, features, wafer_map, Run(main.trajectory, name))


def _by_fix(run: Trajectory, fix: Fix | None, evidence: Evidence) -> AxisName | None:
    if fix is None:
        return None
    # A run that rests on flares alone may end well before the last frame.
    time_s = float(np.clip(run.times_s[-1], fix.time_s - fix.steady_s, fix.time_s))
    apart_deg = fix.azimuth_deg + fix.rate_deg_s * (time_s - fix.time_s) - float(run.at(np.array(time_s)))
    step_deg = SYMMETRIES_DEG[evidence.lattice] / 2 if evidence.lattice else evidence.modulus_deg
    miss_deg = wrap(apart_deg, step_deg)
    return (
        AxisName(apart_deg - miss_deg, fix.period_deg, fix.on_map) if abs(miss_deg) < 2 * AGREES_DEG else None
    )


def _with_map(
    solution: Solution, features: Features, wafer_map: WaferMap | None, main: Run | None = None
) -> Solution:
    """Places the frames that are not in the map. With `main`, the map is known to be this wafer's."""
    evidence = solution.evidence
    # With part of a turn as the map, a frame from elsewhere would match whatever is most like it.
    if not (wafer_map and wafer_map.whole) or (evidence.lattice and wafer_map.lattice != evidence.lattice):
        return solution
    others = features
    if main:
        turning_s = main.trajectory.times_s[main.trajectory.turning]
        others = features[
            ~np.isin(features.times_s, turning_s[evidence.near_flares(turning_s, MATCH_REACH_DEG)])
        ]
    if main and len(others) * features.span_s < MIN_REST_S * len(features):
        return solution
    every_s = max(MATCH_EVERY_S, others.span_s / MAX_MATCHES)
    matches = wafer_map.match(others[np.diff(others.times_s // every_s, prepend=-1) > 0])
    if not (main or matches.recognised()) or not len(matches := matches.fitting()):
        return solution

    shift_deg = main.name.shift_deg if main else 0.0
    if not (main or wafer_map.network_knows):
        evidence = replace(evidence, outputs=evidence.outputs[:0])
    estimator, trajectory = evidence.estimate(
        features.times_s, map_measurements(matches, wafer_map, shift_deg)
    )
    runs = []
    for run in trajectory.runs():
        own = matches.between(*run.times_s[[0, -1]])
        name = main and _by_overlap(run, main, evidence)
        if not name and own.recognised():
            name = name_from_matches(run.at(own.times_s), own, wafer_map)
        if name := name or evidence.name_by_streaks(run):
            runs.append(Run(run, name))
    bias_deg = solution.bias_deg if main else wafer_map.bias_deg
    recognised = solution.recognised or main is None
    return replace(
        solution,
        runs=runs,
        lattice=wafer_map.lattice,
        bias_deg=bias_deg,
        recognised=recognised,
        estimator=estimator,
    )


def _by_overlap(run: Trajectory, main: Run, evidence: Evidence) -> AxisName | None:
    shared_s = np.intersect1d(run.times_s, main.trajectory.times_s[main.trajectory.turning])
    if not len(shared_s):
        return None
    time_s = float(shared_s[len(shared_s) // 2])
    azimuth_deg = float(main.trajectory.at(np.array(time_s))) + main.name.shift_deg
    return _by_fix(run, Fix(time_s, azimuth_deg, *main.name[1:]), evidence)


def map_measurements(matches: Matches, wafer_map: WaferMap, shift_deg: float) -> Measurements:
    """On the scale of an estimator whose azimuths are `shift_deg` short of the map's."""
    return Measurements.of(
        Source.MAP,
        matches.times_s,
        matches.azimuths_deg - shift_deg,
        wafer_map.symmetry_deg,
        matches.sigmas_deg,
    )
