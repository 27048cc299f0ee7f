"""Which stage angle an alignment drives to next. This is geometry only.

The stage ends every alignment with its angle rising. The slack of its gears is then taken up on the same side
as when the wafer was last measured, so backlash does not enter the result.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rheedd.angles import fold, wrap
from rheedd.results import Angle
from rheedd.stop.aim import Aim

RUN_UP_DEG = 4.0  # a rising move of this length takes up any backlash
MAX_BACKLASH_DEG = 2.0
SCALE_ERROR = 0.02  # how much more or less than the stage the wafer may turn
MAX_MOVE_DEG = 175.0  # a controller takes the shorter way, so a longer move would run backwards
SAME_AXIS_DEG = 6.0
MAX_GAIN = 3.0  # simulated maps reach 2; more is noise across a tiny move


@dataclass(frozen=True)
class Look:
    """The wafer at rest, with the stage at a known angle."""

    stage_deg: float
    angle: Angle
    rising: bool  # the stage came there with the slack taken up by a rising move
    gain: float = 1.0  # near the axis, the picture reads this many degrees for each that the stage turns
    unseen_deg: float = 0.0  # how much of the last small corrections the picture has not shown

    def after(self, earlier: "Look", aim: Aim) -> "Look":
        """With what a small correction has shown of how the picture follows the stage.

        The pattern may change faster on an axis than a map can show. The picture then overstates a small
        error, and full corrections would overshoot again and again; the gain makes this the secant method. Or
        the pattern hardly changes, and corrections would go on until some reading passed by chance.
        """
        first_deg, second_deg = aim.error_deg(earlier.angle), aim.error_deg(self.angle)
        move_deg, seen_deg = abs(wrap(self.stage_deg - earlier.stage_deg, 360)), abs(second_deg - first_deg)
        if not (self.rising and earlier.rising and 0 < move_deg < MAX_BACKLASH_DEG):
            return self
        gain = min(max(seen_deg / move_deg, 1), MAX_GAIN) if first_deg * second_deg < 0 else 1
        return replace(self, gain=gain, unseen_deg=max(earlier.unseen_deg + move_deg - seen_deg, 0))

    def turned_deg(self, later: Angle) -> tuple[float, float]:
        """How far the wafer has turned since, and the period modulo which that is known."""
        first = self.angle
        if first.map_deg is not None and later.map_deg is not None and first.mounting == later.mounting:
            return wrap(later.map_deg - first.map_deg, 360), 360
        assert first.azimuth_deg is not None and later.azimuth_deg is not None
        period_deg = min(first.period_deg, later.period_deg)
        return wrap(later.azimuth_deg - first.azimuth_deg, period_deg), period_deg

    def signs_that_fit(self, later: "Look") -> list[int]:
        """Those with which the stage's move explains the wafer's. A short move fits both, a slip neither."""
        turned_deg, period_deg = self.turned_deg(later.angle)
        move_deg = wrap(later.stage_deg - self.stage_deg, 360)
        slack_deg = MAX_BACKLASH_DEG + SCALE_ERROR * abs(move_deg)
        return [sign for sign in (1, -1) if abs(wrap(turned_deg - sign * move_deg, period_deg)) <= slack_deg]


@dataclass(frozen=True)
class Goal:
    """A stage angle at which the wafer should be on its target."""

    stage_deg: float
    shadowed: bool


def goals(look: Look, aim: Aim, sign: int | None, was_shadowed: Callable[[float], bool]) -> list[Goal]:
    """One for each equivalent axis, and for each sign while that is unknown."""
    found = []
    for guess in (sign,) if sign else (1, -1):
        for number in range(round(360 / aim.period_deg)):
            turn_deg = number * aim.period_deg - aim.error_deg(look.angle) / look.gain
            shadowed = look.angle.map_deg is not None and was_shadowed(look.angle.map_deg + turn_deg)
            found.append(Goal(fold(look.stage_deg + guess * turn_deg, 360), shadowed))
    return found


def is_near(first_deg: float, second_deg: float) -> bool:
    return abs(wrap(first_deg - second_deg, 360)) <= SAME_AXIS_DEG


def next_stage_deg(stage_deg: float, choices: list[Goal], *, may_inch: bool) -> float:
    """The best goal, or the start of a run-up to it. `may_inch`: a short rising move would be exact."""

    def drawbacks(goal: Goal) -> tuple[bool, bool, bool, float]:
        way_deg = wrap(goal.stage_deg - stage_deg, 360)
        return (
            goal.shadowed,
            not is_near(goal.stage_deg, stage_deg),
            not 0 < way_deg <= MAX_MOVE_DEG,
            abs(way_deg),
        )

    way_deg = wrap(min(choices, key=drawbacks).stage_deg - stage_deg, 360)
    if way_deg > MAX_MOVE_DEG:
        return stage_deg + way_deg - 2 * RUN_UP_DEG
    if way_deg > (0 if may_inch else MAX_BACKLASH_DEG):
        return stage_deg + way_deg
    return stage_deg + min(way_deg, 0) - RUN_UP_DEG
