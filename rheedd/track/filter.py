"""The one estimator: a Gaussian-sum Kalman filter over the modes of `motion`, with a smoother.

Each hypothesis is one history of jumps between modes, and is an exact Kalman filter. At every measurement
each hypothesis may stay or jump. Those that made the same jump at about the same time become one, and the
likeliest survive. Live frames use their mixture. A recording takes the likeliest history, and smooths it
backwards (the modified Bryson-Frazier smoother). Neither scipy nor numpy has such a filter.
"""

from dataclasses import dataclass
from math import erfc, exp, hypot, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rheedd.angles import wrap
from rheedd.measure.columns import Columns, Doubles, Mask
from rheedd.measure.frame_age import EXACT, FrameAge
from rheedd.track.motion import (
    ACCELERATION,
    AGE,
    AZIMUTH,
    FRAME_JITTER,
    JUMPS,
    LINE_SIGMA_DEG,
    MAX_SPEED_DEG_S,
    MEMORIES_DEG,
    MIN_SPEED_DEG_S,
    MOTOR_SHARES,
    NETWORK_BIAS,
    NETWORK_ERROR,
    RATE,
    RATE_WANDER,
    SHARED_AT_REST,
    SLOW_ERRORS,
    START_DEG,
    STATE_SIZE,
    TAIL_DEGREES_OF_FREEDOM,
    USUAL_DEG_S2,
    WHITE_SHARES,
    WILD_SHARE,
    Jump,
    Measurements,
    Mode,
    Source,
)

MAX_HYPOTHESES = 40  # more only cost time
MAX_GAP_S = 8.0  # longer than any shadow; after it, the wafer could be anywhere
HIDING_S = 1.2  # unseen for longer, a quick stage can turn to an equivalent axis and stop there
FITS_SIGMAS = 4.0  # a measurement that is further out is an outlier
CORE_SHARE = 0.97  # of the hypotheses' weight; the rest would widen a 95% bound for nothing
FAR_DEG = 2.0  # a live angle must never be this far off
T_PEAK = 0.375  # the density of Student's t at 0
ANYWHERE_DEG = 180.0  # the standard deviation of an azimuth that is not known
FOLLOWING_DEG = 0.5  # a slow error's size follows its measurements' sigmas within this much rotation

# Staying in a mode comes first, so that its number among the transitions is the mode's own.
TRANSITIONS = (*(Jump(mode, mode, 0) for mode in Mode), *JUMPS)
_SOURCE, _TARGET, _PER_S, _NEW_ACCELERATION, _RATE_SHARE, _LOST = (
    np.array(column) for column in zip(*TRANSITIONS, strict=True)
)
_LEAVING_PER_S = np.bincount(_SOURCE, _PER_S)
_STAYS = _PER_S == 0
_TURNS = (_TARGET != Mode.REST) & (_TARGET != Mode.RAMP)
_KEEPS = np.ones((len(TRANSITIONS), STATE_SIZE))  # which parts of the state outlast each transition
_KEEPS[:, RATE], _KEEPS[:, ACCELERATION] = _TARGET != Mode.REST, _STAYS & (_TARGET == Mode.RAMP)
# A codec lags behind a moving picture and not behind a still one, so the network then errs in other ways.
_NETWORK = [NETWORK_BIAS, NETWORK_ERROR]
_KEEPS[np.ix_((_SOURCE == Mode.REST) != (_TARGET == Mode.REST), _NETWORK)] = SHARED_AT_REST
# A jump from one turning mode to another changes only the noise model, and not the speed.
_CHANGES_SPEED = ~_STAYS & ~(_TURNS & (_SOURCE != Mode.RAMP) & (_RATE_SHARE == 0))
_LEAPS_DEG = np.where(_LOST, ANYWHERE_DEG, START_DEG * ((_SOURCE == Mode.REST) & ~_STAYS))
_DIAGONAL = np.arange(STATE_SIZE)

