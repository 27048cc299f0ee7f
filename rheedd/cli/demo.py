"""`rheedd demo`: a simulated chamber, the real daemon and the real client."""

import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rheedd.angles import DEG_S_PER_RPM, fold, wrap
from rheedd.cli.connection import NoStop

if TYPE_CHECKING:
    from rheedd.client import Client
    from rheedd.daemon.launch import DaemonProcess
    from rheedd.sim.lab import SimulatedLab

RPM = 2.0
VIDEO_S = 35.0  # more than a turn, which maps the wafer
VIDEO_WITHIN_S = 120.0
STOP_WITHIN_S = 120.0
FIRST_PASS_S = 8.0  # late enough for a sharp lock, and soon enough not to bore
SPARE_PASSES = 3
DIRECTION, OTHER_DIRECTION = "[110]", "[1-10]"
BACKLASH_DEG = 0.3


def demo(seed: Annotated[int, typer.Option(min=0, help="Another chamber and wafer.")] = 0) -> None:
    """A simulated video lands, and then a simulated wafer is stopped on one axis and aligned on the other."""
    from rheedd.client import ClientError
    from rheedd.daemon.launch import DaemonProcess
    from rheedd.sim.filming import filming
    from rheedd.sim.lab import SimulatedLab
    from rheedd.sim.motor import Motor
    from rheedd.sim.scene import clear_scene

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that it cleans up
    motor = Motor(seed=seed, backlash_deg=BACKLASH_DEG, acceleration_deg_s2=60.0, drive_deg_s=60.0)
    chamber = SimulatedLab(clear_scene(seed), motor, offset_deg=motor.random.uniform(0, 360))
    stop = {
        "latency_s": motor.latency_s,
        "latency_jitter_s": motor.jitter_s,
        "deceleration_deg_s2": motor.acceleration_deg_s2,
    }
    _say("The chamber and its motor are simulated. The daemon and the client are the real ones.")
    with (
        TemporaryDirectory(prefix="rheedd-demo-") as folder,
        DaemonProcess(
            Path(folder), live=True, directions={DIRECTION: 0, OTHER_DIRECTION: 90}, stop=stop
        ) as daemon,
        daemon.client() as client,
    ):
        try:
            _land_a_video(chamber, daemon, client)
            chamber.offset_deg -= chamber.azimuth_deg(time.time() + FIRST_PASS_S)
            with filming(chamber, daemon.frames_address):
                _stop_the_wafer(chamber, client)
                _align_the_wafer(chamber, client)
        except ClientError as error:
            raise NoStop(str(error)) from error


def _land_a_video(chamber: "SimulatedLab", daemon: "DaemonProcess", client: "Client") -> None:
    _say(f"\n1. A {VIDEO_S:g} s video of a wafer at {RPM:g} rpm lands in the watched folder.")
    start_time = time.time() - VIDEO_S
    chamber.motor.turn(start_time - 10, RPM * DEG_S_PER_RPM)
    draft = daemon.config_path.with_name("wafer.mp4")
    chamber.record(draft, start_time, VIDEO_S)
    draft.rename(daemon.videos / draft.name)
    video = _video_event(client)
    if video["status"] != "locked":
        raise NoStop(f"the video gave {video['status']}: {video['reason']}")
    truth_deg = fold(chamber.azimuth_deg(start_time + video["time_s"]), video["period_deg"])
    rpm = video["rate_deg_s"] / DEG_S_PER_RPM
    _say(f"   published  {video['azimuth_deg']:7.2f}° ± {video['uncertainty_deg']:.2f}°, {rpm:.3f} rpm")
    _say(f"   truth      {truth_deg:7.2f}°,         {RPM:.3f} rpm")
    _say(f"   error      {wrap(video['azimuth_deg'] - truth_deg, video['period_deg']):+7.2f}°")


def _video_event(client: "Client") -> dict[str, Any]:
    deadline = time.monotonic() + VIDEO_WITHIN_S
    for topic, event in client.events("video"):
        if video := event if topic == "video" else event["video"]:
            return video
        if time.monotonic() > deadline:
            break
    raise NoStop(f"the daemon published no video within {VIDEO_WITHIN_S:g} s")


def _stop_the_wafer(chamber: "SimulatedLab", client: "Client") -> None:
    motor = chamber.motor
    _say(f"\n2. Live frames flow, and a recipe calls rheed.stop_at({DIRECTION!r}, stop=motor.stop).")
    _say(f"   The motor reacts after {motor.latency_s:g} s and brakes at {motor.acceleration_deg_s2:g}°/s².")
    started = time.time()

    def stop() -> None:
        motor.stop(time.time())
        _say(f"   now        after {time.time() - started:.1f} s")

    _say_result(_stop_at_some_pass(client, stop), chamber.error_deg(0))


def _align_the_wafer(chamber: "SimulatedLab", client: "Client") -> None:
    motor = chamber.motor
    _say(f"\n3. The recipe calls rheed.move_to({OTHER_DIRECTION!r}, move=motor.go_to).")
    _say(f"   rheedd is not told the stage's angle, its sign or its {motor.backlash_deg:g}° of backlash.")

    def move(stage_deg: float) -> None:
        _say(f"   drive to   {stage_deg:7.2f}°")
        motor.go_to(time.time(), stage_deg)
        time.sleep(max(motor.settled_time - time.time(), 0.0))

    done = client.move_to(OTHER_DIRECTION, move=move)
    _say_result(done, chamber.error_deg(90))


def _say_result(done: dict[str, Any], true_error_deg: float) -> None:
    _say(f"   verified   {done['error_deg']:+7.2f}° ± {done['error_uncertainty_deg']:.2f}° from the axis")
    _say(f"   true error {true_error_deg:+7.2f}°")


def _stop_at_some_pass(client: "Client", stop: Callable[[], None]) -> dict[str, Any]:
    from rheedd.client import NotStopped

    for _ in range(SPARE_PASSES):
        try:
            return client.stop_at(DIRECTION, stop=stop, timeout_s=STOP_WITHIN_S)
        except NotStopped as error:
            if error.stop["state"] != "now":
                raise
            _say("   This machine is busy: the signal came too late, so the client let the pass go.")
    return client.stop_at(DIRECTION, stop=stop, timeout_s=STOP_WITHIN_S)


def _say(line: str) -> None:
    print(line, flush=True)
