"""From unlabelled videos to a lab's own model, through the real commands; fails if a goal is missed.

    python -m benchmarks.training REFERENCE [--only three,one,hexagonal] [--held-out 17] [--keep FOLDER]

REFERENCE holds `one-lab/`. Its `labels.csv` gives one rough pick of the zero, and the truth for the wafers
that are held out. The hexagonal lab is simulated here. Each case starts with an empty cache of decoded clips.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import Goal, arguments, finish
from benchmarks.live import Replay, replay
from rheedd.angles import DEG_S_PER_RPM
from rheedd.cli.training_common import degrees
from rheedd.frames.clip import Clip
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, azimuths_deg, read_labels
from rheedd.measure.model import Model
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import clear_scene
from rheedd.sim.video import simulate_video
from rheedd.train.scoring import Score, score_video, summarise

FPS = 18
PICK_ERROR_FRAMES = 6
HEXAGONAL_WAFERS = 9
FOREIGN_VIDEOS = 6


def replays(model: Model, labels: Sequence[Label]) -> list[Replay]:
    """Each half of each video through a new live tracker, so that the wait does not depend on one phase."""
    results = []
    for label in labels:
        clip = cached_clip(label.video, model.preparation())
        for half in np.array_split(np.arange(len(clip.times_s)), 2):
            times_s = clip.times_s[half] - clip.times_s[half[0]]
            truth = Rotation(azimuths_deg(label, clip)[half[0]], [0], [label.rpm * DEG_S_PER_RPM])
            results.append(replay(Clip(clip.pictures[half], times_s, times_s), model, truth))
    return results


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
        for words in (
            ("label", "videos", "--zero", pick, "--period", f"{first.period_deg:g}", "-o", "labels.csv"),
            ("train", "labels.csv", "-o", "model.onnx"),
        ):
            environment = os.environ | {"XDG_CACHE_HOME": cache}
            command = [sys.executable, "-m", "rheedd", *words]
            subprocess.run(command, cwd=folder, env=environment, check=True, stdout=sys.stderr)
    return Model(folder / "model.onnx"), time.perf_counter() - started


def case(
    training: Sequence[Label], held_out: Sequence[Label], foreign: Sequence[Label], folder: Path, goals: bool
) -> Iterator[Goal]:
    """With no `goals`, only a wrong answer is a miss."""
    model, seconds = label_and_train(training, folder)
    results = scores(model, held_out)
    total = summarise(results)
    close = sum(row.status == "locked" and abs(row.error_deg) <= 0.25 for row in results)
    live = replays(model, held_out)
    worst_deg = max((error for each in live for error in each.errors_deg), default=0)
    median_s, late_s = np.percentile([each.wait_s for each in live], (50, 95), method="higher")
    for what, measured, goal, met in (
        ("label and train", f"{seconds:.0f} s", "< 300 s", seconds < 300),
        ("held-out wafers locked within 0.25°", f"{close} of {len(results)}", "all", close == len(results)),
        ("live lock, median", f"{median_s:.1f} s", "≤ 3 s", median_s <= 3),
        ("live lock, 95%", f"{late_s:.1f} s", "≤ 15 s", late_s <= 15),
    ):
        yield Goal(what, measured, goal, met) if goals else Goal(what, measured)
    errors = f"{degrees(total.error_deg)}, {degrees(total.worst_error_deg)}"
    yield Goal("error of the locks: mean, worst", errors, "worst ≤ 1°", (total.worst_error_deg or 0) <= 1)
    yield Goal("locks inside their bound", f"{total.within_bound or 0:.0%}")
    yield Goal("single frames, mean error", degrees(total.bare_mae_deg))
    yield Goal("worst live angle", degrees(worst_deg), "≤ 2°", worst_deg <= 2)
    answers = sum(len(each.errors_deg) for each in replays(model, foreign))
    answers += sum(row.status != "no_lock" for row in scores(model, foreign))
    yield Goal("answers on the other lab's surface", str(answers), "0", answers == 0)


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
    parser = arguments(__doc__)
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
        hexagonal = hexagonal_lab(folder / "simulated", HEXAGONAL_WAFERS)
        plans = {
            "three": (cubic, 3, hexagonal[:FOREIGN_VIDEOS]),
            "one": (cubic, 1, hexagonal[:FOREIGN_VIDEOS]),
            "hexagonal": (hexagonal, 3, cubic[:FOREIGN_VIDEOS]),
        }
        for name in cases:
            labels, wafers, foreign = plans[name]
            held_out = labels[3:][: options.held_out]
            rows = list(case(labels[:wafers], held_out, foreign, folder / name, goals=wafers == 3))
            table += [row._replace(what=f"{name}: {row.what}") for row in rows]
    finish(table)


if __name__ == "__main__":
    main()
