"""`rheedd analyze`: the azimuth in recordings, without a daemon."""

import json
import math
import os
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli.options import AsJson, ConfigFile, Fps, ModelFile, progress_bar
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.terminal import note
from rheedd.errors import EXIT_FAILED, EXIT_NO_RESULT, InputError
from rheedd.text import encodable

if TYPE_CHECKING:
    from rheedd.analysis import Analysed
    from rheedd.directions import Directions
    from rheedd.results import Analysis


class Method(StrEnum):
    default = "default"
    paper = "paper"


def analyze(
    videos: Annotated[
        list[Path], typer.Argument(metavar="VIDEO...", help="Videos, stacks, stills, or folders of stills.")
    ],
    as_json: AsJson = False,
    model_file: ModelFile = None,
    config_file: ConfigFile = None,
    method: Annotated[Method | None, typer.Option(help="`paper` is the paper's postprocessor.")] = None,
    rpm: Annotated[float | None, typer.Option(help="The speed, which `--method paper` must be told.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Draw a picture of each here.")
    ] = None,
    series: Annotated[
        bool, typer.Option("--series", help="They are one chamber's, in order: keep each wafer's zero.")
    ] = False,
    track: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the azimuth of every frame here.")
    ] = None,
    fps: Fps = None,
) -> None:
    """Find the azimuth in recordings.

    Exits with 1 if one cannot be read, else with 3 if one gives no lock.
    """
    # numpy reads this when it is imported. On matrices this small, more threads would only waste time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from rheedd.analysis import NETWORK_THREADS, Analyzer
    from rheedd.config import load_config
    from rheedd.directions import or_axes
    from rheedd.measure.model import Model
    from rheedd.reference import References
    from rheedd.report.track_csv import track_file
    from rheedd.results import Analysis

    config = load_config(config_file)
    paper_rpm = _paper_rpm(method, rpm, config.paper_rpm)
    if track:
        check_ending(track, [".csv"], "--track")
        prepare_output(track, videos)
    analyzer = Analyzer(Model(model_file or config.model, threads=NETWORK_THREADS), config, paper_rpm, fps)
    references = References()
    statuses = set()
    with track_file(track) if track else nullcontext() as add_rows:
        for video, report_name in zip(videos, _report_names(videos), strict=True):
            try:
                with progress_bar(video.name) as progress:
                    analysed = analyzer.analyze(video, references, progress)
            except InputError as error:
                name, reason = encodable(str(video)), encodable(str(error))
                period_deg = analyzer.rules.period_deg()
                _print(
                    Analysis(video=name, status="error", reason=reason, period_deg=period_deg), {}, as_json
                )
                statuses.add("error")
                continue
            _print(analysed.analysis, or_axes(config.directions, analysed.period_deg), as_json)
            statuses.add(analysed.analysis.status)
            if series:
                references.keep(analysed.reference)
            if add_rows:
                add_rows(analysed.analysis.video, analysed.details.track)
            if report and not _report(analysed, report, report_name, config.directions, videos):
                statuses.add("error")
            del analysed  # or two clips would be held at once
    raise typer.Exit(EXIT_FAILED if "error" in statuses else 0 if statuses == {"locked"} else EXIT_NO_RESULT)


def _report(
    analysed: "Analysed", folder: Path, name: str, directions: "Directions", videos: list[Path]
) -> bool:
    from rheedd.report.recording_report import write_report  # matplotlib takes longer than a short analysis

    try:
        prepare_output(folder / f"{name}.png", videos)
        note(f"report: {write_report(folder, analysed.analysis, analysed, directions, name)}")
    except (InputError, OSError) as error:
        note(f"rheedd: no report for {analysed.path}: {error}")
        return False
    return True


def _paper_rpm(method: Method | None, rpm: float | None, configured: float | None) -> float | None:
    """The speed for the paper's postprocessor, or None for the default method."""
    if method is Method.default or (method is None and configured is None):
        if rpm is not None:
            raise typer.BadParameter(
                "only `--method paper` takes it; rheedd measures the speed", param_hint="--rpm"
            )
        return None
    rpm = configured if rpm is None else rpm
    if rpm is None or not 0 < abs(rpm) < math.inf:
        raise typer.BadParameter("`--method paper` must be told the speed, such as 1", param_hint="--rpm")
    return rpm


def _report_names(videos: list[Path]) -> list[str]:
    """The videos' own names, with as much of their paths as it takes to tell them apart."""
    paths = [Path(os.path.normpath(video.absolute())) for video in videos]
    if len({path.stem.lower() for path in paths}) == len(paths):
        return [path.stem for path in paths]
    shared = os.path.commonpath([path.parent for path in paths])
    return ["_".join(path.relative_to(shared).parts) for path in paths]


def _print(analysis: "Analysis", directions: "Directions", as_json: bool) -> None:
    from rheedd.report.summary import as_text

    if as_json:
        print(json.dumps({"video": analysis.video, **analysis.model_dump()}), flush=True)
    elif analysis.status == "error":
        note(f"rheedd: {analysis.reason}")
    else:
        print(as_text(analysis, directions), flush=True)
