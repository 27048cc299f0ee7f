"""Every event and request on the daemon's sockets, defined once. docs/messages.md is generated from here."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from rheedd.defaults import TIME_UNCERTAINTY_S as TIME_UNCERTAINTY_S
from rheedd.errors import InputError
from rheedd.results import Analysis, Angle, Cause, Turn
from rheedd.stop.settings import MAX_TOLERANCE_DEG
from rheedd.surfaces import Lattice
from rheedd.view import Framing

SCHEMA = 1
MAX_TIMEOUT_S = 86_400.0
MAX_NAME = 200
MAX_TIME = 1e10  # the year 2286; a time in milliseconds is far beyond it
MAX_ANGLE_DEG = 1e9  # a stage may count whole turns, but beyond this a float loses the fraction

StopMode = Literal["timed", "position", "align"]
# What holds up or ends a stop, beside the causes of a `no_lock`. docs/messages.md explains each.
StopCause = Literal[
    "no_picture",
    "no_lock",
    "ambiguous",
    "no_lead",
    "unknown_delay",
    "no_offset",
    "no_samples",
    "no_sign",
    "clock",
    "contradiction",
    "timeout",
    "missed",
    "kept_turning",
    "jammed",
    "too_many_moves",
]
StopState = Literal["armed", "planned", "now", "done", "failed", "cancelled", "expired"]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Degrees = Annotated[float, Field(ge=-MAX_ANGLE_DEG, le=MAX_ANGLE_DEG)]
Json = dict[str, Any]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Envelope(Message):
    """In every event."""

    version: int = Field(default=SCHEMA, serialization_alias="schema", description="The format, now 1")
    boot_id: str = Field(description="Changes when the daemon restarts")
    seq: int = Field(description="Counted for each topic")
    time: float = Field(description="When it was sent; for `video`, when it went to the ledger just before")


class Video(Analysis):
    """A recording was analysed."""

    revision: int = Field(default=1, description="From 1; a higher one replaces a result from a partial file")
    wafer: str | None = Field(default=None, description="From the sidecar, or the latest `wafer` request")
    stage_offset_deg: float | None = Field(
        default=None, description="azimuth = `stage_sign` × stage + this, if this recording could tell"
    )
    stage_sign: int | None = Field(default=None, description="1 or -1")
    stage_uncertainty_deg: float | None = Field(default=None, description="95% bound on the offset's error")
    stage_reason: str | None = Field(default=None, description="Why this recording gave no offset")


class Change(Message):
    """A recording or a live turn showed another mounting or reconstruction than the last that told."""

    wafer: str | None = Field(description="As in `video`")
    video: str | None = Field(description="The recording that showed it; null for a live turn")
    mounting: str | None = Field(description="As in `video`")
    reconstruction: str | None = Field(description="As in `video`")
    previous_mounting: str | None = Field(
        description="The same as `mounting` if only the surface has changed"
    )
    previous_reconstruction: str | None = Field(description="Null if none was known")


class Stop(Message):
    """A stop changed state, or its plan was sharpened."""

    id: str = Field(description="Never reused, also not after a restart")
    mode: StopMode = Field(description="`timed`, `position` or `align`")
    state: StopState = Field(description="See the table of states")
    target_deg: float = Field(description="The azimuth asked for")
    period_deg: float = Field(description="Any azimuth equal to the target modulo this will do")
    stop_time: float | None = Field(default=None, description="Timed: when `now` leaves, or left")
    stage_deg: float | None = Field(
        default=None, description="Position and align: where to drive, from 0 up to 360"
    )
    moves: int = Field(default=0, description="Align: moves planned so far, this one included")
    expires: float = Field(description="On `now`, the last moment to act; otherwise the end of the time-out")
    reason: str | None = Field(default=None, description="What is missing, or what went wrong")
    cause: StopCause | Cause | None = Field(default=None, description="One word for `reason`, if it has one")
    uncertainty_deg: float | None = Field(default=None, description="95% bound on the planned stop's error")
    error_deg: float | None = Field(default=None, description="The azimuth seen at rest, minus the target")
    error_uncertainty_deg: float | None = Field(default=None, description="95% bound on that measurement")
    verified: bool = Field(
        default=False, description="A picture showed the wafer at rest within the tolerance"
    )
    calibration: bool = Field(default=False, description="A trial that measures the lead, and may miss")


class Health(Message):
    """One part of the daemon."""

    ok: bool = Field(description="Whether it works")
    detail: str | None = Field(default=None, description="What it is doing, or what is wrong")


class StageOffset(Message):
    """azimuth = sign × stage + offset."""

    offset_deg: float = Field(description="From 0 up to `period_deg`")
    sign: int = Field(description="1 or -1")
    uncertainty_deg: float = Field(description="95% bound, the clocks' share included")
    period_deg: float = Field(description="The offset is right modulo this")
    capture_time: float = Field(description="When its evidence was captured")
    source: str = Field(description="`live`, or the recording")
    lattice: Lattice | None = Field(default=None, description="The lattice that its evidence showed")
    mounting: str | None = Field(
        default=None, description="The mounting for which it holds, if that is known"
    )
    clock_error_s: float | None = Field(
        default=None,
        description="Stage's clock minus picture's, if measured; at high speed only modulo a half turn",
    )


class Lead(Message):
    """How early `now` is sent."""

    latency_s: float | None = Field(default=None, description="As set or calibrated, with what was learned")
    deceleration_deg_s2: float | None = Field(default=None, description="As set or calibrated")
    only_at_deg_s: float | None = Field(
        default=None, description="Calibrated at this speed alone; `latency_s` then includes the braking"
    )
    uncertainty_deg: float | None = Field(
        default=None, description="95% bound on the calibrated lead, at the speed of its latest trial"
    )
    calibration_stops: int = Field(default=0, description="Trials behind the calibration")
    learned_stops: int = Field(default=0, description="Recent stops behind the learned correction")


class PlannerStatus(Message):
    """What the stop logic knows."""

    wafer: str | None = Field(default=None, description="The present wafer's name")
    directions: dict[str, float] = Field(default={}, description="Names that may stand for an azimuth")
    live: bool = Field(default=False, description="Live frames are arriving, so a stop can be checked")
    camera_delay_s: float | None = Field(
        default=None, description="The live picture's delay, if `live.delay_s` is not set and it was measured"
    )
    waiting_for: str | None = Field(default=None, description="What an armed stop lacks at this moment")
    offset: StageOffset | None = Field(default=None, description="The stage offset in force")
    offset_reason: str | None = Field(default=None, description="Why there is none")
    lead: Lead = Field(default_factory=Lead, description="The lead of timed stops")


class DaemonStatus(PlannerStatus):
    """Each second, to each new subscriber, and on request."""

    health: dict[str, Health] = Field(default={}, description="Each part of the daemon, by name")
    mounting: str | None = Field(
        default=None, description="That of the live picture, or else of the latest video"
    )
    framing: Framing | None = Field(
        default=None, description="Likewise: the orientation, crop and palette in use"
    )
    angle: Json | None = Field(default=None, description="The latest `angle` event")
    video: Json | None = Field(default=None, description="The latest `video` event")
    stop: Json | None = Field(default=None, description="The latest `stop` event")


EVENTS: dict[str, type[BaseModel]] = {
    "video": Video,
    "angle": Angle,
    "turn": Turn,
    "change": Change,
    "stop": Stop,
    "status": DaemonStatus,
}


def event(body: BaseModel, *, boot_id: str, seq: int, time: float) -> Json:
    """The JSON object that is published."""
    envelope = Envelope(boot_id=boot_id, seq=seq, time=time)
    return envelope.model_dump(by_alias=True) | body.model_dump(mode="json")


class Input(BaseModel):
    """A request. Unknown keys are refused, since ignoring `"mod": "position"` would arm a timed stop."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class StageSample(Input):
    """The stage's own angle at one moment."""

    angle_deg: Degrees = Field(description="The stage's angle")
    time: float = Field(ge=0, lt=MAX_TIME, description="When it had that angle")
    time_uncertainty_s: float | None = Field(
        default=None,
        ge=0,
        le=3600,
        description="How far `time` may be off. Without it, only a steady stream of requests is believed",
    )
    homed: bool = Field(default=False, description="The stage was homed then: earlier offsets are void")


