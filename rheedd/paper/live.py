"""Runs the paper's postprocessor on live frames. The default tracker checks each of its answers."""

from collections import deque

import numpy as np

from rheedd.angles import DEG_S_PER_RPM
from rheedd.frames.clip import Pictures
from rheedd.measure.model import Model
from rheedd.paper.postprocess import WINDOW_DEG, Windows, well_exposed
from rheedd.paper.recording import TOO_FEW, judged, measured_near, refused
from rheedd.results import Angle
from rheedd.track.tracker import Tracker


class PaperTracker:
    """Gives no angle until a whole window has turned by. The sign of `rpm` does not matter."""

    def __init__(self, model: Model, rpm: float, default: Tracker) -> None:
        self._model, self._default = model, default
        self._rpm = abs(rpm)
        self._recent: deque[Pictures] = deque(
            maxlen=(model.info.clip_frames - 1) * model.info.clip_stride + 1
        )
        self._start_again(None)

    def update(self, frame_time: float, picture: Pictures) -> Angle:
        default = self._default.update(frame_time, picture)
        if default.rate_deg_s == 0:  # the method does not apply, but a stop must still be seen to end
            self._start_again(None)
            return default
        self._add(frame_time, picture)
        if default.azimuth_deg is None:
            return default
        if self._windows.intercept_deg is None:
            return refused(default, self._why_waiting)
        angle = self._judged(default)
        if angle.status == "no_lock" and (seen_rpm := measured_near(default, self._rpm)):
            self._redo_last_window(frame_time, seen_rpm)
            angle = self._judged(default)
        if angle.status == "no_lock":  # the windows so far would spoil every later mean
            self._start_again(angle.reason)
        return angle

    def _judged(self, default: Angle) -> Angle:
        intercept_deg, sign = self._windows.intercept_deg, self._windows.sign
        if intercept_deg is None:
            return refused(default, TOO_FEW)
        azimuth_deg = intercept_deg + sign * self._turned_deg(default.frame_time)
        return judged(default, azimuth_deg, sign * self._speed_deg_s)

    def _start_again(self, reason: str | None) -> None:
        self._why_waiting = reason or f"the paper's method waits for {WINDOW_DEG:g}° of steady rotation"
        self._windows = Windows(self._model.info.period_deg)
        self._speed_deg_s = self._rpm * DEG_S_PER_RPM
        self._start_time: float | None = None
        self._window_number = 0
        self._seen: deque[tuple[float, float]] = deque()  # time and prediction, of the last two windows

    def _redo_last_window(self, frame_time: float, rpm: float) -> None:
        """Starts again at another speed, with the window that ends now, so that no lock is lost."""
        self._speed_deg_s = rpm * DEG_S_PER_RPM
        self._start_time = frame_time - WINDOW_DEG / self._speed_deg_s
        self._windows, self._window_number = Windows(self._model.info.period_deg), 0
        self._close_window(1)

    def _turned_deg(self, frame_time: float) -> float:
        """The rotation since the first window began."""
        assert self._start_time is not None
        return (frame_time - self._start_time) * self._speed_deg_s

    def _close_window(self, next_number: int) -> None:
        seen = np.array([(predicted_deg, self._turned_deg(time)) for time, predicted_deg in self._seen])
        seen = seen.reshape(-1, 2)
        self._windows = self._windows.plus(*seen[seen[:, 1] // WINDOW_DEG == self._window_number].T)
        self._window_number = next_number

    def _add(self, frame_time: float, picture: Pictures) -> None:
        if self._start_time is None:
            self._start_time = frame_time
        if (number := int(self._turned_deg(frame_time) // WINDOW_DEG)) != self._window_number:
            self._close_window(number)
        while self._seen and (frame_time - self._seen[0][0]) * self._speed_deg_s > 2 * WINDOW_DEG:
            self._seen.popleft()
        if well_exposed(picture):
            self._recent.append(picture)
            probabilities = self._model.probabilities(
                np.stack(self._recent), np.array([len(self._recent) - 1])
            )
            self._seen.append((frame_time, self._model.info.azimuths_deg(probabilities)[0]))
