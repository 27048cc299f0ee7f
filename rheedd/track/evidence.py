"""What the network and the streaks each say about some frames, and whether they agree."""

from dataclasses import dataclass, replace

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.axis_network import CONFIRMING_LOG_ODDS
from rheedd.measure.columns import Doubles, Mask
from rheedd.measure.features import Features
from rheedd.measure.frame_age import FrameAge, fitted_age, unknown_age
from rheedd.measure.lattice.flares import MAD_TO_SIGMA, NEIGHBOURS, Flares
from rheedd.measure.lattice.stretches import HALVINGS, Stretch, steady_stretches
from rheedd.measure.model import ModelInfo
from rheedd.measure.network import NetworkOutputs
from rheedd.measure.shadows import shadowed
from rheedd.surfaces import SYMMETRIES_DEG, Lattice
from rheedd.track.filter import Filter, StartLine
from rheedd.track.motion import Measurements, Source
from rheedd.track.naming import AGREES_DEG, AxisName, name_without_half_orders, network_shift_deg
from rheedd.track.trajectory import Trajectory

MIN_SURE_SHARE = 0.4  # of the outputs; on a surface that the network does not know, fewer are sure
MIN_AGREEING_SHARE = 0.7  # in a stretch, for the network to know the surface
MIN_OUTPUTS = 6  # fewer can lie on a line by chance
SHADOW_SIGMAS = 2.5  # in a shadow the network errs this many times more than it thinks
MIN_UNCONFIRMED_DEG = 60.0  # with no streaks to name an axis, another lattice can look like its own for less
OUTPUTS_BESIDE_FLARES = 3  # one in this many is used, which saves time
FLARE_DRIFT_SHARE = 1.2  # of their bias: offcut and a codec shift the flares by more in some parts of a turn
MAX_FLARE_DRIFT_DEG = 0.09  # a larger bias is a codec's lag, which stays the same
WHOLE_SHARE = 0.8  # of the time: a stretch this long shows the grabber's timing for all frames


@dataclass(frozen=True)
class Evidence:
    """All azimuths in it count from one zero, modulo `modulus_deg`."""

    info: ModelInfo
    outputs: NetworkOutputs  # those that count: none, unless the network knows the surface
    stretches: list[Stretch]
    lattice: Lattice | None
    modulus_deg: float
    age: FrameAge
    network_doubt: float = 1.0  # how many times more the network scatters here than it thinks
    conflict: bool = False  # both answer, and they disagree

    @property
    def flares(self) -> Flares:
        return Flares.joined([Flares(*np.empty((4, 0))), *(stretch.flares for stretch in self.stretches)])

    @property
    def bias_deg(self) -> float:
        """The standard deviation of the error that all flares share; the estimator carries the network's."""
        return float(np.median(self.flares.biases_deg)) if self.stretches else 0.0

    def estimate(self, times_s: Doubles, more: Measurements | None = None) -> tuple[Filter, Trajectory]:
        flares = self.flares
        # Beside flares, the network adds little but its own bias, which a few outputs show.
        spare = np.arange(len(self.outputs)) % OUTPUTS_BESIDE_FLARES > 0
        spare &= np.any([np.zeros(len(spare)), *(self._amid(own.flares) for own in self.stretches)], axis=0)
        parts = [
            network_measurements(self.outputs[~spare], self.info),
            Measurements.of(
                Source.FLARE, flares.times_s, flares.azimuths_deg, self.modulus_deg, flares.sigmas_deg
            ),
        ]
        measurements = Measurements.joined(parts if more is None else [*parts, more])
        first = self.stretches[0] if len(flares) and flares.times_s[0] == measurements.times_s[0] else None
        return smooth(
            measurements,
            times_s,
            self.info,
            self.age,
            _start_line(first) if first else None,
            min(self.bias_deg * FLARE_DRIFT_SHARE, MAX_FLARE_DRIFT_DEG),
        )

    def near_flares(self, times_s: Doubles, reach_deg: float) -> Mask:
        """Which times are within that much rotation of a lattice fit; all of them if there is none."""
        near = np.full(len(times_s), not self.stretches)
        for fit, flares in self.stretches:
            reach_s = reach_deg / abs(fit.line[0])
            near |= (times_s > flares.times_s[0] - reach_s) & (times_s < flares.times_s[-1] + reach_s)
        return near

    def _amid(self, flares: Flares) -> Mask:
        following = np.searchsorted(flares.times_s, self.outputs.times_s)
        return (following > 2) & (following < len(flares) - 2)

    def name_by_streaks(self, run: Trajectory) -> AxisName | None:
        """Zero as the present reconstruction names it. None if nothing shows that this run is a crystal's."""
        sure = self.outputs.between(*run.times_s[[0, -1]])
        period_deg = self.info.period_deg
        shifts_deg = {network_shift_deg(run.at(sure.times_s), sure, period_deg)} - {None}
        own = [
            stretch for stretch in self.stretches if np.isfinite(run.at(stretch.flares.times_s)).mean() > 0.5
        ]
        for fit, flares in own:
            if fit.period_deg == period_deg > self.modulus_deg and self.info.bundled:
                apart_deg = np.nanmedian(
                    np.abs(wrap(flares.azimuths_deg - run.at(flares.times_s), period_deg))
                )
                shifts_deg.add(0.0 if apart_deg < period_deg / 4 else period_deg / 2)
        if len(shifts_deg) == 1:
            return AxisName(shifts_deg.pop() or 0.0, period_deg)
        if not own and np.ptp(run.azimuths_deg) < MIN_UNCONFIRMED_DEG:
            return None
        if len(self.outputs):
            return name_without_half_orders(self.info, confirmed=any(fit.certain for fit, _ in own))
        return AxisName(0.0, self.modulus_deg)


