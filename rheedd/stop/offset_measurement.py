"""Measures the stage offset from one recording, or from the live picture.

There are two ways. `from_parked_start` uses a wafer at rest at a known stage angle, and needs no clock.
`from_samples` compares the picture with stage samples from the same time.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from rheedd.angles import fold, wrap
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import StageOffset
from rheedd.results import Analysis, Segment
from rheedd.stop.obstacle import Obstacle, no_lock
from rheedd.stop.offset_fit import (
    TRUSTED_CLOCK_S,
    UNKNOWN_CLOCK_S,
    AzimuthLine,
    Contradiction,
    LineMatch,
    OffsetFit,
    StageSamples,
    pair,
)

MAX_AHEAD_S = 5.0  # a recording that ends further in the future has no usable `start_time`
EDGE_S = 0.5  # a segment's ends may reach into a change of speed
PARKED_WITHIN_S = 1.0
MAX_RAMP_DEG = 60.0

NO_SAMPLES = Obstacle("no_samples", "no stage samples cover it")
NO_SIGN = Obstacle(
    "no_sign", "the stage's sign is unknown: set `stage.sign`, or send stage samples while the wafer turns"
)
NO_TIMES = Obstacle("clock", "its frame rate is assumed, so its frames cannot be paired with stage samples")
CONTRADICTED = Obstacle(
    "contradiction",
    "the stage's samples do not move as the picture does: the wafer slips, or their clock is wrong",
)


@dataclass(frozen=True)
class OffsetMeasurement:
    """One measured offset. Its pictures were captured from `start_time` to `offset.capture_time`."""

    offset: StageOffset
    start_time: float
    shadows_deg: tuple[tuple[float, float], ...]  # middle and half width, as stage angles

    def agrees_with(self, other: "OffsetMeasurement") -> bool:
        mine, theirs = self.offset, other.offset
        apart_deg = wrap(mine.offset_deg - theirs.offset_deg, min(mine.period_deg, theirs.period_deg))
        return mine.sign == theirs.sign and abs(apart_deg) <= mine.uncertainty_deg + theirs.uncertainty_deg


@dataclass(frozen=True)
class RecordingFile:
    """What is known of a recording's file, apart from its pictures."""

    modified_time: float  # or when these bytes were first seen, if that was earlier
    sidecar: Sidecar = field(default_factory=Sidecar)
    sidecar_unread: bool = False  # there is a sidecar, but it or the video is faulty
    seen_before: bool = False  # an earlier recording had the same bytes, so this is a copy
    partial: bool = False
    revision: int = 1


@dataclass(frozen=True)
class Recording:
    """An analysed video, placed on the daemon's clock."""

    name: str
    start_time: float  # without a good clock, the earlier of what the sidecar and the file say
    end_time: float
    has_good_clock: bool  # the sidecar gives `start_time`, and says that it is good to TRUSTED_CLOCK_S
    lines: list[AzimuthLine]
    parked: AzimuthLine | None  # the wafer at rest in the first frames
    shadows: list[tuple[float, float]]
    mounting: str | None
    ripple_deg: float
    no_lock: Obstacle | None
    file: RecordingFile

    @classmethod
    def of(cls, now: float, analysis: Analysis, file: RecordingFile) -> "Recording":
        length_s = max((segment.end_s for segment in analysis.segments), default=0.0)
        # The file was written at the end of the whole recording, with any darkness after its last segment.
        written_time = min(file.modified_time, now)
        by_file = written_time - max(length_s, analysis.duration_s or 0.0)
        start, clock_s = file.sidecar.start_time, file.sidecar.time_uncertainty_s
        if start is None or start + length_s - now > MAX_AHEAD_S:
            start, clock_s = by_file, None
        clock_s = max(UNKNOWN_CLOCK_S if clock_s is None else clock_s, start + length_s - now)
        has_good_clock = clock_s <= TRUSTED_CLOCK_S
        earliest = start if has_good_clock else min(start, by_file)
        if analysis.frame_rate_assumed:
            clock_s = math.inf  # its frame times may be off by any amount, so only a parked start can be used
        placed = [(s, line) for s in analysis.segments if (line := _line(s, start, clock_s, analysis))]
        parked = [line for s, line in placed[:1] if s.rate_deg_s == 0 and s.time_s <= PARKED_WITHIN_S]
        if len(placed) > 1 and not _leads_to(placed[0][0], placed[1][0]):
            parked = []
        end = min(earliest + length_s, now)
        return cls(
            name=analysis.video,
            start_time=min(earliest, end),
            end_time=end,
            has_good_clock=has_good_clock,
            lines=best_resolved([line for _, line in placed if line.end > line.start]),
            parked=next(iter(parked), None),
            shadows=[(start + first, start + last) for first, last in analysis.shadows_s],
            mounting=analysis.mounting,
            ripple_deg=max((segment.ripple_deg for segment, _ in placed), default=0.0),
            no_lock=None if placed else no_lock(analysis).within("it has no lock"),
            file=file,
        )

    @property
    def has_whole_turn(self) -> bool:
        return any(abs(line.rate_deg_s) * (line.end - line.start + 2 * EDGE_S) >= 360 for line in self.lines)


