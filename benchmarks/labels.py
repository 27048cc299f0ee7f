"""Labels made by the real command with no model and no labels, against the truth; fails if a goal is missed.

    python -m benchmarks.labels REFERENCE [--wafers 20] [--hexagonal 6]

REFERENCE holds `one-lab/` and `truth.csv`. The only hint is one pick of the zero, 2° wrong. The hexagonal lab
is simulated here. A video's error is its worst over all frames. Each case starts with an empty cache.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.cli.terminal import print_table
from rheedd.frames.recording import read_clip
from rheedd.label.label_file import azimuths_deg, read_labels
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video
from rheedd.view import Preparation

FPS = 18
PICK_ERROR_DEG = 2.0
MEAN_GOAL_DEG, WORST_GOAL_DEG, OTHER_AXIS_DEG = 0.1, 0.25, 10.0

Truth = Mapping[Path, tuple[float, float]]  # the azimuth at the first frame, and the rate


def steady_truth(reference: Path) -> Truth:
    """The videos of `truth.csv` that turn at one speed throughout."""
    with (reference / "truth.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    names = [row["video"] for row in rows]
    return {
        reference / row["video"]: (float(row["azimuth_deg"]), float(row["rate_deg_s"]))
        for row in rows
        if names.count(row["video"]) == 1 and float(row["rate_deg_s"])
    }


def hexagonal_lab(folder: Path, wafers: int) -> Truth:
    rng = np.random.default_rng(0)
    truth = {}
    for wafer in range(wafers):
        start_deg, rate = rng.uniform(0, 360), DEG_S_PER_RPM * rng.choice((-1, 1)) * rng.uniform(0.97, 1.03)
        video = folder / f"h{wafer}.mp4"
        scene = clear_scene(3, "hexagonal", wafer)
        simulate_video(video, scene, np.polynomial.Polynomial([start_deg, rate]), 66, width=256, height=240)
        truth[video] = start_deg, rate
    return truth


def run_case(name: str, truth: Truth, period_deg: int, folder: Path) -> tuple[list[str], bool]:
    links = {}
    for number, video in enumerate(truth):
        link = folder / "videos" / f"w{number:02}" / video.name
        link.parent.mkdir(parents=True)
        link.symlink_to(video.resolve())
        links[link.resolve()] = truth[video]
    first, (start_deg, rate) = next(iter(truth.items()))
    pick = round((PICK_ERROR_DEG - start_deg) / rate % (period_deg / abs(rate)) * FPS)
    options = ["--zero", f"w00/{first.name}:{pick}", "--period", str(period_deg), "--no-bundled"]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "rheedd", "label", "videos", "-o", "labels.csv", *options],
        cwd=folder,
        env=os.environ | {"XDG_CACHE_HOME": str(folder)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    seconds = time.perf_counter() - started
    errors = []
    for label in read_labels(folder / "labels.csv"):
        clip = read_clip(label.video, Preparation(width=16, height=16))
        start_deg, rate = links[label.video.resolve()]
        errors.append(
            np.abs(wrap(azimuths_deg(label, clip) - start_deg - rate * clip.times_s, period_deg)).max()
        )
    mean, worst, elsewhere = np.mean(errors), max(errors), sum(error > OTHER_AXIS_DEG for error in errors)
    met = len(errors) == len(truth) and mean < MEAN_GOAL_DEG and worst < WORST_GOAL_DEG
    cells = [
        f"{len(errors)} of {len(truth)}",
        f"{mean:.3f}°",
        f"{worst:.3f}°",
        str(elsewhere),
        f"{seconds:.0f} s",
    ]
    return [name, *cells, "met" if met else "MISSED"], bool(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--wafers", type=int, default=20, help="of one-lab")
    parser.add_argument("--hexagonal", type=int, default=6, help="simulated wafers; 0 leaves them out")
    options = parser.parse_args()
    lab = [item for item in steady_truth(options.reference).items() if "one-lab" in item[0].parts[-3:]]
    with tempfile.TemporaryDirectory() as scratch:
        results = [run_case("one-lab", dict(lab[: options.wafers]), 180, Path(scratch, "square"))]
        if options.hexagonal:
            truth = hexagonal_lab(Path(scratch), options.hexagonal)
            results.append(run_case("hexagonal", truth, 60, Path(scratch, "hexagonal")))
    header = ("videos", "labelled", "mean error", "worst", "on another axis", "time", "goals")
    print_table(header, [row for row, _ in results])
    print(f"Goals: all labelled, a mean under {MEAN_GOAL_DEG}°, none beyond {WORST_GOAL_DEG}°.")
    sys.exit(0 if all(met for _, met in results) else 1)


if __name__ == "__main__":
    main()
