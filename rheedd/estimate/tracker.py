"""The live estimate: the fit of a recording, kept up to date frame by frame.

The tracker either follows a steady rotation or searches for one. While it follows, the newest votes check
the line: a disagreement widens the bound at once, and one that lasts ends the stretch. A search that starts
from such an end keeps the axis by continuity, and is also how a standstill is seen.
"""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from rheedd.angles import wrap
from rheedd.estimate import verdict
from rheedd.estimate.axis import axis_shift_deg
from rheedd.estimate.fit import Rotation, fit_rotation, mirror_azimuths
from rheedd.estimate.history import History
from rheedd.estimate.line import MAX_BLIND_S, MIN_SURE_SHARE, MIN_VOTES, WILD_DEG, jitter, median, steady_line
from rheedd.estimate.model import Model
from rheedd.estimate.rest import matched, passes, resting_place
from rheedd.estimate.symmetry import Crossing, refine_crossing
from rheedd.estimate.votes import Votes
from rheedd.frames.clip import Pictures
from rheedd.results import Angle, Fit

MEMORY_S = 120.0
MIN_STEADY_S = 1.5
SEARCH_S = 30.0
SEARCH_SHARES = (1, 0.6, 0.35)  # of the time since the search began: the longest steady window wins
REST_S = 0.8
FAMILIAR_S = 8.0
CHECKING_VOTES = 3
JITTER_VOTES = 60
LOST_DEG = 2.5  # votes this far off the line, beyond their own doubt, end the stretch...
LOST_VOTES = 5  # ...once this many in a row agree on it
CHANCE_SIGMAS = 3.0
WILD_S = 0.1
INSISTENT = 0.9  # the confidence at which even a wild vote costs the lock
COAST_GRACE_S = 0.2
COAST_DEG_S = 0.25  # how fast the bound grows while nothing confirms the line
MIRROR_REACH_DEG = 8.0
MIN_MIRROR_SCORE = 0.3
MAX_MISFIT = 2.0
MAX_MISSED_MIRRORS = 4
MIN_UNNAMED_MIRRORS = 2
MAX_STEP_DEG = 20.0  # between neighbouring votes, for the axis to carry over


@dataclass
class _Stretch:
    start_s: float
    rotation: Rotation
    axis_named: bool
    confirmed_s: float  # when the votes last agreed with the line
    mirrors: dict[float, Crossing | None] = field(default_factory=dict)  # None: looked for, and not found


@dataclass
class _Trail:
    """The wafer followed vote by vote since a stretch ended."""

    stretch: _Stretch
    time_s: float
    azimuth_deg: float  # on the stretch's unfolded scale


