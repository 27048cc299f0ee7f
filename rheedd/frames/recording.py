"""Reads any recording into a Clip: a video, a stack or a folder of stills.

Frames are shrunk as they are decoded, and fast or long recordings are thinned evenly, so memory is bounded
whatever the file. A damaged file yields what can be read, with a warning that says so.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from rheedd.defaults import DEFAULT_FPS
from rheedd.errors import InputError
from rheedd.frames.clip import FULL_SCALE, Clip, Pictures, Times
from rheedd.frames.geometry import Pixels, combined, upright
from rheedd.frames.limits import check_length, check_size
from rheedd.frames.prepare import Frame, as_array, bits, prepare, size, usable
from rheedd.frames.readers.stack_files import is_stack, open_stack
from rheedd.frames.readers.stack_recording import StackRecording
from rheedd.frames.readers.stills import is_stills, read_stills
from rheedd.frames.readers.video import VideoFile, open_video, stored_orientation
from rheedd.frames.times.timestamps import assumed_rate, repair, stamps_rise
from rheedd.text import encodable
from rheedd.view import Preparation

MAX_STACK_BYTES = 220 * 2**20  # 11 minutes of default pictures at 18 a second
MIN_GAP_S = 1 / 35  # keeps all of 30 frames a second, and one in four of 120
SHORT_FRAMES = 300  # a recording this short keeps all its frames, however fast they come
MISSING_END_S = 0.5
PROGRESS_EVERY = 8
MIN_SENSOR_BITS = 10

Recording = VideoFile | StackRecording


def read_clip(
    path: Path,
    preparation: Preparation,
    *,
    fps: float = DEFAULT_FPS,
    progress: Callable[[float], None] | None = None,
    until_s: float = math.inf,
) -> Clip:
    """`fps` serves where the file has no times. `progress` is told the fraction done, every few frames."""
    with open_recording(path, fps) as recording:
        reader = _Reader(recording, preparation, fps)
        if isinstance(recording, VideoFile):
            recording.speed_up(exact=preparation.method == "paper")
        for stamp_s, frame in recording:
            reader.add(stamp_s, frame)
            if progress and len(reader.stamps_s) % PROGRESS_EVERY == 0:
                progress(reader.fraction_done())
            if reader.elapsed_s() > until_s:
                return reader.finish(to_the_end=False)
        clip = reader.finish(to_the_end=True)
    if progress:
        progress(1.0)
    return clip


@contextmanager
def open_recording(path: Path, fps: float = DEFAULT_FPS) -> Iterator[Recording]:
    """Any failure to read the file, inside the block too, becomes an InputError that names the file."""
    try:
        if not path.is_dir() and is_stack(path):
            with open_stack(path) as stack:
                yield StackRecording(stack, fps)
        elif is_stills(path):
            yield StackRecording(read_stills(path), fps)
        else:
            with open_video(path) as video:
                yield video
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path.name}: ')}") from error
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def as_shown(preparation: Preparation, first: Frame) -> Preparation:
    """The preparation for a recording's frames: its own rotation metadata applies before the user's."""
    if not isinstance(first, av.VideoFrame):
        return preparation
    orientation = combined(stored_orientation(first), preparation.orientation)
    return preparation.model_copy(update={"orientation": orientation})


def as_played(frame: Frame) -> Pixels:
    """The frame's pixels, turned as a player would turn them."""
    pixels = as_array(frame)
    return upright(pixels, stored_orientation(frame)) if isinstance(frame, av.VideoFrame) else pixels


def shown_size(frame: Frame) -> tuple[int, int]:
    """The frame's width and height as a player shows it."""
    width, height = size(frame)
    sideways = isinstance(frame, av.VideoFrame) and stored_orientation(frame).turn_deg % 180
    return (height, width) if sideways else (width, height)


class _PictureBuffer:
    """Holds pictures in one block of memory. When it is full, it drops every second one."""

    def __init__(self, preparation: Preparation) -> None:
        shape = preparation.height, preparation.width
        capacity = MAX_STACK_BYTES // (2 * math.prod(shape)) // 2 * 2
        self._pictures = np.empty((capacity, *shape), np.uint16)  # takes memory only as it is written
        self.numbers: list[int] = []
        self.stride = 1

    def add(self, number: int, picture: Pictures) -> None:
        if len(self.numbers) == len(self._pictures):
            self.numbers = self.numbers[::2]
            for place in range(len(self.numbers)):
                self._pictures[place] = self._pictures[2 * place]
            self.stride *= 2
        self._pictures[len(self.numbers)] = picture
        self.numbers.append(number)

    def finish(self) -> Pictures:
        self._pictures.resize((len(self.numbers), *self._pictures.shape[1:]), refcheck=False)
        return self._pictures


