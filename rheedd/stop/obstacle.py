"""Why a stop cannot be planned, or why it failed."""

from dataclasses import dataclass

from rheedd.messages import StopCause
from rheedd.results import Cause, Fit

TURN_ONCE = "the wafer has to turn once, so that rheedd can map it"


@dataclass(frozen=True)
class Obstacle:
    """A failure of the stop logic. Programs branch on `cause`, and people read `reason`."""

    cause: StopCause | Cause
    reason: str

    def within(self, context: str) -> "Obstacle":
        """The same obstacle, with `context` in front of its reason."""
        return Obstacle(self.cause, f"{context}: {self.reason}")


def no_lock(fit: Fit) -> Obstacle:
    """The estimator's explanation of a picture that gave no angle."""
    reason = fit.reason or "the picture gives no steady angle"
    if fit.cause in ("not_turning", "too_little_rotation"):
        reason = f"{TURN_ONCE} ({reason})"
    return Obstacle(fit.cause or "no_lock", reason)
