"""Tells a stack from a still, and picks its reader. A stack is a file of many frames that is not a video.

tifffile and h5py are imported only when a file needs them, so that commands start quickly.
"""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from rheedd.errors import InputError
from rheedd.frames import formats
from rheedd.frames.readers.frame_stack import FrameStack
from rheedd.frames.readers.ksa import read_ksa
from rheedd.frames.readers.npy import is_npy_stack, read_npy
from rheedd.frames.readers.numbered_names import group_series

MAX_HEADER_BYTES = 2**24
LONG_SERIES = 10
REMEMBERED_HEADERS = 20_000


class HeaderReader(io.BufferedReader):
    """Refuses long reads, because the daemon itself reads headers, and a damaged one may claim any size."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= MAX_HEADER_BYTES:
            raise HeaderTooLong
        return super().read(size)


class HeaderTooLong(InputError):
    """No still has so long a header."""


@contextmanager
def open_file(path: Path) -> Iterator[io.BufferedReader]:
    """Raises InputError with the cause. The caller adds the file's name."""
    if path.exists() and not path.is_file():
        raise InputError("not a regular file")  # opening a pipe would wait for ever
    with path.open("rb") as file:
        if not file.peek(1):
            raise InputError("the file is empty")
        yield file


@contextmanager
def open_stack(path: Path) -> Iterator[FrameStack]:
    ending = formats.ending(path.name)
    with open_file(path) as file:
        if ending in formats.HDF5_ENDINGS:
            from rheedd.frames.readers.hdf5 import open_hdf5

            with open_hdf5(file) as stack:
                yield stack
        elif ending in formats.TIFF_ENDINGS:
            from rheedd.frames.readers.tiff import read_tiff

            yield read_tiff(file)
        else:
            yield read_npy(file) if ending == formats.NPY_ENDING else read_ksa(file)


def is_stack(path: Path) -> bool:
    """A TIFF or `.npy` file whose header cannot be read counts as a still."""
    ending = formats.ending(path.name)
    if ending not in formats.STILL_OR_STACK_ENDINGS:
        return ending in formats.HDF5_ENDINGS or ending == formats.KSA_MOVIE_ENDING
    return _holds_many(path) is True


def stacks_among(folder: Path, names: Iterable[str]) -> set[str]:
    """Those of a folder's TIFF and `.npy` files that are stacks.

    If the largest file of a long series is a still, so are the others. So only one header is read for it.
    """
    stacks: set[str] = set()
    for series in group_series(
        name for name in names if formats.ending(name) in formats.STILL_OR_STACK_ENDINGS
    ):
        sizes = dict.fromkeys(series, 0)
        for name in series:
            with suppress(OSError):
                sizes[name] = os.stat(f"{folder}/{name}").st_size  # noqa: PTH116 (pathlib triples the cost)
        if len(series) < LONG_SERIES or _holds_many(folder / max(series, key=sizes.__getitem__)) is not False:
            stacks.update(name for name in series if is_stack(folder / name))
    return stacks


def _holds_many(path: Path) -> bool | None:
    """Whether the file is a stack, or None if its header cannot be read."""
    with suppress(OSError):
        if path.is_file():
            state = path.stat()
            return _from_header(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return None


@lru_cache(maxsize=REMEMBERED_HEADERS)
def _from_header(path: Path, *_state: int) -> bool | None:
    """The file's size and times are arguments so that a changed file is read again."""
    try:
        with HeaderReader(io.FileIO(str(path))) as file:
            if formats.ending(path.name) == formats.NPY_ENDING:
                return is_npy_stack(file)
            from rheedd.frames.readers.tiff import is_tiff_stack

            return is_tiff_stack(file)
    except HeaderTooLong:
        return True
    except InputError:
        return None
