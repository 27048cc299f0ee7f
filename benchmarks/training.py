"""From unlabelled videos to a lab's own model, through the real commands; fails if a goal is missed.

    python -m benchmarks.training REFERENCE [--only three,one,hexagonal] [--held-out 17] [--keep FOLDER]

REFERENCE holds `one-lab/`. Its `labels.csv` gives one rough pick of the zero, and the truth for the wafers that
are held out. The hexagonal lab is simulated here. Decoding is timed too: each case starts with an empty cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.cli.learning import degrees, print_table
from rheedd.estimate.model import Model
from rheedd.estimate.tracker import Tracker
from rheedd.learn.cache import cached_clip
from rheedd.learn.labels import Label, azimuths_deg, read_labels
from rheedd.learn.scoring import Score, score_video, summarise
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video

FPS = 18
PICK_ERROR_FRAMES = 6
STARTS_S = (0, 11, 22, 33)  # of each video, so that the wait does not depend on one phase
MAX_WAIT_S = 30.0
HEXAGONAL_WAFERS = 9

Row = tuple[str, str, str, bool]  # what, measured, goal, met


def lock_times_s(model: Model, labels: Sequence[Label]) -> tuple[list[float], float]:
    """The wait for a live lock from each start (infinite past MAX_WAIT_S), and the worst first lock's error."""
    waits_s, worst_deg = [], 0.0
    for label in labels:
        clip = cached_clip(label.video, model.preparation())
        truth_deg = azimuths_deg(label, clip)
        for start_s in STARTS_S:
            tracker, wait_s = Tracker(model), np.inf
            for at in range(*np.searchsorted(clip.times_s, (start_s, start_s + MAX_WAIT_S))):
                angle = tracker.update(float(clip.times_s[at]), clip.pictures[at])
                if angle.status == "locked":
                    wait_s = angle.frame_time - start_s
                    worst_deg = max(worst_deg, abs(wrap(angle.azimuth_deg - truth_deg[at], label.period_deg)))
                    break
            waits_s.append(wait_s)
    return waits_s, worst_deg


def scores(model: Model, labels: Sequence[Label]) -> list[Score]:
    return [score_video(model, label, model.preparation(), FPS) for label in labels]


def label_and_train(truth: Sequence[Label], folder: Path) -> tuple[Model, float]:
    """Copies the videos, and runs the two commands on them as a grower would."""
    for label in truth:
        (folder / "videos" / label.wafer).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(label.video, folder / "videos" / label.wafer / label.video.name)
    first = truth[0]
    pick = f"videos/{first.wafer}/{first.video.name}:{round(first.zero_frame) + PICK_ERROR_FRAMES}"
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        for arguments in (
            ("label", "videos", "--zero", pick, "--period", f"{first.period_deg:g}", "-o", "labels.csv"),
            ("train", "labels.csv", "-o", "model.onnx"),
        ):
            environment = os.environ | {"XDG_CACHE_HOME": cache}
            command = [sys.executable, "-m", "rheedd", *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
    return Model(folder / "model.onnx"), time.perf_counter() - started


def case(
    training: Sequence[Label], held_out: Sequence[Label], foreign: Label, folder: Path, goals: bool
) -> Iterator[Row]:
    """With no `goals`, only a wrong answer is a miss."""
    model, seconds = label_and_train(training, folder)
    results = scores(model, held_out)
    total = summarise(results)
    close = sum(row.status == "locked" and abs(row.error_deg) <= 0.25 for row in results)
    waits_s, worst_deg = lock_times_s(model, held_out)
    median_s, late_s = np.percentile(waits_s, (50, 95), method="higher")
    for what, measured, goal, met in (
        ("label and train", f"{seconds:.0f} s", "< 300 s", seconds < 300),
        ("held-out wafers locked within 0.25°", f"{close} of {len(results)}", "all", close == len(results)),
        ("live lock, median", f"{median_s:.1f} s", "≤ 3 s", median_s <= 3),
        ("live lock, 95%", f"{late_s:.1f} s", "≤ 15 s", late_s <= 15),
    ):
        yield (what, measured, goal, met) if goals else (what, measured, "", True)
    errors = f"{degrees(total.error_deg)}, {degrees(total.worst_error_deg)}"
    yield "error of the locks: mean, worst", errors, "worst ≤ 1°", (total.worst_error_deg or 0) <= 1
    yield "locks inside their bound", f"{total.within_bound or 0:.0%}", "", True
    yield "single frames, mean error", degrees(total.bare_mae_deg), "", True
    yield "worst first live lock", degrees(worst_deg), "≤ 2°", worst_deg <= 2
    status = scores(model, [foreign])[0].status
    yield "on the other lab's surface", status, "no_lock", status == "no_lock"


def hexagonal_lab(folder: Path, wafers: int) -> list[Label]:
    folder.mkdir(parents=True, exist_ok=True)
    labels = []
    for number in range(wafers):
        rng = np.random.default_rng(number)
        rpm, zero_frame = rng.choice((-1, 1)) * rng.uniform(0.97, 1.03), rng.uniform(30, 170)
        label = Label(folder / f"h{number}.mp4", f"h{number}", float(zero_frame), float(rpm), 60)
        if not label.video.exists():
            simulate_video(
                label.video,
                clear_scene(7, "hexagonal", number),
                lambda time_s, own=label: DEG_S_PER_RPM * own.rpm * (time_s - own.zero_frame / FPS),
                seconds=66,
                width=256,
                height=240,
            )
        labels.append(label)
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--only", default="three,one,hexagonal")
    parser.add_argument("--held-out", type=int, default=17, help="at most this many wafers")
    parser.add_argument("--keep", type=Path, help="for the videos, labels and models")
    options = parser.parse_args()
    cases = options.only.split(",")
    cubic = read_labels(options.reference / "one-lab" / "labels.csv")
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        hexagonal = hexagonal_lab(folder / "simulated", HEXAGONAL_WAFERS if "hexagonal" in cases else 1)
        plans = {
            "three": (cubic, 3, hexagonal[0]),
            "one": (cubic, 1, hexagonal[0]),
            "hexagonal": (hexagonal, 3, cubic[0]),
        }
        for name in cases:
            labels, wafers, foreign = plans[name]
            held_out = labels[3:][: options.held_out]
            rows = list(case(labels[:wafers], held_out, foreign, folder / name, goals=wafers == 3))
            if name == "hexagonal":
                refused = sum(row.status == "no_lock" for row in scores(Model(), held_out))
                all_refused = refused == len(held_out)
                rows.append(
                    ("the bundled model refuses", f"{refused} of {len(held_out)}", "all", all_refused)
                )
            table += [(name, *row[:3], "" if row[3] else "MISSED") for row in rows]
    print_table(("case", "what", "measured", "goal", ""), table)
    sys.exit(any(row[-1] for row in table))


if __name__ == "__main__":
    main()
