"""The parts that one configuration calls for. A reload's new crew keeps those that are the same."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from rheedd.config import Config, PluginSettings
from rheedd.daemon.component import Component
from rheedd.daemon.plugins.plugin import Plugin
from rheedd.daemon.watch.backfill import Backfill
from rheedd.daemon.watch.backlog import Backlog
from rheedd.daemon.watch.identity import FileRecord
from rheedd.daemon.watch.watcher import Watcher
from rheedd.daemon.workers.analysis import Analyst
from rheedd.daemon.workers.analysis_process import Finding
from rheedd.daemon.workers.live import Live
from rheedd.daemon.workers.live_process import Tracked
from rheedd.daemon.workers.model_file import Optics
from rheedd.errors import ConfigError
from rheedd.messages import Health, StageSample

PLUGIN_START_S = 10.0  # one that takes longer to load is left to it, and shown as a fault
DRAIN_S = 1.0

Kind = TypeVar("Kind", bound=Component)


@dataclass(frozen=True)
class Wiring:
    """What outlasts a reload, and where the parts send their results, from their own threads."""

    config_folder: Path
    backlog: Backlog
    backfill: Backfill
    epoch: Callable[[], int]
    on_finding: Callable[[Finding], None]
    on_touched: Callable[[str, FileRecord], None]
    on_tracked: Callable[[Tracked], None]
    on_samples: Callable[[list[StageSample]], None]


class Supervisor:
    def __init__(self, config: Config, wiring: Wiring, before: "Supervisor | None" = None) -> None:
        self.config, self.optics = config, Optics.of(config)
        self.parts: dict[Hashable, Component] = {}
        self._wiring, self._spare = wiring, dict(before.parts) if before else {}
        method = (self.optics, config.fps, config.paper_rpm)
        if config.watch.directory:
            self._hire(config.watch, lambda: Watcher(config.watch, wiring.backlog, wiring.backfill))
        self._analyst = self._hire(
            (*method, config.watch, *config.directions.items()),
            lambda: Analyst(config, self.optics, wiring.backlog, wiring.on_finding, wiring.on_touched),
        )
        self._live = None
        if config.live.listen or config.live.source:
            self._live = self._hire(
                (*method, config.live), lambda: Live(config, self.optics, wiring.epoch, wiring.on_tracked)
            )
        self.plugins = [self._hire_plugin(settings) for settings in config.plugins]
        self._spare = {}

    def prepare(self, *, live_too: bool) -> float:
        """Loads the model and the plugins, and returns the model's period. Raises if one is refused.

        A reload leaves the live part for later, since the old one still holds the camera or the socket.
        """
        needed = [self._analyst, *([self._live] if self._live and live_too else [])]
        for part in (*needed, *self.plugins):
            part.prepare()
        period_deg, *_ = [part.greeting.result() for part in needed]
        for greeting in wait([plugin.greeting for plugin in self.plugins], PLUGIN_START_S).done:
            if error := greeting.exception():
                raise ConfigError(str(error)) from error
        return float(period_deg)

    def begin(self) -> None:
        for part in self.parts.values():
            part.begin()

    def close(self, sparing: "Supervisor | None" = None) -> None:
        leaving = [part for part in self.parts.values() if not sparing or part not in sparing.parts.values()]
        until = time.monotonic() + DRAIN_S
        for part in leaving:
            if isinstance(part, Plugin):
                part.drain(until)
            part.close()

    def health(self) -> dict[str, Health]:
        health: dict[str, Health] = {}
        for number, part in enumerate(self.parts.values()):
            health[part.name if part.name not in health else f"{part.name} {number}"] = part.health()
        return health

    def _hire(self, inputs: Hashable, make: Callable[[], Kind]) -> Kind:
        part = self.parts[inputs] = self._spare.get(inputs) or make()
        return cast(Kind, part)

    def _hire_plugin(self, settings: PluginSettings) -> Plugin:
        try:
            inputs = (settings.model_dump_json(), settings.path and settings.path.read_bytes())
        except OSError as error:
            raise ConfigError(f"plugin {settings.path}: {error.strerror}") from error
        if inputs in self.parts:
            raise ConfigError(f"plugin {settings.name} is listed twice with the same options")
        wiring, since_time = self._wiring, time.time() - self.config.stage.offset_max_age_s
        return self._hire(
            inputs, lambda: Plugin(settings, wiring.config_folder, since_time, wiring.on_samples)
        )
