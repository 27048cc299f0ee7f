"""Equal moves are re-timed as one steady rotation."""

import numpy as np
import pytest

from rheedd.measure.features import Features
from rheedd.sim.motor import Motor
from rheedd.track.moves import equal_moves
from tests.track.turning import film

EPOCH = 1.8e9  # live frames carry Unix times


def moved(*goals_deg, start_deg=0):
    """The frames of a wafer that is sent to each angle in turn, and its azimuth in each."""
    motor = Motor(latency_s=0, jitter_s=0, acceleration_deg_s2=120, drive_deg_s=60)
    for number, goal_deg in enumerate(goals_deg):
        motor.go_to(1.02 + 5.11 * number, goal_deg)
    clip = film(lambda time_s: start_deg + motor.angle_deg(time_s), 1 + 5.11 * len(goals_deg), 14)
    return Features.of(EPOCH + clip.times_s, clip.pictures), np.array([*map(motor.angle_deg, clip.times_s)])


def test_the_frames_between_the_outer_ramps_lie_on_one_line():
    features, azimuths_deg = moved(178, 356)
    inner = (azimuths_deg > 15) & (azimuths_deg < 341)
    steady_s = equal_moves(features).steady_s(features.times_s[inner])
    misses_deg = np.polyval(np.polyfit(steady_s, azimuths_deg[inner], 1), steady_s) - azimuths_deg[inner]
    assert np.median(np.abs(misses_deg)) < 0.1 and np.abs(misses_deg).max() < 1


@pytest.mark.parametrize(
    ("goals_deg", "start_deg"),
    [((178, 198, 16), 0), ((178, 342), 20), ((178, 0), 47)],
    ids=["a short move between", "a shorter second", "out and back from a mirror plane"],
)
def test_other_moves_are_not_one_turn(goals_deg, start_deg):
    assert equal_moves(moved(*goals_deg, start_deg=start_deg)[0]) is None
