"""The stop logic on a simulated clock, with a motor and estimates that are as good as they claim."""

import random

from rheedd.angles import fold, wrap
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import Stage, StageSample, StopAt, Stopped
from rheedd.results import Analysis, Angle, Segment
from rheedd.sim.motor import Motor
from rheedd.stop.offset_measurement import RecordingFile
from rheedd.stop.planner import StopPlanner
from rheedd.stop.settings import StageSettings, StopSettings

START = 1_800_000_000.0
FRAME_S = 1 / 18
LEAD = {"latency_s": 0.3, "latency_jitter_s": 0.005, "deceleration_deg_s2": 17.5}


class Rig:
    def __init__(self, stop=LEAD, stage=None, *, rate=6.0, sign=1, offset=37.0, **motor):
        self.now, self.sign, self.offset = START, sign, offset
        self.settings = StopSettings(**stop), StageSettings(**(stage or {}))
        self.motor = Motor(20.0, **motor)
        self.motor.turn(START - 1000, rate)
        self.random = random.Random(1)
        self.events, self.memory, self.boots = [], None, 0
        self.picture = {}  # overrides of each Angle; None for no frames
        self.noise_deg, self.clock_s = 0.02, 0.002
        self.shadow = None  # the stage angle that a holder covers
        self.stage_skew_s = None  # None for no stage samples
        self.stage_clock_s = 0.002
        self.stage_logged = False  # from a plugin, and so with no telling arrival times
        self.obeys = self.acknowledges = True
        self._next_frame = self._next_sample = START
        self.mounting, self.lattice, self.period = "m1", "square", 180
        self.delay_s = 0.0  # of the camera, which its frames' stamps do not show
        self.restart(START - 2000)

    def restart(self, started_time=None):
        self.boots += 1
        self.control = StopPlanner(
            *self.settings,
            {"[110]": 0, "[1-10]": 90},
            period_deg=180,
            boot_id=f"b{self.boots}",
            started_time=started_time or self.now,
            memory=self.memory,
        )

    def azimuth(self, time):
        return self.sign * self.motor.holder_deg(time) + self.offset

    def rate(self, time):
        return round((self.azimuth(time) - self.azimuth(time - 0.25)) * 4, 4)

    def error(self, target=0.0, period=180):
        return wrap(self.azimuth(self.motor.settled_time) - target, period)

    def turn(self, rate):
        self.motor.turn(self.now, rate)

    @property
    def stop(self):
        return self.events[-1]

    def states(self):
        states = [event.state for event in self.events if event.id == self.stop.id]
        return [state for state, before in zip(states, [None, *states], strict=False) if state != before]

    def ask(self, request):
        try:
            return self.control.handle(self.now, request)
        finally:
            self.collect()

    def arm(self, azimuth=0.0, **fields):
        return self.ask(StopAt(azimuth_deg=azimuth, **fields))["id"]

    def collect(self):
        self.memory = self.control.take_memory() or self.memory
        events = self.control.take_events()
        self.events += events
        for event in events:
            if event.state == "now" and self.obeys:
                self.motor.stop(self.now)
                if self.acknowledges:
                    self.ask(Stopped(id=event.id))

    def run(self, seconds, until=None):
        end = self.now + seconds
        while self.now < end and not (until and self.events and self.stop.state in until):
            self.step()

    def step(self):
        self._next_frame = max(self._next_frame, self.now)
        self.now = max(self.now, min(self._next_frame, self.control.next_deadline() or self._next_frame))
        if self.now >= self._next_frame:
            self._next_frame = self.now + FRAME_S
            if self.picture is not None:
                self.control.on_angle(self.now, self.angle(), self.clock_s)
            if self.stage_skew_s is not None and self.now >= self._next_sample:
                self._next_sample = self.now + 0.5
                sample = self.sample(self.now, self.stage_skew_s, self.stage_clock_s)
                if self.stage_logged:
                    self.control.on_stage(self.now, [sample])
                else:
                    self.ask(Stage(**dict(sample)))
        self.control.tick(self.now)
        self.collect()

    def angle(self):
        stamp = self.now - 0.01
        time = stamp - self.delay_s
        moving = abs(self.rate(time)) > 1.0
        if abs(self.rate(time) - self.rate(time - 0.5)) > 0.01:
            changing = {"reason": "the speed is changing", "cause": "changing_speed"}
            fields = self.picture if "cause" in self.picture else changing
            return Angle(**{"frame_time": stamp, "moving": moving} | fields)
        azimuth = self.azimuth(time) + self.random.gauss(0, self.noise_deg)
        fields = {
            "status": "locked",
            "azimuth_deg": fold(azimuth, self.period),
            "period_deg": self.period,
            "lattice": self.lattice,
            "mounting": self.mounting,
            "map_deg": fold(azimuth, 360),
            "moving": moving,
            "rate_deg_s": self.rate(time),
            "uncertainty_deg": 0.15,
            "rate_uncertainty_deg_s": 0.002,
            "shadowed": self.shadow is not None
            and abs(wrap(self.motor.angle_deg(time) - self.shadow, 360)) < 5,
        }
        return Angle(**{"frame_time": stamp} | fields | self.picture)

    def timed_stop(self, azimuth=0.0, rate=None, **fields):
        if rate:
            self.turn(rate)
            self.run(6)
        self.arm(azimuth, **fields)
        self.run(200, until=("done", "failed", "expired"))
        return self.stop

    def align(self, azimuth=0.0, *, by_hand=False, stuck=False, **fields):
        """Drives wherever it is told. Returns the last event, and keeps the moves in `driven`."""
        self.arm(azimuth, mode="align", **fields)
        self.driven = []
        while self.stop.state in ("armed", "planned"):
            if self.stop.moves == len(self.driven):
                self.step()
                continue
            plan = self.stop
            self.driven.append(plan.stage_deg)
            if by_hand:
                self.ask(Stopped(id=plan.id, stage_deg=plan.stage_deg, moving=True))
                self.run(self.random.uniform(1, 8))
            if not stuck:
                self.motor.go_to(self.now, plan.stage_deg)
            if not by_hand:
                self.run(self.motor.settled_time - self.now)
                if self.stop.state == "planned":
                    self.ask(Stopped(id=plan.id, stage_deg=plan.stage_deg))
        return self.stop

    def position(self, azimuth=0.0, **fields):
        """The true error at the position that is named now, or the reason why none is."""
        stop_id = self.arm(azimuth, mode="position", timeout_s=0.01, **fields)
        planned = [event for event in self.events if event.id == stop_id and event.state == "planned"]
        self.run(0.1)
        if not planned:
            return self.stop.reason
        self.stage_deg = planned[0].stage_deg
        return wrap(self.sign * self.stage_deg + self.offset - azimuth, fields.get("period_deg", 180))

    def sample(self, time, skew_s=0.0, clock_s=0.002, scatter_deg=0.0):
        angle = (self.motor.angle_deg(time) + self.random.gauss(0, scatter_deg)) % 360
        return StageSample(angle_deg=angle, time=time + skew_s, time_uncertainty_s=clock_s)

    def log(self, start, end, every_s=2.16, **options):
        count = int((end - start) / every_s)
        self.control.on_stage(self.now, [self.sample(start + n * every_s, **options) for n in range(count)])
        self.collect()

    def video(
        self,
        start,
        spans=((0, 120),),
        *,
        name="a.mp4",
        fields=None,
        shadows=(),
        revision=1,
        partial=False,
        frame_rate_assumed=False,
        mounting=True,
        file=None,
        **sidecar,
    ):
        segments = [
            Segment(
                **{
                    "status": "locked",
                    "time_s": first,
                    "end_s": last,
                    "azimuth_deg": fold(self.azimuth(start + first), 180),
                    "rate_deg_s": round(
                        (self.azimuth(start + last) - self.azimuth(start + first)) / (last - first or 1), 6
                    ),
                    "uncertainty_deg": 0.15,
                }
                | (fields or {})
            )
            for first, last in spans
        ]
        analysis = Analysis(
            video=name,
            status=segments[0].status,
            cause=segments[0].cause,
            mounting=self.mounting if mounting is True else mounting,
            segments=segments,
            shadows_s=list(shadows),
            frame_rate_assumed=frame_rate_assumed,
        )
        if sidecar.get("start_time"):
            sidecar.setdefault("time_uncertainty_s", 0.02)
        given = {"modified_time": start + spans[-1][1], "revision": revision, "partial": partial} | (
            file or {}
        )
        event = self.control.on_video(self.now, analysis, RecordingFile(sidecar=Sidecar(**sidecar), **given))
        self.collect()
        return event
