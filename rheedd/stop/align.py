"""Closed-loop alignment: name a stage angle, look at the wafer at rest, and correct what is left.

Only a picture of the wafer at rest can end it as `done`. What is remembered of the sign and of the last
alignment saves moves, and if it is wrong it costs one.
"""

import math
from collections.abc import Callable

from rheedd.angles import fold, wrap
from rheedd.errors import InputError
from rheedd.messages import Stop, Stopped
from rheedd.results import Angle
from rheedd.stop import route
from rheedd.stop.aim import Aim
from rheedd.stop.context import StopContext
from rheedd.stop.live_history import NO_PICTURE
from rheedd.stop.mapping_turns import MappingTurns
from rheedd.stop.obstacle import Obstacle, no_lock
from rheedd.stop.rest_detector import HOLD_S, is_located
from rheedd.stop.route import Goal, Look
from rheedd.stop.state_machine import StopStateMachine

FIRST_STAGE_DEG = 20.0  # any angle would do, but one at which stages are often parked shows no move
PAST_SHADOW_DEG = 25.0
MAX_BLIND_LOOKS = 3  # no holder shadows so many places in a row
MAX_SPOILT = 2  # equivalent axes to leave for a better one; after that, the picture is poor everywhere
SAME_STAGE_DEG = 0.051  # a controller may round to a tenth of a degree
MIN_SHIFT_DEG = 0.05  # a smaller change of the azimuth is noise
USABLE_SHARE = 0.9  # of the tolerance: a wider bound leaves no room for the stage's own error

NO_PICTURE_S = 10.0
LET_TURN_S = 15.0  # a steady turn makes the best map, so a wafer that has none may turn on for this long
LOCK_WITHIN_S = 2.5  # of coming to rest; the map is built in this time too
HALT_S = 1.0  # between mapping moves; the estimator takes a shorter halt for a shadow
ANSWER_WITHIN_S = 3.0  # a move shows in the picture within this, whatever the camera's delay
REST_WITHIN_S = 20.0
BY_HAND_S = 30.0  # a person has made a move by then, even if the picture could not show it

MAPPING = "rheedd turns the wafer once, to map it"


