"""The process that analyses recordings. Only it reads them, so a hung share cannot hang the daemon."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rheedd.analysis import NETWORK_THREADS, Analysed, Analyzer
from rheedd.config import Config
from rheedd.daemon.child_process import Channel
from rheedd.daemon.log import log
from rheedd.daemon.store.wafer_maps import StoredReferences
from rheedd.daemon.watch.backlog import SETTLE_S, PendingFile
from rheedd.daemon.watch.identity import identify, sample, stamp_of
from rheedd.daemon.workers.analysis import (
    AnalysisReady,
    Finished,
    NotYetReadable,
    Outcome,
    Progress,
    StillChanging,
    Unchanged,
    Unreachable,
    VideoResult,
)
from rheedd.daemon.workers.model_file import load_model
from rheedd.errors import InputError
from rheedd.frames.sidecar import read_sidecar
from rheedd.text import encodable

NICENESS = 10
PROGRESS_EVERY_S = 0.1


def serve(parent: Channel, config: Config, model_bytes: bytes) -> None:
    # Stops and the camera's software get the processor first. This comes before any thread starts, because
    # threads inherit their priority. If memory runs out, the kernel should kill this process first.
    os.nice(NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    process = AnalysisProcess(parent, config, model_bytes)
    parent.send(AnalysisReady(process.period_deg))
    while True:
        process.work(parent.recv())
        parent.send(Finished())


class AnalysisProcess:
    def __init__(self, parent: Channel, config: Config, model_bytes: bytes) -> None:
        self._parent, self._config = parent, config
        model = load_model(config, model_bytes, NETWORK_THREADS)
        self._analyzer = Analyzer(model, config, config.paper_rpm)
        self._references = StoredReferences(config, model_bytes)
        self.period_deg = self._analyzer.rules.period_deg()
        # A large network takes longer than decoding, so it must report progress too.
        self._run_network = model.outputs
        model.outputs = self._outputs  # type: ignore[method-assign]

    def work(self, file: PendingFile) -> None:
        try:
            outcome, analysed = self._examine(file, Path(f"{self._config.watch.directory}/{file.name}"))
        except OSError:
            outcome, analysed = Unreachable(), None
        self._parent.send(outcome)
        if isinstance(outcome, VideoResult) and analysed and self._config.watch.reports:
            self._draw(self._config.watch.reports / file.name, outcome, analysed)

    def _examine(self, file: PendingFile, path: Path) -> tuple[Outcome, Analysed | None]:
        stamp = stamp_of(str(path))
        if not stamp.same_content(file.stamp):
            return StillChanging(stamp), None
        record = identify(path, stamp, file.before)
        if file.before and record[:2] == file.before[:2]:
            return Unchanged(record), None
        self._progress, self._progress_at, started_at = Progress(record), 0.0, time.monotonic()
        self._report_progress()
        analysed = self._analyze(path)
        analysis_s = time.monotonic() - started_at
        time.sleep(max(0.0, file.changed_at + SETTLE_S - time.monotonic()))
        # The analysis does not count if the file changed meanwhile, or if its share went away.
        stamp = stamp_of(str(path))
        if not stamp.same_content(file.stamp) or sample(path, stamp.size) != record.samples:
            return StillChanging(stamp), None
        record = record._replace(stamp=stamp)
        if isinstance(analysed, InputError):
            error = VideoResult.of_error(file.name, record, analysed, self.period_deg)
            return NotYetReadable() if file.may_be_unfinished() else error, None
        if analysed.analysis.azimuth_deg is not None:
            self._references.keep(analysed.reference)
        sidecar, warnings = None, list(analysed.analysis.warnings)
        try:
            sidecar = read_sidecar(path)
        except InputError as problem:
            warnings.append(encodable(f"sidecar ignored: {problem}"))
        analysis = analysed.analysis.model_copy(update={"video": encodable(file.name), "warnings": warnings})
        partial = file.writer == "open" or bool(analysed.clip.cut_short)
        pictures = analysed.snapshots(self._config.directions)
        return VideoResult(record, analysis, sidecar, partial, analysis_s, pictures), analysed

    def _analyze(self, path: Path) -> Analysed | InputError:
        """An error is returned and not raised, because it counts only if the file then proves unchanged."""
        try:
            return self._analyzer.analyze(path, self._references, self._report_progress)
        except InputError as error:
            return InputError(str(error))  # without its traceback, which holds the frames in memory
        except Exception as error:
            log.exception("internal error", video=encodable(str(path)))
            return InputError(f"{path}: the analysis failed with {error!r}; the log has the details")

    def _outputs(self, clips: Any) -> Any:
        self._report_progress()
        return self._run_network(clips)

    def _report_progress(self, fraction: float = 0.0) -> None:
        if time.monotonic() - self._progress_at >= PROGRESS_EVERY_S:
            self._progress_at = time.monotonic()
            self._parent.send(self._progress)

    def _draw(self, place: Path, result: VideoResult, analysed: Analysed) -> None:
        """The report of `a.mp4` is `a.mp4.png`. If that name is used again, the next is `a.mp4.2.png`."""
        generation = result.record.generation
        name = place.name if generation == 1 else f"{place.name}.{generation}"
        try:
            from rheedd.report.recording_report import write_report

            write_report(place.parent, result.analysis, analysed, self._config.directions, name)
        except Exception as error:
            log.warning("no report", video=result.analysis.video, reason=encodable(str(error)))
