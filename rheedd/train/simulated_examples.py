"""Simulated pictures that are mixed into a lab's training, with the answers that its model should give.

If the bundled model knows the lab's surface, the pictures keep their usual targets, so that a wafer without
half-order streaks stays `ambiguous`. Otherwise foreign surfaces get a flat target, and surfaces of the lab's
own kind get their azimuth. Without those, the network would learn to refuse all but the wafers that it saw.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from rheedd.measure.model import BINS, ModelInfo
from rheedd.train.loop import best_device
from rheedd.train.small import soft_targets, surface_targets
from rheedd.train.synthetic import make_chunk

SHARES = {
    **{"2x1": 0.3, "1x1": 0.15, "c2x2": 0.15},
    **{"110": 0.04, "111": 0.06, "hexagonal": 0.12, "hexagonal-2x2": 0.04},
    **{"upside down": 0.04, "no crystal": 0.1},
}
# For each period, the surfaces that a lab with that period may be growing.
RELATED_SURFACES: dict[float, tuple[str, ...]] = {
    60: ("hexagonal", "hexagonal-2x2", "111"),
    90: ("1x1", "c2x2", "2x1"),
    120: ("111",),
    180: ("2x1", "110"),
}
MIRROR_PLANE_DEG = {120: 30.0}  # in the simulator's azimuth; a network's zero is always on such a plane

# The simulated share of each batch. A few pictures are enough to keep what the bundled model knows. Learning
# anew which surfaces are foreign takes many, or the network memorises them.
KNOWN_SHARE, NEW_SHARE = 0.2, 0.375
KNOWN_USES, NEW_USES = 5, 2  # of each picture
FOREIGN_SHARE = 0.8  # of the pictures; the rest are of the lab's kind
MIN_PICTURES, MAX_PICTURES = 16, 20_000


class SimulatedExamples:
    def __init__(self, seen: int, info: ModelInfo, bundled_zero_bin: int | None, seed: int) -> None:
        """`seen` is the number of pictures in all the batches of the run.

        `bundled_zero_bin` is where the bundled model has the lab's zero, if it knows the surface.
        """
        self._either_zero = bundled_zero_bin is None
        self.share, uses = (NEW_SHARE, NEW_USES) if self._either_zero else (KNOWN_SHARE, KNOWN_USES)
        count = min(max(round(seen * self.share / uses), MIN_PICTURES), MAX_PICTURES)
        if bundled_zero_bin is None:
            own_kinds = RELATED_SURFACES[info.period_deg]
            foreign, _, _ = _render(
                seed, round(FOREIGN_SHARE * count), {k: SHARES[k] for k in SHARES if k not in own_kinds}
            )
            related, azimuths_deg, _ = _render(
                seed + 1, count - len(foreign), {k: SHARES[k] for k in own_kinds}
            )
            azimuths_deg -= MIRROR_PLANE_DEG.get(round(info.period_deg), 0.0)
            pictures = torch.cat([foreign, related])
            unknown = torch.full((len(foreign), BINS), 1 / BINS)
            targets = torch.cat([unknown, soft_targets(azimuths_deg, info.period_deg)])
        else:
            pictures, azimuths_deg, periods_deg = _render(seed, count, SHARES)
            targets = surface_targets(azimuths_deg, periods_deg).roll(-bundled_zero_bin, dims=1)
        self._size = (info.preparation.height, info.preparation.width)
        self._pictures, self._targets = pictures.to(best_device()), targets.to(best_device())

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        chosen = torch.randint(len(self._pictures), (count,), device=self._pictures.device)
        pictures = functional.interpolate(self._pictures[chosen, None] / 255, self._size, mode="bilinear")
        return pictures, self._targets[chosen]

    def agreeing(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The lab's zero may be either mirror plane, so each target moves to the one the network prefers."""
        if not self._either_zero:
            return targets
        turned = targets.roll(BINS // 2, dims=1)
        return torch.where(
            ((turned - targets) * logits.detach()).sum(dim=1, keepdim=True) > 0, turned, targets
        )


def _render(seed: int, count: int, weights: Mapping[str, float]) -> tuple[Tensor, ...]:
    shares = {kind: weight / sum(weights.values()) for kind, weight in weights.items()}
    return tuple(map(torch.from_numpy, make_chunk(seed, count, shares)))
