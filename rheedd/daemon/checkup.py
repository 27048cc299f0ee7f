"""`rheedd check`: tests an installation part by part, with or without a running daemon. It writes no file."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import zmq

from rheedd.client import Client, ClientError
from rheedd.config import Config
from rheedd.daemon.child_process import ChildProcess
from rheedd.daemon.dispatcher import PLANNER_MEMORY, new_planner
from rheedd.daemon.locks import claim
from rheedd.daemon.plugins import plugin_process
from rheedd.daemon.sockets.binding import Sockets, addresses
from rheedd.daemon.sockets.keys import KeyFolder
from rheedd.daemon.store.ledger_format import reading
from rheedd.daemon.store.rows import Rows
from rheedd.daemon.supervisor import PLUGIN_START_S
from rheedd.daemon.watch.folder import Folder
from rheedd.daemon.workers.model_file import load_model, read_model
from rheedd.errors import RheeddError
from rheedd.messages import Json

MIN_FREE_BYTES = 50 * 2**20
FRAME_WAIT_S = 8.0

Grade = Literal["ok", "note", "FAULT"]
Remark = tuple[Grade, str]


class CheckResult(NamedTuple):
    grade: Grade
    part: str
    text: str
    exit_code: int = 0


class InstallationCheck:
    def __init__(self, config: Config, config_folder: Path) -> None:
        self._config, self._config_folder = config, config_folder
        self._period_deg = 180.0
        self._running = _is_claimed(config.state_dir)

    def results(self) -> Iterator[CheckResult]:
        checks: dict[str, Callable[[], Iterator[Remark]]] = {
            "model": self._model,
            "state": self._state,
            "watch": self._watch,
            "keys": self._keys,
            "sockets": self._sockets,
            "live": self._live,
            "stop": self._stop,
            "plugins": self._plugins,
            "daemon": self._daemon,
        }
        for part, check in checks.items():
            try:
                for grade, text in check():
                    yield CheckResult(grade, part, text, RheeddError.exit_code if grade == "FAULT" else 0)
            except (RheeddError, ClientError, OSError) as error:
                yield CheckResult(
                    "FAULT", part, str(error), getattr(error, "exit_code", RheeddError.exit_code)
                )

    def _model(self) -> Iterator[Remark]:
        import numpy as np

        from rheedd.track.verdict import LockRules

        model = load_model(self._config, read_model(self._config))
        preparation = model.info.preparation
        model.probabilities(np.ones((1, preparation.height, preparation.width), np.uint16))
        self._period_deg = LockRules(model.info, self._config.surface).period_deg()
        yield "ok", f"{self._config.model or 'the bundled one'} runs; its period is {self._period_deg:g}°"

    def _state(self) -> Iterator[Remark]:
        state_dir = self._config.state_dir
        with reading(state_dir) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            (videos,) = db.execute("SELECT count(*) FROM videos").fetchone()
            damaged = Rows(db).find_damage()
        yield from (("FAULT", str(row)) for row in damaged)
        if verdict != "ok":
            yield "FAULT", f"the ledger is damaged ({verdict}); restore it from a backup, or move it away"
        self._check_writable(state_dir, "state_dir")
        yield "ok", f"{state_dir} holds results of {videos} videos"

    def _watch(self) -> Iterator[Remark]:
        watch = self._config.watch
        if watch.directory is None:
            return
        folder = Folder(watch.directory, watch.reports)
        try:
            folder.scan()
        except OSError as error:
            raise RheeddError(
                f"{folder.root}: {error.strerror}; mount the share, or set watch.directory"
            ) from error
        for problem in folder.unreadable:
            yield "FAULT", f"{problem}; let the daemon's user read it"
        yield "ok", f"{len(folder)} recordings in {folder.root}"
        if watch.reports:
            self._check_writable(watch.reports, "watch.reports")

    def _keys(self) -> Iterator[Remark]:
        if self._config.zmq.keys is None:
            return
        keys = KeyFolder(self._config.zmq.keys)
        keys.server()
        for file in (keys.server_file, *keys.path.glob("*.key")):
            if file.stat().st_mode & stat.S_IRWXO:
                yield "FAULT", f"every user can read {file}; run `chmod 600` on it"
        names = ", ".join(keys.allowed())
        yield ("ok", f"allowed: {names}") if names else ("FAULT", "no client is allowed; run `rheedd keys`")

    def _sockets(self) -> Iterator[Remark]:
        wanted = addresses(self._config).values()
        if not self._running:
            with Sockets(None) as sockets:
                for address in wanted:
                    if not address.startswith("ipc://"):  # binding it would leave files that this user owns
                        sockets.bind(zmq.PAIR, address, max_bytes=0)
        yield "ok", ", ".join(wanted)

    def _live(self) -> Iterator[Remark]:
        live = self._config.live
        if not live.source and not live.listen:
            yield "note", "no live picture, so stops by position only; set live.listen or live.source"
        elif live.source and not self._running:  # a running daemon holds the camera, and reports on it
            from rheedd.frames.live import LiveSource

            source = LiveSource(live.source, live.delay_s, self._config.fps)
            frame = source.read(FRAME_WAIT_S)
            source.close()
            if frame is None:
                raise RheeddError(f"{source.problem}; see live.source")
            yield "ok", f"{source.name} gives frames"

    def _stop(self) -> Iterator[Remark]:
        with reading(self._config.state_dir) as db:
            memory = Rows(db).memory().get(PLANNER_MEMORY)
        lead = new_planner(self._config, self._period_deg, memory=memory).status(0).lead
        if lead.calibration_stops or None not in (lead.latency_s, lead.deceleration_deg_s2):
            yield "ok", "the lead of timed stops is known"
        elif self._config.live.source or self._config.live.listen:
            yield "note", "timed stops are refused until `rheedd calibrate` has measured the lead"

    def _plugins(self) -> Iterator[Remark]:
        for plugin in self._config.plugins:
            with ChildProcess(plugin_process.__name__) as child:
                hooks = child.start((plugin, self._config_folder), b"", PLUGIN_START_S).hooks
            yield "ok", f"{plugin.name} has {', '.join(sorted(hooks))}"

    def _daemon(self) -> Iterator[Remark]:
        if not self._running:
            yield "note", "not running; start it with `rheedd run`, or `systemctl start rheedd`"
            return
        with Client(*self._config.zmq.to_connect()) as client:
            health: dict[str, Json] = client.status()["health"]
        yield "ok", "running"
        yield from (("FAULT", f"{name}: {part['detail']}") for name, part in health.items() if not part["ok"])

    def _check_writable(self, folder: Path, key: str) -> None:
        existing = next(place for place in (folder, *folder.parents) if place.exists())
        if not existing.is_dir():
            raise RheeddError(f"{existing} is not a folder; change {key}")
        if not self._running and not os.access(existing, os.W_OK):
            raise RheeddError(
                f"this user cannot write in {existing}; check as the daemon's user, or change {key}"
            )
        if shutil.disk_usage(existing).free < MIN_FREE_BYTES:
            raise RheeddError(f"the disk of {folder} is full; make room")


def _is_claimed(state_dir: Path) -> bool:
    try:
        if state_dir.is_dir():
            os.close(claim(state_dir, str(state_dir)))
    except RheeddError:
        return True
    except OSError:  # the check of the state folder reports it
        pass
    return False