_erfc = np.vectorize(erfc, otypes=[float])

Numbers = NDArray[np.intp]


class StartLine(NamedTuple):
    """A lattice fit's line, as the prior for the first measurement."""

    rate_deg_s: float
    azimuth_deg: float  # at time 0
    miss_deg: float  # how far the first flares lie from it, as they do if the speed changed later


class Belief(NamedTuple):
    """The mixture of all hypotheses, at one moment."""

    azimuth_deg: float  # not folded
    sigma_deg: float
    far_chance: float  # that it is more than FAR_DEG off
    rate_deg_s: float
    rate_sigma_deg_s: float
    mode: Mode  # the likeliest
    steady_s: float  # how long its likeliest hypothesis has kept this speed
    run_start_s: float  # since when that has followed the wafer without losing it


@dataclass(frozen=True)
class SmoothedStates(Columns):
    """The likeliest history, smoothed, at the times of the measurements."""

    azimuths_deg: Doubles  # not folded
    sigmas_deg: Doubles
    rates_deg_s: Doubles
    rate_sigmas_deg_s: Doubles
    modes: Numbers
    changes: Mask  # the speed changed since the row before
    run_starts_s: Doubles
    fitting: Mask  # the measurement is no outlier


class _Step(NamedTuple):
    """For the smoother: one row for each surviving hypothesis."""

    time_s: float
    parents: Numbers
    transitions: Numbers
    matrices: Doubles
    observations: Doubles
    gains: Doubles
    innovations: Doubles
    variances: Doubles  # of the innovations
    states: Doubles
    covariances: Doubles
    run_starts_s: Doubles
    fitting: Mask


class _Prediction(NamedTuple):
    """One row for each transition of each hypothesis. Covariances are worked out only for the survivors."""

    parents: Numbers
    transitions: Numbers
    weights: Doubles
    states: Doubles
    matrices: Doubles
    earlier_covariances: Doubles
    noise: Doubles  # the variances that are added halfway through the step
    second_half: Doubles  # the transition from there on, which all rows share

    def covariances(self, rows: Numbers) -> Doubles:
        matrices, half = self.matrices[rows], self.second_half
        carried = matrices @ self.earlier_covariances[rows] @ matrices.transpose(0, 2, 1)
        return np.asarray(carried + (half * self.noise[rows, None, :]) @ half.T)

    def covariances_times(self, vectors: Doubles) -> Doubles:
        earlier = np.einsum("nij,ni->nj", self.matrices, vectors)
        carried = _times(self.matrices, _times(self.earlier_covariances, earlier))
        return np.asarray(carried + (vectors @ self.second_half * self.noise) @ self.second_half.T)


