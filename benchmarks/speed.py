"""Times every interface beside two baselines, and fails if a goal is missed.

    python -m benchmarks.speed [REFERENCE] [--only analyze,daemon] [--keep FOLDER] [--repeat 3]

REFERENCE is a folder with `full-size.mp4`; without it, a simulated video serves. Commands run as
whole processes, and the median of the repeats counts. Run it on an otherwise idle machine.
"""

import compileall
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks.common import Goal, arguments, finish
from benchmarks.speed_daemon import Daemon
from benchmarks.speed_inputs import Inputs

PARTS = ("analyze", "long", "daemon", "live", "commands", "report", "learn")
RHEEDD = (sys.executable, "-m", "rheedd")
BASELINE = (sys.executable, "-m", "benchmarks.speed_baselines")
LIVE_FPS = 60
# A child's peak memory counts from its parent's, so commands start from this small process and not from ours.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str


def run(*command: object, allowed: tuple[int, ...] = (0,)) -> Run:
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    result = subprocess.run(launcher, capture_output=True, text=True, check=True)
    output, _, last = result.stdout.rstrip().rpartition("\n")
    code, seconds, kilobytes = map(float, last.split())
    if code not in allowed:
        sys.exit(f"{command[2:]} failed:\n{output}{result.stderr}")
    return Run(seconds, kilobytes / 1024, output)


