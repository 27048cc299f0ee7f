"""The small network of the bundled model and of the `fast` recipe, and its targets and loss.

It takes raw pictures from 0 to 1 and gives a logit for each of BINS azimuths, bin 0 centred on azimuth 0.
"""

import torch
from torch import Tensor, nn

from rheedd.measure.model import BINS
from rheedd.train.resnet import SMALL, ResNet

MIN_MEAN = 1e-6  # only keeps a black picture finite
LOG_FLOOR = 0.15  # of the picture's mean: the noise in a shadow must not be magnified without limit
BLUR_SIGMA = 1 / 16  # of the width: broader than a streak, narrower than the background
MIN_DEVIATION = 0.02  # in log intensity: a blank picture stays blank
CLIP_DEVIATIONS = 4.0
TARGET_WIDTH_BINS = 1.0


def blur_matrix(size: int, sigma_px: float) -> Tensor:
    """A row of pixels times this is that row under a Gaussian blur, with no darkening at its ends."""
    pixels = torch.arange(size, dtype=torch.float64)
    weights = torch.exp(-0.5 * ((pixels[:, None] - pixels) / sigma_px) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers would slow the product many times over
    return (weights / weights.sum(dim=0)).float()


class Normalise(nn.Module):
    """Removes exposure, background and contrast from each picture by itself. Commutes with mirroring."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        # Two matrix products cost onnxruntime far less than a convolution this broad.
        self.down = nn.Buffer(blur_matrix(height, BLUR_SIGMA * width).T.contiguous(), persistent=False)
        self.across = nn.Buffer(blur_matrix(width, BLUR_SIGMA * width), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        with torch.autocast(pictures.device.type, enabled=False):
            pictures = pictures.float()
            mean = pictures.mean(dim=(2, 3), keepdim=True)
            logs = torch.log(pictures / (mean + MIN_MEAN) + LOG_FLOOR)
            detail = logs - self.down @ (logs @ self.across)
            deviation = torch.sqrt((detail * detail).mean(dim=(2, 3), keepdim=True) + MIN_DEVIATION**2)
            return CLIP_DEVIATIONS * torch.tanh(detail / (CLIP_DEVIATIONS * deviation))


class SmallNetwork(nn.Module):
    def __init__(self, height: int = 72, width: int = 128) -> None:
        super().__init__()
        self.normalise = Normalise(height, width)
        self.resnet = ResNet(SMALL, BINS)

    def forward(self, pictures: Tensor) -> Tensor:
        logits: Tensor = self.resnet(self.normalise(pictures))
        return logits


def soft_targets(azimuths_deg: Tensor, period_deg: float, width_bins: float = TARGET_WIDTH_BINS) -> Tensor:
    """For each azimuth, a Gaussian over bins that wraps at the period. Their averages are targets too."""
    bins = torch.arange(BINS, device=azimuths_deg.device)
    distance = (bins - azimuths_deg[:, None].float() * (BINS / period_deg) + BINS / 2) % BINS - BINS / 2
    return torch.softmax(-0.5 * (distance / width_bins) ** 2, dim=1)


def surface_targets(azimuths_deg: Tensor, periods_deg: Tensor) -> Tensor:
    """Targets over 180°: one peak where the surface's period is 180, two where 90, and none where 0."""
    targets, periods_deg = soft_targets(azimuths_deg, 180), periods_deg[:, None]
    targets = torch.where(periods_deg == 90, (targets + targets.roll(BINS // 2, dims=1)) / 2, targets)
    return torch.where(periods_deg == 0, 1 / BINS, targets)


def soft_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Kullback-Leibler divergence, so that 0 is perfect whether a target has one peak, two or none."""
    return nn.functional.kl_div(logits.float().log_softmax(dim=1), targets, reduction="batchmean")


def mirror_half(pictures: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Mirrors a random half of a batch. A mirrored picture has the negated azimuth."""
    chosen = torch.rand(len(pictures), device=pictures.device) < 0.5
    return (
        torch.where(chosen[:, None, None, None], pictures.flip(-1), pictures),
        torch.where(chosen[:, None], targets.flip(1).roll(1, dims=1), targets),
    )
