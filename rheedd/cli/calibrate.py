"""`rheedd calibrate`: guides a few trial stops, from which the daemon works out the lead."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Annotated, Any

import typer

from rheedd.cli.connection import NoStop, checked, connected
from rheedd.cli.options import ConfigFile
from rheedd.client import Client, ClientError, NotStopped, describe_lead, run_program, split_command, target
from rheedd.errors import RheeddError

Events = Iterator[tuple[str, dict[str, Any]]]

INTRODUCTION = """\
Each trial stops the wafer, and the live picture shows how far it went on. The first ones will miss the axis,
and end as `failed`, so do not calibrate during a growth.
Only the controller may stop the wafer, never a hand.
Each stop waits for a full turn at a steady speed, so allow your recipe a time-out of three turns.
Trials at one speed give a lead for that speed; trials at two speeds give it for others too.
"""


def calibrate(
    stops: Annotated[int, typer.Option(min=1, max=24, help="How many trials.")] = 4,
    command: Annotated[
        str | None,
        typer.Option(
            metavar="'PROGRAM ARG...'",
            callback=checked(split_command),
            help="Stop the motor by running this, with no shell.",
        ),
    ] = None,
    subscriber: Annotated[
        bool, typer.Option("--subscriber", help="The controller, or a plugin, acts on `now` by itself.")
    ] = False,
    azimuth: Annotated[str, typer.Option(help="Where to stop, with --command or --subscriber.")] = "0",
    add: Annotated[bool, typer.Option("--add", help="Keep the trials of earlier calibrations.")] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, max=3600, help="For each trial.")
    ] = 600.0,
    config: ConfigFile = None,
) -> None:
    """Measure how early the stop signal must be sent.

    By default you run your own recipe for each trial, so that the delay measured is the one it will have.
    """
    if command is not None and subscriber:
        raise typer.BadParameter("give --command or --subscriber, not both")
    stop = partial(run_program, split_command(command)) if command else (lambda: None) if subscriber else None
    with connected(config) as client:
        status = client.status()
        if not status["angle"]:
            raise NoStop("calibration needs a live picture, and the daemon has had no frames")
        print(INTRODUCTION)
        for number in range(stops):
            then = "the stop is armed" if stop else "run your recipe's timed stop"
            before = client.status()["lead"]
            with _trial_offered(client, timeout, restart=number == 0 and not add) as events:
                print(f"Trial {number + 1} of {stops}: set the wafer turning; {then}.", flush=True)
                done = _try(client, azimuth, stop, timeout) if stop else _watch(client, events, timeout)
            lead = client.status()["lead"]
            if done["error_deg"] is None:
                raise NoStop(f"the trial could not be measured: {done['reason']}")
            if lead == before:
                raise NoStop("the trial could not be measured: it turned too far; start at a lower speed")
            print(f"  It came to rest {done['error_deg']:+.2f}° off. Lead: {describe_lead(lead)}.")
    print("\nThe daemon keeps this lead, until you edit stop.latency_s or stop.deceleration_deg_s2.")


@contextmanager
def _trial_offered(client: Client, timeout_s: float, restart: bool) -> Iterator[Events]:
    """Within the block, the next timed stop is a trial. Yields the events, starting just before the block."""
    events = client.events("stop")
    first = next(events)
    client.request("calibrate", timeout_s=timeout_s, restart=restart)
    try:
        yield chain([first], events)
    except BaseException:
        with suppress(ClientError):  # or the next real stop would be taken for a trial
            client.request("calibrate", timeout_s=0)
        raise


def _watch(client: Client, events: Events, timeout_s: float) -> dict[str, Any]:
    """Follows the stop that the lab's own recipe arms."""
    boot_id, deadline = next(events)[1]["boot_id"], time.monotonic() + timeout_s
    while True:
        topic, event = next(events)
        if event["boot_id"] != boot_id:
            raise RheeddError("the daemon restarted")
        if topic == "stop" and event["calibration"]:
            deadline = float("inf")  # the stop has its own time-out
            if event["state"] == "now":
                client.request("stopped", id=event["id"])  # `stop-at` does not acknowledge by itself
            elif event["state"] in ("done", "failed"):
                return event
            elif event["state"] not in ("armed", "planned"):
                raise NoStop(f"the trial ended as {event['state']}: {event['reason']}")
        elif time.monotonic() > deadline:
            raise NoStop(f"no timed stop was armed within {timeout_s:g} s")


def _try(client: Client, azimuth: str, stop: Callable[[], object], timeout_s: float) -> dict[str, Any]:
    """Arms one trial and returns its last event. A trial that misses has still measured the lead."""
    try:
        return client.stop_at(target(client, azimuth), stop, timeout_s)
    except NotStopped as error:
        if error.stop["state"] != "failed":
            raise
        return error.stop
