"""The `rheedd` command. Each module named in COMMANDS holds a function of the command's name."""

import atexit
import gc
import glob
import io
import os
import sys
from importlib import import_module
from pathlib import Path

import typer

from rheedd.errors import EXIT_FAILED, RheeddError

# Command -> module in this package, in the order of `--help`.
COMMANDS = {
    "demo": "demo",
    "run": "run",
    "analyze": "analyze",
    "align": "align",
    "stop-at": "stop",
    "cancel": "stop",
    "status": "status",
    "wafer": "stop",
    "name": "name",
    "calibrate": "calibrate",
    "history": "history",
    "label": "label",
    "train": "train",
    "evaluate": "evaluate",
    "init": "init",
    "keys": "keys",
    "check": "check",
    "grab": "grab",
    "simulate": "simulate",
}
TAKE_AN_AZIMUTH = {"align", "stop-at", "name"}  # `-10` must not be taken for an option
TAKE_MANY_FILES = {"analyze"}


def build(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )

    @app.callback()
    def rheedd() -> None:
        """Find a turning wafer's crystal axes in RHEED video, and stop it on one."""

    for name in names:
        module = import_module(f"rheedd.cli.{COMMANDS[name]}")
        settings = {"ignore_unknown_options": name in TAKE_AN_AZIMUTH}
        app.command(name, context_settings=settings)(getattr(module, name.replace("-", "_")))
    return app


def expanded_for_windows(words: list[str]) -> list[str]:
    """Windows shells leave `*.mp4` and `~/` to the program. Every other word is taken as it was typed.

    typer's own expansion reads brackets as a pattern too: beside a file named `0`, `[1-10]` becomes `0`.
    """
    expanded = []
    for word in words:
        if word.startswith(("~/", "~\\")):
            word = f"{Path.home()}{word[1:]}"
        is_pattern = words[0] in TAKE_MANY_FILES and ("*" in word or "?" in word)  # no Windows name has these
        matches = glob.glob(word.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [word]
    return expanded


def main() -> None:
    atexit.register(gc.freeze)  # or Python spends a tenth of a second looking for garbage as it exits
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal or pipe has a degree sign
    words = expanded_for_windows(sys.argv[1:]) if os.name == "nt" else sys.argv[1:]
    # Building only the command that was asked for keeps start-up short.
    asked = [name for name in words[:1] if name in COMMANDS]
    try:
        build(asked or list(COMMANDS))(words, prog_name="rheedd", windows_expand_args=False)
    except RheeddError as error:
        print(f"rheedd: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"rheedd: {error}", file=sys.stderr)
        sys.exit(EXIT_FAILED)
