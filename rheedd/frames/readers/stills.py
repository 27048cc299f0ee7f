"""Reads a single still, or a folder of numbered stills."""

import io
import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from rheedd.errors import InputError
from rheedd.frames import formats
from rheedd.frames.clip import Times
from rheedd.frames.limits import check_bytes, check_length, check_size
from rheedd.frames.readers import ksa
from rheedd.frames.readers.frame_stack import FrameStack, Values
from rheedd.frames.readers.npy import read_npy
from rheedd.frames.readers.numbered_names import frame_numbers, group_series
from rheedd.frames.readers.stack_files import stacks_among
from rheedd.frames.times.from_text import in_order
from rheedd.frames.times.timestamps import Timing, best_timing, from_clock, stamps_agree

KINDS = {
    "PNG": (b"\x89PNG",),
    "JPEG": (b"\xff\xd8\xff",),
    "BMP": (b"BM",),
    "TIFF": formats.TIFF_SIGNATURES,
    "PGM": (b"P2", b"P5"),
    "PPM": (b"P3", b"P6"),
}
_GAP = rb"(?:\s|#[^\r\n]*+)++"
ASCII_HEADER = re.compile(rb"(P[23]" + _GAP + rb"\d+" + _GAP + rb"\d+" + _GAP + rb")(\d{1,10})\b")

# An undecodable still gets our message; OpenCV would print one of its own first.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def is_stills(path: Path) -> bool:
    return path.is_dir() or formats.ending(path.name) in formats.STILL_ENDINGS


def read_stills(path: Path) -> FrameStack:
    """The longest series in a folder, or one still."""
    if not path.is_dir():
        return FrameStack(1, lambda _: read_still(path))
    names, *others = _all_series(path)
    if not names:
        raise InputError(
            "no stills (PNG, TIFF, JPEG, BMP, PGM, .npy or kSA .img) in this folder; "
            "name videos and stacks one by one"
        )
    check_length(len(names), 0)
    names, named = in_order(names, "the stills' names")
    paths, numbers = [path / name for name in names], frame_numbers(names)
    warning = None
    if left_out := sum(map(len, others)):
        warning = f"left out {left_out} of the stills, as not in the series of {names[0]}"
    timing = _reconciled(_in_headers(paths, numbers), named)
    return FrameStack(len(paths), lambda number: read_still(paths[number]), timing, 0, warning, numbers)


def list_stills(folder: Path) -> list[Path]:
    """The folder's longest series, in the order of the times in its names, or else of their numbers."""
    return [folder / name for name in in_order(_all_series(folder)[0], "the stills' names")[0]]


def _all_series(folder: Path) -> list[list[str]]:
    names = {
        path.name
        for path in folder.iterdir()
        if formats.ending(path.name) in formats.STILL_ENDINGS
        if not path.name.startswith(".") and path.is_file()
    }
    return group_series(names - stacks_among(folder, names)) or [[]]


def _in_headers(paths: list[Path], numbers: Times) -> Timing:
    ending = formats.ending(paths[0].name)
    if ending in formats.TIFF_ENDINGS:
        from rheedd.frames.readers.tiff import timing_of_stills  # tifffile is slow to import

        return timing_of_stills(paths, numbers)
    if ending != formats.KSA_STILL_ENDING:
        return Timing()
    stamps_s = []
    for path in paths:
        with path.open("rb") as file:
            stamps_s.append(ksa.stamp_s(file.read(ksa.HEADER.size)))
    return from_clock(np.array(stamps_s), "the stills' kSA headers")


def _reconciled(in_headers: Timing, in_names: Timing) -> Timing:
    """A header's time is nearer to the exposure than a name's, which may be that of saving."""
    if in_headers.stamps_s is None or in_names.stamps_s is None or not (in_headers.exact and in_names.exact):
        return best_timing(in_headers, in_names)
    if stamps_agree(in_headers.stamps_s, in_names.stamps_s):
        return in_headers
    doubt = "the stills' names and headers give different times; those of the headers are assumed to be right"
    return replace(in_headers, exact=False, doubt=doubt)


def read_still(path: Path) -> Values:
    """A grey or RGB array, with the values that the file holds."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("not a regular file")
        check_bytes(path.stat().st_size, "the file")
        pixels = _decode(path.read_bytes(), formats.ending(path.name))
        check_size(pixels.shape[1], pixels.shape[0])
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    return pixels


def _decode(content: bytes, ending: str) -> Values:
    if not content:
        raise InputError("not a picture: the file is empty")
    if ending == formats.KSA_STILL_ENDING:
        return ksa.read_ksa(io.BytesIO(content)).read(0)
    if ending == formats.NPY_ENDING:
        return read_npy(io.BytesIO(content)).read(0)
    if content.startswith(KINDS["TIFF"]):
        from rheedd.frames.readers.tiff import check_tiff_still

        check_tiff_still(io.BytesIO(content))
    if header := ASCII_HEADER.match(content):
        # Some cameras write values above the maximum that they declare, and no line break after the last.
        # OpenCV would clip the first and refuse the second.
        pixels = _by_opencv(b"".join([header[1], b"65535", content[header.end() :], b"\n"]))
        return pixels if int(header[2]) > 255 else pixels.astype(np.int32)  # so that it is scaled to 16 bits
    return _by_opencv(content)


def _by_opencv(content: bytes) -> Values:
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError(_why_unreadable(content))
    return np.ascontiguousarray(pixels[..., 2::-1]) if pixels.ndim == 3 else pixels


def _why_unreadable(content: bytes) -> str:
    kind = next((kind for kind, signatures in KINDS.items() if content.startswith(signatures)), None)
    if kind is None:
        return f"not a picture of a known format: it does not start as {', '.join(KINDS)} files do"
    if header := ASCII_HEADER.match(content):
        if stray := re.search(rb"[^\d\s]\S{0,10}", content[header.end() :]):
            return f"its pixels must be whole numbers from 0 up, but it has {stray[0].decode('latin-1')!r}"
        return "cut short: it has fewer values than its width and height call for"
    return f"not a picture that can be read: this {kind} file is damaged or cut short"