class _Reader:
    def __init__(self, recording: Recording, preparation: Preparation, fps: float) -> None:
        self._recording, self._preparation, self._fps = recording, preparation, fps
        self._stack = _PictureBuffer(preparation)
        self._sizes: list[tuple[int, int]] = []
        self._min_gap_s = 0.0 if 0 < recording.declared_frames <= SHORT_FRAMES else MIN_GAP_S
        self._last_due_s = -math.inf
        self._passed = 0
        self._bits = 8
        self.stamps_s: list[float] = []

    def add(self, stamp_s: float, frame: Frame) -> None:
        number = len(self.stamps_s)
        self.stamps_s.append(stamp_s)
        check_length(number + 1, 0)
        if number == 0:
            self._preparation, self._bits = as_shown(self._preparation, frame), bits(frame)
        if size(frame) not in self._sizes:
            check_size(*size(frame))
            self._sizes.append(size(frame))
        if self._is_due(number / self._fps if math.isnan(stamp_s) else stamp_s):
            picture = prepare(frame, self._preparation)
            if usable(picture) and not (isinstance(frame, av.VideoFrame) and frame.is_corrupt):
                self._stack.add(number, picture)

    def elapsed_s(self) -> float:
        elapsed_s = self.stamps_s[-1] - self.stamps_s[0]
        return elapsed_s if elapsed_s > 0 else (len(self.stamps_s) - 1) / self._fps

    def fraction_done(self) -> float:
        if self._recording.declared_s:
            return min(self.elapsed_s() / self._recording.declared_s, 1.0)
        return min(len(self.stamps_s) / (self._recording.declared_frames or math.inf), 1.0)

    def finish(self, *, to_the_end: bool) -> Clip:
        if not self.stamps_s:
            raise InputError("no frame of it can be decoded; it may be damaged, or still being written")
        times_s, guessed = repair(np.array(self.stamps_s), self._fps)
        check_length(len(times_s), times_s[-1])
        pictures = self._stack.finish()
        if self._bits == 16 and len(pictures):
            pictures <<= _unused_bits(int(pictures.max()))
        recording = self._recording
        shortfall = self._shortfall(times_s) if to_the_end else None
        untimed = len(times_s) > 1 and not stamps_rise(np.array(self.stamps_s))
        if untimed:
            guessed = guessed or assumed_rate(self._fps)
        warnings = [shortfall or recording.fault, *recording.warnings, guessed, self._change_of_size()]
        return Clip(
            pictures,
            times_s[self._stack.numbers],
            times_s,
            warnings=tuple(encodable(warning) for warning in warnings if warning),
            cut_short=shortfall is not None,
            frame_rate_assumed=untimed or recording.frame_rate_assumed,
        )

    def _is_due(self, time_s: float) -> bool:
        if 0 < abs(time_s - self._last_due_s) < self._min_gap_s:
            return False
        self._last_due_s = time_s
        self._passed += 1
        if self._passed < self._stack.stride:
            return False
        self._passed = 0
        return True

    def _shortfall(self, times_s: Times) -> str | None:
        if isinstance(self._recording, StackRecording):
            return self._recording.shortfall
        declared_s, slack_s = self._recording.declared_s, np.diff(times_s).max(initial=0) + MISSING_END_S
        if declared_s - times_s[-1] < slack_s or len(times_s) == self._recording.declared_frames:
            return None
        return f"cut short: only {times_s[-1]:.1f} s of its {declared_s:.1f} s could be read"

    def _change_of_size(self) -> str | None:
        sizes = [f"{width}×{height}" for width, height in self._sizes[:2]]
        return f"its frames change size, from {' to '.join(sizes)}" if len(sizes) > 1 else None


def _unused_bits(brightest: int) -> int:
    """Cameras write 10 to 14 bits into 16-bit files, and do not say so."""
    return FULL_SCALE.bit_length() - max(brightest.bit_length(), MIN_SENSOR_BITS)
