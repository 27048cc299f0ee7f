"""The `rheedd` command. Each module named in COMMANDS holds a function of the command's name."""

import io
import sys
from importlib import import_module

import typer

from rheedd.errors import EXIT_FAILED, RheeddError

# Command -> module in this package, in the order of `--help`.
COMMANDS = {
    "demo": "demo",
    "run": "run",
    "analyze": "analyze",
    "stop-at": "control",
    "cancel": "control",
    "status": "control",
    "wafer": "control",
    "calibrate": "calibrate",
    "history": "history",
    "label": "label",
    "train": "train",
    "evaluate": "evaluate",
    "init": "init",
    "keys": "init",
    "check": "check",
    "grab": "grab",
    "simulate": "simulate",
}


def build(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )

    @app.callback()
    def rheedd() -> None:
        """Find a turning wafer's crystal axes in RHEED video, and stop it on one."""

    for name in names:
        module = import_module(f"rheedd.cli.{COMMANDS[name]}")
        settings = {"ignore_unknown_options": name == "stop-at"}  # or `-10` would be taken for an option
        app.command(name, context_settings=settings)(getattr(module, name.replace("-", "_")))
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal or pipe has a degree sign
    # Building only the command that was asked for keeps start-up short.
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    try:
        build(asked or list(COMMANDS))(prog_name="rheedd")
    except RheeddError as error:
        print(f"rheedd: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"rheedd: {error}", file=sys.stderr)
        sys.exit(EXIT_FAILED)
