"""The parts that decide which file is analysed, and when."""

import os
import time

import numpy as np
import pytest

from rheedd.daemon.watch.backlog import Backlog
from rheedd.daemon.watch.folder import ROTATED_PER_SCAN, Folder
from rheedd.daemon.watch.identity import FileRecord, FileStamp, identify, stamp_of


def identified(path, content, before=None):
    path.write_bytes(content)
    return identify(path, stamp_of(str(path)), before)


@pytest.mark.parametrize("seed", range(40))
def test_a_grown_file_is_a_revision_and_other_content_a_new_generation(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.avi"
    size = int(10 ** rng.uniform(4, 6.5))
    header, body, cut = rng.bytes(300), rng.bytes(size), int(size * rng.uniform(0.2, 0.95))
    reserved = bytes(size - cut) if seed % 2 else b""  # a Windows copy sets the length first
    partial = identified(path, bytes(300) + body[:cut] + reserved)
    whole = identified(path, header + body, partial)
    assert (partial[:2], whole[:2]) == ((1, 1), (1, 2))
    assert identified(path, header + body, whole)[:2] == (1, 2)
    assert identified(path, header + rng.bytes(int(size * rng.choice([0.5, 1, 2]))), whole)[:2] == (2, 1)


def test_a_large_folder_is_scanned_in_slices_that_miss_nothing(tmp_path):
    names = {f"{number % 3}/{number}.mp4" for number in range(4 * ROTATED_PER_SCAN)}
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    folder = Folder(tmp_path)
    assert set(folder.scan()) == names
    slices = [folder.scan() for _ in range(4)]
    assert {len(part) for part in slices} == {ROTATED_PER_SCAN}
    assert set().union(*slices) == names
    (tmp_path / "1/new.MKV").touch()
    assert "1/new.MKV" in folder.scan()


def test_a_share_whose_folder_times_never_change_is_listed_all_the_same(tmp_path):
    folder, modified_ns = Folder(tmp_path), tmp_path.stat().st_mtime_ns
    for _ in range(3):
        assert folder.scan() == []
    (tmp_path / "a.mp4").touch()
    os.utime(tmp_path, ns=(modified_ns, modified_ns))
    assert "a.mp4" in folder.scan()


def test_new_videos_go_before_a_backlog_and_one_that_failed_goes_last():
    backlog = Backlog({"done": FileRecord(1, 1, FileStamp(1, 9, 9, 0), ())})
    for name, modified_ns, fresh in [
        ("old", 1, False),
        ("newer", 5, False),
        ("done", 9, False),
        ("bad", 8, True),
    ]:
        backlog.offer(name, FileStamp(1, modified_ns, modified_ns, 0), fresh=fresh)
    bad = backlog.take(0)
    bad.failures += 1
    backlog.give_back(bad)
    backlog.offer("moved in", FileStamp(1, 0, 10, 0), fresh=True)
    assert [job.name for job in iter(lambda: backlog.take(0), None)] == ["moved in", "newer", "old", "bad"]


def test_on_a_share_a_file_must_stop_growing_first():
    backlog = Backlog({})
    backlog.settle_s = 0.2
    backlog.offer("a", FileStamp(1, 1, 1, 0), fresh=True)
    time.sleep(0.25)
    grown_at = time.monotonic()
    backlog.offer("a", FileStamp(2, 2, 2, 0), fresh=True)
    while not (job := backlog.take(1)):
        pass
    assert time.monotonic() - grown_at >= 0.2
    assert job.stamp.size == 2
