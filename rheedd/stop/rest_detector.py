"""Whether the wafer in the live picture moves or rests, and where it rests.

Everything here is timed by when frames arrive, so neither their own clock nor the camera's delay matters.
"""

import math
from collections import deque
from statistics import fmean

from rheedd.angles import fold, wrap
from rheedd.results import Angle

SILENT_S = 2.0  # with no frame for this long, there is no live picture
HOLD_S = 0.6  # a shorter rest may be a reversal, or the halt before a move
STEADY_DEG = 0.05  # an estimate that drifts by more within the hold is still settling
SHADOW_MARGIN_DEG = 3.0


class RestDetector:
    def __init__(self) -> None:
        self.latest: Angle | None = None
        self.arrived_time = -math.inf  # of the latest frame
        self.live_since = math.inf  # frames have come without a break since then
        self.pattern_time = -math.inf  # a pattern was last seen then
        self.moved_time = -math.inf  # the pattern was last seen to move then
        self.unsteady_time = -math.inf  # the estimator last saw the speed change then
        self.moving_since = math.inf
        self._resting: deque[tuple[float, Angle]] = deque()
        self._mounting: str | None = None
        self._shadowed_deg: set[int] = set()  # whole degrees on that mounting's map

    def add(self, now: float, angle: Angle) -> None:
        if not self.is_live(now):
            self.live_since = now
            self._resting.clear()
        self.latest, self.arrived_time = angle, now
        if angle.cause == "changing_speed":
            self.unsteady_time = now
        located = is_located(angle)
        if located or angle.moving is not None:
            self.pattern_time = now
        if angle.moving or (located and angle.rate_deg_s):
            self.moving_since = self.moving_since if self.is_moving(now) else now
            self.moved_time = now
        if located and self.moved_time < now:
            self._resting.append((now, angle))
            while len(self._resting) > 2 and now - self._resting[1][0] >= HOLD_S:
                self._resting.popleft()
        else:
            self._resting.clear()
        if angle.map_deg is not None:
            if angle.mounting != self._mounting:
                self._mounting, self._shadowed_deg = angle.mounting, set()
            if angle.shadowed:
                self._shadowed_deg.add(round(angle.map_deg))

    def is_live(self, now: float) -> bool:
        return now - self.arrived_time <= SILENT_S

    def is_moving(self, now: float) -> bool:
        return now - self.moved_time < HOLD_S

    def rest(self) -> Angle | None:
        """The angle of a wafer that has been seen in one place for the whole hold."""
        if not self._resting or self._resting[-1][0] - self._resting[0][0] < HOLD_S:
            return None
        last = self._resting[-1][1]
        assert last.azimuth_deg is not None and last.uncertainty_deg is not None
        apart_deg = [
            wrap((a.azimuth_deg or 0.0) - last.azimuth_deg, last.period_deg) for _, a in self._resting
        ]
        half = len(apart_deg) // 2
        early_deg, late_deg = fmean(apart_deg[:half]), fmean(apart_deg[half:])
        if abs(late_deg - early_deg) > max(STEADY_DEG, last.uncertainty_deg / 4):
            return None
        return last.model_copy(update={"azimuth_deg": fold(last.azimuth_deg + late_deg, last.period_deg)})

    def was_shadowed(self, map_deg: float) -> bool:
        return any(abs(wrap(map_deg - seen, 360)) <= SHADOW_MARGIN_DEG for seen in self._shadowed_deg)


def is_located(angle: Angle) -> bool:
    """Whether the estimate has an azimuth, a rate and a bound."""
    numbers = (angle.azimuth_deg, angle.rate_deg_s, angle.uncertainty_deg)
    return angle.status in ("locked", "ambiguous") and all(
        n is not None and math.isfinite(n) for n in numbers
    )
