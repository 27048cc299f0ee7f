"""Reads `.npy` files. Only the header is parsed and only numbers are read, so no pickle is ever loaded."""

import math
import os
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from rheedd.errors import InputError
from rheedd.frames.limits import MAX_STILL_BYTES, check_length
from rheedd.frames.readers.frame_stack import (
    DamagedFrame,
    FrameStack,
    Shape,
    Values,
    as_picture,
    check_frame,
    frames_and_shape,
    time_axis,
)


def is_npy_stack(file: BinaryIO) -> bool:
    return time_axis(_header(file)[0]) is not None


def read_npy(file: BinaryIO) -> FrameStack:
    shape, fortran_order, dtype = _header(file)
    count, frame_shape = frames_and_shape(shape)
    check_frame(frame_shape, dtype)
    check_length(count, 0)
    if not fortran_order:
        return packed_frames(file, file.tell(), count, frame_shape, dtype)
    # In this order every frame is spread over the whole file.
    if (length := math.prod(shape) * dtype.itemsize) > MAX_STILL_BYTES:
        raise InputError(
            "in Fortran order it cannot be read frame by frame, so the limit is "
            f"{MAX_STILL_BYTES // 2**20} MB; save numpy.ascontiguousarray(frames)"
        )
    if len(content := file.read(length)) < length:
        raise InputError(f"cut short: too few bytes for an array of shape {shape}")
    whole = np.frombuffer(content, dtype).reshape(shape, order="F").reshape(count, *frame_shape)
    return FrameStack(count, lambda number: as_picture(whole[number]))


def packed_frames(file: BinaryIO, start: int, count: int, shape: Shape, dtype: np.dtype[Any]) -> FrameStack:
    """Uncompressed frames that lie end to end from byte `start`: as many of `count` as the file holds."""
    length = math.prod(shape) * dtype.itemsize
    present = min(count, max(file.seek(0, os.SEEK_END) - start, 0) // length)

    def read(number: int) -> Values:
        file.seek(start + number * length)
        if len(content := file.read(length)) < length:
            raise DamagedFrame(f"the file ends within frame {number}")
        return as_picture(np.frombuffer(content, dtype).reshape(shape))

    return FrameStack(present, read, missing=count - present)


def _header(file: BinaryIO) -> tuple[Shape, bool, np.dtype[Any]]:
    """Leaves the file at its first value."""
    try:
        old = npy_format.read_magic(file) == (1, 0)
        header = (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError("not a NumPy array file: it does not start with a valid .npy header") from error
    shape, fortran_order, dtype = header
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
        raise InputError(f"its header is damaged: no array has the shape {shape}")
    return shape, fortran_order, dtype
