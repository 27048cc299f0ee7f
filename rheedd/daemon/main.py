"""`rheedd run`: how the parts are wired, and the loop that drives them.

    watcher ─ backlog ─ analyst ═ worker process ─┐             ┌─ events socket
    frames ═══════════ tracking process ═ live ───┤             ├─ plugins ═ a process each
    stage samples, from plugins ──────────────────┼─ loop ─ hub ┼─ log
    control socket ───────────────────────────────┘             └─ ledger

The loop's thread owns the stop logic and the two sockets, and waits for nothing else. So no frame, recording,
plugin, disk or share can make `now` late.
"""

import gc
import os
import signal
import sys
import threading
import time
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
from rheedd.daemon.loop import ClockWatch, Loop, guarded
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


def run_daemon(config_path: Path | None) -> int:
    """Until SIGTERM or SIGINT. Returns the exit code; raises RheeddError if it cannot start."""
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
        self._told_systemd = ""
        self._tick_failed = False
        self._listen_for_signals()

        addresses(config)  # refuses one that is open to the network
        resources.callback(os.close, _claim_state(config.state_dir))
        self._ledger = Ledger(config.state_dir)
        resources.callback(self._flush_ledger)
        sockets = resources.enter_context(Sockets(config.zmq.keys))
        self._publisher = Publisher(sockets, config.zmq.events, uuid.uuid4().hex)
        requests = Requests(sockets, config.zmq.control)

        self._wiring = self._wire(config)
        self._supervisor = Supervisor(config, self._wiring)
        resources.callback(lambda: self._supervisor.close())
        period_deg = self._supervisor.prepare(live_too=True)
        self._dispatcher = Dispatcher(
            config,
            period_deg,
            self._publisher,
            self._ledger,
            self._health,
            self._loop.post_slow,
            self._supervisor.optics.model_bytes,
        )
        self._dispatcher.plugins = self._supervisor.plugins
        self._loop.on_readable(requests.socket, partial(requests.answer_one, self._dispatcher.on_request))
        self._loop.on_readable(self._publisher.socket, self._greet_subscriber)
        self._loop.on_readable(self._publisher.connections, self._publisher.greet_connection)

    def _wire(self, config: Config) -> Wiring:
        """The parts send nothing before they are begun, and by then the hub exists."""
        loop, path = self._loop, self._config_path
        return Wiring(
            config_folder=path.absolute().parent if path else Path.cwd(),
            backlog=Backlog(self._ledger.records),
            backfill=Backfill(self._ledger, config.watch.backfill_hours),
            epoch=lambda: self._dispatcher.epoch,
            on_finding=lambda finding: loop.post_slow(self._dispatcher.on_finding, finding),
            on_touched=lambda name, record: loop.post_slow(self._ledger.save_stamp, name, record),
            on_tracked=lambda tracked: loop.post(self._dispatcher.on_tracked, tracked),
            on_samples=lambda samples: loop.post_slow(self._dispatcher.on_samples, samples),
        )

    def run(self) -> int:
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.freeze()  # a full collection of all that is imported would take longer than a stop can spare
        self._supervisor.begin()
        config = self._supervisor.config
        log.info("ready", version=version("rheedd"), **_where(config))
        self._systemd.send(READY=1)
        clock, haste, beat_at = ClockWatch(), RealTimePriority(), 0.0
        while self._exit_code is None:
            haste.set(about_to_stop := self._dispatcher.is_about_to_stop())
            waits_s = [beat_at - time.monotonic(), self._seconds_to_tick()]
            timeout_s = min(wait_s for wait_s in waits_s if wait_s is not None)
            calls = self._loop.due(timeout_s, hold_slow=about_to_stop)
            if step_s := clock.step_s():
                self._dispatcher.on_clock_step(step_s)
            for call in calls:
                self._tick_if_due()
                guarded(call)
            self._tick_if_due()
            if time.monotonic() >= beat_at:
                beat_at = time.monotonic() + min(STATUS_EVERY_S, self._systemd.feed_every_s)
                guarded(self._beat)
        self._systemd.send(STOPPING=1)
        guarded(self._dispatcher.shut_down)
        log.info("stopped")
        return self._exit_code

    def _seconds_to_tick(self) -> float | None:
        """A failed tick leaves its deadline due, so it waits for the next beat. Or the loop would spin."""
        return None if self._tick_failed else self._dispatcher.seconds_to_deadline()

    def _tick_if_due(self) -> None:
        wait_s = self._seconds_to_tick()
        if wait_s is not None and wait_s <= 0:
            self._tick()

    def _tick(self) -> None:
        self._tick_failed = not guarded(self._dispatcher.tick)

    def _beat(self) -> None:
        """If it or the tick keeps failing, the watchdog goes hungry and systemd restarts the daemon."""
        self._tick()
        health = self._dispatcher.publish_status().health
        faults = "; ".join(f"{name}: {part.detail}" for name, part in health.items() if not part.ok)
        if (summary := faults or "all parts work") != self._told_systemd:
            self._systemd.send(STATUS=summary)
            self._told_systemd = summary
        if not self._tick_failed and not any(part.is_stuck() for part in self._supervisor.parts.values()):
            self._systemd.send(WATCHDOG=1)

    def _greet_subscriber(self) -> None:
        if self._publisher.wants_status():
            self._dispatcher.publish_status()

    def _health(self) -> dict[str, Health]:
        health = self._supervisor.health() | {"ledger": self._ledger.health()}
        if self._tick_failed:
            health["stops"] = Health(
                ok=False, detail="an internal error holds up stops; see the daemon's log"
            )
        return health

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
        """Running on without that part would look healthy and do nothing; systemd starts us again."""
        log.critical("internal error", part=fault.thread and fault.thread.name, exc_info=fault.exc_value)
        self._loop.post(self._exit, EXIT_FAILED)

    def _reload(self) -> None:
        """In a thread of its own. The old crew works on until the new one has shown that it can."""
        with self._reloading:
            old, new = self._supervisor, None
            self._systemd.send(RELOADING=1)
            try:
                new = Supervisor(_reloaded(load_config(self._config_path), old.config), self._wiring, old)
                period_deg = new.prepare(live_too=False)
                new_planner(new.config, period_deg, self._publisher.boot_id)
            except Exception as error:  # whatever it is, the old crew is unharmed
                log.error("reload refused", reason=f"{error}; the old configuration stays in force")
                if new:
                    new.close(sparing=old)
            else:
                self._change_crew(old, new, period_deg)
                log.info("reloaded", **_where(new.config))
            self._systemd.send(READY=1)

    def _change_crew(self, old: Supervisor, new: Supervisor, period_deg: float) -> None:
        changed: Future[None] = Future()

        def change() -> None:
            self._supervisor, self._dispatcher.plugins = new, new.plugins
            changed.set_result(None)
            self._dispatcher.configure(
                new.config, period_deg, new.optics != old.optics, new.optics.model_bytes
            )

        old.close(sparing=new)
        self._loop.post_slow(change)  # behind whatever the old parts handed in
        changed.result()
        new.begin()


def _claim_state(state_dir: Path) -> int:
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise ConfigError(f"state_dir: {state_dir}: {error.strerror}") from error
    return claim(state_dir, str(state_dir))


def _reloaded(new: Config, old: Config) -> Config:
    """Peers are connected to the sockets, and the state folder is locked: those keys wait for a restart."""
    live = new.live if new.live.listen == old.live.listen else old.live
    kept = {"zmq": old.zmq, "state_dir": old.state_dir, "live": live}
    if waiting := [key for key, value in kept.items() if getattr(new, key) != value]:
        log.warning("restart needed", reason=f"changes to {', '.join(waiting)} take effect at the next start")
    return new.model_copy(update=kept)


def _where(config: Config) -> dict[str, str]:
    places = {"watch": config.watch.directory, "model": config.model or "bundled", **addresses(config)}
    return {key.replace(".", "_"): str(place) for key, place in places.items() if place}
