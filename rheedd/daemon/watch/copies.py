"""Which recordings' bytes were seen before, and when. A copy has a new date, but shows an old wafer."""

from collections.abc import Iterable
from typing import NamedTuple

from rheedd.daemon.watch.identity import FileRecord


class Original(NamedTuple):
    """The first time that some bytes were seen."""

    name: str
    generation: int
    modified_time: float


class CopyDetector:
    def __init__(self, recordings: Iterable[tuple[str, FileRecord]]) -> None:
        self._first: dict[tuple[int, tuple[int, ...]], Original] = {}
        for name, record in sorted(recordings, key=lambda recording: recording[1].stamp.modified_ns):
            self.add(name, record)

    def add(self, name: str, record: FileRecord) -> Original:
        """Returns the first sighting of these bytes, which may be this one."""
        this = Original(name, record.generation, record.stamp.modified_ns / 1e9)
        return self._first.setdefault((record.stamp.size, record.samples), this) if record.samples else this
