"""A real daemon for the speed benchmark, and the things that are timed against it."""

import json
import shutil
import sys
import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import av
import numpy as np
import psutil
import zmq

from rheedd.client import connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.frames.pushed import encode_frame

CALLS = 200
PATIENCE_S = 120


@dataclass(frozen=True)
class Live:
    fps: float  # of angles
    median_s: float
    worst_s: float  # the 99th percentile
    cores: float


class Daemon:
    def __init__(self, folder: Path) -> None:
        self._daemon = DaemonProcess(folder, live=True, stop={"latency_s": 0.3, "deceleration_deg_s2": 17.5})
        self.config, self.client = self._daemon.config_path, self._daemon.client()
        self._context, self._landed = zmq.Context(), 0

    def __enter__(self) -> "Daemon":
        started = time.perf_counter()
        self._daemon.__enter__()
        self.start_up_s = time.perf_counter() - started
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self._context.destroy(0)
        self._daemon.__exit__()

    def land(self, video: Path) -> tuple[float, float]:
        """Seconds from a finished copy to its event, and those that the daemon says the analysis took."""
        self._landed += 1
        with self._subscribed(b"video") as events:
            shutil.copyfile(video, self._daemon.videos / f"{self._landed}{video.suffix}")
            landed = time.perf_counter()
            while events.recv_multipart()[0] != b"video":
                if time.perf_counter() - landed > PATIENCE_S:
                    sys.exit(f"no event for {video}")
            event_s = time.perf_counter() - landed
        return event_s, self._daemon.wait_for_log("video", count=self._landed)["analysis_s"]

    def push(self, video: Path, fps: float) -> tuple[Live, Live]:
        """Pushes the frames at that pace. Gives the angles before the first on a wafer map, and the rest."""
        with av.open(str(video)) as container:
            greys = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
        delays_s: tuple[list[float], list[float]] = [], []
        with (
            self._subscribed(b"angle") as events,
            connect(self._context, zmq.PUSH, self._daemon.frames_address) as push,
        ):
            time.sleep(0.5)
            marks = [(time.perf_counter(), self._cpu_s())]
            for number, grey in enumerate(greys, 1):
                push.send_multipart(encode_frame(time.time(), grey), copy=False)
                while events.poll(max(marks[0][0] + number / fps - time.perf_counter(), 0) * 1000):
                    topic, body = events.recv_multipart()
                    if topic == b"angle":
                        angle = json.loads(body)
                        delays_s[len(marks) - 1].append(time.time() - angle["frame_time"])
                        if len(marks) == 1 and angle["map_deg"] is not None:
                            marks.append((time.perf_counter(), self._cpu_s()))
            marks.append((time.perf_counter(), self._cpu_s()))
        first, second = (
            Live(len(own) / elapsed_s, *np.percentile(own, [50, 99]), cpu_s / elapsed_s)
            for own, (elapsed_s, cpu_s) in zip(delays_s, np.diff(marks, axis=0), strict=True)
        )
        return first, second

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

    def _cpu_s(self) -> float:
        daemon = psutil.Process(self._daemon.process.pid)
        return sum(sum(process.cpu_times()[:2]) for process in [daemon, *daemon.children(recursive=True)])

    def _subscribed(self, topic: bytes) -> zmq.Socket:
        socket = connect(self._context, zmq.SUB, self._daemon.events_address)
        socket.rcvtimeo = PATIENCE_S * 1000
        socket.subscribe(topic)
        socket.subscribe(b"status")
        socket.recv_multipart()  # a status greets each subscriber, so the other topic is now heard too
        return socket
