"""The state of the live picture, whatever its azimuth: dark, shadowed, frozen, moving or at rest."""

from collections import deque
from math import inf

import cv2
import numpy as np

from rheedd.frames.clip import FULL_SCALE, Pictures
from rheedd.frames.prepare import usable
from rheedd.measure.features import MOVING_S, Features
from rheedd.measure.frame_age import FrameAge, unknown_age
from rheedd.measure.shadows import MAX_SHADOW_S, SHADOW_SHARE

SAME_PIXELS = 0.975  # not all of them: a frozen screen may still show a running clock
HELD_LEVELS = FULL_SCALE / 2048  # in a shadow, less change than this is not even the camera's noise
FROZEN_S = 0.6  # a live camera has noise, so no picture of its lasts this long
USUAL_FRAMES = 360  # the usual brightness is their median: 20 s, much longer than a shadow
REPEATS_S = 60.0  # a grabber that is out of step with the camera repeats a frame within this


class PictureState:
    def __init__(self) -> None:
        self.dark = self.shadowed = self.repeated = False
        self.stale = False  # the frame is no new look at the wafer
        self.moving: bool | None = None
        self.showed_repeat = False  # the frame showed that a grabber has repeated an earlier one
        # The time of the last frame, and of the last that had a pattern, that was fresh, and that changed.
        self.time_s = self.pattern_s = self.fresh_s = self._changed_s = -inf
        self._picture: Pictures | None = None
        self._levels: deque[float] = deque(maxlen=USUAL_FRAMES)
        self._recent: deque[Features] = deque()
        self._latest: deque[Features] = deque(maxlen=6)  # as many as `Features.repeats` looks at
        self._repeats_s: deque[float] = deque()

    @property
    def frozen(self) -> bool:
        return self.time_s - self._changed_s > FROZEN_S

    def add(self, time_s: float, picture: Pictures) -> Features:
        frame = Features.of(np.array([time_s]), picture[None])
        self.dark = not usable(picture)
        same = self._picture is not None and np.mean(picture == self._picture) >= SAME_PIXELS
        held = self._picture is not None and cv2.absdiff(picture, self._picture).mean() < HELD_LEVELS
        self.repeated, self._picture, self.time_s = bool(same) and not self.dark, picture, time_s
        if not self.repeated:
            self._changed_s = time_s
        level = float(frame.brightness[0])
        if self.moving is not False or not self._levels:  # or a long rest in a shadow would become the usual
            self._levels.append(level)
        self.shadowed = self.dark or level < SHADOW_SHARE * sorted(self._levels)[len(self._levels) // 2]
        self.stale = self.repeated or bool(held and self.shadowed)

        while len(self._recent) > 1 and time_s - self._recent[1].times_s[0] >= MOVING_S:
            self._recent.popleft()
        earlier = (
            self._recent[0] if self._recent and time_s - self._recent[0].times_s[0] >= MOVING_S else None
        )
        blind = self.dark or self.frozen or earlier is None
        self.moving = None if blind or earlier is None else bool(frame.changed_since(earlier)[0])
        if not self.dark:  # or the next lit frame would seem to have moved
            self._recent.append(frame)
        self.showed_repeat = False
        if not (self.dark or self.frozen):
            self.pattern_s, self.fresh_s = time_s, self.fresh_s if self.stale else time_s
            self._note_repeats(frame)
        return frame

    def age(self) -> FrameAge:
        """How much the age of a frame varies, going by the repeats so far."""
        frame_s = float(np.ptp([frame.times_s for frame in self._latest])) / max(len(self._latest) - 1, 1)
        return unknown_age(
            np.arange(self.time_s - MAX_SHADOW_S, self.time_s, frame_s or 1), np.array(self._repeats_s)
        )

    def _note_repeats(self, frame: Features) -> None:
        """A repeat shows only once the frames after it have moved on."""
        self._latest.append(frame)
        if len(self._latest) == self._latest.maxlen and not self.shadowed and self.moving is not False:
            self.showed_repeat = bool(Features.joined(list(self._latest)).repeats()[3])
        if self.showed_repeat:
            self._repeats_s.append(self.time_s)
            while self.time_s - self._repeats_s[0] > REPEATS_S:
                self._repeats_s.popleft()
