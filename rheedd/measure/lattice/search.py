"""The lattice, the speed and the zero of a steadily turning wafer, from its pictures alone."""

from dataclasses import dataclass, replace

import numpy as np

from rheedd.measure.axis_network import zero_log_odds
from rheedd.measure.columns import Doubles
from rheedd.measure.features import BANDS, ROWS
from rheedd.measure.lattice.geometry import Geometry, Indexed, centred, on_sublattice, refine
from rheedd.measure.lattice.indexing import SHORT_TURNS_DEG, Guess, guesses, repeat_speeds, short_speeds
from rheedd.measure.lattice.orders import integer_orders, twofold_axis_deg
from rheedd.measure.lattice.reciprocal import ReciprocalMap
from rheedd.measure.lattice.spots import Spots, Sweep
from rheedd.surfaces import SYMMETRIES_DEG

MAX_SPOTS, MIN_SPOTS = 2000, 60
SPEEDS_TRIED = 4
SHORT_RANGES = 8
MAX_SHORT_STEPS = 300  # a sweep with more has turned far enough to repeat
TRIAL_SPOTS = 700
RECTANGULAR_HANDICAP = 0.65
MIN_EVIDENCE = 1.5  # log-likelihood for each spot. Wrong lattices that pass the other tests reach about half
MAX_RIVAL_SHARE = 0.8  # of the best fit's evidence
MAX_SCATTER = 0.045  # across the beam, of the spacing: streaks keep their columns, so a true fit is tight
MIN_BOTH_AXES = np.radians(140)  # of rotation, to compare the streaks of two axes
SAME_RATE = 0.1
# Outside this range, a rectangular lattice is a square or hexagonal one, or its reconstruction.
MIN_ASPECT, MAX_ASPECT = 1.1, 1.68


@dataclass(frozen=True)
class LatticeFit:
    """Spots on the integer-order lattice. Azimuths count from its zero, and are right modulo `period_deg`."""

    spots: Spots
    indexed: Indexed
    reciprocal: ReciprocalMap
    period_deg: float
    certain: bool  # False if the integer-order streaks cannot be told from the fractional ones
    axes_log_odds: float  # the axis network's, that zero is on an axis of the closest integer-order streaks

    @property
    def geometry(self) -> Geometry:
        return self.indexed.geometry

    @property
    def line(self) -> Doubles:
        """The rate in degrees a second, and the azimuth at time 0."""
        return np.polyfit(self.spots.times_s, np.degrees(self.indexed.azimuths), 1)


def find_lattice(sweep: Sweep, likely_deg_s: float = 0.0) -> LatticeFit | None:
    """The speed is searched for; `likely_deg_s` is one more to try."""
    spots = sweep.spots().strongest(MAX_SPOTS)
    if len(spots) < MIN_SPOTS:
        return None
    few = spots.strongest(TRIAL_SPOTS)
    speeds = [abs(np.radians(likely_deg_s))] * bool(likely_deg_s) + repeat_speeds(sweep)
    trials: list[Indexed] = []
    for column in sweep.beam_columns():
        found = guesses(few, column, speeds, SPEEDS_TRIED)
        trials += [_trial(few, guess) for guess in found if guess.score > found[0].score / 2]
        fit = _best(sweep, spots, few, trials)
        as_expected = fit and abs(fit.line[0] - likely_deg_s) < SAME_RATE * abs(likely_deg_s)
        repeated = fit and np.ptp(fit.indexed.azimuths) > np.radians(SHORT_TURNS_DEG[-1])
        if not (as_expected or repeated) and (fit or len(sweep.times_s) < MAX_SHORT_STEPS):
            # In part of a turn, the Fourier transform cannot compare speeds that are far apart.
            for own in np.array_split(short_speeds(sweep), SHORT_RANGES):
                trials += [_trial(few, guess) for guess in guesses(few, column, list(own), 1)]
            fit = _best(sweep, spots, few, trials)
        if fit:
            return fit
    return None