class StatusRequest(Input):
    """The reply holds the fields of the `status` event."""

    cmd: Literal["status"] = "status"


class StopAt(Input):
    """Arm one stop, unless another is active. The reply has its `id`, and its present state as `stop`."""

    cmd: Literal["stop_at"] = "stop_at"
    azimuth_deg: Degrees | Name = Field(description="A number, or a direction's name")
    mode: StopMode = Field(default="timed", description="`timed`, `position` or `align`")
    timeout_s: float = Field(default=120.0, gt=0, le=MAX_TIMEOUT_S, description="It expires after this")
    period_deg: float | None = Field(
        default=None, ge=1, le=360, description="90 if either axis will do; an `ambiguous` fit is then enough"
    )
    tolerance_deg: float | None = Field(
        default=None, gt=0, le=MAX_TOLERANCE_DEG, description="Instead of `stop.tolerance_deg`"
    )
    max_moves: int = Field(default=15, ge=1, le=100, description="Align: it fails rather than plan more")
    request_id: Name | int | None = Field(
        default=None,
        description="Until the time-out, a repeat gets the same stop, even if that was cancelled",
    )


class Stopped(Input):
    """The controller acted on that stop."""

    cmd: Literal["stopped"] = "stopped"
    id: Name = Field(description="The stop")
    stage_deg: Degrees | None = Field(default=None, description="Where it drove; refused if the plan changed")
    moving: bool = Field(
        default=False, description="The position was handed on, and the move is still to come"
    )


