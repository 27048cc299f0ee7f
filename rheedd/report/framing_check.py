"""`rheedd check VIDEO` tests whether the framing in use holds the pattern, and draws it."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from rheedd.analysis import Analysed, Analyzer
from rheedd.errors import InputError
from rheedd.frames.clip import Pictures
from rheedd.frames.geometry import upright
from rheedd.frames.reframing import Framer, sample_frames, unmoved
from rheedd.reference import Reference
from rheedd.report.figure_file import save_figure
from rheedd.report.frame_panels import draw_crop, enlarged
from rheedd.view import WHOLE_FRAME, Framing, Orientation

LOOK_S = 70.0  # a turn at 1 rpm
RANK = {"locked": 2, "ambiguous": 1}
TURNED = {
    90: "the shadow edge is on the left",
    180: "the shadow edge is at the bottom",
    270: "the shadow edge is on the right",
}


@dataclass(frozen=True)
class FramingCheck:
    present: Analysed
    complaint: str | None  # what is wrong with the present framing
    suggested: Analysed | None
    frame: Pictures  # whole, as a player shows it


def check_framing(video: Path, analyzer: Analyzer) -> FramingCheck:
    """Suggests another framing if it does better, or if neither locks and the pattern lies elsewhere."""
    present = analyzer.analyze(video, until_s=LOOK_S)
    frames = sample_frames(video, analyzer.fps)
    frame = max((enlarged(each, Orientation(), WHOLE_FRAME) for each in frames), key=lambda each: each.mean())
    in_use, rank = present.analysis.framing, RANK.get(present.analysis.status, 0)
    if in_use and present.analysis.status != "locked":
        found = Framer().find(frames)
        found = Framer(
            orientation=found.orientation.model_copy(update={"flip": in_use.orientation.flip})
        ).find(frames)
        other = analyzer.framed(video, found, Reference(present.reference.frame_size), until_s=LOOK_S)
        other_rank = RANK.get(other.analysis.status, 0)
        lit = len(other.clip.times_s) > 0 and other.analysis.cause != "no_pattern"
        if other_rank > rank or (other_rank == rank == 0 and lit and not unmoved(in_use, found)):
            return FramingCheck(present, _complaint(in_use, found), other, frame)
    if not len(present.clip.times_s):
        raise InputError(
            f"{video}: every frame is dark or blank; record with the beam on and the shutter open"
        )
    return FramingCheck(present, None, None, frame)


def draw_framing_check(path: Path, found: FramingCheck) -> None:
    panels = [(found.present, "Now", "#ff5252" if found.suggested else "#69f0ae")]
    panels += [(found.suggested, "Suggested", "#69f0ae")] if found.suggested else []
    figure = Figure(figsize=(6 * len(panels), 6), layout="constrained")
    for axes, (trial, title, colour) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        whole = upright(found.frame, trial.preparation.orientation)
        draw_crop(
            axes, whole, trial.preparation.crop, colour, f"{title}: {trial.analysis.status.replace('_', ' ')}"
        )
    save_figure(figure, path)


def _complaint(in_use: Framing, found: Framing) -> str:
    if turn_deg := (found.orientation.turn_deg - in_use.orientation.turn_deg) % 360:
        return TURNED[-turn_deg % 360 if in_use.orientation.flip else turn_deg]
    return "the crop misses part of the pattern, or holds too much else"
