"""Puts an Analysis in a grower's words, for the terminal and for the head of a report."""

import math

import numpy as np

from rheedd.angles import DEG_S_PER_RPM, wrap
from rheedd.directions import Directions, told_apart
from rheedd.frames.clip import Times
from rheedd.results import Analysis, Fit, Segment, SurfaceState
from rheedd.text import printable

MAX_LISTED = 4
HEADLINES = {"locked": "locked", "ambiguous": "ambiguous", "no_lock": "no lock", "error": "error"}


def passes_s(analysis: Analysis, azimuth_deg: float) -> list[float]:
    """The moments at which the turning wafer passes that azimuth."""
    times_s: list[float] = []
    for segment in analysis.segments:
        if segment.azimuth_deg is None or not segment.rate_deg_s or segment.period_deg < analysis.period_deg:
            continue
        repeat_s = analysis.period_deg / abs(segment.rate_deg_s)
        first_s = segment.time_s + (azimuth_deg - segment.azimuth_deg) / segment.rate_deg_s % repeat_s
        times_s += [
            first_s + n * repeat_s for n in range(math.floor((segment.end_s - first_s) / repeat_s) + 1)
        ]
    return times_s


def azimuths_at(analysis: Analysis, times_s: Times) -> Times:
    """The unfolded azimuths on the fitted lines, or NaN at times outside them."""
    azimuths_deg = np.full(len(times_s), np.nan)
    for segment in analysis.segments:
        if segment.azimuth_deg is not None and segment.period_deg >= analysis.period_deg:
            inside = (times_s >= segment.time_s) & (times_s <= segment.end_s)
            turned_deg = (segment.rate_deg_s or 0.0) * (times_s[inside] - segment.time_s)
            azimuths_deg[inside] = segment.azimuth_deg + turned_deg
    return azimuths_deg


def headline(analysis: Analysis) -> str:
    return f"{printable(analysis.video)}: {HEADLINES[analysis.status]}"


def facts(analysis: Analysis, directions: Directions) -> list[tuple[str, str]]:
    """The rows of the summary, each a heading and its text."""
    rows = [("Why", analysis.reason)] if analysis.reason else []
    rows += [("Warning", warning) for warning in analysis.warnings]
    if analysis.azimuth_deg is not None:
        directions = told_apart(directions, analysis.period_deg)
        place = _nearest(analysis.azimuth_deg, analysis.period_deg, directions)
        rows.append(("Azimuth", f"{_azimuth(analysis)} at {analysis.time_s:.2f} s, {place}"))
        rows.append(("Rotation", _rotation(analysis)))
        passes = {name: passes_s(analysis, azimuth_deg) for name, azimuth_deg in directions.items()}
        rows += [(f"On {name}", _moments(times_s)) for name, times_s in passes.items() if times_s]
    if analysis.guess_deg is not None:
        place = _nearest(analysis.guess_deg, analysis.period_deg, told_apart(directions, analysis.period_deg))
        guess_deg = round(analysis.guess_deg) % analysis.period_deg
        rows.append(
            (
                "Guess",
                f"about {guess_deg:g}°, {place}; from one picture, and no lock",
            )
        )
    if analysis.azimuth_deg is None and analysis.mirror_times_s:
        rows.append(("Mirrors", _moments(analysis.mirror_times_s)))
    if len(analysis.segments) > 1:
        rows += [("Stretch", _stretch(segment)) for segment in analysis.segments]
    if analysis.lattice:
        mounting = f"; mounting {analysis.mounting}" if analysis.mounting else ""
        rows.append(("Lattice", f"{analysis.lattice}{mounting}"))
    rows += surface_facts(analysis)
    if analysis.framing:
        from rheedd.client import describe_framing  # JSON output need not wait for ZeroMQ to load

        rows.append(("Framing", describe_framing(analysis.framing.model_dump())))
    rows.append(("Frames", str(analysis.frames)))
    return [(printable(label), printable(text)) for label, text in rows]


def surface_facts(state: SurfaceState) -> list[tuple[str, str]]:
    def measured(name: str, unit: str, shown_unit: str) -> list[str]:
        value, bound = (getattr(state, f"{name}{part}_{unit}") for part in ("", "_uncertainty"))
        return [] if value is None else [f"{name.replace('_', ' ')} {value:.2f}{shown_unit} ± {bound:.2f}"]

    surface = [state.reconstruction] if state.reconstruction else []
    surface += measured("strain", "percent", "%") + measured("spacing", "px", " px")
    surface += measured("streak_width", "px", " px")
    tilts = [
        text + ("" if towards_deg is None else f" at {towards_deg:.0f}°")
        for name, towards_deg in (
            ("offcut", state.offcut_direction_deg),
            ("wobble", state.wobble_direction_deg),
        )
        for text in measured(name, "deg", "°")
    ]
    return [(label, "; ".join(parts)) for label, parts in (("Surface", surface), ("Tilt", tilts)) if parts]


def as_text(analysis: Analysis, directions: Directions) -> str:
    rows = facts(analysis, directions)
    width = max(len(label) for label, _ in rows)
    return "\n".join([headline(analysis), *(f"  {label:<{width}}  {text}" for label, text in rows)])


def _azimuth(fit: Fit) -> str:
    modulo = f" modulo {fit.period_deg:g}°" if fit.status == "ambiguous" else ""
    return f"{fit.azimuth_deg:.2f}° ± {fit.uncertainty_deg:.2f}°{modulo}"


def _nearest(azimuth_deg: float, period_deg: float, directions: Directions) -> str:
    apart_deg = {name: wrap(azimuth_deg - own_deg, period_deg) for name, own_deg in directions.items()}
    name = min(apart_deg, key=lambda name: abs(apart_deg[name]))
    return f"which is {apart_deg[name]:+.2f}° from {name}"


def _rotation(fit: Fit) -> str:
    if not fit.rate_deg_s:
        return "at rest"
    return f"{fit.rate_deg_s / DEG_S_PER_RPM:+.4f} rpm ({fit.rate_deg_s:+.3f}°/s)"


def _stretch(segment: Segment) -> str:
    span = f"{segment.time_s:.1f} to {segment.end_s:.1f} s"
    if segment.azimuth_deg is None:
        return f"{span}: no lock"
    return f"{span}: {_azimuth(segment)}, {_rotation(segment)}"


def _moments(times_s: list[float]) -> str:
    more = f", and {len(times_s) - MAX_LISTED} more" if len(times_s) > MAX_LISTED else ""
    return "at " + ", ".join(f"{time_s:.2f} s" for time_s in times_s[:MAX_LISTED]) + more
