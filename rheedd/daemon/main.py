"""`rheedd run`: starts the daemon's components, and runs the loop that serves them.

    watcher ─ backlog ─ analysis ═ its process ─┐                    ┌─ events socket
    frames ════════════ live process ═ live ────┤                    ├─ plugins ═ a process each
    stage samples, from plugins ────────────────┼─ loop ─ dispatcher ┼─ log
    control socket ─────────────────────────────┘                    └─ ledger

A double line leads to another process. The loop's thread owns the stop logic and the two sockets, and waits
for nothing else. So no frame, recording, plugin, disk or share can make `now` late.
"""

import gc
import os
import signal
import sys
import threading
import uuid
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

from rheedd.config import Config, load_config
from rheedd.daemon.dispatcher import Dispatcher, new_planner
from rheedd.daemon.locks import claim
from rheedd.daemon.log import log, start_logging
from rheedd.daemon.loop import ClockStepDetector, Loop, guarded
from rheedd.daemon.priority import RealTimePriority
from rheedd.daemon.sockets.binding import Sockets, addresses
from rheedd.daemon.sockets.publisher import Publisher
from rheedd.daemon.sockets.requests import Requests
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.supervisor import Supervisor, Wiring
from rheedd.daemon.systemd import SystemdNotifier
from rheedd.daemon.watch.backfill import Backfill
from rheedd.daemon.watch.backlog import Backlog
from rheedd.errors import EXIT_FAILED, ConfigError
from rheedd.messages import Health

STATUS_EVERY_S = 1.0
SWITCH_INTERVAL_S = 0.0002  # how long another thread may keep the interpreter from the loop; 5 ms by default
LEDGER_FLUSH_S = 3.0
TICK_FAILED = Health(ok=False, detail="an internal error holds up stops; see the daemon's log")


def run_daemon(config_path: Path | None) -> int:
    """Runs until SIGTERM or SIGINT, and returns the exit code. Raises RheeddError if it cannot start."""
    config = load_config(config_path)
    with ExitStack() as resources:
        resources.callback(start_logging().flush)
        return Daemon(config_path, config, resources).run()


