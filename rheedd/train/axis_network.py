"""Makes the axis network from the simulator alone: `python -m rheedd.train.axis_network -o FILE`.

It starts from the bundled model's weights, and sees only pictures that are close to a mirror plane.
"""

import multiprocessing
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from numpy.typing import NDArray
from torch import Tensor, nn

from rheedd.measure.axis_network import LATTICES, REACH_DEG
from rheedd.measure.model import BUNDLED, ModelInfo
from rheedd.sim.camera import Camera
from rheedd.sim.crystal import RECONSTRUCTIONS
from rheedd.sim.scene import random_scene
from rheedd.surfaces import SYMMETRIES_DEG
from rheedd.train import bundled
from rheedd.train.augment import augment
from rheedd.train.export import export, load_weights
from rheedd.train.loop import Plan, best_device, train
from rheedd.train.small import SmallNetwork
from rheedd.train.synthetic import FIRST_SEED, PREPARATION, RENDER_SIZE, recorded

# The surfaces that count most are those whose fractional streaks mimic another lattice, and those they mimic.
SHARES = {
    **{"2x1": 0.04, "2x1+c2x2": 0.03, "2x2": 0.03, "c4x4": 0.01, "2x1+1x2": 0.01},
    **{"1x1": 0.08, "c2x2": 0.16, "perovskite": 0.09},
    **{"111": 0.11, "111-root3": 0.14, "hexagonal": 0.14, "hexagonal-root3": 0.1, "hexagonal-2x2": 0.06},
}
STRONG_SHARE, STRONG_RANGE = 0.6, (0.4, 1.0)  # of the scenes have fractional rods of this relative strength
SIDES = (0, 1, 0, 1)  # a scene's pictures, in half periods from zero
AUGMENTATION = replace(bundled.AUGMENTATION, shift_y=0.08, scale=0.15)  # the crop is found automatically


def scene_pictures(number: int) -> tuple[NDArray[np.uint8], int]:
    """One for each of SIDES, and the number of their lattice."""
    rng = np.random.default_rng([FIRST_SEED, number, 1])
    seed, surface = (
        FIRST_SEED + int(rng.integers(1 << 48)),
        str(rng.choice(list(SHARES), p=list(SHARES.values()))),
    )
    scene, lattice = random_scene(seed, surface), RECONSTRUCTIONS[surface].crystal.lattice
    if rng.random() < STRONG_SHARE:
        scene = replace(scene, wafer=replace(scene.wafer, extra_rod_strength=rng.uniform(*STRONG_RANGE)))
    camera = Camera(scene, *RENDER_SIZE, seed, PREPARATION.crop)
    planes = rng.integers(12, size=len(SIDES)) + np.array(SIDES) / 2
    azimuths_deg = planes * SYMMETRIES_DEG[lattice] + rng.uniform(-REACH_DEG, REACH_DEG, len(SIDES))
    return np.array([recorded(rng, camera.expose(own)) for own in azimuths_deg]), LATTICES.index(lattice)


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Each target is a lattice's number and a side. Only that lattice's output is trained."""
    logits = outputs.gather(1, targets[:, :1])
    return nn.functional.binary_cross_entropy_with_logits(logits, 1.0 - targets[:, 1:])


def main(
    output: Annotated[Path, typer.Option("-o", "--output")],
    scenes: int = 36000,
    steps: int = 11000,
    batch_size: int = 64,
    seed: int = 0,
) -> None:
    """Train the axis network."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for the workers
    with multiprocessing.get_context("spawn").Pool(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        rendered, device = pool.map(scene_pictures, range(scenes), chunksize=200), best_device()
    pictures = torch.from_numpy(np.concatenate([own for own, _ in rendered])).to(device)
    targets = torch.tensor([(lattice, side) for _, lattice in rendered for side in SIDES], device=device)
    torch.manual_seed(seed)
    load_weights(network := SmallNetwork(), BUNDLED)
    network.resnet.fc = nn.Linear(network.resnet.fc.in_features, len(LATTICES))

    def batch(step: int) -> tuple[Tensor, Tensor]:
        chosen = torch.randint(len(pictures), (batch_size,), device=device)
        shown = augment(pictures[chosen, None] / 255, AUGMENTATION)
        return shown.flip(-1) if step % 2 else shown, targets[chosen]

    plan = Plan(steps, 2e-3, 0.05, warmup_steps=steps // 30, clip_gradients=True, seed=seed)
    train(
        network,
        batch,
        loss,
        plan,
        report=lambda done: print(
            f"step {done.step}  {done.seconds:.0f} s  loss {done.loss:.3f}", flush=True
        ),
    )
    provenance = {"pictures": len(pictures), "steps": steps, "batch_size": batch_size, "seed": seed}
    info = ModelInfo(provenance={"recipe": "axes", "data": "simulated", **provenance})
    export(network, info, output, rendered[0][0] * np.uint16(257))


if __name__ == "__main__":
    typer.run(main)
