"""`rheedd align`: move the stage, look at the wafer, and correct, until it rests on its axis."""

from functools import partial
from typing import Annotated

import typer

from rheedd import client as shared
from rheedd.cli.connection import Azimuth, Period, Tolerance, checked, connected
from rheedd.cli.options import AsJson, ConfigFile

_split = partial(shared.split_command, needs="{stage_deg}")


def align(
    azimuth: Azimuth,
    command: Annotated[
        str | None,
        typer.Option(
            metavar="'PROGRAM {stage_deg}'",
            callback=checked(_split),
            help="Run this for each move, with no shell. It should return once the stage is there.",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            callback=checked(shared.positive_number),
            help="Give up after this [600, or 60 with no live picture].",
        ),
    ] = None,
    period: Period = None,
    tolerance: Tolerance = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Bring the wafer to rest on an axis, and check it in the live picture.

    Without --command, it says which angle to type at the stage's console, and waits for the wafer to rest.
    Any exit code but 0 means that the wafer is not aligned.
    """
    words = None if command is None else _split(command)
    with connected(config, as_json) as client:
        shared.align(client, azimuth, words, timeout, as_json, period_deg=period, tolerance_deg=tolerance)
