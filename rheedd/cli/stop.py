"""`rheedd stop-at`, `rheedd cancel` and `rheedd wafer`: the commands that arm and end a stop."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from rheedd import client as shared
from rheedd.cli.connection import Azimuth, Period, Timeout, Tolerance, connected
from rheedd.cli.options import AsJson, ConfigFile


class ModeOption(StrEnum):
    timed = "timed"
    position = "position"


def stop_at(
    azimuth: Azimuth,
    mode: Annotated[
        ModeOption, typer.Option(help="Wait for the moment to stop, or print the stage angle.")
    ] = ModeOption.timed,
    timeout: Timeout = 120.0,
    period: Period = None,
    tolerance: Tolerance = None,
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
        shared.signal_stop(
            client, azimuth, mode, timeout, acknowledge, as_json, period_deg=period, tolerance_deg=tolerance
        )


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
    """Say that the wafer was changed or the stage homed, which ends a stop and voids the offset."""
    with connected(config, as_json) as client:
        reply = client.wafer(name)
    plain = "The stage offset is forgotten. Only what is captured from now on counts."
    print(json.dumps(reply) if as_json else plain)
