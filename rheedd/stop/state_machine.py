"""What the three kinds of stop share: their states, the legal transitions, and the ways to end."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from rheedd.messages import Json, Stop, StopMode, Stopped, StopState
from rheedd.results import Angle
from rheedd.stop.aim import Aim
from rheedd.stop.obstacle import Obstacle

ALL: tuple[StopMode, ...] = ("timed", "position", "align")

# For each (from, to): the modes that may make that transition, and when. None leads back from `now`, so the
# stop signal is sent only once.
TRANSITIONS: dict[tuple[StopState, StopState], tuple[tuple[StopMode, ...], str]] = {
    ("armed", "planned"): (ALL, "A pass or a position is known within the tolerance, or a first move is due"),
    ("planned", "planned"): (("timed", "align"), "Newer frames moved `stop_time`, or another move is due"),
    ("planned", "armed"): (("timed", "position"), "That evidence is lost, or the offset is void"),
    ("planned", "now"): (("timed",), "At `stop_time`. **This is the signal to stop the rotation**"),
    ("armed", "done"): (("align",), "The wafer is seen to rest on the target already"),
    ("planned", "done"): (
        ("position", "align"),
        "The wafer is seen at rest within the tolerance; or, with no live picture, the stage was driven",
    ),
    ("now", "done"): (("timed",), "The wafer is seen at rest within the tolerance"),
    ("armed", "failed"): (("align",), "The picture is missing, frozen, or of a surface that does not fit"),
    ("planned", "failed"): (
        ("position", "align"),
        "The wafer misses, keeps turning, sticks, or is lost to view",
    ),
    ("now", "failed"): (("timed",), "The wafer misses, keeps turning, or is lost to view"),
    ("armed", "cancelled"): (ALL, "Asked for, or the wafer was changed"),
    ("planned", "cancelled"): (ALL, "Asked for, or the wafer was changed"),
    ("armed", "expired"): (ALL, "The time-out passed; `reason` says what was missing"),
    ("planned", "expired"): (ALL, "The time-out passed"),
}
ACTIVE = {source for source, _ in TRANSITIONS}

# A plan is made with this share of the tolerance and kept with all of it, so that it does not flicker.
PLAN_SHARE = 0.97
LOOK_EVERY_S = 0.25  # an active stop is checked this often, since frames may have stopped coming


class StopStateMachine(ABC):
    """One stop, from its arming to its end.

    `message` is its present state. Every change is checked against TRANSITIONS, and published.
    """

    def __init__(self, message: Stop, aim: Aim, publish: Callable[[Stop], None]) -> None:
        self.message = message
        self.aim = aim
        self.deadline = message.expires
        self.waiting_for: Obstacle | None = None
        self.acknowledged_time: float | None = None
        self._publish = publish
        self._armed_time = self._looked_time = -math.inf

    @property
    def active(self) -> bool:
        return self.message.state in ACTIVE

    @property
    def cancellable(self) -> bool:
        return (self.message.state, "cancelled") in TRANSITIONS

    def start(self, now: float) -> None:
        self._armed_time = now
        self.message = self.message.model_copy(update=self._explained(self._obstacle(now)))
        self._publish(self.message)
        self.advance(now)

    def advance(self, now: float) -> None:
        self._looked_time = now
        if self.active:
            self._advance(now)

    def next_deadline(self) -> float:
        look = self._looked_time + LOOK_EVERY_S
        return min(look, self.deadline) if self.deadline > self._looked_time else look

    def cancel(self, reason: str) -> None:
        self._move("cancelled", reason=reason, stop_time=None, stage_deg=None)

    def abandon(self, reason: str) -> None:
        """Ends the stop. Once `now` has been sent it is too late to cancel, so the stop fails."""
        if self.cancellable:
            self.cancel(reason)
        else:
            self._move("failed", reason=reason)

    def _expire(self, otherwise: Obstacle) -> None:
        self._move(
            "expired", **self._explained(self.waiting_for or otherwise), stop_time=None, stage_deg=None
        )

    def _wait(self, obstacle: Obstacle) -> None:
        """Notes what prevents a plan, and withdraws the plan if there is one."""
        self.waiting_for = obstacle
        if self.message.state == "planned":
            self._move(
                "armed", **self._explained(obstacle), stop_time=None, stage_deg=None, uncertainty_deg=None
            )

    def _finish_at(self, rest: Angle) -> None:
        """Ends the stop with the wafer seen at `rest`. No other code sets `verified`."""
        if shortfall := self.aim.shortfall(rest):
            self._fail(shortfall, rest)
        else:
            self._move("done", verified=True, **self._measured(rest))

    def _fail(self, obstacle: Obstacle, rest: Angle | None = None) -> None:
        self._move("failed", **self._explained(obstacle), **self._measured(rest))

    def _measured(self, rest: Angle | None) -> Json:
        return {
            "error_deg": self.aim.error_deg(rest) if rest else None,
            "error_uncertainty_deg": rest.uncertainty_deg if rest else None,
        }

    @staticmethod
    def _explained(obstacle: Obstacle | None) -> Json:
        return {"reason": obstacle.reason, "cause": obstacle.cause} if obstacle else {}

    def _move(self, state: StopState, **fields: Any) -> None:
        modes, _ = TRANSITIONS.get((self.message.state, state), ((), ""))
        if self.message.mode not in modes:
            raise AssertionError(f"a {self.message.mode} stop cannot go from {self.message.state} to {state}")
        if state != "armed":
            self.waiting_for = None
        usual = {"state": state, "reason": None, "cause": None, "expires": self.deadline}
        self.message = self.message.model_copy(update=usual | fields)
        self._publish(self.message)

    @abstractmethod
    def acknowledge(self, now: float, request: Stopped) -> None:
        """Takes the controller's `stopped` request. Raises InputError if there was nothing to act on."""

    @abstractmethod
    def _obstacle(self, now: float) -> Obstacle | None:
        """What prevents a plan at this moment, if anything."""

    @abstractmethod
    def _advance(self, now: float) -> None: ...
