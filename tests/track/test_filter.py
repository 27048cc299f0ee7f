"""The estimator by itself, on measurements with known errors."""

import numpy as np
import pytest

from rheedd.measure.frame_age import FrameAge
from rheedd.track.filter import Filter
from rheedd.track.motion import Measurements, Source

FRAME_S = 1 / 18


@pytest.mark.parametrize("seed", range(4))
def test_gentle_braking_is_noticed_though_no_single_frame_shows_it(seed):
    times_s = np.arange(0, 15, FRAME_S)
    truth_deg = 6 * times_s - 2 * (times_s - 8).clip(0) ** 2
    seen_deg = truth_deg + np.random.default_rng(seed).normal(0, 0.25, len(times_s))
    measurements = Measurements.of(Source.NETWORK, times_s, seen_deg, 360, np.full(len(times_s), 0.5))
    estimator, errors_deg = Filter(0.1, FrameAge(FRAME_S, 0.29 * FRAME_S, 6.0)), []
    for row, time_s in enumerate(times_s):
        estimator.add(measurements[row : row + 1])
        errors_deg.append(estimator.belief(time_s).azimuth_deg - truth_deg[row])
    assert np.abs(errors_deg)[times_s > 6].max() < 1.25
