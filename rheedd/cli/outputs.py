"""Checks a file that a command is to write. The check comes before the work, so no work or data is lost."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import typer

from rheedd.errors import InputError

DRAWN_MARK = b"Matplotlib"  # in the header of every PNG that rheedd draws, and of no camera's
HEADER_BYTES = 256


def check_ending(path: Path, endings: Sequence[str], option: str) -> None:
    if path.suffix.lower() not in endings:
        raise typer.BadParameter(f"must name a file that ends in {' or '.join(endings)}", param_hint=option)


def prepare_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Makes the file's folder. Raises InputError if it cannot be written, or if that would harm data."""
    try:
        if problem := _harm(path, {os.path.realpath(each) for each in inputs}):
            raise InputError(f"{path}: {problem}; name another place")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{path}: cannot be written: {path.parent} is not a folder") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def _harm(path: Path, inputs: set[str]) -> str | None:
    if path.is_dir():
        return "is a folder"
    if os.path.realpath(path) in inputs:
        return "is an input, and would be overwritten"
    if path.suffix.lower() != ".png":
        return None
    if path.parent.is_dir() and os.path.realpath(path.parent) in inputs:
        return "would lie among the stills of a recording"
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if DRAWN_MARK not in file.read(HEADER_BYTES):
                return "is a picture that rheedd did not draw, and would be overwritten"
    return None
