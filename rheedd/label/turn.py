"""One video's steady rotation: the estimator's trajectory, as the one straight line that a label can hold."""

from dataclasses import dataclass

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.frames.clip import Clip
from rheedd.measure.model import Model
from rheedd.results import MAX_LOCKED_BOUND_DEG
from rheedd.surfaces import SYMMETRIES_DEG, Lattice
from rheedd.track.recording import analyze_clip
from rheedd.track.naming import Run
from rheedd.track.solve import Solution
from rheedd.track.verdict import SIGMAS_95

MIN_PICTURES = 30
MAX_UNSEEN_DEG = 15.0  # at a video's ends, as in a holder's shadow
RPM_TOLERANCE = 0.12


class Unsafe(Exception):
    """The video cannot be labelled safely. The message tells a grower why."""


class Unsteady(Unsafe):
    """No single speed describes the video, so any label for it is wrong."""


@dataclass(frozen=True)
class Turn:
    """A mirror plane crosses the beam every `step_deg`. Those of one period are its places, from 0."""

    crossing_s: float  # the moment of place 0
    rate_deg_s: float
    period_deg: float
    bound_deg: float = 0.0  # 95%, at the video's worst frame
    lattice: Lattice | None = None
    named: bool = False  # the pictures tell place 0 from all others: it is the zero of `rheedd analyze`
    by_model: bool = False  # the bundled network knows the surface

    @property
    def step_deg(self) -> float:
        return 30.0 if self.period_deg % 90 else 90.0 if self.lattice == "rectangular" else 45.0

    @property
    def places(self) -> int:
        return round(self.period_deg / self.step_deg)

    def nearest(self, time_s: float) -> tuple[int, float]:
        """Which place is nearest that moment, and when it is."""
        steps = round((time_s - self.crossing_s) * self.rate_deg_s / self.step_deg)
        return steps % self.places, self.crossing_s + steps * self.step_deg / self.rate_deg_s

    def time_of(self, place: int, near_s: float) -> float:
        """When that place comes, nearest `near_s`."""
        past_deg = (near_s - self.crossing_s) * self.rate_deg_s - place * self.step_deg
        return near_s - wrap(past_deg, self.period_deg) / self.rate_deg_s


def measure_turn(clip: Clip, model: Model, period_deg: float, *, use_network: bool) -> Turn:
    """Raises Unsafe."""
    if len(clip.times_s) < MIN_PICTURES:
        count = len(clip.times_s)
        raise Unsafe(f"it has {count} usable frames; is the shutter closed, or the crop off the pattern?")
    analysis, details = analyze_clip(clip, model, "", use_network=use_network)
    if not (details.solution and analysis.lattice and analysis.rate_deg_s):
        raise Unsafe("the wafer is not turning" if analysis.cause == "not_turning" else analysis.reason)
    _check_period(analysis.lattice, period_deg)
    run = _only_run(details.solution, clip, analysis.rate_deg_s)
    times_s, azimuths_deg = run.trajectory.times_s, run.trajectory.azimuths_deg + run.name.shift_deg
    rate_deg_s, start_deg = np.polyfit(times_s, azimuths_deg, 1).tolist()
    bounds_deg = SIGMAS_95 * np.hypot(run.trajectory.sigmas_deg, details.solution.bias_deg)
    bound_deg = float((bounds_deg + np.abs(azimuths_deg - start_deg - rate_deg_s * times_s)).max())
    if bound_deg > MAX_LOCKED_BOUND_DEG:
        raise Unsafe(
            f"one speed gives its azimuth to only {bound_deg:.1f}°; turn more evenly, or more slowly"
        )
    named, by_model = run.name.period_deg % period_deg == 0, len(details.solution.evidence.outputs) > 0
    return Turn(-start_deg / rate_deg_s, rate_deg_s, period_deg, bound_deg, analysis.lattice, named, by_model)


def check_speed(turn: Turn, clip: Clip, rough_rpm: float) -> None:
    """A whole turn vouches for its own speed."""
    rpm = abs(turn.rate_deg_s) / DEG_S_PER_RPM
    if rpm * np.ptp(clip.times_s) < 60 and abs(rpm / abs(rough_rpm) - 1) > RPM_TOLERANCE:
        raise Unsafe(f"it seems to turn at {rpm:.2f} rpm, and not at about {abs(rough_rpm):g}")


def _check_period(lattice: Lattice, period_deg: float) -> None:
    if period_deg % SYMMETRIES_DEG[lattice] or (lattice, period_deg) == ("hexagonal", 180):
        periods = {"hexagonal": "60 or 120", "square": "90 or 180", "rectangular": "180"}[lattice]
        raise Unsafe(f"its lattice is {lattice}, so --period should be {periods}")


def _only_run(solution: Solution, clip: Clip, rate_deg_s: float) -> Run:
    run = max(solution.runs, key=lambda run: len(run.trajectory))
    steady = max(run.trajectory.steady(), key=lambda part: np.ptp(part.azimuths_deg))
    for own_s, end_s in zip(steady.times_s[[0, -1]], clip.times_s[[0, -1]], strict=True):
        changes = steady.stretches[0] != np.interp(end_s, run.trajectory.times_s, run.trajectory.stretches)
        if changes or abs((own_s - end_s) * rate_deg_s) > MAX_UNSEEN_DEG:
            raise Unsteady(
                f"the wafer rests or changes its speed, or the pattern is lost, near {own_s:.0f} s; "
                "cut out the steady part"
            )
    return Run(steady, run.name)
