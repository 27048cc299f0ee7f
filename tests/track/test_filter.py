"""The estimator by itself, on measurements with known errors."""

import numpy as np
import pytest

from rheedd.measure.frame_age import FrameAge
from rheedd.track.filter import Filter, StartLine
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


@pytest.mark.parametrize("seed", range(6))
def test_doubt_about_when_the_wafer_stopped_stays_in_the_bound(seed):
    """The map places it until just before it stops. At rest only the network does, with one fixed error."""
    rng = np.random.default_rng(seed)
    times_s = np.arange(0, 6, FRAME_S)
    truth_deg = 20 * times_s.clip(max=3) - 60 * (times_s.clip(max=3) - 3 + 1 / 6).clip(0) ** 2
    mapped = times_s < 2.9
    seen_deg = truth_deg + np.where(
        mapped, rng.normal(0, 0.03, len(times_s)), rng.normal(-0.3, 0.05, len(times_s))
    )
    estimator = Filter(0.1)
    for rows, source, sigma_deg in (mapped, Source.MAP, 0.05), (~mapped, Source.NETWORK, 0.6):
        estimator.add(Measurements.of(source, times_s, seen_deg, 90, np.full(len(times_s), sigma_deg))[rows])
    belief = estimator.belief(times_s[-1])
    assert abs(belief.azimuth_deg - truth_deg[-1]) < 2 * belief.sigma_deg


def test_first_flares_that_miss_the_fitted_line_are_believed():
    times_s = np.arange(0, 20, 0.5)
    truth_deg = np.where(times_s < 5, 5.9 * times_s, 6.8 * times_s - 4.5)
    estimator = Filter(0.1, line=StartLine(6.7, -3.5, 3.0), smoothing=True)
    estimator.add(Measurements.of(Source.FLARE, times_s, truth_deg, 60, np.full(len(times_s), 0.3)))
    assert np.abs(estimator.smoothed().azimuths_deg - truth_deg).max() < 0.6
