"""The process that turns live frames into angles. It is apart from the loop, so no frame delays a stop."""

import gc
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import zmq

from rheedd.config import Config
from rheedd.daemon.child_process import Channel
from rheedd.daemon.log import Throttle
from rheedd.daemon.sockets.binding import Sockets
from rheedd.daemon.store.wafer_maps import StoredReferences
from rheedd.daemon.workers.live import FrameResult, LiveReady, NoFrame
from rheedd.daemon.workers.model_file import load_model
from rheedd.errors import InputError
from rheedd.frames.limits import MAX_PUSHED_BYTES
from rheedd.frames.live import LiveFrame, LiveSource
from rheedd.frames.pushed import decode_frame
from rheedd.live_picture import LivePicture
from rheedd.messages import TIME_UNCERTAINTY_S

READ_TIMEOUT_S = 0.25
SWITCH_S = 1e-4  # a frame waits for the solver thread this long, each of the many times that it needs the GIL
LOOK_FOR_MAPS_S = 0.2
MAX_QUEUED_FRAMES = 8


class PushedFrames:
    """The `live.listen` socket. Like a LiveSource, it gives the newest good frame and drops the others."""

    def __init__(self, address: str, keys: Path | None, delay_s: float) -> None:
        # A frame somewhat past the limit is still read, so that the log can say what is wrong with it.
        self._sockets = Sockets(keys)
        self._socket = self._sockets.bind(
            zmq.PULL, address, max_bytes=2 * MAX_PUSHED_BYTES, queued=MAX_QUEUED_FRAMES
        )
        self._delay_s, self._refusals = delay_s, Throttle()
        self.problem = self._waiting = f"nothing is pushing frames to {address}"

    def read(self, timeout_s: float) -> LiveFrame | None:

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


def serve(parent: Channel, config: Config, model_bytes: bytes) -> None:
    model, references = load_model(config, model_bytes), StoredReferences(config, model_bytes)
    live, picture = config.live, LivePicture(model, config, references, ThreadPoolExecutor(1, "solver"))
    sys.setswitchinterval(SWITCH_S)
    pushed = PushedFrames(live.listen, config.zmq.keys, live.delay_s) if live.listen else None
    gc.freeze()  # a full collection of all that is imported would hold up a frame
    parent.send(LiveReady())

    epoch, latest_time, refusals, looked_at = parent.recv().epoch, -math.inf, Throttle(), 0.0
    source = pushed or LiveSource(str(live.source), live.delay_s, config.fps)
    while True:
        frame = source.read(READ_TIMEOUT_S)
        while parent.poll():
            epoch, latest_time = parent.recv().epoch, -math.inf
            picture.start_afresh()
        if frame is None:
            parent.send(NoFrame(source.problem))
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
            parent.send(NoFrame(f"frames are refused: {error}"))
            continue
        latest_time = frame.time
        uncertainty_s = TIME_UNCERTAINTY_S if frame.time_uncertainty_s is None else frame.time_uncertainty_s
        parent.send(FrameResult(epoch, angle, uncertainty_s, picture.framing, *(picture.whole_turn or ())))
