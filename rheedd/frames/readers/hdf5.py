"""Reads an HDF5 or NeXus file: its largest dataset of frames, or else a series of one-picture datasets.

Only data in the file itself is read. Links are never followed, datasets that are virtual or stored in other
files are never sized or read, and no filter is used that HDF5 would load as a plugin.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from os.path import commonprefix
from typing import Any, BinaryIO

import h5py
import numpy as np

from rheedd.errors import InputError
from rheedd.frames.limits import MAX_FRAMES, MAX_STILL_BYTES, MIN_SIDE, check_length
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
from rheedd.frames.readers.numbered_names import frame_numbers, group_series
from rheedd.frames.times.from_fields import TimeField, is_about_time, times_in_fields
from rheedd.frames.times.from_text import in_order
from rheedd.frames.times.timestamps import Timing, best_timing

SIGNATURE = b"\x89HDF\r\n\x1a\n"
BUILT_IN_FILTERS = frozenset({1, 2, 3, 4, 5, 6, 32000})  # gzip, shuffle, checksum, szip, n-bit, scale, LZF
BLOCK_BYTES = 2**25
MAX_TIME_BYTES = 64  # for one frame's time, as text
FAILURES = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError)  # h5py's, for a bad file


@contextmanager
def open_hdf5(file: BinaryIO) -> Iterator[FrameStack]:
    try:
        root = h5py.File(file, "r")
    except FAILURES as error:
        file.seek(0)
        if file.read(len(SIGNATURE)) != SIGNATURE:
            raise InputError("not an HDF5 file: it does not start with HDF5's signature") from error
        raise InputError(f"a damaged or unfinished HDF5 file: {error}") from error
    with root:
        try:
            frames = _find_frames(root)
        except FAILURES as error:
            raise InputError(f"a damaged HDF5 file: {error}") from error
        yield frames


def _find_frames(root: h5py.File) -> FrameStack:
    shapes, elsewhere = _datasets(root)
    pictures = [name for name, shape in shapes.items() if _holds_pictures(shape)]
    stacks = [name for name in pictures if time_axis(shapes[name]) is not None]
    series = group_series(name for name in pictures if time_axis(shapes[name]) is None)
    stacks.sort(key=lambda name: -math.prod(shapes[name]))
    if stacks and (not series or frames_and_shape(shapes[stacks[0]])[0] >= len(series[0])):
        return _with_unread(_stack(root, stacks, shapes), stacks[0], stacks[1:] + elsewhere)
    if elsewhere and (not series or len(series[0]) == 1):
        raise InputError(
            f"`{elsewhere[0]}` refers to data elsewhere (an external link, external storage or a virtual "
            "dataset), which rheedd never follows; name the file that holds the frames"
        )
    if not series:
        raise InputError(
            "no dataset in it holds frames, as (time, rows, columns) or as numbered pictures; "
            f"one with a side under {MIN_SIDE} is too small"
        )
    return _with_unread(_series(root, series[0], shapes), series[0][0], stacks + elsewhere)


def _with_unread(frames: FrameStack, read: str, unread: list[str]) -> FrameStack:
    """Adds a warning if the file has other datasets that the user may have meant."""
    if not unread:
        return frames
    return replace(frames, warning=f"its frames were taken from `{read}`, not `{unread[0]}`")


def _datasets(root: h5py.File) -> tuple[dict[str, Shape], list[str]]:
    """The shape of each dataset that lies in this file, and the names of those that do not."""
    shapes: dict[str, Shape] = {}
    elsewhere: list[str] = []

    def note_object(name: str | bytes, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and isinstance(name, str):
            # Asking a virtual dataset for its shape may open its sources.
            if item.is_virtual or item.external:
                elsewhere.append(name)
            else:
                shapes[name] = item.shape or ()
            check_length(len(shapes) - MAX_FRAMES // 10, 0)  # leaves room for datasets that are no frames

    def note_link(name: bytes, link: Any) -> None:
        if link.type == h5py.h5l.TYPE_EXTERNAL:
            elsewhere.append(name.decode(errors="replace"))

    root.visititems(note_object)  # by hard links only
    root.id.links.visit(note_link, info=True)
    return shapes, elsewhere


def _holds_pictures(shape: Shape) -> bool:
    return sum(length >= MIN_SIDE for length in frames_and_shape(shape)[1]) >= 2


def _stack(root: h5py.File, stacks: list[str], shapes: dict[str, Shape]) -> FrameStack:
    name, *others = stacks
    dataset, axis = root[name], time_axis(shapes[name]) or 0
    count, shape = frames_and_shape(shapes[name])
    check_frame(shape, dataset.dtype)
    check_length(count, 0)
    _check_storage(dataset)
    # A chunk is decompressed whole, so the frames that share chunks are read together.
    fitting = BLOCK_BYTES // (math.prod(shape) * dataset.dtype.itemsize)
    depth = max(min(dataset.chunks[axis] if dataset.chunks else 1, fitting), 1)

    @lru_cache(maxsize=1)
    def block(number: int) -> Values:
        return _read(dataset, (*[0] * axis, slice(number * depth, (number + 1) * depth)))

    def read(number: int) -> Values:
        return as_picture(block(number // depth)[number % depth])

    return FrameStack(count, read, _timing(root, name, count, shapes, others))


def _series(root: h5py.File, names: list[str], shapes: dict[str, Shape]) -> FrameStack:
    names, named = in_order(names, "the datasets' names")

    def read(number: int) -> Values:
        dataset = root[names[number]]
        check_frame(dataset.shape, dataset.dtype)
        _check_storage(dataset)
        return as_picture(_read(dataset, ()))

    own = [
        TimeField(key, np.array([_plain(root[name].attrs.get(key, math.nan)) for name in names]))
        for key in filter(is_about_time, map(str, root[names[0]].attrs))
    ]
    timing = best_timing(
        times_in_fields(own, len(names)), named, _timing(root, names[0], len(names), shapes, [])
    )
    return FrameStack(len(names), read, timing, frame_numbers=frame_numbers(names))


def _read(dataset: h5py.Dataset, where: tuple[int | slice, ...]) -> Values:
    try:
        return np.asarray(dataset[where])
    except FAILURES as error:
        raise DamagedFrame(f"part of `{dataset.name}` cannot be read: {error}") from error


def _check_storage(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for number in range(settings.get_nfilters()):
        code, *_, title = settings.get_filter(number)
        if code not in BUILT_IN_FILTERS:
            plugin = title.decode(errors="replace").partition(";")[0] or f"number {code}"
            raise InputError(f"`{dataset.name}` needs a compression plugin ({plugin}); save it with gzip")
    if settings.get_nfilters() and math.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_STILL_BYTES:
        raise InputError(
            f"`{dataset.name}` is compressed in chunks past the limit of {MAX_STILL_BYTES // 2**20} MB; "
            "save it with one frame to a chunk"
        )


def _timing(root: h5py.File, stack: str, count: int, shapes: dict[str, Shape], others: list[str]) -> Timing:
    """The nearest times win: the stack's own attributes first, then the fields of each group above it."""
    timings = [times_in_fields(_attributes(root[stack]), count)]
    # A field that is nearer to another stack belongs to that one.
    unused = [
        name
        for name, shape in shapes.items()
        if is_about_time(name) and math.prod(shape) in (1, count)
        if all(_shared_groups(name, other) <= _shared_groups(name, stack) for other in others)
    ]
    groups = stack.split("/")[:-1]
    for depth in range(len(groups), -1, -1):
        near = [root[name] for name in unused if _shared_groups(name, stack) == depth]
        fields = [_field(dataset) for dataset in near if dataset.dtype.itemsize <= MAX_TIME_BYTES]
        timings.append(times_in_fields(fields + _attributes(root["/" + "/".join(groups[:depth])]), count))
    return best_timing(*timings)


def _shared_groups(name: str, other: str) -> int:
    return commonprefix([name, other]).count("/")  # noqa: RUF071 (these are no paths of files)


def _attributes(item: Any) -> list[TimeField]:
    return [TimeField(key, _plain(item.attrs[key])) for key in item.attrs if is_about_time(str(key))]


def _field(dataset: h5py.Dataset) -> TimeField:
    _check_storage(dataset)
    unit = dataset.attrs.get("units", dataset.attrs.get("unit"))
    return TimeField(dataset.name, _plain(dataset[()]), None if unit is None else str(_plain(unit)))


def _plain(value: Any) -> Values:
    """As an array of numbers or of text, without axes of length 1."""
    values = np.asarray(value).squeeze()
    if values.dtype.kind not in "SO":
        return values
    texts = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values.flat]
    return np.array(texts).reshape(values.shape)
