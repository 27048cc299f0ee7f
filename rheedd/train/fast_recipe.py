"""The `fast` recipe: the small network learns one chamber in minutes, starting from the bundled weights.

It first trains without the validation wafers, is measured on them, and then goes on with all wafers.
Simulated pictures are mixed in throughout, so that it still refuses what it does not know.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rheedd.frames.clip import Clip
from rheedd.label.label_file import Label
from rheedd.measure.model import BINS, BUNDLED, ModelInfo
from rheedd.paper.postprocess import Angles
from rheedd.train.augment import Augmentation, augment
from rheedd.train.dataset import Indices, LabelledFrames, gather
from rheedd.train.export import load_weights
from rheedd.train.loop import Plan, best_device, mixed_precision, train
from rheedd.train.recipe import FROM_SCRATCH, Recipe
from rheedd.train.simulated_examples import SimulatedExamples
from rheedd.train.small import SmallNetwork, mirror_half, soft_loss, soft_targets

STEPS = 1500
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.05
MAX_FRAMES = 40_000  # 740 MB, and about as many as the steps can use
SAMPLE_FRAMES = 512
MIN_RECOGNISED = 0.25  # mean probability within RECOGNISED_BINS of the label; a guess has 0.04
RECOGNISED_BINS = 3

# The chamber stays put, so this only has to cover what differs between wafers and between days.
AUGMENTATION = Augmentation(
    rotation_deg=2,
    shift_x=0.04,
    shift_y=0.1,
    scale=0.05,
    blur=0.5,
    gamma=0.3,
    gain=0.3,
    relative_noise=0.04,
)


class FastTraining:
    """Call `fit` once or more, with the labels that each stage may see."""

    def __init__(self, labels: Sequence[Label], recipe: Recipe) -> None:
        self._recipe = recipe
        preparation = recipe.preparation
        self.info = ModelInfo(
            period_deg=labels[0].period_deg, offset_deg=labels[0].plane_deg, preparation=preparation
        )
        torch.manual_seed(recipe.seed)
        self.network = SmallNetwork(preparation.height, preparation.width).to(best_device()).eval()
        zero_bin = None
        if recipe.weights != FROM_SCRATCH:
            load_weights(self.network, Path(recipe.weights or BUNDLED))
            zero_bin = self._adopt_zero(self._gather(labels, SAMPLE_FRAMES))
        bundled_zero_bin = zero_bin if recipe.weights is None and self.info.period_deg == 180 else None
        seen = (recipe.steps or STEPS) * recipe.batch_size
        self._simulated = SimulatedExamples(seen, self.info, bundled_zero_bin, recipe.seed)

    def fit(
        self, labels: Sequence[Label], share: float, alike_axes: int, progress: Callable[[float], None]
    ) -> None:
        """Trains for that share of the steps. `alike_axes` axes of each period get equal probabilities."""
        frames = self._gather(labels, MAX_FRAMES)
        size, device = self._recipe.batch_size, best_device()
        own_count = round((1 - self._simulated.share) * size)
        steps = self._recipe.steps or (self._recipe.epochs or 0) * len(frames) // own_count or STEPS
        steps = max(1, round(share * steps))

        def batch(step: int) -> tuple[Tensor, Tensor]:
            own = torch.randint(len(frames), (own_count,), device=device)
            simulated_pictures, simulated_targets = self._simulated.draw(size - own_count)
            pictures = torch.cat([frames.clips(own), simulated_pictures])
            targets = torch.cat(
                [soft_targets(frames.azimuths_deg[own], self.info.period_deg), simulated_targets]
            )
            return mirror_half(augment(pictures, AUGMENTATION), _folded(targets, alike_axes))

        def loss(logits: Tensor, targets: Tensor) -> Tensor:
            simulated_targets = self._simulated.agreeing(logits[own_count:], targets[own_count:])
            return soft_loss(logits, torch.cat([targets[:own_count], simulated_targets]))

        plan = Plan(
            steps, LEARNING_RATE, WEIGHT_DECAY, steps // 20, clip_gradients=True, seed=self._recipe.seed
        )
        train(self.network, batch, loss, plan, progress=progress)

    def _gather(self, labels: Sequence[Label], limit: int) -> LabelledFrames:
        rng = np.random.default_rng(self._recipe.seed)

        def some(clip: Clip, azimuths_deg: Angles) -> Indices:
            return np.sort(rng.permutation(len(azimuths_deg))[: max(1, limit // len(labels))])

        return gather(labels, self._recipe, some)

    def _adopt_zero(self, frames: LabelledFrames) -> int | None:
        """If the starting network knows this surface, shifts its outputs so that bin 0 is the labels' zero.

        Returns the bin at which it had that zero, or None if it does not know the surface.
        """
        with torch.no_grad(), mixed_precision(best_device()):
            batches = frames.batches(self._recipe.batch_size)
            probabilities = torch.cat([self.network(frames.clips(at)) for at in batches]).softmax(dim=1)
            labelled = (frames.azimuths_deg * (BINS / self.info.period_deg)).round().long()
            near = labelled[:, None] + torch.arange(
                -RECOGNISED_BINS, RECOGNISED_BINS + 1, device=labelled.device
            )
            # Only these two zeros lie on a mirror plane.
            support = {
                zero: probabilities.gather(1, (near + zero) % BINS).sum(1).mean() for zero in (0, BINS // 2)
            }
            zero_bin = max(support, key=lambda zero: support[zero].item())
            if support[zero_bin] < MIN_RECOGNISED:
                return None
            for parameter in self.network.resnet.fc.parameters():
                parameter.copy_(parameter.roll(-zero_bin, dims=0))
        return zero_bin


def _folded(targets: Tensor, axes: int) -> Tensor:
    """Spreads each target evenly over that many axes."""
    return targets.view(len(targets), axes, -1).mean(dim=1).repeat(1, axes)