class Tracker:
    def __init__(self, model: Model) -> None:
        self._info, self._period_deg = model.info, model.info.period_deg
        self._history = History(model, MEMORY_S)
        self._stretch: _Stretch | None = None
        self._trail: _Trail | None = None
        self._search_s = -inf

    def update(self, frame_time: float, picture: Pictures) -> Angle:
        """Takes every frame, dark and repeated ones too, and gives the estimate at its time."""
        history = self._history
        if not history.time_s <= frame_time <= history.time_s + MAX_BLIND_S:
            history.clear()  # the clock was set, or the source was lost
            self._stretch = self._trail = None
            self._search_s = -inf
        voted = history.add(frame_time, picture)
        if voted and self._stretch:
            self._follow(self._stretch)
        elif voted:
            self._search()
        if self._stretch and frame_time - self._stretch.confirmed_s > self._stretch.rotation.line.max_gap_s:
            self._end(self._stretch)
        return Angle(**dict(self._estimate(frame_time)), frame_time=frame_time, shadowed=history.shadowed)

    def _estimate(self, time_s: float) -> Fit:
        if self._history.frozen:
            return verdict.refusal(verdict.FROZEN, self._period_deg)
        fit = self._turning(self._stretch, time_s) if self._stretch else self._resting(time_s)
        if fit.status == "no_lock" and self._history.dark:
            return verdict.refusal(verdict.DARK, self._period_deg)
        return fit

    def _turning(self, stretch: _Stretch, time_s: float) -> Fit:
        rotation = stretch.rotation
        last_mirrors = list(stretch.mirrors.values())[-MAX_MISSED_MIRRORS:]
        if len(last_mirrors) == MAX_MISSED_MIRRORS and not any(last_mirrors):
            return verdict.refusal(verdict.NO_MIRROR, self._period_deg)
        # With no streaks that name the axis, another lattice can look like this for a while.
        if not stretch.axis_named and sum(map(bool, stretch.mirrors.values())) < MIN_UNNAMED_MIRRORS:
            return verdict.refusal(verdict.TOO_SHORT, self._period_deg)
        coasted_deg = COAST_DEG_S * max(time_s - stretch.confirmed_s - COAST_GRACE_S, 0)
        off_deg, allowed_deg = self._disagreement(stretch, CHECKING_VOTES)
        bound_deg = max(rotation.bound_deg(time_s) + coasted_deg, off_deg if off_deg > allowed_deg else 0)
        fit = verdict.verdict(
            rotation.line.at(time_s),
            bound_deg,
            rotation.line.rate_deg_s,
            rotation.rate_bound_deg_s,
            axis_named=stretch.axis_named,
            period_deg=self._period_deg,
        )
        if fit.status == "no_lock" and bound_deg == off_deg:
            return verdict.refusal(verdict.SPEED_CHANGED, self._period_deg)
        return fit

    def _disagreement(self, stretch: _Stretch, count: int) -> tuple[float, float]:
        """How far the newest votes are from the line, and how far they could be by chance."""
        recent = self._history.sure[-JITTER_VOTES:].between(stretch.start_s)
        residuals = stretch.rotation.line.residuals(recent, self._period_deg)
        heeded = (np.abs(residuals) < self._wild_deg(stretch)) | (recent.confidence > INSISTENT)
        if heeded.sum() < count:
            return inf, 0.0
        residuals, sigmas_deg = residuals[heeded], recent.sigmas_deg[heeded]
        off_deg = abs(median(residuals[-count:]) - stretch.rotation.network_bias_deg)
        return off_deg, CHANCE_SIGMAS * max(median(sigmas_deg[-count:]), jitter(residuals))

    def _wild_deg(self, stretch: _Stretch) -> float:
        """A change of speed leaves the line gradually; a vote that jumps this far is more likely mistaken."""
        return WILD_DEG * self._period_deg / 180 + abs(stretch.rotation.line.rate_deg_s) * WILD_S

    def _follow(self, stretch: _Stretch) -> None:
        history = self._history
        if abs(stretch.rotation.line.residuals(history.sure[-1:], self._period_deg)[0]) > self._wild_deg(
            stretch
        ):
            return
        off_deg, allowed_deg = self._disagreement(stretch, LOST_VOTES)
        if LOST_DEG + allowed_deg < off_deg < self._wild_deg(stretch):
            self._end(stretch)
            return
        off_deg, allowed_deg = self._disagreement(stretch, CHECKING_VOTES)
        if off_deg > allowed_deg:
            return
        stretch.confirmed_s = history.time_s
        self._look_for_mirror(stretch)
        if stretch.rotation.crossing_misfit > MAX_MISFIT:  # a change of speed too small for the network
            found_s = [crossing.time_s for crossing in stretch.mirrors.values() if crossing]
            stretch.start_s = max(stretch.start_s, found_s[0] + 1e-3 if len(found_s) > 2 else -inf)
        self._refit(stretch)

    def _refit(self, stretch: _Stretch) -> None:
        stretch.start_s = max(stretch.start_s, self._history.time_s - MEMORY_S)
        line, sure = stretch.rotation.line, self._history.sure.between(stretch.start_s)
        stretch.mirrors = {
            at: found for at, found in stretch.mirrors.items() if line.when(at) > stretch.start_s
        }
        shift_deg = axis_shift_deg(line, sure, self._period_deg)
        if shift_deg and stretch.axis_named:  # we were wrong, or this is another wafer
            self._end(stretch)
            self._trail = None
            return
        if shift_deg:
            line = line.shifted(shift_deg)
            stretch.mirrors = {at + shift_deg: found for at, found in stretch.mirrors.items()}
        # A name inherited from the last stretch stands until this one has had half a turn to confirm it.
        untested = abs(line.rate_deg_s) * sure.span_s < self._period_deg and self._trail is not None
        stretch.axis_named = shift_deg is not None or (stretch.axis_named and untested)
        crossings = {at: found for at, found in stretch.mirrors.items() if found}
        stretch.rotation = fit_rotation(line, sure, crossings, self._info, rounds=2)

    def _look_for_mirror(self, stretch: _Stretch) -> None:
        """At most one a frame, so that no frame takes long."""
        line = stretch.rotation.line
        reach_s = MIRROR_REACH_DEG / abs(line.rate_deg_s)
        first_s = max(stretch.start_s, self._history.time_s - MEMORY_S / 2) + reach_s
        passed = mirror_azimuths(line, first_s, self._history.time_s - reach_s, self._period_deg)
        at = next((azimuth_deg for azimuth_deg in passed if azimuth_deg not in stretch.mirrors), None)
        if at is not None:
            times_s, texture = self._history.texture(
                line.when(at) - 1.5 * reach_s, line.when(at) + 1.5 * reach_s
            )
            found = refine_crossing(
                times_s, texture, line.when(at), line.rate_deg_s, reach_deg=MIRROR_REACH_DEG
            )
            stretch.mirrors[at] = found if found and found.score > MIN_MIRROR_SCORE else None

    def _end(self, stretch: _Stretch) -> None:
        self._stretch, self._search_s = None, stretch.confirmed_s
        self._trail = _Trail(stretch, stretch.confirmed_s, stretch.rotation.line.at(stretch.confirmed_s))
        self._extend_trail()

    def _extend_trail(self) -> None:
        trail = self._trail
        if trail is None:
            return
        votes = self._history.sure.between(np.nextafter(trail.time_s, inf))
        speed_deg_s = max(abs(trail.stretch.rotation.line.rate_deg_s), MAX_STEP_DEG / MAX_BLIND_S)
        limit_deg = MAX_STEP_DEG * self._period_deg / 180
        for time_s, angle_deg in zip(votes.times_s.tolist(), votes.angles_deg.tolist(), strict=True):
            step_deg = wrap(angle_deg - trail.azimuth_deg, self._period_deg / 2)
            if speed_deg_s * (time_s - trail.time_s) > 2 * limit_deg:
                self._trail = None
                return
            if abs(step_deg) < limit_deg:
                trail.time_s, trail.azimuth_deg = time_s, trail.azimuth_deg + step_deg

    def _search(self) -> None:
        self._extend_trail()
        now_s = self._history.time_s
        if self._still_votes(now_s):
            self._search_s = now_s
            return
        if self._unfamiliar(now_s):
            return
        searched_s = min(self._history.votes.between(self._search_s).span_s, SEARCH_S)
        for span_s in (searched_s * share for share in SEARCH_SHARES):
            votes = self._history.votes.between(now_s - span_s)
            line = steady_line(votes, self._period_deg) if span_s >= MIN_STEADY_S else None
            if line and abs(line.rate_deg_s) * span_s >= verdict.MIN_TURNED_DEG and not self._bends(votes):
                named = False
                if self._trail:
                    apart_deg = self._trail.azimuth_deg - line.at(self._trail.time_s)
                    line = line.shifted(apart_deg - wrap(apart_deg, self._period_deg / 2))
                    named = self._trail.stretch.axis_named
                rotation = fit_rotation(line, votes.sure(), {}, self._info)
                self._stretch = _Stretch(now_s - span_s, rotation, named, now_s)
                self._refit(self._stretch)
                return

    def _bends(self, votes: Votes) -> bool:
        """Whether the two halves of a window turn at clearly different rates, as at the end of a ramp."""
        halves = [
            steady_line(half, self._period_deg)
            for half in (votes[: len(votes) // 2], votes[len(votes) // 2 :])
        ]
        if halves[0] is None or halves[1] is None:
            return True
        sag_deg = abs(halves[0].rate_deg_s - halves[1].rate_deg_s) * votes.span_s / 8
        return sag_deg > 1.5 * median(votes.sure().sigmas_deg)

    def _still_votes(self, time_s: float) -> Votes | None:
        """The newest votes, if they show a standstill."""
        votes = self._history.votes.between(time_s - REST_S)
        if len(votes) < MIN_VOTES:
            votes = self._history.votes.between(time_s - MAX_BLIND_S)[-MIN_VOTES:]
        sure = votes.sure()
        seen = len(sure) >= max(MIN_VOTES, MIN_SURE_SHARE * len(votes)) and sure.span_s > REST_S / 2
        fresh = seen and time_s - sure.times_s[-1] < REST_S / 2
        return sure if fresh and resting_place(sure, 0, self._period_deg) else None

    def _resting(self, time_s: float) -> Fit:
        sure, trail = self._still_votes(time_s), self._trail
        place = resting_place(sure, trail.azimuth_deg, self._period_deg) if sure and trail else None
        if sure is None or trail is None or place is None:
            return verdict.refusal(self._why_searching(time_s, still=bool(sure)), self._period_deg)
        stretch = trail.stretch
        times_s = self._history.sure.between(stretch.start_s, stretch.confirmed_s).times_s
        near_s = times_s[passes(place, stretch.rotation.line.at(times_s))]
        if len(near_s):
            passing, resting = self._history.texture_at(near_s), self._history.texture_at(sure.times_s)
            bound_deg = stretch.rotation.bound_deg(median(near_s))
            place = matched(place, resting, passing, stretch.rotation.line.at(near_s), bound_deg)
        return verdict.verdict(
            place.azimuth_deg,
            place.bound_deg,
            0,
            0,
            axis_named=stretch.axis_named,
            period_deg=self._period_deg,
        )

    def _unfamiliar(self, time_s: float) -> bool:
        recent = self._history.votes.between(time_s - FAMILIAR_S)
        return len(recent) >= MIN_VOTES and len(recent.sure()) < MIN_SURE_SHARE * len(recent)

    def _why_searching(self, time_s: float, *, still: bool) -> str:
        if self._unfamiliar(time_s):
            return verdict.UNFAMILIAR
        if still:
            return verdict.NOT_TURNING
        return verdict.SPEED_CHANGED if self._trail else verdict.TOO_SHORT
