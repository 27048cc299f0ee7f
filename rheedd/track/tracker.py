"""The live estimate. Each frame goes through the estimator, and now and then the last turn is solved afresh.

The network gives the first lock, within seconds, on the surfaces that it knows. Solving adds the lattice fit,
which checks the network and takes out its bias, and builds the wafer map. From then on the map places every
frame, on any surface, and zero stays where it was named.
"""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from math import hypot, inf
from typing import NamedTuple

import numpy as np

from rheedd.angles import wrap
from rheedd.frames.clip import Pictures
from rheedd.measure.features import Features
from rheedd.measure.guess import guess_from
from rheedd.measure.lattice.search import MAX_SHORT_STEPS
from rheedd.measure.lattice.spots import Sweep
from rheedd.measure.model import Model, ModelInfo
from rheedd.measure.mounting import compare
from rheedd.measure.network import NO_OUTPUTS, NetworkOutputs
from rheedd.measure.wafer_map import WaferMap
from rheedd.results import Angle, Cause, Fit
from rheedd.surfaces import Lattice
from rheedd.track.diagnosis import diagnose
from rheedd.track.evidence import SHADOW_SIGMAS, network_measurements
from rheedd.track.filter import MAX_GAP_S, Filter
from rheedd.track.history import History, Observation, as_recording
from rheedd.track.live_names import LiveNames
from rheedd.track.motion import MEMORIES_DEG, Mode
from rheedd.track.naming import AxisName
from rheedd.track.picture_state import PictureState
from rheedd.track.solve import Fix, Solution, map_measurements, solve
from rheedd.track.trajectory import MIN_TURNED_DEG
from rheedd.track.verdict import Estimate, LockRules

MIN_FRAME_GAP_S = 0.03  # a faster camera adds cost and no knowledge
MAX_SILENCE_S = 3.0  # after a longer gap between frames, the source was lost
# Without a measurement that fits, a stage that brakes hard could be 2° off after this long. If the
# picture has stopped changing too, the wafer may have stopped dead, and this far is the limit.
MAX_UNSEEN_S, MAX_UNSEEN_DEG = 0.25, 1.7
MAX_FAR_CHANCE = 0.001  # that an angle is 2° off; in a murky video, about one frame in 15 is above it
MAX_REPEAT_S = 0.1  # a grabber shows a frame again for no longer than this
SETTLING_S = 0.25  # a shorter halt may be a reversal, and fewer frames that fit may be strays
GUESSED: tuple[Cause, ...] = ("not_turning", "too_little_rotation", "changing_speed", "imprecise")


class Solved(NamedTuple):
    solution: Solution
    features: Features
    outputs: NetworkOutputs
    fix: Fix | None
    missing: Cause  # why there would be no lock


@dataclass
class _Knowledge:
    """What the frames so far have shown of the wafer, apart from its azimuth."""

    recognised: bool = False  # it is the map's wafer
    network_counts: bool = True
    network_doubt: float = 1.0  # how many times more the network scatters here than it thinks
    lattice: Lattice | None = None
    bias_deg: float = 0.0  # the standard deviation of an error that the estimator does not carry
    conflict: bool = False  # the network and the streaks disagree
    missing: Cause = "too_little_rotation"


