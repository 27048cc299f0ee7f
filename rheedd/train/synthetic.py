"""The bundled model's training pictures: many simulated chambers, a few frames of each."""

import cv2
import numpy as np
from numpy.typing import NDArray

from rheedd.sim.camera import Camera
from rheedd.sim.crystal import RECONSTRUCTIONS, ZINC_BLENDE_001
from rheedd.sim.scene import random_scene
from rheedd.sim.unfamiliar import unfamiliar_picture
from rheedd.view import Preparation

PREPARATION = Preparation()
SIZE = (PREPARATION.width, PREPARATION.height)
RENDER_SIZE = (192, 108)
CODEC_SIZE = (384, 216)  # a codec's blocks are about this fine on a cropped frame
FRAMES_A_SCENE = 4
FIRST_SEED = 1 << 32  # tests and benchmarks use small seeds, so they never see a training scene

# Surfaces whose axes look alike must be common, or a missing half-order streak would seem to name an axis.
SHARES = {
    **{"2x1": 0.56, "2x1+c2x2": 0.08, "2x4": 0.04},
    **{"1x1": 0.1, "c2x2": 0.09, "2x2": 0.02},
    **{"110": 0.015, "111": 0.02, "hexagonal": 0.035, "hexagonal-2x2": 0.01},
    **{"upside down": 0.01, "no crystal": 0.02},
}

Chunk = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.float32]]


def make_chunk(number: int, size: int, shares: dict[str, float] = SHARES) -> Chunk:
    """Pictures, their azimuths, and the period of each one's surface: 0 where the model must not know."""
    cv2.setNumThreads(1)
    rng = np.random.default_rng([FIRST_SEED, number])
    pictures = np.empty((size, *SIZE[::-1]), np.uint8)
    azimuths_deg = rng.uniform(0, 360, size).astype(np.float32)
    periods_deg = np.zeros(size, np.float32)
    for start in range(0, size, FRAMES_A_SCENE):
        part = slice(start, start + FRAMES_A_SCENE)
        kind = str(rng.choice(list(shares), p=list(shares.values())))
        pictures[part] = [recorded(rng, frame) for frame in _frames(rng, kind, azimuths_deg[part].tolist())]
        if kind in RECONSTRUCTIONS and RECONSTRUCTIONS[kind].crystal == ZINC_BLENDE_001:
            periods_deg[part] = RECONSTRUCTIONS[kind].period_deg
    return pictures, azimuths_deg, periods_deg


def _frames(rng: np.random.Generator, kind: str, azimuths_deg: list[float]) -> list[NDArray[np.uint8]]:
    if kind == "no crystal":
        return [unfamiliar_picture(rng, *RENDER_SIZE) for _ in azimuths_deg]
    if kind == "upside down":
        return [np.ascontiguousarray(frame[::-1]) for frame in _frames(rng, "2x1", azimuths_deg)]
    seed = FIRST_SEED + int(rng.integers(1 << 48))
    camera = Camera(random_scene(seed, kind), *RENDER_SIZE, seed, PREPARATION.crop)
    sweep_deg = rng.uniform(0.4, 2.5) if rng.random() < 0.04 else 0.0
    return [camera.expose(azimuth_deg, sweep_deg) for azimuth_deg in azimuths_deg]


def recorded(rng: np.random.Generator, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The frame after a lossy codec, at the network's size, stretched to use all 8 bits."""
    picture: cv2.typing.MatLike = frame
    if rng.random() < 0.7:
        # Video codecs smooth grain away before they lose detail, and a coloured screen has little luma.
        dimmed = cv2.convertScaleAbs(cv2.GaussianBlur(frame, (3, 3), 0.6), alpha=rng.uniform(0.3, 1))
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(20, 95)))
        encoded = cv2.imencode(".jpg", cv2.resize(dimmed, CODEC_SIZE), quality)[1]
        picture = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    small = cv2.resize(picture.astype(np.float32), SIZE, interpolation=cv2.INTER_AREA)
    return np.asarray(small * (255 / max(small.max(), 1)) + 0.5, np.uint8)
