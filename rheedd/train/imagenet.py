"""Loads ImageNet weights for the paper's ResNet-50. They are the only thing that rheedd ever downloads."""

import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from rheedd.errors import InputError
from rheedd.train.resnet import ResNet

ALTERNATIVES = "give --weights a .safetensors file of ResNet-50, another Hugging Face name, or `none`"


def load_imagenet(network: ResNet, source: str) -> None:
    """`source` is a safetensors file with torchvision's names, or a Hugging Face repository that has one."""
    path = Path(source) if source.endswith(".safetensors") else _download(source)
    try:
        weights = load_file(path)
        # On a grey picture, the three colours' filters act as their sum.
        weights["conv1.weight"] = weights["conv1.weight"].float().sum(dim=1, keepdim=True)
        network.load_state_dict(weights | network.fc.state_dict(prefix="fc."))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"{source}: cannot be read as ResNet-50 weights; {ALTERNATIVES}") from error


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, at import
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot be downloaded from Hugging Face; {ALTERNATIVES}") from error
