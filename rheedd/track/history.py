"""The live frames of the last turn, and when it is time to solve them as a recording."""

from collections import deque
from math import inf
from typing import NamedTuple

import numpy as np

from rheedd.measure.features import Features
from rheedd.measure.lattice.spots import Sweep
from rheedd.measure.lattice.stretches import MAX_STEPS
from rheedd.measure.network import NetworkOutputs
from rheedd.track.recording import NETWORK_FRAMES

MAX_FRAMES = 2000  # bounds the memory; at 18 a second, a turn and a fifth at 0.7 rpm
RESTING_EVERY_S = 1.0  # at rest, more frames would show nothing new
LATEST_S = 0.5  # of these last outputs none is left out, as the live estimate goes on from them
# Until there is a map, the frames are solved often, to find the lattice and the network's bias soon.
EARLY_DEG, EARLY_S, EARLY_SHARE = 70.0, 0.8, 0.15
WHOLE_DEG = 366.0  # a turn, with a little overlap
REFRESH_S = 5.0  # a map is refreshed after each turn, but no more often than this


class Observation(NamedTuple):
    """What was read from one live frame."""

    features: Features
    outputs: NetworkOutputs  # one, or none if the network was not asked
    moving: bool
    shadowed: bool


class History:
    def __init__(self) -> None:
        self._frames: deque[tuple[Observation, float]] = deque(maxlen=MAX_FRAMES)  # each with `_turned_deg`
        # How far, in either direction, and how long the wafer is known to have turned since the start.
        self._turned_deg = self._moved_s = 0.0
        self._solved_deg = self._solved_moved_s = self._rested_moved_s = 0.0  # the same at the last solve
        self._halted_deg = 0.0  # and at the last halt
        self._moves_deg = 0.0, 0.0  # the last two between halts
        self._time_s = self._kept_s = -inf
        self._next_moved_s = EARLY_S
        self._moving = False

    def add(self, seen: Observation, speed_deg_s: float) -> None:
        time_s = float(seen.features.times_s[0])
        elapsed_s = min(time_s - self._time_s, RESTING_EVERY_S) * seen.moving * bool(self._frames)
        self._time_s, self._moving = time_s, seen.moving
        self._moved_s += elapsed_s
        self._turned_deg += speed_deg_s * elapsed_s
        if not seen.moving and (move_deg := self._turned_deg - self._halted_deg):
            self._moves_deg = self._moves_deg[1], move_deg
            self._halted_deg = self._turned_deg
        if seen.moving or time_s - self._kept_s >= RESTING_EVERY_S:
            self._frames.append((seen, self._turned_deg))
            self._kept_s = time_s
        while self._turned_deg - self._frames[0][1] > WHOLE_DEG + EARLY_DEG:
            self._frames.popleft()

    def is_due(self, *, mapped: bool, following: bool) -> bool:
        """Unless the estimator is `following` the wafer, nothing says how far it has turned."""
        new_deg, new_s = self._turned_deg - self._solved_deg, self._moved_s - self._solved_moved_s
        if mapped:
            # A wafer that turns by moves is solved at a halt, once the moves are complete.
            if not self._moving:
                return (
                    new_deg >= WHOLE_DEG - EARLY_DEG and min(self._moves_deg) >= (WHOLE_DEG - EARLY_DEG) / 2
                )
            return min(new_deg, self._turned_deg - self._halted_deg) >= 360 and new_s >= REFRESH_S
        if not self._moving:
            return self._moved_s - self._rested_moved_s >= 2 * EARLY_S
        if not following:
            return self._moved_s >= self._next_moved_s
        if WHOLE_DEG <= self._turned_deg < WHOLE_DEG + EARLY_DEG:
            return new_deg >= EARLY_DEG / 3 and new_s >= EARLY_S / 2
        return (
            new_deg >= (EARLY_DEG if self._turned_deg < 2 * WHOLE_DEG else WHOLE_DEG) and new_s >= EARLY_S / 2
        )

    def take(self) -> list[Observation]:
        self._solved_deg, self._solved_moved_s = self._turned_deg, self._moved_s
        if not self._moving:
            self._rested_moved_s = self._moved_s
        span_s = self._time_s - float(self._frames[0][0].features.times_s[0])
        self._next_moved_s = self._moved_s + max(EARLY_S, EARLY_SHARE * min(span_s, self._moved_s))
        return [seen for seen, _ in self._frames]

    def expect(self, turned_deg: float, speed_deg_s: float) -> None:
        """The frames last taken turned so far. Until a turn is whole, solving again would tell nothing."""
        wait_s = (WHOLE_DEG - turned_deg) / speed_deg_s
        if wait_s > 0:  # a fit to few frames may have the speed wrong, so it is not trusted for long
            self._next_moved_s = self._solved_moved_s + min(wait_s, 1.5 * turned_deg / speed_deg_s)
        elif turned_deg < WHOLE_DEG + EARLY_DEG:
            self._next_moved_s = self._solved_moved_s + EARLY_DEG / 3 / speed_deg_s


def as_recording(observations: list[Observation]) -> tuple[Features, NetworkOutputs]:
    """No more frames than one lattice fit can take, and as many outputs as a recording would have."""
    features = Features.joined([seen.features for seen in observations])
    if (steps := Sweep.steps(features) if len(features) > MAX_STEPS else 0) > MAX_STEPS:
        features = features[-len(features) * MAX_STEPS // steps + 1 :]
    outputs = NetworkOutputs.joined([seen.outputs for seen in observations[-len(features) :]])
    spread = np.random.default_rng(0).permutation(len(outputs)) < NETWORK_FRAMES
    return features, outputs[spread | (outputs.times_s > features.times_s[-1] - LATEST_S)]