def _leads_to(rest: Segment, later: Segment) -> bool:
    """Whether a motor that starts up could take the wafer from `rest` to `later`.

    If not, the "rest" was probably a frozen screen, whose picture jumps when it runs again.
    """
    assert rest.azimuth_deg is not None and later.azimuth_deg is not None and later.rate_deg_s is not None
    half_way_deg = later.rate_deg_s * (later.time_s - rest.end_s) / 2
    period_deg = min(rest.period_deg, later.period_deg)
    unexplained_deg = wrap(later.azimuth_deg - rest.azimuth_deg - half_way_deg, period_deg)
    bound_deg = (rest.uncertainty_deg or 0) + (later.uncertainty_deg or 0)
    return abs(unexplained_deg) <= abs(half_way_deg) + bound_deg


def _line(segment: Segment, start_time: float, clock_s: float, analysis: Analysis) -> AzimuthLine | None:
    azimuth_deg, rate_deg_s, bound_deg = segment.azimuth_deg, segment.rate_deg_s, segment.uncertainty_deg
    if segment.status == "no_lock" or azimuth_deg is None or rate_deg_s is None or bound_deg is None:
        return None
    return AzimuthLine(
        start=start_time + segment.time_s + EDGE_S,
        end=start_time + segment.end_s - EDGE_S,
        azimuth_deg=azimuth_deg + rate_deg_s * EDGE_S,
        rate_deg_s=rate_deg_s,
        bound_deg=bound_deg + segment.ripple_deg,
        period_deg=segment.period_deg,
        clock_s=clock_s,
        lattice=segment.lattice or analysis.lattice,
        mounting=analysis.mounting,
    )


def best_resolved(lines: list[AzimuthLine]) -> list[AzimuthLine]:
    """The lines with the longest period, which leaves out ambiguous ones if any is locked."""
    period_deg = max((line.period_deg for line in lines), default=0.0)
    return [line for line in lines if line.period_deg == period_deg]


def from_samples(
    lines: list[AzimuthLine], samples: StageSamples, known_sign: int | None
) -> OffsetFit | Obstacle:
    """Fits the offset with both signs, so that even a known sign is checked."""
    if any(math.isinf(line.clock_s) for line in lines):
        return NO_TIMES
    fits, contradicted = [], False
    for sign in (1, -1):
        try:
            if fit := pair(lines, samples, sign):
                fits.append(fit)
        except Contradiction:
            contradicted = True
    if len(fits) == 1 and (contradicted or fits[0].clock_error_s is not None):
        return fits[0]
    if not fits:
        return CONTRADICTED if contradicted else NO_SAMPLES
    # A fit that measured the clock error has checked every sample, so it beats one that has not.
    measured = [fit for fit in fits if fit.clock_error_s is not None]
    if len(measured) == 1:
        return measured[0]
    return next((fit for fit in fits if fit.sign == known_sign), NO_SIGN)


def from_parked_start(recording: Recording, sign: int | None, ripple_deg: float) -> OffsetFit | Obstacle:
    """The offset from the sidecar's `stage_deg` and the azimuth at rest in the first frames.

    `ripple_deg` is how far this wafer strays from a steady turn. The stage's encoder may not see that.
    """
    stage_deg, parked = recording.file.sidecar.stage_deg, recording.parked
    if stage_deg is None:
        return Obstacle("no_offset", "its sidecar has no `stage_deg`")
    if parked is None:
        return Obstacle(
            "no_offset", "it does not start with the wafer seen at rest, so `stage_deg` pairs with no azimuth"
        )
    if sign is None:
        return NO_SIGN
    later = [line for line in recording.lines if line.start > parked.start]
    # The parked angle and the target may lie on opposite crests of the ripple.
    bound_deg = math.hypot(parked.bound_deg, 2 * ripple_deg)
    match = LineMatch(parked, parked.azimuth_deg - sign * stage_deg, bound_deg)
    matches = [match]
    # After a short ramp the stage angle is still known in the next line, which locates its shadows.
    if later and abs(ramp_deg := later[0].rate_deg_s * (later[0].start - parked.end)) < MAX_RAMP_DEG:
        moved_deg = ramp_deg / 2 + wrap(
            later[0].azimuth_deg - parked.azimuth_deg - ramp_deg / 2, parked.period_deg
        )
        difference_deg = later[0].azimuth_deg - sign * stage_deg - moved_deg
        matches.append(replace(match, line=later[0], difference_deg=difference_deg))
    return OffsetFit(
        fold(match.difference_deg, parked.period_deg), sign, bound_deg, parked.period_deg, matches
    )


def as_measurement(
    fit: OffsetFit, source: str, start: float, end: float, shadows: Iterable[tuple[float, float]]
) -> OffsetMeasurement:
    """`shadows` are the times at which holder shadows began and ended. They are kept as stage angles."""
    shadows_deg = []
    for first, last in shadows:
        middle = np.array((first + last) / 2)
        for match in fit.matches:
            if match.line.start <= middle <= match.line.end:
                stage_deg = fit.sign * (float(match.line.at(middle)) - match.difference_deg)
                shadows_deg.append((fold(stage_deg, 360), abs(match.line.rate_deg_s) * (last - first) / 2))
    offset = StageOffset(
        offset_deg=fit.offset_deg,
        sign=fit.sign,
        uncertainty_deg=fit.bound_deg,
        period_deg=fit.period_deg,
        capture_time=end,
        source=source,
        lattice=fit.matches[-1].line.lattice,
        mounting=fit.matches[-1].line.mounting,
        clock_error_s=fit.clock_error_s,
    )
    return OffsetMeasurement(offset, start, tuple(shadows_deg))
