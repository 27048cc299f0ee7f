"""`rheedd status`: the daemon's state, once or continuously."""

import json
import sys
from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from rheedd.cli.connection import connected
from rheedd.cli.options import AsJson, ConfigFile
from rheedd.client import Client, NoDaemon, describe, show_status

REDRAW_EVERY_S = 0.1


def status(
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it, until Ctrl-C.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the daemon's health, the angle, the stage offset and the latest stop."""
    with connected(config, as_json) as client:
        if watch:
            _follow(client, as_json)
        else:
            show_status(client, as_json)


def _follow(client: Client, as_json: bool) -> None:
    """Redraws on a terminal, and otherwise prints each second. It keeps going if the daemon restarts."""
    from rich.live import Live
    from rich.text import Text

    status = client.status()
    redraw = sys.stdout.isatty() and not as_json
    screen, drawn_time = Live(auto_refresh=False), 0.0
    with suppress(KeyboardInterrupt), screen if redraw else nullcontext():
        while True:
            try:
                for topic, event in client.events(*(("angle", "stop") if redraw else ())):
                    status = event if topic == "status" else status | {topic: event, "time": event["time"]}
                    if not redraw:
                        print(json.dumps(status) if as_json else describe(status) + "\n", flush=True)
                    elif topic != "angle" or abs(event["time"] - drawn_time) >= REDRAW_EVERY_S:
                        drawn_time = event["time"]
                        screen.update(Text(describe(status)), refresh=True)
            except NoDaemon as error:
                if redraw:
                    screen.update(Text(f"Waiting: {error}"), refresh=True)
                else:
                    print(f"rheedd: {error}", file=sys.stderr)
