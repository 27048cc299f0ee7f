"""Reads times that are written as text for each frame: in its name, or in a label in a file's metadata.

Three kinds are read: a time of day (`15-39-57.878`, `20251222T153957_878`), a Unix time (`1766414397.878`)
and an elapsed time with its unit (`250ms`). Every place in the texts at which one could stand is tried, and
counts only if it behaves as a clock does from frame to frame.

No recording is longer than a few hours, so a date serves only to tell days apart. It does not matter whether
`03-04` is in March or in April.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rheedd.frames.clip import Times
from rheedd.frames.limits import MAX_DURATION_S
from rheedd.frames.readers.numbered_names import by_number
from rheedd.frames.times.timestamps import SECONDS_PER_UNIT, Timing, best_timing, from_clock, stamps_agree

DAY_S = 86_400
MAX_TEXT = 300  # letters; a longer text is a document and no label
MAX_BARE_STEP_S = 10  # `000100`, `000200` and so on count hundreds, not minutes
CLOCK_CHANGE_S = (3000, 3660)  # the gap that the start or end of summer time leaves

_FRACTION = r"(?:(?P<point>[-_., :s])(?P<fraction>\d{1,9}))?(?!\d)"
_HALF = r"(?:[ _-]?(?P<half>[ap])m(?![a-z]))?"
_GLUED = r"(?P<glued>\d{3}|\d{6}|\d{9})?"
SEPARATED = (
    r"(?P<hour>[01]?\d|2[0-3])(?P<mark>[-_.: h])(?P<minute>[0-5]?\d)(?:(?P=mark)|m)(?P<second>[0-5]?\d)"
    + _FRACTION
    + _HALF
)
COMPACT = (
    r"(?P<day>\d{8})?(?P<hour>[01]\d|2[0-3])(?P<minute>[0-5]\d)(?P<second>[0-5]\d)"
    + _GLUED
    + _FRACTION
    + _HALF
)
UNIX = r"(?!20[0-3]\d[01]\d[0-3]\d)(?P<unix>[12]\d{9})" + _GLUED + _FRACTION  # but no date such as 20251222
ELAPSED = r"(?<!\d[.,])(?P<value>\d+(?:[.,]\d+)?)[ _]?(?P<unit>[mnuµ]?s|m?sec)(?![a-z\d])"
NAMED_T = r"(?:(?<=\bt)|(?<=_t)|(?<=\bt[=_])|(?<=_t[=_])|(?<=time[=_]))(?P<value>\d+\.\d+)(?![\da-z])"
DATE_BEFORE = re.compile(
    r"(?<!\d)(\d{4}([-_.:/ ])\w{1,3}\2\d\d?|\d\d?([-_./ ])\w{1,3}\3(?:\d\d){1,2}|\d{8}|\d{6})\D{1,5}$"
)

Matches = Sequence[re.Match[str]]


@dataclass(frozen=True)
class TimeCandidate:
    """One way to read a time in every text."""

    stamps_s: Times
    certain: bool = True  # otherwise the digits may just as well count frames


def in_order(names: Sequence[str], source: str) -> tuple[list[str], Timing]:
    """One series of names in the order of their times, or else of their numbers, and those times."""
    names = by_number(names)
    timing, order = _timing(names, source, may_sort=True)
    return [names[place] for place in order], timing


def times_in(labels: Sequence[str], source: str) -> Timing:
    """The times in the labels of frames whose order is known."""
    return _timing(labels, source, may_sort=False)[0]


def _timing(texts: Sequence[str], source: str, *, may_sort: bool) -> tuple[Timing, list[int]]:
    as_given = list(range(len(texts)))
    if len(texts) < 2 or max(map(len, texts)) > MAX_TEXT:
        return Timing(), as_given
    found: list[tuple[Timing, list[int]]] = []
    doubt = None
    for candidate in _candidates(texts):
        order = np.argsort(candidate.stamps_s, kind="stable").tolist() if may_sort else as_given
        timing = from_clock(candidate.stamps_s[order], source)
        if timing.stamps_s is not None and candidate.certain:
            found.append((timing, order))
        elif timing.stamps_s is not None:
            doubt = f"the numbers in {source}, as in {texts[0]}, could be times of day or a count"
    if not found:
        return Timing(doubt=doubt), as_given
    timing = best_timing(*(timing for timing, _ in reversed(found)))  # of equals, the last has the seconds
    order = next(order for other, order in found if other is timing)
    assert timing.stamps_s is not None
    rivals = [other.stamps_s for other, _ in found if other.exact and other.stamps_s is not None]
    if not all(stamps_agree(timing.stamps_s, rival) for rival in rivals):
        return Timing(doubt=f"the times in {source}, as in {texts[0]}, can be read in two ways"), as_given
    if CLOCK_CHANGE_S[0] < (gap_s := np.diff(timing.stamps_s).max()) < CLOCK_CHANGE_S[1]:
        doubt = f"the times in {source} leap by {gap_s / 60:.0f} minutes: a pause, or a change of the clock"
        timing = replace(timing, exact=False, doubt=doubt)
    return timing, order


def _candidates(texts: Sequence[str]) -> Iterator[TimeCandidate]:
    """Every way to read a time in the texts, from left to right."""
    for skipped in range(len(re.findall(r"\d+", texts[0]))):
        for pattern in (SEPARATED, COMPACT):
            if matches := _match_all(pattern, skipped, texts):
                yield from _times_of_day(matches)
        if matches := _match_all(UNIX, skipped, texts):
            seconds = np.array([float(match["unix"]) for match in matches])
            yield from map(TimeCandidate, _with_fractions(seconds, matches) or [seconds])
        for pattern in (ELAPSED, NAMED_T):
            if matches := _match_all(pattern, skipped, texts):
                stamps_s = np.array([_elapsed_s(match) for match in matches])
                if (np.diff(stamps_s) > 0).all():  # an exposure time has a unit too, but goes up and down
                    yield TimeCandidate(stamps_s)


def _match_all(pattern: str, skipped: int, texts: Sequence[str]) -> Matches:
    """The pattern in every text, after `skipped` runs of digits. Empty unless all have it there."""
    placed = re.compile(rf"(?P<before>\D*(?:\d+\D+){{{skipped}}}){pattern}", re.IGNORECASE | re.ASCII)
    matches = []
    for text in texts:
        if not (match := placed.match(text)):
            return []
        matches.append(match)
    return matches


def _elapsed_s(match: re.Match[str]) -> float:
    return (
        float(match["value"].replace(",", ".")) * SECONDS_PER_UNIT[match.groupdict().get("unit", "s").lower()]
    )


def _times_of_day(matches: Matches) -> Iterator[TimeCandidate]:
    dates = [_date(match) for match in matches]
    dated = all(dates)
    if not dated and any(len(match["minute"] + match["second"]) < 4 for match in matches):
        return  # `scan_1_2_3`
    seconds = _unwrapped(np.array([_second_of_day(match) for match in matches]), dates if dated else None)
    separated, early = "mark" in matches[0].groupdict(), int(matches[0]["hour"]) == 0
    certain = (dated and (separated or not early)) or _passes_a_minute(seconds)
    if not certain and early and not separated:
        return  # `frame000012`
    if with_fractions := _with_fractions(seconds, matches):
        yield from map(TimeCandidate, with_fractions)
    else:
        yield TimeCandidate(seconds, certain)


def _date(match: re.Match[str]) -> str:
    before = DATE_BEFORE.search(match["before"])
    return match.groupdict().get("day") or (before[1] if before else "")


def _second_of_day(match: re.Match[str]) -> float:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    return 3600.0 * hour + 60 * int(match["minute"]) + int(match["second"])


def _unwrapped(seconds: Times, dates: Sequence[str] | None) -> Times:
    """Makes times of day go on rising through midnight, and through one o'clock on a 12-hour clock."""
    if dates and len(set(dates)) > 1:
        days = np.unique(dates, return_inverse=True)[1]
        after_midnight = seconds < DAY_S / 2
        if (
            days.max() > 1
            or len(set(zip(days, after_midnight, strict=True))) > 2
            or np.ptp(seconds) < DAY_S / 2
        ):
            return np.asarray(seconds + DAY_S * days, np.float64)
    for period_s in (DAY_S, DAY_S / 2):
        unwrapped = np.where(seconds < seconds.max() - period_s / 2, seconds + period_s, seconds)
        on_the_dial = period_s == DAY_S or (seconds.min() >= 3600 and 12 <= seconds.max() / 3600 < 13)
        if on_the_dial and np.ptp(unwrapped) <= MAX_DURATION_S:
            return unwrapped
    return seconds


