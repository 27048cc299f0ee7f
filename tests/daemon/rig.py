"""A subscriber, a camera and some videos, for tests and benchmarks of the real daemon."""

import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress

import psutil
import zmq

from rheedd.client import connect
from rheedd.frames.pushed import encode_frame
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video

PATIENCE_S = 60.0
QUICK_WATCH = {"scan_every_s": 0.1, "settle_s": 0.2}
LEAD = {"latency_s": 0.3, "deceleration_deg_s2": 17.5, "latency_jitter_s": 0.005, "tolerance_deg": 2.0}


def eventually(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def free_address(host="127.0.0.1"):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://{host}:{probe.getsockname()[1]}"


def with_sitecustomize(folder):
    """An environment in which Python runs that folder's `sitecustomize.py`, and finds this same rheedd."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


def film(path, seconds, start_deg=150.0, rate_deg_s=12.0, seed=1, size=(256, 240)):
    width, height = size
    azimuth_at = lambda time_s: start_deg + rate_deg_s * time_s  # noqa: E731
    simulate_video(path, clear_scene(seed), azimuth_at, seconds, width=width, height=height)
    return path.read_bytes()


def child(daemon, module):
    """The daemon's running child process of that module, or None."""
    for process in psutil.Process(daemon.process.pid).children():
        with suppress(psutil.Error):
            if f"rheedd.daemon.workers.{module}" in process.cmdline():
                return process
    return None


class Subscriber:
    """Keeps all that it has read in `seen`. It is subscribed for sure once made."""

    def __init__(self, address, topics=("",), key_file=None):
        self.socket = connect(zmq.Context.instance(), zmq.SUB, address, key_file)
        for topic in (*topics, "status"):
            self.socket.subscribe(topic)
        self.seen = []
        self.greeting = self.next("status")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def read(self, timeout_s):
        if not self.socket.poll(1000 * timeout_s):
            return None
        topic, body = self.socket.recv_multipart()
        self.seen.append((topic.decode(), json.loads(body)))
        return self.seen[-1]

    def next(self, topic, where=lambda event: True, **fields):
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            name, event = self.read(0.2) or (None, None)
            if name == topic and fields.items() <= event.items() and where(event):
                return event
        raise AssertionError(f"no {topic} with {fields}; the last events were {self.seen[-2:]}")

    def of(self, topic):
        return [event for name, event in self.seen if name == topic]


class Pusher(threading.Thread):
    """Pushes frames of a wafer that turns in real time, until the block ends."""

    def __init__(self, address, rate_deg_s=12.0, key_file=None, size=(256, 240)):
        super().__init__(daemon=True)
        self.socket = connect(zmq.Context.instance(), zmq.PUSH, address, key_file)
        self.camera = Camera(clear_scene(1), *size, 1)
        self.rate_deg_s, self.start_time = rate_deg_s, time.time()
        self.ended = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.join()
        self.socket.close()

    def azimuth_at(self, moment):
        return 140 + self.rate_deg_s * (moment - self.start_time)

    def run(self):
        while not self.ended.wait(1 / 18 - time.time() % (1 / 18)):
            now = time.time()
            with suppress(zmq.Again):
                parts = encode_frame(now, self.camera.expose(self.azimuth_at(now)))
                self.socket.send_multipart(parts, zmq.DONTWAIT)
