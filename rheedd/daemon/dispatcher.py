"""Feeds the stop logic, and sends what comes of it to subscribers, then plugins, the log and the ledger.

A video's result alone goes to the ledger first, so that no restart can send it again. All of it runs on the
loop's thread, except the wait for that write.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel

from rheedd import messages
from rheedd.config import Config
from rheedd.daemon.event_log import EventLog
from rheedd.daemon.log import log
from rheedd.daemon.loop import Call
from rheedd.daemon.plugins.plugin import Plugin
from rheedd.daemon.sockets.publisher import Publisher
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.surface_changes import SURFACE_MEMORY, SurfaceChanges
from rheedd.daemon.workers.analysis_process import Finding
from rheedd.daemon.workers.live import NO_PICTURE_S
from rheedd.daemon.workers.live_process import Tracked
from rheedd.frames.sidecar import Sidecar
from rheedd.messages import DaemonStatus, Health, Json, StageSample, Video
from rheedd.results import Analysis, Angle, Fit, Turn
from rheedd.stop.aim import azimuth_of
from rheedd.stop.offset_measurement import RecordingFile
from rheedd.stop.planner import StopPlanner
from rheedd.view import Framing

PLANNER_MEMORY = "control"
MIN_DISARMING_STEP_S = 0.1  # after a smaller step of the clock, a new lock is enough
QUIET_BEFORE_NOW_S = 0.25
QUIET_AFTER_NOW_S = 0.05  # other threads still have to pass it on
STORE_TURN_EVERY_S = 60.0
STORE_WITHIN_S = 1.0  # after that a result is published all the same, as on a full disk


def new_planner(config: Config, period_deg: float, boot_id: str, memory: str | None = None) -> StopPlanner:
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
        config: Config,
        period_deg: float,
        publisher: Publisher,
        ledger: Ledger,
        health: Callable[[], dict[str, Health]],
        post: Callable[[Call], None],
        model_bytes: bytes = b"",
    ) -> None:
        self.plugins: Sequence[Plugin] = ()
        self.epoch = 0  # rises when the tracker must forget what it has seen
        self._planner = new_planner(config, period_deg, publisher.boot_id, ledger.memory.get(PLANNER_MEMORY))
        self._publisher, self._ledger, self._health = publisher, ledger, health
        if ledger.last_video:  # for a subscriber that missed it when the daemon was killed
            publisher.latest["video"] = ledger.last_video
        self._post, self._waiter = post, ThreadPoolExecutor(1, "ledger wait")
        self._unsent: deque[tuple[Json, Video, float | None]] = deque()
        self._event_log, self._changes = EventLog(), SurfaceChanges(ledger.memory.get(SURFACE_MEMORY))
        self._turn_stored_at = self._recorded_at = -math.inf
        self._recorded = Fit()  # the end of the latest recording, for naming the axes
        self._config, self._period_deg, self._model_bytes = config, period_deg, model_bytes
        self._framing: Framing | None = None  # of the live picture
        self._wafer = self._planner.status(time.time()).wafer
        self._angle: Angle | None = None
        self._angle_at = 0.0

    def configure(
        self, config: Config, period_deg: float, new_picture: bool, model_bytes: bytes = b""
    ) -> None:
        self._config, self._period_deg, self._model_bytes = config, period_deg, model_bytes
        self._reconfigure(new_picture)
        self.epoch += new_picture

    def _reconfigure(self, new_picture: bool) -> None:
        config, period_deg = self._config, self._period_deg
        self._planner.configure(
            time.time(),
            config.stop,
            config.stage,
            config.directions,
            period_deg=period_deg,
            delay_s=config.live.delay_s,
            new_picture=new_picture,
        )
        self._flush()

    def on_tracked(self, tracked: Tracked) -> None:
        angle, self._framing = tracked.angle, tracked.framing
        if tracked.epoch != self.epoch:
            angle = _unlocked(angle, "starting afresh")
        self._planner.on_angle(time.time(), angle, tracked.time_uncertainty_s)
        self._flush()
        self._send("angle", angle)
        self._angle, self._angle_at = angle, time.monotonic()
        self._event_log.angle(angle, self._wafer)
        if tracked.turn and tracked.epoch == self.epoch:
            event = self._send("turn", tracked.turn.model_copy(update={"wafer": self._wafer}))
            self._notice(tracked.turn, self._wafer)
            if time.monotonic() - self._turn_stored_at >= STORE_TURN_EVERY_S:
                self._turn_stored_at = time.monotonic()
                self._ledger.save_turn(event, tracked.pictures)

    def _notice(self, seen: Analysis | Turn, wafer: str | None) -> None:
        if change := self._changes.notice(seen, wafer):
            self._send("change", change)
            self._event_log.change(change)
            self._ledger.remember(SURFACE_MEMORY, self._changes.memory)

    def on_finding(self, finding: Finding) -> None:
        record, sidecar = finding.record, finding.sidecar
        first = self._ledger.copies.add(finding.analysis.video, record)
        modified_time = record.stamp.modified_ns / 1e9
        file = RecordingFile(
            modified_time=min(modified_time, first.modified_time),
            sidecar=sidecar or Sidecar(),
            sidecar_unread=sidecar is None and bool(record.stamp.sidecar_ns),
            seen_before=(first.name, first.generation) != (finding.analysis.video, record.generation),
            partial=finding.partial,
            revision=record.revision,
        )
        video = self._planner.on_video(time.time(), finding.analysis, file)
        self._flush()
        self._recorded, self._recorded_at = (video, *video.segments)[-1], time.monotonic()
        event = self._publisher.numbered("video", video)
        self._ledger.save_video(
            record, (sidecar and sidecar.start_time) or modified_time, event, finding.pictures
        )
        self._unsent.append((event, video, finding.analysis_s))
        self._waiter.submit(self._await_ledger, time.monotonic() + STORE_WITHIN_S)

    def _await_ledger(self, deadline: float) -> None:
        self._ledger.flush(deadline - time.monotonic())
        self._post(self._send_video)

    def _send_video(self) -> None:
        event, video, analysis_s = self._unsent.popleft()
        self._deliver("video", event)
        self._event_log.video(video, analysis_s)
        self._notice(video, video.wafer)

    def on_samples(self, samples: list[StageSample]) -> None:
        self._planner.on_stage(time.time(), samples)
        self._flush()

    def on_request(self, request: messages.Request) -> Json:
        if isinstance(request, messages.StatusRequest):
            return self._publisher.unnumbered("status", self._status())
        if isinstance(request, messages.NameAxes):
            return self._name_axes(request)
        reply = self._planner.handle(time.time(), request)
        self._flush()
        if isinstance(request, messages.WaferRequest):
            log.info("wafer", wafer=self._wafer)
            self._recorded_at = -math.inf
            self._forget_picture("the wafer was changed")
        return reply

    def _name_axes(self, request: messages.NameAxes) -> Json:
        from rheedd.daemon.axis_naming import (
            name_axes,
        )  # the daemon need not load the estimator's libraries till now

        azimuth_deg = azimuth_of(request.azimuth_deg, self._config.directions)
        fresh = time.monotonic() - self._recorded_at < self._config.stage.offset_max_age_s
        seen = self._angle or (self._recorded if fresh else Fit(reason="no recent recording shows it"))
        reply = name_axes(seen, azimuth_deg, self._config, self._model_bytes)
        if self._recorded.map_deg is not None:  # it is from before the renaming
            self._recorded = self._recorded.model_copy(
                update={"map_deg": self._recorded.map_deg + reply["shift_deg"]}
            )
        log.info("axes named", wafer=self._wafer, **reply)
        self._reconfigure(new_picture=True)  # azimuths have changed their meaning
        return reply

    def on_clock_step(self, step_s: float) -> None:
        log.warning("clock stepped", step_s=round(step_s, 3))
        if abs(step_s) >= MIN_DISARMING_STEP_S:
            self._planner.clock_stepped(time.time(), step_s)
        self._forget_picture("the clock was set")

    def tick(self) -> None:
        self._planner.tick(time.time())
        self._flush()

    def shut_down(self) -> None:
        self._planner.shut_down(time.time())
        self._flush()
        self._waiter.shutdown()
        while self._unsent:  # the loop has ended, and the next start will find these in the ledger
            self._send_video()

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

    def _forget_picture(self, why: str) -> None:
        self.epoch += 1
        if angle := self._withdraw_angle(why):
            self._planner.on_angle(time.time(), angle)
        self._flush()

    def _withdraw_angle(self, why: str) -> Angle | None:
        """`status` must not go on showing a lock that nothing supports any longer."""
        if self._angle is None:
            return None
        angle, self._angle = _unlocked(self._angle, why), None
        self._publisher.latest["angle"] = self._publisher.latest["angle"] | angle.model_dump()
        self._event_log.angle(angle, self._wafer)
        return angle

    def _flush(self) -> None:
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
        for plugin in self.plugins:
            plugin.deliver(topic, event)


def _unlocked(angle: Angle, why: str) -> Angle:
    return Angle(frame_time=angle.frame_time, period_deg=angle.period_deg, reason=why)
