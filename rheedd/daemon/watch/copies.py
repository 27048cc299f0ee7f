"""Recognises a copy of an earlier recording. A copy has a new date, but shows the wafer as it was then."""

from collections.abc import Iterable
from typing import NamedTuple

from rheedd.daemon.watch.identity import FileRecord


class Original(NamedTuple):
    """The first recording that had certain bytes."""

    name: str
    generation: int
    modified_time: float


class CopyDetector:
    def __init__(self, recordings: Iterable[tuple[str, FileRecord]]) -> None:
        self._first: dict[tuple[int, tuple[int, ...]], Original] = {}
        for name, record in sorted(recordings, key=lambda recording: recording[1].stamp.modified_ns):
            self.original_of(name, record)

    def original_of(self, name: str, record: FileRecord) -> Original:
        """The first recording that had these bytes. If there is none, this one becomes the original."""
        this = Original(name, record.generation, record.stamp.modified_ns / 1e9)
        return self._first.setdefault((record.stamp.size, record.samples), this) if record.samples else this
