"""Stage angles from Molly 2000's files. It only reads, and never talks to Molly.

    plugins:
      - path: plugins/molly.py
        options: {data_log: /mnt/molly/data, timezone: Europe/Warsaw}

Molly stores a value only when it changes, so a gap means that the stage stood still, and is filled in here.
Its clock is taken to be unknown, so the daemon needs a standstill or a second speed to pair these angles.
The text export was tried on a real one; the data log only on files made from a description of its format.
"""

import math
import re
import struct
import time
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

import rheedd
from rheedd.view import Strict

POLL_S = 2.16  # Molly looks for changes this often
HOUR_S, DAY_S = 3600, 86_400
MAX_HOURS = 48
MAX_EXPORT_BYTES = 64 * 2**20
PAIR = struct.Struct("<ff")  # the fraction of the day, and the value

Rows = list[tuple[float, float]]


class Options(Strict):
    data_log: Path | None = Field(default=None, description="The folder that holds `2019/08-Aug/...`")
    export: Path | None = Field(default=None, description="Instead: the folder of a text export")
    export_start: datetime | None = Field(default=None, description="Molly's time at 0 elapsed seconds")
    variable: str = "GM1_subs_rot.Measured"
    homed_variable: str = "Growth module #1.Manipulator.Homed"
    timezone: ZoneInfo | None = Field(default=None, description="Molly's; by default this machine's")
    clock_uncertainty_s: float = Field(default=60.0, ge=0, le=120, description="How far its clock may be off")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data_log is None) == (self.export is None):
            raise ValueError("give either `data_log` or `export`")
        if self.export and not self.export_start:
            raise ValueError("an export counts elapsed seconds, so it needs `export_start`")
        return self


_options: Options


@rheedd.hookimpl
def configure(options: dict[str, Any]) -> None:
    global _options
    _options = Options.model_validate(options)


@rheedd.hookimpl
def stage_samples(since: float) -> list[dict[str, Any]]:
    folder = _options.data_log or _options.export
    if not folder or not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder: is the share mounted?")
    if _options.data_log:
        angles, homings = _from_data_log(folder, since)
    else:
        angles, homings = _from_export(folder)
    samples: list[dict[str, Any]] = [{"time": t, "angle_deg": angle} for t, angle in angles if t > since]
    for homing in homings:
        # It travels with the first sample after it, which is returned exactly once.
        if next((t for t, _ in angles if t >= homing), since) > since:
            next(sample for sample in samples if sample["time"] >= homing)["homed"] = True
    return [sample | {"time_uncertainty_s": _options.clock_uncertainty_s} for sample in samples]


def _filled(rows: Rows, until: float) -> Iterator[tuple[float, float]]:
    """The rows, and the value that Molly saw again at each poll in between, and on until `until`."""
    for (start, value), (end, _) in pairwise([*rows, (until, math.nan)]):
        yield start, value
        polls = round((end - start) / POLL_S)
        yield from ((start + poll * POLL_S, value) for poll in range(1, polls))


def _changes(rows: Rows) -> list[float]:
    return [t for (_, before), (t, after) in pairwise(rows) if after != before]


def _from_data_log(folder: Path, since: float) -> tuple[Rows, list[float]]:
    angles: Rows = []
    homings: list[float] = []
    now = time.time()
    first = datetime.fromtimestamp(max(since - POLL_S, now - MAX_HOURS * HOUR_S), _options.timezone)
    first_start = int(first.replace(minute=0, second=0, microsecond=0).timestamp())
    for start in range(first_start, int(now + _options.clock_uncertainty_s) + 1, HOUR_S):
        hour = datetime.fromtimestamp(start, _options.timezone)
        header = folder / f"{hour:%Y/%m-%b/%dday-%Hhr}.txt"
        binary = header.with_stem(f"{header.stem}-binary")
        # When summer time ends, two hours share one name, and nothing says which of them the file holds.
        if hour.replace(fold=1 - hour.fold).timestamp() != start or not (header.exists() and binary.exists()):
            continue
        midnight = start - hour.hour * HOUR_S
        rows = _read_hour(header, binary, _options.variable, midnight, start)
        if rows is None:
            raise LookupError(f"{header} has no variable {_options.variable}: set the option `variable`")
        # The file says nothing of the time after it was written, and its mtime is from yet another clock.
        written = binary.stat().st_mtime - _options.clock_uncertainty_s
        angles += list(_filled(rows, min(start + HOUR_S, written)))[1:]
        homings += _changes(_read_hour(header, binary, _options.homed_variable, midnight, start) or [])
    return angles, homings


def _read_hour(header: Path, binary: Path, variable: str, midnight: float, start: float) -> Rows | None:
    """The first row repeats the hour before: it is the value at `start`, but no measurement at that time."""
    name = rf"(?:[^;\n]*\.)?{re.escape(variable)}(?![\w.])"
    line = rf"^DataItem=Name:{name}.*TotalValues:(\d+);ValueOffset:(\d+)\s*$"
    found = re.search(line, header.read_text("latin-1"), re.MULTILINE)
    if not found:
        return None
    count, offset = map(int, found.groups())
    with binary.open("rb") as file:
        file.seek((offset + 1) * PAIR.size)
        data = file.read(min(count, DAY_S) * PAIR.size)
    if len(data) != count * PAIR.size:
        return []  # it is being written
    rows = [(midnight + fraction * DAY_S, value) for fraction, value in PAIR.iter_unpack(data)]
    rows = [(start, value) for _, value in rows[:1]] + rows[1:]
    times = [*(t for t, _ in rows), start + HOUR_S]
    if not all(a <= b + POLL_S for a, b in pairwise(times)) or not all(math.isfinite(v) for _, v in rows):
        raise ValueError(f"{binary} does not match its header: the times of {variable} are not in order")
    return rows


def _from_export(folder: Path) -> tuple[Rows, list[float]]:
    assert _options.export_start
    start = _options.export_start.replace(
        tzinfo=_options.export_start.tzinfo or _options.timezone
    ).timestamp()
    measured, homed = (folder / f"{name}.txt" for name in (_options.variable, _options.homed_variable))
    rows = _read_export(measured, measured.stat().st_mtime_ns, start)
    homings = _changes(_read_export(homed, homed.stat().st_mtime_ns, start)) if homed.exists() else []
    return list(_filled(rows, rows[-1][0])), homings


@lru_cache(maxsize=2)
def _read_export(path: Path, modified_ns: int, start: float) -> Rows:
    if path.stat().st_size > MAX_EXPORT_BYTES:
        raise ValueError(f"{path} is past the limit of {MAX_EXPORT_BYTES // 2**20} MB: export a shorter time")
    rows: Rows = []
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip() or (not rows and not re.search(r'(^|\t)[ "]*[-+.]?\d', line)):
            continue  # blank, or the header
        try:
            elapsed_s, value = (float(cell.strip('"')) for cell in line.split("\t")[:2])
        except ValueError:
            elapsed_s = value = math.nan
        if not (rows[-1][0] - start - 1e-3 if rows else 0) <= elapsed_s <= 30 * DAY_S or not math.isfinite(
            value
        ):
            raise ValueError(
                f"{path}, line {number}: expected rising elapsed seconds, a tab and a value, "
                f"with decimal points, not {line[:60]!r}"
            )
        rows.append((start + elapsed_s, value))
    if not rows:
        raise ValueError(
            f"{path} holds no rows of elapsed seconds and value: it is empty, or was saved as UTF-16"
        )
    return rows
