"""Grabs frames from the screen, on Windows, macOS or X11."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import mss
import numpy as np

from rheedd.errors import InputError
from rheedd.frames.geometry import Pixels
from rheedd.frames.limits import check_size

WAYLAND = "a Wayland session lets no program read the screen; log in to an X11 session, or use `live.source`"


class Region(NamedTuple):
    """In pixels of the desktop."""

    left: int
    top: int
    width: int
    height: int


class ScreenCapture:
    """Reads a region, by default the main monitor. It raises InputError at once if that cannot be read."""

    def __init__(self, region: Region | None) -> None:
        on_wayland = "WAYLAND_DISPLAY" in os.environ
        try:
            self._screen = mss.MSS()
            self.region = region or _region(self._screen.primary_monitor)
            _check_inside(self.region, _region(self._screen.monitors[0]))
            black = not self._grab().any()
        except mss.ScreenShotError as error:
            raise InputError(WAYLAND if on_wayland else f"cannot read the screen: {error}") from error
        if black and on_wayland:
            raise InputError(WAYLAND)

    def frames(
        self, fps: float, seconds: float, stop: threading.Event, warn: Callable[[str], None]
    ) -> Iterator[tuple[float, Pixels]]:
        """Grey frames, each with the `time.perf_counter()` at which it was taken."""
        start = due = time.perf_counter()
        while due - start < seconds and not stop.is_set():
            time.sleep(max(due - time.perf_counter(), 0))
            before = time.perf_counter()
            try:
                grey = self._grab()
            except mss.ScreenShotError as error:  # as while Windows is locked
                warn(f"cannot read the screen, trying again: {error}")
            else:
                yield before, grey
            due = max(due + 1 / fps, time.perf_counter())  # a late frame is never made up for

    def close(self) -> None:
        self._screen.close()

    def _grab(self) -> Pixels:
        blue, green, red, _ = cv2.split(np.asarray(self._screen.grab(self.region._asdict())))
        return cv2.max(cv2.max(blue, green), red)  # the brightest colour keeps all the levels of any phosphor


def _region(monitor: dict[str, int]) -> Region:
    return Region(*(monitor[side] for side in Region._fields))


def _check_inside(region: Region, desktop: Region) -> None:
    check_size(region.width, region.height)
    across = desktop.left <= region.left <= desktop.left + desktop.width - region.width
    down = desktop.top <= region.top <= desktop.top + desktop.height - region.height
    if not (across and down):
        asked, there = (",".join(map(str, sides)) for sides in (region, desktop))
        raise InputError(f"the region {asked} is not inside the desktop, which is {there}")
