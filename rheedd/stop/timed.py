"""A timed stop sends `now` early by the lead, and measures where the wafer rests. It needs a live lock."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from rheedd.angles import fold, wrap
from rheedd.errors import InputError
from rheedd.messages import TIME_UNCERTAINTY_S, Stop, Stopped
from rheedd.results import Angle
from rheedd.stop.aim import Aim
from rheedd.stop.context import StopContext
from rheedd.stop.lead import Travel, Trial
from rheedd.stop.live_history import LiveEstimate
from rheedd.stop.obstacle import Obstacle
from rheedd.stop.state_machine import PLAN_SHARE, StopStateMachine

MIN_SPEED_DEG_S = 0.05
NOTICE_S = 0.1  # from `planned` to `now`, at least
SAME_PASS_DEG = 2.0
MAX_SLIP_SHARE = 0.5  # of the tolerance, for a late timer and a plan that is not quite the latest
DELIVERY_S = 0.004  # a plan leaves at least this much of the tolerance for `now` to reach the controller

# `stop_time` follows the estimate coarsely while it is far off, and finely at the end.
FINAL_S = 2.0
FINE_SHIFT_DEG = 0.02
REPLAN_EVERY_S = 1.0
MIN_REPLAN_EVERY_S = 0.1

REST_HOLD_S = 1.0
# These count from when the wafer should be at rest.
STILL_TURNING_AFTER_S = 2.5
MEASURE_WITHIN_S = 6.0
UNKNOWN_LEAD_S = 6.0
USEFUL_GUESS_DEG = 10.0

NO_PASS = Obstacle("timeout", "the target does not come round before the time-out")
UNKNOWN_DELAY = Obstacle(
    "unknown_delay", "the camera's delay is unknown: set live.delay_s, or measure it with `rheedd calibrate`"
)


@dataclass(frozen=True)
class Pass:
    """One pass of the target through the beam. `time` is the ideal moment to send `now` for it."""

    time: float
    bound_deg: float
    estimate: LiveEstimate
    travel: Travel

    @property
    def speed_deg_s(self) -> float:
        return abs(self.estimate.rate_deg_s)


class TimedStop(StopStateMachine):
    def __init__(
        self, message: Stop, aim: Aim, publish: Callable[[Stop], None], context: StopContext
    ) -> None:
        super().__init__(message, aim, publish)
        self._context = context
        self._planned_time = -math.inf
        self._sent: Pass | None = None
        self._trial: Trial | None = None

    def next_deadline(self) -> float:
        if self.message.state == "planned" and self.message.stop_time is not None:
            return min(self.message.stop_time, super().next_deadline())
        return super().next_deadline()

    def acknowledge(self, now: float, request: Stopped) -> None:
        if self._sent is None:
            raise InputError(f"stop {self.message.id} is {self.message.state}: `now` was not sent")
        if self.acknowledged_time is None:
            self.acknowledged_time = now
        self._learn_lead()

    def _advance(self, now: float) -> None:
        if self._sent:
            self._confirm(now, self._sent)
        elif now >= self.deadline:
            self._expire(Obstacle("timeout", "the time-out passed before the planned pass"))
        else:
            if self.message.state == "planned":
                self._follow(now)
            if self.message.state == "armed":
                self._plan(now)

    def _obstacle(self, now: float) -> Obstacle | None:
        found = self._next_pass(now)
        return found if isinstance(found, Obstacle) else None

    def _plan(self, now: float) -> None:
        found = self._next_pass(now)
        if isinstance(found, Obstacle):
            self._wait(found)
        else:
            self._announce(now, found)

    def _announce(self, now: float, found: Pass) -> None:
        self._planned_time = now
        self._move("planned", stop_time=found.time, uncertainty_deg=found.bound_deg)

    def _follow(self, now: float) -> None:
        """Updates the planned pass from the newest estimate, and sends `now` when it is due."""
        stop_time = self.message.stop_time
        assert stop_time is not None
        found = self._pass_near(now, stop_time)
        if isinstance(found, Obstacle):
            return self._wait(found)
        slip_deg = abs(stop_time - found.time) * found.speed_deg_s
        bound_deg = found.bound_deg + slip_deg
        # A late controller adds to the error, so the signal expires when the tolerance is used up.
        expires = stop_time + (self.aim.tolerance_deg - bound_deg) / found.speed_deg_s
        in_time = max(now, stop_time) + DELIVERY_S / 2 <= expires
        holds = in_time and slip_deg <= MAX_SLIP_SHARE * self.aim.tolerance_deg
        if now >= stop_time:
            return self._send(found, expires, bound_deg) if holds else self._wait(_missed(now - stop_time))
        left_s = found.time - now
        worth_it = not holds or (left_s < FINAL_S and slip_deg > FINE_SHIFT_DEG)
        due = now - self._planned_time >= max(MIN_REPLAN_EVERY_S, min(REPLAN_EVERY_S, left_s))
        if worth_it and due and now < found.time < self.deadline:
            self._announce(now, found)
        return None

    def _send(self, found: Pass, expires: float, bound_deg: float) -> None:
        self._sent = found
        self._move("now", expires=expires, uncertainty_deg=bound_deg)

    def _next_pass(self, now: float) -> Pass | Obstacle:
        """The first pass in which no shadow is known to cover the signal or the place of rest."""
        estimate = self._usable_estimate(now)
        if isinstance(estimate, Obstacle):
            return estimate
        travel, speed = self._travel(estimate), abs(estimate.rate_deg_s)
        first, every_s = self._timing(estimate, travel)
        earliest = now + NOTICE_S
        if self.message.calibration:  # a wafer at rest is measured best against its picture a turn before
            earliest = max(earliest, min(self._context.live.steady_since(), now) + 360 / speed)
        first += math.ceil((earliest - first) / every_s) * every_s
        times = [first + n * every_s for n in range(round(360 / self.aim.period_deg))]
        if first >= self.deadline:
            # If something held the stop up until it was too late, that is the real cause.
            return self.waiting_for or NO_PASS
        clear = (
            time
            for time in times
            if time < self.deadline
            and not any(
                self._context.live.will_be_shadowed(time + after_s, speed)
                for after_s in (0, travel.angle_deg / speed)
            )
        )
        return self._judge(next(clear, first), estimate, travel, PLAN_SHARE)

    def _pass_near(self, now: float, planned: float) -> Pass | Obstacle:
        estimate = self._usable_estimate(now)
        if isinstance(estimate, Obstacle):
            return estimate
        travel = self._travel(estimate)
        first, every_s = self._timing(estimate, travel)
        time = planned + wrap(first - planned, every_s)
        if abs((time - planned) * estimate.rate_deg_s) > SAME_PASS_DEG:
            return Obstacle("changing_speed", "the speed or the angle changed")
        return self._judge(time, estimate, travel, 1.0)

    def _usable_estimate(self, now: float) -> LiveEstimate | Obstacle:
        estimate = self._context.live.estimate(now)
        if isinstance(estimate, Obstacle):
            return estimate
        if misfit := self.aim.misfit(estimate.angle.period_deg, estimate.angle.lattice):
            return misfit
        if abs(estimate.rate_deg_s) < MIN_SPEED_DEG_S:
            return Obstacle("not_turning", "the wafer is not turning: start the rotation")
        if not self._context.lead.known and not self.message.calibration:
            return Obstacle("no_lead", "the lead is no longer set")
        if math.isinf(estimate.clock_s) and (self.message.calibration or self._context.lead.calibration):
            # A calibrated lead includes the camera's delay.
            return replace(estimate, clock_s=TIME_UNCERTAINTY_S)
        estimate = self._context.live.without_delay(estimate)
        return UNKNOWN_DELAY if math.isinf(estimate.clock_s) else estimate

    def _travel(self, estimate: LiveEstimate) -> Travel:
        lead = self._context.lead
        travel = lead.travel(abs(estimate.rate_deg_s))
        if not self.message.calibration:
            return travel
        useful = lead.known and travel.bound_deg < USEFUL_GUESS_DEG
        return Travel(travel.angle_deg if useful else 0.0, 0.0, travel.duration_s if useful else 0.0)

    def _timing(self, estimate: LiveEstimate, travel: Travel) -> tuple[float, float]:
        """One moment to send `now`, and the time between such moments."""
        speed = abs(estimate.rate_deg_s)
        ahead_deg = math.copysign(1, estimate.rate_deg_s) * (self.aim.target_deg - estimate.azimuth_deg)
        to_go_deg = fold(ahead_deg - travel.angle_deg, self.aim.period_deg)
        return estimate.time + to_go_deg / speed, self.aim.period_deg / speed

    def _judge(self, time: float, estimate: LiveEstimate, travel: Travel, share: float) -> Pass | Obstacle:
        """The pass, if its 95% bound is within that share of the tolerance, or else the largest error."""
        speed = abs(estimate.rate_deg_s)
        unseen_s = abs(time - estimate.time) + travel.duration_s
        parts = {
            "the picture's bound, which shrinks as axes pass": estimate.bound_deg
            + estimate.rate_bound_deg_s * unseen_s,
            "stop.latency_jitter_s; turn more slowly": 2
            * self._context.lead.settings.latency_jitter_s
            * speed,
            "the frames' time_uncertainty_s; turn more slowly": estimate.clock_s * speed,
            "the lead; run `rheedd calibrate` at this speed": travel.bound_deg,
        }
        bound_deg = math.hypot(*parts.values())
        if bound_deg + DELIVERY_S * speed <= share * self.aim.tolerance_deg:
            return Pass(time, bound_deg, estimate, travel)
        worst = max(parts, key=parts.__getitem__)
        return Obstacle(
            "imprecise",
            f"the stop would be good to {bound_deg + DELIVERY_S * speed:.2f}°, and the tolerance is "
            f"{self.aim.tolerance_deg:g}°; {parts[worst]:.2f}° is from {worst}",
        )

    def _confirm(self, now: float, sent: Pass) -> None:
        live = self._context.live
        should_rest = sent.time + max(sent.travel.duration_s, UNKNOWN_LEAD_S * self.message.calibration)
        overdue = now > should_rest + MEASURE_WITHIN_S
        if resting := live.at_rest(now):
            rest, since = resting
            # The estimate at rest sharpens with every frame, so a doubtful one is given time.
            doubtful = (shortfall := self.aim.shortfall(rest)) and shortfall.cause != "missed"
            if overdue or (rest.frame_time - since >= REST_HOLD_S and not doubtful):
                self._measure(sent, rest, since)
            return
        estimate = live.estimate(now)
        turning = (
            isinstance(estimate, LiveEstimate) and estimate.rate_deg_s != 0 and not estimate.angle.shadowed
        )
        if overdue or (turning and now > should_rest + STILL_TURNING_AFTER_S):
            self._fail(live.why_not_at_rest(now))

    def _measure(self, sent: Pass, rest: Angle, since: float) -> None:
        """Ends the stop, and keeps the angle travelled after `now` as a trial of the lead."""
        assert self.message.stop_time is not None and rest.uncertainty_deg is not None
        speed, error_deg = sent.speed_deg_s, self.aim.error_deg(rest)
        beyond_deg = math.copysign(1, sent.estimate.rate_deg_s) * error_deg
        travel_deg = sent.travel.angle_deg + beyond_deg - (self.message.stop_time - sent.time) * speed
        period_deg = min(self.aim.period_deg, rest.period_deg)
        if not sent.travel.angle_deg and travel_deg < -SAME_PASS_DEG:
            travel_deg += period_deg
        # With no lead to go by, the wafer may have gone one more period. Only the time taken rules that out.
        if sent.travel.angle_deg or speed * (since - sent.time) < travel_deg + period_deg:
            jitter_deg = 2 * self._context.lead.settings.latency_jitter_s * speed
            bound_deg = math.hypot(sent.estimate.bound_deg, rest.uncertainty_deg, jitter_deg, FINE_SHIFT_DEG)
            self._trial = Trial(speed_deg_s=speed, travel_deg=travel_deg, bound_deg=bound_deg)
        self._learn_lead()
        self._finish_at(rest)

    def _learn_lead(self) -> None:
        """Only an acknowledged stop is learned from, because any other may have been made by hand."""
        if self._trial and self.acknowledged_time is not None:
            self._context.add_trial(self._trial, self.message.calibration)
            self._trial = None


def _missed(late_s: float) -> Obstacle:
    why = f"the estimate moved at the last moment, or the timer was late ({late_s:.3f} s)"
    return Obstacle("timeout", f"a pass was let go: {why}")
