"""Starts and closes the components that one configuration calls for.

A reload makes a new Supervisor, which takes over each old component whose settings have not changed.
"""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from rheedd.config import Config, PluginSettings
from rheedd.daemon.component import Component, ProcessComponent
from rheedd.daemon.plugins.plugin import Plugin
from rheedd.daemon.watch.backfill import Backfill
from rheedd.daemon.watch.backlog import Backlog
from rheedd.daemon.watch.identity import FileRecord
from rheedd.daemon.watch.watcher import Watcher
from rheedd.daemon.workers.analysis import AnalysisWorker, VideoResult
from rheedd.daemon.workers.live import FrameResult, LiveWorker
from rheedd.daemon.workers.model_file import read_model
from rheedd.errors import ConfigError
from rheedd.messages import Health, StageSample

PLUGIN_START_S = 10.0  # the daemon starts without a slower plugin, and shows it as a fault until it is ready
DRAIN_S = 1.0

Kind = TypeVar("Kind", bound=Component)


@dataclass(frozen=True)
class Wiring:
    """What the components share across reloads. They make the `on_` calls from their own threads."""

    config_folder: Path
    backlog: Backlog
    backfill: Backfill
    epoch: Callable[[], int]
    on_video: Callable[[VideoResult], None]
    on_touched: Callable[[str, FileRecord], None]
    on_frame: Callable[[FrameResult], None]
    on_samples: Callable[[list[StageSample]], None]


class Supervisor:
    def __init__(self, config: Config, wiring: Wiring, before: "Supervisor | None" = None) -> None:
        self.config, self.wiring = config, wiring
        self.model_bytes = model = read_model(config)
        # A change to any of these may change the azimuth that a frame gets.
        self.picture_settings = (config.surface, config.crop, config.orientation, model)
        self._components: dict[Hashable, Component] = {}  # by the settings that each depends on
        self._reusable = dict(before._components) if before else {}
        method = (self.picture_settings, config.fps, config.paper_rpm)
        if config.watch.directory:
            self._add(config.watch, lambda: Watcher(config.watch, wiring.backlog, wiring.backfill))
        self._analysis = self._add(
            (*method, config.watch, *config.directions.items()),
            lambda: AnalysisWorker(config, model, wiring.backlog, wiring.on_video, wiring.on_touched),
        )
        self._live = None
        if config.live.listen or config.live.source:
            self._live = self._add(
                (*method, config.live), lambda: LiveWorker(config, model, wiring.epoch, wiring.on_frame)
            )
        self.plugins = [self._add_plugin(settings) for settings in config.plugins]
        self._reusable = {}

    @property
    def period_deg(self) -> float:
        """The period of a locked azimuth. It is known once `prepare` has loaded the model."""
        return self._analysis.ready.result().period_deg

    def prepare(self, *, live_too: bool) -> None:
        """Loads the model and the plugins. Raises RheeddError if one is refused.

        A reload starts the live worker later, because the old one still holds the camera or the socket.
        """
        workers: list[ProcessComponent[Any]] = [self._analysis]
        workers += [self._live] if self._live and live_too else []
        for component in (*workers, *self.plugins):
            component.prepare()
        for worker in workers:
            worker.ready.result()
        for ready in wait([plugin.ready for plugin in self.plugins], PLUGIN_START_S).done:
            if error := ready.exception():
                raise ConfigError(str(error)) from error

    def begin(self) -> None:
        for component in self._components.values():
            component.begin()

    def close(self, sparing: "Supervisor | None" = None) -> None:
        """Closes every component that `sparing` does not use too."""
        until = time.monotonic() + DRAIN_S
        for component in self._components.values():
            if not sparing or component not in sparing._components.values():
                if isinstance(component, Plugin):
                    component.drain(until)
                component.close()

    def is_stuck(self) -> bool:
        return any(component.is_stuck() for component in self._components.values())

    def health(self) -> dict[str, Health]:
        health: dict[str, Health] = {}
        for number, each in enumerate(self._components.values()):
            health[f"{each.name} {number}" if each.name in health else each.name] = each.health()
        return health

    def _add(self, settings: Hashable, make: Callable[[], Kind]) -> Kind:
        component = self._components[settings] = self._reusable.get(settings) or make()
        return cast(Kind, component)

    def _add_plugin(self, plugin: PluginSettings) -> Plugin:
        try:
            settings = (plugin.model_dump_json(), plugin.path and plugin.path.read_bytes())
        except OSError as error:
            raise ConfigError(f"plugin {plugin.path}: {error.strerror}") from error
        if settings in self._components:
            raise ConfigError(f"plugin {plugin.name} is listed twice with the same options")
        wiring, since_time = self.wiring, time.time() - self.config.stage.offset_max_age_s
        return self._add(
            settings, lambda: Plugin(plugin, wiring.config_folder, since_time, wiring.on_samples)
        )
