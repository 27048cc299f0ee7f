"""The unknown age of a screen grabber's frames.

A grabber that runs at almost the camera's rate records frames whose age creeps through one whole frame and
then leaps back: a sawtooth, too slow to average out. At 15 rpm and 18 frames a second it is ±2.5°. Around
each leap frames are repeated, so the repeats give the sawtooth's period and phase. Its sign shows in how
measured azimuths scatter about a line. Every sawtooth is weighed by both, and the answer is their mean.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles

MIN_REPEATS = 2  # one alone may be the codec's doing
UNKNOWN_FRAMES = 12**-0.5  # the standard deviation of an age that is anywhere within one frame
LEFT_OVER_FRAMES = 0.08  # and of what the best sawtooth misses
MEMORY_SHARE = 0.5  # of the longest time without a repeat: how long an unknown age stays much the same
# The sawteeth that are tried.
SHORTEST_FRAMES, LONGEST_RECORDINGS = 25, 4
PHASES = 32
CANDIDATES = 300
JITTER_FRAMES = 0.11  # of the grabber's timer, which spreads a leap over this share of the period
REPEAT_WEIGHT = 0.3  # repeats come in patterns, so each is less than a full piece of evidence
MAX_REPEATS, MAX_AZIMUTHS = 200, 400


@dataclass(frozen=True)
class FrameAge:
    frame_s: float = 0.0  # between frames; 0 if none was repeated, so that their times are taken to be exact
    sigma_s: float = 0.0  # of the part of the age that is not known
    memory_s: float = 1.0
    fitted: tuple[Doubles, Doubles] = field(default=(np.zeros(1), np.zeros(1)), repr=False)  # times, and ages

    def exposed_s(self, times_s: Doubles) -> Doubles:
        return times_s - np.interp(times_s, *self.fitted, left=0, right=0)


EXACT = FrameAge()


def unknown_age(times_s: Doubles, repeats_s: Doubles) -> FrameAge:
    if len(repeats_s) < MIN_REPEATS:
        return EXACT
    frame_s = float(np.median(np.diff(times_s)))
    longest_s = float(np.diff(repeats_s, prepend=times_s[0], append=times_s[-1]).max())
    return FrameAge(frame_s, UNKNOWN_FRAMES * frame_s, MEMORY_SHARE * longest_s + frame_s)


def fitted_age(
    times_s: Doubles, repeats_s: Doubles, seen_s: Doubles, azimuths_deg: Doubles, sigmas_deg: Doubles
) -> FrameAge:
    """With the azimuths of a steady rotation that lasts from the first of `times_s` to the last."""
    age, span_s = unknown_age(times_s, repeats_s), float(np.ptp(times_s))
    if not age.frame_s or span_s < SHORTEST_FRAMES * age.frame_s or len(seen_s) < 4:
        return age
    frequencies, phases, evidence = _sawteeth(
        times_s, repeats_s[:: 1 + len(repeats_s) // MAX_REPEATS], age.frame_s
    )

    def ages_s(at_s: Doubles) -> Doubles:
        since = wrap(frequencies[:, None] * at_s - phases[:, None], 1)
        sawteeth = (since - np.tanh(since / JITTER_FRAMES) / 2) * age.frame_s
        return np.concatenate([sawteeth, -sawteeth])

    some = slice(None, None, 1 + len(seen_s) // MAX_AZIMUTHS)
    seen_s, azimuths_deg, sigmas_deg = seen_s[some], azimuths_deg[some], sigmas_deg[some]
    rate_deg_s = np.polyfit(seen_s, azimuths_deg, 1)[0]
    sigmas_deg = np.hypot(sigmas_deg, 2 * LEFT_OVER_FRAMES * rate_deg_s * age.frame_s)
    line = np.linalg.qr(np.array([np.ones(len(seen_s)), seen_s]).T / sigmas_deg[:, None])[0]
    scaled = (azimuths_deg + rate_deg_s * ages_s(seen_s)) / sigmas_deg
    squares = np.square(scaled - scaled @ line @ line.T)
    misfit = max(float(np.mean(squares, axis=1).min()), 1)  # an uneven motor leaves every sawtooth a poor fit
    chances = np.tile(evidence, 2) - 1.25 * np.log1p(squares / (4 * misfit)).sum(axis=1)
    chances = np.exp(chances - chances.max())
    chances /= chances.sum()

    at_s = np.linspace(times_s[0], times_s[-1], min(len(times_s), 2000))
    likely = chances > 1e-4
    candidates = ages_s(at_s)[likely]
    mean_s = chances[likely] @ candidates
    doubt_s = np.sqrt(chances[likely] @ np.square(candidates - mean_s).mean(axis=1))
    return replace(
        age, sigma_s=float(np.hypot(doubt_s, LEFT_OVER_FRAMES * age.frame_s)), fitted=(at_s, mean_s)
    )


def _sawteeth(times_s: Doubles, repeats_s: Doubles, frame_s: float) -> tuple[Doubles, Doubles, Doubles]:
    """The frequency, phase and log-likelihood of those whose leaps hold the repeats best (von Mises)."""
    span_s = np.ptp(times_s)
    frequencies = np.arange(1 / LONGEST_RECORDINGS, span_s / (SHORTEST_FRAMES * frame_s), 1 / 10) / span_s
    phases = np.arange(PHASES) / PHASES
    density = np.exp(np.cos(2 * np.pi * (phases[:, None] - phases)) / (2 * np.pi * JITTER_FRAMES) ** 2)
    density = density / density.mean() + 0.05  # a few repeats are false

    def counts(moments_s: Doubles) -> Doubles:
        cells = np.rint(np.outer(frequencies, moments_s) * PHASES).astype(np.int64) % PHASES
        cells += PHASES * np.arange(len(frequencies))[:, None]
        return (
            np.bincount(cells.ravel(), minlength=PHASES * len(frequencies)).reshape(-1, PHASES).astype(float)
        )

    everywhere = counts(np.linspace(times_s[0], times_s[-1], 199)) @ density / 199
    evidence = REPEAT_WEIGHT * (counts(repeats_s) @ np.log(density) - len(repeats_s) * np.log(everywhere))
    best = np.argsort(-evidence.ravel())[:CANDIDATES]
    return frequencies[best // PHASES], phases[best % PHASES], evidence.ravel()[best]