class Bench:
    """Each of PARTS is a method that yields rows of the table."""

    def __init__(self, inputs: Inputs, scratch: Path, repeat: int) -> None:
        self._inputs, self._scratch, self._repeat = inputs, scratch, repeat
        self._decoding = cache(lambda video: self._typical(*BASELINE, "decode", video))

    def analyze(self) -> Iterator[Goal]:
        video = self._inputs.full_size()
        decoding, ours = self._decoding(video), self._typical(*RHEEDD, "analyze", video, "--json")
        frames = int(decoding.output.split()[0])
        sampled, sample_s = map(float, run(*BASELINE, "paper", video).output.split()[-2:])
        paper_s, ratio = frames * sample_s / sampled, ours.seconds / decoding.seconds
        yield Goal(
            "Full size: decoding alone", f"{decoding.seconds:.2f} s, {frames / decoding.seconds:.0f} frames/s"
        )
        alone_s = run(*BASELINE, "decode-one-core", video).seconds
        yield Goal("  on one core", f"{alone_s:.2f} s, {frames / alone_s:.0f} frames/s")
        yield Goal("Full size: the paper's path", f"{paper_s:.1f} s, {frames / paper_s:.0f} frames/s")
        yield Goal(
            "Full size: analyze", f"{ours.seconds:.2f} s, {ratio:.2f}× decoding", "≤ 1.3×", ratio <= 1.3
        )
        yield Goal(
            "  against the paper's path",
            f"{paper_s / ours.seconds:.1f}× as fast",
            "≥ 12×",
            paper_s >= 12 * ours.seconds,
        )
        yield Goal("  memory", f"{ours.megabytes:.0f} MB", "< 500 MB", ours.megabytes < 500)
        yield self._beside_decoding("10 s clip", self._inputs.clip())[0]
        yield self._beside_decoding("120 frames/s, 27 s", self._inputs.turns(3, fps=120))[0]
        yield self._beside_decoding("4 megapixels, 16 bits, 6 s", self._inputs.deep())[0]

    def long(self) -> Iterator[Goal]:
        short_row, short = self._beside_decoding("2 minutes", self._inputs.turns(2))
        long_row, long = self._beside_decoding("20 minutes", self._inputs.turns(20))
        yield from (short_row, long_row)
        ratio = long.seconds / short.seconds
        yield Goal("  ten times as long", f"{ratio:.1f}× the time", "≤ 11×", ratio <= 11)
        yield Goal("  memory", f"{long.megabytes:.0f} MB", "< 1000 MB", long.megabytes < 1000)

    def daemon(self) -> Iterator[Goal]:
        video = self._inputs.full_size()
        decoding_s = self._decoding(video).seconds
        with Daemon(self._scratch / "daemon") as daemon:
            daemon.land(self._inputs.clip())  # the worker has then started
            landings = [daemon.land(video) for _ in range(self._repeat)]
        analysis_s = median(analysis_s for _, analysis_s in landings)
        extra_s = median(event_s - analysis_s for event_s, analysis_s in landings)
        ratio = analysis_s / decoding_s
        yield Goal(
            "Full size: in the daemon", f"{analysis_s:.2f} s, {ratio:.2f}× decoding", "≤ 1.3×", ratio <= 1.3
        )
        yield Goal("  from landing to its event", f"the analysis + {extra_s:.2f} s", "≤ 1 s", extra_s <= 1)

    def live(self) -> Iterator[Goal]:
        """The video's frames are pushed in order, so the second of its two turns has a wafer map."""
        with Daemon(self._scratch / "live") as daemon:
            first, second = daemon.push(self._inputs.full_size(), LIVE_FPS)
        for name, live in (("first turn", first), ("with a map", second)):
            delays = f"median {live.median_s * 1000:.1f} ms, 99% {live.worst_s * 1000:.1f} ms"
            yield Goal(f"Live frame to angle, {name}", delays, "99% < 10 ms", live.worst_s < 0.01)
        sustained = f"{second.fps:.0f} frames/s on {second.cores:.0%} of a core"
        met = second.fps > 0.99 * LIVE_FPS and second.cores <= 1 / 3
        yield Goal("  the daemon's load", sustained, f"{LIVE_FPS} on 33%", met)

    def commands(self) -> Iterator[Goal]:
        with Daemon(self._scratch / "commands") as daemon:
            yield Goal("Daemon start-up", f"{daemon.start_up_s:.2f} s")
            daemon.land(self._inputs.clip())
            for name, seconds in daemon.time_calls().items():
                yield Goal(f"Client: {name}", f"{seconds * 1000:.2f} ms")
            config = "--config", daemon.config
            # With no picture to go by, stop-at is refused or expires at once, so this times all but the wait.
            stop_at = "stop-at", "0", "--timeout", "0.001", *config
            for command in ("--help",), ("align", "--help"), ("status", *config), stop_at:
                seconds = self._typical(*RHEEDD, *command, allowed=(0, 3), at_least=5).seconds
                yield Goal(f"rheedd {command[0]}", f"{seconds:.2f} s", "< 0.3 s", seconds < 0.3)
            yield Goal("rheedd history", f"{self._typical(*RHEEDD, 'history', *config).seconds:.2f} s")

    def report(self) -> Iterator[Goal]:
        command = *RHEEDD, "analyze", self._inputs.full_size()
        plain, drawn = self._typical(*command), self._typical(*command, "--report", self._scratch / "reports")
        yield Goal("Full size: a report", f"the analysis + {drawn.seconds - plain.seconds:.2f} s")

    def learn(self) -> Iterator[Goal]:
        labels = self._scratch / "labels.csv"
        labelling = run(*RHEEDD, "label", self._inputs.wafers(), "-o", labels)
        yield Goal("label, 3 wafers", f"{labelling.seconds:.1f} s, {labelling.megabytes:.0f} MB")
        training = run(*RHEEDD, "train", labels, "-o", self._scratch / "model.onnx")
        total_s = labelling.seconds + training.seconds
        yield Goal(
            "train, 3 wafers",
            f"{training.seconds:.0f} s, {training.megabytes:.0f} MB",
            "both < 300 s",
            total_s < 300,
        )

    def _typical(self, *command: object, allowed: tuple[int, ...] = (0,), at_least: int = 1) -> Run:
        runs = [run(*command, allowed=allowed) for _ in range(max(self._repeat, at_least))]
        return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]

    def _beside_decoding(self, what: str, video: Path) -> tuple[Goal, Run]:
        decoding_s = self._decoding(video).seconds
        ours = self._typical(*RHEEDD, "analyze", video, "--json", allowed=(0, 3))
        status = json.loads(ours.output)["status"]
        return Goal(
            f"{what}: analyze", f"{ours.seconds:.2f} s, decoding alone {decoding_s:.2f} s, {status}"
        ), ours


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("reference", nargs="?", type=Path)
    parser.add_argument("--only", default=",".join(PARTS), help=f"any of {','.join(PARTS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the simulated videos for next time")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    compileall.compile_dir(Path(__file__).parent.parent / "rheedd", quiet=1)  # as an installation does
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # `label` must not find its videos decoded already
        inputs = Inputs((options.keep or Path(scratch)).absolute(), options.reference)
        bench = Bench(inputs, Path(scratch), options.repeat)
        goals = [goal for part in options.only.split(",") for goal in getattr(bench, part)()]
    finish(goals)


if __name__ == "__main__":
    main()
