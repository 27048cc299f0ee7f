"""One turn each of random surfaces in random chambers, through random cameras; fails if a goal is missed.

    python -m benchmarks.scenes [--scenes 300] [--first 2900] [--keep FOLDER]

Each is an H.264 video at 2 to 5 rpm, analysed with no configuration. The chambers include the murkiest, and
six in ten videos have a screen grabber's timing. Seeds below 2900 were in view while the estimator was tuned.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import error_deg
from benchmarks.common import Goal, arguments, coverage, finish
from benchmarks.surfaces import offcut_goal, reconstruction_goals
from rheedd.analysis import Analyzer
from rheedd.config import Config
from rheedd.measure.model import Model
from rheedd.results import Analysis
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import Scene
from rheedd.sim.variety import FIRST_SURFACES, any_scene
from rheedd.surfaces import PERIODS_DEG
from tests.track.chambers import filmed


class Trial(NamedTuple):
    seed: int
    surface: str
    scene: Scene
    grabbed: bool
    truth: Rotation
    result: Analysis

    @property
    def error_deg(self) -> float:
        """Infinite for the wrong lattice, or for a lock on axes that look alike."""
        wafer, result = self.scene.wafer, self.result
        right = (
            result.lattice == wafer.surface.crystal.lattice and result.period_deg <= wafer.surface.period_deg
        )
        return error_deg(result, self.truth) if right else np.inf


def angle_goals(trials: list[Trial]) -> Iterator[Goal]:
    answered = [trial for trial in trials if trial.result.azimuth_deg is not None]
    errors = np.array([trial.error_deg for trial in answered])
    yield Goal("answered", f"{len(answered)} of {len(trials)}", "90%", len(answered) >= 0.9 * len(trials))
    causes = Counter(trial.result.cause for trial in trials if trial.result.azimuth_deg is None)
    yield Goal("  refused", ", ".join(f"{count} {cause}" for cause, count in causes.most_common()))
    periods = [(trial.result.period_deg, trial.scene.wafer.surface.period_deg) for trial in answered]
    yield Goal(
        "  with a shorter period than the surface has",
        f"{sum(2 * own <= true for own, true in periods if true != 120 or own < 60)}",
    )
    wrong = [
        f"{trial.seed} ({trial.surface}, {trial.error_deg:.1f}°)" for trial in answered if trial.error_deg > 1
    ]
    yield Goal("more than 1° wrong", ", ".join(wrong) or "none", "none", not wrong)
    yield Goal(
        "error: median, 95%", "{:.2f}°, {:.2f}°".format(*np.percentile(errors, [50, 95], method="lower"))
    )
    groups = {lattice: [own for own in answered if own.result.lattice == lattice] for lattice in PERIODS_DEG}
    groups["screen-grabbed"] = [own for own in answered if own.grabbed]
    groups["murky"] = sorted(
        answered, key=lambda own: own.scene.wafer.rod_strength / own.scene.chamber.noise
    )[: len(answered) // 4]
    for name, group in filter(lambda item: item[1], groups.items()):
        yield coverage(name, [own.error_deg for own in group], [own.result.uncertainty_deg for own in group])


def surface_goals(trials: list[Trial]) -> Iterator[Goal]:
    yield from reconstruction_goals([(trial.result.reconstruction, trial.surface) for trial in trials])
    yield offcut_goal([(trial.result, trial.scene, trial.truth) for trial in trials if trial.error_deg <= 1])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--scenes", type=int, default=300)
    parser.add_argument("--first", type=int, default=2900, help="seed")
    parser.add_argument(
        "--only", nargs="+", default=FIRST_SURFACES, help="of those seeds, only these surfaces"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the videos, which are then made only once")
    options, analyzer, trials = parser.parse_args(), Analyzer(Model(), Config()), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.scenes):
            if any_scene(seed)[0] not in options.only:
                continue
            path, truth, grabbed = filmed(seed, options.keep or Path(folder))
            trials.append(Trial(seed, *any_scene(seed), grabbed, truth, analyzer.analyze(path).analysis))
    finish([*angle_goals(trials), *surface_goals(trials)])


if __name__ == "__main__":
    main()
