"""A file's timestamps, as they come, become strictly rising times from its first frame."""

import numpy as np

from rheedd.frames.clip import Times

MAX_REORDERING = 16  # H.264 stores a frame at most this far from its place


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
    """Numbers of the frames whose stamp is there, is no repeat, and is no stray between sound neighbours."""
    known = np.flatnonzero(np.isfinite(stamps_s))
    known = known[np.diff(stamps_s[known], prepend=-np.inf) != 0]
    before, own, after = stamps_s[known[:-2]], stamps_s[known[1:-1]], stamps_s[known[2:]]
    stray = (before < after) & ((own < before) | (own > after))
    return np.delete(known, np.flatnonzero(stray) + 1)
