"""Scores a model on labelled videos: frame by frame, after the paper's postprocessor, and in rheedd.

Errors are measured from the labels, so they include the labels' own errors. Nothing here needs torch.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from pydantic import Field

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.errors import InputError
from rheedd.frames.clip import Clip
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, azimuths_deg
from rheedd.measure.model import Model, Probabilities
from rheedd.paper.postprocess import Angles, one_turn, postprocess
from rheedd.paper.recording import PrecomputedModel
from rheedd.text import encodable
from rheedd.track.recording import analyze_clip
from rheedd.view import Preparation, Strict

TARGET_DEG = 0.5  # the paper's two levels
TOLERANCE_DEG = 1.0
PARTS = 64


class Score(Strict):
    """One video's errors. They are signed, taken at the start of the turn, and None without an answer."""

    video: str
    wafer: str
    period_deg: float
    bare_mae_deg: float
    intercept_error_deg: float | None = None  # of the paper's postprocessor, told the labelled speed
    status: str = "no_lock"  # these four are of the default estimator
    reason: str | None = None
    error_deg: float | None = None
    uncertainty_deg: float | None = None
    labelled_deg: list[float] = Field(default=[], repr=False)  # each frame of one turn, unfolded
    predicted_deg: list[float] = Field(default=[], repr=False)


PER_FRAME = {"labelled_deg", "predicted_deg"}


class Summary(Strict):
    """The scores of several videos. Each share is of all of them, so a refusal counts as a miss."""

    videos: int
    bare_mae_deg: float
    bare_within_target: float
    bare_within_tolerance: float
    intercept_error_deg: float | None
    intercept_within_target: float
    intercept_within_tolerance: float
    locked: float
    error_deg: float | None
    worst_error_deg: float | None
    within_target: float
    within_tolerance: float
    within_bound: float | None  # of the locks


def predict(model: Model, label: Label, preparation: Preparation, fps: float) -> tuple[Clip, Probabilities]:
    """Runs the model on every picture of a video, on all cores."""
    clip = cached_clip(label.video, preparation, fps)
    if not len(clip.times_s):
        raise InputError(f"{label.video}: no frame shows a pattern")
    parts = np.array_split(np.arange(len(clip.times_s)), PARTS)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return clip, np.concatenate(list(threads.map(partial(model.probabilities, clip.pictures), parts)))


def score(model: Model, label: Label, clip: Clip, probabilities: Probabilities) -> Score:
    period_deg = min(model.info.period_deg, label.period_deg)
    truth_deg = azimuths_deg(label, clip)
    turn = one_turn(clip, truth_deg)
    turn = turn if len(turn) else np.arange(len(truth_deg))  # too dim for the paper, but not for our models
    predicted_deg = model.info.azimuths_deg(probabilities[turn])
    analysis, _ = analyze_clip(clip, PrecomputedModel(model, probabilities), str(label.video))
    error_deg = None
    if analysis.azimuth_deg is not None and analysis.time_s is not None:
        start_deg = truth_deg[0] + (analysis.time_s - clip.times_s[0]) * label.rpm * DEG_S_PER_RPM
        error_deg = wrap(float(analysis.azimuth_deg - start_deg), min(analysis.period_deg, period_deg))
    return Score(
        video=encodable(str(label.video)),
        wafer=label.wafer,
        period_deg=period_deg,
        bare_mae_deg=float(np.abs(wrap(predicted_deg - truth_deg[turn], period_deg)).mean()),
        intercept_error_deg=intercept_error(predicted_deg, truth_deg[turn], period_deg),
        status=analysis.status,
        reason=analysis.reason,
        error_deg=error_deg,
        uncertainty_deg=analysis.uncertainty_deg,
        labelled_deg=truth_deg[turn].round(3).tolist(),
        predicted_deg=predicted_deg.round(3).tolist(),
    )


def score_video(model: Model, label: Label, preparation: Preparation, fps: float) -> Score:
    return score(model, label, *predict(model, label, preparation, fps))


def intercept_error(predicted_deg: Angles, labelled_deg: Angles, period_deg: float) -> float | None:
    """As in the paper, the postprocessor knows how far the wafer turned, but not from where or which way."""
    intercept_deg = postprocess(
        predicted_deg, np.abs(labelled_deg - labelled_deg[0]), period_deg
    ).intercept_deg
    return None if intercept_deg is None else wrap(float(intercept_deg - labelled_deg[0]), period_deg)


def summarise(scores: Sequence[Score]) -> Summary:
    bare = [s.bare_mae_deg for s in scores]
    intercepts = [abs(s.intercept_error_deg) for s in scores if s.intercept_error_deg is not None]
    locks = [s for s in scores if s.status == "locked"]
    errors = [abs(s.error_deg or 0.0) for s in locks]
    inside = [error <= (s.uncertainty_deg or 0.0) for error, s in zip(errors, locks, strict=True)]

    def share(errors_deg: list[float], limit_deg: float) -> float:
        return sum(error <= limit_deg for error in errors_deg) / len(scores)

    return Summary(
        videos=len(scores),
        bare_mae_deg=float(np.mean(bare)),
        bare_within_target=share(bare, TARGET_DEG),
        bare_within_tolerance=share(bare, TOLERANCE_DEG),
        intercept_error_deg=float(np.mean(intercepts)) if intercepts else None,
        intercept_within_target=share(intercepts, TARGET_DEG),
        intercept_within_tolerance=share(intercepts, TOLERANCE_DEG),
        locked=len(locks) / len(scores),
        error_deg=float(np.mean(errors)) if locks else None,
        worst_error_deg=max(errors, default=None),
        within_target=share(errors, TARGET_DEG),
        within_tolerance=share(errors, TOLERANCE_DEG),
        within_bound=float(np.mean(inside)) if locks else None,
    )
