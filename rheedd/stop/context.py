"""What every stop is planned from: the live picture, the lead and the stage offset.

The lead, the stage's sign and ripple, and the wafer's name are stored, and outlast a restart. The offset is
not, because the stage may be homed while the daemon is down.
"""

import math
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, ValidationError

from rheedd.messages import Json
from rheedd.results import Analysis, Angle, Fit
from rheedd.stop.aim import Aim
from rheedd.stop.lead import LeadModel, Trial
from rheedd.stop.live_history import LiveHistory
from rheedd.stop.obstacle import Obstacle
from rheedd.stop.offset import OffsetTracker
from rheedd.stop.offset_measurement import OffsetMeasurement, Recording, RecordingFile
from rheedd.stop.route import Look
from rheedd.stop.settings import StageSettings, StopSettings

WAFER_CHANGED = "the wafer was changed, or the stage homed"
MOVED_SINCE = Obstacle("no_picture", "the wafer may have moved since")


class Memory(BaseModel):
    """What the ledger stores. Unknown keys are ignored and all have defaults, so any release reads it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format: int = 1
    lead_settings: tuple[float | None, float | None] = (None, None)
    delay_s: float | None = None  # `live.delay_s` during the trials
    calibration: tuple[Trial, ...] = ()
    learned: tuple[Trial, ...] = ()
    sign: int | None = None
    ripple: tuple[str | None, float] = (None, 0.0)  # a parked picture cannot show it again
    wafer: str | None = None
    wafer_time: float | None = None  # when it got that name


class StopContext:
    def __init__(
        self,
        stop: StopSettings,
        stage: StageSettings,
        delay_s: float,
        started_time: float,
        memory: str | None,
    ) -> None:
        try:
            self._stored = kept = Memory.model_validate_json(memory or "{}")
        except ValidationError:
            self._stored = kept = Memory()  # the lead then has to be calibrated again
        same = kept.lead_settings == _lead_settings(stop) and kept.delay_s in (None, delay_s)
        self.lead = LeadModel(stop, kept.calibration, kept.learned) if same else LeadModel(stop)
        self._delay_s = delay_s
        self.live = LiveHistory()
        self.offsets = OffsetTracker(stage, kept.sign, started_time, kept.ripple)
        self.wafer, self._wafer_time = kept.wafer, kept.wafer_time
        self.calibrate_afresh = False
        self._recorded: tuple[Recording, Fit] | None = None  # the newest recording, and its last segment
        self.move_planned_time = -math.inf  # when a stop by position last gave a stage angle
        # These two give an alignment its first move. If they are wrong, that costs one more move.
        self.last_look: Look | None = None
        self.driven_deg: float | None = None

    def configure(
        self, now: float, stop: StopSettings, stage: StageSettings, delay_s: float, new_picture: bool
    ) -> None:
        if new_picture or stage.sign != self.offsets.settings.sign:
            self.start_over(now, "the model, the view or stage.sign changed")
            self.offsets.fitted_sign = None
        lead = self.lead
        same = _lead_settings(stop) == _lead_settings(lead.settings) and delay_s == self._delay_s
        self.lead = LeadModel(stop, lead.calibration, lead.learned) if same else LeadModel(stop)
        self.offsets.settings, self._delay_s = stage, delay_s

    def start_over(self, now: float, why: str) -> None:
        """Discards all that was captured until now."""
        self.live.forget()
        self.offsets.reset(now, why)
        self.last_look = self._recorded = None
        self.move_planned_time = -math.inf

    def shift_zero(self, now: float, shift_deg: float, why: str) -> None:
        """Starts over, but keeps the recorded position, so that a wrong name can be corrected at once."""
        recorded, position = self._recorded, self.recorded_position(now)
        self.start_over(now, why)
        if recorded and position.map_deg is not None:
            shifted = position.model_copy(update={"map_deg": position.map_deg + shift_deg})
            self._recorded = replace(recorded[0], start_time=now), shifted

    def recorded_position(self, now: float) -> Fit:
        """A recording shows the present position only if the stage offset would accept it as new."""
        if self._recorded is None:
            return Fit(reason="no new recording has come")
        recording, fit = self._recorded
        moved = max(self.move_planned_time, self.live.watch.moved_time) > recording.end_time
        if obstacle := self.offsets.why_unusable(now, recording) or (MOVED_SINCE if moved else None):
            why = obstacle.within(f"{recording.name} does not count")
            return Fit(rate_deg_s=fit.rate_deg_s, reason=why.reason)
        return fit

    def _is_newest(self, recording: Recording) -> bool:
        """Recordings are ordered by their capture, since a copy or a backlog brings old ones in late."""
        if self._recorded is None:
            return True
        newest, file = self._recorded[0], recording.file
        revises_newest = recording.name == newest.name and file.revision > 1
        return revises_newest or (not file.seen_before and recording.end_time >= newest.end_time)

    def change_wafer(self, now: float, name: str | None) -> None:
        self.start_over(now, WAFER_CHANGED)
        self._name(name, now)

    def _name(self, name: str | None, time: float) -> None:
        if name and name != self.wafer:
            self.wafer, self._wafer_time = name, time

    def add_angle(self, now: float, angle: Angle, clock_s: float) -> None:
        self.live.add(now, angle, clock_s)
        self.offsets.add_angle(now, angle)

    def add_video(self, now: float, analysis: Analysis, file: RecordingFile) -> Json:
        """Returns the fields that the `video` event gains."""
        recording = Recording.of(now, analysis, file)
        if self._is_newest(recording):
            self._recorded = recording, analysis.segments[-1] if analysis.segments else analysis
        wafer = file.sidecar.wafer
        if recording.end_time >= min(self._wafer_time or 0.0, now):
            self._name(wafer, recording.end_time)
            wafer = None if file.sidecar_unread else self.wafer
        found = self.offsets.add_recording(now, recording)
        if isinstance(found, Obstacle):
            return {"wafer": wafer, "stage_reason": found.reason}
        return {
            "wafer": wafer,
            "stage_offset_deg": found.offset.offset_deg,
            "stage_sign": found.offset.sign,
            "stage_uncertainty_deg": found.offset.uncertainty_deg,
        }

    def offset(self, now: float, aim: Aim | None = None) -> OffsetMeasurement | Obstacle:
        """The offset in force, or why there is none.

        If live frames come but give no angle, that is reported as the cause, and not the missing stage
        samples.
        """
        best, estimate = self.offsets.best(now, aim), self.live.estimate(now)
        lacking = isinstance(best, Obstacle) and best.cause in ("no_offset", "no_samples")
        return estimate if lacking and isinstance(estimate, Obstacle) and not self.live.silent(now) else best

    def add_trial(self, trial: Trial, calibration: bool) -> None:
        if calibration:
            self.lead = self.lead.with_calibration(trial, self.calibrate_afresh)
            self.calibrate_afresh = False
        else:
            self.lead = self.lead.with_learned(trial)

    def take_memory(self) -> str | None:
        """The text to store, if it has changed."""
        facts = {
            "lead_settings": _lead_settings(self.lead.settings),
            "delay_s": self._delay_s,
            "calibration": self.lead.calibration,
            "learned": self.lead.learned,
            "sign": self.offsets.fitted_sign,
            "ripple": self.offsets.ripple,
            "wafer": self.wafer,
            "wafer_time": self._wafer_time,
        }
        if all(getattr(self._stored, name) == value for name, value in facts.items()):
            return None
        self._stored = self._stored.model_copy(update=facts)
        return self._stored.model_dump_json()


def _lead_settings(settings: StopSettings) -> tuple[float | None, float | None]:
    """Measured trials are dropped when someone edits these two settings, so that the edit takes effect."""
    return settings.latency_s, settings.deceleration_deg_s2
