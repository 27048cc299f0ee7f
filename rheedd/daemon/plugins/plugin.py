"""A plugin's thread in the daemon. It has its own queue, so it delays no stop and no other plugin."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from pathlib import Path

from rheedd.config import PluginSettings
from rheedd.daemon.child_process import ChildProcess, ProcessLost
from rheedd.daemon.component import ProcessComponent
from rheedd.daemon.plugins import plugin_process
from rheedd.daemon.plugins.plugin_process import HOOKS, JOIN_THREADS, HookCall, HookReply, PluginReady
from rheedd.messages import Health, Json, StageSample
from rheedd.text import encodable

MAX_ANGLES, MAX_VIDEOS, MAX_STOP_STATES = 32, 1000, 1000
POLL_EVERY_S = 1.0
SLOW_S = 10.0
HUNG_S = 120.0
FAULT_SHOWN_S = 60.0


class EventQueue:
    """Stops go first, and no stop is dropped. Once many wait, only the latest state of each is kept."""

    def __init__(self) -> None:
        self._stops: OrderedDict[Hashable, Json] = OrderedDict()
        self._others = {topic: deque[Json](maxlen=MAX_VIDEOS) for topic in ("video", "change", "turn")}
        self._others["angle"] = deque(maxlen=MAX_ANGLES)
        self._changed = threading.Condition()
        self._woken = False

    def __bool__(self) -> bool:
        return bool(self._stops) or any(self._others.values())

    @property
    def has_stop(self) -> bool:
        return bool(self._stops)

    def put(self, topic: str, event: Json) -> None:
        with self._changed:
            if topic != "stop":
                self._others[topic].append(event)
            elif len(self._stops) < MAX_STOP_STATES and event["id"] not in self._stops:
                self._stops[event["id"], event["seq"]] = event
            else:
                self._stops[event["id"]] = event
            self._changed.notify()

    def get(self, timeout_s: float) -> tuple[str, Json] | None:
        with self._changed:
            if not self and not self._woken:
                self._changed.wait(timeout_s)
            self._woken = False
            if self._stops:
                return "stop", self._stops.popitem(last=False)[1]
            return next(((topic, queue.popleft()) for topic, queue in self._others.items() if queue), None)

    def wake(self) -> None:
        with self._changed:
            self._woken = True
            self._changed.notify()


class Plugin(ProcessComponent[PluginReady]):
    def __init__(
        self,
        settings: PluginSettings,
        folder: Path,
        since_time: float,
        on_samples: Callable[[list[StageSample]], None],
    ) -> None:
        super().__init__(f"plugin {encodable(settings.name)}", plugin_process.__name__, (settings, folder))
        self._since_time, self._on_samples = since_time, on_samples
        self._hooks = frozenset(HOOKS)  # until the process has said which ones it has
        self._events = EventQueue()
        self._calling: tuple[str, float] | None = None
        self._fault: tuple[str, float] | None = None
        self._draining, self._drained = False, threading.Event()

    def deliver(self, topic: str, event: Json) -> None:
        if f"on_{topic}" in self._hooks:
            self._events.put(topic, event)

    def drain(self, until: float) -> None:
        """Waits, until that monotonic time at most, for the plugin and its threads to finish their work."""
        if self._begun.is_set():
            self._draining = True
            self._events.wake()
            self._drained.wait(until - time.monotonic())

    def health(self) -> Health:
        problem, calling, fault, now = None, self._calling, self._fault, time.monotonic()
        if calling and now - calling[1] > SLOW_S:
            problem = f"{calling[0]} has not returned"
        elif fault and now - fault[1] < FAULT_SHOWN_S:
            problem = fault[0]
        return self._health_while_down() or Health(ok=problem is None, detail=problem and encodable(problem))

    def _interrupt(self) -> None:
        super()._interrupt()
        self._events.wake()

    def _serve(self, child: ChildProcess, ready: PluginReady) -> None:
        self._hooks, poll_at = ready.hooks, 0.0
        while not self._closed.is_set():
            if self._draining and not self._events:
                self._call(child, JOIN_THREADS, None)
                self._drained.set()
                self._closed.wait()
                return
            if time.monotonic() >= poll_at and not self._events.has_stop:
                child.check()
                if "stage_samples" in self._hooks:
                    self._call(child, "stage_samples", self._since_time)
                poll_at = time.monotonic() + POLL_EVERY_S
            if queued := self._events.get(poll_at - time.monotonic()):
                topic, event = queued
                self._call(child, f"on_{topic}", event)

    def _call(self, child: ChildProcess, hook: str, argument: object) -> None:
        self._calling = hook, time.monotonic()
        try:
            child.send(HookCall(hook, argument))
            reply: HookReply = child.receive(HUNG_S)
        except ProcessLost as error:  # the event is not sent again: the plugin may have acted on it
            self._fault = f"{error} in {hook}", time.monotonic()
            raise ProcessLost(self._fault[0]) from error
        finally:
            self._calling = None
        if reply.problem:
            self._fault = reply.problem, time.monotonic()
        if reply.samples:
            self._since_time = min(max(sample.time for sample in reply.samples), time.time())
            self._on_samples(reply.samples)
