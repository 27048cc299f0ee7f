"""`--method paper` takes its angles from the paper's postprocessor, and the default estimator checks them.

The paper's method has no bound and never refuses, even in noise or at a wrong speed. So its bound here is the
default estimator's bound plus the distance between the two answers. Real stages turn a few percent off their
nominal speed. If the given speed fails and the measured one is near it, the measured one is used.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rheedd.angles import DEG_S_PER_RPM, fold, wrap
from rheedd.frames.clip import Clip, Pictures, Times
from rheedd.measure.model import F, Model, Probabilities
from rheedd.measure.wafer_map import WaferMap
from rheedd.paper.postprocess import Angles, postprocess, well_exposed
from rheedd.results import MAX_LOCKED_BOUND_DEG, Analysis, Fit, Segment
from rheedd.track.recording import Details, Track, analyze_clip

MAX_SPEED_ERROR = 0.05  # further off, the given speed is a mistake rather than a nominal value

TOO_FEW = (
    "too few frames pass the paper's exposure filter and agree on a line; the default method needs fewer"
)


class PrecomputedModel(Model):
    """A model whose answers for one clip have been worked out already."""

    def __init__(self, model: Model, probabilities: Probabilities) -> None:
        self.path, self.info, self._known = model.path, model.info, probabilities

    def probabilities(self, pictures: Pictures, at: NDArray[np.intp] | None = None) -> Probabilities:
        return self._known if at is None else self._known[at]


def analyze_clip_paper(
    clip: Clip,
    model: Model,
    video: str,
    rpm: float,
    surface: str | None = None,
    wafer_map: WaferMap | None = None,
) -> tuple[Analysis, Details]:
    """Each steady stretch is postprocessed by itself. The sign of `rpm` does not matter."""
    probabilities = model.probabilities(clip.pictures)
    default, details = analyze_clip(clip, PrecomputedModel(model, probabilities), video, surface, wafer_map)
    exposed = np.array([well_exposed(picture) for picture in clip.pictures], bool)
    period_deg = model.info.period_deg
    times_s, predicted_deg = clip.times_s[exposed], model.info.azimuths_deg(probabilities[exposed])
    segments, warnings = [], []
    for own in default.segments:
        segment = _segment(own, times_s, predicted_deg, rpm, period_deg)
        if segment.status == "no_lock" and (seen_rpm := measured_near(own, rpm)):
            segment = _segment(own, times_s, predicted_deg, seen_rpm, period_deg)
            if segment.status != "no_lock":
                warnings.append(
                    f"from {own.time_s:.1f} s, the paper's postprocessor ran at the measured "
                    f"{seen_rpm:.4f} rpm, because the given {abs(rpm):g} rpm does not fit"
                )
        segments.append(segment)
    update: dict[str, object] = {"segments": segments, "warnings": warnings}
    for segment in segments:
        if segment.time_s == default.time_s and default.azimuth_deg is not None:
            update |= segment.model_dump(include=set(Fit.model_fields))
    return default.model_copy(update=update), replace(details, track=_track(details.track, segments))


def _track(default: Track, segments: list[Segment]) -> Track:
    """The azimuth of each frame on the paper's lines."""
    track = Track(default.times_s, *np.full((3, len(default)), np.nan))
    for own in segments:
        if own.azimuth_deg is not None and own.rate_deg_s is not None:
            inside = (track.times_s >= own.time_s) & (track.times_s <= own.end_s)
            turned_deg = own.rate_deg_s * (track.times_s[inside] - own.time_s)
            track.azimuths_deg[inside] = (own.azimuth_deg + turned_deg) % own.period_deg
            track.uncertainties_deg[inside], track.periods_deg[inside] = own.uncertainty_deg, own.period_deg
    return track


def _segment(
    default: Segment, times_s: Times, predicted_deg: Angles, rpm: float, period_deg: float
) -> Segment:
    if not default.rate_deg_s:  # no lock, or at rest, where the method does not apply
        return default
    inside = (times_s >= default.time_s) & (times_s <= default.end_s)
    speed_deg_s = abs(rpm) * DEG_S_PER_RPM
    windows = postprocess(predicted_deg[inside], (times_s[inside] - default.time_s) * speed_deg_s, period_deg)
    if windows.intercept_deg is None:
        return refused(default, TOO_FEW)
    return judged(default, windows.intercept_deg, windows.sign * speed_deg_s, default.end_s - default.time_s)


def measured_near(default: Fit, rpm: float) -> float | None:
    """The measured speed in rpm, unsigned, if `rpm` could be its nominal value."""
    seen_rpm = abs(default.rate_deg_s or 0.0) / DEG_S_PER_RPM
    return seen_rpm if abs(seen_rpm / abs(rpm) - 1) <= MAX_SPEED_ERROR else None


def judged(default: F, azimuth_deg: float, rate_deg_s: float, span_s: float = 0.0) -> F:
    """`default` with the paper's azimuth and rate, or a refusal if the two drift apart within `span_s`."""
    assert default.azimuth_deg is not None and default.rate_deg_s is not None
    apart_deg = wrap(azimuth_deg - default.azimuth_deg, default.period_deg)
    drift_deg_s = rate_deg_s - default.rate_deg_s
    own_bound_deg = default.uncertainty_deg or 0.0
    if own_bound_deg + max(abs(apart_deg), abs(apart_deg + drift_deg_s * span_s)) > MAX_LOCKED_BOUND_DEG:
        given_rpm, seen_rpm = (abs(rate) / DEG_S_PER_RPM for rate in (rate_deg_s, default.rate_deg_s))
        return refused(
            default,
            f"the paper's line at {given_rpm:g} rpm may be more than {MAX_LOCKED_BOUND_DEG:g}° off; "
            f"the wafer turns at {seen_rpm:.4f} rpm: give that speed, or use the default method",
        )
    return default.model_copy(
        update={
            "map_deg": None,
            "azimuth_deg": fold(azimuth_deg, default.period_deg),
            "rate_deg_s": rate_deg_s,
            "uncertainty_deg": own_bound_deg + abs(apart_deg),
            "rate_uncertainty_deg_s": (default.rate_uncertainty_deg_s or 0.0) + abs(drift_deg_s),
        }
    )


def refused(default: F, reason: str) -> F:
    return default.model_copy(update=Fit(reason=reason, period_deg=default.period_deg).model_dump())
