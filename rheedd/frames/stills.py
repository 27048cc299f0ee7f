"""A folder of numbered stills, read as a recording. kSA 400 `.img` files are stills too."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rheedd.errors import InputError
from rheedd.frames.geometry import Pixels
from rheedd.frames.limits import MAX_STILL_BYTES, STILL_ENDINGS, check_length, check_size

KSA_SIGNATURE = slice(39, 45)
KSA_HEADER_BYTES = {b"KSA00F": 640, b"KSA00J": 685}
KSA_WIDTH_AT, KSA_HEIGHT_AT = 49, 321

# An undecodable still gets our message; OpenCV would print one of its own first.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Stills:
    """The frames of a folder, or of a single still. They have no times."""

    declared_s = 0.0

    def __init__(self, path: Path) -> None:
        self.paths = list_stills(path) if path.is_dir() else [path]
        if not self.paths:
            raise InputError(
                "no stills (PNG, TIFF, JPEG, BMP or kSA .img) in this folder; name videos one by one"
            )
        self.declared_frames = len(self.paths)
        self.damaged = 0
        check_length(self.declared_frames, 0)

    def __iter__(self) -> Iterator[tuple[float, Pixels]]:
        for path in self.paths:
            yield float("nan"), read_still(path)


def is_stills(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in STILL_ENDINGS


def list_stills(folder: Path) -> list[Path]:
    """The folder's longest series, in the order of its numbers: `frame2` before `frame10`.

    A series is the files whose names differ only in their numbers, so a `background.png` is no part of it.
    """
    series: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in STILL_ENDINGS and not path.name.startswith(".") and path.is_file():
            series.setdefault(re.sub(r"\d+", "#", path.name.lower()), []).append(path)
    longest = max(series.values(), key=len, default=[])
    return sorted(longest, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])


def read_still(path: Path) -> Pixels:
    """Grey or RGB, in 8 or 16 bits."""
    try:
        if path.stat().st_size > MAX_STILL_BYTES:
            raise InputError(f"larger than the limit of {MAX_STILL_BYTES // 2**20} MB")
        content = path.read_bytes()
        pixels = _decode_ksa(content) if path.suffix.lower() == ".img" else _decode(content)
        check_size(pixels.shape[1], pixels.shape[0])
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    return pixels


def _decode(content: bytes) -> Pixels:
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("not a picture that can be read; it may be cut short")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"its pixels are {pixels.dtype}; save stills with 8 or 16 bits, unsigned")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels


def _decode_ksa(content: bytes) -> Pixels:
    header_bytes = KSA_HEADER_BYTES.get(content[KSA_SIGNATURE])
    if header_bytes is None or len(content) < header_bytes:
        raise InputError("not a kSA 400 image of a known kind (KSA00F or KSA00J); export it as TIFF or PNG")
    width, height = (struct.unpack_from(">H", content, at)[0] for at in (KSA_WIDTH_AT, KSA_HEIGHT_AT))
    if len(content) < header_bytes + 2 * width * height:
        raise InputError(f"cut short: too few bytes for {width}×{height} pixels")
    return (
        np.frombuffer(content, "<u2", width * height, header_bytes).reshape(height, width).astype(np.uint16)
    )
