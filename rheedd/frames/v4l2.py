"""Reads a Video4Linux camera in a way that avoids two traps in FFmpeg's input for it.

A blocking read ignores every time-out, so the device is opened in non-blocking mode and polled. And a packet
points into the driver's memory, which is unmapped when the device closes, so each packet is copied at once.
"""

import math
import time
from collections.abc import Generator
from typing import Any

import av
from av.container import InputContainer

from rheedd.errors import InputError
from rheedd.frames.limits import check_size

NON_BLOCKING = 4  # FFmpeg's AVFMT_FLAG_NONBLOCK, which has no name among its options
OPTIONS = {"fflags": f"nobuffer+{NON_BLOCKING}"}  # `nobuffer`: keep no packet from probing the stream
POLL_S = 0.002
STAMP_UNIT_S = 1e-6  # fixed by FFmpeg for this input


class V4l2Camera:
    """Gives each frame with the driver's stamp in seconds, and ends after `timeout_s` of silence."""

    def __init__(self, device: str, timeout_s: float) -> None:
        self._device, self._timeout_s = device, timeout_s
        self.waited_s = 0.0  # how long the latest packet took to come

    def __iter__(self) -> Generator[tuple[float, av.VideoFrame], None, None]:
        with av.open(self._device, "r", "v4l2", container_options=OPTIONS, timeout=self._timeout_s) as opened:
            decoder = opened.streams.video[0].codec_context
            check_size(decoder.width, decoder.height)
            decoder.thread_type = "SLICE"  # a thread for each frame holds frames back
            decoded_at = time.monotonic()
            while (packet := self._next_packet(opened)) is not None:
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:
                    frames = []  # a USB camera spoils a frame now and then
                for frame in frames:
                    decoded_at = time.monotonic()
                    yield math.nan if frame.pts is None else frame.pts * STAMP_UNIT_S, frame
                if time.monotonic() - decoded_at > self._timeout_s:
                    raise InputError("its frames cannot be decoded")

    def _next_packet(self, opened: InputContainer) -> "av.Packet[Any] | None":
        asked = time.monotonic()
        while (waited_s := time.monotonic() - asked) < self._timeout_s:
            if (packet := _copy_of_waiting_packet(opened)) is not None:
                self.waited_s = waited_s
                return packet
            time.sleep(POLL_S)
        return None


def _copy_of_waiting_packet(opened: InputContainer) -> "av.Packet[Any] | None":
    """The driver gets its buffer back when this returns."""
    try:
        borrowed = next(opened.demux())
    except av.BlockingIOError:
        return None
    if not borrowed.size:  # the driver has marked the frame as bad
        return None
    packet: av.Packet[Any] = av.Packet(borrowed.size)
    packet.update(bytes(borrowed))
    packet.pts = borrowed.pts
    return packet