class Filter:
    def __init__(
        self,
        network_bias_deg: float,
        age: FrameAge = EXACT,
        *,
        line: StartLine | None = None,
        flare_drift_deg: float = 0.0,
        smoothing: bool = False,
        at_rest: bool = False,
    ) -> None:
        """`line` is given if a lattice fit's flares come first."""
        self._line, self._flare_drift_deg, self._at_rest = line, flare_drift_deg, at_rest
        self.network_bias_deg, self.age = network_bias_deg, age
        self.steps: list[_Step] | None = [] if smoothing else None
        self.time_s = -np.inf  # of the last measurement
        self.confirmed_s = -np.inf  # and of the last that was no outlier
        self._start(0.0)

    def _start(self, time_s: float) -> None:
        self._slow_sigmas_deg: dict[int, tuple[float, float]] = {}  # by source, each after its azimuth
        self._modes = np.array(list(Mode))
        self._weights = np.array([0.3, *(0.69 * share for share in MOTOR_SHARES), 0.01])
        self._weights[1:] *= 1e-100 if self._at_rest else 1
        self._states = np.zeros((len(Mode), STATE_SIZE))
        spreads = np.ones((len(Mode), STATE_SIZE))
        spreads[:, :3] = ANYWHERE_DEG, MAX_SPEED_DEG_S / 3, USUAL_DEG_S2
        if line := self._line:
            self._weights[[Mode.REST, Mode.RAMP]] = 1e-100
            self._states[:, AZIMUTH] = line.azimuth_deg + line.rate_deg_s * time_s
            self._states[1:, RATE] = line.rate_deg_s
            spreads[:, AZIMUTH] = hypot(LINE_SIGMA_DEG, line.miss_deg)
            spreads[:, RATE] = abs(line.rate_deg_s) * RATE_WANDER[Mode.RIPPLE]
        self._covariances = np.zeros((len(Mode), STATE_SIZE, STATE_SIZE))
        self._covariances[:, _DIAGONAL, _DIAGONAL] = (spreads * _KEEPS[: len(Mode)]) ** 2
        self._run_starts_s = np.full(len(Mode), time_s)
        self._changes_s = np.full(len(Mode), time_s)  # when each hypothesis last changed its speed
        self._last_jumps = self._modes  # by their numbers among the transitions
        self._count = 0  # of the steps so far
        self._jump_counts = np.zeros(len(Mode), np.intp)  # that count at each hypothesis's last jump
        self._confirmed_s = np.full(len(Mode), time_s)  # when a measurement last fitted each hypothesis
        self._doubts = np.zeros(len(Mode))  # the chance that all measurements of the run so far were wild

    def add(self, measurements: Measurements) -> None:
        for row in zip(*(column.tolist() for column in vars(measurements).values()), strict=True):
            self._add(*row)

    def _add(
        self, time_s: float, azimuth_deg: float, modulus_deg: float, sigma_deg: float, source: int
    ) -> None:
        elapsed_s = max(time_s - self.time_s, 0.0)
        afresh = time_s - self.confirmed_s > MAX_GAP_S
        if afresh:
            self._start(time_s)
            self.confirmed_s, self._line = time_s, None
            elapsed_s = 0.0
        prediction = self._predict(elapsed_s)
        parents, transitions, weights, states = prediction[:4]

        observations = np.zeros((len(states), STATE_SIZE))
        observations[:, AZIMUTH], observations[:, AGE] = 1, -states[:, RATE] * self.age.sigma_s
        observations[:, NETWORK_BIAS] = self.network_bias_deg * (source == Source.NETWORK)
        observations[:, SLOW_ERRORS[source]] = self._slow_sigma_deg(source, sigma_deg)
        jitter_s = FRAME_JITTER * self.age.frame_s * (source != Source.FLARE)  # a flare's sigma includes it
        noise = (WHITE_SHARES[source] * sigma_deg) ** 2 + (jitter_s * states[:, RATE]) ** 2
        innovations = wrap(azimuth_deg - np.einsum("ni,ni->n", observations, states), modulus_deg)
        spreads = prediction.covariances_times(observations)
        expected = np.einsum("ni,ni->n", observations, spreads)
        # Student's t, as a Gaussian whose noise is inflated for a large innovation.
        surprise = innovations**2 / (expected + noise)
        heavy = 1 + surprise / TAIL_DEGREES_OF_FREEDOM
        variances = expected + noise * np.maximum(surprise / FITS_SIGMAS, 1) ** 2
        widths = np.sqrt(np.minimum(expected + noise, modulus_deg**2 / 6))
        weights = weights * (
            heavy ** (-(TAIL_DEGREES_OF_FREEDOM + 1) / 2) * T_PEAK / widths + WILD_SHARE / modulus_deg
        )

        self._count += elapsed_s > 0
        last_jumps = np.where(_STAYS[transitions], self._last_jumps[parents], transitions)
        jump_counts = np.where(_STAYS[transitions], self._jump_counts[parents], self._count)
        kept, absorbed = _merged(last_jumps, jump_counts, self._count, weights)
        states = states + spreads * (innovations / variances)[:, None]
        resting = _TARGET[transitions] == Mode.REST
        scatter = _scatter(states[resting], absorbed[:, resting], states[kept], modulus_deg)
        weights = absorbed.sum(axis=1)
        self._last_jumps, self._jump_counts = last_jumps[kept], jump_counts[kept]
        parents, transitions, spreads = parents[kept], transitions[kept], spreads[kept]
        gains = spreads / variances[kept, None]
        # After a blind spell, only rotation that has gone on just as before shows that no axis was skipped.
        confirmed_s, fitting = self._confirmed_s[parents], surprise[kept] < FITS_SIGMAS**2
        hidden = (time_s - confirmed_s > HIDING_S) & ~(_STAYS & _TURNS)[transitions]
        lost = _LOST[transitions] | hidden | (expected[kept] > (modulus_deg / 4) ** 2)
        self._confirmed_s = np.where(fitting | lost, time_s, confirmed_s)
        self._run_starts_s = np.where(lost, time_s, self._run_starts_s[parents])
        self._changes_s = np.where(_CHANGES_SPEED[transitions], time_s, self._changes_s[parents])
        self._doubts = np.where(lost, 1, self._doubts[parents]) * WILD_SHARE
        self._modes, self._weights = _TARGET[transitions], weights / weights.sum() + 1e-100
        self._states = states[kept]
        self._covariances = prediction.covariances(kept) - gains[:, :, None] * spreads[:, None, :] + scatter
        self.time_s = max(time_s, self.time_s)
        if fitting[self._weights.argmax()]:
            self.confirmed_s = self.time_s
        if self.steps is not None:
            moved = (parents, transitions, prediction.matrices[kept] * (not afresh))
            seen = (observations[kept], gains, innovations[kept], variances[kept])
            self.steps.append(
                _Step(time_s, *moved, *seen, self._states, self._covariances, self._run_starts_s, fitting)
            )

    def _slow_sigma_deg(self, source: int, sigma_deg: float) -> float:
        """It is held while the wafer rests, or the filter would mistake its changes for information."""
        if source == Source.FLARE:
            return self._flare_drift_deg
        azimuth_deg = float(self._states[self._weights.argmax(), AZIMUTH])
        then_deg, slow_deg = self._slow_sigmas_deg.get(source, (azimuth_deg, sigma_deg))
        slow_deg += (sigma_deg - slow_deg) * min(abs(azimuth_deg - then_deg) / FOLLOWING_DEG, 1)
        self._slow_sigmas_deg[source] = azimuth_deg, slow_deg
        return slow_deg

    def _predict(self, elapsed_s: float) -> _Prediction:
        """Every transition of every hypothesis. A jump is taken to come halfway through the step."""
        parents, transitions = np.nonzero((self._modes[:, None] == _SOURCE) & (_STAYS | (elapsed_s > 0)))
        chances = np.where(_STAYS, np.exp(-_LEAVING_PER_S[_SOURCE] * elapsed_s), _PER_S * elapsed_s)
        chances *= _STAYS | _CHANGES_SPEED | (elapsed_s < HIDING_S)
        rates, accelerations = self._states[parents, RATE], self._states[parents, ACCELERATION]
        creeping = (
            (_TARGET[transitions] != Mode.REST)
            & (_SOURCE[transitions] != Mode.REST)
            & (np.abs(rates) + 2 * np.sqrt(self._covariances[parents, RATE, RATE]) < 3 * MIN_SPEED_DEG_S)
        )
        weights = self._weights[parents] * (chances[transitions] + _LOST[transitions] * self._doubts[parents])
        weights *= np.where(creeping, exp(-5 * elapsed_s), 1)
        weights *= np.where(np.abs(rates) < 2 * MAX_SPEED_DEG_S, 1, 1e-9)

        half_s = elapsed_s / 2
        turned_deg = abs(self._states[self._weights.argmax(), RATE]) * elapsed_s
        slow = [*SLOW_ERRORS, AGE]
        memories = np.exp(-np.append(turned_deg / MEMORIES_DEG, elapsed_s / self.age.memory_s).clip(max=10))
        half = np.eye(STATE_SIZE)
        half[AZIMUTH, RATE] = half[RATE, ACCELERATION] = half_s
        half[AZIMUTH, ACCELERATION] = half_s**2 / 2
        half[slow, slow] = np.sqrt(memories)
        matrices = (half * _KEEPS[:, None, :]) @ half

        noise = np.zeros((len(transitions), STATE_SIZE))
        noise[:, slow] = (1 - memories**2) / memories
        noise[:, _NETWORK] += 1 - _KEEPS[transitions][:, _NETWORK] ** 2
        noise[:, ACCELERATION] = _NEW_ACCELERATION[transitions] ** 2
        wander = RATE_WANDER[_TARGET[transitions]] ** 2 * np.abs(rates) * (elapsed_s / 360)
        sudden = (
            rates**2 * (wander + _RATE_SHARE[transitions] ** 2)
            + _LOST[transitions] * (MAX_SPEED_DEG_S / 3) ** 2
        )
        # When in the step a jump came is unknown: that is uniform noise, in proportion to what it changed.
        blur_s2 = ~_STAYS[transitions] * (elapsed_s**2 / 12)
        rate_noise = sudden + blur_s2 * (noise[:, ACCELERATION] + accelerations**2)
        noise[:, RATE] = rate_noise * _KEEPS[transitions, RATE]
        stopped = rates**2 * (1 - _KEEPS[transitions, RATE]) * ~_STAYS[transitions]
        noise[:, AZIMUTH] = (noise[:, RATE] + stopped) * (elapsed_s**2 / 12) + _LEAPS_DEG[transitions] ** 2
        noise[:, AZIMUTH] += (elapsed_s > HIDING_S) * (transitions == Mode.REST) * START_DEG**2

        own = matrices[transitions]
        states = _times(own, self._states[parents])
        return _Prediction(
            parents, transitions, weights, states, own, self._covariances[parents], noise, half
        )

    def belief(self, time_s: float) -> Belief:
        """With no allowance for a jump since the last measurement."""
        ahead_s, mode = min(MAX_GAP_S, time_s - self.time_s), np.bincount(self._modes, self._weights).argmax()
        best = int((self._weights * (self._modes == mode)).argmax())
        levers = np.array([[1, ahead_s, ahead_s**2 / 2], [0, 1, ahead_s]])
        means = self._states[:, :3] @ levers.T
        variances = np.einsum("ai,nij,aj->na", levers, self._covariances[:, :3, :3], levers)
        # Hypotheses that lost the wafer in between may count whole half turns differently.
        apart = means - means[best]
        apart[:, 0] = np.where(
            self._run_starts_s == self._run_starts_s[best], apart[:, 0], wrap(apart[:, 0], 30)
        )
        alike = self._weights * ((self._modes == Mode.REST) == (self._modes[best] == Mode.REST))
        shift = alike @ apart / alike.sum()
        sigma_deg = _quantile_sigma(self._weights, apart[:, 0] - shift[0], variances[:, 0])
        rate_sigma = _quantile_sigma(self._weights, apart[:, 1] - shift[1], variances[:, 1])
        margins = (FAR_DEG + np.outer([1, -1], apart[:, 0] - shift[0])) / np.sqrt(2 * variances[:, 0] + 1e-12)
        azimuth_deg, rate_deg_s = (means[best] + shift).tolist()
        return Belief(
            azimuth_deg,
            sigma_deg,
            float((_erfc(margins) @ self._weights).mean()),
            rate_deg_s,
            rate_sigma,
            Mode(int(mode)),
            time_s - float(self._changes_s[best]),
            float(self._run_starts_s[best]),
        )

    def smoothed(self) -> SmoothedStates:
        assert self.steps is not None
        rows, which = [], int(self._weights.argmax())
        pull, information = np.zeros(STATE_SIZE), np.zeros((STATE_SIZE, STATE_SIZE))
        for step in reversed(self.steps):
            state, covariance, transition = (
                step.states[which],
                step.covariances[which],
                step.transitions[which],
            )
            front = covariance[:2]
            azimuth_deg, rate_deg_s = state[:2] + front @ pull
            sigmas = np.sqrt(np.abs(front.diagonal() - np.einsum("ai,ai->a", front @ information, front)))
            rows.append(
                (
                    step.time_s,
                    azimuth_deg,
                    sigmas[0],
                    rate_deg_s,
                    sigmas[1],
                    transition,
                    step.run_starts_s[which],
                    step.fitting[which],
                )
            )
            observation = step.observations[which]
            back = step.matrices[which].T
            through = back - np.outer(back @ observation, step.gains[which])
            seen = back @ observation
            pull = through @ pull + seen * (step.innovations[which] / step.variances[which])
            information = through @ information @ through.T + np.outer(seen, seen / step.variances[which])
            which = step.parents[which] if back.any() else 0  # after a fresh start, the likeliest before it
        times_s, azimuths, sigmas, rates, rate_sigmas, transitions, starts_s, fitting = np.reshape(
            rows[::-1], (-1, 8)
        ).T
        transitions = transitions.astype(np.intp)
        changes = _CHANGES_SPEED[transitions] | (np.diff(starts_s, prepend=np.nan) != 0)
        return SmoothedStates(
            times_s,
            azimuths,
            sigmas,
            rates,
            rate_sigmas,
            _TARGET[transitions],
            changes,
            starts_s,
            fitting > 0,
        )


