"""Prints notes and tables. Control codes in the names of files and wafers never reach the terminal."""

import sys
from collections.abc import Sequence

from rheedd.text import printable


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
