"""Equal moves are re-timed as one steady rotation."""

import numpy as np

from rheedd.measure.features import Features
from rheedd.sim.motor import Motor
from rheedd.track.moves import equal_moves
from tests.track.turning import film

EPOCH = 1.8e9  # live frames carry Unix times


def moved(*goals_deg):
    """The frames of a wafer that is sent to each angle in turn, and its azimuth in each."""
    motor = Motor(latency_s=0, jitter_s=0, acceleration_deg_s2=120, drive_deg_s=60)
    for number, goal_deg in enumerate(goals_deg):
        motor.go_to(1.02 + 5.11 * number, goal_deg)
    clip = film(motor.angle_deg, 1 + 5.11 * len(goals_deg), 14)
    return Features.of(EPOCH + clip.times_s, clip.pictures), np.array([*map(motor.angle_deg, clip.times_s)])


def test_the_frames_between_the_outer_ramps_lie_on_one_line():
    features, azimuths_deg = moved(178, 356)
    inner = (azimuths_deg > 15) & (azimuths_deg < 341)
    steady_s = equal_moves(features).steady_s(features.times_s[inner])
    misses_deg = np.polyval(np.polyfit(steady_s, azimuths_deg[inner], 1), steady_s) - azimuths_deg[inner]
    assert np.median(np.abs(misses_deg)) < 0.1 and np.abs(misses_deg).max() < 1


def test_two_moves_with_a_short_one_between_them_are_not_one_turn():
    assert equal_moves(moved(178, 198, 16)[0]) is None
