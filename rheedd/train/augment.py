"""Makes random changes to a batch of pictures, on its device. The frames of one clip change together."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Augmentation:
    """Each change is drawn from a uniform distribution up to this strength. Zero leaves it out."""

    rotation_deg: float = 0.0
    shift_x: float = 0.0  # of the width
    shift_y: float = 0.0  # of the height
    scale: float = 0.0
    stretch: float = 0.0  # of the width alone, on top of the scale
    outside: Literal["border", "zeros"] = "border"  # what comes into view
    blur: float = 0.0  # 1 is a Gaussian of one pixel
    gamma: float = 0.0  # the exponent's logarithm
    gain: float = 0.0  # the factor is 1 ± this
    offset: float = 0.0
    relative_noise: float = 0.0  # standard deviation, as a fraction of the picture's mean
    noise: float = 0.0  # standard deviation, the same for every picture
    clip: bool = True  # to between 0 and 1, as a camera does


def augment(pictures: Tensor, strengths: Augmentation) -> Tensor:
    """Takes and gives floats shaped (batch, frames, height, width)."""
    if any(
        (strengths.rotation_deg, strengths.shift_x, strengths.shift_y, strengths.scale, strengths.stretch)
    ):
        pictures = _move(pictures, strengths)
    if strengths.blur:
        pictures = torch.lerp(pictures, _blurred(pictures), _draw(pictures, strengths.blur).abs())
    if strengths.gamma:
        pictures = torch.exp(pictures.clamp_min(1e-6).log() * _draw(pictures, strengths.gamma).exp())
    pictures = torch.addcmul(_draw(pictures, strengths.offset), pictures, 1 + _draw(pictures, strengths.gain))
    if strengths.noise or strengths.relative_noise:
        mean = pictures.mean(dim=(1, 2, 3), keepdim=True)
        deviation = strengths.noise + mean * _draw(pictures, strengths.relative_noise).abs()
        pictures = torch.addcmul(pictures, torch.randn_like(pictures), deviation)
    return pictures.clamp_(0, 1) if strengths.clip else pictures


def _draw(pictures: Tensor, strength: float) -> Tensor:
    return torch.empty(len(pictures), 1, 1, 1, device=pictures.device).uniform_(-strength, strength)


def _move(pictures: Tensor, strengths: Augmentation) -> Tensor:
    height, width = pictures.shape[-2:]
    angle = _draw(pictures, math.radians(strengths.rotation_deg))
    zoom_y = 1 + _draw(pictures, strengths.scale)
    zoom_x = zoom_y * (1 + _draw(pictures, strengths.stretch))
    # The grid runs from -1 to 1 along both sides, so a true rotation needs the aspect ratio.
    cos, sin, aspect = angle.cos(), angle.sin(), width / height
    rows = [
        *(cos / zoom_x, -sin / zoom_x / aspect, _draw(pictures, 2 * strengths.shift_x)),
        *(sin / zoom_y * aspect, cos / zoom_y, _draw(pictures, 2 * strengths.shift_y)),
    ]
    grid = functional.affine_grid(torch.cat(rows, dim=1).view(-1, 2, 3), list(pictures.shape), False)
    return functional.grid_sample(pictures, grid, padding_mode=strengths.outside, align_corners=False)


def _blurred(pictures: Tensor) -> Tensor:
    padded = functional.pad(pictures, (2, 2, 2, 2), mode="replicate")
    for _ in range(4):  # four averages of neighbours have a variance of one pixel squared
        padded = padded[..., 1:, :] + padded[..., :-1, :]
        padded = padded[..., 1:] + padded[..., :-1]
    return padded / 4**4
