"""What several benchmarks need: the truth of a folder of videos, and a table of goals."""

import argparse
import csv
import multiprocessing
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rheedd.cli.terminal import print_table
from rheedd.sim.rotation import Rotation


class Goal(NamedTuple):
    what: str
    measured: str
    goal: str = ""
    met: bool = True


def coverage(group: str, errors: Sequence[float], bounds: Sequence[float], unit: str = "°") -> Goal:
    inside = np.mean(np.less_equal(errors, bounds))
    figures = (f"{own:.2f}{unit}" for own in (np.median(errors), max(errors), np.median(bounds)))
    typical = "median error {}, worst {}, median bound {}".format(*figures)
    return Goal(
        f"inside the bound: {group}",
        f"{inside:.0%} of {len(errors)}; {typical}",
        "93% to 99%",
        0.93 <= inside <= 0.99,
    )


def on_all_cores(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the workers
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.map(work, items, chunksize=1)


def read_truth(reference: Path) -> dict[str, Rotation]:
    """By each video's path within the folder."""
    rows = defaultdict(list)
    with (reference / "truth.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            rows[row["video"]].append([float(row[key]) for key in ("azimuth_deg", "time_s", "rate_deg_s")])
    return {video: Rotation(own[0][0], *np.array(own).T[1:]) for video, own in rows.items()}


def arguments(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def finish(goals: Sequence[Goal]) -> None:
    """Prints the table, and fails if a goal is missed."""
    rows = [(what, measured, goal, "" if met else "MISSED") for what, measured, goal, met in goals]
    print_table(("what", "measured", "goal", ""), rows)
    sys.exit(0 if all(met for *_, met in goals) else 1)
