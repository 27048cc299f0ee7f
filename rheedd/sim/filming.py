"""A simulated chamber in real time, pushing its frames to a real daemon."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import zmq

from rheedd.client import connect
from rheedd.frames.pushed import encode_frame
from rheedd.sim.camera import Camera
from rheedd.sim.lab import FPS, HEIGHT, WIDTH, SimulatedLab

SAME_CLOCK_S = 0.002


@contextmanager
def filming(chamber: SimulatedLab, address: str) -> Iterator[None]:
    """Pushes the chamber's frames to `live.listen` while the block runs."""
    camera = Camera(chamber.scene, WIDTH, HEIGHT)
    finished = threading.Event()

    def push() -> None:
        with zmq.Context() as context, connect(context, zmq.PUSH, address) as frames:
            while not finished.wait(-time.time() % (1 / FPS)):
                now = time.time()
                if frames.poll(0, zmq.POLLOUT):
                    frames.send_multipart(
                        encode_frame(now, camera.expose(chamber.azimuth_deg(now)), SAME_CLOCK_S)
                    )

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
