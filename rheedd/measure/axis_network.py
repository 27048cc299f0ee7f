"""A second opinion on which mirror planes of a square or hexagonal lattice are its zero.

With strong fractional streaks, the streaks alone fit a lattice that is turned by 45° or 30°. A picture along
an axis also shows Kikuchi bands, and Bragg peaks on its integer-order streaks, and a small network reads those.
"""

from functools import cache

import numpy as np

from rheedd.frames.clip import FULL_SCALE, Pictures
from rheedd.measure.columns import Doubles
from rheedd.measure.model import BUNDLED, Model
from rheedd.surfaces import Lattice

LATTICES: tuple[Lattice, ...] = ("square", "hexagonal")  # the network has an output for each
REACH_DEG = 3.0  # it knows pictures that are this close to a mirror plane


def zero_log_odds(pictures: Pictures, lattice: Lattice) -> Doubles:
    """For each picture: that it is along the axis of the closest integer-order streaks, and not the other."""
    outputs = _network().outputs(pictures[:, None] * np.float32(1 / FULL_SCALE))
    return outputs[:, LATTICES.index(lattice)].astype(float)


@cache
def _network() -> Model:
    return Model(BUNDLED.with_name("axes.onnx"))
