"""Trials of the fault benchmark: the memory, threads and descriptors of all processes, in long use."""

import json
import mmap
import struct
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import zmq

from benchmarks.common import Goal
from benchmarks.faults_rig import Goals, crashes, family, results, small_video
from rheedd.client import Client, Refused, connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.frames.pushed import encode_frame
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from tests.daemon.rig import LEAD, QUICK_WATCH, Subscriber, eventually, with_sitecustomize

VIDEOS, BATCH = 1000, 25
DAY_S, TURN_S, STOP_EVERY_S, SAMPLE_EVERY_S = 86_400, 60, 300, 2
WARM_SHARE = 0.25
MAX_GROWTH_MB = 5.0

# Both clocks of every process in the daemon run ahead by what the benchmark writes in this file.
FAST_CLOCK = """
import mmap, os, struct, time
ahead = mmap.mmap(os.open({path!r}, os.O_RDWR), 8)
time.time = lambda plain=time.time: plain() + struct.unpack("d", ahead)[0]
time.monotonic = lambda plain=time.monotonic: plain() + struct.unpack("d", ahead)[0]
"""
PLUGIN = "import rheedd\n" + "".join(
    f"@rheedd.hookimpl\ndef on_{t}(event): pass\n" for t in ("angle", "video")
)


class Use(NamedTuple):
    memory_mb: float
    threads: int
    descriptors: int


def use_of(daemon: DaemonProcess) -> Use:
    """The least of a few looks, since the ledger and a scan each hold a file for a moment."""
    looks = []
    for _ in range(5):
        parts = [(p.memory_info().rss / 1e6, p.num_threads(), p.num_fds()) for p in family(daemon)]
        looks.append([sum(column) for column in zip(*parts, strict=True)])
        time.sleep(0.05)
    return Use(*(min(column) for column in zip(*looks, strict=True)))


def growth(daemon: DaemonProcess, warm: Use) -> Goal:
    end = use_of(daemon)
    flat = end.memory_mb - warm.memory_mb < MAX_GROWTH_MB and end.threads <= warm.threads
    found = ", ".join(f"{name} {a:.0f} → {b:.0f}" for name, a, b in zip(Use._fields, warm, end, strict=True))
    return Goal(
        "  from a quarter through to the end", found, "flat", flat and end.descriptors <= warm.descriptors
    )


def videos(folder: Path, scale: float) -> Goals:
    contents = [small_video(folder), small_video(folder, "other.mp4", 12), b"not a video"]
    (folder / "listener.py").write_text(PLUGIN)
    batches = max(round(VIDEOS * scale / BATCH), 4)
    with DaemonProcess(folder, watch=QUICK_WATCH, plugins=[{"path": "listener.py"}]) as daemon:
        for batch in range(1, batches + 1):
            for number in range(BATCH):
                (daemon.videos / f"{batch}-{number}.mkv").write_bytes(contents[number % 2 if number else 2])
            daemon.wait_for_log("video", count=batch * BATCH)
            if batch == round(batches * WARM_SHARE):
                warm = use_of(daemon)
        eventually(lambda: len(results(daemon)) == batches * BATCH)
        statuses = Counter(entry["status"] for entry in results(daemon))
        yield Goal(f"{batches * BATCH} videos", str(dict(statuses)), "no crash", not crashes(daemon))
        yield growth(daemon, warm)


def day(folder: Path, scale: float, fps: int) -> Goals:
    """A wafer at 1 rpm, with stage samples and stops. The clock skips from each frame to the next."""
    camera = Camera(clear_scene(1), 192, 180, 1)
    turn = [camera.expose(360 * number / (TURN_S * fps)) for number in range(TURN_S * fps)]
    (folder / "ahead").write_bytes(bytes(8))
    (folder / "sitecustomize.py").write_text(FAST_CLOCK.format(path=str(folder / "ahead")))
    (folder / "listener.py").write_text(PLUGIN)
    env, plugins = with_sitecustomize(folder), [{"path": "listener.py"}]
    frames, seen = round(DAY_S * scale * fps), Counter()
    with (
        DaemonProcess(
            folder, env=env, live=True, stop=LEAD, watch={"directory": None}, plugins=plugins
        ) as daemon,
        Subscriber(daemon.events_address) as events,
        daemon.client(reply_s=30) as client,
        connect(zmq.Context.instance(), zmq.PUSH, daemon.frames_address, None) as push,
        (folder / "ahead").open("r+b") as file,
        mmap.mmap(file.fileno(), 8) as ahead,
    ):
        start_time, ahead_s = time.time(), 0.0
        for number in range(frames):
            now = start_time + number / fps
            ahead[:] = struct.pack("d", ahead_s := max(ahead_s, now - time.time()))
            push.send_multipart(encode_frame(now, turn[number % len(turn)]))
            seen[events.next("angle", frame_time=now)["status"]] += 1
            seen["stops armed"] += sum(stop["state"] == "armed" for stop in events.of("stop"))
            events.seen.clear()
            _control(client, number / fps, now)
            if number == round(frames * WARM_SHARE):
                warm = use_of(daemon)
        what = f"{DAY_S * scale / 3600:g} h of frames, {fps} a second"
        yield Goal(
            what, json.dumps(seen), "mostly locked", not crashes(daemon) and seen["locked"] > frames / 2
        )
        yield growth(daemon, warm)
        sizes = {path.name: path.stat().st_size / 1e6 for path in (folder / "state").rglob("*.*")}
        yield Goal("  the state folder", ", ".join(f"{name} {size:.1f} MB" for name, size in sizes.items()))


def _control(client: Client, time_s: float, now: float) -> None:
    if time_s % SAMPLE_EVERY_S == 0:
        client.request("stage", angle_deg=(30 + 360 * time_s / TURN_S) % 360, time=now)
    if time_s % STOP_EVERY_S == 0:
        try:
            client.request(
                "stop_at", azimuth_deg=0, mode="position" if time_s / STOP_EVERY_S % 2 else "timed"
            )
        except Refused:
            client.cancel()