def _start_line(stretch: Stretch) -> StartLine:
    line, first = stretch.fit.line, stretch.flares[:NEIGHBOURS]
    misses_deg = first.azimuths_deg - np.polyval(line, first.times_s)
    return StartLine(float(line[0]), float(line[1]), float(np.median(misses_deg)))


def network_measurements(sure: NetworkOutputs, info: ModelInfo) -> Measurements:
    return Measurements.of(
        Source.NETWORK, sure.times_s, sure.azimuths_deg, info.period_deg / 2, sure.sigmas_deg
    )


def smooth(
    measurements: Measurements,
    times_s: Doubles,
    info: ModelInfo,
    age: FrameAge,
    line: StartLine | None = None,
    flare_drift_deg: float = 0.0,
) -> tuple[Filter, Trajectory]:
    estimator = Filter(
        info.calibration.bias_deg / 2,
        age,
        line=line,
        flare_drift_deg=flare_drift_deg,
        smoothing=True,
        at_rest=len(times_s) == 1,
    )
    estimator.add(replace(measurements, times_s=age.exposed_s(measurements.times_s)))
    path = estimator.smoothed()
    # The path's rows are moments of exposure. A frame's own time is within a frame of that.
    lag_s = measurements.times_s - path.times_s
    path = replace(
        path, times_s=measurements.times_s, azimuths_deg=path.azimuths_deg + path.rates_deg_s * lag_s
    )
    return estimator, Trajectory.along(path, times_s)


def gather(
    features: Features, outputs: NetworkOutputs, info: ModelInfo, halvings: int = HALVINGS
) -> Evidence:
    dim = shadowed(features)
    repeats_s = features.times_s[features.repeats() & ~dim]
    age = unknown_age(features.times_s, repeats_s)
    doubt = np.where(np.interp(outputs.times_s, features.times_s, dim) > 0, SHADOW_SIGMAS, 1)
    outputs = replace(outputs, sigmas_deg=outputs.sigmas_deg * doubt)
    sure, known = _network_alone(outputs, features.times_s, info, age)
    scatter = _scatter(sure, known, info, age)
    sure = replace(sure, sigmas_deg=sure.sigmas_deg * scatter)

    def likely_rate(time_s: float) -> float:
        return next(
            (
                float(np.median(own.rates_deg_s))
                for own in known
                if own.times_s[0] <= time_s <= own.times_s[-1]
            ),
            0,
        )

    stretches = steady_stretches(features, likely_rate, halvings)
    longest = max(stretches, key=lambda stretch: np.ptp(stretch.flares.azimuths_deg), default=None)
    lattice = longest.fit.geometry.lattice if longest else "square" if known and info.bundled else None
    stretches = [stretch for stretch in stretches if stretch.fit.geometry.lattice == lattice]
    if longest and longest.flares.span_s > WHOLE_SHARE * np.ptp(np.append(repeats_s, longest.flares.times_s)):
        flares = longest.flares
        age = fitted_age(features.times_s, repeats_s, flares.times_s, flares.azimuths_deg, flares.sigmas_deg)

    if known:
        # Where the network saw nothing, only streaks that are sure of their zero can join it.
        seen = [own for own in stretches if len(_apart_deg(own, known)) or (info.bundled and own.fit.certain)]
        aligned = [_on_network_scale(stretch, known, info) for stretch in seen]
        agreeing = [stretch for stretch in aligned if stretch]
        return Evidence(
            info, sure, agreeing, lattice, info.period_deg / 2, age, scatter, len(agreeing) < len(aligned)
        )
    if not (longest and lattice and info.bundled):
        return Evidence(info, sure, [], lattice, info.period_deg / 2, age)
    doubted = not longest.fit.certain
    modulus_deg = SYMMETRIES_DEG[lattice] / (2 if doubted else 1)
    return Evidence(
        info, sure, [own for own in stretches if own.fit.certain or doubted], lattice, modulus_deg, age
    )


