"""The present live estimate, and the steady runs and holder shadows of the last few minutes."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from rheedd.angles import wrap
from rheedd.messages import TIME_UNCERTAINTY_S
from rheedd.results import Angle
from rheedd.stop.obstacle import Obstacle, no_lock
from rheedd.stop.offset_fit import AzimuthLine
from rheedd.stop.rest_detector import SHADOW_MARGIN_DEG, RestDetector, is_located

MAX_AGE_S = 0.75  # an older estimate is not used, since the speed may have changed
MAX_AHEAD_S = 0.25  # a frame from further in the future has a wrong clock
MAX_DELAY_S = 2.0  # of a camera whose delay is neither set nor measured
CLOCK_FRAMES = 36  # the smallest time uncertainty among this many frames holds for them all

CHECKPOINT_EVERY_S = 0.5
RUN_CHECKPOINTS = 240
MAX_RUNS = 8
MAX_REST_ESTIMATES = 24
MAX_GAP_S = 30.0  # nobody can change a wafer in a shorter time
SAME_RATE_SHARE = 0.02
MIN_JUMP_DEG = 0.4  # a step of more than this and the estimates' bounds is a slip, or a short move
LAG_S = 1.0  # the tracker needs this long to notice a change of speed, so a run's end is left out
MIN_RUN_S = 1.5

MAX_SHADOWS = 200
SHADOW_JOIN_S = 0.3

NO_PICTURE = Obstacle("no_picture", "no live picture: this needs `live:` in the configuration, and frames")


class CameraDelay(NamedTuple):
    """How much later than its exposure a live frame is stamped."""

    delay_s: float
    bound_s: float


@dataclass(frozen=True)
class LiveEstimate:
    """An `Angle` with a lock, so that none of its numbers is None."""

    angle: Angle
    time: float
    azimuth_deg: float
    rate_deg_s: float
    bound_deg: float
    rate_bound_deg_s: float
    clock_s: float  # infinite while the camera's delay is unknown


class Checkpoint(NamedTuple):
    time: float
    unwrapped_deg: float
    bound_deg: float
    clock_s: float


class SteadyRun:
    """Consecutive live estimates at one speed, or at rest."""

    def __init__(self, estimate: LiveEstimate) -> None:
        self.latest = estimate
        first = Checkpoint(estimate.time, estimate.azimuth_deg, estimate.bound_deg, estimate.clock_s)
        self.checkpoints = deque([first], maxlen=RUN_CHECKPOINTS)
        self.start_time = estimate.time

    def extend(self, estimate: LiveEstimate) -> bool:
        """Adds the estimate, or returns False if it does not continue this run."""
        before, last = self.latest, self.checkpoints[-1]
        expected_deg = last.unwrapped_deg + estimate.rate_deg_s * (estimate.time - last.time)
        jump_deg = wrap(estimate.azimuth_deg - expected_deg, estimate.angle.period_deg)
        slack = (
            SAME_RATE_SHARE * abs(estimate.rate_deg_s) + estimate.rate_bound_deg_s + before.rate_bound_deg_s
        )
        bounds_deg = (
            estimate.bound_deg + last.bound_deg + estimate.rate_bound_deg_s * (estimate.time - last.time)
        )
        if (
            estimate.angle.period_deg != before.angle.period_deg
            or (estimate.rate_deg_s == 0) != (before.rate_deg_s == 0)
            or abs(estimate.rate_deg_s - before.rate_deg_s) > slack
            or abs(jump_deg) > max(MIN_JUMP_DEG, bounds_deg if estimate.rate_deg_s else 0.0)
        ):
            return False
        self.latest = estimate
        if estimate.time - last.time >= CHECKPOINT_EVERY_S:
            self.checkpoints.append(
                Checkpoint(estimate.time, expected_deg + jump_deg, estimate.bound_deg, estimate.clock_s)
            )
        return True

    def line(self, since: float) -> AzimuthLine | None:
        """The weighted least-squares line through the run from `since` on, or None if that is too short."""
        kept = [point for point in self.checkpoints if since <= point.time <= self.latest.time - LAG_S]
        if not kept or kept[-1].time - kept[0].time < MIN_RUN_S:
            return None
        times, azimuths, bounds, clocks = np.array(kept).T
        # Neighbouring estimates share their errors. So the best ones get more than the usual weight, and
        # the bound does not shrink with their number.
        weights, elapsed_s = np.maximum(bounds, 1e-3) ** -4.0, times - times[0]
        rate = np.polyfit(elapsed_s, azimuths, 1, w=np.sqrt(weights))[0] if self.latest.rate_deg_s else 0.0
        azimuth = np.average(azimuths - rate * elapsed_s, weights=weights)
        scatter = math.sqrt(np.average((azimuths - azimuth - rate * elapsed_s) ** 2, weights=weights))
        return AzimuthLine(
            start=float(times[0]),
            end=float(times[-1]),
            azimuth_deg=float(azimuth),
            rate_deg_s=float(rate),
            bound_deg=max(float(np.average(bounds, weights=weights)), 2 * scatter),
            period_deg=self.latest.angle.period_deg,
            clock_s=float(clocks.max()),
            lattice=self.latest.angle.lattice,
            mounting=self.latest.angle.mounting,
        )


class LiveHistory:
    def __init__(self) -> None:
        self.delay: CameraDelay | None = None  # measured against the stage's samples
        self.forget()

    def forget(self) -> None:
        self.watch = RestDetector()
        self._forget_times()

    def _forget_times(self) -> None:
        self._clocks_s: deque[float] = deque(maxlen=CLOCK_FRAMES)
        self.shadows: deque[tuple[float, float]] = deque(maxlen=MAX_SHADOWS)
        self._runs: deque[SteadyRun] = deque(maxlen=MAX_RUNS)
        self._estimate: LiveEstimate | None = None
        self.rest_estimates: deque[LiveEstimate] = deque(maxlen=MAX_REST_ESTIMATES)
        self._ahead_s = 0.0

    def add(self, now: float, angle: Angle, clock_s: float) -> None:
        if self.watch.latest and angle.frame_time < self.watch.latest.frame_time:
            self._forget_times()  # the source or its clock was replaced
            self.delay = None
        self.watch.add(now, angle)
        self._clocks_s.append(clock_s)
        clock_s = clock_s if math.isinf(clock_s) else min(self._clocks_s)
        self._ahead_s = angle.frame_time - now
        estimate = _estimate(angle, max(clock_s, self._ahead_s))
        # A dark frame says no more than a missing one, so the estimate before it only grows older.
        self._estimate = self._estimate if angle.cause == "dark" else estimate
        if angle.shadowed:
            joins = self.shadows and angle.frame_time - self.shadows[-1][1] < SHADOW_JOIN_S
            self.shadows.append((self.shadows.pop()[0] if joins else angle.frame_time, angle.frame_time))
        due = not self.rest_estimates or angle.frame_time - self.rest_estimates[-1].time >= CHECKPOINT_EVERY_S
        if estimate and not estimate.rate_deg_s and due:
            self.rest_estimates.append(estimate)
        # In a shadow, a turning wafer's azimuth is only extrapolated. A resting one's is still measured.
        if estimate and not (angle.shadowed and estimate.rate_deg_s):
            self._remember(estimate)

    def silent(self, now: float) -> bool:
        return self.watch.latest is None or now - self.watch.latest.frame_time > MAX_AGE_S

    def estimate(self, now: float) -> LiveEstimate | Obstacle:
        """The present estimate, or why there is none."""
        latest = self.watch.latest
        if latest is None:
            return NO_PICTURE
        age_s = now - latest.frame_time
        if age_s > MAX_AGE_S:
            why = f"the newest live frame is {age_s:.1f} s old: check the source and its clock"
            return Obstacle("no_picture", why)
        if (ahead_s := max(self._ahead_s, -age_s)) > MAX_AHEAD_S:
            why = f"live frames are stamped {ahead_s:.1f} s in the future: check the sender's clock"
            return Obstacle("clock", why)
        if self._estimate is None or now - self._estimate.time > MAX_AGE_S:
            return no_lock(latest).within("no live lock")
        return self._estimate

    def without_delay(self, estimate: LiveEstimate) -> LiveEstimate:
        """The estimate with the camera's measured delay taken out. A delay that is set is out already."""
        if not self.delay or math.isfinite(estimate.clock_s):
            return estimate
        return replace(estimate, time=estimate.time - self.delay.delay_s, clock_s=self._delay_bound_s())

    def _delay_bound_s(self) -> float:
        return max(self.delay.bound_s, TIME_UNCERTAINTY_S) if self.delay else MAX_DELAY_S

    def at_rest(self, now: float) -> tuple[Angle, float] | None:
        """The angle of a wafer at rest, and since when it has been there."""
        rest = self.watch.rest()
        if rest is None or not self._runs or not self.watch.is_live(now):
            return None
        return rest, self._runs[-1].start_time

    def why_not_at_rest(self, now: float) -> Obstacle:
        latest = self.watch.latest
        if latest is None or not self.watch.is_live(now):
            return Obstacle("no_picture", "the live picture ended before it showed the wafer at rest")
        if self.watch.is_moving(now):
            return Obstacle("kept_turning", "the wafer kept turning")
        why = Obstacle(latest.cause or "no_lock", latest.reason or "its angle does not settle")
        return why.within("the live picture did not show where the wafer came to rest")

    def will_be_shadowed(self, time: float, speed_deg_s: float) -> bool:
        """Whether the picture was shadowed a whole number of turns before `time`, at this same speed."""
        if not self._runs:
            return False
        turn_s = 360 / speed_deg_s
        turns = max(1, math.ceil((time - self._runs[-1].latest.time) / turn_s))
        then, margin_s = time - turns * turn_s, SHADOW_MARGIN_DEG / speed_deg_s
        return then >= self._runs[-1].start_time and any(
            start - margin_s <= then <= end + margin_s for start, end in self.shadows
        )

    def steady_since(self) -> float:
        return self._runs[-1].start_time if self._runs else math.inf

    def lines(self, since: float) -> list[AzimuthLine]:
        return [line for run in self._runs if (line := run.line(since))]

    def line_without_delay(self, line: AzimuthLine) -> AzimuthLine:
        """Like `without_delay`. If the delay is not measured, the line's time is uncertain by MAX_DELAY_S."""
        if math.isfinite(line.clock_s):
            return line
        delay_s = self.delay.delay_s if self.delay else 0.0
        return replace(
            line, start=line.start - delay_s, end=line.end - delay_s, clock_s=self._delay_bound_s()
        )

    def _remember(self, estimate: LiveEstimate) -> None:
        if self._runs and estimate.time - self._runs[-1].latest.time > MAX_GAP_S:
            self._runs.clear()
        if self._runs and self._runs[-1].extend(estimate):
            return
        if self._runs and self._runs[-1].latest.time - self._runs[-1].start_time < MIN_RUN_S + LAG_S:
            self._runs.pop()  # or the short runs of a ramp would push the useful ones out
        self._runs.append(SteadyRun(estimate))


def _estimate(angle: Angle, clock_s: float) -> LiveEstimate | None:
    rate_bound_deg_s = angle.rate_uncertainty_deg_s or 0.0
    if not is_located(angle) or not math.isfinite(rate_bound_deg_s):
        return None
    numbers = cast(tuple[float, float, float], (angle.azimuth_deg, angle.rate_deg_s, angle.uncertainty_deg))
    return LiveEstimate(angle, angle.frame_time, *numbers, rate_bound_deg_s, clock_s)
