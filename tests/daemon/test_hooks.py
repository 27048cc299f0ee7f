"""Plugins in their real processes."""

import os
import queue
import time
from contextlib import contextmanager

import pytest

from rheedd.config import PluginSettings
from rheedd.daemon.plugins import plugin as hooks
from rheedd.daemon.plugins.plugin import EventQueue, Plugin
from rheedd.errors import ConfigError
from tests.daemon.rig import PATIENCE_S, eventually

RECORDER = """
import os, time, rheedd

def note(*words):
    with open("notes.txt", "a") as file:
        print(*words, file=file)

@rheedd.hookimpl
def on_video(event):
    note(event.video)
    if event.video == "crash":
        os._exit(7)
    while event.video == "slow" and not os.path.exists("go"):
        time.sleep(0.01)

@rheedd.hookimpl
def on_stop(event):
    note(event.id, event.state)
"""


@contextmanager
def running(folder, source, on_samples=None, **settings):
    (folder / "mine.py").write_text(source)
    (folder / "notes.txt").touch()
    plugin = Plugin(PluginSettings(**settings or {"path": folder / "mine.py"}), folder, 100.0, on_samples)
    try:
        plugin.begin()
        plugin.ready.result(PATIENCE_S)
        yield plugin
    finally:
        plugin.close()


def noted(folder, last):
    eventually(lambda: last in (folder / "notes.txt").read_text().splitlines())
    return (folder / "notes.txt").read_text().splitlines()


def stop(stop_id, state, seq, expires_in_s=1000):
    return {"id": stop_id, "state": state, "seq": seq, "expires": time.time() + expires_in_s}


def test_stops_go_first_and_a_now_that_expired_while_waiting_is_withheld(tmp_path):
    with running(tmp_path, RECORDER) as plugin:
        plugin.deliver("video", {"video": "slow"})
        noted(tmp_path, "slow")
        plugin.deliver("video", {"video": "next"})
        for event in (stop("a", "now", 1, 0.05), stop("a", "failed", 2), stop("b", "now", 3)):
            plugin.deliver("stop", event)
        time.sleep(0.1)
        (tmp_path / "go").touch()
        assert noted(tmp_path, "next") == ["slow", "a failed", "b now", "next"]


@pytest.mark.parametrize("fault", ["crash", "slow"])
def test_a_plugin_that_dies_or_hangs_is_started_again_and_misses_no_stop(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(hooks, "HUNG_S", 3.0)
    with running(tmp_path, RECORDER) as plugin:
        plugin.deliver("video", {"video": fault})
        noted(tmp_path, fault)
        plugin.deliver("stop", stop("a", "armed", 1))
        assert noted(tmp_path, "a armed") == [fault, "a armed"]


def test_a_full_mailbox_keeps_the_newest_angles_and_every_stops_last_state():
    events = EventQueue()
    for number in range(2000):
        events.put("angle", {"seq": number})
        for step, state in enumerate(("armed", "planned", "done")):
            events.put("stop", stop(str(number), state, 3 * number + step))
    letters = list(iter(lambda: events.get(0), None))
    stops = [event for topic, event in letters if topic == "stop"]
    assert {event["id"]: event["state"] for event in stops} == {str(number): "done" for number in range(2000)}
    assert len(stops) < 3000
    assert [event["seq"] for _, event in letters[len(stops) :]] == list(range(2000 - hooks.MAX_ANGLES, 2000))


def test_an_entry_point_is_configured_and_asked_for_new_stage_samples(tmp_path, monkeypatch):
    source = (
        "import rheedd\nOPTIONS = {}\n"
        "@rheedd.hookimpl\ndef configure(options):\n    OPTIONS.update(options)\n"
        "@rheedd.hookimpl\ndef stage_samples(since):\n    yield since + 1, OPTIONS['angle']\n"
    )
    package = tmp_path / "lab-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[rheedd]\nstage = mine\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    batches = queue.Queue()
    with running(tmp_path, source, batches.put, entry_point="stage", options={"angle": 12.5}):
        samples = batches.get(timeout=PATIENCE_S) + batches.get(timeout=PATIENCE_S)
    assert [(sample.time, sample.angle_deg) for sample in samples] == [(101, 12.5), (102, 12.5)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def on_stop(event:", "SyntaxError"),
        ("import no_such_library", "no_such_library"),
        ("def on_stop(event): pass", "not marked"),
        ("x = 1", "none of the hooks"),
        ("import rheedd\n@rheedd.hookimpl\ndef on_stopp(event): pass", "on_stopp"),
        ("import rheedd\n@rheedd.hookimpl\ndef on_stop(message): pass", "message"),
        ("import rheedd\n@rheedd.hookimpl\ndef configure(options): options['port']", "KeyError: 'port'"),
    ],
)
def test_a_bad_plugin_is_refused_by_name(tmp_path, source, cause):
    with pytest.raises(ConfigError, match=rf"mine\.py.*{cause}"), running(tmp_path, source):
        pass
