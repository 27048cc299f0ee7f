"""What was missing from frames that gave no answer."""

import numpy as np

from rheedd.measure.features import Features
from rheedd.measure.lattice.spots import Sweep, flare_frames
from rheedd.results import Cause

MIN_MOVING_FRAMES = 8  # fewer cannot show how long a flare lasts
MIN_LATTICE_STEPS = 50  # of a sweep: about 60° of rotation
MIN_FLARE_FRAMES = 1.3  # flares that are over sooner fall between the frames


def diagnose(features: Features) -> Cause:
    some = features[:: 1 + len(features) // 100]
    if not len(some):
        return "dark"
    if some.streaky().mean() < 0.5:
        return "no_pattern"
    moving = features[features.moving()]
    if len(moving) < 0.1 * len(features):
        return "not_turning"
    if len(moving) < MIN_MOVING_FRAMES:
        return "too_little_rotation"
    if flare_frames(moving.streaks) < MIN_FLARE_FRAMES or _neighbours_unlike(moving):
        return "too_few_frames"
    return "too_little_rotation" if Sweep.steps(moving) < MIN_LATTICE_STEPS else "unknown_lattice"


def _neighbours_unlike(features: Features) -> bool:
    """Whether the streaks that come and go share next to nothing from one frame to the next."""
    streaks = features.streaks[:200].astype(np.float32)
    streaks -= streaks.mean(axis=0)
    streaks /= np.sqrt(np.square(streaks).mean(axis=(0, 1))) + 1e-6
    return bool(np.vdot(streaks[1:, 1:], streaks[:-1, :-1]) < 0.2 * np.vdot(streaks[:, 1:], streaks[:, :-1]))