class Tracker:
    """`wafer_map` is the map in hand, which it replaces as it goes; `turn` is the latest that was solved.

    Solving takes tenths of a second. With a `solver` it runs there, and frames are placed in the meantime.
    """

    def __init__(
        self,
        model: Model,
        wafer_map: WaferMap | None = None,
        surface: str | None = None,
        solver: Executor | None = None,
    ) -> None:
        self._model, self._info, self._solver = model, model.info, solver
        self._rules = LockRules(model.info, surface)
        self.wafer_map = wafer_map
        self.turn: Solved | None = None
        self._clip: deque[Pictures] = deque(maxlen=(model.info.clip_frames - 1) * model.info.clip_stride + 1)
        self._time_s = -inf
        self._forget()

    def _forget(self) -> None:
        self._screen, self._history, self._known = PictureState(), History(), _Knowledge()
        self._filter, self._names = Filter(self._info.calibration.bias_deg / 2), LiveNames(self._info)
        self._solving: tuple[Future[Solved], list[Observation]] | None = None  # with the frames since
        self._belief = self._filter.belief(-inf)
        self._unsettled_s = -inf  # when no frame fitted, or it was last on a ramp, came to rest or set off
        self._speed_deg_s = 0.0  # as last confirmed
        self._asked_deg: float | None = None  # where the network last ran, if the map has fitted well since
        self._guess_deg: float | None = None
        self._clip.clear()

    @property
    def understood(self) -> bool:
        """Whether the picture shows a crystal that it follows, or whose lattice it has found."""
        return bool(self._names) or self._known.recognised

    def offer(self, other: WaferMap) -> None:
        """Adopts a map from a recording or from `rheedd name`, if it changes this wafer's id or zero."""
        own, name = self.wafer_map, self._names.name
        if not (own and name and name.on_map and self._known.recognised):
            self._take(other, None if self._names.on_map else name)
        elif own.mounting is None:  # no picture links two such maps, so only a grower's name is taken over
            if other.outranks(own):
                self._rename(own, name, other, other.renamed_deg - own.renamed_deg)
        elif own.identity != other.identity and not own.outranks(other):
            if (comparison := compare(own, other)).verdict == "same":
                self._rename(own, name, other, comparison.shift_deg)
            elif other.outranks(own):
                self._take(other, None)

    def _rename(self, own: WaferMap, name: AxisName, other: WaferMap, shift_deg: float) -> None:
        """Its own frames are the latest, so it keeps those, with the other map's id and zero."""
        knows = own.network_knows and wrap(shift_deg, own.symmetry_deg) == 0
        renamed = replace(
            other, views=own.turned(shift_deg).views, bias_deg=own.bias_deg, network_knows=knows
        )
        self._take(renamed, AxisName(name.shift_deg + shift_deg, other.period_deg, on_map=True))

    def _take(self, wafer_map: WaferMap, name: AxisName | None) -> None:
        self.wafer_map, self._known.recognised, self._solving = wafer_map, bool(name and name.on_map), None
        self._names.rename(name)

    def update(self, frame_time: float, picture: Pictures) -> Angle:
        """Takes every frame, dark and repeated ones too, and gives the estimate at its time."""
        if (
            not 0 <= frame_time - self._time_s <= MAX_SILENCE_S
            or MAX_GAP_S < frame_time - self._screen.pattern_s < inf
        ):
            self._forget()  # the clock was set, the source was lost, or the wafer may have been changed
        self._time_s, screen = frame_time, self._screen
        self._clip.append(picture)
        if self._solving and self._solving[0].done():
            (solved, since), self._solving = self._solving, None
            self._adopt(solved.result(), since)
        if frame_time - screen.time_s >= MIN_FRAME_GAP_S:
            features = screen.add(frame_time, picture)
            if not (screen.dark or screen.frozen):
                self._measure(
                    Observation(features, self._ask_network(), screen.moving is not False, screen.shadowed)
                )
        if frame_time != self._filter.time_s:
            self._belief = self._filter.belief(frame_time)
        if not (screen.dark or self._is_confirmed()):
            self._unsettled_s = frame_time
        fit = self._verdict()
        guess_deg = self._guess_deg if fit.cause in GUESSED else None
        return Angle(
            **dict(fit),
            frame_time=frame_time,
            shadowed=screen.shadowed,
            moving=screen.moving,
            guess_deg=guess_deg,
        )

    def _ask_network(self) -> NetworkOutputs:
        """While the map places the frames well, the network runs every 3°: closer frames share its errors."""
        azimuth_deg = self._belief.azimuth_deg
        if self._asked_deg is not None and abs(azimuth_deg - self._asked_deg) < MEMORIES_DEG[0] / 2:
            return NO_OUTPUTS
        probabilities = self._model.probabilities(np.stack(self._clip), np.array([len(self._clip) - 1]))
        self._asked_deg = azimuth_deg
        self._guess_deg = None if self._names.name else guess_from(probabilities, self._info)
        return NetworkOutputs.of(np.array([self._time_s]), probabilities, self._info)

    def _measure(self, seen: Observation) -> None:
        known, names, screen = self._known, self._names, self._screen
        if screen.showed_repeat:
            self._filter.age = screen.age()
        if not screen.stale:
            self._place(seen)
            if self._solving:
                self._solving[1].append(seen)
        if self._time_s - screen.fresh_s > MAX_REPEAT_S:
            return
        following = bool(names) and (known.network_counts or known.recognised)
        if not following or (names.name and self._is_confirmed()):
            self._speed_deg_s = abs(self._belief.rate_deg_s) * following
        self._history.add(seen, self._speed_deg_s)
        # A halt may be short, and its frames may make the map, so it does not wait for an earlier solve.
        mapped, free = known.recognised and names.on_map, not (self._solving and seen.moving)
        if free and self._history.is_due(mapped=mapped, following=following):
            self._start_solving()

    def _place(self, seen: Observation) -> None:
        known, names, wafer_map = self._known, self._names, self.wafer_map
        match = wafer_map.match(seen.features) if wafer_map else None
        if wafer_map and match is not None:
            if not known.recognised and names.would_recognise(match):
                self._recognise(wafer_map)
            if known.recognised:
                shift_deg = names.name.shift_deg if names.name else 0.0
                self._filter.add(map_measurements(match.fitting(), wafer_map, shift_deg))
        if match is None or not (names.on_map and match.recognised()):
            self._asked_deg = None
        if known.network_counts:
            sure, doubt = seen.outputs.sure(), known.network_doubt * (SHADOW_SIGMAS if seen.shadowed else 1)
            self._filter.add(
                network_measurements(replace(sure, sigmas_deg=sure.sigmas_deg * doubt), self._info)
            )
        time_s = float(seen.features.times_s[0])
        was_at_rest = self._belief.mode == Mode.REST
        self._belief = belief = self._filter.belief(time_s)
        if belief.mode == Mode.RAMP or was_at_rest != (belief.mode == Mode.REST):
            self._unsettled_s = time_s
        names.note(belief.run_start_s, belief.azimuth_deg, match, seen.outputs if seen.moving else NO_OUTPUTS)
        names.review(wafer_map if known.recognised else None, network_counts=known.network_counts)

    def _recognise(self, wafer_map: WaferMap) -> None:
        known = self._known
        known.recognised, known.conflict = True, False
        known.lattice, known.bias_deg = wafer_map.lattice, wafer_map.bias_deg
        self._names.rename(None)
        if not wafer_map.network_knows:
            known.network_counts = False
            self._filter = Filter(self._filter.network_bias_deg, self._filter.age)

    def _is_confirmed(self) -> bool:
        unseen_s = self._screen.time_s - self._filter.confirmed_s
        stalled = self._screen.stale and unseen_s > MAX_REPEAT_S
        return unseen_s <= MAX_UNSEEN_S and not (
            stalled and unseen_s * abs(self._belief.rate_deg_s) > MAX_UNSEEN_DEG
        )

    def _is_settled(self) -> bool:
        """Whether recent frames fit, no far-off rival is likely, and the speed has been kept for a while.

        Over a few degrees, the slow error of the measurements could pass for a new speed.
        """
        belief = self._belief
        return (
            self._is_confirmed()
            and belief.far_chance < MAX_FAR_CHANCE
            and self._time_s - self._unsettled_s >= SETTLING_S
            and (belief.mode == Mode.REST or abs(belief.rate_deg_s) * belief.steady_s >= MIN_TURNED_DEG)
        )

    def _start_solving(self) -> None:
        frames, name, fix = self._history.take(), self._names.name, None
        last_s = float(frames[-1].features.times_s[0])
        if name and name.on_map and self._belief.run_start_s <= last_s and self._is_confirmed():
            last = self._filter.belief(last_s)
            steady_s = 0.0 if last.mode == Mode.RAMP else max(last.steady_s, 0.0)
            azimuth_deg = last.azimuth_deg + name.shift_deg
            fix = Fix(last_s, azimuth_deg, name.period_deg, name.on_map, last.rate_deg_s, steady_s)
        if self._solving:
            self._solving[0].cancel()
        if self._solver:
            self._solving = self._solver.submit(_solve, frames, self._info, self.wafer_map, fix), []
        else:
            self._adopt(_solve(frames, self._info, self.wafer_map, fix), [])

    def _adopt(self, solved: Solved, since: list[Observation]) -> None:
        (solution, features, outputs, fix, missing), known, names = solved, self._known, self._names
        evidence = solution.evidence
        known.network_doubt, known.conflict = evidence.network_doubt, evidence.conflict
        known.missing = missing
        if not solution.runs or solution.estimator is None:
            if not (names.name and self._is_confirmed()):  # it may be another wafer, or another camera
                known.recognised, known.network_counts, known.lattice = False, True, None
                names.rename(None)
            return
        if solution.wafer_map is not self.wafer_map:
            self.turn, self.wafer_map = solved, solution.wafer_map
            names.rename(names.name)
        run, name = solution.runs[-1]
        if run.turning.any():
            self._history.expect(
                float(np.ptp(run.azimuths_deg)), abs(float(np.median(run.rates_deg_s[run.turning])))
            )
        known.lattice = solution.lattice
        known.network_counts = len(evidence.outputs) > 0 and wrap(name.shift_deg, evidence.modulus_deg) == 0
        if run.times_s[-1] < features.times_s[-1]:
            if solution.recognised and self.wafer_map and not fix:
                self._recognise(self.wafer_map)
            return
        # The solution's estimator has seen the flares too, so the live estimate goes on from it.
        known.recognised = solution.recognised
        known.bias_deg = self.wafer_map.bias_deg if known.recognised and self.wafer_map else solution.bias_deg
        self._filter = solution.estimator
        self._filter.steps, self._filter.age = None, self._screen.age()
        self._belief, outputs = self._filter.belief(self._time_s), outputs.between(float(run.times_s[0]))
        names.resume(self._belief.run_start_s, name, outputs, run.at(outputs.times_s))
        for seen in since:
            self._place(seen)

    def _verdict(self) -> Fit:
        screen, known, name, belief = self._screen, self._known, self._names.name, self._belief

        def refusal(cause: Cause) -> Fit:
            return self._rules.refusal(cause, known.lattice)

        if screen.frozen:
            return refusal("frozen")
        if known.conflict:
            return self._rules.refusal("disagreement")
        if screen.dark:  # the stage may brake at any moment, and nothing would show it
            return refusal("dark")
        if name is None:
            return refusal("not_turning" if screen.moving is False else known.missing)
        if not (known.network_counts or known.recognised):
            return refusal("too_little_rotation")
        if not self._is_settled():
            return refusal("shadow" if screen.shadowed else "changing_speed")
        lattice = known.lattice or ("square" if self._info.bundled else None)
        mounting = self.wafer_map.mounting if self.wafer_map and name.on_map else None
        rate = (0.0, 0.0) if belief.mode == Mode.REST else (belief.rate_deg_s, belief.rate_sigma_deg_s)
        azimuth_deg, sigma_deg = belief.azimuth_deg + name.shift_deg, hypot(belief.sigma_deg, known.bias_deg)
        fit = self._rules.verdict(
            Estimate(azimuth_deg, sigma_deg, *rate, name.period_deg, lattice, name.on_map, mounting)
        )
        return self._rules.refusal("shadow", lattice) if screen.shadowed and fit.cause == "imprecise" else fit


def _solve(frames: list[Observation], info: ModelInfo, wafer_map: WaferMap | None, fix: Fix | None) -> Solved:
    """All the slow work. It shares nothing that changes with the tracker."""
    features, outputs = as_recording(frames)
    solution = solve(features, outputs, info, wafer_map, fix, halvings=1)
    if solution.wafer_map:
        solution.wafer_map.match(features[-1:])  # a map's first match builds its index
    missing: Cause = "too_little_rotation" if solution.runs else diagnose(features)
    if missing == "unknown_lattice" and Sweep.steps(features) < MAX_SHORT_STEPS / 2:
        missing = "too_little_rotation"  # the rest of the turn may still show it
    return Solved(solution, features, outputs, fix, missing)