def _passes_a_minute(seconds: Times) -> bool:
    """Whether the digits go on from 59 seconds to the next minute without a leap, as no count does."""
    seconds = np.unique(seconds)
    steps_s, passes = np.diff(seconds), np.diff(seconds // 60) > 0
    return bool(passes.any() and steps_s[passes].min() <= 2 * np.median(steps_s) <= 2 * MAX_BARE_STEP_S)


def _with_fractions(seconds: Times, matches: Matches) -> list[Times]:
    """Each way in which the digits after the seconds could be their fraction. They may also be a count."""
    digits = [match.groupdict().get("glued") or match["fraction"] or "" for match in matches]
    if not any(digits):
        return []
    counts, widths = np.array([int(own or 0) for own in digits]), np.array([len(own) for own in digits])
    # Where widths differ, `.5` is half a second with its zeros trimmed, or 5 milliseconds with no padding.
    written = [own for own in digits if len(own) > 1]
    trimmed = widths.min() == widths.max() or not any(own.endswith("0") for own in written)
    unpadded = widths.min() < widths.max() and not any(own.startswith("0") for own in written)
    exponents = [widths] * int(trimmed) + [widths.max()] * int(unpadded)
    readings = [seconds + counts / 10.0**exponent for exponent in exponents]
    decimal = bool(matches[0].groupdict().get("glued")) or matches[0]["point"] in (".", ",")
    return [stamps_s for stamps_s in readings if _runs_like_a_clock(stamps_s, counts, decimal)]


def _runs_like_a_clock(stamps_s: Times, counts: Times, decimal: bool) -> bool:
    """A true fraction takes the same steps within a second as from one second to the next."""
    order = np.argsort(stamps_s, kind="stable")
    steps_s, across = np.diff(stamps_s[order]), np.diff(stamps_s[order] // 1) > 0
    counting = np.median(np.diff(counts[order])) == 1
    if across.all():
        return not counting
    if not across.any():
        return decimal and not counting
    leeway = 1.5 if counting else 4
    return (decimal and not counting) or bool(
        np.median(steps_s[across]) < leeway * np.median(steps_s[~across])
    )
