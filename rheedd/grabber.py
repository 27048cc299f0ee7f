"""Runs on the RHEED PC. It sends screen frames to the daemon, or records them, with the daemon's times.

Frames are first timed with `time.perf_counter()`, which is precise on Windows too and never jumps.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from rheedd.client import Client, ClientError, connect
from rheedd.frames.geometry import Pixels
from rheedd.frames.pushed import encode_frame
from rheedd.frames.sidecar import Sidecar, sidecar_path, write_sidecar
from rheedd.frames.writer import write_video

Frames = Iterable[tuple[float, Pixels]]
Warn = Callable[[str], None]

SYNC_EVERY_S = 5.0
RETRY_S = 1.0
DEAD_LINK_S = 10.0
MAX_SYNC_AGE_S = 60.0
DRIFT = 1e-4  # between two computers' clocks
GRAB_UNCERTAINTY_S = 0.02
UNKNOWN_DELAY_S = 2.0  # the most that a picture may take to reach the screen, when nobody has measured it
UNKNOWN_CLOCK_S = 60.0
RECORDING_CRF = 18
HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


@dataclass(frozen=True)
class DaemonAddresses:
    frames: str
    control: str
    key_file: Path | None


@dataclass(frozen=True)
class Sync:
    """The daemon's clock against `time.perf_counter()`."""

    offset_s: float
    uncertainty_s: float
    measured_at: float

    def uncertainty_at(self, taken: float) -> float:
        return GRAB_UNCERTAINTY_S + self.uncertainty_s + DRIFT * abs(taken - self.measured_at)


def synchronise(daemon: DaemonAddresses) -> Sync | None:
    """Measures the daemon's clock. Returns None if the daemon does not answer."""
    with Client(control=daemon.control, key_file=daemon.key_file) as client:
        try:
            return _against_counter(*client.clock())
        except ClientError:
            return None


def send(frames: Frames, daemon: DaemonAddresses, warn: Warn) -> int:
    """Returns how many were sent. A frame that cannot leave at once, with the right time, is dropped."""
    sent = 0
    with closing(_FrameSocket(daemon)) as socket, _Synchroniser(daemon) as clock:
        last_sent = time.perf_counter()
        for taken, grey in frames:
            socket.keep_connected()
            sync = clock.latest
            if sync is None or taken - sync.measured_at > MAX_SYNC_AGE_S:
                trouble = f"{_no_answer(daemon)}; waiting for it"
            elif socket.offer(
                encode_frame(taken + sync.offset_s, grey, sync.uncertainty_at(taken), delayed=True)
            ):
                sent, last_sent = sent + 1, taken
                continue
            else:
                trouble = f"nothing takes frames at {daemon.frames}; is the daemon's `live.listen` set?"
            if taken - last_sent > RETRY_S:
                warn(socket.refusal or trouble)
    return sent


def record(
    frames: Frames, folder: Path, daemon: DaemonAddresses, notes: Sidecar, delay_s: float | None, warn: Warn
) -> Path:
    """Writes the video under a hidden name, then its sidecar, and only then gives the video its real name."""
    sync = synchronise(daemon)
    if sync is None:
        warn(f"{_no_answer(daemon)}, so `start_time` is by this clock, and uncertain")
        sync = _against_counter(0.0, UNKNOWN_CLOCK_S)
    folder.mkdir(parents=True, exist_ok=True)
    video = _claim_name(folder)

    def then_sidecar() -> Iterator[tuple[float, Pixels]]:
        first = last = None
        for last, grey in frames:
            first = last if first is None else first
            yield last, grey
        if first is not None and last is not None:
            timing = {
                "start_time": first + sync.offset_s - (delay_s or 0.0),
                "time_uncertainty_s": sync.uncertainty_at(last)
                + (UNKNOWN_DELAY_S if delay_s is None else 0.0),
            }
            write_sidecar(video, notes.model_copy(update=timing))

    try:
        write_video(video, then_sidecar(), RECORDING_CRF)
    except BaseException:
        sidecar_path(video).unlink(missing_ok=True)
        raise
    return video


