"""A second opinion on which mirror planes of a square or hexagonal lattice are its zero.

With strong fractional streaks, the streaks alone fit a lattice that is turned by 45° or 30°. A picture along
an axis also shows Kikuchi bands, and Bragg peaks on its integer-order streaks. A small network reads those.
"""

from functools import cache

import cv2
import numpy as np

from rheedd.frames.clip import FULL_SCALE
from rheedd.measure.columns import Doubles
from rheedd.measure.features import COLUMNS, ROWS, Features
from rheedd.measure.model import BUNDLED, Model
from rheedd.measure.shadows import shadowed
from rheedd.surfaces import SYMMETRIES_DEG, Lattice

LATTICES: tuple[Lattice, ...] = ("square", "hexagonal")  # the network has an output for each
REACH_DEG = 3.0  # it knows pictures that are this close to a mirror plane
MAX_PLANES = 8  # more pictures of one wafer repeat what these show
CONFIRMING_LOG_ODDS = 2.0  # on simulated wafers, it is seldom this sure of a wrong axis
MAX_LOG_ODDS = 4.5  # it has seen only simulated pictures, so it cannot overrule streaks that are clear


def zero_log_odds(frames: Features, azimuths_deg: Doubles, lattice: Lattice) -> float:
    """The log odds that these azimuths count from an axis of the closest integer-order streaks."""
    if lattice not in LATTICES:
        return 0.0
    half_deg = SYMMETRIES_DEG[lattice] / 2
    planes = np.rint(azimuths_deg / half_deg)
    misses_deg = np.where(shadowed(frames), np.inf, np.abs(azimuths_deg - planes * half_deg))
    order = np.argsort(misses_deg)
    nearest = order[np.unique(planes[order], return_index=True)[1]]
    nearest = nearest[misses_deg[nearest] < REACH_DEG][:MAX_PLANES]
    if not len(nearest):
        return 0.0
    pictures = np.array([cv2.resize(picture, (COLUMNS, ROWS)) for picture in frames.pictures[nearest]])
    logits = _network().outputs(pictures[:, None] * np.float32(1 / FULL_SCALE))[:, LATTICES.index(lattice)]
    # It may like or dislike all pictures of a wafer, so each kind of plane gives only half of the evidence.
    kinds = (planes[nearest] % 2).astype(np.intp)
    means = np.bincount(kinds, logits, 2) / np.bincount(kinds, minlength=2).clip(1)
    limit = MAX_LOG_ODDS * len(set(kinds)) / 2
    return float(np.clip((means[0] - means[1]) / 2, -limit, limit))


@cache
def _network() -> Model:
    return Model(BUNDLED.with_name("axes.onnx"))
