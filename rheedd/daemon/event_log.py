"""Writes one log line for each video, lock, loss of lock, change, stop and fault."""

import math
from collections.abc import Mapping

from rheedd.daemon.log import log
from rheedd.messages import Change, Health, Stop, Video
from rheedd.results import Angle

VIDEO_LEVELS = {"locked": "info", "ambiguous": "warning", "no_lock": "warning", "error": "error"}
STOP_LEVELS = {"failed": "error", "expired": "warning"}
FIT_FIELDS = ("status", "azimuth_deg", "uncertainty_deg", "rate_deg_s", "reason")
SURFACE_FIELDS = ("reconstruction", "strain_percent")
VIDEO_FIELDS = ("video", "wafer", *FIT_FIELDS, *SURFACE_FIELDS, "revision", "stage_offset_deg", "warnings")
PLAN_FIELDS = ("target_deg", "stage_deg", "uncertainty_deg")
STOP_FIELDS = ("id", "state", "mode", *PLAN_FIELDS, "error_deg", "verified", "reason")
# Every stop, start and deep shadow loses the lock for a moment. Only such a loss that lasts is logged.
PASSING_CAUSES = (
    "changing_speed",
    "shadow",
    "dark",
    "imprecise",
    "too_little_rotation",
    "too_few_frames",
    "not_turning",
)
PASSING_S = 15.0


class EventLog:
    """Remembers what it logged last, so that only changes get a line."""

    def __init__(self) -> None:
        self._live_status = "no_lock"
        self._status_time = -math.inf  # of the latest frame with that status
        self._stop: tuple[str, str, int] | None = None
        self._faults: set[str] = set()

    def video(self, video: Video, analysis_s: float | None) -> None:
        level = "warning" if video.warnings and video.status == "locked" else VIDEO_LEVELS[video.status]
        getattr(log, level)(
            "video", **_fields(video, VIDEO_FIELDS), analysis_s=analysis_s and round(analysis_s, 3)
        )

    def angle(self, angle: Angle, wafer: str | None) -> None:
        passing = angle.cause in PASSING_CAUSES and 0 <= angle.frame_time - self._status_time < PASSING_S
        if passing and self._live_status != "no_lock":
            return
        before, self._live_status, self._status_time = self._live_status, angle.status, angle.frame_time
        if angle.status == before:
            return
        if before == "locked" or angle.status == "no_lock":
            log.warning("lock lost", wafer=wafer, **_fields(angle, FIT_FIELDS))
        else:
            log.info("lock", wafer=wafer, **_fields(angle, FIT_FIELDS))

    def change(self, change: Change) -> None:
        remounted = change.mounting != change.previous_mounting
        log.info(
            "new mounting" if remounted else "new reconstruction",
            **_fields(change, tuple(Change.model_fields)),
        )

    def stop(self, stop: Stop, wafer: str | None) -> None:
        before, self._stop = self._stop, (stop.id, stop.state, stop.moves)
        if self._stop != before:
            getattr(log, STOP_LEVELS.get(stop.state, "info"))(
                "stop", wafer=wafer, **_fields(stop, STOP_FIELDS)
            )

    def health(self, parts: Mapping[str, Health]) -> None:
        faults = {name for name, health in parts.items() if not health.ok}
        for name in sorted(faults - self._faults):
            (log.error if name == "ledger" else log.warning)("fault", part=name, reason=parts[name].detail)
        for name in sorted((self._faults - faults) & parts.keys()):
            log.info("recovered", part=name)
        self._faults = faults


def _fields(message: object, names: tuple[str, ...]) -> dict[str, object]:
    values = {name: getattr(message, name) for name in names}
    return {
        name: round(value, 3) if isinstance(value, float) else value
        for name, value in values.items()
        if value is not None and value != []
    }
