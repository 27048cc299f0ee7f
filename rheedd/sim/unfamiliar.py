"""Pictures that hold no azimuth. A model learns from them to answer "I don't know"."""

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]


def noise(rng: np.random.Generator, width: int, height: int) -> Grey:
    """Grain, blotches or stripes."""
    cells = np.exp(rng.uniform(np.log(2), np.log([height, width]))).astype(int)
    field = cv2.resize(rng.standard_normal(cells), (width, height), interpolation=cv2.INTER_CUBIC)
    return _grainy(rng, rng.uniform(10, 160) * (1 + rng.uniform(0, 0.5) * field))


def desktop(rng: np.random.Generator, width: int, height: int) -> Grey:
    """Windows, text and plotted lines, as when a screen grabber looks at the wrong place."""
    picture = np.full((height, width), rng.integers(256), np.uint8)
    for _ in range(rng.integers(3, 25)):
        first, second = rng.integers(-10, (width, height), (2, 2)).tolist()
        shade, kind = (int(rng.integers(256)),), rng.random()
        if kind < 0.4:
            cv2.rectangle(picture, first, second, shade, -1)
        elif kind < 0.55:
            cv2.line(picture, first, second, shade)
        else:
            text = "".join(map(chr, rng.integers(48, 123, 20)))
            cv2.putText(picture, text, first, 0, rng.uniform(0.001, 0.004) * width, shade)
    return picture


def rings(rng: np.random.Generator, width: int, height: int) -> Grey:
    """The rings of a polycrystalline film, or the glow of an amorphous one, below a shadow edge."""
    y, x = np.mgrid[:height, :width] / width
    edge = rng.uniform(0, 0.2)
    radius = np.hypot(x - rng.normal(0.5, 0.05), y - edge + rng.uniform(0.05, 0.2))
    light = 1 / (1 + (radius / rng.uniform(0.2, 0.8)) ** 2)
    for ring in rng.uniform(0.1, 0.7, rng.integers(0, 7)):
        light *= 1 + rng.uniform(0, 0.8) * np.exp(-(((radius - ring) / rng.uniform(0.005, 0.04)) ** 2))
    return _grainy(rng, rng.uniform(40, 200) * (0.05 + light * np.clip((y - edge) * 40, 0, 1)))


def unfamiliar_picture(rng: np.random.Generator, width: int, height: int) -> Grey:
    """One of the kinds above, at random."""
    return (noise, desktop, rings)[rng.integers(3)](rng, width, height)


def _grainy(rng: np.random.Generator, picture: NDArray[np.floating]) -> Grey:
    return np.asarray(np.clip(picture + rng.normal(0, rng.uniform(0, 5), picture.shape), 0, 255), np.uint8)
