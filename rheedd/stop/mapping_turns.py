"""The moves by which an alignment turns a wafer, so that the estimator can map it."""

# Two equal moves make a turn, and a controller still takes each forwards. Frames near a halt are placed
# poorly, so each further turn starts 45° on.
FIRST_TURN_DEG = (178.0, 178.0)
FURTHER_TURN_DEG = (45.0, *FIRST_TURN_DEG)
MAX_TURNS = 3
THIN_MAP_S = 0.008  # the error of a map from one turn is about that turn's speed times this


class MappingTurns:
    def __init__(self) -> None:
        self.begun = 0
        self._steps_deg: list[float] = []  # what is left of the present turn

    @property
    def under_way(self) -> bool:
        return bool(self._steps_deg)

    def next_step_deg(self) -> float | None:
        """It begins another turn if need be. None if they are used up."""
        if not self._steps_deg and self.begun < MAX_TURNS:
            self._steps_deg = list(FURTHER_TURN_DEG if self.begun else FIRST_TURN_DEG)
            self.begun += 1
        return self._steps_deg.pop(0) if self._steps_deg else None

    def allow_one_more(self, moves_left: int) -> bool:
        """A wafer that has a map gets one more turn at most, if moves are left to reach the axis after it."""
        allowed = self.begun < MAX_TURNS and moves_left >= 2 * len(FURTHER_TURN_DEG)
        self.begun = max(self.begun, MAX_TURNS - 1)
        return allowed

    def need_more(self, move_s: float, tolerance_deg: float) -> bool:
        """After a mapping move that took so long. The frames of one quick turn are too far apart to serve."""
        return self.under_way or (
            self.begun == 1 and FIRST_TURN_DEG[-1] * THIN_MAP_S > tolerance_deg * move_s
        )
