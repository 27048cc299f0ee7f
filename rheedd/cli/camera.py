"""`rheedd check VIDEO`: the framing of a camera's frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.client import describe_framing
from rheedd.text import printable

if TYPE_CHECKING:
    from rheedd.config import Config
    from rheedd.report.framing_check import FramingCheck
    from rheedd.results import Analysis

FLIP_NOTE = "A mirrored picture cannot be told from a plain one. `flip` only reverses the sign of the angles."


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
