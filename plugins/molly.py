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
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

import rheedd
from rheedd.view import Strict

POLL_S = 2.16  # Molly looks for changes this often
HOUR_S, DAY_S = 3600, 86_400
MAX_HOURS = 48
MAX_SILENT_HOURS = 3
MAX_EXPORT_BYTES = 64 * 2**20
PAIR = struct.Struct("<ff")  # the fraction of the day, and the value
SET_HOMED = "set the option `homed_variable`, to null if this stage is never homed"

Row = tuple[float, float]  # Unix time, and value
Rows = list[Row]


class Options(Strict):
    data_log: Path | None = Field(default=None, description="The folder that holds `2019/08-Aug/...`")
    export: Path | None = Field(default=None, description="Instead: the folder of a text export")
    export_start: datetime | None = Field(default=None, description="Molly's time at 0 elapsed seconds")
    variable: str = "GM1_subs_rot.Measured"
    homed_variable: str | None = "Growth module #1.Manipulator.Homed"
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
        # A homing is flagged on the first sample after it, so that it is reported exactly once.
        if next((t for t, _ in angles if t >= homing), since) > since:
            next(sample for sample in samples if sample["time"] >= homing)["homed"] = True
    return [sample | {"time_uncertainty_s": _options.clock_uncertainty_s} for sample in samples]


def _filled(rows: Rows, until: float) -> Iterator[Row]:
    """The rows, with each value repeated at every poll until the next row, and the last one until `until`."""
    for (start, value), (end, _) in pairwise([*rows, (until, math.nan)]):
        yield start, value
        polls = round((end - start) / POLL_S)
        yield from ((start + poll * POLL_S, value) for poll in range(1, polls))


def _changes(rows: Rows) -> list[float]:
    return [t for (_, before), (t, after) in pairwise(rows) if after != before]


class Hour(NamedTuple):
    """One hour of the data log: a text header that says where each variable is, and a binary file."""

    start: float
    midnight: float
    header: Path

    @property
    def binary(self) -> Path:
        return self.header.with_stem(f"{self.header.stem}-binary")


class Unfinished(Exception):
    """The binary file is shorter than its header says, as while it is being written."""


def _from_data_log(folder: Path, since: float) -> tuple[Rows, list[float]]:
    """The angles and the homings. A bad hour is skipped, and raises only if nothing newer follows it."""
    now = time.time()
    oldest = now - MAX_HOURS * HOUR_S
    # The hour before `since` is read too, since only it tells whether the next one starts with a change.
    hours = list(_hours(folder, now, max(since - POLL_S - HOUR_S, oldest)))[::-1]
    angles, homed, unread_until, fault = _read_hours(hours)
    if not angles or angles[-1][0] <= since:
        if fault:
            raise fault
        if not any(_hours(folder, now, now - MAX_SILENT_HOURS * HOUR_S)):
            raise FileNotFoundError(
                f"{folder} has no log of the last {MAX_SILENT_HOURS} hours, such as {_name(now)}: "
                "is Molly running, and are `data_log` and `timezone` right?"
            )
        return [], []
    if _options.homed_variable:
        homed = _homed_before(folder, hours[0], oldest, needed=not homed) + homed
    # The stage may have been homed in an hour that could not be read.
    return angles, unread_until + _changes(homed)


def _read_hours(hours: list[Hour]) -> tuple[Rows, Rows, list[float], Exception | None]:
    """The angles, the homing variable, when each unreadable stretch ends, and the last hour's fault."""
    angles: Rows = []
    homed: Rows = []
    unread_until: list[float] = []
    last_rows: dict[float, Row] = {}  # by the time at which their hour ends
    fault: Exception | None = None
    unread = False
    for hour in hours:
        try:
            rows, flags = _read_hour(hour, _options.variable), _read_hour(hour, _options.homed_variable)
        except (Unfinished, ValueError, OSError) as error:
            fault, unread = None if isinstance(error, Unfinished) else error, True
            continue
        if unread:
            unread_until.append(hour.start)
        fault, unread = None, False
        homed += [(max(t, hour.start), value) for t, value in flags]
        if rows:
            _add_hour(angles, hour, rows, last_rows.get(hour.start))
            last_rows[hour.start + HOUR_S] = rows[-1]
        else:
            fault = LookupError(
                f"{hour.header} has no variable {_options.variable}: set the option `variable`"
            )
    return angles, homed, unread_until, fault


def _name(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, _options.timezone):%Y/%m-%b/%dday-%Hhr}.txt"