def _no_answer(daemon: DaemonAddresses) -> str:
    refusal = f"it refuses {daemon.key_file}" if daemon.key_file else "it needs --key"
    return f"no daemon answers at {daemon.control} (it is down, or {refusal})"


def _against_counter(daemon_minus_local_s: float, uncertainty_s: float) -> Sync:
    now = time.perf_counter()
    tick_s = time.get_clock_info("time").resolution
    return Sync(daemon_minus_local_s + time.time() - now, uncertainty_s + tick_s, now)


def _claim_name(folder: Path) -> Path:
    """A name that no other recording has. Creating the sidecar reserves it."""
    stem = time.strftime("rheed-%Y%m%d-%H%M%S")
    for number in count(1):
        video = folder / f"{stem}{f'-{number}' if number > 1 else ''}.mp4"
        if not video.exists():
            try:
                sidecar_path(video).touch(exist_ok=False)
            except FileExistsError:
                continue
            break
    return video


class _FrameSocket:
    """The PUSH socket. ZeroMQ gives up for good after a refused handshake, so this connects again by itself.

    `refusal` says why the latest handshake failed. It is None if that succeeded, or if none has been tried.
    """

    def __init__(self, daemon: DaemonAddresses) -> None:
        self._daemon, self._context = daemon, zmq.Context()
        # Sockets inherit these. A frame that waited in a queue would be stale when it came.
        self._context.setsockopt(zmq.SNDHWM, 2)
        self._context.setsockopt(zmq.IMMEDIATE, 1)
        self.refusal: str | None = None
        try:
            self._open()
        except ClientError:
            self._context.destroy(linger=0)
            raise

    def offer(self, parts: list[bytes]) -> bool:
        try:
            self._socket.send_multipart(parts, zmq.NOBLOCK)
        except zmq.Again:
            return False
        self._progress_at = time.perf_counter()
        return True

    def keep_connected(self) -> None:
        self._read_monitor()
        # A connection that silently died is opened again too, but later, since it may only be slow.
        if time.perf_counter() - self._progress_at > (RETRY_S if self._refused else DEAD_LINK_S):
            self.refusal = self.refusal if self._refused else None  # nothing listens there any longer
            self._socket.disable_monitor()
            self._monitor.close()
            self._socket.close()
            self._open()

    def close(self) -> None:
        self._read_monitor()  # libzmq cannot end a monitor whose queue is full
        self._socket.disable_monitor()
        self._context.destroy(linger=0)

    def _open(self) -> None:
        def watch(socket: zmq.Socket[bytes]) -> None:
            events = HANDSHAKE_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._monitor = socket.get_monitor_socket(events, f"inproc://{uuid.uuid4()}")

        self._socket = connect(self._context, zmq.PUSH, self._daemon.frames, self._daemon.key_file, watch)
        self._progress_at, self._refused = time.perf_counter(), False

    def _read_monitor(self) -> None:
        while self._monitor.poll(0):
            self.refusal = self._explain(recv_monitor_message(self._monitor)["event"])
            self._refused = self.refusal is not None

    def _explain(self, event: int) -> str | None:
        address, key = self._daemon.frames, self._daemon.key_file
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            return f"the daemon refuses {key}: it is not in the daemon's `keys/allowed`; trying again"
        if event & HANDSHAKE_FAILED:
            cause = (
                f"was {key} made by that daemon, and does it set `zmq.keys`?"
                if key
                else "does it need --key?"
            )
            return f"the daemon at {address} breaks off the connection; {cause}"
        return None


class _Synchroniser:
    """Keeps `latest` fresh from a thread, so that a silent daemon never holds up a frame."""

    def __init__(self, daemon: DaemonAddresses) -> None:
        self._daemon, self._done = daemon, threading.Event()
        self.latest = synchronise(daemon)  # here, so that a bad address or key is raised to the caller
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "_Synchroniser":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._done.wait(SYNC_EVERY_S if self.latest else RETRY_S):
            self.latest = synchronise(self._daemon) or self.latest
