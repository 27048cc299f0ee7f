"""`rheedd grab`: a region of the RHEED PC's screen, sent live or recorded. It runs on Windows too."""

import math
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli.options import ConfigFile
from rheedd.defaults import DEFAULT_FPS
from rheedd.errors import InputError, RheeddError

if TYPE_CHECKING:
    from rheedd.config import Config
    from rheedd.frames.screen import Region
    from rheedd.grabber import DaemonAddresses

DEFAULT_FRAMES = "tcp://127.0.0.1:5762"
REPEAT_WARNING_S = 60.0


def grab(
    folder: Annotated[Path | None, typer.Argument(help="Where `--record` puts the video.")] = None,
    record: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.1, max=7200, help="Record, and send nothing.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Pixels [the main monitor].")
    ] = None,
    fps: Annotated[float, typer.Option(min=1, max=120, help="Frames a second.")] = DEFAULT_FPS,
    host: Annotated[str | None, typer.Option(help="The daemon's machine, if it is another.")] = None,
    frames: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The daemon's `live.listen`.")] = None,
    control: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Its `zmq.control`.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="A key from `rheedd keys`.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="Stop sending after this long.")] = None,
    delay: Annotated[
        float | None, typer.Option(min=0, max=10, help="Recording: seconds from exposure to screen.")
    ] = None,
    wafer: Annotated[str | None, typer.Option(help="Recording: the wafer's name.")] = None,
    stage_deg: Annotated[float | None, typer.Option(help="Recording: where the stage is parked.")] = None,
    config_file: ConfigFile = None,
) -> None:
    """Send a region of the screen to the daemon, or record it. Ctrl-C ends either cleanly."""
    from pydantic import ValidationError

    from rheedd import grabber
    from rheedd.client import ClientError
    from rheedd.config import load_config
    from rheedd.frames.screen import ScreenCapture
    from rheedd.frames.sidecar import Sidecar

    if (record is None) != (folder is None):
        raise typer.BadParameter(
            "a recording needs both, as in `--record 120 videos`", param_hint="--record, FOLDER"
        )
    if record is None and (delay, wafer, stage_deg) != (None, None, None):
        raise typer.BadParameter(
            "--delay, --wafer and --stage-deg go with --record; live frames use `live.delay_s`"
        )
    if not all(math.isfinite(number or 0) for number in (record, fps, seconds, delay, stage_deg)):
        raise typer.BadParameter("a number must be finite")
    try:
        notes = Sidecar(wafer=wafer, stage_deg=stage_deg)
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"], param_hint="--wafer") from error
    config = load_config(config_file)
    daemon, warn = _daemon(config, host, frames, control, key), _Warnings()
    with closing(ScreenCapture(_region(region))) as screen:
        grabbed = screen.frames(fps, record or seconds or math.inf, _on_interrupt(), warn)
        try:
            if folder:
                delay = config.live.delay_s or None if delay is None else delay
                print(grabber.record(grabbed, folder, daemon, notes, delay, warn))
                return
            warn(f"sending {screen.region.width}×{screen.region.height} pixels to {daemon.frames}")
            sent = grabber.send(grabbed, daemon, warn)
        except ClientError as error:
            raise InputError(str(error)) from error
    if not sent:
        raise RheeddError("no frame reached the daemon")
    print(f"{sent} frames sent")


def _daemon(
    config: "Config", host: str | None, frames: str | None, control: str | None, key: Path | None
) -> "DaemonAddresses":
    from rheedd.config import connectable
    from rheedd.grabber import DaemonAddresses

    def on_host(address: str) -> str:
        return f"tcp://{host}:{address.rpartition(':')[2]}" if host else connectable(address)

    *_, configured_key = config.zmq.to_connect()
    return DaemonAddresses(
        frames=frames or on_host(config.live.listen or DEFAULT_FRAMES),
        control=control or on_host(config.zmq.control),
        key_file=key or configured_key,
    )


def _region(text: str | None) -> "Region | None":
    from rheedd.frames.screen import Region

    try:
        return None if text is None else Region(*map(int, text.split(",")))
    except (TypeError, ValueError):
        raise typer.BadParameter(
            "four whole numbers, such as 100,80,1022,964", param_hint="--region"
        ) from None


def _on_interrupt() -> threading.Event:
    """An event that Ctrl-C sets, so that a recording is finished and not thrown away."""
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    return stop


class _Warnings:
    """Prints each warning at most once a minute."""

    def __init__(self) -> None:
        self._printed: dict[str, float] = {}

    def __call__(self, text: str) -> None:
        if time.monotonic() - self._printed.get(text, -math.inf) > REPEAT_WARNING_S:
            self._printed[text] = time.monotonic()
            print(f"rheedd: {text}", file=sys.stderr, flush=True)