class Cancel(Input):
    """Disarm. The reply's `id` is the stop that was cancelled, or null."""

    cmd: Literal["cancel"] = "cancel"
    id: Name | None = Field(default=None, description="Only this stop")


class Stage(StageSample):
    """The stage's own angle at that time."""

    cmd: Literal["stage"] = "stage"


class WaferRequest(Input):
    """A new wafer, or the stage was homed: end the active stop, and forget the offset."""

    cmd: Literal["wafer"] = "wafer"
    name: Name | None = Field(default=None, description="For the log and the history; default: unchanged")


class NameAxes(Input):
    """The wafer now rests near this direction, as its flat shows. It names this mounting's axes."""

    cmd: Literal["name"] = "name"
    azimuth_deg: Degrees | Name = Field(description="A number, or a direction's name")


class Calibrate(Input):
    """The next timed stop is a trial: it needs no lead, may miss, and measures the lead."""

    cmd: Literal["calibrate"] = "calibrate"
    timeout_s: float = Field(
        default=600.0, ge=0, le=3600, description="How long that offer stands; 0 ends it"
    )
    restart: bool = Field(default=False, description="This trial replaces all earlier ones")


Request = StatusRequest | StopAt | Stopped | Cancel | Stage | WaferRequest | NameAxes | Calibrate


def parse_request(data: bytes) -> Request:
    """Raises InputError, naming the key at fault."""
    try:
        return _requests().validate_json(data)
    except ValidationError as error:
        raise InputError(_faults(error, skip=1)) from error


def parse_stage_samples(samples: Iterable[Any] | None) -> list[StageSample]:
    """What a plugin returned: `(time, angle_deg)` pairs, with an optional uncertainty, or mappings."""
    order = ("time", "angle_deg", "time_uncertainty_s")
    try:
        rows = [s if isinstance(s, Mapping) else dict(zip(order, s, strict=False)) for s in samples or ()]
        return [StageSample.model_validate(dict(row), strict=False) for row in rows]
    except ValidationError as error:
        raise InputError(f"stage sample: {_faults(error, skip=0)}") from error
    except TypeError as error:
        raise InputError(f"stage samples must be a list of (time, angle_deg): {error}") from error


@cache
def _requests() -> TypeAdapter[Request]:
    return TypeAdapter(Annotated[Request, Field(discriminator="cmd")])


def _faults(error: ValidationError, skip: int) -> str:
    """At most one short message for each key. They are cut, because they quote input of any length."""
    faults: dict[str, str] = {}
    for fault in error.errors():
        key = str(fault["loc"][skip])[:MAX_NAME] if len(fault["loc"]) > skip else "request"
        faults.setdefault(key, "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"])
    return "; ".join(f"{key}: {message[: 2 * MAX_NAME]}" for key, message in list(faults.items())[:5])
