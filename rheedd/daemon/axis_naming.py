"""`rheedd name`: a grower says where the wafer rests, and the stored wafer map takes its zero from that."""

from dataclasses import replace

from rheedd.angles import fold, wrap
from rheedd.config import Config
from rheedd.daemon.store.wafer_maps import StoredReferences
from rheedd.errors import InputError
from rheedd.messages import Json
from rheedd.results import Fit
from rheedd.surfaces import PERIODS_DEG

FLAT_DEG = 20.0  # how well a grower can tell a direction from the wafer's flat


def name_axes(seen: Fit, azimuth_deg: float, config: Config, model_bytes: bytes) -> Json:
    """`seen` is the live picture, or else the latest recording. If it raises InputError, nothing changed."""
    if model_bytes:
        raise InputError("a lab's own model keeps its own zero; name its axes with `directions`")
    references = StoredReferences(config, model_bytes)
    reference = references.newest()
    wafer_map = reference and reference.wafer_map
    if seen.azimuth_deg is None:
        raise InputError(f"no picture shows where the wafer is: {seen.reason or 'none has come yet'}")
    if seen.rate_deg_s:
        raise InputError(
            "the wafer was last seen turning: stop it, and let the camera or a recording see it at rest"
        )
    if (
        not (reference and wafer_map and wafer_map.lattice)
        or seen.map_deg is None
        or seen.mounting != wafer_map.mounting
    ):
        raise InputError("this wafer has no map to hold the name yet: let it make one whole turn first")
    step_deg = min(wafer_map.period_deg, wafer_map.symmetry_deg)
    off_deg = wrap(seen.map_deg - azimuth_deg, step_deg)
    if abs(off_deg) > min(FLAT_DEG, step_deg - FLAT_DEG):
        raise InputError(
            f"the wafer rests {abs(off_deg):.0f}° from the nearest axis that could be meant: turn it closer"
        )
    period_deg = PERIODS_DEG[wafer_map.lattice]
    shift_deg = round(fold(azimuth_deg + off_deg - seen.map_deg + step_deg / 2, period_deg) - step_deg / 2)
    try:
        references.store(replace(reference, wafer_map=wafer_map.named(shift_deg, period_deg)))
    except OSError as error:
        raise InputError(f"the name cannot be stored: {error}") from error
    return {
        "mounting": seen.mounting,
        "azimuth_deg": fold(azimuth_deg + off_deg, period_deg),
        "shift_deg": shift_deg,
    }
