"""Finds the recordings in a folder and below it, at a cost that hardly grows with the number of old files.

A scan lists only the folders whose time has changed. It returns each new recording, and a few of the others
in rotation, because overwriting a file does not change its folder's time.
"""

import os
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from rheedd.frames.formats import RECORDING_ENDINGS, STILL_ENDINGS, VIDEO_ENDINGS, ending
from rheedd.frames.readers.stack_files import stacks_among

ROTATED_PER_SCAN = 150
RELIST_S_PER_FILE = 0.002  # some shares never update a folder's time, so all are listed now and then
MIN_STILLS = 10
SYSTEM_FOLDERS = frozenset({"$RECYCLE.BIN", "#recycle", "#snapshot", "@eaDir", "System Volume Information"})


def is_ignored(part: str) -> bool:
    return part.startswith(".") or part in SYSTEM_FOLDERS


@dataclass
class Listing:
    modified_ns: int = 0
    steady: bool = False  # its time was the same in two scans, which a share's coarse clock makes necessary
    files: int = 0
    recordings: set[str] = field(default_factory=set)
    folders: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)  # for each ending, one file that is not taken


class Folder:
    """Names are relative to the root. A folder that holds stills and no videos counts as one recording.

    With `single_stills`, so does a still that has a sidecar of its own, unless its folder has one too.
    """

    def __init__(self, root: Path, leave_out: Path | None = None, *, single_stills: bool = False) -> None:
        self.root = root
        self._single_stills = single_stills
        self.unreadable: list[str] = []  # why each subfolder of the latest scan was passed over
        self._leave_out = str(leave_out)
        self._listings: dict[str, Listing] = {}
        self._rotation: deque[str] = deque()
        self._relist_at = 0.0

    def __len__(self) -> int:
        return sum(len(listing.recordings) for listing in self._listings.values())

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def passed_over(self) -> dict[str, str]:
        """For each ending, the name of one file that the latest scan did not take."""
        return {kind: name for each in self._listings.values() for kind, name in each.passed_over.items()}

    def scan(self) -> list[str]:
        """The names to look at now. Raises OSError if the root cannot be read; the next scan starts anew."""
        before, self._listings, self.unreadable = self._listings, {}, []
        relist = time.monotonic() >= self._relist_at
        new: list[str] = []
        pending = [""]
        while pending:
            prefix = pending.pop()
            old = before.get(prefix) or Listing()
            try:
                listing = self._listings[prefix] = self._refreshed(prefix, old, relist)
            except OSError as error:
                if not prefix:
                    raise
                if not isinstance(error, FileNotFoundError):
                    self.unreadable.append(f"{self.path(prefix)}: {error.strerror}")
                continue
            pending += listing.folders
            if listing is not old:
                new += listing.recordings - old.recordings
        if relist:
            files = sum(listing.files for listing in self._listings.values())
            self._relist_at = time.monotonic() + files * RELIST_S_PER_FILE
        return new + self._next_in_rotation()

    def _refreshed(self, prefix: str, old: Listing, relist: bool) -> Listing:
        modified_ns = os.stat(self.path(prefix)).st_mtime_ns
        steady = modified_ns == old.modified_ns
        if steady and old.steady and not relist:
            return old
        return self._list(prefix, Listing(modified_ns, steady))

    def _list(self, prefix: str, listing: Listing) -> Listing:
        stills: set[str] = set()
        sidecars: set[str] = set()
        with os.scandir(self.path(prefix)) as entries:
            for entry in entries:
                listing.files += 1
                if is_ignored(entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if entry.path != self._leave_out:
                        listing.folders.append(f"{prefix}{entry.name}/")
                elif (kind := ending(entry.name)) in RECORDING_ENDINGS and entry.is_file():
                    listing.recordings.add(prefix + entry.name)
                elif kind in STILL_ENDINGS:
                    stills.add(entry.name)
                elif kind == ".json":
                    sidecars.add(entry.name)
                else:
                    listing.passed_over[kind] = prefix + entry.name
        stacks = stacks_among(self.root / prefix, stills)
        listing.recordings.update(prefix + name for name in stacks)
        self._add_stills(prefix, listing, stills - stacks, sidecars)
        return listing

    def _add_stills(self, prefix: str, listing: Listing, stills: set[str], sidecars: set[str]) -> None:
        folder = prefix.rstrip("/")
        # Stills beside a video are snapshots. A GIF or a stack beside stills may be a preview or dark frames.
        is_series = bool(prefix) and len(stills) >= MIN_STILLS
        is_series = is_series and not any(ending(name) in VIDEO_ENDINGS for name in listing.recordings)
        if is_series:
            listing.recordings.add(folder)
            if not sidecars or os.path.exists(f"{self.path(folder)}.json"):
                return
        # A snapshot that is named after a recording does not own that recording's sidecar.
        sidecars = sidecars - {_sidecar(name.removeprefix(prefix)) for name in listing.recordings}
        sidecars -= {f"{name.removeprefix(prefix).rstrip('/')}.json" for name in listing.folders}
        for name in stills:
            if self._single_stills and _sidecar(name) in sidecars:
                listing.recordings.add(prefix + name)
            elif not is_series:
                listing.passed_over[ending(name)] = prefix + name

    def _next_in_rotation(self) -> list[str]:
        if not self._rotation:
            self._rotation.extend(name for listing in self._listings.values() for name in listing.recordings)
        return [self._rotation.popleft() for _ in range(min(ROTATED_PER_SCAN, len(self._rotation)))]


def _sidecar(name: str) -> str:
    return f"{os.path.splitext(name)[0]}.json"
