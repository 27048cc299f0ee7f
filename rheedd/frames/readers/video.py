"""Decodes a video file, or as much of it as is sound.

FFmpeg is given the open file, never its name, and may use only the formats of real videos. So no name is
taken for an address, and no playlist can make it read anything else.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Literal, cast

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags

from rheedd.errors import InputError
from rheedd.frames.limits import MAX_PIXELS, check_length, check_size
from rheedd.frames.prepare import Frame
from rheedd.frames.readers.frame_stack import evenly_spaced
from rheedd.frames.readers.stack_files import open_file
from rheedd.view import Orientation

VIDEO_FORMATS = "mov,matroska,avi,asf,mpegts,mpeg,flv,nut,h264,hevc,yuv4mpegpipe,gif"
ONLY_THIS_FILE = {"format_whitelist": VIDEO_FORMATS, "protocol_whitelist": "none"}
# FFmpeg would show a GIF's frame for 0.1 s where the file says 0.01 s, or says nothing.
GIF_OPTIONS = {"min_delay": "1", "default_delay": "0"}
GIF_TIMES = "a GIF states its playback speed, in hundredths of a second, so its frame rate is only assumed"
KNOWN_START = re.compile(rb"....(ftyp|moov|mdat)|\x1aE\xdf\xa3|RIFF....AVI |FLV|GIF8|0&\xb2u", re.DOTALL)
MAX_BAD_PACKETS_IN_A_ROW = 1000
DAMAGED = "damaged or unfinished: some frames could not be decoded"
LARGE_PIXELS = 500_000
MAX_THREADS = 16  # FFmpeg advises no more

Stamped = tuple[float, av.VideoFrame]  # the time in seconds is NaN where the file gives none


class VideoDecoder:
    """Yields the frames of an open file or stream, and knows the length that its header declares."""

    def __init__(self, container: InputContainer, *, live: bool = False) -> None:
        if not container.streams.video:
            raise InputError("the file has no video in it")
        self._container = container
        self._stream = cast(av.VideoStream, container.streams.best("video") or container.streams.video[0])
        if not self._stream.codec_context:
            raise InputError("the video's codec is unknown; record H.264, MJPEG or FFV1")
        decoder = self._stream.codec_context
        if decoder.width:
            check_size(decoder.width, decoder.height)
        decoder.thread_type = "SLICE" if live else "AUTO"  # a thread for each frame holds frames back
        decoder.options = {"max_pixels": str(2 * MAX_PIXELS)}  # it counts padding too
        self._timed = not container.format.flags & cast(int, Flags.no_timestamps.value)
        if container.format.name == "gif" and not container.duration:
            self._timed = False
        self.declared_frames = self._stream.frames  # 0 if unknown
        self.declared_s = self._declared_s()  # 0 if unknown
        self.fault: str | None = None
        self.waited_s = 0.0  # how long the latest packet took to come
        if not live:
            check_length(0, self.declared_s)

    def __iter__(self) -> Iterator[Stamped]:
        bad_in_a_row = 0
        for packet in self._packets():
            try:
                frames = self._stream.codec_context.decode(packet)
                bad_in_a_row = 0
            except av.FFmpegError:
                self.fault = DAMAGED
                bad_in_a_row += 1
                if bad_in_a_row > MAX_BAD_PACKETS_IN_A_ROW:
                    return
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self.fault = DAMAGED
                yield self._stamp_s(frame), frame

    def seek(self, stamp_s: float) -> None:
        """Iteration then starts at the last key frame before that stamp."""
        self._container.seek(int(stamp_s * av.time_base))

    def _packets(self) -> Iterator["av.Packet[av.VideoStream] | None"]:
        try:
            asked = time.monotonic()
            for packet in self._container.demux(self._stream):
                self.waited_s = time.monotonic() - asked
                if packet.size:
                    yield packet
                asked = time.monotonic()
        except (av.FFmpegError, IndexError):  # PyAV's IndexError: a stream that appears halfway
            self.fault = DAMAGED
        yield None  # asks the decoder for the frames that it still holds

    def _stamp_s(self, frame: av.VideoFrame) -> float:
        if frame.pts is None or self._stream.time_base is None or not self._timed:
            return float("nan")
        return frame.pts * self._stream.time_base.numerator / self._stream.time_base.denominator

    def _declared_s(self) -> float:
        stream = self._stream
        if not self._timed or stream.time_base is None:
            return 0.0
        if self._container.format.name == "avi":  # FFmpeg scales an AVI's duration to what is left of it
            length_s = float(stream.frames * stream.time_base)
            return length_s if stream.frames < 2**30 else 0.0  # the mark of a header never filled in
        if stream.duration:
            return float(stream.duration * stream.time_base)
        # Matroska counts from zero, wherever the first frame is. The file's own duration includes any sound.
        end_s = (self._container.duration or 0) / av.time_base if len(self._container.streams) == 1 else 0.0
        if tag := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d(?:\.\d+)?)", stream.metadata.get("DURATION", "")):
            end_s = 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
        return max(end_s - (self._container.start_time or 0) / av.time_base, 0.0)


class VideoFile(VideoDecoder):
    """A video that, unlike a stream, can be opened a second time."""

    def __init__(self, container: InputContainer, path: Path) -> None:
        super().__init__(container)
        self._path = path
        # Raw H.264 and HEVC have no timestamps, but may declare a frame rate.
        self._declared_fps = None if self._timed else self._stream.codec_context.framerate
        gif = container.format.name == "gif"
        self.seekable = self._timed and not gif  # a GIF's frame is drawn over those before it
        self.frame_rate_assumed = gif
        self.warnings = [GIF_TIMES] if gif and self._timed else []

    def __iter__(self) -> Iterator[Stamped]:
        for number, (stamp_s, frame) in enumerate(super().__iter__()):
            yield float(number / self._declared_fps) if self._declared_fps else stamp_s, frame

    def speed_up(self, *, exact: bool) -> None:
        """Call this before reading every frame. Large ones are shrunk so far that blocks need no smoothing.

        That saves a quarter of the time for H.264, and moved no angle by more than 0.05° in simulated videos.
        """
        decoder = self._stream.codec_context
        if (pixels := decoder.width * decoder.height) > LARGE_PIXELS:
            # Each thread holds a frame in advance, so that no core idles while one is being shrunk.
            decoder.thread_count = min(2 + MAX_PIXELS // pixels, MAX_THREADS)
            decoder.options = decoder.options | ({} if exact else {"skip_loop_filter": "all"})

    def sample(self, count: int) -> list[Frame]:
        """Up to `count` key frames from all over the video, in order. Iteration is not disturbed."""
        with open_video(self._path) as video:
            frames: list[Frame] = [frame for _, frame in islice(video, 1)]
        with open_video(self._path) as video:
            for packet in video._key_packets(count)[1:]:
                decoder = video._stream.codec_context
                with suppress(av.FFmpegError):  # a damaged key frame is left out
                    frames += (decoder.decode(packet) + decoder.decode(None))[:1]
                decoder.flush_buffers()
        return frames

    def _key_packets(self, count: int) -> list["av.Packet[av.VideoStream]"]:
        """Key frames from all over the video, starting with its first."""
        if not (self.seekable and self.declared_s):
            return self._key_packets_in_one_pass(count)
        start_s = (self._container.start_time or 0) / av.time_base
        by_place = {packet.pos: packet for packet in islice(self._keys_from_here(), 1)}
        for step in range(1, count):
            with suppress(av.FFmpegError):  # past the end of a file that is cut short
                self.seek(start_s + self.declared_s * step / (count - 1))
                by_place |= {packet.pos: packet for packet in islice(self._keys_from_here(), 1)}
        return list(by_place.values())

    def _key_packets_in_one_pass(self, count: int) -> list["av.Packet[av.VideoStream]"]:
        """For a video of unknown length. It holds at most twice `count` packets, and decodes none."""
        kept, stride = [], 1
        for number, packet in enumerate(self._keys_from_here()):
            if number % stride == 0:
                kept.append(packet)
            if len(kept) > 2 * count:
                kept, stride = kept[::2], 2 * stride
        return [kept[number] for number in evenly_spaced(len(kept), count)]

    def _keys_from_here(self) -> Iterator["av.Packet[av.VideoStream]"]:
        return (packet for packet in self._packets() if packet is not None and packet.is_keyframe)


@contextmanager
def open_video(path: Path) -> Iterator[VideoFile]:
    """Raises InputError with the cause. The caller adds the file's name."""
    with open_file(path) as file:
        start, options = file.peek(16), ONLY_THIS_FILE | GIF_OPTIONS
        try:
            container = av.open(file, "r", container_options=options, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise InputError(_why_unreadable(start)) from error
        with container:
            yield VideoFile(container, path)


def _why_unreadable(start: bytes) -> str:
    if KNOWN_START.match(start):
        return (
            "not a readable video: its index or header is incomplete; "
            "it may be cut short, or still being written"
        )
    if not start.strip(b"\0"):
        return "not a readable video: it starts with nothing but zeros, as a copy in progress can"
    return (
        "not a readable video: its format is not one that rheedd knows; "
        "save it as MP4, MKV or AVI, or as a .tif, .h5 or .npy stack"
    )


def stored_orientation(frame: av.VideoFrame) -> Orientation:
    """How a player would turn and flip this frame. This is slow, so ask once for each video."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # A pixel at (x, y) is shown at (ax + cy, bx + dy).
    a, b, _, c, d = (int(value) for value in np.frombuffer(bytes(matrix), np.int32)[:5])
    flip = a * d - b * c < 0
    a = -a if flip else a
    turn_deg: Literal[0, 90, 180, 270] = (
        (0 if a >= 0 else 180) if abs(a) >= abs(b) else (90 if b > 0 else 270)
    )
    return Orientation(turn_deg=turn_deg, flip=flip)
