"""A sidecar is `NAME.json` beside a recording. It holds what the recorder knew, and every key is optional."""

import json
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rheedd.errors import InputError
from rheedd.files import replacing
from rheedd.frames.limits import MAX_SIDECAR_BYTES

LATEST_TIME = 1e10  # the year 2286; a time in milliseconds is far beyond it
MISSPELLING = 0.85  # likeness to one of our keys


class Sidecar(BaseModel):
    """Other keys are the recorder's own notes, and are ignored unless they look like a misspelling."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    start_time: float | None = Field(default=None, description="Unix time of the first frame, daemon's clock")
    time_uncertainty_s: float | None = Field(
        default=None, ge=0, description="How far `start_time` may be off; without it, by any amount"
    )
    stage_deg: float | None = Field(default=None, description="The stage's angle at the first frame")
    wafer: str | None = Field(default=None, max_length=200, description="The wafer's name")

    @field_validator("start_time", "stage_deg", "time_uncertainty_s", mode="before")
    @classmethod
    def _no_booleans(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("must be a number")
        return value

    @field_validator("start_time", mode="before")
    @classmethod
    def _from_iso_8601(cls, value: object) -> object:
        if not isinstance(value, str) or ":" not in value:
            return value
        moment = datetime.fromisoformat(value)
        if moment.tzinfo is None:
            raise ValueError("a date needs its time zone, as in 2027-01-02T06:00:00.125+01:00")
        return moment.timestamp()

    @field_validator("wafer")
    @classmethod
    def _without_padding(cls, value: str | None) -> str | None:
        return " ".join((value or "").replace("\0", " ").split()) or None

    @field_validator("start_time")
    @classmethod
    def _in_seconds(cls, value: float | None) -> float | None:
        if value is not None and not 0 <= value < LATEST_TIME:
            raise ValueError("must be Unix time in seconds, not milliseconds")
        return value


def sidecar_path(video: Path) -> Path:
    return video.parent / f"{video.name}.json" if video.is_dir() else video.with_suffix(".json")


def read_sidecar(video: Path) -> Sidecar | None:
    """Returns None if there is no sidecar, and raises InputError for one that cannot be used."""
    usual = sidecar_path(video)
    path = next(filter(Path.is_file, [usual, usual.with_suffix(".JSON")]), None)
    if path is None:
        return None
    try:
        if path.stat().st_size > MAX_SIDECAR_BYTES:
            raise ValueError(f"larger than the limit of {MAX_SIDECAR_BYTES // 1024} kB")
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        return Sidecar.model_validate(_spelt_right(content))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path}: {fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}"
        ) from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not JSON: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: save it as UTF-8 ({error.reason} at byte {error.start})") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def write_sidecar(video: Path, sidecar: Sidecar) -> None:
    with replacing(sidecar_path(video)) as draft:
        draft.write_text(sidecar.model_dump_json(exclude_none=True) + "\n", encoding="utf-8")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    for key in Sidecar.model_fields:
        if keys.count(key) > 1:
            raise ValueError(f"{key} is given twice")
    return dict(pairs)


def _spelt_right(content: object) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise ValueError('must be one JSON object, such as {"wafer": "C1234"}')
    missing = [key for key in Sidecar.model_fields if key not in content]
    for key in content.keys() - Sidecar.model_fields.keys():
        if meant := get_close_matches(key.lower(), missing, n=1, cutoff=MISSPELLING):
            raise ValueError(f"unknown key {key!r}; is {meant[0]!r} meant?")
    return content
