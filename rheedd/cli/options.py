"""Options and terminal output that several commands share."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from rheedd.defaults import DEFAULT_FPS

ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The YAML configuration.")]
ModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A model from `rheedd train`.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]


def _check_fps(fps: float | None) -> float | None:
    if fps is not None and not 0 < fps < math.inf:
        raise typer.BadParameter("must be a number above 0")
    return fps


Fps = Annotated[
    float | None,
    typer.Option(callback=_check_fps, help=f"Frames a second where there are no times [{DEFAULT_FPS:g}]."),
]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done. Shows nothing unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(title), total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
