"""Measures a model's errors on videos that it never saw, for the estimator's bound."""

from collections.abc import Sequence

import numpy as np

from rheedd.angles import wrap
from rheedd.measure.columns import Doubles
from rheedd.measure.model import Calibration, ModelInfo, Probabilities
from rheedd.measure.network import NetworkOutputs
from rheedd.track.verdict import SIGMAS_95

SECTOR_DEG = 10.0  # frames this close share their errors
# A few wafers cannot show that the next will be better than this.
BEST = Calibration(local_deg=0.35, bias_deg=0.3)
# One wafer's bias may be small by chance, so two typical biases are averaged in with the measured ones.
TYPICAL_BIASES_DEG = (0.2, 0.2)


def calibrate(runs: Sequence[tuple[Doubles, Probabilities]], period_deg: float) -> Calibration:
    """Each run is one held-out video: the true azimuths, not folded, and the model's answers."""
    biases_deg, wanders_deg = [], []
    for true_deg, probabilities in runs:
        # The true azimuths stand in for the times, so that they stay with the outputs that are kept.
        sure = NetworkOutputs.of(true_deg, probabilities, ModelInfo(period_deg=period_deg)).sure()
        if not len(sure):
            continue
        errors_deg = wrap(sure.azimuths_deg - sure.times_s, period_deg / 2)
        biases_deg.append(float(np.median(errors_deg)))
        sectors = sure.times_s // SECTOR_DEG
        wanders_deg += [
            np.median(errors_deg[sectors == sector]) - biases_deg[-1] for sector in np.unique(sectors)
        ]
    if not biases_deg:
        return Calibration(local_deg=period_deg / 4, bias_deg=period_deg / 4)
    bias_deg = SIGMAS_95 * float(np.sqrt(np.mean(np.square([*biases_deg, *TYPICAL_BIASES_DEG]))))
    local_deg = float(np.percentile(np.abs(wanders_deg), 95))
    return Calibration(local_deg=max(local_deg, BEST.local_deg), bias_deg=max(bias_deg, BEST.bias_deg))
