"""Seeded turns in simulated chambers, which tests and benchmarks share."""

from pathlib import Path

import numpy as np

from rheedd.frames.clip import Clip
from rheedd.frames.prepare import prepare
from rheedd.measure.model import Model
from rheedd.measure.wafer_map import WaferMap
from rheedd.results import Analysis
from rheedd.sim.camera import Camera
from rheedd.sim.rotation import Rotation
from rheedd.sim.scene import Scene
from rheedd.sim.variety import any_display, any_scene
from rheedd.sim.video import camera_frames, grabbed_frames, simulate_video
from rheedd.track.recording import analyze_clip
from rheedd.track.surface import Baseline, surface_state
from rheedd.view import WHOLE_FRAME, Crop, Preparation
from tests.track.turning import CROP_PX


def in_memory(
    scene: Scene, truth: Rotation, seconds: float, seed: int, *, grabbed: bool = False, fps: float = 18
) -> Clip:
    """The default crop of a simulated camera, with no codec."""
    camera, preparation = Camera(scene, 192, 108, seed, Crop()), Preparation(crop=WHOLE_FRAME)
    frames = (grabbed_frames if grabbed else camera_frames)(camera, truth, seconds, fps, seed)
    times_s, pictures = map(
        np.array, zip(*((time_s, prepare(frame, preparation)) for time_s, frame in frames), strict=True)
    )
    return Clip(pictures, times_s, times_s)


def filmed(seed: int, folder: Path) -> tuple[Path, Rotation, bool]:
    """The video, its true rotation, and whether it has a grabber's timing."""
    rng, path = np.random.default_rng([seed, 8]), folder / f"{seed}.mp4"
    rate_deg_s = 6 * rng.choice((-1, 1)) * rng.choice((2, 3, 3, 5)) * rng.uniform(0.97, 1.03)
    truth, grabbed = Rotation.steady(rng.uniform(0, 360), rate_deg_s), bool(rng.random() < 0.6)
    if not path.exists():
        scene, display = any_scene(seed)[1], any_display(seed)
        simulate_video(
            path, scene, truth, 400 / abs(rate_deg_s), width=288, height=272, display=display, grabbed=grabbed
        )
    return path, truth, grabbed


class Chamber:
    """Analyses turns as a series."""

    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._rng, self._grabbed = model, np.random.default_rng([seed, 9]), bool(seed % 2)
        self._wafer_map: WaferMap | None = None
        self._baseline: Baseline | None = None

    def turn(self, scene: Scene) -> tuple[Analysis, Scene, Rotation]:
        rng = self._rng
        truth = Rotation.steady(rng.uniform(0, 360), rng.choice((-1, 1)) * rng.uniform(15, 30))
        clip = in_memory(
            scene, truth, 390 / abs(truth.rates_deg_s[0]), int(rng.integers(2**31)), grabbed=self._grabbed
        )
        result, details = analyze_clip(clip, self._model, "", wafer_map=self._wafer_map)
        if result.azimuth_deg is not None:
            surface, self._baseline = surface_state(
                details.solution, details.features, CROP_PX, self._baseline
            )
            result, self._wafer_map = result.model_copy(update=dict(surface)), details.wafer_map
        return result, scene, truth
