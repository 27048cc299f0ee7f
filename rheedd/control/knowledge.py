"""All that a stop is planned from: the live picture, the lead, the stage offset and the wafer.

Part of it outlasts a restart. No stop and no offset does: the stage may have been homed meanwhile.
"""

import math

from pydantic import BaseModel, ConfigDict, ValidationError

from rheedd.control.evidence import Recording
from rheedd.control.lead import LeadModel, Trial
from rheedd.control.live import LiveView
from rheedd.control.offset import Offsets
from rheedd.control.settings import StageSettings, StopSettings
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import Json
from rheedd.results import Analysis


class Memory(BaseModel):
    """The stored form. Later releases only add keys, each with a default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format: int = 1
    lead_settings: tuple[float | None, float | None] = (None, None)
    calibration: tuple[Trial, ...] = ()
    learned: tuple[Trial, ...] = ()
    sign: int | None = None
    wafer: str | None = None
    wafer_time: float | None = None
    void_time: float | None = None


class Knowledge:
    def __init__(self, stop: StopSettings, stage: StageSettings, memory: str | None) -> None:
        try:
            self._stored = kept = Memory.model_validate_json(memory or "{}")
        except ValidationError:
            self._stored = kept = Memory()  # what it held is asked for again, never guessed
        same = kept.lead_settings == _lead_settings(stop)
        self.lead = LeadModel(stop, kept.calibration, kept.learned) if same else LeadModel(stop)
        self.live = LiveView()
        self.offsets = Offsets(stage, kept.sign, kept.void_time or -math.inf)
        self.wafer, self._wafer_time = kept.wafer, kept.wafer_time
        self.calibrate_afresh = False

    def configure(self, now: float, stop: StopSettings, stage: StageSettings, new_picture: bool) -> None:
        if new_picture or stage.sign != self.offsets.settings.sign:
            self.start_over(now, "the model, the view or stage.sign changed")
            self.offsets.fitted_sign = None
        lead = self.lead
        same = _lead_settings(stop) == _lead_settings(lead.settings)
        self.lead = LeadModel(stop, lead.calibration, lead.learned) if same else LeadModel(stop)
        self.offsets.settings = stage

    def start_over(self, now: float, why: str) -> None:
        """Nothing captured until now counts any longer."""
        self.live.forget()
        self.offsets.reset(now, why)
        self._wafer_time = now

    def add_video(
        self, now: float, analysis: Analysis, sidecar: Sidecar, modified_time: float, partial: bool
    ) -> Json:
        """Returns the fields that the `video` event gains."""
        recording = Recording.of(now, analysis, sidecar, modified_time)
        if sidecar.wafer and (self._wafer_time is None or recording.start_time >= self._wafer_time):
            if sidecar.wafer != self.wafer:
                self.offsets.void(recording.start_time, f"{recording.name} is of a new wafer")
            self.wafer, self._wafer_time = sidecar.wafer, recording.start_time
        wafer = sidecar.wafer or (self.wafer if recording.end_time >= self.offsets.void_time else None)
        if partial:
            return {"wafer": wafer, "stage_reason": "the file is not complete"}
        if sidecar.wafer not in (None, self.wafer):
            return {"wafer": wafer, "stage_reason": "it is of an earlier wafer"}
        found = self.offsets.add_recording(now, recording)
        if isinstance(found, str):
            return {"wafer": wafer, "stage_reason": found}
        return {
            "wafer": wafer,
            "stage_offset_deg": found.offset.offset_deg,
            "stage_sign": found.offset.sign,
            "stage_uncertainty_deg": found.offset.uncertainty_deg,
        }

    def add_trial(self, trial: Trial, calibration: bool) -> None:
        if calibration:
            self.lead = self.lead.calibrated(trial, self.calibrate_afresh)
            self.calibrate_afresh = False
        else:
            self.lead = self.lead.taught(trial)

    def take_memory(self) -> str | None:
        """The text to store, if it has changed."""
        facts = {
            "lead_settings": _lead_settings(self.lead.settings),
            "calibration": self.lead.calibration,
            "learned": self.lead.learned,
            "sign": self.offsets.fitted_sign,
            "wafer": self.wafer,
            "wafer_time": self._wafer_time,
            "void_time": self.offsets.void_time if math.isfinite(self.offsets.void_time) else None,
        }
        if all(getattr(self._stored, name) == value for name, value in facts.items()):
            return None
        self._stored = self._stored.model_copy(update=facts)
        return self._stored.model_dump_json()


def _lead_settings(settings: StopSettings) -> tuple[float | None, float | None]:
    """Whoever edits these means them, so trials count only while they stay the same."""
    return settings.latency_s, settings.deceleration_deg_s2
