"""The paper's recipes: ResNet-50 on single frames, and a 3-D ResNet on clips. Both regress the angle.

docs/paper.md lists what the paper leaves open, and what is chosen here.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rheedd.angles import wrap
from rheedd.label.label_file import Label
from rheedd.measure.model import ModelInfo
from rheedd.paper.postprocess import one_turn
from rheedd.train.augment import Augmentation, augment
from rheedd.train.dataset import LabelledFrames, gather
from rheedd.train.imagenet import load_imagenet
from rheedd.train.loop import Plan, mixed_precision, train
from rheedd.train.recipe import FROM_SCRATCH, PAPER_EPOCHS, PAPER_WEIGHTS, Recipe
from rheedd.train.resnet import RESNET18_3D, RESNET50, ResNet

# On standardised pictures, so brightness and noise are in standard deviations, and nothing is clipped.
AUGMENTATION = Augmentation(
    rotation_deg=5,
    shift_x=0.15,
    shift_y=0.15,
    scale=0.07,
    outside="zeros",
    gain=0.15,
    offset=0.15,
    noise=0.05,
    clip=False,
)
WARMUP_SHARE = 5 / PAPER_EPOCHS
RESTART_SHARE = 50 / PAPER_EPOCHS
SAVE_EVERY_S = 60.0


class PaperNetwork(nn.Module):
    """Maps pictures, from 0 to 1, to degrees. The mean and deviation are those of all training pixels."""

    def __init__(self, recipe: Recipe, period_deg: float) -> None:
        super().__init__()
        self.mean, self.deviation = 0.0, 1.0
        self.resnet = ResNet(RESNET50 if recipe.name == "paper-2d" else RESNET18_3D, outputs=1)
        nn.init.constant_(self.resnet.fc.bias, period_deg / 2)

    def standardise(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.deviation

    def forward(self, pictures: Tensor) -> Tensor:
        angles_deg: Tensor = self.resnet(self.standardise(pictures))
        return angles_deg


def describe(recipe: Recipe, period_deg: float) -> ModelInfo:
    frames, stride = (recipe.clip_frames, recipe.clip_stride) if recipe.name == "paper-3d" else (1, 1)
    return ModelInfo(
        head="scalar",
        period_deg=period_deg,
        preparation=recipe.preparation,
        clip_frames=frames,
        clip_stride=stride,
    )


def plan_for(recipe: Recipe, frames: int) -> Plan:
    """One round is one epoch. A shorter run keeps the shape of the schedule."""
    epoch_steps = max(1, frames // recipe.batch_size)
    steps = recipe.steps or epoch_steps * (recipe.epochs or PAPER_EPOCHS)
    plan = partial(Plan, steps, round_steps=epoch_steps, save_every_s=SAVE_EVERY_S, seed=recipe.seed)
    if recipe.name == "paper-2d":
        return plan(1e-3, weight_decay=1e-4, warmup_steps=round(WARMUP_SHARE * steps))
    return plan(2e-3, weight_decay=1e-5, final_learning_rate=1e-7, restart_steps=ceil(RESTART_SHARE * steps))


def train_paper(
    training: Sequence[Label],
    validation: Sequence[Label],
    recipe: Recipe,
    checkpoint: Path,
    progress: Callable[[float], None],
) -> tuple[PaperNetwork, ModelInfo, float]:
    """The network of the epoch with the lowest validation MAE, or of the last if nothing validates it.

    It also returns the seconds that were spent before the checkpoint was resumed.
    """
    info = describe(recipe, training[0].period_deg).model_copy(update={"offset_deg": training[0].plane_deg})
    torch.manual_seed(recipe.seed)
    network = PaperNetwork(recipe, info.period_deg)
    if recipe.name == "paper-2d" and recipe.weights != FROM_SCRATCH:
        load_imagenet(network.resnet, recipe.weights or PAPER_WEIGHTS)
    frames = gather(training, recipe, one_turn)
    held_out = gather(validation, recipe, one_turn) if validation else None
    network.mean, network.deviation = pixel_statistics(frames.pictures)
    plan = plan_for(recipe, len(frames))
    device = frames.pictures.device
    order = torch.empty(len(frames), dtype=torch.long, device=device)

    def batch(step: int) -> tuple[Tensor, Tensor]:
        if (number := step % plan.round_steps) == 0:
            order.copy_(torch.randperm(len(frames), device=device))
        at = order[number * recipe.batch_size : (number + 1) * recipe.batch_size]
        directions = 2 * torch.randint(2, (len(at), 1), device=device) - 1
        clips = frames.clips(at, info.clip_frames, directions * info.clip_stride)
        return augment(network.standardise(clips), AUGMENTATION), frames.azimuths_deg[at, None]

    validate = (lambda: mean_absolute_error(network, held_out, info, recipe.batch_size)) if held_out else None
    started = time.monotonic()
    rounds = train(
        network.resnet,
        batch,
        nn.functional.mse_loss,
        plan,
        validate=validate,
        checkpoint=checkpoint,
        progress=progress,
    )
    history = {
        "steps": plan.steps,
        "frames": len(frames),
        "training_mse": [round(done.loss, 2) for done in rounds],
        "validation_mae_deg": [round(done.validation, 3) for done in rounds if done.validation is not None],
    }
    earlier_s = max(0.0, rounds[-1].seconds - (time.monotonic() - started))
    return network, info.model_copy(update={"provenance": history}), earlier_s


def pixel_statistics(pictures: Tensor) -> tuple[float, float]:
    """Mean and standard deviation, summed in parts so that no float64 copy of everything is made."""
    total = squares = 0.0
    for part in torch.split(pictures, 256):
        total += part.double().sum().item()
        squares += part.double().square().sum().item()
    mean = total / pictures.numel()
    return mean, float(np.sqrt(squares / pictures.numel() - mean**2))


def mean_absolute_error(
    network: PaperNetwork, frames: LabelledFrames, info: ModelInfo, batch_size: int
) -> float:
    device = frames.pictures.device
    with torch.no_grad(), mixed_precision(device):
        batches = frames.batches(batch_size)
        angles_deg = torch.cat(
            [network(frames.clips(at, info.clip_frames, info.clip_stride)) for at in batches]
        )
    errors_deg = (angles_deg[:, 0] - frames.azimuths_deg).cpu().numpy()
    return float(np.abs(wrap(errors_deg, info.period_deg)).mean())
