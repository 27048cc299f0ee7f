"""Frames of steady rotation become a wafer map, which joins the stored one if it shows the same wafer."""

import hashlib
from dataclasses import replace

import numpy as np

from rheedd.angles import wrap
from rheedd.measure import mounting
from rheedd.measure.columns import Floats
from rheedd.measure.features import Features, unit_rows
from rheedd.measure.shadows import SHADOW_SIGMA_DEG, dimming, usual_brightness
from rheedd.measure.wafer_map import FITS, Views, WaferMap
from rheedd.surfaces import SYMMETRIES_DEG
from rheedd.track.evidence import Evidence
from rheedd.track.moves import Moves
from rheedd.track.naming import AxisName, Run, name_from_matches
from rheedd.track.trajectory import MAX_BRIDGE_DEG, MAX_EDGE_DEG, Trajectory

MAX_VIEW_SIGMA_DEG = 0.5  # a frame that is placed less closely stays out of the map
VIEW_REACH_DEG = 5.0  # so does one this far beyond the first or last flare, where the speed may have changed
# The first and last flares may lie on the end of a ramp, which bends too little to show.
RAMP_S, END_SIGMA_DEG = 0.3, 0.7
DRIFT_DEG = 50.0  # the glow drifts with time, so it is levelled over this much, which is wider than a shadow
CLOSING_DEG, MIN_CLOSING_FRAMES = 2.0, 6  # so many frames must fit better a turn on than this far from it
MIN_VIEWS, MAX_VIEWS = 30, 1500  # fewer frames recognise nothing, and more only cost time


def own_map(features: Features, main: Run, evidence: Evidence, moves: Moves | None) -> WaferMap | None:
    """Builds a map from one run's frames. With `moves`, the frames have been re-timed by those."""
    run = main.trajectory[main.trajectory.turning]
    run = run[(run.sigmas_deg < MAX_VIEW_SIGMA_DEG) & evidence.near_flares(run.times_s, VIEW_REACH_DEG)]
    if len(run) < MIN_VIEWS:
        return None
    measured_s = run.times_s[run.beyond_s == run.beyond_s.min()]
    if moves or (np.ptp(run.azimuths_deg) < 360 and _closes(run.extended(features.times_s), features)):
        run = run.extended(features.times_s)
    run = run[-MAX_VIEWS:] if np.ptp(run.azimuths_deg[-MAX_VIEWS:]) > 360 else run
    rows = np.searchsorted(features.times_s, run.times_s)
    usual = usual_brightness(features[rows], DRIFT_DEG / float(np.median(np.abs(run.rates_deg_s))))
    shown_deg = run.azimuths_deg + run.rates_deg_s * (evidence.age.exposed_s(run.times_s) - run.times_s)
    sigmas_deg = np.hypot(run.sigmas_deg / 2, SHADOW_SIGMA_DEG * dimming(features)[rows] ** 2)
    if moves:
        sigmas_deg = np.hypot(sigmas_deg, moves.sigmas_deg(run.times_s))
    else:
        inside_s = np.minimum(run.times_s - measured_s[0], measured_s[-1] - run.times_s).clip(0)
        ramp_s = np.minimum(RAMP_S, MAX_EDGE_DEG / np.abs(run.rates_deg_s))
        sigmas_deg = np.hypot(sigmas_deg, END_SIGMA_DEG * np.exp(-inside_s / ramp_s))
    thumbnails = features.thumbnails[rows] / usual[:, None, None]
    views = Views(
        run.times_s, features.streaks[rows], thumbnails, shown_deg + main.name.shift_deg, sigmas_deg
    )
    return WaferMap(
        views.best(SHADOW_SIGMA_DEG / 2).binned(),
        evidence.lattice,
        SYMMETRIES_DEG[evidence.lattice] if evidence.lattice else evidence.modulus_deg,
        main.name.period_deg,
        bias_deg=float(np.hypot(evidence.bias_deg, np.median(run.sigmas_deg))),
        network_knows=len(evidence.outputs) > 0,
    )


