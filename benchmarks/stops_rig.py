"""The real tracker and the real stop logic in front of a simulated chamber, on a simulated clock."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from rheedd.angles import DEG_S_PER_RPM
from rheedd.frames.prepare import prepare
from rheedd.measure.model import Model
from rheedd.messages import StageSample, Stop
from rheedd.results import Angle
from rheedd.sim.camera import WHOLE_FRAME, Camera
from rheedd.sim.lab import FPS, SimulatedLab
from rheedd.sim.motor import Motor
from rheedd.sim.scene import Scene, clear_scene, random_chamber, random_wafer
from rheedd.sim.video import EXPOSURE_SHARE
from rheedd.stop.planner import StopPlanner
from rheedd.stop.settings import StageSettings, StopSettings
from rheedd.track.tracker import Tracker

START = 1_800_000_000.0
FIRST_SEED = 900_000_000  # far from the chambers that the bundled model was trained on
STAMP_JITTER_S = 0.001
CLOCK_S = 0.002  # the uncertainty that frames and samples state
DELIVERY_S = 0.02
TIMER_LATE_S = 0.002
SAMPLE_EVERY = 9  # frames
STAGE_SCATTER_DEG = 0.05
LEAD = {"latency_s": 0.3, "latency_jitter_s": 0.005, "deceleration_deg_s2": 17.5}


@cache
def model() -> Model:
    return Model()


def chamber(number: int, wafer: int, rpm: float) -> SimulatedLab:
    """Even numbers are well-aligned chambers; odd ones are drawn from the simulator's whole range."""
    seed = FIRST_SEED + number
    if number % 2:
        scene = Scene(random_chamber(seed), random_wafer(seed + 1000 * wafer))
    else:
        scene = clear_scene(seed, wafer=wafer)
    dice = random.Random(f"{number} {wafer} {rpm}")
    motor = Motor(seed=dice.getrandbits(32))
    motor.turn(START - 100, dice.choice((-1, 1)) * rpm * DEG_S_PER_RPM * dice.uniform(0.97, 1.03))
    return SimulatedLab(scene, motor, dice.uniform(0, 360), dice.choice((-1, 1)))


def track(chamber: SimulatedLab) -> Iterator[Angle]:
    """An estimate for each frame from START on. Each frame is rendered when it is asked for."""
    preparation = model().preparation()
    camera = Camera(chamber.scene, 192, 108, chamber.scene.wafer.seed, preparation.crop)
    preparation = preparation.model_copy(update={"crop": WHOLE_FRAME})
    tracker, dice = Tracker(model()), random.Random(chamber.offset_deg)
    for number in range(10**9):
        time = START + number / FPS
        azimuth_deg = chamber.azimuth_deg(time)
        frame = camera.expose(azimuth_deg, chamber.azimuth_deg(time + EXPOSURE_SHARE / FPS) - azimuth_deg)
        yield tracker.update(time + dice.gauss(0, STAMP_JITTER_S), prepare(frame, preparation))


@dataclass
class Daemon:
    """What the daemon's loop does, without its sockets."""

    settings: StopSettings
    dice: random.Random
    now: float = START
    frames: int = 0
    control: StopPlanner = field(init=False)

    def __post_init__(self) -> None:
        self.control = StopPlanner(
            self.settings, StageSettings(), {}, period_deg=180, boot_id="bench", started_time=START
        )

    def play(self, angles: Iterable[Angle], stage: "StageSource | None" = None) -> Iterator[Stop]:
        """Yields each stop event, with `now` set to its moment."""
        yield from self.control.take_events()
        for angle in angles:
            arrival = angle.frame_time + DELIVERY_S
            deadline = self.control.next_deadline()
            if deadline is not None and deadline < arrival:
                self.now = min(deadline + self.dice.uniform(0, TIMER_LATE_S), arrival)
                self.control.tick(self.now)
                yield from self.control.take_events()
            self.now, self.frames = arrival, self.frames + 1
            self.control.on_angle(self.now, angle, CLOCK_S)
            if stage and self.frames % SAMPLE_EVERY == 0:
                self.control.on_stage(self.now, [stage.sample(angle.frame_time, self.dice)])
                self.control.tick(self.now)
            yield from self.control.take_events()


@dataclass(frozen=True)
class StageSource:
    motor: Motor
    skew_s: float = 0.0
    stated_s: float | None = CLOCK_S

    def sample(self, time: float, dice: random.Random) -> StageSample:
        angle_deg = self.motor.angle_deg(time) + dice.gauss(0, STAGE_SCATTER_DEG)
        return StageSample(
            angle_deg=angle_deg % 360, time=time + self.skew_s, time_uncertainty_s=self.stated_s
        )
