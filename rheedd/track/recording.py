"""A whole recording becomes an Analysis, a row for each frame, and a wafer map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rheedd.frames.clip import Clip
from rheedd.measure.columns import Columns, Doubles
from rheedd.measure.features import Features
from rheedd.measure.guess import guess_last
from rheedd.measure.lattice.spots import Sweep
from rheedd.measure.mirror_times import mirror_times_s
from rheedd.measure.model import Model
from rheedd.measure.network import NetworkOutputs
from rheedd.measure.shadows import shadows_s
from rheedd.measure.wafer_map import WaferMap
from rheedd.results import MAX_LOCKED_BOUND_DEG, Analysis, Cause, Fit, Segment
from rheedd.surfaces import SYMMETRIES_DEG
from rheedd.track.diagnosis import diagnose
from rheedd.track.naming import Run
from rheedd.track.solve import Solution, solve
from rheedd.track.trajectory import MAX_BRIDGE_DEG, Line
from rheedd.track.verdict import SIGMAS_95, LockRules

# The network sees a frame every few degrees: closer ones repeat each other's errors.
STEPS_AN_OUTPUT = 2.5
NETWORK_FRAMES = 120  # and at least so many, to average out its errors
MAX_OUTPUT_GAP_S = 0.6  # so that even a short rest is seen
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Predictions:
    """The network's own answer for the frames that it was shown."""

    times_s: Doubles
    azimuths_deg: Doubles
    confidence: Doubles


@dataclass(frozen=True)
class Track(Columns):
    """For every frame of a recording; NaN where it has no angle."""

    azimuths_deg: Doubles  # from 0 up to the period
    uncertainties_deg: Doubles
    periods_deg: Doubles


@dataclass(frozen=True)
class Details:
    """What an Analysis rests on."""

    predictions: Predictions
    track: Track
    solution: Solution | None  # None if no frame could be used
    features: Features | None  # so are these
    wafer_map: WaferMap | None  # to be handed in with the chamber's next recording


def analyze_clip(
    clip: Clip,
    model: Model,
    video: str,
    surface: str | None = None,
    wafer_map: WaferMap | None = None,
    *,
    use_network: bool = True,
) -> tuple[Analysis, Details]:
    rules, info = LockRules(model.info, surface), model.info
    features = Features.of(clip.times_s, clip.pictures)
    chosen = _chosen(features)
    probabilities = model.probabilities(clip.pictures, chosen)
    outputs = NetworkOutputs.of(clip.times_s[chosen], probabilities, info)
    predictions = Predictions(outputs.times_s, info.azimuths_deg(probabilities), outputs.confidence)
    track = Track(clip.frame_times_s, *np.full((3, len(clip.frame_times_s)), np.nan))
    facts: dict[str, Any] = {"video": video, "frames": len(clip.frame_times_s), "duration_s": track.span_s}
    if not len(features):
        return Analysis(**dict(rules.refusal("dark")), **facts), Details(
            predictions, track, None, None, wafer_map
        )

    solution = solve(features, outputs if use_network else outputs[:0], info, wafer_map)
    ends_s = features.times_s[[0, -1]]
    segments: list[Segment] = []
    for run in solution.runs:
        if own := _segments(run, solution, rules, ends_s):
            segments += own
            # Frames outside the first and last segment may have fitted by chance, so they get no angle.
            inside = run.trajectory.between(own[0].time_s, own[-1].end_s)
            _fill(track, Run(inside, run.name), solution, rules)
    # The longest stretch of rotation; failing that, the longest of any kind.
    main = max(segments, key=lambda own: (bool(own.rate_deg_s), own.end_s - own.time_s), default=None)
    fit: Fit = main or rules.refusal(_cause(features, solution), solution.lattice)
    answered = fit.azimuth_deg is not None
    analysis = Analysis(
        **{name: getattr(fit, name) for name in Fit.model_fields},
        **facts,
        time_s=main.time_s if main and answered else None,
        segments=segments,
        mirror_times_s=_mirror_times_s(features, solution),
        shadows_s=shadows_s(features),
        guess_deg=None
        if answered or fit.cause in ("other_surface", "disagreement")
        else guess_last(clip.pictures, model),
    )
    kept = wafer_map if fit.cause == "other_surface" else solution.wafer_map
    return analysis, Details(predictions, track, solution, features, kept)


