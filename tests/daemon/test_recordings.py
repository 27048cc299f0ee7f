"""From a file in the watched folder to its one result, with the real daemon."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.store.history import entries
from tests.daemon.rig import PATIENCE_S, QUICK_WATCH, Subscriber, child, eventually, with_sitecustomize

DAY_S = 86_400


def stored(daemon, name=None):
    found = entries(daemon.config_path.parent / "state", kinds=["video"])
    return [entry for entry in found if name in (None, entry["video"])]


def settle(daemon, events, videos):
    """Returns once all that was in the folder before the call has been dealt with."""
    name = f"marker-{time.monotonic_ns()}.mkv"
    (daemon.videos / name).write_bytes(videos["short"])
    events.next("video", video=name)
    events.next("status", lambda status: status["health"]["analysis"]["detail"] == "idle")


def test_a_video_lands_and_its_angle_is_published_logged_and_stored(daemon, events, videos):
    (daemon.videos / "Wafer é").mkdir()
    (daemon.videos / "Wafer é/A 1.json").write_text('{"wafer": "C1234"}')
    path = daemon.videos / "Wafer é/A 1.MP4"
    path.write_bytes(videos["turn"])
    modified_ns = path.stat().st_mtime_ns
    video = events.next("video", video="Wafer é/A 1.MP4")
    assert (video["status"], video["schema"], video["revision"], video["wafer"]) == ("locked", 1, 1, "C1234")
    assert abs(wrap(video["azimuth_deg"] - 150 - 12 * video["time_s"], 180)) < 1
    assert events.next("status")["video"] == video
    line = eventually(lambda: [line for line in daemon.log("video") if line["video"] == video["video"]])[0]
    assert (line["level"], line["wafer"]) == ("info", "C1234")
    assert line["azimuth_deg"] == pytest.approx(video["azimuth_deg"], abs=1e-3)
    assert eventually(lambda: stored(daemon, video["video"]))[0].items() >= video.items()
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (videos["turn"], modified_ns)


@pytest.mark.parametrize(("name", "content"), [("text.mp4", b"not a video"), ("empty.avi", b"")])
def test_an_unreadable_file_gets_one_error_that_names_it(daemon, events, videos, name, content):
    (daemon.videos / name).write_bytes(content)
    assert name in events.next("video", video=name, status="error")["reason"]
    settle(daemon, events, videos)
    assert [line["level"] for line in daemon.log("video") if line["video"] == name] == ["error"]


def test_a_name_that_is_not_utf8_is_spelt_out(daemon, events, videos):
    (daemon.videos / os.fsdecode(b"s\xfcd.mkv")).write_bytes(videos["short"])
    assert events.next("video", video="s\\xfcd.mkv")["frames"] == 54
    eventually(lambda: stored(daemon, "s\\xfcd.mkv"))


def test_a_file_that_is_still_open_waits(daemon, events, videos):
    with (daemon.videos / "open.mkv").open("wb", buffering=0) as file:
        file.write(videos["other"][: len(videos["other"]) // 2])
        events.next("status", lambda status: "1 to do" in status["health"]["analysis"]["detail"])
        time.sleep(1)
        file.write(videos["other"][file.tell() :])
    video = events.next("video", video="open.mkv")
    assert (video["revision"], video["frames"]) == (1, 72)


@pytest.mark.parametrize(
    ("source", "name", "frames"), [("other", "paused.mkv", 72), ("turn", "paused.mp4", 288)]
)
def test_a_result_from_a_partial_file_is_replaced(daemon, events, videos, source, name, frames):
    content, path = videos[source], daemon.videos / name
    path.write_bytes(content[: 2 * len(content) // 3])
    first = events.next("video", video=name)
    assert first["frames"] < frames
    assert first["stage_offset_deg"] is None
    path.write_bytes(content)
    assert events.next("video", video=name, revision=2)["frames"] == frames
    eventually(lambda: [entry["frames"] for entry in stored(daemon, name)] == [frames])


def test_an_unfinished_mp4_on_a_share_is_no_error(daemon, events, videos):
    # Like a share, a link to a file elsewhere gives no events when that file is written.
    target = daemon.videos.with_name("remote.mp4")
    (daemon.videos / "share.mp4").symlink_to(target)
    settle(daemon, events, videos)
    target.write_bytes(videos["turn"][:9000])
    events.next("status", lambda status: status["health"]["analysis"]["detail"] == "idle; 1 to do")
    time.sleep(1.5)
    target.write_bytes(videos["turn"])
    video = events.next("video", video="share.mp4")
    assert (video["status"], video["revision"]) == ("locked", 1)


def test_a_reused_name_is_a_new_video_and_a_touched_file_is_not(daemon, events, videos):
    path = daemon.videos / "reused.mkv"
    for source, frames in (("short", 54), ("other", 72)):
        path.write_bytes(videos[source])
        assert events.next("video", video=path.name, frames=frames)["revision"] == 1
    path.touch()
    path.chmod(0o600)
    settle(daemon, events, videos)
    assert [video["frames"] for video in events.of("video") if video["video"] == path.name] == [54, 72]
    assert [entry["frames"] for entry in stored(daemon, path.name)] == [54, 72]


def test_a_sidecar_that_is_late_or_mended_revises_the_result(daemon, events, videos):
    (daemon.videos / "late.json").write_text('{"wafer": ')
    (daemon.videos / "late.mkv").write_bytes(videos["short"])
    assert "late.json" in events.next("video", video="late.mkv")["warnings"][0]
    (daemon.videos / "late.json").write_text('{"wafer": "C7"}')
    assert events.next("video", video="late.mkv", wafer="C7")["warnings"] == []


def test_stills_are_a_recording_only_once_they_have_a_sidecar(daemon, events, videos):
    (daemon.videos / "series").mkdir()
    for number in range(12):
        noise = np.random.default_rng(number).integers(0, 255, (64, 64), np.uint8)
        cv2.imwrite(str(daemon.videos / f"series/frame{number}.png"), noise)
    assert "series.json" in daemon.wait_for_log("stills passed over")["reason"]
    (daemon.videos / "series.json").write_text("{}")
    assert events.next("video", video="series")["frames"] == 12


def test_drafts_and_pipes_are_left_alone(daemon, events, videos):
    (daemon.videos / ".draft.mkv").write_bytes(videos["short"])
    (daemon.videos / "copy.mkv.part").write_bytes(videos["short"])
    os.mkfifo(daemon.videos / "pipe.mp4")
    settle(daemon, events, videos)
    (daemon.videos / ".draft.mkv").rename(daemon.videos / "final.mkv")
    events.next("video", video="final.mkv")
    assert [video["video"][:6] for video in events.of("video")] == ["marker", "final."]


def test_a_share_that_vanishes_and_returns_loses_and_repeats_nothing(daemon, events, videos):
    settle(daemon, events, videos)
    count, away = len(events.of("video")), daemon.videos.with_name("away")
    daemon.videos.rename(away)
    status = events.next("status", lambda status: not status["health"]["watcher"]["ok"])
    assert str(daemon.videos) in status["health"]["watcher"]["detail"]
    (away / "meanwhile.mkv").write_bytes(videos["short"])
    away.rename(daemon.videos)
    events.next("video", video="meanwhile.mkv")
    settle(daemon, events, videos)
    assert len(events.of("video")) == count + 2
    assert daemon.wait_for_log("recovered")["part"] == "watcher"


def test_a_locked_ledger_withholds_no_event_and_loses_no_result(daemon, events, videos):
    with closing(sqlite3.connect(daemon.config_path.parent / "state/ledger.sqlite", timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        (daemon.videos / "locked.mkv").write_bytes(videos["short"])
        events.next("video", video="locked.mkv")
        events.next("status", lambda status: not status["health"]["ledger"]["ok"])
    eventually(lambda: stored(daemon, "locked.mkv"))


def test_a_kill_on_hearing_a_result_never_repeats_it(tmp_path, videos):
    with DaemonProcess(tmp_path, watch=QUICK_WATCH) as daemon, Subscriber(daemon.events_address) as events:
        for name in ("a.mkv", "b.mkv"):
            (daemon.videos / name).write_bytes(videos["short"])
            video = events.next("video", video=name)
            daemon.stop(signal.SIGKILL)
            assert stored(daemon, name)[0].items() >= video.items()
            daemon.start()
            status = events.next("status", lambda status, old=video: status["boot_id"] != old["boot_id"])
            assert status["video"] == video
        settle(daemon, events, videos)
        assert [video["video"][:6] for video in events.of("video")] == ["a.mkv", "b.mkv", "marker"]


def test_a_result_that_waits_for_the_ledger_is_still_sent_at_a_shutdown(tmp_path, videos):
    with DaemonProcess(tmp_path, watch=QUICK_WATCH) as daemon, Subscriber(daemon.events_address) as events:
        settle(daemon, events, videos)
        with closing(sqlite3.connect(tmp_path / "state/ledger.sqlite", timeout=30)) as db:
            db.execute("BEGIN EXCLUSIVE")
            (daemon.videos / "last.json").write_text('{"wafer": "C5"}')
            (daemon.videos / "last.mkv").write_bytes(videos["short"])
            with daemon.client() as client:
                eventually(lambda: client.status()["wafer"] == "C5")
            daemon.process.terminate()
            events.next("video", video="last.mkv")
        assert daemon.process.wait(PATIENCE_S) == 0
        assert stored(daemon, "last.mkv")


def test_backfill_order_and_restarts(tmp_path, videos):
    def put(name, age_s):
        (tmp_path / "videos" / name).write_bytes(videos["short"])
        os.utime(tmp_path / "videos" / name, (time.time() - age_s,) * 2)

    def told():
        return [line["video"] for line in daemon.log("video")]

    daemon = DaemonProcess(tmp_path, watch=QUICK_WATCH | {"settle_s": 1})
    for name, age_s in {
        "archive.mkv": 2 * DAY_S,
        "night.mkv": 9000,
        "latest.mkv": 60,
        "dawn.mkv": 3000,
    }.items():
        put(name, age_s)
    with daemon:
        daemon.wait_for_log("video", count=3)
        assert len(stored(daemon)) == 3
        assert told() == ["latest.mkv", "dawn.mkv", "night.mkv"]
        worker = child(daemon, "analysis_process")
        daemon.stop(signal.SIGKILL)
        eventually(lambda: not worker.is_running() or worker.status() == "zombie")
        put("copied with its date.mkv", 9 * DAY_S)
        (daemon.videos / "archive.mkv").chmod(0o640)
        daemon.start()
        with Subscriber(daemon.events_address) as events:
            assert events.greeting["video"]["video"] in ("night.mkv", "copied with its date.mkv")
            daemon.wait_for_log("video")
            settle(daemon, events, videos)
        assert [name for name in told() if "marker" not in name] == ["copied with its date.mkv"]


@pytest.mark.parametrize(("fault", "cause"), [("abort()", "crashed"), ("wait_for_ever()", "silent")])
def test_a_video_that_crashes_or_hangs_the_decoder_costs_only_itself(tmp_path, videos, fault, cause):
    # No file is known to do either to FFmpeg, so the library's `open` is made to, for one name.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'rheedd.daemon.workers.analysis_process' in sys.orig_argv:\n"
        "    import av, os, resource, signal\n"
        "    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "    abort, wait_for_ever, plain = os.abort, signal.pause, av.open\n"
        f"    av.open = lambda file, *a, **k: {fault} if 'poison' in str(file) else plain(file, *a, **k)\n"
    )
    env = with_sitecustomize(tmp_path)
    with (
        DaemonProcess(tmp_path, env=env, watch=QUICK_WATCH | {"timeout_s": 6}) as daemon,
        Subscriber(daemon.events_address) as events,
    ):
        (daemon.videos / "poison.mkv").write_bytes(videos["short"])
        daemon.wait_for_log("process lost")
        (daemon.videos / "good.mkv").write_bytes(videos["short"])
        eventually(lambda: len(stored(daemon)) == 2)
        assert cause in events.next("video", video="poison.mkv", status="error")["reason"]
        assert stored(daemon, "good.mkv")[0]["frames"] == 54


def test_a_report_is_drawn_and_a_missing_video_is_warned_of(tmp_path, videos):
    watch = QUICK_WATCH | {"reports": "videos/reports", "warn_after_s": 1}
    with DaemonProcess(tmp_path, watch=watch, paper_rpm=2) as daemon:
        assert daemon.wait_for_log("video overdue")["level"] == "warning"
        (daemon.videos / "a.mp4").write_bytes(videos["turn"])
        eventually((daemon.videos / "reports/a.mp4.png").exists)
        assert cv2.imread(str(daemon.videos / "reports/a.mp4.png")).shape[1] > 500
        # The paper's method takes the speed as it is told, where ours would measure it.
        assert json.dumps(eventually(lambda: stored(daemon))[0]["rate_deg_s"]) == "12.0"
