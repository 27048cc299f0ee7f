"""Each camera's framing and wafer map, as a file in the state folder that the daemon's processes share.

A file is a numpy archive of the map's arrays, with everything else as JSON in `header`. One that is damaged,
or of a later format, is reported and removed, and the next turn builds it again.
"""

import hashlib
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np

from rheedd.config import Config
from rheedd.daemon.log import Throttle, log
from rheedd.files import replacing
from rheedd.measure.features import BANDS, COLUMNS, THUMBNAIL
from rheedd.measure.wafer_map import Views, WaferMap
from rheedd.reference import Reference, References
from rheedd.surfaces import Lattice
from rheedd.track.surface import Baseline
from rheedd.view import Framing, Strict

FOLDER = "wafer-maps"
MAX_CAMERAS = 4
MAX_BYTES = 4 * 2**20  # of one file; a full map takes 1.8 MB
SHAPES = {"streaks": (BANDS, COLUMNS), "thumbnails": THUMBNAIL}


class _MapFacts(Strict):
    lattice: Lattice | None
    symmetry_deg: float
    period_deg: float
    bias_deg: float
    network_knows: bool
    mounting: str | None
    named_by_streaks: bool
    renamed_deg: float
    namings: int = 0


class _Header(Strict):
    format: Literal[1] = 1
    settings: str  # a digest of what decides an azimuth; under other settings the map is of no use
    frame_size: tuple[int, int]
    framing: Framing | None
    facts: _MapFacts | None
    baseline: Baseline | None


class StoredReferences(References):
    def __init__(self, config: Config, model_bytes: bytes) -> None:
        self._folder, self._failures = config.state_dir / FOLDER, Throttle()
        view = config.model_dump_json(include={"crop", "orientation"})
        self._settings = hashlib.sha256(model_bytes + view.encode()).hexdigest()[:16]
        self._read: dict[Path, tuple[int, Reference | None]] = {}  # with the file's time, so it is read once

    def keep(self, reference: Reference) -> None:
        """A failure is logged: the map in memory still works. A name given meanwhile is not undone."""
        own, stored = reference.wafer_map, self.recall(reference.frame_size).wafer_map
        if own and stored and own.mounting and stored.outranks(own):
            return
        try:
            self.store(reference)
        except OSError as error:
            self._failures.warning("wafer map not stored", reason=str(error))

    def store(self, reference: Reference) -> None:
        wafer_map, path = reference.wafer_map, self._folder / "{}x{}.npz".format(*reference.frame_size)
        facts = _MapFacts.model_validate(wafer_map, from_attributes=True) if wafer_map else None
        header = _Header(
            settings=self._settings,
            frame_size=reference.frame_size,
            framing=reference.framing,
            facts=facts,
            baseline=reference.baseline,
        )
        self._folder.mkdir(exist_ok=True)
        with replacing(path) as draft:
            np.savez(draft, header=header.model_dump_json(), **(vars(wafer_map.views) if wafer_map else {}))
            self._read[path] = draft.stat().st_mtime_ns, reference
        for _, old in self._files()[:-MAX_CAMERAS]:
            old.unlink(missing_ok=True)

    def changed(self) -> bool:
        """Whether another process has stored something since this one last looked."""
        return any(self._read.get(path, (None,))[0] != stamp for stamp, path in self._files())

    def newest(self) -> Reference | None:
        return next((each for each in reversed(self._newest_last()) if each.wafer_map), None)

    def _newest_last(self) -> list[Reference]:
        record = self._read
        self._read = {
            path: record[path] if record.get(path, (None,))[0] == stamp else (stamp, self._load(path))
            for stamp, path in self._files()
        }
        return [reference for _, reference in self._read.values() if reference]

    def _files(self) -> list[tuple[int, Path]]:
        with suppress(OSError):
            return sorted((path.stat().st_mtime_ns, path) for path in self._folder.glob("[0-9]*.npz"))
        return []

    def _load(self, path: Path) -> Reference | None:
        try:
            header, wafer_map = _parse(path)
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError) as error:
            log.warning(
                "wafer map damaged",
                file=str(path),
                reason=f"{error}; the next turn builds it again".splitlines()[0],
            )
            with suppress(OSError):
                path.unlink()
            return None
        return (
            Reference(header.frame_size, header.framing, wafer_map, header.baseline)
            if header.settings == self._settings
            else None
        )


def _parse(path: Path) -> tuple[_Header, WaferMap | None]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if archive.zip and sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        header = _Header.model_validate_json(str(archive["header"]))
        if header.facts is None:
            return header, None
        views = Views(*(archive[field.name] for field in fields(Views)))
    for name, column in vars(views).items():
        if (
            not len(views)
            or column.shape != (len(views), *SHAPES.get(name, ()))
            or not np.isfinite(column).all()
        ):
            raise ValueError(f"its {name} are not those of a map")
    return header, WaferMap(views, **dict(header.facts))
