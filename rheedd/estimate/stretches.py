"""Cuts a recording's votes into stretches of one speed."""

from collections.abc import Iterator

import numpy as np

from rheedd.estimate.line import MIN_VOTES, Line, jitter, median, steady_line
from rheedd.estimate.votes import Votes

MIN_STRETCH_S = 1.0
RAMP_S = 0.7  # a change of speed hides in the votes' scatter for about this long, so it is cut off each end
EDGE_VOTES = 3
EDGE_DEG = 0.5
MAX_UNSEEN_S = 0.5


def stretches(votes: Votes, period_deg: float) -> Iterator[tuple[Votes, Line]]:
    """In order. What lies between them is a ramp, or was not understood."""
    start = 0
    while start + MIN_VOTES <= len(votes):
        found = _longest_from(votes[start:], period_deg)
        if found is None:
            start += MIN_VOTES // 2
            continue
        count, line = found
        part = _trimmed(votes[start : start + count], line, period_deg)
        if not len(part):
            start += MIN_VOTES // 2
            continue
        first_s, last_s = part.times_s[[0, -1]]
        start = int(np.searchsorted(votes.times_s, last_s, "right"))
        part = part.between(
            first_s + RAMP_S * (first_s > votes.times_s[0]), last_s - RAMP_S * (start < len(votes))
        )
        if core := steady_line(part, period_deg):
            yield part, core


def _longest_from(votes: Votes, period_deg: float) -> tuple[int, Line] | None:
    """How many of the first votes follow one line."""
    shortest = max(int(np.searchsorted(votes.times_s, votes.times_s[0] + MIN_STRETCH_S)), MIN_VOTES)
    good, line, bad = 0, None, len(votes) + 1
    count, misses = min(shortest, len(votes)), 0
    # Double, then bisect. A short run may fail where a longer one holds, as when it starts in a shadow.
    while misses < 2 and good < len(votes):
        if trial := steady_line(votes[:count], period_deg):
            good, line, bad, misses = count, trial, len(votes) + 1, 0
        else:
            bad, misses = min(bad, count), misses + 1
        count = min(2 * count, len(votes))
    while line and bad - good > 1 and good < len(votes):
        middle = (good + bad) // 2
        if trial := steady_line(votes[:middle], period_deg):
            good, line = middle, trial
        else:
            bad = middle
    return (good, line) if line else None


def _trimmed(votes: Votes, line: Line, period_deg: float) -> Votes:
    """Without the votes at either end that bend away from the line, or that go on for long without telling."""
    sure = votes.sure()
    if len(sure) < MIN_VOTES:
        return votes
    residuals = line.residuals(sure, period_deg)
    slack_deg = EDGE_DEG + 2.5 * sure.sigmas_deg + 2 * jitter(residuals)
    runs = np.lib.stride_tricks.sliding_window_view((residuals - median(residuals)) / slack_deg, EDGE_VOTES)
    on_line = np.flatnonzero(np.abs(runs).max(axis=1) < 1)
    if not len(on_line):
        return votes[:0]
    first_s = sure.times_s[on_line[0]] - MAX_UNSEEN_S * (on_line[0] == 0)
    last_s = sure.times_s[on_line[-1] + EDGE_VOTES - 1] + MAX_UNSEEN_S * (on_line[-1] == len(runs) - 1)
    return votes.between(first_s, last_s)
