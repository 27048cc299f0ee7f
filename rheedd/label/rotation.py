"""Fits one video's rotation with a straight line, which is all that a row of a label file can hold."""

from dataclasses import dataclass

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.frames.clip import Clip
from rheedd.measure.model import Model
from rheedd.results import MAX_LOCKED_BOUND_DEG
from rheedd.surfaces import Lattice
from rheedd.track.recording import analyze_clip
from rheedd.track.trajectory import Trajectory
from rheedd.track.verdict import SIGMAS_95

MIN_PICTURES = 30
MAX_UNSEEN_DEG = 25.0  # a video may start or end with this much rotation unseen, as in a holder's shadow
RPM_TOLERANCE = 0.12
PERIODS_FOR_LATTICE = {"hexagonal": (60, 120), "square": (90, 180), "rectangular": (180,)}


class CannotLabel(Exception):
    """The video cannot be labelled safely. The message tells a grower why."""


class UnsteadyRotation(CannotLabel):
    """No single speed describes the video, so any label for it is wrong."""


@dataclass(frozen=True)
class SteadyRotation:
    """An axis of the lattice passes the beam every `step_deg`. The axes of one period are numbered from 0.

    A square lattice with a period of 180° has four: axis 0 is at 0°, axis 1 at 45°, and so on.
    """

    axis_time_s: float  # a moment at which axis 0 passes the beam
    rate_deg_s: float
    period_deg: float
    bound_deg: float = 0.0  # the 95% bound at the video's worst frame
    lattice: Lattice | None = None
    zero_is_known: bool = False  # axis 0 is the zero of `rheedd analyze`, which could tell it from all others
    network_locked: bool = False

    @property
    def step_deg(self) -> float:
        return 30.0 if self.period_deg % 90 else 90.0 if self.lattice == "rectangular" else 45.0

    @property
    def axis_count(self) -> int:
        return round(self.period_deg / self.step_deg)

    def nearest_axis(self, time_s: float) -> tuple[int, float]:
        """The number of the axis that passes nearest that moment, and the time at which it does."""
        steps = round((time_s - self.axis_time_s) * self.rate_deg_s / self.step_deg)
        return steps % self.axis_count, self.axis_time_s + steps * self.step_deg / self.rate_deg_s

    def time_of(self, axis: int, near_s: float) -> float:
        """The time nearest `near_s` at which that axis passes."""
        past_deg = (near_s - self.axis_time_s) * self.rate_deg_s - axis * self.step_deg
        return near_s - wrap(past_deg, self.period_deg) / self.rate_deg_s


def fit_rotation(clip: Clip, model: Model, period_deg: float, *, use_network: bool) -> SteadyRotation:
    """A least-squares line through the estimator's azimuths. Raises CannotLabel."""
    if (count := len(clip.times_s)) < MIN_PICTURES:
        raise CannotLabel(
            f"it has {count} usable frames; is the shutter closed, or the crop off the pattern?"
        )
    analysis, details = analyze_clip(clip, model, "", use_network=use_network)
    solution, lattice = details.solution, analysis.lattice
    if not (solution and lattice and analysis.rate_deg_s):
        raise CannotLabel("the wafer is not turning" if analysis.cause == "not_turning" else analysis.reason)
    if period_deg not in (periods := PERIODS_FOR_LATTICE[lattice]):
        raise CannotLabel(f"its lattice is {lattice}, so --period should be {' or '.join(map(str, periods))}")
    run = max(solution.runs, key=lambda run: len(run.trajectory))
    steady = _steady_throughout(run.trajectory, clip, analysis.rate_deg_s)
    times_s, azimuths_deg = steady.times_s, steady.azimuths_deg + run.name.shift_deg
    rate_deg_s, start_deg = np.polyfit(times_s, azimuths_deg, 1).tolist()
    bounds_deg = SIGMAS_95 * np.hypot(steady.sigmas_deg, solution.bias_deg)
    bound_deg = float((bounds_deg + np.abs(azimuths_deg - start_deg - rate_deg_s * times_s)).max())
    if bound_deg > MAX_LOCKED_BOUND_DEG:
        raise CannotLabel(
            f"one speed gives its azimuth to only {bound_deg:.1f}°; turn more evenly, or more slowly"
        )
    known, locked = run.name.period_deg % period_deg == 0, len(solution.evidence.outputs) > 0
    return SteadyRotation(-start_deg / rate_deg_s, rate_deg_s, period_deg, bound_deg, lattice, known, locked)


def check_speed(rotation: SteadyRotation, clip: Clip, rough_rpm: float) -> None:
    """Only a video shorter than a turn is checked. A whole turn proves its own speed."""
    rpm = abs(rotation.rate_deg_s) / DEG_S_PER_RPM
    if rpm * np.ptp(clip.times_s) < 60 and abs(rpm / abs(rough_rpm) - 1) > RPM_TOLERANCE:
        raise CannotLabel(f"it seems to turn at {rpm:.2f} rpm, and not at about {abs(rough_rpm):g}")


def _steady_throughout(trajectory: Trajectory, clip: Clip, rate_deg_s: float) -> Trajectory:
    """The longest stretch of one speed. Raises UnsteadyRotation unless it reaches both ends of the video."""
    steady = max(trajectory.steady(), key=lambda part: np.ptp(part.azimuths_deg))
    for own_s, end_s in zip(steady.times_s[[0, -1]], clip.times_s[[0, -1]], strict=True):
        changes = steady.stretch_numbers[0] != np.interp(
            end_s, trajectory.times_s, trajectory.stretch_numbers
        )
        if changes or abs((own_s - end_s) * rate_deg_s) > MAX_UNSEEN_DEG:
            raise UnsteadyRotation(
                f"the wafer rests or changes its speed, or the pattern is lost, near {own_s:.0f} s; "
                "cut out the steady part"
            )
    return steady
