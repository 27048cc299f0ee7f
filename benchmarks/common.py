"""What several benchmarks need: the truth of a folder of videos, and a table of goals."""

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rheedd.cli.terminal import print_table


class Goal(NamedTuple):
    what: str
    measured: str
    goal: str = ""
    met: bool = True


@dataclass(frozen=True)
class Turning:
    """The rate changes linearly between the given times, and is constant after the last."""

    start_deg: float
    times_s: Sequence[float]
    rates_deg_s: Sequence[float]

    def __call__(self, time_s: float) -> float:
        knots_s = [*(knot for knot in self.times_s if knot < time_s), time_s]
        return self.start_deg + float(
            np.trapezoid(np.interp(knots_s, self.times_s, self.rates_deg_s), knots_s)
        )


def read_truth(reference: Path) -> dict[str, Turning]:
    """By each video's path within the folder."""
    rows = defaultdict(list)
    with (reference / "truth.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            rows[row["video"]].append([float(row[key]) for key in ("azimuth_deg", "time_s", "rate_deg_s")])
    return {video: Turning(own[0][0], *np.array(own).T[1:]) for video, own in rows.items()}


def arguments(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def finish(goals: Sequence[Goal]) -> None:
    """Prints the table, and fails if a goal is missed."""
    rows = [(what, measured, goal, "" if met else "MISSED") for what, measured, goal, met in goals]
    print_table(("what", "measured", "goal", ""), rows)
    sys.exit(0 if all(met for *_, met in goals) else 1)
