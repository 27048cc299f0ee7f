"""`rheedd check`: tests an installation or, given a video, the framing of a camera."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli.options import ConfigFile
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.run import refuse_windows
from rheedd.client import describe_framing
from rheedd.errors import EXIT_FAILED
from rheedd.text import printable

if TYPE_CHECKING:
    from rheedd.config import Config
    from rheedd.report.framing_check import FramingCheck
    from rheedd.results import Analysis

FLIP_NOTE = "A mirrored picture cannot be told from a plain one. `flip` only reverses the sign of the angles."


def check(
    video: Annotated[
        Path | None, typer.Argument(metavar="[VIDEO]", help="A recording from the camera.")
    ] = None,
    config_file: ConfigFile = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to draw the video's crop.")
    ] = None,
) -> None:
    """Test the installation, or the crop on a VIDEO, and say how to mend what is wrong."""
    from rheedd.config import load_config

    config = load_config(config_file)
    if video:
        raise typer.Exit(0 if check_video(video, config, output) else EXIT_FAILED)
    refuse_windows()
    from rheedd.daemon.checkup import InstallationCheck

    exit_code = 0
    print(printable(f"{'ok':<7}{'config':<9}{config_file or 'the defaults; give a file with --config'}"))
    for result in InstallationCheck(
        config, config_file.absolute().parent if config_file else Path.cwd()
    ).results():
        print(printable(f"{result.grade:<7}{result.part:<9}{result.text}"), flush=True)
        exit_code = max(exit_code, result.exit_code)
    raise typer.Exit(exit_code)


def check_video(video: Path, config: "Config", picture: Path | None) -> bool:
    """Prints what it finds and draws it. Returns whether the present settings hold the pattern."""
    from rheedd.analysis import Analyzer
    from rheedd.measure.model import Model
    from rheedd.report.framing_check import check_framing, draw_framing_check

    picture = picture or Path(f"{video.absolute().stem}-crop.png")
    check_ending(picture, [".png"], "--output")
    prepare_output(picture, [video])
    found = check_framing(video, Analyzer(Model(config.model), config, config.paper_rpm))
    draw_framing_check(picture, found)
    for line in [*_findings(found), f"The crop is drawn in {picture}"]:
        print(printable(line))
    return found.suggested is None


def _findings(found: "FramingCheck") -> list[str]:
    lines = [f"{found.present.analysis.video}, with the present settings: {_outcome(found.present.analysis)}"]
    lines += [f"Warning: {warning}" for warning in found.present.analysis.warnings]
    if found.suggested is None:
        framing = found.present.analysis.framing
        return [
            *lines,
            *([f"Framing: {describe_framing(framing.model_dump())}"] if framing else []),
            "No other framing does better.",
        ]
    crop, orientation = found.suggested.preparation.crop, found.suggested.preparation.orientation
    return [
        *lines,
        f"As it is, {found.complaint}. Put this in the configuration:",
        "",
        f"orientation: {{turn_deg: {orientation.turn_deg}, flip: {str(orientation.flip).lower()}}}",
        f"crop: {{top: {crop.top}, left: {crop.left}, right: {crop.right}, bottom: {crop.bottom}}}",
        "",
        f"With that: {_outcome(found.suggested.analysis)}",
        *([FLIP_NOTE] if orientation != found.present.preparation.orientation else []),
    ]


def _outcome(analysis: "Analysis") -> str:
    from rheedd.track.verdict import CHECK_CROP

    if analysis.status == "locked":
        return f"locked, within {analysis.uncertainty_deg:.2f}°"
    return f"{analysis.status.replace('_', ' ')} ({(analysis.reason or '').replace(CHECK_CROP, '')})"
