"""`rheedd name`: a grower says where the wafer rests, and the stored wafer map takes its zero from that."""

from dataclasses import replace

from rheedd.angles import fold, wrap
from rheedd.config import Config
from rheedd.errors import InputError
from rheedd.messages import Message
from rheedd.results import Fit
from rheedd.surfaces import PERIODS_DEG

FLAT_DEG = 20.0  # how well a grower can tell a direction from the wafer's flat
NO_MAP = "this wafer has no map to hold the name yet: let it make one whole turn first"


class AxesNamed(Message):
    """The reply. The wafer now rests at `azimuth_deg`, and `shift_deg` was added to every azimuth."""

    mounting: str | None
    azimuth_deg: float
    shift_deg: int


def check_can_name(position: Fit, config: Config) -> None:
    """Raises InputError unless the wafer is seen at rest. This is quick, so it may run on the loop."""
    if config.model:
        raise InputError("a lab's own model keeps its own zero; name its axes with `directions`")
    if position.rate_deg_s:
        raise InputError(
            "the wafer was last seen turning: stop it, and let the camera or a recording see it at rest"
        )
    if position.azimuth_deg is None:
        raise InputError(f"no picture shows where the wafer is: {position.reason or 'none has come yet'}")


def name_axes(position: Fit, azimuth_deg: float, config: Config) -> AxesNamed:
    """Turns the stored map so that the axis nearest the wafer's position is at `azimuth_deg`.

    It loads large libraries and uses the disk, so it must not run on the loop. If it raises InputError,
    nothing has changed.
    """
    from rheedd.daemon.store.wafer_maps import StoredReferences

    references = StoredReferences(config, model_bytes=b"")
    reference = references.newest()
    if reference is None or (wafer_map := reference.wafer_map) is None or wafer_map.lattice is None:
        raise InputError(NO_MAP)
    if position.map_deg is None or position.mounting != wafer_map.mounting:
        raise InputError(NO_MAP)
    step_deg = min(wafer_map.period_deg, wafer_map.symmetry_deg)
    off_deg = wrap(position.map_deg - azimuth_deg, step_deg)
    if abs(off_deg) > min(FLAT_DEG, step_deg - FLAT_DEG):
        raise InputError(
            f"the wafer rests {abs(off_deg):.0f}° from the nearest axis that could be meant: turn it closer"
        )
    period_deg, named_deg = PERIODS_DEG[wafer_map.lattice], azimuth_deg + off_deg
    shift_deg = round(fold(named_deg - position.map_deg + step_deg / 2, period_deg) - step_deg / 2)
    try:
        references.store(replace(reference, wafer_map=wafer_map.named(shift_deg, period_deg)))
    except OSError as error:
        raise InputError(f"the name cannot be stored: {error}") from error
    return AxesNamed(mounting=position.mounting, azimuth_deg=fold(named_deg, period_deg), shift_deg=shift_deg)
