"""Arithmetic on angles that repeat."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from numpy.typing import NDArray

Degrees = TypeVar("Degrees", float, "NDArray[Any]")

DEG_S_PER_RPM = 6.0


def wrap(angle_deg: Degrees, period_deg: float) -> Degrees:
    """The equivalent angle nearest zero: from -period/2 up to period/2."""
    wrapped: Degrees = (angle_deg + period_deg / 2) % period_deg - period_deg / 2
    return wrapped


def fold(angle_deg: float, period_deg: float) -> float:
    """The equivalent angle from 0 up to, and never equal to, the period."""
    # A tiny negative angle rounds to the period itself in the first step.
    return float(angle_deg % period_deg % period_deg)