def _best(sweep: Sweep, spots: Spots, few: Spots, trials: list[Indexed]) -> LatticeFit | None:
    """The likeliest lattice, unless one with another shape or speed comes close."""
    trials = [
        trial
        for trial in trials
        if trial.geometry.lattice != "rectangular"
        or (MIN_ASPECT < trial.geometry.aspect < MAX_ASPECT and np.ptp(trial.azimuths) > np.pi)
    ]
    best: tuple[Indexed, LatticeFit] | None = None
    for trial in sorted(trials, key=lambda trial: -_merit(trial)):
        if _merit(trial) < max(
            MIN_EVIDENCE * few.weights @ (trial.rods != 0), MAX_RIVAL_SHARE * max(map(_merit, trials))
        ) * (MAX_RIVAL_SHARE if best else 1):
            break
        if best and _agree(few, trial, best[0]):
            continue
        azimuths = _azimuths_at(spots.times_s, few, trial)
        fit = _on_integer_orders(sweep, spots, refine(spots, azimuths, trial.geometry))
        if fit and best:
            return None if _merit(trial) > MAX_RIVAL_SHARE * _merit(best[0]) else best[1]
        if fit:
            best = trial, fit
    return best and best[1]


def _trial(spots: Spots, guess: Guess) -> Indexed:
    azimuths = guess.azimuth + guess.rate * spots.times_s
    whole_turn = np.ptp(azimuths) > np.pi  # in less, offcut cannot be told from an error of the guess
    trial = refine(
        spots, azimuths, centred(spots, azimuths, guess.geometry) if whole_turn else guess.geometry
    )
    if trial.geometry.aspect > MAX_ASPECT:  # a rectangular lattice of aspect √3 holds a hexagonal one
        hexagonal = replace(
            trial.geometry, lattice="hexagonal", spacing_px=2 * trial.geometry.spacing_px, aspect=1
        )
        return refine(spots, trial.azimuths, hexagonal)
    return trial


def _merit(indexed: Indexed) -> float:
    """A rectangular lattice has one more parameter and can imitate the others, so it must do better."""
    return indexed.evidence * (RECTANGULAR_HANDICAP if indexed.geometry.lattice == "rectangular" else 1)


def _agree(spots: Spots, first: Indexed, second: Indexed) -> bool:
    turned = [
        each.azimuths[spots.times_s.argmax()] - each.azimuths[spots.times_s.argmin()]
        for each in (first, second)
    ]
    return first.geometry.lattice == second.geometry.lattice and abs(turned[0] / turned[1] - 1) < SAME_RATE


def _on_integer_orders(sweep: Sweep, spots: Spots, indexed: Indexed) -> LatticeFit | None:
    azimuths = _azimuths_at(sweep.frames.times_s, spots, indexed)
    log_odds = zero_log_odds(sweep.frames, np.degrees(azimuths), indexed.geometry.lattice)
    orders = integer_orders(reciprocal := _reciprocal(sweep, spots, indexed), indexed.geometry, log_odds)
    if orders is None:
        return None
    if abs(orders.factor - 1) > 1e-6:
        indexed = on_sublattice(spots, indexed, orders.factor)
        reciprocal = _reciprocal(sweep, spots, indexed)
    if indexed.scatter_px.imag > MAX_SCATTER * indexed.geometry.spacing_px:
        return None
    lattice = indexed.geometry.lattice
    period_deg = SYMMETRIES_DEG[lattice]
    if not orders.certain:
        period_deg /= 2
    elif (
        lattice == "square"
        and np.ptp(indexed.azimuths) > MIN_BOTH_AXES
        and (axis_deg := twofold_axis_deg(reciprocal, indexed.geometry)) is not None
    ):
        period_deg = 180.0
        if axis_deg:
            indexed = on_sublattice(spots, indexed, 1j)
            reciprocal = _reciprocal(sweep, spots, indexed)
    return LatticeFit(spots, indexed, reciprocal, period_deg, orders.certain, orders.axes_log_odds)


def _azimuths_at(times_s: Doubles, spots: Spots, indexed: Indexed) -> Doubles:
    return np.polyval(np.polyfit(spots.times_s, indexed.azimuths, 1), times_s).astype(float)


def _reciprocal(sweep: Sweep, spots: Spots, indexed: Indexed) -> ReciprocalMap:
    azimuths = _azimuths_at(sweep.times_s, spots, indexed)
    bands = (spots.rows * BANDS / ROWS).astype(int)
    return ReciprocalMap.of(
        sweep,
        azimuths,
        indexed.geometry,
        np.bincount(bands, spots.weights * indexed.membership, BANDS).astype(float),
    )
