"""The `stop:` and `stage:` sections of the configuration. Every command loads this, so it needs no numpy."""

from typing import Literal

from pydantic import Field

from rheedd.view import Strict

MAX_TOLERANCE_DEG = 10.0
MAX_LATENCY_S = 30.0


class StopSettings(Strict):
    tolerance_deg: float = Field(
        default=0.5,
        gt=0,
        le=MAX_TOLERANCE_DEG,
        description="A stop is planned only when the 95% bound on its error is within this",
    )
    latency_s: float | None = Field(
        default=None,
        ge=0,
        le=MAX_LATENCY_S,
        description="From the `now` signal until the motor starts to brake",
    )
    latency_jitter_s: float = Field(
        default=0.01, ge=0, le=MAX_LATENCY_S, description="Standard deviation of that latency"
    )
    deceleration_deg_s2: float | None = Field(default=None, ge=0.01, description="How hard the motor brakes")
    learn_lead: bool = Field(default=True, description="Correct the lead from stops that were acknowledged")
    always_at: float | str | None = Field(
        default=None,
        union_mode="left_to_right",
        description="An azimuth or a direction's name: keep a timed stop armed for every pass of it",
    )


class StageSettings(Strict):
    offset_max_age_s: float = Field(
        default=600.0,
        gt=0,
        description="An offset is void this long after a picture last confirmed its mounting",
    )
    sign: Literal[1, -1] | None = Field(
        default=None, description="1 if the azimuth grows with the stage's angle, else -1. Default: fitted"
    )
