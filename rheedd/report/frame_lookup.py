"""Reads single frames of a recording again, at their full size."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from rheedd.frames.prepare import Frame
from rheedd.frames.readers.frame_stack import DamagedFrame
from rheedd.frames.readers.stack_recording import StackRecording
from rheedd.frames.readers.video import VideoFile
from rheedd.frames.recording import open_recording

SAME_FRAME_S = 0.002


def look_up(path: Path, frames: Sequence[tuple[int, float]]) -> list[Frame | None]:
    """Takes each frame's number and time. A frame is None if the file's timestamps do not lead to it."""
    with open_recording(path, fps=math.inf) as recording:  # frames without times are found by number
        if isinstance(recording, StackRecording):
            return [_numbered(recording, number) for number, _ in frames]
        if not recording.seekable:
            wanted = {number for number, _ in frames}
            decoded = enumerate(islice(recording, max(wanted, default=0) + 1))
            found = {number: frame for number, (_, frame) in decoded if number in wanted}
            return [found.get(number) for number, _ in frames]
        first_s, first = next(iter(recording), (np.nan, None))
        return [_frame_at(recording, first_s + time_s) if number else first for number, time_s in frames]


def _numbered(recording: StackRecording, number: int) -> Frame | None:
    with suppress(DamagedFrame):
        return recording.frame(number) if number < recording.declared_frames else None
    return None


def _frame_at(video: VideoFile, stamp_s: float) -> Frame | None:
    if np.isnan(stamp_s):
        return None
    video.seek(stamp_s)
    for own_s, frame in video:
        if own_s > stamp_s - SAME_FRAME_S:
            return frame if own_s < stamp_s + SAME_FRAME_S else None
    return None
