"""`init`, `check` and `history`, the unit, the documented keys, and an installed wheel."""

import csv
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from rheedd.config import Config, load_config
from rheedd.daemon import install
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.store.ledger import Ledger
from rheedd.daemon.watch.identity import FileRecord, FileStamp
from rheedd.messages import Stop, Video, event
from tests.daemon.rig import PATIENCE_S, QUICK_WATCH, Subscriber, free_address

ROOT = Path(__file__).parents[2]
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


def rheedd(*arguments, **options):
    command = [sys.executable, "-m", "rheedd", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        kinds = [field.annotation, *get_args(field.annotation)]
        section = next(
            (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None
        )
        yield from keys_of(section, f"{prefix}{name}.") if section else [prefix + name]


def test_the_manual_lists_every_key_with_its_default():
    rows = dict(re.findall(r"(?m)^\| `([\w.]+)` \| (.*?) \|", (ROOT / "docs/configuration.md").read_text()))
    assert rows.keys() == set(keys_of(Config))
    defaults = load_config(None).model_dump()
    for key, shown in rows.items():
        section, _, name = key.partition(".")
        default = (defaults[section] or {}).get(name) if name else defaults[section]
        if isinstance(default, Path):
            default = default.name
        if default is None or default == {}:
            assert not shown.startswith("`"), key
        else:
            assert shown == f"`{default:g}`" if type(default) is float else shown == f"`{default}`".lower(), (
                key
            )


def test_the_template_shows_every_key_and_changes_no_default(tmp_path, monkeypatch):
    text = (ROOT / "etc/rheedd.yaml").read_text()
    assert [key for key in keys_of(Config) if not re.search(rf"\b{key.split('.')[-1]}:", text)] == []
    (tmp_path / "rheedd.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    assert load_config(tmp_path / "rheedd.yaml") == load_config(None)
    examples = list(re.finditer(r"(?m)^ *(# )(?=[a-z_]+: |- \{)", text))
    assert len(examples) > 10
    for example in examples:
        (tmp_path / "rheedd.yaml").write_text(text[: example.start(1)] + text[example.end(1) :])
        assert load_config(tmp_path / "rheedd.yaml") != load_config(None)


def test_init_keeps_what_is_there_and_gives_a_service_its_state_folder(tmp_path):
    assert rheedd("init", tmp_path).returncode == 0
    (tmp_path / "rheedd.yaml").write_text("fps: 25")
    assert rheedd("init", tmp_path).returncode == 0
    assert load_config(tmp_path / "rheedd.yaml").fps == 25
    assert (tmp_path / "plugins/molly.py").read_text() == (ROOT / "plugins/molly.py").read_text()
    config = dict(install.files_for(Path("/etc/rheedd")))[Path("/etc/rheedd/rheedd.yaml")]
    assert "\nstate_dir: /var/lib/rheedd\n" in config


@needs_systemd
def test_the_units_pass_systemds_own_checks(tmp_path):
    rheedd("init", tmp_path / "100% lab")
    for unit in (ROOT / "systemd/rheedd.service", tmp_path / "100% lab/rheedd.service"):
        copy = shutil.copy(unit, tmp_path)
        verdict = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
        assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")  # it exits 0 on warnings
        security = ["systemd-analyze", "security", "--offline=true", "--threshold=25", copy]
        assert subprocess.run(security, capture_output=True).returncode == 0


def test_check_passes_a_sound_installation_with_and_without_its_daemon(tmp_path):
    daemon = DaemonProcess(tmp_path)
    alone = rheedd("check", "--config", daemon.config_path)
    assert (alone.returncode, "not running" in alone.stdout) == (0, True)
    assert not (tmp_path / "state").exists()
    with daemon:
        beside = rheedd("check", "--config", daemon.config_path)
    assert beside.returncode == 0
    assert re.search(r"ok +daemon +running", beside.stdout)


def test_check_names_every_fault_at_once(tmp_path):
    (tmp_path / "bad.py").write_text("import no_such_library")
    taken = free_address()
    daemon = DaemonProcess(
        tmp_path,
        model="bad.py",
        state_dir="bad.py",
        watch={"directory": "absent"},
        live={"source": "none.mp4"},
        zmq={"events": taken, "control": free_address()},
        plugins=[{"path": "bad.py"}],
    )
    with socket.create_server(("127.0.0.1", int(taken.rpartition(":")[2]))):
        result = rheedd("check", "--config", daemon.config_path)
    faults = dict(re.findall(r"(?m)^FAULT +(\w+) +(.*)", result.stdout))
    assert (result.returncode, faults.keys()) == (
        78,
        {"model", "state", "watch", "sockets", "live", "plugins"},
    )
    assert "watch.directory" in faults["watch"]
    assert "no_such_library" in faults["plugins"]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("history"), time.time()
    (folder / "rheedd.yaml").touch()
    (folder / "state").mkdir()
    ledger, known = Ledger(folder / "state"), FileRecord(1, 1, FileStamp(1, 1, 1, 0), ())
    locked = {"status": "locked", "azimuth_deg": 12.5, "rate_deg_s": -6.0, "uncertainty_deg": 0.1}
    for age_s, video in {
        7200: Video(video="=cmd|x\x1b[2J.mp4", wafer="'; DROP TABLE videos; --", reason="dark"),
        600: Video(video="a.mp4", wafer="C1", **locked),
    }.items():
        ledger.save_video(known, now - age_s, event(video, boot_id="b", seq=1, time=now))
    stop = Stop(
        id="b-1", mode="timed", state="done", target_deg=90, period_deg=180, expires=now, error_deg=-0.04
    )
    ledger.save_stop("C1", event(stop, boot_id="b", seq=1, time=now - 60))
    assert ledger.flush(PATIENCE_S)
    return lambda *options: rheedd("history", "--config", folder / "rheedd.yaml", *options)


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ([], ["no_lock", "locked", "done"]),
        (["--wafer", "C1", "--kind", "video"], ["locked"]),
        (["--wafer", "'; DROP TABLE videos; --"], ["no_lock"]),
        (["--since", "1h", "--until", "5m"], ["locked"]),
        (["--since", "2001-01-01", "--last", "1"], ["done"]),
        (["--until", "2001-01-01T12:30"], []),
    ],
)
def test_history_selects_by_wafer_and_time(history, options, outcomes):
    found = [json.loads(line) for line in history("--json", *options).stdout.splitlines()]
    assert [entry.get("status") or entry["state"] for entry in found] == outcomes


def test_history_keeps_names_as_text_and_numbers_as_numbers(history):
    rows = list(csv.DictReader(io.StringIO(history("--csv").stdout)))
    assert (rows[0]["video"][:5], rows[1]["rate_deg_s"], rows[2]["error_deg"]) == ("'=cmd", "-6.0", "-0.04")
    table = history().stdout
    assert "\x1b" not in table
    assert re.search(r"C1 +a.mp4 +locked +12.50° ± 0.10° +-1.000 rpm", table)
    assert history("--since", "01/02/2027").returncode == 2


def test_a_built_wheel_runs_the_job_from_another_folder_without_torch(tmp_path, videos):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site, lab = tmp_path / "site", tmp_path / "lab"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    for library in ("torch", "onnx"):
        (site / f"{library}.py").write_text("raise ImportError('not installed')")
    env = os.environ | {"PYTHONPATH": str(site)}
    with (site / "rheedd/templates/etc/rheedd.yaml").open("a") as template:
        template.write("# from the wheel\n")
    assert rheedd("init", lab, env=env, cwd=tmp_path).returncode == 0
    assert (lab / "rheedd.yaml").read_text().endswith("# from the wheel\n")
    plugin = {"path": "plugins/command.py", "options": {"commands": [{"event": "video", "run": ["true"]}]}}
    with (
        DaemonProcess(lab, env=env, watch=QUICK_WATCH, plugins=[plugin]) as daemon,
        Subscriber(daemon.events_address) as events,
    ):
        (daemon.videos / "a.mp4").write_bytes(videos["turn"])
        assert events.next("video")["status"] == "locked"