def _times(matrices: Doubles, vectors: Doubles) -> Doubles:
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))


def _merged(jumps: Numbers, jump_counts: Numbers, count: int, weights: Doubles) -> tuple[Numbers, Doubles]:
    """The hypotheses that survive, and for each a row of the weights that it takes over.

    A gentle change of speed shows only many steps after it began, so old jumps must outlast new ones. The
    steps are grouped in blocks that double in length with their age. Of the hypotheses that made the same
    jump in one block, the heaviest takes the weight of all.
    """
    doublings = np.frexp(count - jump_counts + 1)[1] - 1
    groups = (jump_counts >> doublings << doublings) * len(TRANSITIONS) + jumps
    order = np.argsort(-weights)
    _, heaviest, members = np.unique(groups[order], return_index=True, return_inverse=True)
    totals = np.bincount(members, weights[order]).astype(float)
    kept = np.argsort(-totals)[:MAX_HYPOTHESES]
    survivors = order[heaviest[kept]]
    return survivors, (groups[survivors, None] == groups) * weights


def _scatter(states: Doubles, absorbed: Doubles, survivors: Doubles, modulus_deg: float) -> Doubles:
    """For each survivor, the covariance about it of the states that it took over.

    This matters at rest. Hypotheses that stopped a frame apart may differ by a degree, and no later frame can
    tell them apart, since all show the same picture with the same error.
    """
    apart = states - survivors[absorbed.argmax(axis=0)]
    apart[:, AZIMUTH] = wrap(apart[:, AZIMUTH], modulus_deg)
    shares = absorbed / (absorbed.sum(axis=1, keepdims=True) + 1e-300)
    products = (apart[:, :, None] * apart[:, None, :]).reshape(-1, STATE_SIZE**2)
    return np.asarray(shares @ products).reshape(-1, STATE_SIZE, STATE_SIZE)


def _quantile_sigma(weights: Doubles, offsets: Doubles, variances: Doubles) -> float:
    """The spread of a mixture, without the few percent of its weight that lie furthest out."""
    squares = variances + offsets**2
    order = np.argsort(squares)
    inner = order[: np.searchsorted(np.cumsum(weights[order]), CORE_SHARE) + 1]
    return sqrt(max(float(weights[inner] @ squares[inner]), 0))
