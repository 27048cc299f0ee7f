"""Turns a file's raw timestamps into strictly rising times that count from its first frame."""

from dataclasses import dataclass

import numpy as np

from rheedd.frames.clip import Times

MAX_REORDERING = 16  # H.264 stores a frame at most this far from its place
MIN_RISING_SHARE = 0.9  # of the steps between stamps; `repair` mends the rest
MIN_WHOLE_SECONDS = 4
STEADY_SPREAD_S = 1.25  # rounding to seconds spreads the stamps of a steady camera over 1 s about their line
AGREEMENT = 0.01  # of a recording's length

SECONDS_PER_UNIT = {
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanosecond", "nanoseconds"], 1e-9),
}


@dataclass(frozen=True)
class Timing:
    """The times that a stack or a series of stills carries. By default it carries none."""

    stamps_s: Times | None = None  # one for each frame, from any origin
    exact: bool = False  # otherwise the frame rate is a guess, and must not give a stage offset
    doubt: str | None = None  # why times are not used or not exact, for the user


def from_clock(stamps_s: Times, source: str) -> Timing:
    """Takes a clock's reading at each frame, or NaN. `source` is for warnings, as in "the TIFF tags"."""
    known_s = stamps_s[np.isfinite(stamps_s)]
    if len(known_s) < 2 or known_s.min() == known_s.max():
        return Timing()
    with np.errstate(invalid="ignore"):
        steps_s = np.diff(stamps_s)
    in_whole_seconds = bool((steps_s >= 0).all() and (steps_s == 0).any() and (known_s % 1 == 0).all())
    ticks_s = steps_s[steps_s > 0]
    if in_whole_seconds and len(ticks_s) >= MIN_WHOLE_SECONDS - 1 and np.median(ticks_s) == 1:
        times_s = _between_whole_seconds(stamps_s - stamps_s[0])
        fps = 1 / np.median(np.diff(times_s))
        doubt = f"the times in {source} are whole seconds, so the frame rate is assumed to be {fps:.4g}"
        return Timing(times_s, doubt=f"{doubt} a second, as they suggest")
    if len(ticks_s) >= MIN_RISING_SHARE * len(steps_s):
        return Timing(stamps_s, exact=True)
    return Timing(doubt=f"the times in {source} do not rise from frame to frame")


def from_interval(interval_s: float, frame_numbers: Times) -> Timing:
    """Takes a stated time between frames. Files state 0 where it is unknown."""
    return Timing(frame_numbers * interval_s, exact=True) if 0 < interval_s < np.inf else Timing()


def best_timing(*timings: Timing) -> Timing:
    """The first that is exact, or else the first that has times, or else the first that says why not."""
    return max(timings, key=lambda timing: (timing.exact, timing.stamps_s is not None, bool(timing.doubt)))


def stamps_agree(first_s: Times, second_s: Times) -> bool:
    """Whether two sets of stamps for the same frames tell the same times, apart from their origins."""
    apart_s = first_s - second_s
    apart_s = apart_s[np.isfinite(apart_s)]
    length_s = np.nanmax(first_s) - np.nanmin(first_s)
    return len(apart_s) > 1 and bool(np.ptp(apart_s) <= AGREEMENT * length_s)


def assumed_rate(fps: float, why: str | None = None) -> str:
    """The warning for a recording that is timed by `--fps`."""
    return (
        f"{why or 'its frames carry no times'}, so the frame rate is assumed to be {fps:g} a second; "
        "the speed is right only if that is (see --fps)"
    )


def repair(stamps_s: Times, fps: float) -> tuple[Times, str | None]:
    """Times for frames in the order of showing, and a warning if any had to be guessed.

    NaN is a missing stamp. Good stamps are kept exactly, gaps and all.
    """
    numbers = np.arange(len(stamps_s))
    if np.isnan(stamps_s).all():
        return numbers / fps, None
    stamps_s = _in_showing_order(stamps_s)
    trusted = _trusted(stamps_s)
    steps_s = np.diff(stamps_s[trusted]) / np.diff(trusted)
    if len(stamps_s) > 1 and not (steps_s > 0).any():
        return numbers / fps, f"its timestamps do not rise, so {fps:g} frames a second were assumed"
    usual_s = float(np.median(steps_s[steps_s > 0])) if len(steps_s) else 1 / fps
    # Frames are spread evenly between trusted stamps. Elsewhere the usual pace goes on.
    gaps_s = np.full(len(stamps_s) - 1, usual_s)
    gaps_s[trusted[0] : trusted[-1]] = np.repeat(np.where(steps_s > 0, steps_s, usual_s), np.diff(trusted))
    guessed = len(stamps_s) - len(trusted) + np.count_nonzero(steps_s <= 0)
    warning = f"{guessed} timestamps were missing or out of order, and were estimated" if guessed else None
    return np.concatenate([[0.0], np.cumsum(gaps_s)]), warning


def stamps_rise(stamps_s: Times) -> bool:
    """Whether the stamps tell a frame rate. If they do not, `repair` times the frames by `fps`."""
    if np.isnan(stamps_s).all():
        return False
    stamps_s = _in_showing_order(stamps_s)
    return bool((np.diff(stamps_s[_trusted(stamps_s)]) > 0).any())


def _in_showing_order(stamps_s: Times) -> Times:
    """AVI stamps frames in the order of storing, which B-frames make differ from that of showing."""
    known = np.flatnonzero(np.isfinite(stamps_s))
    order = np.argsort(stamps_s[known], kind="stable")
    if np.abs(order - np.arange(len(order))).max() > MAX_REORDERING:
        return stamps_s
    ordered = stamps_s.copy()
    ordered[known] = stamps_s[known][order]
    return ordered


def _trusted(stamps_s: Times) -> np.typing.NDArray[np.intp]:
    """The numbers of the frames whose stamp is not missing, repeated, or out of line with its neighbours."""
    known = np.flatnonzero(np.isfinite(stamps_s))
    known = known[np.diff(stamps_s[known], prepend=-np.inf) != 0]
    before, own, after = stamps_s[known[:-2]], stamps_s[known[1:-1]], stamps_s[known[2:]]
    stray = (before < after) & ((own < before) | (own > after))
    return np.delete(known, np.flatnonzero(stray) + 1)


def _between_whole_seconds(stamps_s: Times) -> Times:
    """Times for frames of which several share each stamp: a least-squares line, if the camera was steady."""
    numbers = np.arange(len(stamps_s))
    ticks = np.flatnonzero(np.diff(stamps_s)) + 1  # the first frame of each new second
    line_s = np.polyval(np.polyfit(ticks, stamps_s[ticks], 1), numbers)
    if np.ptp(line_s - stamps_s) <= STEADY_SPREAD_S:
        return np.asarray(line_s, np.float64)
    _, firsts, second, counts = np.unique(stamps_s, True, True, True)
    within = numbers - firsts[second]
    shares = np.maximum(counts, np.median(counts))  # a second with few frames is one with a pause in it
    within[second == 0] += int(shares[0]) - counts[0]  # the recording began late in its first second
    return np.asarray(stamps_s + within / shares[second], np.float64)
