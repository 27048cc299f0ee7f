"""A real daemon for the speed benchmark, and the things that are timed against it."""

import json
import shutil
import subprocess
import sys
import time
import timeit
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from statistics import median

import av
import numpy as np
import psutil
import zmq

from rheedd.client import Client, NoDaemon, connect
from rheedd.frames.pushed import encode_frame

CALLS = 200
PATIENCE_S = 120
CONFIG = """
live: {listen: "ipc://frames"}
zmq: {events: "ipc://events", control: "ipc://control"}
stop: {latency_s: 0.3, deceleration_deg_s2: 17.5}
"""


@dataclass(frozen=True)
class Live:
    fps: float  # of angles
    median_s: float
    worst_s: float  # the 99th percentile
    cores: float


class Daemon:
    def __init__(self, folder: Path) -> None:
        (folder / "videos").mkdir(parents=True)
        self._folder, self._numbers, self._stack = folder, count(), ExitStack()
        self.config = folder / "rheedd.yaml"
        self.config.write_text(CONFIG)

    def __enter__(self) -> "Daemon":
        with ExitStack() as stack:
            started = time.perf_counter()
            command = [sys.executable, "-m", "rheedd", "run", "--config", self.config]
            log = stack.enter_context((self._folder / "log").open("wb"))
            self._process = stack.enter_context(subprocess.Popen(command, stdout=log))
            stack.callback(self._process.terminate)
            self._context = zmq.Context()
            stack.callback(self._context.destroy, 0)
            self.client = stack.enter_context(Client(self._address("events"), self._address("control")))
            self._wait_for_reply(started + PATIENCE_S)
            self.start_up_s = time.perf_counter() - started
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def land(self, video: Path) -> tuple[float, float]:
        """Seconds from a finished copy to its event, and those that the daemon says the analysis took."""
        name = f"{next(self._numbers)}{video.suffix}"
        with self._subscribed(b"video") as events:
            shutil.copyfile(video, self._folder / "videos" / name)
            landed = time.perf_counter()
            while events.recv_multipart()[0] != b"video":
                if time.perf_counter() - landed > PATIENCE_S:
                    sys.exit(f"no event for {video}")
            event_s = time.perf_counter() - landed
        time.sleep(0.5)  # the log comes after the event
        lines = map(json.loads, (self._folder / "log").read_text().splitlines())
        return event_s, [line["analysis_s"] for line in lines if "analysis_s" in line][-1]

    def push(self, video: Path, fps: float, frames: int) -> Live:
        """Pushes the video's frames at that pace, and listens for their angles."""
        with av.open(str(video)) as container:
            greys = [frame.to_ndarray(format="gray") for frame in islice(container.decode(video=0), frames)]
        delays_s, daemon = [], psutil.Process(self._process.pid)
        with (
            self._subscribed(b"angle") as events,
            connect(self._context, zmq.PUSH, self._address("frames")) as push,
        ):
            time.sleep(0.5)
            started, cpu_s = time.perf_counter(), sum(daemon.cpu_times()[:2])
            for number, grey in enumerate(greys, 1):
                push.send_multipart(encode_frame(time.time(), grey), copy=False)
                while events.poll(max(started + number / fps - time.perf_counter(), 0) * 1000):
                    topic, body = events.recv_multipart()
                    if topic == b"angle":
                        delays_s.append(time.time() - json.loads(body)["frame_time"])
            elapsed_s, cpu_s = time.perf_counter() - started, sum(daemon.cpu_times()[:2]) - cpu_s
        return Live(len(delays_s) / elapsed_s, *np.percentile(delays_s, [50, 99]), cpu_s / elapsed_s)

    def time_calls(self) -> dict[str, float]:
        """The median seconds for each."""
        calls = {
            "status": self.client.status,
            "a stage sample": lambda: self.client.stage(10.0),
            "arm a stop and cancel it": lambda: (
                self.client.request("stop_at", azimuth_deg=0),
                self.client.cancel(),
            ),
        }
        return {name: median(timeit.repeat(call, number=1, repeat=CALLS)) for name, call in calls.items()}

    def _address(self, name: str) -> str:
        return f"ipc://{self._folder / name}"

    def _subscribed(self, topic: bytes) -> zmq.Socket:
        socket = connect(self._context, zmq.SUB, self._address("events"))
        socket.rcvtimeo = PATIENCE_S * 1000
        socket.subscribe(topic)
        socket.subscribe(b"status")
        socket.recv_multipart()  # a status greets each subscriber, so the other topic is now heard too
        return socket

    def _wait_for_reply(self, deadline: float) -> None:
        while True:
            try:
                self.client.status()
                return
            except NoDaemon:
                if self._process.poll() is not None or time.perf_counter() > deadline:
                    raise
