"""Reads a TIFF's frame count and times, from its tags or from ImageJ's, OME's or tifffile's description."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage

from rheedd.frames.times.from_fields import TimeField, is_about_time, times_in_fields
from rheedd.frames.times.from_text import MAX_TEXT, times_in
from rheedd.frames.times.timestamps import SECONDS_PER_UNIT, Timing, best_timing, from_clock, from_interval

MIXED = "its pages mix {}, so they are not one run of frames; save one channel over time"


@dataclass(frozen=True)
class TiffMetadata:
    packed: int = 0  # the frames that it declares, which lie end to end if there is only one page
    stamps_s: Sequence[float] = ()
    interval_s: float = 0.0
    playback_fps: float = 0.0
    labels: Sequence[str] = ()
    fields: Sequence[TimeField] = ()
    doubt: str | None = None  # about its times
    warning: str | None = None
    refusal: str | None = None

    def timing(self, count: int, tagged: Timing) -> Timing:
        """The times of the first `count` frames. A time for each frame is preferred to a stated interval."""
        frame_numbers, timings = np.arange(count, dtype=np.float64), [tagged]
        if len(self.stamps_s) >= count:
            timings.insert(0, from_clock(np.array(self.stamps_s[:count]), "its OME metadata"))
        if len(self.labels) >= count:
            timings.append(times_in(self.labels[:count], "its slice labels"))
        timings += [from_interval(self.interval_s, frame_numbers), times_in_fields(self.fields, count)]
        if 0 < self.playback_fps < math.inf:
            doubt = (
                f"it states only a playback speed, so the frame rate is assumed to be {self.playback_fps:g}"
            )
            timings.append(Timing(frame_numbers / self.playback_fps, doubt=f"{doubt} a second"))
        return best_timing(*timings, Timing(doubt=self.doubt))


def read_metadata(tiff: TiffFile) -> TiffMetadata:
    """Metadata that is damaged counts as none, since the pages may be sound."""
    try:
        if tiff.is_ome:
            return _ome(tiff.pages.first.description)
        if tiff.is_imagej:
            return _imagej(tiff.imagej_metadata or {})
        if tiff.pages.first.description.startswith("{"):
            return _json(json.loads(tiff.pages.first.description), tiff.pages.first)
    except (ValueError, TypeError, RecursionError, ElementTree.ParseError) as error:
        return TiffMetadata(doubt=f"its description cannot be read ({error})")
    return TiffMetadata()


def time_tags(page: TiffPage | None) -> list[str]:
    """Each text that may hold this page's time, best first. Empty where the page lacks that tag."""
    if page is None:
        return ["", "", "", ""]
    exif, manager = (page.tags.valueof(name) for name in ("ExifTag", "MicroManagerMetadata"))
    exif, manager = (value if isinstance(value, dict) else {} for value in (exif, manager))
    taken = f"{exif.get('DateTimeOriginal', '')}.{exif.get('SubsecTimeOriginal', '')}"
    saved = f"{page.tags.valueof('DateTime', '')}.{exif.get('SubsecTime', '')}"
    elapsed = f"{manager['ElapsedTime-ms']} ms" if "ElapsedTime-ms" in manager else ""
    return [
        elapsed,
        taken.strip("."),
        page.description if len(page.description) <= MAX_TEXT else "",
        saved.strip("."),
    ]


def times_in_tags(tags_of: Callable[[int], list[str]], count: int) -> Timing:
    """Reads every frame's tags only if one of them differs between the first frame and the last."""
    ends = zip(tags_of(0), tags_of(count - 1), strict=True)
    changing = [kind for kind, (first, last) in enumerate(ends) if first and last and first != last]
    tags = [tags_of(number) for number in range(count if changing else 0)]
    return best_timing(
        Timing(), *(times_in([own[kind] for own in tags], "the TIFF tags") for kind in changing)
    )


def _imagej(metadata: dict[str, Any]) -> TiffMetadata:
    """ImageJ often calls frames slices, so any one axis counts as time."""
    axes = [
        f"{metadata[axis]} {axis}" for axis in ("channels", "slices", "frames") if metadata.get(axis, 1) > 1
    ]
    unit, labels = str(metadata.get("tunit", "s")).replace("\\u00B5", "µ"), metadata.get("Labels")
    return TiffMetadata(
        packed=int(metadata.get("images", 0)),
        interval_s=float(metadata.get("finterval", 0)) * SECONDS_PER_UNIT.get(unit, 0),
        playback_fps=float(metadata.get("fps", 0)),
        labels=[str(label) for label in labels] if isinstance(labels, list) else (),
        doubt=None if unit in SECONDS_PER_UNIT else f"its frame interval has the unknown unit `{unit}`",
        refusal=MIXED.format(" and ".join(axes)) if len(axes) > 1 else None,
    )


def _ome(xml: str) -> TiffMetadata:
    if "<!DOCTYPE" in xml:
        raise ValueError("OME-XML may not declare entities")
    root = ElementTree.fromstring(xml)
    images = root.findall("{*}Image/{*}Pixels")
    elsewhere = root.find("{*}BinaryOnly") is not None or any(
        reference.text != root.get("UUID") for reference in root.iterfind(".//{*}TiffData/{*}UUID")
    )
    warning = "its OME metadata names other files, which are never opened" if elsewhere else None
    if not images:
        return TiffMetadata(warning=warning)
    sizes = {
        "channels": len(images[0].findall("{*}Channel")),
        "slices": int(images[0].get("SizeZ", 1)),
        "frames": int(images[0].get("SizeT", 1)),
        "images": len(images),
    }
    axes = [f"{size} {axis}" for axis, size in sizes.items() if size > 1]
    planes = [
        plane
        for image in images
        for plane in sorted(image.iterfind("{*}Plane"), key=lambda plane: int(plane.get("TheT", 0)))
    ]
    return TiffMetadata(
        stamps_s=() if elsewhere else [_ome_seconds(plane, "DeltaT") for plane in planes],
        interval_s=_ome_seconds(images[0], "TimeIncrement"),
        warning=warning,
        refusal=MIXED.format(" and ".join(axes)) if len(axes) > 1 else None,
    )


def _ome_seconds(element: ElementTree.Element, key: str) -> float:
    return float(element.get(key, "nan")) * SECONDS_PER_UNIT.get(element.get(f"{key}Unit", "s"), math.nan)


def _json(metadata: dict[str, Any], first: TiffPage) -> TiffMetadata:
    """What `tifffile.imwrite` stores: the array's shape, and whatever the lab added."""
    shape = [int(length) for length in metadata.get("shape", [0])]
    axes = [length for length in shape if length > 1][: -len(first.shape)]
    refusal = MIXED.format(f"axes of lengths {axes}") if len(axes) > 1 else None
    fields = [TimeField(key, np.array(value)) for key, value in metadata.items() if is_about_time(key)]
    return TiffMetadata(packed=math.prod(shape) // max(first.size, 1), fields=fields, refusal=refusal)