class Alignment(StopStateMachine):
    def __init__(
        self, message: Stop, aim: Aim, publish: Callable[[Stop], None], context: StopContext, max_moves: int
    ) -> None:
        super().__init__(message, aim, publish)
        self._context, self._watch, self._max_moves = context, context.live.watch, max_moves
        self._sign = context.offsets.sign
        self._sign_seen = False
        self._planned_time = math.inf
        self._move_pending = False
        self._stage_deg = 0.0
        self._step_deg: float | None = None  # of the latest move; the first starts from an unknown angle
        self._rising = False
        self._before: Angle | None = None  # the wafer at rest before the latest move
        self._reference: Look | None = None
        self._spoilt_deg: list[float] = []  # stage angles at which the picture was of no use
        self._blind_looks, self._mapping = 0, MappingTurns()
        self._last_move_maps = False

    def acknowledge(self, now: float, request: Stopped) -> None:
        if self.message.state != "planned":
            raise InputError(f"stop {self.message.id} is {self.message.state}, and waits for no move")
        if request.stage_deg is not None:
            if abs(wrap(request.stage_deg - self._stage_deg, 360)) > SAME_STAGE_DEG:
                raise InputError(f"the plan has changed: the position is now {self._stage_deg:.2f}°")
            self._stage_deg = request.stage_deg
        if self.acknowledged_time is None or self._move_pending:
            self.acknowledged_time, self._move_pending = now, request.moving

    def _obstacle(self, now: float) -> Obstacle | None:
        return None if self._watch.is_live(now) else NO_PICTURE

    def _advance(self, now: float) -> None:
        angle = self._watch.latest
        if now >= self.deadline:
            self._expire(Obstacle("timeout", "the time-out passed before the wafer was aligned"))
        elif angle is None or not self._watch.is_live(now):
            self.waiting_for = NO_PICTURE
            if now - max(self._watch.arrived_time, self._armed_time) > NO_PICTURE_S:
                self._fail(NO_PICTURE)
        elif self.message.state == "armed":
            self._begin(now, angle)
        elif self.acknowledged_time is None:
            self.waiting_for = Obstacle("timeout", "the controller has not said `stopped` for this move")
        else:
            self._await_rest(now, self.acknowledged_time, angle)

    def _begin(self, now: float, angle: Angle) -> None:
        """Rotation is not interrupted if the picture already shows that no alignment can succeed."""
        watch, rest = self._watch, self._watch.rest()
        waited_s = now - max(self._armed_time, watch.live_since)
        if (hopeless := self._hopeless(angle)) and waited_s >= LOCK_WITHIN_S:
            return self._fail(hopeless)
        if watch.is_moving(now):
            if angle.map_deg is None and now - watch.moving_since < LET_TURN_S:
                return self._wait(Obstacle("too_little_rotation", "the wafer turns on, to be mapped"))
        elif rest and not self.aim.shortfall(rest) and not rest.shadowed:
            # A move that began just before the request may not have reached the picture yet.
            return self._finish_at(rest) if waited_s >= ANSWER_WITHIN_S else None
        elif not rest and waited_s < LOCK_WITHIN_S:
            return None
        return None if hopeless else self._drive(now, self._first_stage_deg(angle))

    def _first_stage_deg(self, angle: Angle) -> float:
        last, sampled_deg = self._context.last_look, self._context.offsets.log.latest_deg()
        stage_deg = FIRST_STAGE_DEG if sampled_deg is None else sampled_deg + route.RUN_UP_DEG
        if last and self._sign and is_located(angle):
            present_deg = last.stage_deg + self._sign * last.turned_deg(angle)[0]
            nearest = min(
                route.goals(last, self.aim, self._sign, self._watch.was_shadowed),
                key=lambda goal: (goal.shadowed, abs(wrap(goal.stage_deg - present_deg, 360))),
            )
            stage_deg = nearest.stage_deg - route.RUN_UP_DEG
        # A person's move is noticed only in the picture, so it must not lead to where the stage stands.
        driven_deg = self._context.driven_deg
        if driven_deg is not None and abs(wrap(stage_deg - driven_deg, 360)) < route.MAX_BACKLASH_DEG:
            stage_deg -= route.RUN_UP_DEG
        return stage_deg

    def _await_rest(self, now: float, acknowledged_time: float, angle: Angle) -> None:
        watch, rest, waited_s = self._watch, self._watch.rest(), now - acknowledged_time
        if watch.is_moving(now):
            self.waiting_for = Obstacle("kept_turning", "the wafer kept turning")
            if waited_s > REST_WITHIN_S and not self._move_pending:
                self._fail(self.waiting_for)
            return
        moved = watch.moved_time > self._planned_time or self._has_shifted(rest)
        blind = now - watch.pattern_time > HOLD_S
        # The stage may have stood at the first angle already, and a shadow hides a short move.
        by_hand_s = BY_HAND_S if blind or self._step_deg is None else math.inf
        if not moved and waited_s < (by_hand_s if self._move_pending else ANSWER_WITHIN_S):
            unmoved = Obstacle("jammed", f"the wafer has not moved towards {self._stage_deg:.2f}°")
            self.waiting_for = no_lock(angle) if blind else unmoved
            return
        rested_s = now - max(acknowledged_time, watch.moved_time)
        settled = rest and (rest.map_deg is not None or not self._vagueness(rest))
        if rested_s >= (HALT_S if self._maps_on() else HOLD_S if settled else LOCK_WITHIN_S):
            self._judge(now, rest, angle, moved)

    def _has_shifted(self, rest: Angle | None) -> bool:
        """A short move may never show as motion."""
        if not rest or not self._before:
            return False
        shift_deg, _ = Look(0.0, self._before, False).turned_deg(rest)
        expected_deg = min(abs(self._step_deg or math.inf), route.MAX_BACKLASH_DEG)
        return abs(shift_deg) > max(expected_deg / 2, MIN_SHIFT_DEG)

    def _judge(self, now: float, rest: Angle | None, angle: Angle, moved: bool) -> None:
        if hopeless := self._hopeless(angle):
            return self._fail(hopeless)
        if not rest and (angle.moving is None or angle.shadowed or angle.cause == "shadow"):
            return self._leave_blind_spot(now, no_lock(angle))
        if not moved and abs(self._step_deg or 0.0) > route.MAX_BACKLASH_DEG:
            sent = f"the stage was sent {self._step_deg:+.1f}° on, to {self._stage_deg:.2f}°"
            return self._fail(Obstacle("jammed", f"{sent}, but the wafer did not move: is the motor jammed?"))
        if rest or self._mapping.under_way:
            self._blind_looks = 0
        if rest:
            self._learn(Look(self._stage_deg, rest, self._rising))
        if self._maps_on():
            return self._map(now, no_lock(angle))
        if not rest:
            mapped = self._has_map or (
                angle.cause in ("imprecise", "changing_speed") and self._mapping.begun > 0
            )
            return self._leave_blind_spot(now, no_lock(angle)) if mapped else self._map(now, no_lock(angle))
        if self._reference and self._reference.unseen_deg > (rest.uncertainty_deg or 0.0):
            rest = rest.model_copy(update={"uncertainty_deg": self._reference.unseen_deg})
        flaw = self.aim.misfit(rest.period_deg, rest.lattice) or self._vagueness(rest)
        if flaw and rest.map_deg is None:
            return self._map(now, flaw)
        return self._correct(now, rest, flaw)

    def _correct(self, now: float, rest: Angle, flaw: Obstacle | None) -> None:
        on_axis = abs(self.aim.error_deg(rest)) <= route.MAX_BACKLASH_DEG
        choices = self._goals()
        if on_axis and ((flaw and self.aim.shortfall(rest)) or rest.shadowed):
            others = [goal for goal in choices if not route.is_near(goal.stage_deg, self._stage_deg)]
            may_leave = others and len(self._spoilt_deg) < MAX_SPOILT
            # The map may be thin or stale at every axis, and one more turn fills it in.
            moves_left = self._max_moves - self.message.moves
            if flaw and not rest.shadowed and not may_leave and self._mapping.allow_one_more(moves_left):
                return self._map(now, flaw)
            if may_leave:
                self._spoilt_deg.append(self._stage_deg)
                return self._approach(now, others, rest)
            # It cannot be verified, but it is still left as close to the axis as the picture can tell.
            if flaw and abs(self.aim.error_deg(rest)) < (rest.uncertainty_deg or 0.0) / 2:
                return self._fail(flaw, rest)
        if self.aim.shortfall(rest):
            return self._approach(now, choices or self._goals(untried=False), rest)
        if self._sign_seen:
            self._context.offsets.fitted_sign = self._sign
        return self._finish_at(rest)

    def _learn(self, look: Look) -> None:
        reference = self._reference
        signs = reference.signs_that_fit(look) if reference else []
        if len(signs) == 1:
            self._sign, self._sign_seen = signs[0], True
        # After backing off, the earlier look is the better one: it had the slack on the final side.
        if look.rising or not (reference and reference.rising and signs) or self._vagueness(reference.angle):
            self._context.last_look = look
            self._reference = look.after(reference, self.aim) if reference else look

    def _leave_blind_spot(self, now: float, why: Obstacle) -> None:
        """A holder's shadow ends a few degrees on, and a closed shutter does not."""
        self._blind_looks += 1
        if self._blind_looks >= MAX_BLIND_LOOKS:
            return self._fail(why)
        self._spoilt_deg.append(self._stage_deg)
        if self._maps_on():
            return self._map(now, why)
        if choices := self._goals():
            return self._approach(now, choices, None)
        return self._drive(now, self._stage_deg + PAST_SHADOW_DEG, why=why)

    def _map(self, now: float, why: Obstacle) -> None:
        if (step_deg := self._mapping.next_step_deg()) is None:
            return self._fail(
                why.within("the moves made no wafer map; let it turn once at a steady 5 rpm or less")
            )
        self._spoilt_deg.clear()
        return self._drive(now, self._stage_deg + step_deg, why=Obstacle(why.cause, MAPPING), maps=True)

    def _approach(self, now: float, choices: list[Goal], rest: Angle | None) -> None:
        may_inch = self._rising and self._sign is not None
        self._drive(now, route.next_stage_deg(self._stage_deg, choices, may_inch=may_inch), rest)

    def _drive(
        self,
        now: float,
        stage_deg: float,
        rest: Angle | None = None,
        why: Obstacle | None = None,
        *,
        maps: bool = False,
    ) -> None:
        # With no move left to come forward again, backing off would only leave the wafer further out.
        backs_off = rest is not None and -2 * route.RUN_UP_DEG < wrap(stage_deg - self._stage_deg, 360) < 0
        if self.message.moves + backs_off >= self._max_moves:
            last = (rest and self.aim.shortfall(rest)) or why
            reason = f"gave up after {self.message.moves} moves" + (f": {last.reason}" if last else "")
            return self._fail(Obstacle("too_many_moves", reason), rest)
        stage_deg = round(fold(round(stage_deg, 2), 360), 2)
        if self.message.moves:
            self._step_deg = step_deg = wrap(stage_deg - self._stage_deg, 360)
            self._rising = step_deg > (0 if self._rising else route.MAX_BACKLASH_DEG)
        self._stage_deg = self._context.driven_deg = stage_deg
        self._planned_time, self.acknowledged_time, self._before = now, None, self._watch.rest()
        self._last_move_maps = maps
        fields = self._measured(rest) | self._explained(why)
        return self._move("planned", stage_deg=stage_deg, moves=self.message.moves + 1, **fields)

    def _goals(self, untried: bool = True) -> list[Goal]:
        look = self._reference
        if not look or self.aim.misfit(look.angle.period_deg, look.angle.lattice):
            return []
        spoilt_deg = self._spoilt_deg if untried else []
        return [
            goal
            for goal in route.goals(look, self.aim, self._sign, self._watch.was_shadowed)
            if all(abs(wrap(goal.stage_deg - at_deg, 360)) > route.MAX_BACKLASH_DEG for at_deg in spoilt_deg)
        ]

    def _maps_on(self) -> bool:
        """Whether the move just made was a mapping move that another is to follow."""
        move_s = self._watch.moved_time - self._watch.moving_since
        return self._last_move_maps and self._mapping.need_more(move_s, self.aim.tolerance_deg)

    @property
    def _has_map(self) -> bool:
        return self._reference is not None and self._reference.angle.map_deg is not None

    def _vagueness(self, rest: Angle) -> Obstacle | None:
        bound_deg, tolerance_deg = rest.uncertainty_deg or 0.0, self.aim.tolerance_deg
        if bound_deg <= USABLE_SHARE * tolerance_deg:
            return None
        placed = f"the picture places the wafer only to {bound_deg:.2f}°"
        return Obstacle("imprecise", f"{placed}, too vaguely to verify a tolerance of {tolerance_deg:g}°")

    def _hopeless(self, angle: Angle) -> Obstacle | None:
        """What no move can mend."""
        if angle.cause in ("frozen", "other_surface"):
            return no_lock(angle)
        mapped = is_located(angle) and angle.map_deg is not None
        return self.aim.misfit(angle.period_deg, angle.lattice) if mapped else None
