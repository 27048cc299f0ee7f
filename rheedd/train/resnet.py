"""The ResNet of every recipe: 2-D or 3-D, with basic or bottleneck blocks, and with torchvision's names."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

BOTTLENECK_EXPANSION = 4


@dataclass(frozen=True)
class Architecture:
    stem_width: int
    stem_kernel: int
    max_pool: bool
    widths: tuple[int, int, int, int]
    depths: tuple[int, int, int, int]
    first_stride: int = 1  # of the first stage; the others always halve the picture
    bottleneck: bool = False
    dimensions: Literal[2, 3] = 2


# Widths are multiples of 16 because onnxruntime's fastest convolutions work on blocks of 16 channels.
SMALL = Architecture(16, 5, False, (32, 64, 96, 128), (1, 1, 2, 2), first_stride=2)
RESNET50 = Architecture(64, 7, True, (64, 128, 256, 512), (3, 4, 6, 3), bottleneck=True)
RESNET18_3D = Architecture(64, 7, False, (64, 128, 256, 512), (2, 2, 2, 2), dimensions=3)


def _convolution(shape: Architecture, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    kind = nn.Conv2d if shape.dimensions == 2 else nn.Conv3d
    return kind(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def _batch_norm(shape: Architecture, width: int) -> nn.BatchNorm2d | nn.BatchNorm3d:
    return nn.BatchNorm2d(width) if shape.dimensions == 2 else nn.BatchNorm3d(width)


class Block(nn.Module):
    def __init__(self, shape: Architecture, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.outputs = width * BOTTLENECK_EXPANSION if shape.bottleneck else width
        if shape.bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.depth = len(layers)
        for number, layer in enumerate(layers, start=1):
            self.add_module(f"conv{number}", _convolution(shape, *layer))
            self.add_module(f"bn{number}", last_norm := _batch_norm(shape, layer[1]))
        nn.init.zeros_(last_norm.weight)  # a new block passes its input on, so deep networks start well
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(
                _convolution(shape, inputs, self.outputs, 1, stride), _batch_norm(shape, self.outputs)
            )

    def forward(self, features: Tensor) -> Tensor:
        branch: Tensor = features
        for number in range(1, self.depth + 1):
            branch = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(branch))
            if number == self.depth:
                branch = branch + self.downsample(features)
            branch = branch.relu_()
        return branch


class ResNet(nn.Module):
    """Takes (batch, frames, height, width), with one frame if it is 2-D, and gives (batch, outputs)."""

    def __init__(self, shape: Architecture, outputs: int) -> None:
        super().__init__()
        self.shape = shape
        kernel, width = shape.stem_kernel, shape.stem_width
        self.conv1: nn.Conv2d | nn.Conv3d
        if shape.dimensions == 2:
            self.conv1 = nn.Conv2d(1, width, kernel, 2, kernel // 2, bias=False)
        else:
            padding = (1, kernel // 2, kernel // 2)
            self.conv1 = nn.Conv3d(1, width, (3, kernel, kernel), (1, 2, 2), padding, bias=False)
        self.bn1 = _batch_norm(shape, width)
        pool = nn.MaxPool2d if shape.dimensions == 2 else nn.MaxPool3d
        self.maxpool = pool(3, 2, 1) if shape.max_pool else nn.Identity()
        stages = []
        for stride, stage_width, depth in zip(
            (shape.first_stride, 2, 2, 2), shape.widths, shape.depths, strict=True
        ):
            blocks = [Block(shape, width, stage_width, stride)]
            width = blocks[0].outputs
            stages.append(
                nn.Sequential(*blocks, *(Block(shape, width, stage_width, 1) for _ in range(1, depth)))
            )
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(width, outputs)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def features(self, pictures: Tensor) -> Tensor:
        """What the last layer sees: (batch, channels)."""
        if self.shape.dimensions == 3:
            pictures = pictures.unsqueeze(1)
        maps = self.maxpool(self.bn1(self.conv1(pictures)).relu_())
        maps = self.layer4(self.layer3(self.layer2(self.layer1(maps))))
        pooled: Tensor = maps.mean(dim=tuple(range(2, 2 + self.shape.dimensions)))
        return pooled

    def forward(self, pictures: Tensor) -> Tensor:
        # oneDNN's bfloat16 gives garbage weight gradients for a 3-D convolution over two frames.
        with torch.autocast("cpu", enabled=False) if self.shape.dimensions == 3 else nullcontext():
            features = self.features(pictures)
        # In bfloat16 an angle near 180° would move in steps of a whole degree.
        with torch.autocast(features.device.type, enabled=False):
            outputs: Tensor = self.fc(features.float())
        return outputs
