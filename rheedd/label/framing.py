"""Finds one framing for all of a lab's videos, because a lab's model keeps the framing that it learned."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rheedd.config import Config
from rheedd.errors import InputError
from rheedd.frames.prepare import Frame, size
from rheedd.frames.reframing import Framer, sample_frames
from rheedd.view import Framing

VIDEOS = 4  # about this many are looked at


def lab_framing(videos: Sequence[Path], config: Config) -> Framing:
    frames: list[Frame] = []
    for video in videos[:: max(len(videos) // VIDEOS, 1)]:
        with suppress(InputError):  # an unreadable video is reported later, when it is labelled
            frames += sample_frames(video, config.fps)
    sizes = Counter(map(size, frames))
    usual = [frame for frame in frames if sizes[size(frame)] == max(sizes.values())]
    return Framer(config.crop, config.orientation).find(usual)
