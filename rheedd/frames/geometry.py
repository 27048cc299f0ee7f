"""Turns, crops and shrinks one plane of pixels.

Left and right are treated alike: a mirrored frame with a mirrored crop gives exactly the mirrored picture,
which the search for mirror symmetry relies on.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rheedd.view import Crop, Orientation, Preparation

Pixels = NDArray[Any]  # rows, columns, and perhaps colours
Levels = NDArray[np.float32]

MIN_BLOCK = 3  # pixels a side, for each pixel of the picture

# These pictures are so small that OpenCV's threads would cost more than they save.
cv2.setNumThreads(0)


def upright(pixels: Pixels, orientation: Orientation) -> Pixels:
    turned = np.rot90(pixels, -orientation.turn_deg // 90) if orientation.turn_deg else pixels
    return turned[:, ::-1] if orientation.flip else turned


def combined(first: Orientation, second: Orientation) -> Orientation:
    """One orientation that does both, in that order."""
    turn_deg = first.turn_deg + (-second.turn_deg if first.flip else second.turn_deg)
    return Orientation.model_validate({"turn_deg": turn_deg % 360, "flip": first.flip != second.flip})


def cropped(pixels: Pixels, crop: Crop) -> Pixels:
    height, width = pixels.shape[:2]
    return pixels[_span(height, crop.top, crop.bottom), _span(width, crop.left, crop.right)]


def shrink(pixels: Pixels, preparation: Preparation) -> Levels:
    """The upright crop, averaged down to the picture's size, in the pixels' own units."""
    orientation = preparation.orientation
    region = cropped(upright(pixels, orientation), preparation.crop)
    # Back in the order of memory, the region needs no copy; only the small result is really turned.
    region = np.rot90(region[:, ::-1] if orientation.flip else region, orientation.turn_deg // 90)
    width, height = preparation.width, preparation.height
    if orientation.turn_deg % 180:
        width, height = height, width
    return upright(_average(region, width, height), orientation)


def _span(length: int, before: float, after: float) -> slice:
    start, cut = round(length * before), round(length * after)
    if length - start - cut < 2:
        start = cut = min(start, cut, (length - 1) // 2)
    if (length - start - cut) % 2 and length - start - cut > 1:
        # An even length can be halved quickly. The wider margin gives way, whichever side it is on.
        start, cut = start + (before > after), cut + (after > before)
    return slice(start, length - cut)


def _average(region: Pixels, width: int, height: int) -> Levels:
    gain = 1
    # Halving whole numbers is ten times as fast as averaging over fractions of pixels.
    while _can_halve(region.shape[1], width) and _can_halve(region.shape[0], height):
        if region.dtype == np.uint8:
            gain = 256  # room for the fractions of a level that averaging yields
            region = np.left_shift(region, 8, dtype=np.uint16)
        region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    blocks = round(region.shape[1] / width), round(region.shape[0] / height)
    if min(blocks) >= MIN_BLOCK:  # whole blocks average much faster, and so small a stretch hardly blurs
        region = cv2.resize(region.astype(np.float32), (blocks[0] * width, blocks[1] * height))
    size = min(width, region.shape[1]), min(height, region.shape[0])
    levels = cv2.resize(np.asarray(region, np.float32), size, interpolation=cv2.INTER_AREA)
    if size != (width, height):
        levels = cv2.resize(levels, (width, height), interpolation=cv2.INTER_LINEAR)
    return np.asarray(levels / gain, np.float32)


def _can_halve(length: int, target: int) -> bool:
    return length % 2 == 0 and length >= 4 * target
