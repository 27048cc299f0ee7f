"""What rheedd concludes from a recording or a live frame. A result is invalid until shown valid."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rheedd.surfaces import Lattice
from rheedd.view import Framing

Status = Literal["locked", "ambiguous", "no_lock"]

# Why there is no lock. `track.verdict` has the sentence for each.
Cause = Literal[
    "dark",
    "frozen",
    "no_pattern",
    "not_turning",
    "too_little_rotation",
    "too_few_frames",
    "unknown_lattice",
    "other_surface",
    "disagreement",
    "changing_speed",
    "shadow",
    "imprecise",
]

MAX_LOCKED_BOUND_DEG = 1.0


GUESS = "With `no_lock`, the network's best azimuth for the last frame, unless it is unsure. It has no bound"


class Fit(BaseModel):
    """An azimuth and a rate, with how far to trust them."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    status: Status | Literal["error"] = Field(
        default="no_lock", description="`locked`, `ambiguous` or `no_lock`; `error` for an unreadable video"
    )
    reason: str | None = Field(default=None, description="Why it is not `locked`, and what to do")
    azimuth_deg: float | None = Field(default=None, description="From 0 up to `period_deg`")
    rate_deg_s: float | None = Field(default=None, description="Signed; exactly 0 for a wafer at rest")
    uncertainty_deg: float | None = Field(default=None, description="95% bound on the azimuth's error")
    rate_uncertainty_deg_s: float | None = Field(default=None, description="95% bound on the rate's error")
    period_deg: float = Field(default=180.0, description="The azimuth is right modulo this")
    cause: Cause | None = Field(
        default=None, description="With `no_lock`, one word for `reason`, if it has one"
    )
    lattice: Lattice | None = Field(default=None, description="`square`, `hexagonal` or `rectangular`")
    mounting: str | None = Field(
        default=None,
        description="The same while one wafer stays mounted in one way; null if no picture tells",
    )
    map_deg: float | None = Field(
        default=None,
        description="The azimuth out of 360, if the wafer map tells which part of the turn this is",
    )


class Segment(Fit):
    """A stretch of a recording with steady rotation, or none. The azimuth is that at `time_s`."""

    time_s: float = Field(description="Start of the stretch, from the first frame")
    end_s: float = Field(description="End of the stretch")
    ripple_deg: float = Field(
        default=0.0,
        description="How far the azimuth may stray from its line in the stretch, beyond its bound",
    )


def _optional(description: str) -> Any:
    return Field(default=None, description=description)


BOUND = "Its 95% bound"
LEANING = "The azimuth, out of 360 as in `map_deg`, at which it leans towards the screen"


class SurfaceState(BaseModel):
    """What a turn showed of the surface. Each field is null if the pictures do not show it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    reconstruction: str | None = _optional("Such as `2x4` or `c2x2`. In `NxM`, N is the order at azimuth 0")
    spacing_px: float | None = _optional("Of integer-order streaks at azimuth 0, in the whole frame's pixels")
    spacing_uncertainty_px: float | None = _optional(BOUND)
    strain_percent: float | None = _optional(
        "Growth of the lattice constant since this mounting's first turn"
    )
    strain_uncertainty_percent: float | None = _optional(BOUND)
    streak_width_px: float | None = _optional("Full width at half maximum, with the camera's own blur")
    streak_width_uncertainty_px: float | None = _optional(BOUND)
    wobble_deg: float | None = _optional("The tilt of the surface against the axis of rotation")
    wobble_uncertainty_deg: float | None = _optional(BOUND)
    wobble_direction_deg: float | None = _optional(LEANING)
    wobble_direction_uncertainty_deg: float | None = _optional(BOUND)
    offcut_deg: float | None = _optional("The tilt of the crystal's rods against the surface")
    offcut_uncertainty_deg: float | None = _optional(BOUND)
    offcut_direction_deg: float | None = _optional(LEANING)
    offcut_direction_uncertainty_deg: float | None = _optional(BOUND)


class Turn(SurfaceState):
    """One whole turn of the live picture."""

    frame_time: float = Field(description="When its last frame was exposed")
    lattice: Lattice | None = _optional("`square`, `hexagonal` or `rectangular`")
    mounting: str | None = _optional("As in `video`")
    wafer: str | None = _optional("From the latest sidecar or `wafer` request")


class Analysis(SurfaceState, Fit):
    """A recording. The angle fields are those of its longest stretch of steady rotation."""

    video: str = Field(description="The file, or folder of stills")
    time_s: float | None = Field(default=None, description="The moment that `azimuth_deg` describes")
    frames: int = Field(default=0, description="Frames in the recording")
    duration_s: float | None = Field(default=None, description="From its first frame to its last")
    guess_deg: float | None = Field(default=None, description=GUESS)
    framing: Framing | None = Field(default=None, description="The orientation, crop and palette in use")
    frame_rate_assumed: bool = Field(
        default=False,
        description="The frames carry no exact times, so times and rates rest on an assumed frame rate",
    )
    mirror_times_s: list[float] = Field(
        default=[], description="Moments about which the video is mirror-symmetric, main axes first"
    )
    segments: list[Segment] = Field(default=[], description="Every steady stretch, in order")
    warnings: list[str] = Field(
        default=[], description="What is wrong with the file, such as being cut short"
    )
    shadows_s: list[tuple[float, float]] = Field(
        default=[], description="Start and end of each time that a holder's shadow dims the pattern"
    )


class Angle(Fit):
    """The live estimate at one frame."""

    frame_time: float = Field(description="When the frame was exposed")
    shadowed: bool = Field(default=False, description="A holder's shadow dims this frame")
    moving: bool | None = Field(
        default=None,
        description="Whether the pattern is changing, with a lock or without; null if none is seen",
    )
    guess_deg: float | None = Field(default=None, description=GUESS)
