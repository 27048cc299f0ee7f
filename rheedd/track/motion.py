"""The state-space model: how a stage moves, and how measurements of it err.

A stage is at rest, turning or on a ramp. Within a mode it is nearly predictable; all surprises are jumps from
one mode to another, at the rates in JUMPS. An uneven motor is a mode whose rate wanders as it turns.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rheedd.measure.columns import Columns, Doubles

# The state. Each slow error is an Ornstein-Uhlenbeck process of unit variance.
AZIMUTH, RATE, ACCELERATION = 0, 1, 2  # in degrees and seconds
NETWORK_BIAS = 3  # constant
NETWORK_ERROR, MAP_ERROR, FLARE_ERROR = 4, 5, 6  # these change with the azimuth
AGE = 7  # how much older than usual a grabbed frame is; this changes with time
STATE_SIZE = 8

MEMORIES_DEG = np.array([6.0, 4.0, 90.0])  # frames this close share each of those three errors


class Mode(IntEnum):
    REST = 0
    STEADY = 1
    RIPPLE = 2  # as from an eccentric gear, once a turn
    COGGING = 3  # several times a turn
    RAMP = 4


TURNING = (Mode.STEADY, Mode.RIPPLE, Mode.COGGING)
MOTOR_SHARES = (0.7, 0.2, 0.1)  # of stages in each of those modes
RATE_WANDER = np.array([0, 0.0003, 0.045, 0.25, 0.03])  # for each mode: its share of the rate, in one turn
MIN_SPEED_DEG_S = 0.3  # no stage creeps more slowly than this
MAX_SPEED_DEG_S = 200.0  # a little over 30 rpm


class Jump(NamedTuple):
    source: Mode
    target: Mode
    per_s: float  # how often it happens
    acceleration_deg_s2: float = 0.0  # the standard deviation of the new acceleration
    rate_share: float = 0.0  # and of a sudden change of the rate, as a share of it
    lost: bool = False  # nothing before it says where the wafer is after it


USUAL_DEG_S2, ABRUPT_DEG_S2 = 20.0, 120.0  # a stage's log showed braking at 17.5°/s²
JUMPS = (
    Jump(Mode.REST, Mode.RAMP, 0.1, USUAL_DEG_S2),
    *(Jump(mode, Mode.RAMP, 0.02, USUAL_DEG_S2) for mode in TURNING),
    *(Jump(mode, Mode.RAMP, 0.015, ABRUPT_DEG_S2) for mode in (Mode.REST, *TURNING)),
    *(Jump(mode, mode, 0.005, rate_share=0.1) for mode in TURNING),
    *(Jump(mode, Mode.REST, 0.003) for mode in TURNING),
    *(Jump(mode, other, 0.001) for mode in TURNING for other in TURNING if other != mode),
    *(Jump(Mode.RAMP, mode, share) for mode, share in zip(TURNING, MOTOR_SHARES, strict=True)),
    Jump(Mode.RAMP, Mode.RAMP, 0.5, USUAL_DEG_S2),
    Jump(Mode.RAMP, Mode.REST, 0.5),
    *(Jump(mode, Mode.RAMP, 2e-3, USUAL_DEG_S2, lost=True) for mode in Mode),
)


class Source(IntEnum):
    NETWORK = 0
    MAP = 1
    FLARE = 2


@dataclass(frozen=True)
class Measurements(Columns):
    azimuths_deg: Doubles
    moduli_deg: Doubles  # each azimuth is known only modulo this
    sigmas_deg: Doubles
    sources: NDArray[np.intp]

    @classmethod
    def of(
        cls, source: Source, times_s: Doubles, azimuths_deg: Doubles, modulus_deg: float, sigmas_deg: Doubles
    ) -> "Measurements":
        count = len(times_s)
        return cls(
            times_s, azimuths_deg, np.full(count, float(modulus_deg)), sigmas_deg, np.full(count, source)
        )


SHARED_AT_REST = 0.1  # the correlation of the network's errors on a still and a moving picture
START_DEG = 2.0  # a nudge can be over between two frames, and a codec hides the start of any move
LINE_SIGMA_DEG = 0.5  # of an uneven motor, about the straight line of a lattice fit
FRAME_JITTER = 0.25  # frames; a grabber that repeats some frames skips others
SLOW_ERRORS = (NETWORK_ERROR, MAP_ERROR, FLARE_ERROR)  # by source
WHITE_SHARES = (0.7, 0.6, 1.0)  # by source: the white noise, as a share of a measurement's sigma
TAIL_DEGREES_OF_FREEDOM = 4.0  # the white noise has Student's t distribution
WILD_SHARE = 0.01  # of measurements have nothing to do with the azimuth
