"""Loads labelled videos, one at a time, into one block of pictures on the training device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rheedd.errors import InputError
from rheedd.frames.clip import FULL_SCALE, Clip
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label, azimuths_deg
from rheedd.paper.postprocess import Angles
from rheedd.train.loop import best_device
from rheedd.train.recipe import Recipe

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class LabelledFrames:
    pictures: Tensor  # from 0 to 1; float16 halves the memory and keeps more digits than a video has
    azimuths_deg: Tensor  # from the mirror plane, folded into the period
    first: Tensor  # for each picture, the first and the last one of its video
    last: Tensor

    def __len__(self) -> int:
        return len(self.pictures)

    def batches(self, size: int) -> tuple[Tensor, ...]:
        """The numbers of all pictures, in order."""
        return torch.split(torch.arange(len(self), device=self.pictures.device), size)

    def clips(self, at: Tensor, frames: int = 1, strides: Tensor | int = 1) -> Tensor:
        """Network inputs that end with the pictures numbered `at`. A negative stride plays backwards."""
        lags = torch.arange(frames - 1, -1, -1, device=at.device) * strides
        return self.pictures[(at[:, None] - lags).clamp(self.first[at, None], self.last[at, None])].float()


def gather(
    labels: Sequence[Label], recipe: Recipe, choose: Callable[[Clip, Angles], Indices]
) -> LabelledFrames:
    """The pictures that `choose` picks from each video, given its clip and unfolded azimuths."""
    preparation = recipe.preparation
    chosen, angles_deg = [], []
    for label in labels:
        clip = cached_clip(label.video, preparation, recipe.fps)
        unfolded_deg = azimuths_deg(label, clip) - label.plane_deg
        at = choose(clip, unfolded_deg) if len(unfolded_deg) else np.empty(0, np.intp)
        if not len(at):
            raise InputError(f"{label.video}: no frame is bright and sharp enough for {recipe.name}")
        chosen.append(at)
        angles_deg.append(unfolded_deg[at] % label.period_deg)
    counts = np.array([len(at) for at in chosen])
    ends, device = counts.cumsum(), best_device()
    pictures = torch.empty((ends[-1], preparation.height, preparation.width), dtype=torch.half, device=device)
    for label, at, end in zip(labels, chosen, ends, strict=True):
        own = cached_clip(label.video, preparation, recipe.fps).pictures[at]
        pictures[end - len(at) : end] = torch.from_numpy(own / np.float32(FULL_SCALE))
    return LabelledFrames(
        pictures,
        torch.tensor(np.concatenate(angles_deg), dtype=torch.float32, device=device),
        torch.tensor((ends - counts).repeat(counts), device=device),
        torch.tensor((ends - 1).repeat(counts), device=device),
    )
