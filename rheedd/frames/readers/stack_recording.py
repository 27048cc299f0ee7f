"""Gives a stack, or a folder of stills, the interface of a video: frames of 8 or 16 bits, with times."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from rheedd.errors import InputError
from rheedd.frames.geometry import Pixels
from rheedd.frames.limits import check_length
from rheedd.frames.prepare import Frame
from rheedd.frames.readers.frame_stack import DamagedFrame, FrameStack, Values, evenly_spaced
from rheedd.frames.readers.pixel_scale import PixelScale, needs_scale
from rheedd.frames.times.timestamps import assumed_rate, repair

SCALE_FRAMES = 24


class StackRecording:
    """Only one frame at a time is in memory. Frames that carry no times are timed by `fps`."""

    declared_s = 0.0

    def __init__(self, stack: FrameStack, fps: float) -> None:
        if not stack.count:
            raise InputError("it holds no whole frame; it may be cut short, or still being written")
        self._stack, timing = stack, stack.timing
        self.declared_frames = stack.count
        self.fault: str | None = None
        self.shortfall = f"cut short: it ends after frame {stack.count}" if stack.missing else None
        self.frame_rate_assumed = stack.count > 1 and not timing.exact
        if timing.stamps_s is None:
            frame_numbers = np.arange(stack.count) if stack.frame_numbers is None else stack.frame_numbers
            self._times_s = frame_numbers / fps
            guess = assumed_rate(fps, timing.doubt) if stack.count > 1 else None
            self.warnings = list(filter(None, [stack.warning, guess]))
        else:
            self._times_s, repaired = repair(timing.stamps_s, fps)
            self.warnings = list(filter(None, [stack.warning, timing.doubt, repaired]))
        check_length(stack.count, self._times_s[-1])

    def __iter__(self) -> Iterator[tuple[float, Pixels]]:
        """A damaged frame comes as a black one, so that the others keep their numbers."""
        frame = None
        for number, time_s in enumerate(self._times_s):
            try:
                frame = self.frame(number)
            except DamagedFrame as error:
                if frame is None:
                    raise
                self.fault = self.fault or f"damaged or unfinished: {error}"
                frame = np.zeros_like(frame)
            yield float(time_s), frame

    def frame(self, number: int) -> Pixels:
        return self._as_pixels(self._stack.read(number))

    def sample(self, count: int) -> list[Frame]:
        """Up to `count` frames from all over the recording, in order."""
        return [self._as_pixels(values) for values in self._spread(count)]

    def _spread(self, count: int) -> Iterator[Values]:
        yield self._stack.read(0)
        for number in evenly_spaced(self.declared_frames, count)[1:]:
            with suppress(DamagedFrame):
                yield self._stack.read(number)

    @cached_property
    def _scale(self) -> PixelScale:
        return PixelScale.of(self._spread(SCALE_FRAMES))

    def _as_pixels(self, values: Values) -> Pixels:
        if needs_scale(values):
            return self._scale.apply(values)
        return values.astype(np.uint8 if values.itemsize == 1 else np.uint16, order="C")
