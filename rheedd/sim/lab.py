"""A simulated chamber in real time, wired to a real daemon through real sockets."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq

from rheedd.client import Client, NoDaemon, connect
from rheedd.errors import RheeddError
from rheedd.frames.pushed import encode_frame
from rheedd.sim.camera import Camera
from rheedd.sim.chamber import FPS, HEIGHT, WIDTH, Chamber

START_WITHIN_S = 60.0
EXIT_WITHIN_S = 10.0
SAME_CLOCK_S = 0.002


@dataclass(frozen=True)
class Daemon:
    config: Path
    videos: Path
    log: Path
    events: str
    control: str
    frames: str

    def client(self) -> Client:
        return Client(self.events, self.control)


@contextmanager
def running_daemon(folder: Path, live: bool = True, **settings: Any) -> Iterator[Daemon]:
    """`rheedd run` on free ports, with all its files in `folder`. `settings` are configuration keys."""
    daemon = Daemon(folder / "rheedd.yaml", folder / "videos", folder / "daemon.log", *_free_addresses(3))
    daemon.videos.mkdir(exist_ok=True)
    config = {
        "watch": {"directory": "videos", "scan_every_s": 0.5, "settle_s": 0.5},
        "live": {"listen": daemon.frames} if live else {},
        "zmq": {"events": daemon.events, "control": daemon.control},
    }
    daemon.config.write_text(json.dumps(config | settings, indent=1))  # JSON is YAML
    command = [sys.executable, "-m", "rheedd", "run", "--config", str(daemon.config)]
    with daemon.log.open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder)
    try:
        _wait_until_it_answers(daemon, process)
        yield daemon
    finally:
        process.terminate()
        try:
            process.wait(EXIT_WITHIN_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def filming(chamber: Chamber, address: str, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Iterator[None]:
    """Pushes the chamber's frames to `live.listen` while the block runs."""
    camera = Camera(chamber.scene, *size)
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


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"tcp://127.0.0.1:{server.getsockname()[1]}" for server in held]


def _wait_until_it_answers(daemon: Daemon, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_WITHIN_S
    with Client(daemon.events, daemon.control, reply_s=0.2) as client:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                client.status()
                return
            except NoDaemon:
                continue
    raise RheeddError(f"the daemon did not start: {daemon.log.read_text(errors='replace')[-2000:]}")
