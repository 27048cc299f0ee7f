"""Writes H.264 video with each frame's own time."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rheedd.defaults import DEFAULT_FPS
from rheedd.errors import InputError
from rheedd.files import replacing
from rheedd.frames.geometry import Pixels

TICK_S = Fraction(1, 90_000)
CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}  # AVI cannot hold a time for each frame
# Without these, the same frames give other bytes on another machine, and on some processors every time.
REPEATABLE = {"x264-params": "cpu-independent=1:threads=2"}


def write_video(path: Path, frames: Iterable[tuple[float, Pixels]], crf: int = 23) -> None:
    """Frames are (seconds, uint8 grey or RGB), of one size. The file appears only when it is whole."""
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(CONTAINERS)}")
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise InputError(f"{path}: no frames to write")
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        av.open(file, "w", format=CONTAINERS[path.suffix.lower()]) as container,
    ):
        options = {"crf": str(crf), "preset": "veryfast", **REPEATABLE}
        stream = container.add_stream("libx264", rate=round(DEFAULT_FPS), options=options)
        stream.height, stream.width = first[1].shape[:2]
        # The usual format shares colour between pairs of pixels, and so needs even sides.
        stream.pix_fmt = "yuv444p" if stream.width % 2 or stream.height % 2 else "yuv420p"
        stream.time_base = stream.codec_context.time_base = TICK_S
        reformatter, tick = VideoReformatter(), -1
        for time_s, pixels in chain([first], frames):
            tick = max(tick + 1, round((time_s - first[0]) / TICK_S))
            source = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(pixels), "gray" if pixels.ndim == 2 else "rgb24"
            )
            frame = reformatter.reformat(
                source, format=stream.pix_fmt, src_color_range="JPEG", dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = tick, TICK_S
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
