"""Commands that talk to the daemon: `stop-at`, `cancel`, `status` and `wafer`."""

import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rheedd.cli.options import AsJson, ConfigFile
from rheedd.errors import EXIT_NO_RESULT, RheeddError

if TYPE_CHECKING:
    from rheedd.client import Client


class Mode(StrEnum):
    timed = "timed"
    position = "position"


class NoStop(RheeddError):
    exit_code = EXIT_NO_RESULT


def _azimuth(text: str) -> str:
    if not text or text.startswith("--"):
        raise typer.BadParameter(f"{text!r} is neither an azimuth nor an option")
    with suppress(ValueError):  # it may be a name
        if not math.isfinite(float(text)):
            raise typer.BadParameter("must be a finite number, or a name")
    return text


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a finite number above 0")
    return value


Azimuth = Annotated[
    str, typer.Argument(metavar="AZIMUTH", callback=_azimuth, help="Degrees, or a name from `directions`.")
]


@contextmanager
def connected(config: Path | None, as_json: bool = False) -> Iterator["Client"]:
    """A client whose failures become exit codes. Being terminated unwinds, and so cancels a stop."""
    from rheedd.client import Client, ClientError, NotStopped, Refused

    addresses: dict[str, Any] = {}
    if config:
        from rheedd.config import load_config

        zmq = load_config(config).zmq
        addresses = {
            "events": zmq.events_to_connect,
            "control": zmq.control_to_connect,
            "key_file": zmq.key_to_connect,
        }
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with Client(**addresses) as client:
            yield client
    except ClientError as error:
        if as_json:
            stop = error.stop if isinstance(error, NotStopped) else {}
            print(json.dumps(stop | {"ok": False, "error": str(error)}))
        raise (NoStop if isinstance(error, NotStopped | Refused) else RheeddError)(str(error)) from error


def target(client: "Client", azimuth: str) -> float | str:
    """A direction may be named `110`, so names come before numbers."""
    if azimuth in client.status().get("directions", {}):
        return azimuth
    try:
        return float(azimuth)
    except ValueError:
        return azimuth


def stop_at(
    azimuth: Azimuth,
    mode: Annotated[
        Mode, typer.Option(help="Wait for the moment to stop, or print the stage angle.")
    ] = Mode.timed,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", callback=_positive, help="Give up after this.")
    ] = 120.0,
    period: Annotated[
        float | None, typer.Option(metavar="DEG", callback=_positive, help="90 if either axis will do.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="DEG", callback=_positive, help="Instead of stop.tolerance_deg.")
    ] = None,
    acknowledge: Annotated[
        bool, typer.Option("--acknowledge", help="Timed: the caller will stop the motor, so learn the lead.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Exit with 0 at the moment to stop the rotation, or print the stage angle to drive to.

    Any other exit code means: do not act.
    """
    with connected(config, as_json) as client:
        ask = client.wait_for_signal if mode is Mode.timed else client.position_of
        event = ask(target(client, azimuth), timeout, period_deg=period, tolerance_deg=tolerance)
        plain = "now" if mode is Mode.timed else f"{event['stage_deg']:.3f}"
        if acknowledge and mode is Mode.timed:
            client.request("stopped", id=event["id"])
        print(json.dumps(event | {"ok": True}) if as_json else plain, flush=True)
        if mode is Mode.timed:
            os._exit(0)  # the exit is the signal, and an orderly one takes tens of milliseconds


def cancel(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Disarm the stop."""
    with connected(config, as_json) as client:
        reply = client.cancel()
    plain = f"Cancelled stop {reply['id']}." if reply["id"] else "No stop was waiting."
    print(json.dumps(reply) if as_json else plain)


def wafer(
    name: Annotated[str | None, typer.Argument(help="The new wafer. Leave it out after homing.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say that the wafer was changed or the stage homed, which voids the stage offset."""
    with connected(config, as_json) as client:
        reply = client.wafer(name)
    print(
        json.dumps(reply)
        if as_json
        else "The stage offset is forgotten. Only what is captured from now on counts."
    )


def status(
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it, until Ctrl-C.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the daemon's health, the angle, the stage offset and the latest stop."""
    from rheedd.cli.status import describe, follow

    with connected(config, as_json) as client:
        if watch:
            follow(client, as_json)
        else:
            report = client.status()
            print(json.dumps(report) if as_json else describe(report))