def _network_alone(
    outputs: NetworkOutputs, times_s: Doubles, info: ModelInfo, age: FrameAge
) -> tuple[NetworkOutputs, list[Trajectory]]:
    """The outputs that count, and the stretches of rotation in which nearly all of them agree."""
    sure = outputs.sure()
    if len(sure) < max(MIN_SURE_SHARE * len(outputs), MIN_OUTPUTS):
        return sure[:0], []
    trajectory = smooth(network_measurements(sure, info), times_s, info, age)[1]
    known, understood = [], 0
    for stretch in trajectory.steady():
        own, count = (each.between(*stretch.times_s[[0, -1]]) for each in (sure, outputs))
        apart_deg = np.abs(wrap(own.azimuths_deg - stretch.at(own.times_s), info.period_deg / 2))
        jitter_deg = abs(stretch.rates_deg_s[0]) * age.frame_s
        agreeing = np.count_nonzero(apart_deg < AGREES_DEG + 2 * own.sigmas_deg + jitter_deg)
        if agreeing >= max(MIN_AGREEING_SHARE * len(count), MIN_OUTPUTS):
            known += [stretch] * bool(stretch.turning[0])
            understood += int(agreeing)
    # A few seconds that happen to fit prove nothing.
    return (sure, known) if known and understood >= MIN_SURE_SHARE * len(outputs) else (sure[:0], [])


def _scatter(sure: NetworkOutputs, known: list[Trajectory], info: ModelInfo, age: FrameAge) -> float:
    ratios = []
    for stretch in known:
        own = sure.between(*stretch.times_s[[0, -1]])
        apart_deg = wrap(own.azimuths_deg - stretch.at(own.times_s), info.period_deg / 2)
        ratios += list(np.abs(apart_deg) / np.hypot(own.sigmas_deg, stretch.rates_deg_s[0] * age.sigma_s))
    return max(MAD_TO_SIGMA * float(np.median(ratios)), 1) if ratios else 1


def _apart_deg(stretch: Stretch, known: list[Trajectory]) -> Doubles:
    apart_deg = np.concatenate(
        [own.at(stretch.flares.times_s) - stretch.flares.azimuths_deg for own in known]
    )
    return np.asarray(apart_deg[np.isfinite(apart_deg)])


def _on_network_scale(stretch: Stretch, known: list[Trajectory], info: ModelInfo) -> Stretch | None:
    """Shifts the flares to the network's zero; None if no shift fits.

    A lab's own model may count from any mirror plane.
    """
    fit, flares = stretch
    apart_deg = _apart_deg(stretch, known)
    if info.bundled and fit.geometry.lattice != "square":
        return None
    if not len(apart_deg):
        return stretch
    step_deg = SYMMETRIES_DEG[fit.geometry.lattice] / (1 if info.bundled and fit.certain else 2)
    shifts_deg = np.arange(0, info.period_deg / 2, step_deg)
    misses_deg = np.median(np.abs(wrap(apart_deg - shifts_deg[:, None], info.period_deg / 2)), axis=1)
    if misses_deg.min() > 2 * AGREES_DEG:
        return None
    shift_deg = float(shifts_deg[misses_deg.argmin()])
    # Where the streaks leave the axes in doubt, the two networks settle them if they agree.
    if (-fit.axes_log_odds if shift_deg else fit.axes_log_odds) > CONFIRMING_LOG_ODDS:
        fit = replace(fit, certain=True)
    return Stretch(fit, replace(flares, azimuths_deg=flares.azimuths_deg + shift_deg))
