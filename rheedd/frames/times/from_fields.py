"""Reads times from named fields beside a stack, such as HDF5's `timestamps` or `fps`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rheedd.frames.readers.frame_stack import Values
from rheedd.frames.times.from_text import times_in
from rheedd.frames.times.timestamps import (
    SECONDS_PER_UNIT,
    Timing,
    best_timing,
    from_clock,
    from_interval,
    stamps_agree,
)

_UNIT = r"(?:_(?:in_)?(?P<unit>[a-zµ]+))?"
STAMPS = re.compile(
    r"(?:(?:frame|image|elapsed|relative|unix|epoch|camera|ndarray)_?)?"
    rf"(?:t|times?|time_?stamps?|elapsed|date_?times?){_UNIT}"
)
INTERVAL = re.compile(rf"(?:finterval|frame_?(?:interval|period)|time_?(?:increment|step)|dt){_UNIT}")
RATE = re.compile(r"fps|(?:acquisition_?)?frame_?rate(?:_hz)?|frames_per_second")
UNIX_RANGE_S = (1e9, 4e9)  # the years 2001 to 2096
TWO_UNITS = "could be in seconds or in a smaller unit (give it a `units` attribute, such as `s` or `ms`)"


@dataclass(frozen=True)
class TimeField:
    name: str
    values: Values
    unit: str | None = None


def is_about_time(name: str) -> bool:
    """Whether a field tells when frames were taken. `timestamps` and `fps` do; `exposure_time` does not."""
    return any(pattern.fullmatch(_plain(name)) for pattern in (STAMPS, INTERVAL, RATE))


def times_in_fields(fields: Sequence[TimeField], count: int) -> Timing:
    """A time for each frame is preferred to a stated rate. Fields of one kind must agree with each other."""
    stamped = [(field, _stamps(field)) for field in fields if field.values.shape == (count,)]
    steady = [(field, _steady(field, count)) for field in fields if field.values.size == 1]
    return best_timing(_agreed(stamped), _agreed(steady))


def _agreed(timings: Sequence[tuple[TimeField, Timing]]) -> Timing:
    exact = [(field, each.stamps_s) for field, each in timings if each.exact and each.stamps_s is not None]
    for field, stamps_s in exact[1:]:
        if not stamps_agree(exact[0][1], stamps_s):
            return Timing(doubt=f"`{exact[0][0].name}` and `{field.name}` give different times")
    return best_timing(Timing(), *(timing for _, timing in timings))


def _stamps(field: TimeField) -> Timing:
    if not (named := STAMPS.fullmatch(_plain(field.name))):
        return Timing()
    if field.values.dtype.kind == "U":
        return times_in(field.values.tolist(), f"`{field.name}`")
    if field.values.dtype.kind not in "uif":
        return Timing()
    stamps = field.values.astype(np.float64)
    known = stamps[np.isfinite(stamps)]
    if len(known) < 2 or known.min() == known.max():
        return Timing()
    unit = field.unit or named["unit"]
    unit_s = _stated_unit_s(unit) if unit else _evident_unit_s(known)
    if unit_s is None:
        return Timing(doubt=_unit_doubt(field.name, unit))
    return from_clock(stamps * unit_s, f"`{field.name}`")


def _steady(field: TimeField, count: int) -> Timing:
    if field.values.dtype.kind not in "uif" or not (value := float(field.values.item())) > 0:
        return Timing()
    frame_numbers = np.arange(count, dtype=np.float64)
    if RATE.fullmatch(_plain(field.name)):
        return from_interval(1 / value, frame_numbers)
    if not (named := INTERVAL.fullmatch(_plain(field.name))):
        return Timing()
    unit = field.unit or named["unit"]
    unit_s = _stated_unit_s(unit) if unit else _evident_unit_s(np.array([0, value]))
    if unit_s is None:
        return Timing(doubt=_unit_doubt(field.name, unit))
    return from_interval(value * unit_s, frame_numbers)


def _stated_unit_s(unit: str) -> float | None:
    """The seconds in a unit such as `ms` or `seconds since 1970-01-01`, or None if it is unknown."""
    return SECONDS_PER_UNIT.get(unit.lower().strip().partition(" ")[0])


def _evident_unit_s(stamps: Values) -> float | None:
    """A Unix time shows its unit by its size. Steps below 1 are seconds: no RHEED camera passes 1 kHz."""
    step = float(np.median(np.diff(stamps)))
    for unit_s in (1.0, 1e-3, 1e-6, 1e-9):
        # A camera's own clock may count to such a size too, but then its steps would be hours.
        if UNIX_RANGE_S[0] < np.median(stamps) * unit_s < UNIX_RANGE_S[1] and step * unit_s < 5:
            return unit_s if step == 0 or step * unit_s >= 1e-3 else None
    return 1.0 if 1e-3 <= step < 1 else None


def _unit_doubt(name: str, unit: str | None) -> str:
    return f"`{name}` has the unknown unit `{unit}`" if unit else f"`{name}` {TWO_UNITS}"


def _plain(name: str) -> str:
    """`/entry/Time (ms)` becomes `time_ms`."""
    return re.sub(r"[^a-z0-9µ]+", "_", name.rpartition("/")[2].lower()).strip("_")
