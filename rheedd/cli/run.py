"""`rheedd run`: the daemon."""

import signal
import sys

import typer

from rheedd.cli.options import ConfigFile
from rheedd.errors import RheeddError


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise RheeddError("the daemon runs on Linux; on Windows, use `rheedd grab` and the client")


def run(config_file: ConfigFile = None) -> None:
    """Run the daemon.

    It logs to standard output: JSON lines, or readable lines on a terminal. SIGHUP reloads the configuration.
    """
    refuse_windows()
    # SIGHUP is ignored until the daemon listens for it. systemd takes death by SIGHUP for a clean exit, and
    # would not restart the daemon.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from rheedd.daemon.main import run_daemon

    raise typer.Exit(run_daemon(config_file))
