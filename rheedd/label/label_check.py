"""Checks labels, such as an operator's, against the rotation that is measured in their own videos.

A zero near an axis is taken to mean that axis. If most rows put zero at the same angle between two axes, that
angle is the lab's choice, and the rows are checked against it.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, fold, wrap
from rheedd.defaults import DEFAULT_FPS
from rheedd.label.axis_matching import halves_alike, is_false_mirror, mean_map, streak_map
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, azimuths_deg, zero_time_s
from rheedd.label.measured_video import LabelSettings, MeasuredVideo, group_by_axes, measure_video
from rheedd.label.rotation import CannotLabel, SteadyRotation, UnsteadyRotation
from rheedd.view import Preparation

AGREES_DEG = 0.35  # is added to the measurement's bound: one frame at 1 rpm, the best that an operator can do
MAX_SNAP_DEG = 10.0
SAME_ZERO_DEG = 3.0  # rows this near one another mean the same zero
ALIKE_VIDEOS = 12  # about this many are compared


@dataclass(frozen=True)
class LabelCheck:
    label: Label
    corrected: Label | None  # None if the row must be left out, and `label` itself if it cannot be checked
    problem: str | None  # None if the row agrees with its video


@dataclass(frozen=True)
class _Row:
    label: Label
    zero_s: float
    measured: MeasuredVideo
    offset_deg: float = 0.0  # the lab's zero lies this far past an axis

    @property
    def nearest(self) -> tuple[int, float]:
        """The axis that the label means, and the time at which the wafer is `offset_deg` past it."""
        lag_s = self.offset_deg / self.measured.rotation.rate_deg_s
        axis, time_s = self.measured.rotation.nearest_axis(self.zero_s - lag_s)
        return axis, time_s + lag_s

    @property
    def miss_deg(self) -> float:
        return (self.zero_s - self.nearest[1]) * self.measured.rotation.rate_deg_s


def check_labels(
    labels: Sequence[Label],
    preparation: Preparation,
    fps: float = DEFAULT_FPS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> list[LabelCheck]:
    """One result for each label, with `plane_deg` set in all.

    Raises InputError if a video cannot be read, or lacks its label's frame.
    """
    checks: dict[int, LabelCheck] = {}
    rows: dict[int, _Row] = {}
    for number, label in enumerate(labels):
        settings = LabelSettings(preparation, label.period_deg, fps)
        zero_s = zero_time_s(label, settings.clip(label.video))
        try:
            rows[number] = _Row(label, zero_s, measure_video(label.video, settings))
        except UnsteadyRotation as error:
            checks[number] = LabelCheck(label, None, str(error))
        except CannotLabel as error:
            checks[number] = LabelCheck(label, label, f"not checked: {str(error).partition('; ')[0]}")
        progress((number + 1) / len(labels))
    offset_deg = _common_offset_deg(list(rows.values()))
    rows = {number: replace(row, offset_deg=offset_deg) for number, row in rows.items()}
    checks |= {number: _check_row(row) for number, row in rows.items()}
    checks |= _on_other_axes({number: row for number, row in rows.items() if checks[number].corrected})
    plane_deg = _plane_deg([row for number, row in rows.items() if checks[number].corrected])
    return [_with_plane(checks[number], plane_deg) for number in range(len(labels))]


def axes_alike(labels: Sequence[Label], preparation: Preparation, fps: float = DEFAULT_FPS) -> bool:
    """Whether azimuths half a period apart look the same, as on c(2×2) labelled with a period of 180°."""
    period_deg, maps = labels[0].period_deg, []
    for label in labels[:: 1 + len(labels) // ALIKE_VIDEOS]:
        clip = cached_clip(label.video, preparation, fps)
        if len(clip.times_s) > 1:
            maps.append(streak_map(clip, azimuths_deg(label, clip) - label.plane_deg, period_deg))
    return bool(maps) and halves_alike(np.mean(maps, axis=0), SteadyRotation(0, 1, period_deg).axis_count)


def _common_offset_deg(rows: Sequence[_Row]) -> float:
    """How far past an axis most rows put zero. It is 0 if they do not agree, or put zero near an axis."""
    if not rows:
        return 0.0
    step_deg = rows[0].measured.rotation.step_deg
    offsets_deg = np.array([row.miss_deg for row in rows])
    apart_deg = wrap(offsets_deg - offsets_deg[:, None], step_deg)
    together = np.abs(apart_deg) <= SAME_ZERO_DEG
    centre = together.sum(axis=1).argmax()
    common_deg = wrap(float(offsets_deg[centre] + np.median(apart_deg[centre, together[centre]])), step_deg)
    return common_deg if together[centre].mean() > 0.5 and abs(common_deg) > MAX_SNAP_DEG else 0.0


def _check_row(row: _Row) -> LabelCheck:
    label, rotation, true_zero_s = row.label, row.measured.rotation, row.nearest[1]
    ends_s = row.measured.frame_times_s[[0, -1]]
    inside_s = true_zero_s
    if not ends_s[0] <= inside_s <= ends_s[1]:
        inside_s = ends_s.mean() + wrap(inside_s - ends_s.mean(), label.period_deg / abs(rotation.rate_deg_s))
    corrected = replace(row.measured.label(label.wafer, inside_s), line=label.line)
    if label.rpm * rotation.rate_deg_s < 0:
        problem = f"rpm is {label.rpm:g}, but the pattern drifts the other way, at {corrected.rpm:.4f}"
        return LabelCheck(label, None, problem)
    if (away_deg := abs(row.miss_deg)) > MAX_SNAP_DEG:
        wanted = "any place like the other rows' zero" if row.offset_deg else "the nearest axis"
        return LabelCheck(label, None, f"zero_frame {label.zero_frame:g} is {away_deg:.0f}° from {wanted}")
    errors_deg = (ends_s - row.zero_s) * label.rpm * DEG_S_PER_RPM - (
        ends_s - true_zero_s
    ) * rotation.rate_deg_s
    if (worst_deg := np.abs(errors_deg).max()) <= AGREES_DEG + rotation.bound_deg:
        return LabelCheck(label, corrected, None)
    found = f"symmetry gives zero_frame {corrected.zero_frame:.1f} and rpm {corrected.rpm:.4f}"
    return LabelCheck(label, corrected, f"up to {worst_deg:.1f}° off: {found}")


def _on_other_axes(rows: Mapping[int, _Row]) -> dict[int, LabelCheck]:
    """Rejects the rows whose zero is another axis than most of their group's. In a tie the first row wins."""
    rejected = {}
    for group in group_by_axes([row.measured for row in rows.values()]):
        steps = {
            number: group.steps_to(row.measured, row.nearest[0])
            for number, row in rows.items()
            if row.measured in group.axes
        }
        usual = Counter(steps.values()).most_common(1)[0][0]
        example = next(rows[number] for number in steps if steps[number] == usual)
        for number in (number for number in steps if steps[number] != usual):
            apart_deg = (steps[number] - usual) % group.axis_count * example.measured.rotation.step_deg
            problem = f"its zero is another axis, {apart_deg:g}° from that of line {example.label.line}"
            rejected[number] = LabelCheck(rows[number].label, None, problem)
    return rejected


def _plane_deg(rows: Sequence[_Row]) -> float:
    """The azimuth of a true mirror plane: the axis beside zero, or the next one, as for ⟨100⟩ on 2×1."""
    if not rows:
        return 0.0
    rotation = rows[0].measured.rotation
    streaks = mean_map(((row.measured.streaks, row.nearest[0]) for row in rows), rotation.axis_count)
    # Where the estimator knows the twofold axis, that and the axis at 90° are the true planes.
    odd = [row.nearest[0] % 2 for row in rows if row.measured.rotation.zero_is_known]
    next_axis = rotation.axis_count > 2 and (odd[0] if odd else is_false_mirror(streaks))
    return fold(next_axis * rotation.step_deg - rows[0].offset_deg, rotation.period_deg)


def _with_plane(check: LabelCheck, plane_deg: float) -> LabelCheck:
    corrected = check.corrected and replace(check.corrected, plane_deg=plane_deg)
    return LabelCheck(replace(check.label, plane_deg=plane_deg), corrected, check.problem)
