"""Labels a set of videos, with the same axis as zero in all of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rheedd.errors import InputError
from rheedd.label.label_file import Label, Unlabelled
from rheedd.label.measured_video import LabelSettings, measure_video
from rheedd.label.rotation import CannotLabel
from rheedd.label.zero_choice import ZeroChoice
from rheedd.text import encodable


@dataclass(frozen=True)
class Labelling:
    rows: list[Label | Unlabelled]
    names: dict[Path, str]  # each video's path from the folder
    bounds_deg: dict[Path, float]
    notes: list[str]  # what zero is, and what a grower should know about it


def label_videos(
    folder: Path,
    videos: Sequence[str],
    settings: LabelSettings,
    *,
    picks: Mapping[Path, float] | None = None,
    rough_rpm: float | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Labelling:
    """One row for each of `videos`, which are named from `folder`. `picks` gives some a frame near zero."""
    picks = picks or {}
    names = {folder / name: name for name in videos}
    wafers = {video: _wafer(name, folder) for video, name in names.items()}
    measured, reasons = [], {}
    # Picked videos come first, so that a bad pick is refused before the others are decoded.
    for done, video in enumerate(sorted(wafers, key=lambda video: video not in picks), 1):
        try:
            if encodable(names[video]) != names[video]:
                raise CannotLabel("its name is not UTF-8, so a label file cannot hold it; rename it")
            if video in picks and picks[video] >= (count := len(settings.clip(video).frame_times_s)):
                raise CannotLabel(f"it has only {count} frames, counted from 0")
            measured.append(measure_video(video, settings, rough_rpm))
        except (CannotLabel, InputError) as error:
            reasons[video] = str(error).removeprefix(f"{video}: ")
            if video in picks:
                raise InputError(f"--zero cannot use {video}: {reasons[video]}") from error
        progress(done / len(wafers))
    zeros = ZeroChoice(measured, names, picks)
    reasons |= zeros.reasons
    labels = {}
    for each, axis in zeros.axes.items():
        if (zero_s := each.middle_pass_s(axis)) is None:
            reasons[each.video] = "it ends before the wafer reaches zero"
        else:
            labels[each.video] = each.label(wafers[each.video], zero_s)
    rows = [labels.get(video) or Unlabelled(video, wafer, reasons[video]) for video, wafer in wafers.items()]
    return Labelling(rows, names, {each.video: each.rotation.bound_deg for each in measured}, zeros.notes)


def _wafer(name: str, folder: Path) -> str:
    """The subfolder's name. Videos in the folder itself count as one wafer, so none validates another."""
    first, *rest = Path(name).parts
    return first if rest or (folder / first).is_dir() else folder.resolve().name or "wafer"
