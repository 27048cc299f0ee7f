"""Holds labels, such as an operator's, against the symmetry of their own videos."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rheedd.angles import DEG_S_PER_RPM
from rheedd.estimate.symmetry import features
from rheedd.learn import axes
from rheedd.learn.labels import Label, zero_time_s
from rheedd.learn.survey import Job, Measured, families, label_at, measure
from rheedd.learn.turn import Turn, Unsafe, Unsteady, step_deg
from rheedd.view import Preparation

AGREES_DEG = 0.35  # beyond symmetry's own bound: one frame at 1 rpm, the best that an operator can do
MAX_SNAP_DEG = 10.0
ALIKE_VIDEOS = 12


@dataclass(frozen=True)
class Verdict:
    label: Label
    corrected: Label | None  # by symmetry; None if the row is unsafe; `label` itself if it cannot be checked
    problem: str | None  # None if the row agrees


def audit(
    labels: Sequence[Label],
    preparation: Preparation,
    fps: float = 18.0,
    progress: Callable[[float], None] | None = None,
) -> list[Verdict]:
    """One verdict for each label. Raises InputError for an unreadable video, or a frame that it lacks."""
    verdicts: list[Verdict] = []
    rows, measured, places = [], [], []
    for label in labels:
        job = Job(preparation, label.period_deg, fps)
        zero_s = zero_time_s(label, job.clip(label.video))
        try:
            each = measure(label.video, job, label.rpm)
        except Unsteady as error:
            verdicts.append(Verdict(label, None, str(error)))
        except Unsafe as error:
            verdicts.append(Verdict(label, label, f"not checked: {str(error).partition('; ')[0]}"))
        else:
            verdicts.append(_compare(label, zero_s, each, job))
            if verdicts[-1].corrected:
                rows.append(len(verdicts) - 1)
                measured.append(each)
                places.append(each.turn.nearest(zero_s)[0])
        if progress:
            progress(len(verdicts) / len(labels))
    for index, problem in _other_axes(measured, places, [labels[row] for row in rows]).items():
        verdicts[rows[index]] = Verdict(labels[rows[index]], None, problem)
    return verdicts


def axes_alike(labels: Sequence[Label], preparation: Preparation, fps: float = 18.0) -> bool:
    """Do azimuths half a period apart look the same, as on c(2×2) labelled with a period of 180°?"""
    period_deg = labels[0].period_deg
    job, step = Job(preparation, period_deg, fps), step_deg(period_deg)
    signatures = []
    for label in labels[:: 1 + len(labels) // ALIKE_VIDEOS]:
        clip = job.clip(label.video)
        if len(clip.times_s) > 1:
            turn = Turn(zero_time_s(label, clip), label.rpm * DEG_S_PER_RPM, step, bound_deg=0, scores=())
            signatures.append(axes.signature(clip.times_s, features(clip.pictures), turn, period_deg))
    return bool(signatures) and axes.repeats_at_half(np.mean(signatures, axis=0), round(period_deg / step))


def _compare(label: Label, zero_s: float, measured: Measured, job: Job) -> Verdict:
    turn = measured.turn
    crossing_s = turn.nearest(zero_s)[1]
    ends_s = job.clip(label.video).frame_times_s[[0, -1]]
    inside_s = crossing_s if ends_s[0] <= crossing_s <= ends_s[1] else None
    if inside_s is None:
        inside_s = turn.time_of(turn.nearest(zero_s)[0], float(ends_s.mean()))
    corrected = replace(label_at(measured, label.wafer, inside_s, job), line=label.line)
    if label.rpm * turn.rate_deg_s < 0:
        return Verdict(
            label, None, f"rpm is {label.rpm:g}, but the pattern drifts the other way, at {corrected.rpm:.4f}"
        )
    away_deg = abs((zero_s - crossing_s) * turn.rate_deg_s)
    if away_deg > MAX_SNAP_DEG:
        return Verdict(
            label, None, f"zero_frame {label.zero_frame:g} is {away_deg:.0f}° from the nearest axis"
        )
    errors_deg = (ends_s - zero_s) * label.rpm * DEG_S_PER_RPM - (ends_s - crossing_s) * turn.rate_deg_s
    if (worst_deg := np.abs(errors_deg).max()) <= AGREES_DEG + turn.bound_deg:
        return Verdict(label, corrected, None)
    found = f"symmetry gives zero_frame {corrected.zero_frame:.1f} and rpm {corrected.rpm:.4f}"
    return Verdict(label, corrected, f"up to {worst_deg:.1f}° off: {found}")


def _other_axes(
    measured: Sequence[Measured], places: Sequence[int], labels: Sequence[Label]
) -> dict[int, str]:
    """Those whose zero is another axis than most of their family's; in a tie, than the first row's."""
    problems = {}
    for family in families(measured):
        turn = measured[0].turn
        count = len(turn.scores)
        distinct = count // 2 if axes.repeats_at_half(family.signature, count) else count
        shifts = {index: (places[index] - place) % distinct for index, place in sorted(family.places.items())}
        usual = Counter(shifts.values()).most_common(1)[0][0]
        line = next(labels[index].line for index, shift in shifts.items() if shift == usual)
        for index, shift in shifts.items():
            if shift != usual:
                apart_deg = (shift - usual) % distinct * turn.step_deg
                problems[index] = f"its zero is another axis, {apart_deg}° from that of line {line}"
    return problems
