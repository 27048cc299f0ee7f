"""The daemon's only way into the stop logic.

The daemon passes in requests, angles, recordings and stage samples, and publishes `take_events()` after each
call. A stop is armed only by a request or by `stop.always_at`. A refused request raises InputError and
changes nothing.
"""

import math
from collections.abc import Iterable, Mapping

from rheedd import messages
from rheedd.errors import ConfigError, InputError
from rheedd.messages import TIME_UNCERTAINTY_S, Json, PlannerStatus, Stop, StopAt, Video
from rheedd.results import Analysis, Angle, Fit
from rheedd.stop.aim import Aim, azimuth_of
from rheedd.stop.align import Alignment
from rheedd.stop.context import WAFER_CHANGED, StopContext
from rheedd.stop.obstacle import Obstacle
from rheedd.stop.offset_measurement import RecordingFile
from rheedd.stop.position import PositionStop
from rheedd.stop.settings import StageSettings, StopSettings
from rheedd.stop.state_machine import StopStateMachine
from rheedd.stop.timed import TimedStop

STANDING_TIMEOUT_S = 3600.0
MAX_SAMPLE_AHEAD_S = 300.0
PAIR_EVERY_S = 10.0
PAIR_WHILE_ARMED_EVERY_S = 1.0
QUIET_BEFORE_NOW_S = 0.5  # fitting the stage offset takes milliseconds, and would make `now` late

NO_LEAD = (
    "a timed stop needs stop.latency_s and stop.deceleration_deg_s2: set them, or run `rheedd calibrate`"
)


