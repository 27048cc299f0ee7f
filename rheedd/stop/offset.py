"""Keeps the measurements of the stage offset, and decides which one is in force.

An offset holds for one mounting of one wafer. Every later picture either confirms that mounting or voids the
offset. A `wafer` request, a homing, a newer measurement that disagrees, and old age void it too. Measurements
are ordered by when their pictures were captured, never by when they were analysed.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from rheedd.angles import wrap
from rheedd.messages import StageSample
from rheedd.results import Angle
from rheedd.stop.aim import Aim
from rheedd.stop.live_history import MAX_DELAY_S, MAX_GAP_S, CameraDelay, LiveEstimate, LiveHistory
from rheedd.stop.obstacle import Obstacle
from rheedd.stop.offset_fit import MAX_SEARCH_S, TRUSTED_CLOCK_S, AzimuthLine, OffsetFit, speeds_differ
from rheedd.stop.offset_measurement import (
    CONTRADICTED,
    NO_SAMPLES,
    OffsetMeasurement,
    Recording,
    as_measurement,
    best_resolved,
    from_parked_start,
    from_samples,
)
from rheedd.stop.rest_detector import is_located
from rheedd.stop.settings import StageSettings
from rheedd.stop.stage_log import StageLog

LIVE = "live"
LIVE_REACH_S = 600.0
MAX_RECORDINGS = 4  # kept for stage samples that come after the video
MAX_MEASUREMENTS = 64
CHECK_WINDOW_S = 1.0
USELESS_DEG = 10.0
REPLACE_WITHIN = 1.1  # a newer measurement replaces an older one, unless its bound is this much wider

TOO_UNCERTAIN = (
    "at one speed, a time with no stated uncertainty or an unknown camera delay looks like an offset: state "
    "`time_uncertainty_s` and live.delay_s, or show a standstill or a second speed"
)
IT_TAKES = (
    "the wafer has to turn once, and then be pictured at rest with its `stage_deg`, or with stage samples; "
    "with a live picture, `rheedd align` needs no offset"
)
NOTHING_YET = Obstacle("no_offset", f"no stage offset yet: {IT_TAKES}")


@dataclass
class OffsetTracker:
    settings: StageSettings
    fitted_sign: int | None
    void_time: float  # nothing captured before this counts; at first, the daemon's start
    ripple: tuple[str | None, float] = (None, 0.0)  # a mounting, and how unevenly it turned, in degrees
    log: StageLog = field(default_factory=StageLog)
    _void_why: str = "the daemon started"
    _measurements: list[OffsetMeasurement] = field(default_factory=list)  # oldest first, and all in agreement
    _superseded_time: float = -math.inf
    _confirmed: tuple[str | None, float] = (None, -math.inf)  # a mounting, and when it was last seen
    _live_since: float = -math.inf  # live frames before this time belong to another offset
    _located_time: float | None = None  # of the latest live frame with a lock
    _recordings: dict[str, Recording] = field(default_factory=dict)
    _unpaired: set[str] = field(default_factory=set)
    _why_none: Obstacle = NOTHING_YET
    _skew_s: float = 0.0

    @property
    def sign(self) -> int | None:
        return self.settings.sign or self.fitted_sign

    def void(self, time: float, why: str) -> None:
        """Drops every measurement that began before `time`, and accepts no such measurement later."""
        if time > self.void_time:
            self.void_time, self._void_why = time, why
            self._measurements = [item for item in self._measurements if item.start_time >= time]
            self._why_none = Obstacle("no_offset", f"no stage offset since {why}: {IT_TAKES}")

    def reset(self, now: float, why: str) -> None:
        """Like `void`, but it forgets all stored times, so it also works after the clock was set back."""
        self.void_time = self._superseded_time = self._live_since = -math.inf
        self._measurements, self._recordings, self._confirmed = [], {}, (None, -math.inf)
        self.log.clear()
        self._skew_s, self._located_time = 0.0, None
        self.void(now, why)

    def drop_measurements(self, time: float, why: str) -> None:
        """Drops the measurements that ended by `time`, because something contradicts them."""
        self._superseded_time = max(self._superseded_time, time)
        kept = [item for item in self._measurements if item.offset.capture_time > time]
        if len(kept) < len(self._measurements):
            self._measurements, self._why_none = kept, Obstacle("contradiction", _void(why).reason)

    def drop_measurements_and_frames(self, time: float, why: str) -> None:
        """The live frames up to `time` are not used for a new measurement either."""
        self.drop_measurements(time, why)
        self._live_since = time

    def add_sample(self, now: float, sample: StageSample, *, direct: bool) -> None:
        if sample.homed:
            # The sample's clock may be slow, so the homing is dated as late as it can have been.
            clock_s = math.inf if sample.time_uncertainty_s is None else sample.time_uncertainty_s
            self.void(min(sample.time + clock_s, now), "the stage was homed")
        if self.log.add(now, sample, direct):
            self._unpaired.update(
                name
                for name, recording in self._recordings.items()
                if recording.start_time - MAX_SEARCH_S <= sample.time <= recording.end_time + MAX_SEARCH_S
            )

    def add_angle(self, now: float, angle: Angle) -> None:
        """A live frame confirms or voids the mounting.

        If the frames do not identify a mounting, the offset holds for as long as the wafer stays in view.
        """
        if not is_located(angle):
            if self._located_time is not None and now - self._located_time > MAX_GAP_S:
                self.drop_measurements_and_frames(
                    now, "the live picture lost the wafer for long enough to change it"
                )
                self._located_time = None
            return
        unbroken = self._located_time is not None and now - self._located_time <= MAX_GAP_S
        self._located_time = now
        others = {item.offset.mounting for item in self._measurements} - {angle.mounting}
        if angle.mounting and others - {None}:
            self.drop_measurements_and_frames(now, "the live picture shows another mounting")
        elif not unbroken and self._measurements and (others or not angle.mounting):
            self.drop_measurements_and_frames(
                now, "the live picture does not show that the same wafer is still mounted"
            )
        elif angle.mounting:
            self._confirmed = angle.mounting, now

    def add_recording(self, now: float, recording: Recording) -> OffsetMeasurement | Obstacle:
        """Returns the offset that this recording gives, or why it gives none."""
        if recording.ripple_deg and recording.mounting:
            # Part of a turn may miss the ripple, so only a whole one can show that it has become smaller.
            known_deg = 0.0 if recording.has_whole_turn else self._ripple_deg(recording)
            self.ripple = recording.mounting, max(recording.ripple_deg, known_deg)
        unusable = self.why_unusable(now, recording)
        self._check_mounting(now, recording, is_new=not unusable)
        if unusable := unusable or recording.no_lock:
            if not self._measurements and recording.end_time >= self.void_time:
                self._why_none = unusable.within(f"no stage offset from {recording.name}")
            return unusable
        newest = sorted((self._recordings | {recording.name: recording}).values(), key=lambda r: -r.end_time)
        self._recordings = {kept.name: kept for kept in newest[:MAX_RECORDINGS]}
        return self._use(now, recording)

    def why_unusable(self, now: float, recording: Recording) -> Obstacle | None:
        """Why the file cannot show the wafer's present state, whatever its pictures are. None if it can."""
        age_s = now - recording.end_time
        flaws = {
            "the same file was seen before": recording.file.seen_before,
            f"it was recorded before {self._void_why}": recording.start_time < self.void_time,
            "it is older than stage.offset_max_age_s": age_s > self.settings.offset_max_age_s,
            "it, or its sidecar, cannot be read": recording.file.sidecar_unread,
            "the file is not complete": recording.file.partial,
        }
        return next((Obstacle("no_offset", flaw) for flaw, found in flaws.items() if found), None)

    def _check_mounting(self, now: float, recording: Recording, is_new: bool) -> None:
        """The recording confirms the earlier measurements if it shows their mounting, and else voids them.

        A recording without a good clock may be later than all of them, so it is treated as made just now.
        """
        time = recording.end_time if recording.has_good_clock else now
        earlier = [item.offset for item in self._measurements if item.offset.capture_time < time]
        doubtful = recording.file.sidecar_unread or not recording.mounting
        # A recording that still waits for its stage samples must not bring back an earlier mounting.
        self._recordings = {
            name: kept
            for name, kept in self._recordings.items()
            if kept.end_time >= time or (not doubtful and kept.mounting == recording.mounting)
        }
        if earlier and (doubtful or any(offset.mounting != recording.mounting for offset in earlier)):
            self._measurements = [item for item in self._measurements if item.offset not in earlier]
            self._why_none = _void(f"{recording.name} does not show that the same wafer is still mounted")
        elif is_new and (recording.mounting != self._confirmed[0] or recording.end_time > self._confirmed[1]):
            self._confirmed = recording.mounting, recording.end_time

    def _use(self, now: float, recording: Recording) -> OffsetMeasurement | Obstacle:
        found = self._pair_recording(now, recording)
        if isinstance(found, Obstacle):
            is_newest = all(recording.end_time >= kept.end_time for kept in self._recordings.values())
            if is_newest:
                self._why_none = found.within(f"no stage offset from {recording.name}")
            return found
        for item in found:
            self._add(item)
        return min(found, key=lambda item: item.offset.uncertainty_deg)

    def withdraw(self, source: str, since: float = -math.inf) -> None:
        """Forgets the measurements from one source: a revised file, or a contradicted live picture."""
        self._recordings.pop(source, None)
        self._measurements = [
            e for e in self._measurements if e.offset.source != source or e.offset.capture_time < since
        ]

    def refresh(self, now: float, live: LiveHistory) -> None:
        """Fits again, with the samples and frames that have come since. This takes a few milliseconds."""
        self.log.forget_before(now - self.settings.offset_max_age_s - 2 * LIVE_REACH_S)
        if self.log.latest_deg() is None:
            return
        self._pair_live(now, live)
        for name in self._unpaired & self._recordings.keys():
            if not self.why_unusable(now, self._recordings[name]):
                self._use(now, self._recordings[name])
        self._unpaired.clear()
        present = live.estimate(now)
        for estimate in (*live.rest_estimates, *([present] if isinstance(present, LiveEstimate) else [])):
            self._check_against(now, live.without_delay(estimate))

    def best(self, now: float, aim: Aim | None = None) -> OffsetMeasurement | Obstacle:
        """The most precise measurement that is not too old and that can serve `aim`."""
        fresh = [
            item for item in self._measurements if self._age_s(now, item) <= self.settings.offset_max_age_s
        ]
        if not fresh:
            too_old = _void("no picture has confirmed the mounting within stage.offset_max_age_s")
            return too_old if self._measurements else self._why_none
        resolved = max(fresh, key=lambda item: item.offset.period_deg).offset
        if aim and (misfit := aim.misfit(resolved.period_deg, resolved.lattice)):
            return misfit
        usable = [
            e
            for e in fresh
            if e.offset.period_deg == resolved.period_deg
            or (aim and not aim.misfit(e.offset.period_deg, e.offset.lattice))
        ]
        return min(reversed(usable), key=lambda item: item.offset.uncertainty_deg)

    def _age_s(self, now: float, item: OffsetMeasurement) -> float:
        mounting, seen_time = self._confirmed
        confirmed = mounting is not None and mounting == item.offset.mounting
        return now - max(item.offset.capture_time, seen_time if confirmed else -math.inf)

    def clock_hint(self) -> str:
        """Text to append to a refusal, if the samples' arrival showed their clock to be wrong."""
        if not self._skew_s:
            return ""
        side = "after" if self._skew_s > 0 else "before"
        return f"; stage samples are stamped {abs(self._skew_s):.3f} s {side} they arrive: check their clock"

    def shadows_deg(self) -> list[tuple[float, float]]:
        return [shadow for item in self._measurements for shadow in item.shadows_deg]

    def _ripple_deg(self, recording: Recording) -> float:
        mounting, ripple_deg = self.ripple
        return max(recording.ripple_deg, ripple_deg if mounting == recording.mounting else 0.0)

    def _pair_recording(self, now: float, recording: Recording) -> list[OffsetMeasurement] | Obstacle:
        sampled = self._pair(now, recording.lines) if recording.lines else NO_SAMPLES
        parked = from_parked_start(recording, self.sign, self._ripple_deg(recording))
        if isinstance(sampled, Obstacle) and isinstance(parked, Obstacle):
            return (
                sampled
                if sampled == parked
                else Obstacle(sampled.cause, f"{sampled.reason}, and {parked.reason}")
            )
        found = [
            as_measurement(fit, recording.name, recording.start_time, recording.end_time, recording.shadows)
            for fit in (sampled, parked)
            if isinstance(fit, OffsetFit)
        ]
        if not found[0].agrees_with(found[-1]):
            self.drop_measurements(recording.end_time, f"{recording.name} disagrees with it")
            return Obstacle("contradiction", "its `stage_deg` and the stage samples disagree")
        return found

    def _pair_live(self, now: float, live: LiveHistory) -> None:
        seen = best_resolved(live.lines(max(self.void_time, self._live_since, now - LIVE_REACH_S)))
        lines = [live.line_without_delay(line) for line in seen]
        if not lines:
            return
        fit = self._pair(now, lines)
        # After a slip the old lines would contradict the samples for minutes, so they are dropped one by one.
        # The last line at a second speed is kept, because only it shows up a wrong clock.
        while fit == CONTRADICTED and len(lines) > 1:
            if speeds_differ(lines) and not speeds_differ(lines[1:]):
                break
            self.withdraw(LIVE)
            lines = lines[1:]
            fit = self._pair(now, lines)
        if isinstance(fit, OffsetFit):
            start, end = fit.matches[0].line.start, min(fit.matches[-1].line.end, now)
            self._add(as_measurement(fit, LIVE, start, end, live.shadows))
            if not live.delay and all(math.isinf(line.clock_s) for line in seen):
                live.delay = self._camera_delay(now, fit, start, end)
        elif fit != NO_SAMPLES or self._skew_s:
            hint = self.clock_hint() if fit == NO_SAMPLES else ""
            self._why_none = Obstacle(fit.cause, f"no stage offset from the live picture: {fit.reason}{hint}")
            if fit == CONTRADICTED:
                self.withdraw(LIVE, lines[0].start)

    def _camera_delay(self, now: float, fit: OffsetFit, start: float, end: float) -> CameraDelay | None:
        """If the stage's clock is good, the fitted clock error is the camera's delay."""
        clock_s = self.log.between(now, start, end).clock_s
        fastest_deg_s = max(abs(match.line.rate_deg_s) for match in fit.matches)
        unique = fastest_deg_s * 2 * MAX_DELAY_S < fit.period_deg
        if fit.clock_error_s is None or not unique or clock_s > TRUSTED_CLOCK_S:
            return None
        delay = CameraDelay(-fit.clock_error_s, math.hypot(clock_s, fit.clock_bound_s))
        return delay if -delay.bound_s <= delay.delay_s <= MAX_DELAY_S else None

    def _check_against(self, now: float, estimate: LiveEstimate) -> None:
        """One live estimate is too little to measure an offset, but enough to show that one is wrong."""
        stage = self.log.between(now, estimate.time - CHECK_WINDOW_S, estimate.time + CHECK_WINDOW_S)
        if len(stage.times) < 2 or stage.clock_s > CHECK_WINDOW_S:
            return
        azimuths_deg = estimate.azimuth_deg + estimate.rate_deg_s * (stage.times - estimate.time)
        timing_deg = abs(estimate.rate_deg_s) * (stage.clock_s + min(estimate.clock_s, MAX_DELAY_S))
        slack_deg = (
            estimate.bound_deg + timing_deg + estimate.rate_bound_deg_s * np.abs(stage.times - estimate.time)
        )
        for offset in [
            item.offset for item in self._measurements if item.offset.capture_time < estimate.time
        ]:
            apart_deg = azimuths_deg - offset.sign * stage.angles_deg - offset.offset_deg
            misses_deg = abs(wrap(apart_deg, min(offset.period_deg, estimate.angle.period_deg)))
            if (misses_deg <= offset.uncertainty_deg + slack_deg).any():
                continue
            miss_deg = misses_deg.min()
            if estimate.rate_deg_s:
                self.drop_measurements_and_frames(
                    estimate.time, f"the wafer has slipped {miss_deg:.1f}° from where it says"
                )
            else:
                self.drop_measurements(
                    offset.capture_time, f"the wafer at rest is {miss_deg:.1f}° from where it says"
                )

    def _pair(self, now: float, lines: list[AzimuthLine]) -> OffsetFit | Obstacle:
        start = max(lines[0].start - MAX_SEARCH_S, self.void_time)
        samples = self.log.between(now, start, lines[-1].end + MAX_SEARCH_S)
        self._skew_s = samples.skew_s
        fit = from_samples(lines, samples, self.sign)
        if isinstance(fit, Obstacle):
            return fit
        if self.settings.sign not in (None, fit.sign):
            signs = f"the stage samples have sign {fit.sign}, but stage.sign is {self.settings.sign}"
            return Obstacle("contradiction", signs)
        self.fitted_sign = fit.sign
        # The error lies with the stage's clock only if the picture's is good.
        if fit.clock_error_s is not None and lines[0].clock_s <= TRUSTED_CLOCK_S:
            self.log.doubt(now, fit.clock_error_s)
        if fit.bound_deg > USELESS_DEG:
            return Obstacle("clock", TOO_UNCERTAIN + self.clock_hint())
        return fit

    def _add(self, new: OffsetMeasurement) -> None:
        """Inserts the measurement in order of time. If two disagree, the newer one wins."""
        captured = new.offset.capture_time
        if captured <= self._superseded_time:
            return
        newer = [item for item in self._measurements if item.offset.capture_time > captured]
        older = [item for item in self._measurements if item.offset.capture_time <= captured]
        if not all(new.agrees_with(item) for item in newer):
            self.drop_measurements(captured, "newer evidence disagrees with it")
            return
        if not all(new.agrees_with(item) for item in older):
            self._superseded_time, older = math.nextafter(captured, -math.inf), []
        kept = [item for item in older if not _replaces(new, item)]
        self._measurements = [*kept, new, *newer][-MAX_MEASUREMENTS:]


def _void(why: str) -> Obstacle:
    return Obstacle("no_offset", f"the stage offset is void: {why}")


def _replaces(new: OffsetMeasurement, old: OffsetMeasurement) -> bool:
    """Whether `old` is of no further use. For the same frames, a measured clock beats a trusted one."""
    if new.offset.period_deg < old.offset.period_deg:
        return False
    same_frames = new.offset.source == old.offset.source == LIVE and old.start_time >= new.start_time
    if same_frames and new.offset.clock_error_s is not None:
        return True
    return new.offset.uncertainty_deg <= REPLACE_WITHIN * old.offset.uncertainty_deg
