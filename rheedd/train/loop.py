"""The training loop of every recipe: AdamW under a cosine schedule, on a GPU when there is one.

Work is done in rounds of steps. Only between rounds does the host wait for the device, to validate, report
and save. Random numbers are seeded afresh for each round, so a resumed run equals an uninterrupted one.
"""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler

from rheedd.errors import RheeddError
from rheedd.files import replacing

MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Plan:
    steps: int
    learning_rate: float
    weight_decay: float = 1e-4
    warmup_steps: int = 0
    final_learning_rate: float = 0.0
    restart_steps: int | None = None  # the first of a series of cosines, each twice as long as the last
    round_steps: int = 500
    save_every_s: float = 0.0  # saving a large network takes longer than a round on a GPU
    clip_gradients: bool = False
    seed: int = 0

    def scheduler(self, optimiser: torch.optim.Optimizer) -> lr_scheduler.LRScheduler:
        """A linear warm-up, if there is one, and then cosine annealing."""
        length = self.restart_steps or max(self.steps - self.warmup_steps, 1)
        cosine = lr_scheduler.CosineAnnealingWarmRestarts(optimiser, length, 2, self.final_learning_rate)
        if not self.warmup_steps:
            return cosine
        warmup = lr_scheduler.LinearLR(optimiser, 1 / self.warmup_steps, total_iters=self.warmup_steps - 1)
        return lr_scheduler.SequentialLR(optimiser, [warmup, cosine], [self.warmup_steps])


@dataclass(frozen=True)
class Round:
    step: int  # steps done so far
    seconds: float  # spent so far
    loss: float  # mean over the round
    validation: float | None


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Uses bfloat16 where the hardware has it. Emulating it would be slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def train(
    network: nn.Module,
    batch: Callable[[int], tuple[Tensor, Tensor]],
    loss: Callable[[Tensor, Tensor], Tensor],
    plan: Plan,
    *,
    validate: Callable[[], float] | None = None,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] | None = None,
    report: Callable[[Round], None] | None = None,
) -> list[Round]:
    """Trains in place, on `best_device()`, and leaves the network there in evaluation mode.

    `batch(step)` gives inputs and targets on that device. With `validate`, the network ends with the weights
    of the round for which that was lowest. A `checkpoint` is saved as it goes, and resumed if it exists.
    """
    device = best_device()
    _place(network, device)
    optimiser = torch.optim.AdamW(
        network.parameters(), plan.learning_rate, weight_decay=plan.weight_decay, fused=True
    )
    scheduler = plan.scheduler(optimiser)
    parts: dict[str, Any] = {"network": network, "optimiser": optimiser, "scheduler": scheduler}
    rounds: list[Round] = []
    best: dict[str, Tensor] = {}
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        if saved["plan"] == asdict(plan) and saved.keys() >= parts.keys():
            for name, part in parts.items():
                part.load_state_dict(saved[name])
            rounds, best = [Round(**fields) for fields in saved["rounds"]], saved["best"]
    done, saved_s = (rounds[-1].step, rounds[-1].seconds) if rounds else (0, 0.0)
    started = time.monotonic() - saved_s

    for first in range(done, plan.steps, plan.round_steps):
        steps = range(first, min(first + plan.round_steps, plan.steps))
        torch.manual_seed(hash((plan.seed, first)))
        network.train()
        total = torch.zeros((), device=device)
        for step in steps:
            inputs, targets = batch(step)
            with mixed_precision(device):
                outputs = network(inputs)
            total += _descend(network, optimiser, loss(outputs, targets), plan)
            scheduler.step()
            if progress:
                progress((step + 1) / plan.steps)
        mean_loss = total.item() / len(steps)
        if not math.isfinite(mean_loss):
            raise RheeddError(f"training diverged before step {steps.stop}; try another --seed")
        network.eval()
        score = validate() if validate else None
        if score is not None and all(past.validation is None or score < past.validation for past in rounds):
            best = {name: value.clone() for name, value in network.state_dict().items()}
        rounds.append(Round(steps.stop, time.monotonic() - started, mean_loss, score))
        if checkpoint and rounds[-1].seconds - saved_s >= plan.save_every_s:
            saved_s = rounds[-1].seconds
            state = {name: part.state_dict() for name, part in parts.items()} | {"best": best}
            with replacing(checkpoint) as draft:
                torch.save({**state, "plan": asdict(plan), "rounds": [asdict(r) for r in rounds]}, draft)
        if report:
            report(rounds[-1])

    if best:
        network.load_state_dict(best)
    network.eval()
    return rounds


def _descend(network: nn.Module, optimiser: torch.optim.Optimizer, loss: Tensor, plan: Plan) -> Tensor:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    if plan.clip_gradients:
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    optimiser.step()
    return loss.detach()


def _place(network: nn.Module, device: torch.device) -> None:
    """Channels last is the layout that both cuDNN and oneDNN are fastest in."""
    torch.backends.cudnn.benchmark = True
    network.to(device)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in network.parameters():
        if parameter.dim() in layouts:
            parameter.data = parameter.data.to(memory_format=layouts[parameter.dim()])
