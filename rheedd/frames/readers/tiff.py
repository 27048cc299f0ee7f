"""Reads a TIFF with many frames: plain pages, BigTIFF, or an ImageJ or OME stack.

tifffile is given the open file and is asked only for its pages. It is never asked for a series, which is
where it would open the other files that an OME-TIFF can name.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from rheedd.errors import InputError
from rheedd.frames.clip import Times
from rheedd.frames.formats import TIFF_SIGNATURES
from rheedd.frames.limits import MAX_FRAMES, check_bytes, check_length, check_size
from rheedd.frames.readers.frame_stack import DamagedFrame, FrameStack, Values, as_picture, check_frame
from rheedd.frames.readers.npy import packed_frames
from rheedd.frames.readers.tiff_metadata import TiffMetadata, read_metadata, time_tags, times_in_tags
from rheedd.frames.times.timestamps import Timing, best_timing, from_interval

# A damaged file gets our message; tifffile would print several of its own first.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@contextmanager
def parsed(file: BinaryIO) -> Iterator[TiffFile]:
    """tifffile raises all kinds of exception for a damaged file. Within the block they become InputError."""
    file.seek(0)
    if file.read(4) not in TIFF_SIGNATURES:
        raise InputError("not a TIFF file: it does not start with TIFF's signature")
    file.seek(0)
    try:
        # These three kinds would have all their pages loaded at once.
        yield TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"a damaged or unfinished TIFF file: {error}") from error


def is_tiff_stack(file: BinaryIO) -> bool:
    """Only the first pages are read. A still may have a thumbnail as its second page."""
    with parsed(file) as tiff:
        first = tiff.pages.first
        if any(_is_like(_page(tiff, number), first) for number in (1, 2)):
            return True
        # ImageJ gives a stack above 4 GB only one page, and so does cutting off the end of a smaller one.
        return tiff.filehandle.size >= 2 * first.nbytes and (
            read_metadata(tiff).packed > 1 or _is_cut_off(tiff)
        )


def read_tiff(file: BinaryIO) -> FrameStack:
    with parsed(file) as tiff:
        first, metadata = tiff.pages.first, read_metadata(tiff)
        _check(first)
        if metadata.refusal:
            raise InputError(metadata.refusal)
        check_length(max(metadata.packed, _count_pages(tiff)), 0)
        if len(tiff.pages) == 1 < metadata.packed and first.is_final and first.dtype:
            dtype = first.dtype.newbyteorder(tiff.byteorder)
            stack = packed_frames(file, first.dataoffsets[0], metadata.packed, first.shape, dtype)
            return replace(stack, timing=metadata.timing(stack.count, Timing()))
        return _pages(tiff, metadata)


def check_tiff_still(file: BinaryIO) -> None:
    """Refuses a still that is past the limit of size, before it is decompressed."""
    with parsed(file) as tiff:
        check_size(tiff.pages.first.imagewidth, tiff.pages.first.imagelength)


def timing_of_stills(paths: Sequence[Path], frame_numbers: Times) -> Timing:
    """The times in the tags of a series of TIFF stills, or else the interval that the first one states."""

    def tags(number: int) -> list[str]:
        with suppress(InputError), paths[number].open("rb") as file, parsed(file) as tiff:
            own_s = read_metadata(tiff).stamps_s
            return [f"{own_s[0]:.6f} s" if len(own_s) == 1 else "", *time_tags(tiff.pages.first)]
        return ["", *time_tags(None)]  # reading its pixels will say what is wrong

    stated = Timing()
    with suppress(InputError), paths[0].open("rb") as file, parsed(file) as tiff:
        stated = from_interval(read_metadata(tiff).interval_s, frame_numbers)
    return best_timing(times_in_tags(tags, len(paths)), stated)


def _pages(tiff: TiffFile, metadata: TiffMetadata) -> FrameStack:
    first = tiff.pages.first
    numbers: Sequence[int] = range(len(tiff.pages))
    if not all(_is_like(_page(tiff, number), first) for number in (*numbers[1:2], numbers[-1])):
        numbers = [number for number in numbers if not number or _is_like(_page(tiff, number), first)]

    def read(number: int) -> Values:
        try:
            page = cast(TiffPage, tiff.pages[numbers[number]])
            _check(page)
            return _picture(page, by_palette=not tiff.is_imagej)
        except Exception as error:  # each codec has exceptions of its own
            raise DamagedFrame(f"frame {number} cannot be decoded: {error}") from error

    labelled = times_in_tags(lambda number: time_tags(_page(tiff, numbers[number])), len(numbers))
    timing = metadata.timing(len(numbers), labelled)
    missing = max(metadata.packed - len(numbers), int(_is_cut_off(tiff)))
    warning = metadata.warning
    if left_out := len(tiff.pages) - len(numbers):
        warning = f"left out {left_out} of its pages, as they are not of the first one's size"
    return FrameStack(len(numbers), read, timing, missing, warning)


def _picture(page: TiffPage, *, by_palette: bool) -> Values:
    """ImageJ's palette is only for show: its pixels are the brightness."""
    values = page.asarray(maxworkers=1)
    if page.photometric == PHOTOMETRIC.PALETTE and by_palette and page.colormap is not None:
        return as_picture(page.colormap[:, values])
    if page.photometric == PHOTOMETRIC.MINISWHITE and by_palette and values.dtype.kind == "u":
        return as_picture(2**page.bitspersample - 1 - values)
    return as_picture(values)


def _check(page: TiffPage) -> None:
    if page.dtype is None:
        raise InputError(f"its pixels, of {page.bitspersample} bits, are of an unknown type")
    check_frame(page.shape, page.dtype)
    tile_bytes = np.prod(page.chunks, dtype=float) * page.dtype.itemsize
    check_bytes(max(tile_bytes, sum(page.databytecounts)), "a frame")


def _count_pages(tiff: TiffFile) -> int:
    """Stops just past the limit, since a damaged chain of pages may run in a circle."""
    try:
        tiff.pages[MAX_FRAMES]
    except IndexError:
        return len(tiff.pages)
    return MAX_FRAMES + 1


def _page(tiff: TiffFile, number: int) -> TiffPage | None:
    """None past the end, or if its tags are damaged."""
    try:
        return cast(TiffPage, tiff.pages[number])
    except Exception:
        return None


def _is_like(page: TiffPage | None, first: TiffPage) -> bool:
    return page is not None and page.shape == first.shape and not page.is_mask


def _is_cut_off(tiff: TiffFile) -> bool:
    """Whether the last page points to a further one that is not there."""
    if _count_pages(tiff) > MAX_FRAMES:
        return False
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
