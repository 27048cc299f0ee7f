"""Finds which names form a series, such as `frame1.png` and `frame2.png`, and puts them in order."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from os.path import commonprefix

import numpy as np

from rheedd.frames.clip import Times

# A dash is a minus sign only at the start, or after another separator: `phi_-5`, but `shot-5`.
NUMBER = re.compile(r"(?:(?<![^_ =])-)?[0-9]+(?:\.[0-9]+)?")
HALF_OF_DAY = re.compile(r"(?<=#)([ _-]?)[ap]m(?![a-z])")


def group_series(names: Iterable[str]) -> list[list[str]]:
    """Groups the names that differ only in their numbers, and puts the longest series first."""
    series: dict[str, list[str]] = {}
    for name in sorted(names):
        series.setdefault(HALF_OF_DAY.sub(r"\1", NUMBER.sub("#", name.lower())), []).append(name)
    return sorted(series.values(), key=len, reverse=True)


def by_number(names: Sequence[str]) -> list[str]:
    """One series in the order of its numbers: `frame2` before `frame10`."""
    return [name for _, name in sorted(zip(_numbers(names), names, strict=True))]


def frame_numbers(names: Sequence[str]) -> Times:
    """The number of each name's frame, from 0. For `f7`, `f8`, `f9` and `f11` these are 0, 1, 2 and 4."""
    numbers = _numbers(names)
    if len(names) > 1 and len({len(own) for own in numbers}) == 1:
        changing = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
        if len(changing) == 1:
            steps = np.array([float(later - earlier) for earlier, later in pairwise(changing[0])])
            # Times of day also rise by one, but leap by 41 from 59 seconds to the next minute.
            leaps = [later % 100 == 0 and earlier % 100 == 59 for earlier, later in pairwise(changing[0])]
            if np.median(steps) == steps.min() == 1 and not any(leaps):
                return np.concatenate([[0.0], np.cumsum(steps)])
    return np.arange(len(names), dtype=np.float64)


def _numbers(names: Sequence[str]) -> list[list[Decimal]]:
    """The numbers in each name. Their shared start is skipped, so that `C12.9` comes before `C12.10`."""
    shared = commonprefix(list(names))  # noqa: RUF071 (letters are meant, not folders)
    start = len(shared.rstrip("0123456789"))
    return [[Decimal(number) for number in NUMBER.findall(name[start:])] for name in names]
