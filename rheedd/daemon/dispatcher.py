"""Passes every input to the stop logic, and sends the resulting events out. It runs on the loop's thread.

An event goes to subscribers first, and then to plugins, the log and the ledger. A video's result is the
exception: it is stored before it is sent, so that a restart cannot send it a second time.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from pydantic import BaseModel

from rheedd import messages
from rheedd.config import Config
from rheedd.daemon.axis_naming import AxesNamed, check_can_name, name_axes
from rheedd.daemon.event_log import EventLog
from rheedd.daemon.log import log
from rheedd.daemon.loop import Loop
from rheedd.daemon.sockets.publisher import Publisher
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.supervisor import Supervisor
from rheedd.daemon.surface_changes import SURFACE_MEMORY, SurfaceChanges
from rheedd.daemon.workers.analysis import VideoResult
from rheedd.daemon.workers.live import NO_PICTURE_S, FrameResult
from rheedd.errors import InputError
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import DaemonStatus, Health, Json, StageSample, Video
from rheedd.results import Analysis, Angle, Turn
from rheedd.stop.aim import azimuth_of
from rheedd.stop.offset_measurement import RecordingFile
from rheedd.stop.planner import StopPlanner
from rheedd.view import Framing

PLANNER_MEMORY = "control"  # the key in the ledger's `memory` table
MIN_DISARMING_STEP_S = 0.1  # a smaller step of the clock drops only the live lock
QUIET_BEFORE_NOW_S = 0.25
QUIET_AFTER_NOW_S = 0.05  # ZeroMQ's thread and the plugins' threads still have to pass the signal on
STORE_TURN_EVERY_S = 60.0
STORE_WITHIN_S = 1.0  # after this a video's result is sent even if it is not stored, as on a full disk


def new_planner(
    config: Config, period_deg: float, boot_id: str = "", memory: str | None = None
) -> StopPlanner:
    return StopPlanner(
        config.stop,
        config.stage,
        config.directions,
        period_deg=period_deg,
        boot_id=boot_id,
        started_time=time.time(),
        delay_s=config.live.delay_s,
        memory=memory,
    )


class Dispatcher:
    def __init__(
        self,
        supervisor: Supervisor,
        loop: Loop,
        publisher: Publisher,
        ledger: Ledger,
        health: Callable[[], dict[str, Health]],
    ) -> None:
        self.epoch = 0  # is raised when the live tracker must forget what it has seen
        self._supervisor, self._loop, self._publisher = supervisor, loop, publisher
        self._ledger, self._health = ledger, health
        memory = ledger.memory.get(PLANNER_MEMORY)
        self._planner = new_planner(supervisor.config, supervisor.period_deg, publisher.boot_id, memory)
        if ledger.last_video:  # a subscriber may have missed it, if the daemon was killed
            publisher.latest["video"] = ledger.last_video
        self._unsent: deque[tuple[Json, Video, float | None]] = deque()  # videos that are being stored
        self._event_log, self._changes = EventLog(), SurfaceChanges(ledger.memory.get(SURFACE_MEMORY))
        self._wafer = self._planner.status(time.time()).wafer
        self._angle: Angle | None = None  # the latest, while frames keep coming
        self._framing: Framing | None = None  # of the live picture
        self._angle_at = self._turn_stored_at = -math.inf
        self._naming: tuple[float, Future[AxesNamed]] | None = None  # the `name` request in progress

    def configure(self, supervisor: Supervisor) -> None:
        new_picture = supervisor.picture_settings != self._supervisor.picture_settings
        self._supervisor, config = supervisor, supervisor.config
        self.epoch += new_picture
        self._planner.configure(
            time.time(),
            config.stop,
            config.stage,
            config.directions,
            period_deg=supervisor.period_deg,
            delay_s=config.live.delay_s,
            new_picture=new_picture,
        )
        self._send_stops()

    def on_frame(self, result: FrameResult) -> None:
        current = result.epoch == self.epoch
        angle = result.angle if current else _unlocked(result.angle, "starting afresh")
        self._planner.on_angle(time.time(), angle, result.time_uncertainty_s)
        self._send_stops()
        self._send("angle", angle)
        self._angle, self._angle_at, self._framing = angle, time.monotonic(), result.framing
        self._event_log.angle(angle, self._wafer)
        if result.turn and current:
            event = self._send("turn", result.turn.model_copy(update={"wafer": self._wafer}))
            self._send_change(result.turn, self._wafer)
            if time.monotonic() - self._turn_stored_at >= STORE_TURN_EVERY_S:
                self._turn_stored_at = time.monotonic()
                self._ledger.save_turn(event, result.pictures)

    def on_video(self, result: VideoResult) -> None:
        record, sidecar = result.record, result.sidecar
        original = self._ledger.copies.original_of(result.analysis.video, record)
        modified_time = record.stamp.modified_ns / 1e9
        file = RecordingFile(
            modified_time=min(modified_time, original.modified_time),
            sidecar=sidecar or Sidecar(),
            sidecar_unread=sidecar is None and bool(record.stamp.sidecar_ns),
            seen_before=(original.name, original.generation) != (result.analysis.video, record.generation),
            partial=result.partial,
            revision=record.revision,
        )
        video = self._planner.on_video(time.time(), result.analysis, file)
        self._send_stops()
        event = self._publisher.numbered("video", video)
        self._unsent.append((event, video, result.analysis_s))
        send = partial(self._loop.post_slow, self._send_videos, event["seq"])
        self._ledger.save_video(
            record, file.sidecar.start_time or modified_time, event, result.pictures, send
        )
        self._loop.call_later(STORE_WITHIN_S, send)

    def on_samples(self, samples: list[StageSample]) -> None:
        self._planner.on_stage(time.time(), samples)
        self._send_stops()

    def on_request(self, request: messages.Request) -> Json | Future[AxesNamed]:
        if isinstance(request, messages.StatusRequest):
            return self._publisher.unnumbered("status", self._status())
        if isinstance(request, messages.NameAxes):
            return self._name_axes(azimuth_of(request.azimuth_deg, self._supervisor.config.directions))
        reply = self._planner.handle(time.time(), request)
        self._send_stops()
        if isinstance(request, messages.WaferRequest):
            log.info("wafer", wafer=self._wafer)
            self._restart_tracking("the wafer was changed")
        return reply

    def on_clock_step(self, step_s: float) -> None:
        log.warning("clock stepped", step_s=round(step_s, 3))
        if abs(step_s) >= MIN_DISARMING_STEP_S:
            self._planner.clock_stepped(time.time(), step_s)
        self._restart_tracking("the clock was set")

    def tick(self) -> None:
        self._planner.tick(time.time())
        self._send_stops()

    def shut_down(self) -> None:
        self._planner.shut_down(time.time())
        self._send_stops()
        if self._unsent:  # the next start would find these in the ledger, and never send them
            self._ledger.flush(STORE_WITHIN_S)
            self._send_videos(math.inf)

    def seconds_to_deadline(self) -> float | None:
        deadline = self._planner.next_deadline()
        return None if deadline is None else deadline - time.time()

    def is_about_to_stop(self) -> bool:
        stop = self._publisher.latest.get("stop")
        if not stop or not stop["stop_time"] or stop["state"] not in ("planned", "now"):
            return False
        return bool(-QUIET_AFTER_NOW_S < stop["stop_time"] - time.time() < QUIET_BEFORE_NOW_S)

    def publish_status(self) -> DaemonStatus:
        if time.monotonic() - self._angle_at > NO_PICTURE_S:
            self._withdraw_angle("no frames come")
        status = self._status()
        self._publisher.publish("status", status)
        self._event_log.health(status.health)
        return status

    def _status(self) -> DaemonStatus:
        latest: Json = {topic: self._publisher.latest.get(topic) for topic in ("angle", "video", "stop")}
        video = latest["video"] or {}
        latest["mounting"] = self._angle.mounting if self._angle else video.get("mounting")
        latest["framing"] = self._framing if self._angle else video.get("framing")
        return DaemonStatus(**dict(self._planner.status(time.time())), health=self._health(), **latest)

    def _name_axes(self, azimuth_deg: float) -> Future[AxesNamed]:
        """A client repeats a request whose reply is slow. The repeat must not turn the map a second time."""
        if self._naming and self._naming[0] != azimuth_deg:
            raise InputError("the axes are just being given another name: try again")
        if not self._naming:
            position = self._angle or self._planner.recorded_position(time.time())
            check_can_name(position, self._supervisor.config)
            named = self._loop.run_in_thread(
                partial(name_axes, position, azimuth_deg, self._supervisor.config)
            )
            named.add_done_callback(self._on_named)
            self._naming = azimuth_deg, named
        return self._naming[1]

    def _on_named(self, named: Future[AxesNamed]) -> None:
        self._naming = None
        if not named.exception():
            log.info("axes named", wafer=self._wafer, **dict(named.result()))
            self._planner.axes_named(time.time(), named.result().shift_deg)
            self._send_stops()

    def _restart_tracking(self, why: str) -> None:
        self.epoch += 1
        if angle := self._withdraw_angle(why):
            self._planner.on_angle(time.time(), angle)
        self._send_stops()

    def _withdraw_angle(self, why: str) -> Angle | None:
        """Takes the lock out of `status`, which would otherwise go on showing it."""
        if self._angle is None:
            return None
        angle, self._angle = _unlocked(self._angle, why), None
        self._publisher.latest["angle"] = self._publisher.latest["angle"] | angle.model_dump()
        self._event_log.angle(angle, self._wafer)
        return angle

    def _send_videos(self, up_to_seq: float) -> None:
        """Is called twice for each video: when it is stored, and when the wait for that is over."""
        while self._unsent and self._unsent[0][0]["seq"] <= up_to_seq:
            event, video, analysis_s = self._unsent.popleft()
            self._deliver("video", event)
            self._event_log.video(video, analysis_s)
            self._send_change(video, video.wafer)

    def _send_change(self, seen: Analysis | Turn, wafer: str | None) -> None:
        if change := self._changes.update(seen, wafer):
            self._send("change", change)
            self._event_log.change(change)
            self._ledger.remember(SURFACE_MEMORY, self._changes.memory)

    def _send_stops(self) -> None:
        """Follows every call to the planner. It also stores what the planner has learned."""
        sent = [(stop, self._send("stop", stop)) for stop in self._planner.take_events()]
        if (memory := self._planner.take_memory()) is not None:
            self._wafer = self._planner.status(time.time()).wafer
            self._ledger.remember(PLANNER_MEMORY, memory)
        for stop, event in sent:
            self._event_log.stop(stop, self._wafer)
            self._ledger.save_stop(self._wafer, event)

    def _send(self, topic: str, body: BaseModel) -> Json:
        event = self._publisher.numbered(topic, body)
        self._deliver(topic, event)
        return event

    def _deliver(self, topic: str, event: Json) -> None:
        self._publisher.send(topic, event)
        for plugin in self._supervisor.plugins:
            plugin.deliver(topic, event)


def _unlocked(angle: Angle, why: str) -> Angle:
    return Angle(frame_time=angle.frame_time, period_deg=angle.period_deg, reason=why)
