"""Tests whether a lab's videos can tell one axis from another.

If they cannot, a network still fits its labels by learning the offcut of its few wafers, and is confidently
wrong on the next wafer. So it is trained to give such axes equal probabilities, and answers `ambiguous`.
"""

from collections.abc import Sequence

from rheedd.angles import wrap
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label
from rheedd.measure.model import Model
from rheedd.track.recording import analyze_clip
from rheedd.train.recipe import Recipe
from rheedd.train.scoring import Score

WRONG_AXIS_DEG = 10.0


def bundled_model_is_ambiguous(labels: Sequence[Label], recipe: Recipe) -> bool:
    """Whether every video is `ambiguous` to the bundled model, which has seen thousands of wafers."""
    model = Model()
    preparation = model.info.preparation.framed(recipe.framing)
    clips = (cached_clip(label.video, preparation, recipe.fps) for label in labels)
    return labels[0].period_deg == model.info.period_deg and all(
        (analysis := analyze_clip(clip, model, "")[0]).status == "ambiguous" and analysis.lattice == "square"
        for clip in clips
    )


def confused_axes(scores: Sequence[Score]) -> int:
    """How many axes the model mixes up: 1 if every lock is right, 2 if some are half a period off."""
    locks = [row for row in scores if row.status == "locked"]
    for axes in (1, 2, 3, 4):
        if all(abs(wrap(row.error_deg or 0.0, row.period_deg / axes)) < WRONG_AXIS_DEG for row in locks):
            return axes
    return 6
