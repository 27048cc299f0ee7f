"""Decides whether a file is the recording that was analysed before, a longer version of it, or a new one."""

import os
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

from rheedd.frames.limits import MAX_STILL_BYTES

SAMPLES = 16
SAMPLE_BYTES = 4096
BLANK = 0  # a sample that says nothing, such as space reserved for a copy in progress


class FileStamp(NamedTuple):
    """A file's size and times. While they stay the same, the file is not read again."""

    size: int  # of a folder of stills: how many files
    modified_ns: int
    changed_ns: int
    sidecar_ns: int  # 0 without a sidecar

    def same_content(self, other: "FileStamp") -> bool:
        return (self.size, self.modified_ns) == (other.size, other.modified_ns)


class FileRecord(NamedTuple):
    """The recording that a name held when it was last analysed."""

    generation: int  # counts the recordings that have had this name
    revision: int
    stamp: FileStamp
    samples: tuple[int, ...]  # checksums of pieces spread over the file
    failed: bool = False


def stamp_of(path: str) -> FileStamp:
    """Takes a string, since a scan calls this for thousands of files, and Path would triple its cost."""
    found = os.stat(path)
    is_folder = stat.S_ISDIR(found.st_mode)
    size = len(os.listdir(path)) if is_folder else found.st_size
    try:
        sidecar_ns = os.stat(f"{path if is_folder else os.path.splitext(path)[0]}.json").st_mtime_ns
    except OSError:
        sidecar_ns = 0
    return FileStamp(size, found.st_mtime_ns, found.st_ctime_ns, sidecar_ns)


def identify(path: Path, stamp: FileStamp, before: FileRecord | None) -> FileRecord:
    """The file's record, with its generation and revision. Both are those of `before` if nothing is new."""
    samples = sample(path, stamp.size)
    if before is None:
        return FileRecord(1, 1, stamp, samples)
    if (stamp.size, samples) == (before.stamp.size, before.samples):
        if stamp.sidecar_ns in (0, before.stamp.sidecar_ns):
            return before._replace(stamp=stamp)
    elif not _continues(path, stamp, before):
        return FileRecord(before.generation + 1, 1, stamp, samples)
    return FileRecord(before.generation, before.revision + 1, stamp, samples)


def sample(path: Path, size: int) -> tuple[int, ...]:
    """Checksums at even steps through the first `size` bytes, or stills. Empty if reading is not allowed."""
    try:
        if path.is_dir():
            stills = sorted(path.iterdir(), key=lambda still: (len(still.name), still.name))[:size]
            return tuple(_checksum(_start_of(still)) for still in stills[:: size // SAMPLES + 1])
        length = min(SAMPLE_BYTES, -(-size // SAMPLES))
        starts = [(size - length) * step // (SAMPLES - 1) for step in range(SAMPLES)]
        with path.open("rb") as file:
            return tuple(_checksum(os.pread(file.fileno(), length, start)) for start in starts)
    except (PermissionError, IsADirectoryError):
        return ()


def _start_of(still: Path) -> bytes:
    """The whole of a still, but only the start of a large stack that lies among the stills."""
    with still.open("rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_STILL_BYTES))


def _continues(path: Path, stamp: FileStamp, before: FileRecord) -> bool:
    if before.failed:
        return True  # the unreadable file was most likely this one, unfinished
    if stamp.size < before.stamp.size:
        return False
    pairs = zip(before.samples, sample(path, before.stamp.size), strict=False)
    kept = [old == new for old, new in pairs if old != BLANK]
    return 2 * sum(kept) >= len(kept)  # not all, because a writer finishes by rewriting its header


def _checksum(piece: bytes) -> int:
    return zlib.crc32(piece) if piece.strip(piece[:1]) else BLANK