def _closes(run: Trajectory, features: Features) -> bool:
    """Whether the first frames come again exactly a turn later, so that all in between are of one speed."""
    turned_deg = np.abs(run.azimuths_deg - run.azimuths_deg[0])
    first = np.flatnonzero((turned_deg > CLOSING_DEG) & (turned_deg < turned_deg[-1] - 360 - CLOSING_DEG))
    if len(first) < MIN_CLOSING_FRAMES or turned_deg[-1] > 360 + MAX_BRIDGE_DEG:
        return False

    def moving_streaks(later_deg: float) -> Floats:
        rows = np.rint(np.interp(turned_deg[first] + later_deg, turned_deg, np.arange(len(run))))
        streaks = features.streaks[rows.astype(np.intp)].astype(np.float32)
        return unit_rows((streaks - streaks.mean(axis=0)).reshape(1, -1))

    early, on_time, late = (
        float(np.vdot(moving_streaks(0), moving_streaks(360 + by_deg)))
        for by_deg in (-CLOSING_DEG, 0, CLOSING_DEG)
    )
    return on_time > max(early, late, FITS)


def joined(
    own: WaferMap, main: Run, stored: WaferMap | None, *, continuous: bool
) -> tuple[WaferMap, AxisName]:
    """Merges a new map into the stored one, if both show one wafer. Returns the map and the run's zero on it.

    A `continuous` run began on the stored map.
    """
    comparison = mounting.compare(own, stored) if stored else mounting.Comparison("other")
    if stored and continuous and comparison.verdict != "same" and mounting.may_be_unmoved(own, stored):
        comparison = mounting.Comparison("unknown")
    if comparison.verdict in ("same", "slipped"):
        shift_deg: float | None = comparison.shift_deg
    else:
        shift_deg = 0.0 if continuous else _shift_by_matches(own, stored)
    if stored is None or shift_deg is None:
        return replace(own, mounting=_new_id(own)), main.name._replace(on_map=own.whole)

    same_zero = wrap(shift_deg, stored.period_deg) == 0
    if same_zero and own.period_deg > stored.period_deg:
        # The streaks name the axes for the first time. They then say which part of the turn is zero.
        stored, shift_deg = replace(stored.turned(-shift_deg), period_deg=own.period_deg), 0.0
    own = own.turned(shift_deg)
    slipped = comparison.verdict == "slipped" or (comparison.verdict == "other" and own.whole)
    refreshed = replace(
        own if slipped else stored.refreshed(own),
        period_deg=stored.period_deg,
        network_knows=own.network_knows and wrap(shift_deg, own.symmetry_deg) == 0,
        named_by_streaks=same_zero and own.period_deg >= stored.period_deg and not continuous,
        renamed_deg=stored.renamed_deg,
        namings=stored.namings,
        mounting=_new_id(own) if slipped else stored.mounting,
    )
    return refreshed, AxisName(main.name.shift_deg + shift_deg, stored.period_deg, on_map=True)


def _shift_by_matches(own: WaferMap, stored: WaferMap | None) -> float | None:
    """Part of a turn has no signature of its mounting, but its streaks may still be recognised."""
    if own.whole or stored is None or stored.lattice != own.lattice:
        return None
    some = own.views[:: 1 + len(own.views) // 100]
    # Matches come back in order of time, so rising times keep them in the order of these frames.
    matches = stored.match(replace(some, times_s=np.arange(float(len(some)))))
    name = name_from_matches(some.azimuths_deg, matches, stored) if matches.recognised() else None
    seen = name and name.on_map and mounting.same_shadows(own.turned(name.shift_deg), stored)
    return name.shift_deg if name and seen else None


def _new_id(wafer_map: WaferMap) -> str | None:
    if not mounting.has_signature(wafer_map):
        return None
    return hashlib.sha256(wafer_map.views.thumbnails.tobytes()).hexdigest()[:8]
