"""Frames become a named trajectory and a wafer map. Recordings, live frames and labels all come through here.

1. The network and the lattice fit give measurements, and the estimator smooths them.
2. The frames of steady rotation become a map. If they show the wafer of the map in hand, they refresh that
   one and take over its zero; otherwise the streaks name the zero.
3. The other frames, such as those at rest, are matched with the map, and the estimator runs again.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rheedd.angles import wrap
from rheedd.measure import mounting
from rheedd.measure.features import Features
from rheedd.measure.frame_age import EXACT
from rheedd.measure.lattice.stretches import HALVINGS
from rheedd.measure.model import ModelInfo
from rheedd.measure.network import NO_OUTPUTS, NetworkOutputs
from rheedd.measure.shadows import SHADOW_SIGMA_DEG, dimming, usual_brightness
from rheedd.measure.wafer_map import Matches, Views, WaferMap
from rheedd.surfaces import SYMMETRIES_DEG, Lattice
from rheedd.track.evidence import Evidence, gather
from rheedd.track.filter import Filter
from rheedd.track.motion import Measurements, Source
from rheedd.track.moves import Moves, equal_moves
from rheedd.track.naming import AGREES_DEG, Name, name_from_matches
from rheedd.track.trajectory import MIN_REST_S, Trajectory
from rheedd.track.verdict import Estimate

MAX_VIEW_SIGMA_DEG = 0.5  # a frame that is placed less closely stays out of the map
DRIFT_DEG = 50.0  # the glow drifts with time, so it is levelled over this much, which is wider than a shadow
MIN_VIEWS = 30
MAX_VIEWS = 1500
MATCH_EVERY_S = 0.1
MAX_MATCHES = 3000
# Beyond the first and last flares, frames this close go into the map, and frames this close need no match.
VIEW_REACH_DEG, MATCH_REACH_DEG = 5.0, 15.0


class Fix(NamedTuple):
    """Where the wafer was at one moment, by a name that it has kept since, never having been lost."""

    time_s: float
    azimuth_deg: float
    period_deg: float
    on_map: bool


class Run(NamedTuple):
    """Frames through which the wafer was followed without a break."""

    trajectory: Trajectory  # as the estimator counts
    name: Name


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
        self, name: Name, azimuth_deg: float, sigma_deg: float, rate_deg_s: float, rate_sigma_deg_s: float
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
                age=replace(mapped.evidence.age, known=EXACT.known),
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
        fix = fix._replace(time_s=min(float(moves.steady_s(np.array([fix.time_s]))[0]), features.times_s[-1]))
    if evidence.conflict:
        return Solution(evidence, [], None, 0, stored)
    estimator, trajectory = evidence.estimate(features.times_s)
    named = [(run, _by_fix(run, fix, evidence) or evidence.name_by_streaks(run)) for run in trajectory.runs()]
    runs = [Run(run, name) for run, name in named if name]
    main = max(runs, key=lambda run: np.count_nonzero(run.trajectory.turning), default=None)
    if main is None or not (own := _own_map(features, main, evidence, moves)):
        return _with_map(
            Solution(evidence, runs, evidence.lattice, evidence.bias_deg, stored, False, estimator),
            features,
            stored,
        )

    wafer_map, name = _linked(
        own, main, stored, features, continuous=bool(fix and fix.on_map and main.name.on_map)
    )
    runs = [Run(main.trajectory, name) if run is main else run for run in runs]
    kept = wafer_map if wafer_map.whole else stored
    solution = Solution(evidence, runs, evidence.lattice, evidence.bias_deg, kept, wafer_map.whole, estimator)
    return _with_map(solution, features, wafer_map, Run(main.trajectory, name))


def _by_fix(run: Trajectory, fix: Fix | None, evidence: Evidence) -> Name | None:
    if fix is None:
        return None
    apart_deg = fix.azimuth_deg - float(run.at(np.array(fix.time_s)))
    step_deg = SYMMETRIES_DEG[evidence.lattice] / 2 if evidence.lattice else evidence.modulus_deg
    miss_deg = wrap(apart_deg, step_deg)
    return Name(apart_deg - miss_deg, fix.period_deg, fix.on_map) if abs(miss_deg) < 2 * AGREES_DEG else None


def _own_map(features: Features, main: Run, evidence: Evidence, moves: Moves | None) -> WaferMap | None:
    run = main.trajectory
    run = run[(run.sigmas_deg < MAX_VIEW_SIGMA_DEG) & run.turning]
    if evidence.stretches and not moves:  # the network alone places frames less closely
        run = run[_near_flares(run, evidence, VIEW_REACH_DEG)]
    if len(run) < MIN_VIEWS:
        return None
    run = run[-MAX_VIEWS:] if np.ptp(run.azimuths_deg[-MAX_VIEWS:]) > 360 else run
    rows = np.searchsorted(features.times_s, run.times_s)
    usual = usual_brightness(features[rows], DRIFT_DEG / float(np.median(np.abs(run.rates_deg_s))))
    thumbnails = features.thumbnails[rows] / usual[:, None, None]
    shown_deg = run.azimuths_deg + run.rates_deg_s * (evidence.age.exposed_s(run.times_s) - run.times_s)
    sigmas_deg = np.hypot(run.sigmas_deg / 2, SHADOW_SIGMA_DEG * dimming(features)[rows] ** 2)
    if moves:
        sigmas_deg = np.hypot(sigmas_deg, moves.sigmas_deg(run.times_s, run.rates_deg_s))
    views = Views(
        run.times_s,
        features.streaks[rows],
        thumbnails,
        features.profiles[rows],
        shown_deg + main.name.shift_deg,
        sigmas_deg,
    )
    symmetry_deg = SYMMETRIES_DEG[evidence.lattice] if evidence.lattice else evidence.modulus_deg
    bias_deg = float(np.hypot(evidence.bias_deg, np.median(run.sigmas_deg)))
    return WaferMap(
        views.binned(),
        evidence.lattice,
        symmetry_deg,
        main.name.period_deg,
        bias_deg,
        len(evidence.outputs) > 0,
    )


def _linked(
    own: WaferMap, main: Run, stored: WaferMap | None, features: Features, *, continuous: bool
) -> tuple[WaferMap, Name]:
    """The map that these frames belong to, and the main run's name on it."""
    comparison = mounting.compare(own, stored) if stored else mounting.Comparison("other")
    shift_deg = (
        comparison.shift_deg if comparison.verdict in ("same", "slipped") else 0.0 if continuous else None
    )
    if stored and shift_deg is None and not own.whole and stored.lattice == own.lattice:
        matches = stored.match(
            features.between(*main.trajectory.times_s[[0, -1]])[:: 1 + len(main.trajectory) // 100]
        )
        seen = matches.recognised() and name_from_matches(
            main.trajectory.at(matches.times_s), matches, stored
        )
        shift_deg = seen.shift_deg - main.name.shift_deg if seen and seen.on_map else None
    if stored is None or shift_deg is None:
        return replace(own, mounting=_new_id(own)), main.name._replace(on_map=own.whole)

    own = own.turned(shift_deg)
    name = Name(main.name.shift_deg + shift_deg, stored.period_deg, on_map=True)
    if own.period_deg > stored.period_deg and wrap(shift_deg, stored.period_deg) == 0:
        # The streaks name the axes for the first time. They then say which part of the turn is zero.
        stored = replace(stored.turned(-shift_deg), period_deg=own.period_deg)
        own, name, shift_deg = own.turned(-shift_deg), main.name._replace(on_map=True), 0.0
    agrees = (
        own.period_deg >= stored.period_deg and wrap(shift_deg, stored.period_deg) == 0 and not continuous
    )
    slipped = comparison.verdict == "slipped" or (comparison.verdict == "other" and own.whole)
    refreshed = replace(
        own if slipped else stored.refreshed(own),
        period_deg=stored.period_deg,
        network_knows=own.network_knows and wrap(shift_deg, own.symmetry_deg) == 0,
        named_by_streaks=agrees,
        renamed_deg=stored.renamed_deg,
        mounting=_new_id(own) if slipped else stored.mounting,
    )
    return refreshed, name


def _new_id(wafer_map: WaferMap) -> str | None:
    if not mounting.has_signature(wafer_map):
        return None
    return hashlib.sha256(wafer_map.views.thumbnails.tobytes()).hexdigest()[:8]


def _near_flares(run: Trajectory, evidence: Evidence, reach_deg: float) -> np.ndarray:
    near = np.zeros(len(run), bool)
    for fit, flares in evidence.stretches:
        reach_s = reach_deg / abs(fit.line[0])
        near |= (run.times_s > flares.times_s[0] - reach_s) & (run.times_s < flares.times_s[-1] + reach_s)
    return near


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
        turning = main.trajectory[main.trajectory.turning]
        mapped_s = (
            turning.times_s[_near_flares(turning, evidence, MATCH_REACH_DEG)]
            if evidence.stretches
            else turning.times_s
        )
        others = features[~np.isin(features.times_s, mapped_s)]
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


def _by_overlap(run: Trajectory, main: Run, evidence: Evidence) -> Name | None:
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
