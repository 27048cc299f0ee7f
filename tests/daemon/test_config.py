import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from rheedd.config import load_config
from rheedd.errors import ConfigError

SAMPLE = """\
# Kammer süd
watch: {directory: vidéos, backfill_hours: 12}
stop:
  latency_s: 3e-1
directions:
  "[110]": 0
  011: 90
"""


def load(tmp_path, content):
    path = tmp_path / "rheedd.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_an_editor_saves_it(tmp_path, encoding, newline):
    config = load(tmp_path, SAMPLE.replace("\n", newline).encode(encoding))
    assert config.watch.directory == tmp_path / "vidéos"
    assert config.watch.backfill_hours == 12
    assert config.stop.latency_s == 0.3
    assert config.directions == {"[110]": 0, "011": 90}


@pytest.mark.parametrize("content", ["", "# nothing\n", "watch:\nstop:\nplugins:\ncrop:\n"])
def test_an_empty_file_gives_defaults_beside_it(tmp_path, content):
    config = load(tmp_path, content)
    assert config.state_dir == tmp_path / "state"
    assert config.watch.directory == tmp_path / "videos"
    assert config.zmq.events == "tcp://127.0.0.1:5760"
    assert config.stop.latency_s is config.crop is config.live.listen is None


def test_no_file_gives_defaults_in_the_working_folder():
    assert load_config(None).state_dir == Path.cwd() / "state"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("fps: 18\nfps: 20", "line 2: fps: already set on line 1"),
        ("stop:\n  tolerance_deg: 1\n  tolerence_deg: 1", "line 3: stop.tolerence_deg: unknown key"),
        ("wacth:", "line 1: wacth: unknown key"),
        ("\nstop: {latency_s: .nan}", "line 2: stop.latency_s"),
        ("stop: {latency_s: NaN}", "stop.latency_s: should be a finite number"),
        ("directions: {a: inf}", "directions.a: should be a finite number"),
        ("plugins: [{path: a.py, options: {gain: .nan}}]", "options.gain: should be a finite number"),
        ("stop:\n  latency_s: 0,3", "decimal point"),
        ("stop:\n  latency_s: 1:30", "not a number"),
        ("stop:\n  tolerance_deg: yes", "not a number"),
        ("stop:\n  latency_s:0.3", "space after the colon"),
        ("stop:\n\tlatency_s: 0.3", "line 2: .*not tabs"),
        ("directions:\n  [110]: 0", "line 2: put a name with brackets in quotes"),
        ('state_dir: "C:\\Users\\mbe"', "single quotes"),
        ("watch: {directory: 'D:\\RHEED'}", "Windows path"),
        ("state_dir: süd".encode("cp1252"), "save it as UTF-8"),
        ("zmq: {events: '127.0.0.1:5760'}", "zmq.events: should look like"),
        ("live: {listen: 'tcp://127.0.0.1:5760'}", "address of their own"),
        ("live: {listen: 'tcp://127.0.0.1:5762', source: /dev/video0}", "not both"),
        ("plugins:\n  - options: {}", "either `path` or `entry_point`"),
        ("crop: {top: 0.6, bottom: 0.6}", "leaves no picture"),
        ("state_dir: ~no-such-user/state", "not a user's"),
        ("- a list", "key: value"),
        ("a: &a [*a]", "nested without end"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(ConfigError, match=rf"rheedd\.yaml.*{message}"):
        load(tmp_path, content)


def test_a_mangled_file_loads_or_is_refused_and_nothing_else(tmp_path):
    dice, loaded = random.Random(1), 0
    sound = SAMPLE + "plugins: [{path: a.py, options: {x: 0.5, y: [true]}}]\nlive: {source: b}\n"
    pieces = [*"\0\t\n\xa0 :-[]{}#&*!|>'\"%@~?,9", "", "!!float ", "!!bool ", "!!binary ", "\n---\n", "1e999"]
    for _ in range(600):
        start = dice.randrange(len(sound))
        with suppress(ConfigError):
            load(tmp_path, sound[:start] + dice.choice(pieces) + sound[start + dice.randrange(3) :])
            loaded += 1
    assert 50 < loaded < 550


def test_a_leading_zero_is_not_octal(tmp_path):
    assert load(tmp_path, "watch: {backfill_hours: 010}").watch.backfill_hours == 10


def test_a_plugins_options_keep_their_types(tmp_path):
    options = "{on: true, n: 3, x: 0.5, day: 2026-01-01, words: [a, '1'], none: null}"
    plugin = load(tmp_path, f"plugins: [{{path: p/a.py, options: {options}}}]").plugins[0]
    assert plugin.path == tmp_path / "p/a.py"
    assert plugin.options == {
        "on": True,
        "n": 3,
        "x": 0.5,
        "day": "2026-01-01",
        "words": ["a", "1"],
        "none": None,
    }


def test_commands_connect_to_loopback_when_the_daemon_binds_everywhere(tmp_path):
    zmq = load(tmp_path, "zmq: {events: 'tcp://*:1', control: 'tcp://0.0.0.0:2', keys: keys}").zmq
    assert zmq.to_connect() == ("tcp://127.0.0.1:1", "tcp://127.0.0.1:2", tmp_path / "keys/local.key")


def test_loading_imports_nothing_heavy():
    code = "import sys, rheedd.config as c; c.load_config(None); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
