"""Keeps decoded clips on disk, so that `label`, `train` and `evaluate` decode a video once between them.

An entry belongs to a file as it is now, and to one Preparation. Pictures come back memory-mapped, read-only.
The cache holds at most MAX_BYTES, and drops what was used longest ago. It may be deleted at any time; where
it cannot be written, clips are decoded each time.
"""

import hashlib
import json
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from rheedd.defaults import DEFAULT_FPS
from rheedd.files import replacing
from rheedd.frames.clip import Clip
from rheedd.frames.readers.stills import list_stills
from rheedd.frames.recording import read_clip
from rheedd.view import Preparation

MAX_BYTES = 8 * 2**30  # the paper's 151 two-minute videos take 6 GB
FORMAT = 2  # raised whenever an entry's fields change, or the same file would be read differently


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rheedd" / "clips"


def cached_clip(video: Path, preparation: Preparation, fps: float = DEFAULT_FPS) -> Clip:
    """Returns what `read_clip` would, and raises the same errors."""
    with suppress(OSError, ValueError, EOFError, BadZipFile):
        return _load(_entry(video, preparation, fps))
    try:
        # The entry is named first, so that a file that grows during decoding is not cached as complete.
        entry = _entry(video, preparation, fps)
    except OSError:
        return read_clip(video, preparation, fps=fps)  # which says what is wrong
    clip = read_clip(video, preparation, fps=fps)
    with suppress(OSError):
        _make_room(entry.parent, clip.pictures.nbytes)
        _store(entry, clip)
        return _load(entry)
    return clip


def _entry(video: Path, preparation: Preparation, fps: float) -> Path:
    files = list_stills(video) if video.is_dir() else [video]
    states = [
        (file.name, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files
    ]
    identity = [version("rheedd"), FORMAT, str(video.resolve()), states, preparation.model_dump(), float(fps)]
    return cache_folder() / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}.npy"


def _load(entry: Path) -> Clip:
    pictures = np.load(entry, mmap_mode="r")
    with np.load(entry.with_suffix(".npz")) as rest:
        clip = Clip(
            pictures,
            rest["times_s"],
            rest["frame_times_s"],
            warnings=tuple(rest["warnings"].tolist()),
            cut_short=bool(rest["cut_short"]),
            frame_rate_assumed=bool(rest["frame_rate_assumed"]),
        )
    with suppress(OSError):
        os.utime(entry)
    return clip


def _store(entry: Path, clip: Clip) -> None:
    with replacing(entry) as draft:
        np.save(draft, clip.pictures)
    with replacing(entry.with_suffix(".npz")) as draft:
        np.savez(
            draft,
            times_s=clip.times_s,
            frame_times_s=clip.frame_times_s,
            warnings=np.array(clip.warnings, str),
            cut_short=clip.cut_short,
            frame_rate_assumed=clip.frame_rate_assumed,
        )


def _make_room(folder: Path, needed_bytes: int) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    entries = [(entry.stat(), entry) for entry in folder.glob("*.npy")]
    for stat, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        needed_bytes += stat.st_size
        if needed_bytes > MAX_BYTES:
            entry.unlink(missing_ok=True)
            entry.with_suffix(".npz").unlink(missing_ok=True)