def _chosen(features: Features) -> np.ndarray:
    """The frames that go through the network: spread all over, with the first and the last."""
    count = len(features)
    if count > NETWORK_FRAMES:
        wanted = max(
            NETWORK_FRAMES, Sweep.steps(features) / STEPS_AN_OUTPUT, features.span_s / MAX_OUTPUT_GAP_S
        )
        count = min(round(wanted), count)
    places, step = np.linspace(0, len(features) - 1, count, retstep=True)
    # At equal steps, a wafer that turns by half a period more in each would look the same.
    places[1:-1] += step * (np.arange(1, count - 1) * GOLDEN % 1 - 0.5) * 0.6
    return np.unique(places.round().astype(np.intp))


def _cause(features: Features, solution: Solution) -> Cause:
    if solution.evidence.conflict:
        return "disagreement"
    return "too_little_rotation" if len(solution.evidence.outputs) else diagnose(features)


def _segments(run: Run, solution: Solution, rules: LockRules, ends_s: Doubles) -> list[Segment]:
    segments = []
    for whole in run.trajectory.steady():
        if not len(stretch := whole.clear_of_changes(*ends_s)):
            continue
        line = Line.through(stretch)
        start_deg = float(stretch.azimuths_deg[0] if line.rate_deg_s else np.median(stretch.azimuths_deg))
        fit = rules.verdict(
            solution.estimate(run.name, start_deg, line.sigma_deg, line.rate_deg_s, line.rate_sigma_deg_s)
        )
        if (
            fit.cause == "imprecise"
            and abs(line.rate_deg_s) * solution.evidence.age.frame_s > MAX_LOCKED_BOUND_DEG
        ):
            fit = rules.refusal("too_few_frames", fit.lattice)
        start_s, end_s = stretch.times_s[[0, -1]].tolist()
        segments.append(Segment(**dict(fit), time_s=start_s, end_s=end_s, ripple_deg=line.ripple_deg))
    return segments


def _fill(track: Track, run: Run, solution: Solution, rules: LockRules) -> None:
    """Frames that were thinned out, or too dark to be used, lie between their neighbours."""
    at_zero = rules.verdict(solution.estimate(run.name, 0, 0, 0, 0))
    if at_zero.azimuth_deg is None:
        return
    own = run.trajectory
    sigmas_deg = np.interp(track.times_s, own.times_s, own.sigmas_deg, left=np.inf, right=np.inf)
    bounds_deg = SIGMAS_95 * np.hypot(sigmas_deg, solution.bias_deg)
    after = np.searchsorted(own.times_s, track.times_s).clip(max=len(own) - 1)
    steady = own.stretch_numbers[after] == own.stretch_numbers[after - 1]
    short = np.abs(own.azimuths_deg[after] - own.azimuths_deg[after - 1]) < MAX_BRIDGE_DEG
    placed = (bounds_deg <= MAX_LOCKED_BOUND_DEG) & ((steady & short) | (own.times_s[after] == track.times_s))
    track.azimuths_deg[placed] = (own.at(track.times_s[placed]) + at_zero.azimuth_deg) % at_zero.period_deg
    track.uncertainties_deg[placed], track.periods_deg[placed] = bounds_deg[placed], at_zero.period_deg


def _mirror_times_s(features: Features, solution: Solution) -> list[float]:
    """When a mirror plane passes the beam: those of the closest streaks first."""
    stretches = [
        stretch for run in solution.runs for stretch in run.trajectory.steady() if stretch.turning[0]
    ]
    if not stretches or solution.lattice is None:
        return mirror_times_s(features)
    step_deg = SYMMETRIES_DEG[solution.lattice] / 2
    found: list[tuple[float, float]] = []
    for stretch in stretches:
        order = np.argsort(stretch.azimuths_deg)
        low, high = stretch.azimuths_deg[order[[0, -1]]] / step_deg
        planes = np.arange(np.ceil(low), high)
        found += zip(
            planes % 2,
            np.interp(planes * step_deg, stretch.azimuths_deg[order], stretch.times_s[order]),
            strict=True,
        )
    return [float(time_s) for _, time_s in sorted(found)]
