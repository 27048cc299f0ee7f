"""The paper's postprocessor on live frames. As in `paper`, the default tracker judges its answers."""

from collections import deque

import numpy as np

from rheedd.angles import DEG_S_PER_RPM
from rheedd.estimate.model import Model, peaks
from rheedd.estimate.paper import judged, refused
from rheedd.estimate.postprocess import WINDOW_DEG, Windows, well_exposed
from rheedd.estimate.tracker import Tracker
from rheedd.frames.clip import Pictures
from rheedd.results import Angle


class PaperTracker:
    """Gives no angle until a whole window has turned by. The sign of `rpm` does not matter."""

    def __init__(self, model: Model, rpm: float) -> None:
        self._model = model
        self._default = Tracker(model)
        self._speed_deg_s = abs(rpm) * DEG_S_PER_RPM
        self._recent: deque[Pictures] = deque(
            maxlen=(model.info.clip_frames - 1) * model.info.clip_stride + 1
        )
        self._start_again(None)

    def update(self, frame_time: float, picture: Pictures) -> Angle:
        default = self._default.update(frame_time, picture)
        if default.rate_deg_s == 0:  # the method does not apply, but a stop must still be seen to end
            self._start_again(None)
            return default
        turned_deg = self._add(frame_time, picture)
        if default.azimuth_deg is None:
            return default
        intercept_deg, sign = self._windows.intercept_deg, self._windows.sign
        if intercept_deg is None:
            return refused(default, self._why_waiting)
        angle = judged(default, intercept_deg + sign * turned_deg, sign * self._speed_deg_s)
        if angle.status == "no_lock":  # the windows so far would spoil every later mean
            self._start_again(angle.reason)
        return angle

    def _start_again(self, reason: str | None) -> None:
        self._why_waiting = reason or f"the paper's method waits for {WINDOW_DEG:g}° of steady rotation"
        self._windows = Windows(self._model.info.period_deg)
        self._start_time: float | None = None
        self._window_number = 0
        self._open_window: list[tuple[float, float]] = []

    def _add(self, frame_time: float, picture: Pictures) -> float:
        """Returns the angle turned since the first window began."""
        if self._start_time is None:
            self._start_time = frame_time
        turned_deg = (frame_time - self._start_time) * self._speed_deg_s
        if (number := int(turned_deg // WINDOW_DEG)) != self._window_number:
            self._windows = self._windows.plus(*np.array(self._open_window).reshape(-1, 2).T)
            self._window_number, self._open_window = number, []
        if well_exposed(picture):
            self._recent.append(picture)
            probabilities = self._model.probabilities(
                np.stack(self._recent), np.array([len(self._recent) - 1])
            )
            self._open_window.append((peaks(probabilities, self._model.info.period_deg)[0], turned_deg))
        return turned_deg
