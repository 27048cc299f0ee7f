"""Chooses which axis of each video is zero.

A grower's pick names the zero of its whole group. With no picks, rheedd proposes a zero for the largest group
and labels no other, because nothing shows that another group's zero would be the same axis.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rheedd.label.axis_matching import counted_from, is_false_mirror
from rheedd.label.label_file import frame_time_s
from rheedd.label.measured_video import AxisGroup, MeasuredVideo, group_by_axes

CONFLICT = "the videos that name its zero name different axes; pass one --zero"


class ZeroChoice:
    """Each video gets an axis in `axes`, or a reason for having none in `reasons`.

    `names` are the videos' names for `notes`, and `picks` gives some videos a frame near zero.
    """

    def __init__(
        self, videos: Sequence[MeasuredVideo], names: Mapping[Path, str], picks: Mapping[Path, float]
    ) -> None:
        self._names = names
        self.axes: dict[MeasuredVideo, int] = {}
        self.reasons: dict[Path, str] = {}
        self.notes: list[str] = []
        groups = group_by_axes(videos)
        chosen = {each: self._picked_axis(each, picks[each.video]) for each in videos if each.video in picks}
        if groups and not chosen:
            chosen = self._proposal(groups[0])
        for group in groups:
            steps = {group.steps_to(each, axis) for each, axis in chosen.items() if each in group.axes}
            if len(steps) != 1:
                reason = CONFLICT if steps else _why_unmatched(group)
                self.reasons |= {each.video: reason for each in group.axes}
                continue
            (step,) = steps
            if not self.axes:
                self.notes += _remarks(group, step)
            for each, axis in group.axes.items():
                self.axes[each] = chosen.get(each, (axis + step) % group.axis_count)

    def _picked_axis(self, video: MeasuredVideo, frame: float) -> int:
        picked_s = frame_time_s(frame, video.frame_times_s)
        axis, zero_s = video.rotation.nearest_axis(picked_s)
        away_deg = abs((zero_s - picked_s) * video.rotation.rate_deg_s)
        self.notes.append(f"Zero is {self._axis_at(video, zero_s)}, {away_deg:.1f}° from your pick.")
        return axis

    def _proposal(self, group: AxisGroup) -> dict[MeasuredVideo, int]:
        video, axis = next(iter(group.axes.items()))
        by_network = any(each.rotation.zero_is_known and each.rotation.network_locked for each in group.axes)
        if by_network and video.rotation.period_deg == 180:
            self.notes.append("Zero is the bundled model's: the ⟨110⟩ axis that shows half-order streaks.")
        else:
            zero_s = video.middle_pass_s(axis)
            where = "the first picture of each row" if zero_s is None else self._axis_at(video, zero_s)
            self.notes.append(f"Proposed as zero: {where}. To choose another axis, pass --zero VIDEO:FRAME.")
        return {video: axis}

    def _axis_at(self, video: MeasuredVideo, time_s: float) -> str:
        return f"the axis at {self._names[video.video]}:{video.label('', time_s).zero_frame:.1f}"


def _why_unmatched(group: AxisGroup) -> str:
    half_deg = next(iter(group.axes)).rotation.period_deg / 2
    if group.axis_count > 2 and group.halves_alike:
        return f"its axes {half_deg:g}° apart look alike; use --period {half_deg:g}, or give it a --zero too"
    return "its pattern is too unlike the others to match their zero; give it a --zero too"


def _remarks(group: AxisGroup, step: int) -> list[str]:
    """What a grower should know about a zero that lies `step` axes on from the group's shared one."""
    half_deg = next(iter(group.axes)).rotation.period_deg / 2
    if group.axis_count > 2 and group.halves_alike:
        return [f"Axes {half_deg:g}° apart look alike here; --period {half_deg:g} may suit better."]
    if group.axis_count > 2 and is_false_mirror(counted_from(group.streaks, step, group.axis_count)):
        return [
            f"This zero is not a true mirror plane; the axes {half_deg / 2:g}° from it are. "
            "A model trained on these labels will still count from this zero."
        ]
    return []
