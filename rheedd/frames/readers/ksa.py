"""Reads kSA 400 files. An `.img` still is a header and its pixels. An `.imm` movie is many such stills.

kSA publishes no description. The time in each header is inferred from real stills, so it is used only where
it rises from frame to frame.
"""

import math
import os
import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from rheedd.errors import InputError
from rheedd.frames.limits import check_length
from rheedd.frames.readers.frame_stack import DamagedFrame, FrameStack, Shape, Values, check_frame
from rheedd.frames.times.timestamps import from_clock

# The signature, width, height, Unix seconds and milliseconds, at bytes 39, 49, 321, 323 and 327.
HEADER = struct.Struct(">39x6s4xH270xHIH")
GREY_HEADER_BYTES = {b"KSA00F": 640, b"KSA00J": 685}
COLOUR_HEADER_BYTES = 655


@dataclass(frozen=True)
class Layout:
    signature: bytes
    header_bytes: int
    shape: Shape
    dtype: str

    @property
    def frame_bytes(self) -> int:
        return self.header_bytes + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def starts(self, header: bytes) -> bool:
        """Whether these bytes are the header of a frame like the first."""
        if len(header) < HEADER.size:
            return False
        signature, width, height, *_ = HEADER.unpack_from(header)
        return (signature, height, width) == (self.signature, *self.shape[:2])


def read_ksa(file: BinaryIO) -> FrameStack:
    size = file.seek(0, os.SEEK_END)
    layout = _layout(file, size)
    count, rest = divmod(size, layout.frame_bytes)
    if not count:
        raise InputError(f"cut short: too few bytes for {layout.shape[1]}×{layout.shape[0]} pixels")
    check_length(count, 0)

    def read(number: int) -> Values:
        content = _read_at(file, number * layout.frame_bytes, layout.frame_bytes)
        if len(content) < layout.frame_bytes or not layout.starts(content):
            raise DamagedFrame(f"frame {number} has no kSA header like the first")
        pixels = np.frombuffer(content, layout.dtype, offset=layout.header_bytes).reshape(layout.shape)
        return pixels[..., ::-1] if pixels.ndim == 3 else pixels  # blue is stored first

    headers = (_read_at(file, number * layout.frame_bytes, HEADER.size) for number in range(count))
    stamps_s = np.array([stamp_s(header) if layout.starts(header) else math.nan for header in headers])
    return FrameStack(count, read, from_clock(stamps_s, "its kSA headers"), missing=int(rest > 0))


def stamp_s(header: bytes) -> float:
    """The Unix time in a header, or NaN."""
    if len(header) < HEADER.size:
        return math.nan
    *_, seconds, milliseconds = HEADER.unpack_from(header)
    return float(seconds + milliseconds / 1000) if seconds and milliseconds < 1000 else math.nan


def _layout(file: BinaryIO, size: int) -> Layout:
    signature, width, height, *_ = HEADER.unpack(_read_at(file, 0, HEADER.size).ljust(HEADER.size, b"\0"))
    # The colour kind's signature is not known, so it is told by where its first frame ends.
    layout = Layout(signature, COLOUR_HEADER_BYTES, (height, width, 3), "<u4")
    colour = size == layout.frame_bytes or layout.starts(_read_at(file, layout.frame_bytes, HEADER.size))
    if not (colour and signature.startswith(b"KSA")):
        if signature not in GREY_HEADER_BYTES:
            raise InputError(
                "not a kSA 400 file of a known kind (KSA00F or KSA00J); export it as TIFF or AVI"
            )
        layout = Layout(signature, GREY_HEADER_BYTES[signature], (height, width), "<u2")
    check_frame(layout.shape, np.dtype(layout.dtype))
    return layout


def _read_at(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)