class StopPlanner:
    def __init__(
        self,
        stop: StopSettings,
        stage: StageSettings,
        directions: Mapping[str, float],
        *,
        period_deg: float,
        boot_id: str,
        started_time: float,
        delay_s: float = 0.0,
        memory: str | None = None,
    ) -> None:
        """`delay_s` is `live.delay_s`. `memory` is the text that `take_memory` gave before a restart."""
        _check(stop, directions)
        self._context = StopContext(stop, stage, delay_s, started_time, memory)
        self._directions, self._period_deg, self._boot_id = dict(directions), period_deg, boot_id
        self._stop: StopStateMachine | None = None
        self._request: StopAt | None = None  # None if the stop comes from `stop.always_at`
        self._asked: tuple[StopAt, StopStateMachine] | None = None  # the latest, which a retry may repeat
        self._count = 0
        self._events: list[Stop] = []
        self._standing_paused = False
        self._calibrate_until = -math.inf
        self._paired_time = -math.inf

    def configure(
        self,
        now: float,
        stop: StopSettings,
        stage: StageSettings,
        directions: Mapping[str, float],
        *,
        period_deg: float,
        delay_s: float = 0.0,
        new_picture: bool = False,
    ) -> None:
        """`new_picture` says that the model, crop or orientation changed, which may change every azimuth."""
        _check(stop, directions)
        if new_picture or stage.sign != self._context.offsets.settings.sign:
            self._abandon("the configuration changed")
        self._drop_standing("the configuration changed")
        self._context.configure(now, stop, stage, delay_s, new_picture)
        self._directions, self._period_deg, self._standing_paused = dict(directions), period_deg, False
        self._advance(now)

    def clock_stepped(self, now: float, step_s: float) -> None:
        """Times from before and after the step cannot be compared, so the stop and the offset are dropped."""
        why = f"the daemon's clock jumped by {step_s:+.1f} s"
        self._abandon(why)
        self._context.start_over(now, why)
        self._calibrate_until = -math.inf

    def recorded_position(self, now: float) -> Fit:
        """Where the newest recording left the wafer. It has no azimuth unless that recording is new."""
        return self._context.recorded_position(now)

    def axes_named(self, now: float, shift_deg: float) -> None:
        """`rheedd name` has added `shift_deg` to every azimuth, so the stop and the offset are dropped."""
        why = "the axes were named"
        self._abandon(why)
        self._context.shift_zero(now, shift_deg, why)
        self._advance(now)

    def shut_down(self, now: float) -> None:
        self._standing_paused = True
        self._abandon("the daemon stopped")

    def on_angle(self, now: float, angle: Angle, time_uncertainty_s: float = TIME_UNCERTAINTY_S) -> None:
        """`time_uncertainty_s` is infinite for a camera whose delay is not set."""
        self._context.add_angle(now, angle, time_uncertainty_s)
        self._advance(now)

    def on_stage(self, now: float, samples: Iterable[messages.StageSample]) -> None:
        for sample in samples:
            if sample.time - now <= MAX_SAMPLE_AHEAD_S:
                self._context.offsets.add_sample(now, sample, direct=False)
        self._advance(now)

    def on_video(self, now: float, analysis: Analysis, file: RecordingFile) -> Video:
        """A recording can set, confirm or void the stage offset. It is too old to time a stop."""
        if file.revision > 1:
            self._context.offsets.withdraw(analysis.video)
        gained = self._context.add_video(now, analysis, file)
        self._advance(now)
        return Video(**dict(analysis), revision=file.revision, **gained)

    def handle(self, now: float, request: messages.Request) -> Json:
        """Returns the fields of the reply, except `ok` and `time`."""
        reply: Json = {}
        stop = None
        match request:
            case StopAt():
                stop = self._stop_at(now, request)
            case messages.Stopped():
                stop = self._named(request.id)
                stop.acknowledge(now, request)
            case messages.Cancel():
                stop, reply = self._cancel(request), {"id": None}
            case messages.Stage():
                if request.time - now > MAX_SAMPLE_AHEAD_S:
                    raise InputError(f"time is {request.time - now:.0f} s ahead of the daemon's clock")
                self._context.offsets.add_sample(now, request, direct=True)
            case messages.WaferRequest():
                self._abandon(WAFER_CHANGED)
                self._context.change_wafer(now, request.name)
                reply = {"wafer": self._context.wafer}
            case messages.Calibrate():
                self._calibrate_until, self._context.calibrate_afresh = (
                    now + request.timeout_s,
                    request.restart,
                )
                self._standing_paused &= not request.timeout_s
                self._drop_standing("gave way to a calibration")
        self._advance(now)
        return {"id": stop.message.id, "stop": stop.message.model_dump(mode="json")} if stop else reply

    def tick(self, now: float) -> None:
        self._advance(now)
        stop = self._active
        every_s = PAIR_WHILE_ARMED_EVERY_S if isinstance(stop, PositionStop) else PAIR_EVERY_S
        stop_time = stop.message.stop_time if stop and stop.cancellable else None
        if abs(now - self._paired_time) >= every_s and (stop_time or math.inf) > now + QUIET_BEFORE_NOW_S:
            self._pair(now)
            self._advance(now)

    def next_deadline(self) -> float | None:
        return self._active.next_deadline() if self._active else None

    def take_events(self) -> list[Stop]:
        events, self._events = self._events, []
        return events

    def take_memory(self) -> str | None:
        """The text to pass as `memory` after a restart, or None if it has not changed."""
        return self._context.take_memory()

    def status(self, now: float) -> PlannerStatus:
        lead, best = self._context.lead, self._context.offset(now)
        obstacle, live = self._stop.waiting_for if self._stop else None, self._context.live
        waiting_for = obstacle.reason if obstacle else None
        return PlannerStatus(
            wafer=self._context.wafer,
            directions=self._directions,
            live=live.watch.is_live(now),
            camera_delay_s=live.delay.delay_s if live.delay else None,
            waiting_for=waiting_for or (None if lead.known or lead.settings.always_at is None else NO_LEAD),
            offset=None if isinstance(best, Obstacle) else best.offset,
            offset_reason=best.reason if isinstance(best, Obstacle) else None,
            lead=lead.report(),
        )

    @property
    def _active(self) -> StopStateMachine | None:
        return self._stop if self._stop and self._stop.active else None

    def _abandon(self, why: str) -> None:
        if self._active:
            self._active.abandon(why)

    def _advance(self, now: float) -> None:
        """Advances the stop. If none is active, it arms the standing stop of `stop.always_at`."""
        if self._stop:
            self._stop.advance(now)
        target = self._context.lead.settings.always_at
        if target is not None and not self._active and not self._standing_paused and self._can_time(now):
            self._request = None
            self._arm(now, StopAt(azimuth_deg=target, timeout_s=STANDING_TIMEOUT_S))

    def _can_time(self, now: float) -> bool:
        return self._context.lead.known or now < self._calibrate_until

    def _stop_at(self, now: float, request: StopAt) -> StopStateMachine:
        aim, last = self._aim(request), self._stop
        if same := self._repeated(now, request):
            if (aim, request.mode) != (same.aim, same.message.mode):
                raise InputError(f"request_id repeats that of stop {same.message.id}, which has another aim")
            return same
        if request.mode == "timed" and not self._can_time(now):
            raise InputError(NO_LEAD)
        if isinstance(last, PositionStop):
            last.give_way()
        self._drop_standing("gave way to a request")
        if last and last.active:
            raise InputError(f"stop {last.message.id} is still {last.message.state}: wait, or cancel it")
        self._request, self._standing_paused = request, False
        stop = self._arm(now, request)
        self._asked = request, stop
        return stop

    def _drop_standing(self, why: str) -> None:
        if self._stop and self._stop.cancellable and self._request is None:
            self._stop.cancel(why)

    def _repeated(self, now: float, request: StopAt) -> StopStateMachine | None:
        """The stop that this request has armed already, if it is a client's retry.

        A retry may arrive after its stop was carried out or cancelled, and must not arm a second one.
        """
        if request.request_id is None or not self._asked:
            return None
        first, stop = self._asked
        return (
            stop if request.request_id == first.request_id and (stop.active or now < stop.deadline) else None
        )

    def _aim(self, request: StopAt) -> Aim:
        return Aim.of(request, self._directions, self._period_deg, self._context.lead.settings.tolerance_deg)

    def _arm(self, now: float, request: StopAt) -> StopStateMachine:
        aim = self._aim(request)
        self._count += 1
        message = Stop(
            id=f"{self._boot_id[:8]}-{self._count}",
            mode=request.mode,
            state="armed",
            target_deg=aim.target_deg,
            period_deg=aim.period_deg,
            expires=now + request.timeout_s,
            calibration=request.mode == "timed" and now < self._calibrate_until,
        )
        if message.calibration:
            self._calibrate_until = -math.inf
        if request.mode == "position":
            self._pair(now)
        if request.mode == "align":
            self._stop = Alignment(message, aim, self._publish, self._context, request.max_moves)
        else:
            kind = TimedStop if request.mode == "timed" else PositionStop
            self._stop = kind(message, aim, self._publish, self._context)
        self._stop.start(now)
        return self._stop

    def _publish(self, message: Stop) -> None:
        self._events.append(message)

    def _cancel(self, request: messages.Cancel) -> StopStateMachine | None:
        stop = self._named(request.id) if request.id else self._stop
        if request.id is None or self._request is None:
            self._standing_paused, self._calibrate_until = True, -math.inf
        if not stop or not stop.cancellable:
            return None
        stop.cancel("asked for")
        return stop

    def _named(self, stop_id: str) -> StopStateMachine:
        if not self._stop or self._stop.message.id != stop_id:
            raise InputError(f"{stop_id!r} is not the latest stop; the daemon may have restarted")
        return self._stop

    def _pair(self, now: float) -> None:
        self._paired_time = now
        self._context.offsets.refresh(now, self._context.live)


def _check(stop: StopSettings, directions: Mapping[str, float]) -> None:
    try:
        azimuth_of(0.0 if stop.always_at is None else stop.always_at, directions)
    except InputError as error:
        raise ConfigError(f"stop.always_at: {error}") from error
