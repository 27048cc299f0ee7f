"""The process that turns live frames into angles, so that no frame is ever in the way of a stop.

It sends a `Tracked` for each frame that it takes, and in between says why none comes. The daemon sends it a
number, the epoch, first to start it and then whenever the tracker must forget what it has seen.
"""

import gc
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import zmq

from rheedd.config import Config
from rheedd.daemon.child_process import Line
from rheedd.daemon.log import Throttle
from rheedd.daemon.sockets.binding import Sockets
from rheedd.daemon.workers.model_file import load_model
from rheedd.errors import InputError
from rheedd.frames.limits import MAX_PUSHED_BYTES
from rheedd.messages import TIME_UNCERTAINTY_S
from rheedd.results import Angle, Turn
from rheedd.view import Framing

if TYPE_CHECKING:
    from rheedd.frames.live import LiveFrame

READ_TIMEOUT_S = 0.25
LOOK_FOR_MAPS_S = 0.2
MAX_QUEUED_FRAMES = 8


class Tracked(NamedTuple):
    epoch: int
    angle: Angle
    time_uncertainty_s: float
    framing: Framing | None = None
    turn: Turn | None = None  # that this frame has completed
    pictures: Mapping[str, bytes] = {}


class PushedFrames:
    """The `live.listen` socket, read like a LiveSource: the newest good frame wins."""

    def __init__(self, address: str, keys: Path | None, delay_s: float) -> None:
        # A frame somewhat past the limit is still read, so that the log can say what is wrong with it.
        self._sockets = Sockets(keys)
        self._socket = self._sockets.bind(
            zmq.PULL, address, max_bytes=2 * MAX_PUSHED_BYTES, queued=MAX_QUEUED_FRAMES
        )
        self._delay_s, self._refusals = delay_s, Throttle()
        self.problem = self._waiting = f"nothing is pushing frames to {address}"

    def read(self, timeout_s: float) -> "LiveFrame | None":
        from rheedd.frames.pushed import decode_frame

        newest, self.problem = None, self._waiting
        for count in range(16 * MAX_QUEUED_FRAMES):  # bounded, or a flood would keep every frame waiting
            if not self._socket.poll(0 if count else round(1000 * timeout_s)):
                break
            parts = [part.buffer for part in self._socket.recv_multipart(copy=False)]
            try:
                frame = decode_frame(parts, time.time(), self._delay_s)
                newest = frame if newest is None or frame.time > newest.time else newest
            except InputError as error:
                self.problem = f"frames are refused: {error}"
                self._refusals.warning("frame refused", reason=str(error))
        return newest


def serve(parent: Line, config: Config, model_bytes: bytes) -> None:
    from rheedd.daemon.store.wafer_maps import StoredReferences
    from rheedd.frames.live import LiveSource
    from rheedd.live_picture import LivePicture

    model, references = load_model(config, model_bytes), StoredReferences(config, model_bytes)
    live, picture = config.live, LivePicture(model, config, references)
    pushed = PushedFrames(live.listen, config.zmq.keys, live.delay_s) if live.listen else None
    gc.freeze()  # a full collection of all that is imported would hold up a frame
    parent.send(None)

    epoch, latest_time, refusals, looked_at = parent.recv(), -math.inf, Throttle(), 0.0
    source = pushed or LiveSource(str(live.source), live.delay_s, config.fps)
    while True:
        frame = source.read(READ_TIMEOUT_S)
        while parent.poll():
            epoch, latest_time = parent.recv(), -math.inf
            picture.start_afresh()
        if frame is None:
            parent.send(source.problem)
            continue
        if time.monotonic() - looked_at > LOOK_FOR_MAPS_S:
            looked_at = time.monotonic()
            if references.changed():
                picture.recall()
        try:
            if frame.time <= latest_time:
                raise InputError("its time is not after the last frame's; is there a second sender?")
            angle = picture.update(frame.time, frame.pixels)
        except InputError as error:
            refusals.warning("frame refused", reason=str(error))
            parent.send(f"frames are refused: {error}")
            continue
        latest_time = frame.time
        uncertainty_s = TIME_UNCERTAINTY_S if frame.time_uncertainty_s is None else frame.time_uncertainty_s
        parent.send(Tracked(epoch, angle, uncertainty_s, picture.framing, *(picture.whole_turn or ())))