class Daemon:
    def __init__(self, config_path: Path | None, config: Config, resources: ExitStack) -> None:
        self._config_path = config_path
        self._loop, self._systemd = Loop(), SystemdNotifier()
        self._exit_code: int | None = None
        self._reloading = threading.Lock()
        self._tick_failed = False
        self._listen_for_signals()

        addresses(config)  # refuses one that is open to the network
        resources.callback(os.close, _claim_state(config.state_dir))
        self._ledger = Ledger(config.state_dir)
        resources.callback(self._flush_ledger)
        sockets = resources.enter_context(Sockets(config.zmq.keys))
        self._publisher = Publisher(sockets, config.zmq.events, uuid.uuid4().hex)
        requests = Requests(sockets, config.zmq.control)

        self._supervisor = Supervisor(config, self._wire(config))
        resources.callback(lambda: self._supervisor.close())
        self._supervisor.prepare(live_too=True)
        self._dispatcher = Dispatcher(
            self._supervisor, self._loop, self._publisher, self._ledger, self._health
        )
        self._loop.on_readable(requests.socket, partial(requests.answer_one, self._dispatcher.on_request))
        self._loop.on_readable(self._publisher.socket, self._greet_subscriber)
        self._loop.on_readable(self._publisher.connections, self._publisher.greet_connection)

    def _wire(self, config: Config) -> Wiring:
        """The components send nothing before `begin`, and by then the dispatcher exists."""
        loop, path = self._loop, self._config_path
        return Wiring(
            config_folder=path.absolute().parent if path else Path.cwd(),
            backlog=Backlog(self._ledger.records),
            backfill=Backfill(self._ledger, config.watch.backfill_hours),
            epoch=lambda: self._dispatcher.epoch,
            on_video=lambda result: loop.post_slow(self._dispatcher.on_video, result),
            on_touched=lambda name, record: loop.post_slow(self._ledger.save_stamp, name, record),
            on_frame=lambda result: loop.post(self._dispatcher.on_frame, result),
            on_samples=lambda samples: loop.post_slow(self._dispatcher.on_samples, samples),
        )

    def run(self) -> int:
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.freeze()  # a full collection of all that is imported would make a stop late
        self._supervisor.begin()
        log.info("ready", version=version("rheedd"), **_places(self._supervisor.config))
        self._systemd.send(READY=1)
        self._loop.post(self._heartbeat)
        clock, priority = ClockStepDetector(), RealTimePriority()
        while self._exit_code is None:
            priority.set(about_to_stop := self._dispatcher.is_about_to_stop())
            calls = self._loop.due(self._seconds_to_tick(), hold_slow=about_to_stop)
            if step_s := clock.step_s():
                self._dispatcher.on_clock_step(step_s)
            for call in calls:
                self._tick_if_due()
                guarded(call)
            self._tick_if_due()
        self._systemd.send(STOPPING=1)
        guarded(self._dispatcher.shut_down)
        log.info("stopped")
        return self._exit_code

    def _seconds_to_tick(self) -> float:
        """A failed tick waits for the next heartbeat. Its deadline stays due, so the loop would spin."""
        wait_s = None if self._tick_failed else self._dispatcher.seconds_to_deadline()
        return STATUS_EVERY_S if wait_s is None else wait_s

    def _tick_if_due(self) -> None:
        if self._seconds_to_tick() <= 0:
            self._tick()

    def _tick(self) -> None:
        self._tick_failed = not guarded(self._dispatcher.tick)

    def _heartbeat(self) -> None:
        """Publishes `status` and feeds the watchdog. If this keeps failing, systemd restarts the daemon."""
        self._loop.call_later(min(STATUS_EVERY_S, self._systemd.feed_every_s), self._heartbeat)
        self._tick()
        health = self._dispatcher.publish_status().health
        faults = "; ".join(f"{name}: {part.detail}" for name, part in health.items() if not part.ok)
        self._systemd.show_status(faults or "all parts work")
        if not self._tick_failed and not self._supervisor.is_stuck():
            self._systemd.send(WATCHDOG=1)

    def _greet_subscriber(self) -> None:
        if self._publisher.wants_status():
            self._dispatcher.publish_status()

    def _health(self) -> dict[str, Health]:
        stops = {"stops": TICK_FAILED} if self._tick_failed else {}
        return self._supervisor.health() | {"ledger": self._ledger.health()} | stops

    def _flush_ledger(self) -> None:
        if not self._ledger.flush(LEDGER_FLUSH_S):
            log.error("results not stored", reason=self._ledger.health().detail)

    def _listen_for_signals(self) -> None:
        signal.set_wakeup_fd(self._loop.wake_descriptor, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._loop.post(self._exit, 0))
        reload = partial(threading.Thread, target=self._reload, name="reload", daemon=True)
        signal.signal(signal.SIGHUP, lambda *_: self._loop.post_slow(lambda: reload().start()))
        threading.excepthook = self._thread_died

    def _exit(self, code: int) -> None:
        self._exit_code = code

    def _thread_died(self, fault: threading.ExceptHookArgs) -> None:
        """Without that thread the daemon would look healthy and do nothing. It exits, to be restarted."""
        log.critical("internal error", part=fault.thread and fault.thread.name, exc_info=fault.exc_value)
        self._loop.post(self._exit, EXIT_FAILED)

    def _reload(self) -> None:
        """Runs in a thread of its own. The old components keep working until the new ones have started."""
        with self._reloading:
            old, new = self._supervisor, None
            self._systemd.send(RELOADING=1)
            try:
                new = Supervisor(_reloadable(load_config(self._config_path), old.config), old.wiring, old)
                new.prepare(live_too=False)
                new_planner(new.config, new.period_deg)  # checks the settings of stops
            except Exception as error:  # whatever it is, the old components are unharmed
                log.error("reload refused", reason=f"{error}; the old configuration stays in force")
                if new:
                    new.close(sparing=old)
            else:
                self._replace_supervisor(new)
                log.info("reloaded", **_places(new.config))
            self._systemd.send(READY=1)

    def _replace_supervisor(self, new: Supervisor) -> None:
        replaced: Future[None] = Future()

        def replace() -> None:
            self._supervisor = new
            try:
                self._dispatcher.configure(new)
            finally:
                replaced.set_result(None)

        self._supervisor.close(sparing=new)
        self._loop.post_slow(replace)  # it queues behind the last results of the old components
        replaced.result()
        new.begin()


def _claim_state(state_dir: Path) -> int:
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise ConfigError(f"state_dir: {state_dir}: {error.strerror}") from error
    return claim(state_dir, str(state_dir))


def _reloadable(new: Config, old: Config) -> Config:
    """The new configuration with the old sockets and state folder, which only a restart can change."""
    live = new.live if new.live.listen == old.live.listen else old.live
    kept = {"zmq": old.zmq, "state_dir": old.state_dir, "live": live}
    if waiting := [key for key, value in kept.items() if getattr(new, key) != value]:
        log.warning("restart needed", reason=f"changes to {', '.join(waiting)} take effect at the next start")
    return new.model_copy(update=kept)


def _places(config: Config) -> dict[str, str]:
    places = {"watch": config.watch.directory, "model": config.model or "bundled", **addresses(config)}
    return {key.replace(".", "_"): str(place) for key, place in places.items() if place}
