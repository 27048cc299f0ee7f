"""Stops in real time, through real sockets: `python -m benchmarks.stops_live [--stops N] [--signals N]`.

First the real daemon and the real client stop a simulated wafer a few times. Then the wafer turns on while
`now` is asked for again and again, first on an idle daemon and then while it analyses one recording after
another. Lateness is counted up to the moment when a subscriber in another process has the message.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import stops_rig as rig
from benchmarks.common import Goal, arguments, finish
from rheedd.angles import DEG_S_PER_RPM
from rheedd.client import Client
from rheedd.daemon.launch import DaemonProcess
from rheedd.sim.filming import filming
from rheedd.sim.lab import SimulatedLab
from rheedd.sim.video import simulate_video

GOAL_LATE_S, GOAL_SHARE, NEVER_DEG = 0.005, 0.99, 1.0
QUEUED_VIDEOS = 3


def stop_once(
    chamber: SimulatedLab, client: Client, rpm: float, target_deg: float
) -> tuple[float, float | None]:
    chamber.motor.turn(time.time(), rpm * DEG_S_PER_RPM)
    done = client.stop_at(target_deg, stop=lambda: chamber.motor.stop(time.time()))
    return chamber.error_deg(target_deg), done["error_deg"]


def lateness(client: Client, signals: int) -> np.ndarray:
    """Seconds from `stop_time` until each `now` was sent and received. A pass that was let go counts too."""
    late = []
    events = client.events("stop")
    next(events)
    while len(late) < signals:
        # Any multiple of 5° will do, and any error: only the timing is of interest here.
        client.request("stop_at", azimuth_deg=0, period_deg=5, tolerance_deg=5)
        for event in (event for topic, event in events if topic == "stop"):
            if event["state"] == "now":
                late.append((event["time"] - event["stop_time"], time.time() - event["stop_time"]))
            elif event["state"] == "armed" and "let go" in (event["reason"] or ""):
                late.append((np.inf, np.inf))
            elif event["state"] not in ("armed", "planned"):
                break
    return np.array(late)


@contextmanager
def analysing(daemon: DaemonProcess, video: Path) -> Iterator[None]:
    """Keeps a few copies of the video waiting in the watched folder."""
    finished, names, analysed = threading.Event(), count(), []

    def feed() -> None:
        with daemon.client() as client:
            for _ in range(QUEUED_VIDEOS):
                os.link(video, daemon.videos / f"{next(names)}.mp4")
            for topic, event in client.events("video"):
                if finished.is_set():
                    return
                if topic == "video":
                    analysed.append(event["frames"])
                    os.link(video, daemon.videos / f"{next(names)}.mp4")

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        print(f"({len(analysed)} recordings, {sum(analysed)} frames of 1022×964, were analysed meanwhile)")


def punctuality(name: str, late_s: np.ndarray) -> Iterator[Goal]:
    for column, moment in zip(late_s.T, ("sent", "received"), strict=True):
        median_ms, worst_ms = np.median(column) * 1000, column.max() * 1000
        share = np.mean(column <= GOAL_LATE_S)
        measured = f"{share:.1%} of {len(column)} in 5 ms; median {median_ms:.2f}, worst {worst_ms:.2f} ms"
        goal = (f"{GOAL_SHARE:.0%}", share >= GOAL_SHARE) if moment == "sent" else ()
        yield Goal(f"`now` {moment}, {name}", measured, *goal)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--stops", type=int, default=6)
    parser.add_argument("--signals", type=int, default=100, help="while analysing; a third as many when idle")
    options = parser.parse_args()
    chamber, goals = rig.chamber(0, 0, 0), []
    with TemporaryDirectory() as folder:
        video = Path(folder) / "long.mp4"
        simulate_video(video, chamber.scene, lambda s: 6 * s, 60, width=1022, height=964)
        with (
            DaemonProcess(Path(folder), live=True, stop=rig.LEAD) as daemon,
            daemon.client() as client,
            filming(chamber, daemon.frames_address),
        ):
            for number in range(options.stops):
                rpm = (2, -1)[number % 2]
                error_deg, measured_deg = stop_once(chamber, client, rpm, 90 * (number // 2 % 2))
                seen = "nothing" if measured_deg is None else f"{measured_deg:+.2f}°"
                measured = f"{error_deg:+.2f}°; the daemon measured {seen}"
                goals.append(
                    Goal(f"stop at {rpm:+} rpm", measured, f"{NEVER_DEG}°", abs(error_deg) <= NEVER_DEG)
                )
            chamber.motor.turn(time.time(), DEG_S_PER_RPM)
            goals += punctuality("idle", lateness(client, max(options.signals // 3, 1)))
            with analysing(daemon, video):
                goals += punctuality("analysing", lateness(client, options.signals))
    finish(goals)


if __name__ == "__main__":
    main()
