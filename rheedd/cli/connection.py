"""The arguments and the connection that the commands which talk to the daemon share.

The work of `status`, `stop-at` and `align` is in `client.py`, because that file also runs them by itself.
"""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rheedd import client as shared
from rheedd.client import Client, ClientError
from rheedd.errors import EXIT_NO_RESULT, RheeddError


class NoStop(RheeddError):
    exit_code = EXIT_NO_RESULT


def checked(check: Callable[[Any], object]) -> Callable[[Any], Any]:
    """A callback that turns the ValueError of `check` into a usage error."""

    def callback(value: Any) -> Any:
        try:
            if value is not None:
                check(value)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
        return value

    return callback


_positive = checked(shared.positive_number)
Azimuth = Annotated[
    str,
    typer.Argument(
        metavar="AZIMUTH",
        callback=checked(shared.azimuth_argument),
        help="Degrees, or a name from `directions`.",
    ),
]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", callback=_positive, help="Give up after this.")]
Period = Annotated[
    float | None, typer.Option(metavar="DEG", callback=_positive, help="90 if either axis will do.")
]
Tolerance = Annotated[
    float | None, typer.Option(metavar="DEG", callback=_positive, help="Instead of stop.tolerance_deg.")
]


@contextmanager
def connected(config: Path | None, as_json: bool = False) -> Iterator[Client]:
    """Yields a client, and turns its failures into exit codes. SIGTERM cancels the client's stop."""
    address: tuple[Any, ...] = ()
    if config:
        from rheedd.config import load_config

        address = load_config(config).zmq.to_connect()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with Client(*address) as client:
            yield client
    except ClientError as error:
        message, code = shared.report_failure(error, as_json)
        raise (NoStop if code == EXIT_NO_RESULT else RheeddError)(message) from error
