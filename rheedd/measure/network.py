"""What the network says about each frame, with two questions kept apart.

Where is the wafer, modulo half the period? Almost every frame knows. Which half is it in? Only frames that
show something to tell the two axes apart know, such as half-order streaks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rheedd.measure.columns import Columns, Doubles, Mask
from rheedd.measure.model import BINS, ModelInfo, Probabilities

HALF = BINS // 2
PEAK_REACH_DEG = 4.0
MIN_PEAK_REACH_BINS = 4
TRAINED_VARIANCE_BINS = 1.0  # of the peak that the network is taught to give when it is sure
DOUBT_SHARE = 0.55  # a peak widens about twice as much as its centre errs
SURE = 0.56  # the confidence at which a frame counts
MIN_PROBABILITY = 1e-3  # keeps the log odds finite


@dataclass(frozen=True)
class NetworkOutputs(Columns):
    azimuths_deg: Doubles  # modulo half the period
    sigmas_deg: Doubles
    confidence: Doubles  # the probability in the peak, from 0 for a flat answer to 1
    log_odds: Doubles  # of that azimuth against the one half a period on

    @classmethod
    def of(cls, times_s: Doubles, probabilities: Probabilities, info: ModelInfo) -> Self:
        bin_deg = info.period_deg / BINS
        reach = max(round(PEAK_REACH_DEG / bin_deg), MIN_PEAK_REACH_BINS)
        top = (probabilities[:, :HALF] + probabilities[:, HALF:]).argmax(axis=1)
        near = top[:, None] + np.arange(-reach, reach + 1)
        rows = np.arange(len(top))[:, None]
        here, there = (probabilities[rows, (near + shift) % BINS].astype(float) for shift in (0, HALF))
        mass, chance = (here + there).sum(axis=1), min(near.shape[1] / HALF, 0.9)
        confidence = ((mass - chance) / (1 - chance)).clip(0)
        weights = (here + there) / mass[:, None]
        centres = (weights * near).sum(axis=1)
        doubt = ((weights * (near - centres[:, None]) ** 2).sum(axis=1) - TRAINED_VARIANCE_BINS).clip(0)
        sigmas_deg = np.sqrt((info.calibration.local_deg / 2) ** 2 + doubt * (DOUBT_SHARE * bin_deg) ** 2)
        log_odds = np.log((here.sum(axis=1) + MIN_PROBABILITY) / (there.sum(axis=1) + MIN_PROBABILITY))
        return cls(times_s, centres * bin_deg, sigmas_deg, confidence, log_odds)

    @property
    def is_sure(self) -> Mask:
        return np.asarray(self.confidence > SURE)

    def sure(self) -> Self:
        return self[self.is_sure]


NO_OUTPUTS = NetworkOutputs(*np.empty((5, 0)))