def _hours(folder: Path, newest: float, oldest: float) -> Iterator[Hour]:
    """The hours between those times whose files exist, newest first."""
    top = datetime.fromtimestamp(newest + _options.clock_uncertainty_s, _options.timezone)
    top_start = int(top.replace(minute=0, second=0, microsecond=0).timestamp())
    for start in range(top_start, int(oldest) - HOUR_S, -HOUR_S):
        local = datetime.fromtimestamp(start, _options.timezone)
        hour = Hour(start, start - local.hour * HOUR_S, folder / _name(start))
        # When summer time ends, two hours share one name, and nothing says which of them the file holds.
        ambiguous = local.replace(fold=1 - local.fold).timestamp() != start
        if not ambiguous and hour.header.exists() and hour.binary.exists():
            yield hour


def _homed_before(folder: Path, first: Hour, oldest: float, needed: bool) -> Rows:
    """The homing variable's latest row before the hour `first`, if that hour lacks the variable."""
    for hour in _hours(folder, first.start, oldest):
        with suppress(Unfinished, ValueError, OSError):
            if rows := _read_hour(hour, _options.homed_variable):
                return rows[-1:] if hour.start < first.start else []
    if needed:
        raise LookupError(f"{folder} has no variable {_options.homed_variable}: {SET_HOMED}")
    return []


def _add_hour(angles: Rows, hour: Hour, rows: Rows, held: Row | None) -> None:
    """Appends the hour's samples. `held` is the last row of the hour before, if there is one.

    An hour's first row is either a real change, or it repeats the value that the hour started with. A repeat
    is no measurement, whatever time it carries.
    """
    (first_time, first_value), later = rows[0], rows[1:]
    changed = first_value != held[1] if held else first_time > hour.start + POLL_S
    if changed and first_time >= hour.start:
        opening, later = [(hour.start, held[1])] if held else [], rows
    else:
        opening = [(hour.start, first_value)]
    if changed and held and held[0] < first_time < hour.start:  # a change that the last hour's file missed
        while angles and angles[-1][0] > first_time - POLL_S / 2:
            angles.pop()
        angles += _filled(rows[:1], hour.start)
    # The file says nothing of the time after it was written, and its mtime is from yet another clock.
    written = hour.binary.stat().st_mtime - _options.clock_uncertainty_s
    angles += list(_filled(opening + later, min(hour.start + HOUR_S, written)))[len(opening) :]


def _read_hour(hour: Hour, variable: str | None) -> Rows:
    """No rows if the hour lacks the variable. The first row's time may lie before the hour."""
    if variable is None:
        return []
    name = rf"(?:[^;\n]*\.)?{re.escape(variable)}(?![\w.])"
    line = rf"^DataItem=Name:{name}.*TotalValues:(\d+);ValueOffset:(\d+)\s*$"
    found = re.search(line, hour.header.read_text("utf-8-sig", errors="replace"), re.MULTILINE)
    if not found:
        return []
    count, offset = map(int, found.groups())
    with hour.binary.open("rb") as file:
        file.seek((offset + 1) * PAIR.size)
        data = file.read(min(count, DAY_S) * PAIR.size)
    if len(data) != count * PAIR.size:
        raise Unfinished
    rows = [(hour.midnight + fraction * DAY_S, value) for fraction, value in PAIR.iter_unpack(data)]
    if rows and rows[0][0] > hour.start + HOUR_S:  # a time from before midnight
        rows[0] = rows[0][0] - DAY_S, rows[0][1]
    times = [hour.start, *(t for t, _ in rows[1:]), hour.start + HOUR_S]
    finite = all(math.isfinite(t + value) for t, value in rows)
    ordered = all(a <= b + POLL_S for a, b in [*pairwise(times), *pairwise(t for t, _ in rows[:2])])
    if not finite or not ordered:
        raise ValueError(f"{hour.binary} does not match its header: the times of {variable} are not in order")
    return rows


def _from_export(folder: Path) -> tuple[Rows, list[float]]:
    assert _options.export_start
    start = _options.export_start.replace(
        tzinfo=_options.export_start.tzinfo or _options.timezone
    ).timestamp()

    def read(variable: str, advice: str) -> Rows:
        path = folder / f"{variable}.txt"
        if not path.exists():
            raise FileNotFoundError(f"{folder} has no {path.name}: export it, or {advice}")
        return _read_export(path, path.stat().st_mtime_ns, start)

    rows = read(_options.variable, "set the option `variable`")
    homed = read(_options.homed_variable, SET_HOMED) if _options.homed_variable else []
    return list(_filled(rows, rows[-1][0])), _changes(homed)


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
        earliest_s = rows[-1][0] - start - 1e-3 if rows else 0
        if not earliest_s <= elapsed_s <= 30 * DAY_S or not math.isfinite(value):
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
