"""One recording in, one Analysis out: the work of both `rheedd analyze` and the daemon's worker."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rheedd.estimate.model import Model
from rheedd.estimate.recording import Predictions, analyze_clip
from rheedd.frames.clip import Clip
from rheedd.frames.recording import read_clip
from rheedd.results import Analysis
from rheedd.view import Preparation


@dataclass(frozen=True)
class Evidence:
    """What an Analysis rests on. A report draws it."""

    path: Path
    preparation: Preparation
    clip: Clip
    predictions: Predictions
    period_deg: float  # the model's, which an ambiguous Analysis does not have


def analyze_video(
    path: Path,
    model: Model,
    preparation: Preparation,
    *,
    paper_rpm: float | None = None,
    fps: float = 18.0,
    progress: Callable[[float], None] | None = None,
    until_s: float = math.inf,
) -> tuple[Analysis, Evidence]:
    """With `paper_rpm`, the paper's postprocessor replaces ours. Raises InputError for an unreadable file."""
    clip = read_clip(path, preparation, fps=fps, progress=progress, until_s=until_s)
    if paper_rpm is None:
        analysis, predictions = analyze_clip(clip, model, name_of(path))
    else:
        from rheedd.estimate.paper import analyze_clip_paper  # the default method need not wait for it

        analysis, predictions = analyze_clip_paper(clip, model, name_of(path), paper_rpm)
    analysis = analysis.model_copy(update={"warnings": list(clip.warnings)})
    return analysis, Evidence(path, preparation, clip, predictions, model.info.period_deg)


def name_of(path: Path) -> str:
    """The path as text that JSON and a ledger can hold, though a share's names may not be UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
