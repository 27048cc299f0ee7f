"""The process that analyses recordings. It does all reading of them, so that only it can hang on a share.

For each Job it sends: the file's `Known` identity; a float now and then, to show progress; one `Finding`,
`Unchanged` or `Postponed`; and None when the report is drawn too.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rheedd.config import Config
from rheedd.daemon.log import log
from rheedd.daemon.watch.backlog import HOLD_S, Job
from rheedd.daemon.watch.identity import Known, Stamp, identify, sample, stamp_of
from rheedd.daemon.workers.child import Line
from rheedd.daemon.workers.optics import load_model
from rheedd.errors import InputError
from rheedd.frames.sidecar import Sidecar, read_sidecar
from rheedd.results import Analysis
from rheedd.text import encodable

if TYPE_CHECKING:
    from rheedd.analysis import Analysed

NICENESS = 10
PROGRESS_EVERY_S = 0.1


@dataclass(frozen=True)
class Finding:
    known: Known
    analysis: Analysis
    sidecar: Sidecar | None = None
    partial: bool = False
    analysis_s: float | None = None
    pictures: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Unchanged:
    known: Known


@dataclass(frozen=True)
class Postponed:
    stamp: Stamp | None  # None if the file is gone, or out of reach
    unreadable: bool = False  # otherwise it has changed


def failure(name: str, known: Known, reason: str, period_deg: float) -> Finding:
    analysis = Analysis(
        video=encodable(name), status="error", reason=encodable(reason), period_deg=period_deg
    )
    return Finding(known._replace(failed=True), analysis)


def serve(parent: Line, config: Config, model_bytes: bytes) -> None:
    worker = Worker(parent, config, model_bytes)
    parent.send(worker.period_deg)
    while True:
        worker.work(parent.recv())
        parent.send(None)


def _stand_back() -> None:
    """A stop and the camera's software get the processor first; if memory runs out, this process goes."""
    os.nice(NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")


class Worker:
    def __init__(self, parent: Line, config: Config, model_bytes: bytes) -> None:
        from rheedd.analysis import NETWORK_THREADS, Analyzer  # too heavy for the daemon itself
        from rheedd.daemon.store.wafer_maps import StoredReferences

        self._parent, self._config = parent, config
        _stand_back()  # after the imports, so that the start is prompt; before any thread, which inherits it
        self._model = load_model(config, model_bytes, NETWORK_THREADS)
        self._analyzer, self._references = (
            Analyzer(self._model, config, config.paper_rpm),
            StoredReferences(config, model_bytes),
        )
        self.period_deg = self._analyzer.setup.period_deg()
        self._progress_at = 0.0
        # A large network takes longer than decoding, and must not be taken for a hang.
        self._run_network = self._model.outputs
        self._model.outputs = self._outputs  # type: ignore[method-assign]

    def work(self, job: Job) -> None:
        path = Path(f"{self._config.watch.directory}/{job.name}")
        try:
            outcome, evidence = self._examine(job, path)
        except OSError:
            outcome, evidence = Postponed(None), None
        self._parent.send(outcome)
        if isinstance(outcome, Finding) and evidence and self._config.watch.reports:
            self._draw(self._config.watch.reports / job.name, outcome, evidence)

    def _examine(self, job: Job, path: Path) -> "tuple[Finding | Unchanged | Postponed, Analysed | None]":
        stamp = stamp_of(str(path))
        if not stamp.same_content(job.stamp):
            return Postponed(stamp), None
        known = identify(path, stamp, job.before)
        if job.before and known[:2] == job.before[:2]:
            return Unchanged(known), None
        self._parent.send(known)
        started_at = time.monotonic()
        analysis, evidence = self._analyze(path)
        analysis_s = time.monotonic() - started_at
        time.sleep(max(0.0, job.changed_at + HOLD_S - time.monotonic()))
        # Whatever was made of a file that changed, or of a share that went away meanwhile, does not count.
        stamp = stamp_of(str(path))
        if not stamp.same_content(job.stamp) or sample(path, stamp.size) != known.samples:
            return Postponed(stamp), None
        known = known._replace(stamp=stamp)
        if isinstance(analysis, str) and job.may_be_unfinished():
            return Postponed(stamp, unreadable=True), None
        if isinstance(analysis, str):
            return failure(job.name, known, analysis, self.period_deg), None
        if evidence and analysis.azimuth_deg is not None:
            self._references.keep(evidence.reference)
        sidecar, warnings = _sidecar(path)
        update = {"video": encodable(job.name), "warnings": analysis.warnings + warnings}
        partial = job.writer == "open" or bool(evidence and evidence.clip.cut_short)
        pictures = evidence.snapshots(self._config.directions) if evidence else {}
        return Finding(
            known, analysis.model_copy(update=update), sidecar, partial, analysis_s, pictures
        ), evidence

    def _analyze(self, path: Path) -> "tuple[Analysis, Analysed] | tuple[str, None]":
        try:
            analysed = self._analyzer.analyze(path, self._references, self._progress)
            return analysed.analysis, analysed
        except InputError as error:
            return str(error), None
        except Exception as error:
            log.exception("internal error", video=encodable(str(path)))
            return f"{path}: the analysis failed with {error!r}; the log has the details", None

    def _outputs(self, clips: Any) -> Any:
        self._progress(1.0)
        return self._run_network(clips)

    def _progress(self, fraction: float) -> None:
        if time.monotonic() - self._progress_at >= PROGRESS_EVERY_S:
            self._progress_at = time.monotonic()
            self._parent.send(float(fraction))

    def _draw(self, place: Path, finding: Finding, evidence: "Analysed") -> None:
        """The ending stays in the name, since `a.mp4` and `a.mkv` are two videos; so does a name's reuse."""
        generation = finding.known.generation
        name = place.name if generation == 1 else f"{place.name}.{generation}"
        try:
            from rheedd.report.recording_report import write_report

            write_report(place.parent, finding.analysis, evidence, self._config.directions, name)
        except Exception as error:
            log.warning("no report", video=finding.analysis.video, reason=encodable(str(error)))


def _sidecar(video: Path) -> tuple[Sidecar | None, list[str]]:
    try:
        return read_sidecar(video), []
    except InputError as error:
        return None, [encodable(f"sidecar ignored: {error}")]
