"""Decodes a live source in a thread of its own. Only the newest frame is kept, and a lost source is reopened.

Reading never waits longer than it is asked to, whatever the camera or the network does.
"""

import math
import re
import threading
from contextlib import closing
from dataclasses import dataclass

import av

from rheedd.defaults import DEFAULT_FPS
from rheedd.errors import InputError
from rheedd.frames.live_feeds import TIMEOUT_S, Feed, camera_feed, is_camera, replay_feed
from rheedd.frames.prepare import Frame

FIRST_RETRY_S, LAST_RETRY_S = 0.25, 4.0
CLOSE_WAIT_S = 1.0


@dataclass(frozen=True)
class LiveFrame:
    time: float  # of exposure, in Unix seconds
    pixels: Frame
    time_uncertainty_s: float | None = None  # None if unstated, and infinite if the camera's delay is unknown


class LiveSource:
    """A camera device, a stream's address or SDP file, or a recording that is replayed once, in real time.

    `delay_s` is the time from exposure to arrival, or 0 if that is unknown. `problem` says why no frames
    come, or is None.
    """

    def __init__(self, source: str, delay_s: float = 0.0, fps: float = DEFAULT_FPS) -> None:
        self._source, self._delay_s, self._fps = source, delay_s, fps
        # The name is logged, so it must not hold a password.
        self.name = re.sub(r"(?<=://).*@|\?.*", "", source) if "://" in source else source
        self.problem: str | None = f"{self.name}: no frame has come yet"
        self._newest: LiveFrame | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._retry_s = FIRST_RETRY_S
        self._thread = threading.Thread(target=self._run, name="live source", daemon=True)
        self._thread.start()

    def read(self, timeout_s: float) -> LiveFrame | None:
        """The newest frame that has not been read, or None if none comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._closed.is_set(), timeout_s)
            frame, self._newest = self._newest, None
        return frame

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(CLOSE_WAIT_S)  # a read that hangs ends the thread later, at its time-out

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                if not is_camera(self._source):
                    # A replay's times are ours by definition, so no second clock can be off.
                    self._pass_on(replay_feed(self._source, self._fps, self._closed), time_uncertainty_s=0.0)
                    # Starting again would look like a wafer that jumps.
                    self.problem = f"{self.name}: the replay has ended"
                    return
                self._pass_on(camera_feed(self._source), None if self._delay_s else math.inf)
                cause = f"it ended, or sent nothing for {TIMEOUT_S:g} s"
            except av.ExitError:
                cause = f"no answer in {TIMEOUT_S:g} s"
            except (av.FFmpegError, OSError) as error:
                cause = error.strerror or type(error).__name__
            except InputError as error:
                cause = str(error).removeprefix(f"{self._source}: ")
            self.problem = f"{self.name}: {cause}; trying again"
            self._closed.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)

    def _pass_on(self, feed: Feed, time_uncertainty_s: float | None = None) -> None:
        with closing(feed):
            for time, pixels in feed:
                with self._changed:
                    if self._closed.is_set():
                        return
                    self._newest = LiveFrame(time - self._delay_s, pixels, time_uncertainty_s)
                    self.problem, self._retry_s = None, FIRST_RETRY_S
                    self._changed.notify_all()
