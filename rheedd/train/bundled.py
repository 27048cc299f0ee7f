"""Makes the bundled model from the simulator alone: `python -m rheedd.train.bundled -o FILE`.

Worker processes render pictures while the network trains on those that are ready. Which pictures a step may
draw on depends only on its number, so the result does not depend on how fast they are.
"""

import multiprocessing
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor

from rheedd.measure.model import Calibration, ModelInfo
from rheedd.train.augment import Augmentation, augment
from rheedd.train.export import export
from rheedd.train.loop import Plan, best_device, train
from rheedd.train.small import SmallNetwork, mirror_half, soft_loss, surface_targets
from rheedd.train.synthetic import SIZE, Chunk, make_chunk

CHUNK_PICTURES = 512
RENDERED_BY = 0.85  # of the steps
AUGMENTATION = Augmentation(
    rotation_deg=1,
    shift_x=0.03,
    shift_y=0.04,
    scale=0.05,
    blur=0.3,
    gamma=0.15,
    gain=0.3,
    relative_noise=0.02,
)
CALIBRATION = Calibration(local_deg=0.45, bias_deg=0.55)  # the bias is mostly a codec's lag


class Stock:
    """The pictures rendered so far, on the training device."""

    def __init__(self, chunks: Iterator[Chunk], capacity: int) -> None:
        self._chunks, self._count = chunks, 0
        self.pictures = torch.empty((capacity, *SIZE[::-1]), dtype=torch.uint8, device=best_device())
        self._azimuths_deg, self._periods_deg = torch.empty((2, capacity), device=best_device())

    def batch(self, size: int, share: float) -> tuple[Tensor, Tensor]:
        """Pictures and targets drawn from the first `share` of the stock."""
        while self._count < min(share, 1) * len(self.pictures):
            stores = (self.pictures, self._azimuths_deg, self._periods_deg)
            for store, part in zip(stores, next(self._chunks), strict=True):
                store[self._count : self._count + CHUNK_PICTURES] = torch.from_numpy(part)
            self._count += CHUNK_PICTURES
        chosen = torch.randint(self._count, (size,), device=self.pictures.device)
        targets = surface_targets(self._azimuths_deg[chosen], self._periods_deg[chosen])
        return mirror_half(augment(self.pictures[chosen, None] / 255, AUGMENTATION), targets)


def main(
    output: Annotated[Path, typer.Option("-o", "--output")],
    chunks: int = 3400,
    steps: int = 34000,
    batch_size: int = 1024,
    seed: int = 0,
) -> None:
    """Train the bundled model."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the workers
    torch.manual_seed(seed)
    network = SmallNetwork()
    plan = Plan(steps, 4e-3, 0.05, warmup_steps=steps // 30, round_steps=1000, clip_gradients=True, seed=seed)
    checkpoint = output.with_suffix(".checkpoint")
    with multiprocessing.get_context("spawn").Pool(max(1, (os.cpu_count() or 1) - 2)) as pool:
        stock = Stock(
            pool.imap(partial(make_chunk, size=CHUNK_PICTURES), range(chunks)), chunks * CHUNK_PICTURES
        )
        train(
            network,
            lambda step: stock.batch(batch_size, (step + 1) / (RENDERED_BY * steps)),
            soft_loss,
            plan,
            checkpoint=checkpoint,
            report=lambda done: print(
                f"step {done.step}  {done.seconds:.0f} s  loss {done.loss:.3f}", flush=True
            ),
        )
    provenance = {"pictures": len(stock.pictures), "steps": steps, "batch_size": batch_size, "seed": seed}
    info = ModelInfo(
        calibration=CALIBRATION, provenance={"recipe": "bundled", "data": "simulated", **provenance}
    )
    export(network, info, output, stock.pictures[:CHUNK_PICTURES].cpu().numpy() * np.uint16(257))
    checkpoint.unlink()


if __name__ == "__main__":
    typer.run(main)
