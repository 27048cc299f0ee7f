"""`FrameStack` is what the reader of a stack, or of stills, returns. The rest checks the shapes of arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rheedd.errors import InputError
from rheedd.frames.limits import check_bytes, check_size
from rheedd.frames.times.timestamps import Timing

Values = NDArray[Any]  # a grey or RGB picture, in whatever type of number the file has
Shape = tuple[int, ...]

MAX_CHANNELS = 4  # RGB and alpha


class DamagedFrame(InputError):
    """One frame of a stack cannot be read, although others may be."""


@dataclass(frozen=True)
class FrameStack:
    """Frames that can be read one at a time, in any order, while their file is open."""

    count: int
    read: Callable[[int], Values]
    timing: Timing = field(default_factory=Timing)
    missing: int = 0  # frames that the header promises beyond `count`
    warning: str | None = None
    frame_numbers: NDArray[np.float64] | None = None  # the camera's own, which skip unsaved frames


def evenly_spaced(total: int, count: int) -> list[int]:
    """Up to `count` numbers from 0 to `total` - 1, starting with 0."""
    return [int(number) for number in np.linspace(0, total - 1, min(count, total)).round()]


def time_axis(shape: Shape) -> int | None:
    """The first axis that is longer than 1, or None if the array is a single picture."""
    long_axes = [axis for axis, length in enumerate(shape) if length != 1]
    if len(long_axes) <= 2 or (len(long_axes) == 3 and shape[long_axes[-1]] <= MAX_CHANNELS):
        return None
    return long_axes[0]


def frames_and_shape(shape: Shape) -> tuple[int, Shape]:
    """How many frames an array holds, and the shape of each."""
    axis = time_axis(shape)
    return (1, shape) if axis is None else (shape[axis], shape[axis + 1 :])


def check_frame(shape: Shape, dtype: np.dtype[Any]) -> None:
    """Refuses a frame that is not a picture or is past a limit, before any pixel is read."""
    if dtype.kind not in "uif":
        raise InputError(f"it holds values of type {dtype}, and pixels must be integers or floats")
    height, width = as_picture(np.broadcast_to(np.uint8(0), shape)).shape[:2]
    check_size(width, height)
    check_bytes(math.prod(shape) * dtype.itemsize, "a frame")


def as_picture(values: Values) -> Values:
    """Rows, columns and perhaps RGB, from an array with its channels first or last. Alpha is dropped."""
    picture = values.squeeze()
    if picture.ndim == 3 and picture.shape[0] <= MAX_CHANNELS:
        picture = np.moveaxis(picture, 0, -1)
    if picture.ndim == 2:
        return picture
    if picture.ndim == 3 and 0 < picture.shape[2] <= MAX_CHANNELS:
        return picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]
    raise InputError(
        f"an array of shape {values.shape} is not a grey or RGB picture; "
        "save frames as (time, rows, columns), with any colours last"
    )
