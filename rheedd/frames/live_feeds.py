"""Yields the frames of a camera, a stream or a replayed recording, each with its Unix time."""

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from rheedd.errors import InputError
from rheedd.frames.geometry import upright
from rheedd.frames.limits import check_size
from rheedd.frames.prepare import Frame, as_array, size
from rheedd.frames.readers.video import VIDEO_FORMATS, VideoDecoder, stored_orientation
from rheedd.frames.recording import open_recording
from rheedd.frames.v4l2 import V4l2Camera
from rheedd.view import Orientation

Feed = Generator[tuple[float, Frame], None, None]

TIMEOUT_S = 5.0
STREAM_OPTIONS = {
    "format_whitelist": f"{VIDEO_FORMATS},rtsp,rtp,mpjpeg,mjpeg",
    "protocol_whitelist": "tcp,udp,rtp,srtp,http,https,tls,rtmp",
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "500000",  # microseconds; the default would spend five seconds on looking
}
SDP_OPTIONS = STREAM_OPTIONS | {"format_whitelist": "sdp", "protocol_whitelist": "file,udp,rtp"}
NEEDS_SDP = "this RTP stream does not say what it carries; give the sender's .sdp file as the source"

MIN_WAIT_S = 0.001  # a packet that came sooner was lying in a buffer
REMEMBERED_ARRIVALS = 40
MAX_LAG_S = 0.5
LOOK_AHEAD = 6


class StreamClock:
    """Turns a stream's own timestamps into ours.

    Frames arrive late by a varying amount, and those from a buffer by any amount. So the offset between the
    clocks is a running minimum of arrival less stamp, over the frames that had to be waited for.
    """

    def __init__(self) -> None:
        self._offsets_s: deque[float] = deque(maxlen=REMEMBERED_ARRIVALS)
        self._last_stamp_s = -math.inf

    def time(self, stamp_s: float, arrival: float, waited_s: float) -> float | None:
        """None for a frame that is stale, or of unknown age. A missing stamp is NaN."""
        fresh = waited_s >= MIN_WAIT_S
        if math.isnan(stamp_s):
            return arrival if fresh else None
        if stamp_s <= self._last_stamp_s:
            self._offsets_s.clear()
        self._last_stamp_s = stamp_s
        if fresh:
            self._offsets_s.append(arrival - stamp_s)
        if not self._offsets_s:
            return None
        estimate = min(stamp_s + min(self._offsets_s), arrival)
        return estimate if arrival - estimate <= MAX_LAG_S else None


def is_camera(source: str) -> bool:
    return "://" in source or _is_sdp_file(source) or _is_device(source)


def camera_feed(source: str) -> Feed:
    """The feed ends, or raises an error, when the source is lost."""
    if _is_device(source):
        yield from _timed_by_arrival(V4l2Camera(source, TIMEOUT_S))
    else:
        with _open_stream(source) as container:
            yield from _timed_by_arrival(VideoDecoder(container, live=True))


def _open_stream(source: str) -> InputContainer:
    is_sdp = _is_sdp_file(source)
    try:
        return av.open(
            f"file:{source}" if is_sdp else source,
            "r",
            format="sdp" if is_sdp else None,
            container_options=SDP_OPTIONS if is_sdp else STREAM_OPTIONS,
            timeout=TIMEOUT_S,
            metadata_errors="replace",
        )
    except av.InvalidDataError as error:
        if source.startswith("rtp://"):
            raise InputError(NEEDS_SDP) from error
        raise


def _timed_by_arrival(video: VideoDecoder | V4l2Camera) -> Feed:
    clock, last_fresh = StreamClock(), time.monotonic()
    for stamp_s, frame in _as_shown(video):
        now = time.monotonic()
        if (new_at := clock.time(stamp_s, now, video.waited_s)) is not None:
            last_fresh = now
            yield _unix(new_at), frame
        elif now - last_fresh > TIMEOUT_S:
            raise InputError("its frames come late, or faster than they can be decoded")


def replay_feed(source: str, fps: float, closed: threading.Event) -> Feed:
    """Gives each frame of a recording when its time has come."""
    with open_recording(Path(source), fps) as recording:
        start, last_s = None, -math.inf
        for number, (stamp_s, frame) in enumerate(_with_stamps_sorted(_as_shown(recording))):
            time_s = number / fps if math.isnan(stamp_s) else stamp_s
            start = time.monotonic() - time_s if start is None else start
            if time_s <= last_s:
                continue
            if closed.wait(start + time_s - time.monotonic()):
                return
            last_s = time_s
            yield _unix(start + time_s), frame


def _is_sdp_file(source: str) -> bool:
    return "://" not in source and source.lower().endswith(".sdp")


def _is_device(source: str) -> bool:
    """The name counts too, because an unplugged camera has no file."""
    return source.startswith(("/dev/video", "/dev/v4l/")) or Path(source).is_char_device()


def _unix(monotonic: float) -> float:
    return monotonic + time.time() - time.monotonic()


def _as_shown(frames: Iterable[tuple[float, Frame]]) -> Iterator[tuple[float, Frame]]:
    orientation = None
    for stamp_s, frame in frames:
        check_size(*size(frame))
        if isinstance(frame, av.VideoFrame):
            orientation = orientation or stored_orientation(frame)
            if frame.is_corrupt:
                continue
            if orientation != Orientation():
                frame = upright(as_array(frame), orientation)
        yield stamp_s, frame


def _with_stamps_sorted(frames: Iterable[tuple[float, Frame]]) -> Iterator[tuple[float, Frame]]:
    """A replay can look a few frames ahead, which mends the order of an AVI's stamps."""
    stamps_s: list[float] = []
    waiting: deque[Frame] = deque()
    for stamp_s, frame in frames:
        heapq.heappush(stamps_s, stamp_s)
        waiting.append(frame)
        if len(waiting) > LOOK_AHEAD:
            yield heapq.heappop(stamps_s), waiting.popleft()
    yield from zip(sorted(stamps_s), waiting, strict=True)
