"""A stop by position gives one stage angle to drive to, and then checks where the wafer came to rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rheedd.angles import fold, wrap
from rheedd.errors import InputError
from rheedd.messages import Stop, Stopped
from rheedd.results import Angle
from rheedd.stop.aim import Aim
from rheedd.stop.context import StopContext
from rheedd.stop.obstacle import Obstacle
from rheedd.stop.rest_detector import SHADOW_MARGIN_DEG, SILENT_S
from rheedd.stop.state_machine import PLAN_SHARE, StopStateMachine

SAME_POSITION_DEG = 0.01
ARRIVED_DEG = 0.2  # the stage has arrived when its own samples are this close
NEAR_DEG = 2.0  # a wafer this close to the target was probably driven there
SETTLE_S = 2.0  # it takes the stage's samples this long to tell a change of speed from a slip
REST_HOLD_S = 1.0
DOUBT_HOLD_S = 4.0  # the picture may be late, and its estimate sharpens at rest
ELSEWHERE_HOLD_S = 10.0  # a controller may halt first and drive afterwards
MEASURE_WITHIN_S = 12.0

JUMPED = Obstacle(
    "changing_speed",
    "the angle has just jumped: the speed or the reconstruction changed, or the wafer slipped",
)


@dataclass(frozen=True)
class Position:
    stage_deg: float
    bound_deg: float


class PositionStop(StopStateMachine):
    def __init__(
        self, message: Stop, aim: Aim, publish: Callable[[Stop], None], context: StopContext
    ) -> None:
        super().__init__(message, aim, publish)
        self._context, self._live, self._offsets = context, context.live, context.offsets
        self._planned_time = math.inf
        self._move_pending = False

    def acknowledge(self, now: float, request: Stopped) -> None:
        stage_deg = self.message.stage_deg
        if stage_deg is None:
            raise InputError(f"stop {self.message.id} is {self.message.state}: {self.message.reason}")
        driven_deg = stage_deg if request.stage_deg is None else request.stage_deg
        if abs(wrap(driven_deg - stage_deg, 360)) > SAME_POSITION_DEG:
            raise InputError(f"the plan has changed: the position is now {stage_deg:.2f}°")
        if self.acknowledged_time is None:
            self.acknowledged_time, self._move_pending = now, request.moving

    def give_way(self) -> None:
        """An acknowledged stop only waits to measure its error, so it is cancelled for the next one."""
        if self.active and self.acknowledged_time is not None:
            self.cancel("the next stop came before the wafer was seen at rest")

    def _obstacle(self, now: float) -> Obstacle | None:
        found = self._position(now, None)
        return found if isinstance(found, Obstacle) else None

    def _advance(self, now: float) -> None:
        if self.acknowledged_time is None:
            if now >= self.deadline:
                return self._expire(Obstacle("timeout", "nothing confirmed that the stage was driven there"))
            self._plan(now)
        if self.message.state == "planned":
            self._confirm(now)
        return None

    def _plan(self, now: float) -> None:
        if self.message.state == "planned":
            held = self._position(now, self.message.stage_deg)
            if isinstance(held, Obstacle):
                self._wait(held)
        if self.message.state == "armed":
            found = self._position(now, None)
            if isinstance(found, Obstacle):
                self._wait(found)
            else:
                self._planned_time = self._context.move_planned_time = now
                self._move("planned", stage_deg=found.stage_deg, uncertainty_deg=found.bound_deg)

    def _position(self, now: float, held_deg: float | None) -> Position | Obstacle:
        """The stage angle for the target.

        `held_deg` is one that was published already. It is kept while it is within the tolerance, because the
        stage may be on its way there.
        """
        best = self._context.offset(now, self.aim)
        if isinstance(best, Obstacle):
            return best
        offset, tolerance_deg = best.offset, self.aim.tolerance_deg
        if offset.uncertainty_deg > tolerance_deg * (PLAN_SHARE if held_deg is None else 1.0):
            return Obstacle(
                "imprecise",
                f"the stage offset is good to {offset.uncertainty_deg:.2f}°, and the tolerance is "
                f"{tolerance_deg:g}°; it takes a wafer map, and a standstill or a low, even speed"
                f"{self._offsets.clock_hint()}",
            )
        stage_deg = offset.sign * (self.aim.target_deg - offset.offset_deg)
        if held_deg is None:
            changes = (self._live.steady_since(), self._live.watch.unsteady_time)
            if any(0 <= now - time < SETTLE_S for time in changes):
                return JUMPED
            steps = range(round(360 / self.aim.period_deg))
            choices = [fold(round(stage_deg + n * self.aim.period_deg, 3), 360) for n in steps]
            return Position(round(min(choices, key=self._drawbacks), 3), offset.uncertainty_deg)
        moved_deg = wrap(held_deg - stage_deg, self.aim.period_deg)
        if math.hypot(offset.uncertainty_deg, moved_deg) > tolerance_deg:
            return Obstacle("contradiction", "newer evidence moved the stage offset")
        return Position(held_deg, offset.uncertainty_deg)

    def _drawbacks(self, stage_deg: float) -> tuple[bool, float]:
        """Orders the equivalent axes: those in a holder's shadow come last, and then the nearest wins."""
        shadowed = any(
            abs(wrap(stage_deg - middle_deg, 360)) <= half_deg + SHADOW_MARGIN_DEG
            for middle_deg, half_deg in self._offsets.shadows_deg()
        )
        present_deg = self._offsets.log.latest_deg()
        return shadowed, stage_deg if present_deg is None else abs(wrap(stage_deg - present_deg, 360))

    def _confirm(self, now: float) -> None:
        assert self.message.stage_deg is not None
        arrived = None if self._move_pending else self.acknowledged_time
        overdue = now >= (self.deadline if arrived is None else arrived + MEASURE_WITHIN_S)
        resting = self._live.at_rest(now)
        if self._live.watch.arrived_time < self._armed_time - SILENT_S:  # there never was a live picture
            if self.acknowledged_time is not None or self._offsets.log.rests_at(
                self.message.stage_deg, ARRIVED_DEG, self._planned_time, REST_HOLD_S
            ):
                self._move("done")
        elif resting and (overdue or resting[1] > self._planned_time or arrived is not None):
            rest, since = resting
            # After a small move, the picture may at first still be taken for the rest before it.
            held_s = rest.frame_time - max(since, -math.inf if arrived is None else arrived)
            if overdue or held_s >= self._hold_s(rest, driven=arrived is not None):
                self._conclude(now, rest, driven=arrived is not None)
        elif overdue:
            self._fail(self._live.why_not_at_rest(now))

    def _hold_s(self, rest: Angle, driven: bool) -> float:
        if not self.aim.shortfall(rest):
            return REST_HOLD_S
        return DOUBT_HOLD_S if driven or abs(self.aim.error_deg(rest)) <= NEAR_DEG else ELSEWHERE_HOLD_S

    def _conclude(self, now: float, rest: Angle, driven: bool) -> None:
        shortfall = self.aim.shortfall(rest)
        if driven and shortfall and shortfall.cause == "missed":
            self._offsets.drop_measurements_and_frames(
                now, f"a stop by it missed by {self.aim.error_deg(rest):+.2f}°"
            )
        self._finish_at(rest)
