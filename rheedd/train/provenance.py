"""Records what a model was trained on, in a form that survives moving and renaming the videos."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue

from rheedd.frames.readers.stills import list_stills
from rheedd.label.label_file import Label
from rheedd.measure.model import ModelInfo
from rheedd.train.recipe import Recipe

FINGERPRINT_BYTES = 1 << 20


def fingerprint(video: Path) -> str:
    """A hash of the start of the file, or of a folder's first still."""
    with (list_stills(video)[0] if video.is_dir() else video).open("rb") as file:
        return _short_hash(file.read(FINGERPRINT_BYTES))


def digest(recipe: Recipe, labels: Sequence[Label]) -> str:
    """A hash that changes with any setting, video or label."""
    rows = [
        f"{fingerprint(row.video)} {row.wafer} {row.zero_frame:.3f} {row.rpm:.7f} {row.period_deg:g}"
        + (f" {row.plane_deg:.3f}" if row.plane_deg else "")
        for row in labels
    ]
    return _short_hash(f"{recipe.model_dump_json()}{rows}".encode())


def record(labels: Sequence[Label]) -> dict[str, JsonValue]:
    return {
        "wafers": [*sorted({label.wafer for label in labels})],
        "videos": [fingerprint(label.video) for label in labels],
    }


def wafers_seen(info: ModelInfo, labels: Sequence[Label]) -> set[str]:
    """Those wafers of `labels` that have a video which the model met in training or validation."""
    videos = _recorded(info, "videos")
    return {label.wafer for label in labels if videos and fingerprint(label.video) in videos}


def names_seen(info: ModelInfo, labels: Sequence[Label]) -> set[str]:
    """The wafers that share a name with a training wafer. They may be others: any folder may have a `w01`."""
    return {label.wafer for label in labels if label.wafer in _recorded(info, "wafers")}


def _recorded(info: ModelInfo, key: str) -> list[JsonValue]:
    values = info.provenance.get(key)
    return values if isinstance(values, list) else []


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
