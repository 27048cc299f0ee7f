"""A wafer on a motor, in front of a camera. It knows the truth that rheedd has to find."""

from dataclasses import dataclass
from pathlib import Path

from rheedd.angles import wrap
from rheedd.defaults import DEFAULT_FPS
from rheedd.frames.sidecar import Sidecar, write_sidecar
from rheedd.sim.motor import Motor
from rheedd.sim.scene import Scene
from rheedd.sim.video import simulate_video

FPS = DEFAULT_FPS
WIDTH, HEIGHT = 340, 320


@dataclass
class SimulatedLab:
    """azimuth = sign × stage + offset."""

    scene: Scene
    motor: Motor
    offset_deg: float = 0.0
    sign: int = 1

    def azimuth_deg(self, time: float) -> float:
        """Counting whole turns."""
        return self.sign * self.motor.holder_deg(time) + self.offset_deg

    def error_deg(self, target_deg: float, period_deg: float = 180.0) -> float:
        """Where the wafer comes to rest, minus the target."""
        return wrap(self.azimuth_deg(self.motor.settled_time) - target_deg, period_deg)

    def record(self, path: Path, start_time: float, seconds: float, sidecar: Sidecar | None = None) -> None:
        """Writes the video that a screen grabber would have made of that time."""
        if sidecar:
            write_sidecar(path, sidecar)
        simulate_video(
            path,
            self.scene,
            lambda s: self.azimuth_deg(start_time + s),
            seconds,
            width=WIDTH,
            height=HEIGHT,
            fps=FPS,
        )
