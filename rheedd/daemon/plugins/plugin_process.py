"""The process in which one plugin runs. It answers each `HookCall` with a `HookReply`."""

import importlib.metadata
import os
import sys
import threading
import time
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pluggy

from rheedd.config import PluginSettings
from rheedd.daemon.child_process import Channel
from rheedd.daemon.log import Throttle, log
from rheedd.daemon.plugins import hookspecs
from rheedd.errors import ConfigError
from rheedd.messages import StageSample, parse_stage_samples

ENTRY_POINT_GROUP = "rheedd"
HOOKS = ("configure", "on_video", "on_angle", "on_turn", "on_change", "on_stop", "stage_samples")
JOIN_THREADS = "join threads"  # sent in a hook's place, just before the process is ended


class PluginReady(NamedTuple):
    hooks: frozenset[str]


class HookCall(NamedTuple):
    hook: str
    argument: Any


class HookReply(NamedTuple):
    samples: list[StageSample]
    problem: str | None = None  # what the hook raised, for `status`


def serve(parent: Channel, settings: tuple[PluginSettings, Path], payload: bytes) -> None:
    plugin, folder = settings
    try:
        os.chdir(folder)
        manager = _register(_load(plugin))
        manager.hook.configure(options=dict(plugin.options))
    except (Exception, SystemExit) as error:
        raise ConfigError(f"plugin {plugin.path or plugin.name}: {_describe(error)}") from error
    parent.send(PluginReady(frozenset(hook for hook in HOOKS if getattr(manager.hook, hook).get_hookimpls())))
    failures = Throttle(burst=5)
    while True:
        hook, argument = parent.recv()
        try:
            reply = HookReply(_call(manager, plugin.name, hook, argument))
        except (Exception, SystemExit) as error:
            reply = HookReply([], f"{hook} raised {_describe(error)}")
            report = log.error if hook == "on_stop" else failures.warning
            report("plugin failed", plugin=plugin.name, reason=reply.problem, exc_info=True)
        parent.send(reply)


def _call(manager: pluggy.PluginManager, name: str, hook: str, argument: Any) -> list[StageSample]:
    if hook == "stage_samples":
        return parse_stage_samples(manager.hook.stage_samples(since=argument))
    if hook == JOIN_THREADS:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    elif hook == "on_stop" and argument["state"] == "now" and time.time() > argument["expires"]:
        log.error(
            "stop withheld", plugin=name, id=argument["id"], reason="the plugin was busy until too late"
        )
    else:
        getattr(manager.hook, hook)(event=SimpleNamespace(**argument))
    return []


def _load(plugin: PluginSettings) -> object:
    if plugin.path is None:
        for found in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP, name=plugin.name):
            return found.load()
        raise ConfigError(f"no installed package has that entry point in the group {ENTRY_POINT_GROUP!r}")
    spec = spec_from_file_location(f"rheedd_plugin_{plugin.name}", plugin.path)
    if spec is None or spec.loader is None:
        raise ConfigError("not a .py file")
    sys.path.append(str(plugin.path.parent))  # for modules beside it; last, so that they shadow nothing
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _register(module: object) -> pluggy.PluginManager:
    manager = pluggy.PluginManager("rheedd")
    manager.add_hookspecs(hookspecs)
    manager.register(module)
    manager.check_pending()
    for hook in HOOKS:
        if hasattr(module, hook) and not getattr(manager.hook, hook).get_hookimpls():
            raise ConfigError(f"{hook} is not marked with @rheedd.hookimpl")
    if not manager.get_hookcallers(module):
        raise ConfigError(f"it has none of the hooks {', '.join(HOOKS)}")
    return manager


def _describe(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, ConfigError) else f"{type(error).__name__}: {text}"
