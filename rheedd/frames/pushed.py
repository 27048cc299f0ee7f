"""Encodes and decodes a frame that is pushed over ZeroMQ: a JSON header, then the grey pixels row by row."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rheedd.defaults import TIME_UNCERTAINTY_S
from rheedd.errors import InputError
from rheedd.frames.geometry import Pixels
from rheedd.frames.limits import MAX_PUSHED_BYTES, check_size
from rheedd.frames.live import LiveFrame

MAX_HEADER_BYTES = 4096
MAX_AHEAD_S = 1.0
MAX_BEHIND_S = 10.0
DTYPES: dict[str, np.dtype[np.unsignedinteger]] = {"uint8": np.dtype("u1"), "uint16": np.dtype("<u2")}


class Header(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)

    time: float = Field(description="The moment of exposure, on the daemon's clock")
    width: int
    height: int
    dtype: Literal["uint8", "uint16"] = Field(default="uint8", description="`uint16` is little-endian")
    time_uncertainty_s: float | None = Field(default=None, ge=0, description="How far `time` may be off")
    delayed: bool = Field(
        default=False, description="`time` is when the frame was grabbed, after its exposure"
    )


def encode_frame(
    time: float, grey: Pixels, time_uncertainty_s: float | None = None, *, delayed: bool = False
) -> list[bytes]:
    height, width = grey.shape
    dtype: Literal["uint8", "uint16"] = "uint8" if grey.dtype == np.uint8 else "uint16"
    header = Header(
        time=time,
        width=width,
        height=height,
        dtype=dtype,
        time_uncertainty_s=time_uncertainty_s,
        delayed=delayed,
    )
    return [
        header.model_dump_json(exclude_none=True, exclude=None if delayed else {"delayed"}).encode(),
        grey.astype(DTYPES[dtype], copy=False).tobytes(),
    ]


def decode_frame(parts: Sequence[bytes | memoryview], now: float, delay_s: float = 0.0) -> LiveFrame:
    """The pixels are not copied. Raises InputError for anything but a sound frame taken near `now`."""
    if len(parts) != 2:
        raise InputError(f"a frame has two parts, a JSON header and the pixels, not {len(parts)}")
    header = _read_header(parts[0])
    check_size(header.width, header.height)
    expected = header.width * header.height * DTYPES[header.dtype].itemsize
    if expected > MAX_PUSHED_BYTES:
        raise InputError(f"the frame is past the limit of {MAX_PUSHED_BYTES // 2**20} MB")
    if len(parts[1]) != expected:
        shape = f"{header.width}×{header.height} grey {header.dtype} pixels"
        raise InputError(f"{shape} take {expected} bytes, but {len(parts[1])} came")
    if not -MAX_BEHIND_S <= header.time - now <= MAX_AHEAD_S:
        raise InputError(
            f"the frame's time is {header.time - now:+.3g} s off; send Unix seconds on the daemon's clock"
        )
    pixels = np.frombuffer(parts[1], DTYPES[header.dtype]).reshape(header.height, header.width)
    return LiveFrame(header.time - delay_s, pixels, _time_uncertainty_s(header, now, delay_s))


def _time_uncertainty_s(header: Header, now: float, delay_s: float) -> float:
    if header.delayed and not delay_s:
        return math.inf
    if header.time_uncertainty_s is None:  # the time is as good as the frame's arrival shows it to be
        return max(TIME_UNCERTAINTY_S, abs(now - header.time))
    return header.time_uncertainty_s


def _read_header(part: bytes | memoryview) -> Header:
    if len(part) > MAX_HEADER_BYTES:
        raise InputError(f"a frame's first part is its JSON header, of at most {MAX_HEADER_BYTES} bytes")
    try:
        return Header.model_validate_json(bytes(part))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(": ".join(["frame header", *map(str, fault["loc"]), fault["msg"]])) from error
