"""Label files, as rheedd writes them and as spreadsheets save them; and the cache of their clips."""

import csv
import os

import numpy as np
import pytest

from rheedd.errors import InputError
from rheedd.frames.clip import Clip
from rheedd.frames.recording import read_clip
from rheedd.frames.writer import write_video
from rheedd.label import clip_cache
from rheedd.label.label_file import Label, Unlabelled, azimuths_deg, read_labels, write_labels
from rheedd.view import Preparation

HEADER = "video,wafer,zero_frame,rpm\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "w 1").mkdir()
    for name in ("w 1/é.mp4", "b.mp4"):
        (tmp_path / name).touch()
    return tmp_path


def read(folder, content):
    (folder / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(folder / "labels.csv")


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "w 1/é.mp4,A,187.602,-1.01\n",
        HEADER + "w 1/e\u0301.mp4,A,187.602,-1.01\n",
        "\ufeffvideo,wafer,zero_frame,rpm\r\nw 1\\é.mp4,A,187.602,-1.01\r\n,,,\r\n",
        "video,wafer,zero_frame,rpm\rw 1/é.mp4,A,187.602,-1.01",
        "sep=;\nvideo;wafer;zero_frame;rpm\nw 1/é.mp4;A;187,602;-1,01\n",
        "My labels\n\nRPM\tVideo\tZero frame\tWafer\tnote\n−1.01\tw 1/é.mp4\t1.87602E+02\tA\tfine\n",
        '"video", "wafer", "zero_frame", "rpm"\n"w 1/é.mp4", "A", "187.602", "-1,01"\nb.mp4,B,,\n',
    ],
)
def test_every_way_of_saving_gives_the_same_label(folder, content):
    assert read(folder, content) == [Label(folder / "w 1/é.mp4", "A", 187.602, -1.01)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b.mp4,B,12,", "rpm is empty"),
        ("b.mp4,,12,1", "wafer is empty"),
        ("b.mp4,B,nan,1", "not a plain number"),
        ("b.mp4,B,1e999,1", "not a plain number"),
        ("b.mp4,B,-3,1", "count from 0"),
        ("b.mp4,B,12,0", "not 0"),
        ('b.mp4,B,"1,234",1', "1.234 or 1234"),
        ("b.mp4,B,12,5,1", "more cells than columns"),
        ('b.mp4,"B,12,1', "unexpected end"),
        ("gone.mp4,B,12,1", "no video 'gone.mp4'"),
        ("./w 1/é.mp4,B,12,1", "already has a label, on line 2"),
    ],
)
def test_a_bad_row_is_named_by_its_line(folder, row, cause):
    with pytest.raises(InputError, match=f"labels.csv, line 4: .*{cause}"):
        read(folder, f"{HEADER}w 1/é.mp4,A,1,1\n\n{row}\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("video,wafer,rpm\n", "no header"),
        ((HEADER + "w 1/é.mp4,A,1,1").encode("cp1252"), "CSV UTF-8"),
        ("video,wafer,zero_frame,rpm,rpm\n", "two columns named rpm"),
        ("video,wafer,zero_frame,rpm,format\nb.mp4,B,1,1,2\n", "reads format 1"),
        ("video,wafer,zero_frame,rpm,period_deg\nb.mp4,B,1,1,60\nw 1/é.mp4,A,1,1,\n", "one surface"),
        ("video;wafer;zero_frame;rpm\nb.mp4;B;1.234;1,02\n", "1.234 or 1234"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(folder, content, cause):
    with pytest.raises(InputError, match=cause):
        read(folder, content)


def test_with_semicolons_and_no_dots_a_comma_is_the_decimal_mark(folder):
    (label,) = read(folder, "video;wafer;zero_frame;rpm\nb.mp4;w;361,265;1\n")
    assert (label.zero_frame, label.rpm) == (361.265, 1)


@pytest.mark.parametrize("name", ["=1+1", "-x", "@a", "'=b", "'c", 'a,"b";c', "żółć", "007"])
def test_names_stay_text_and_come_back_the_same(tmp_path, name):
    video = tmp_path / f"{name}.mp4"
    video.touch()
    label = Label(video, name, 12.25, -0.98, 60)
    write_labels(tmp_path / "labels.csv", [label, Unlabelled(tmp_path / "b.mp4", name, "=why")])
    assert read_labels(tmp_path / "labels.csv") == [label]
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
        cells = [row[column] for row in csv.DictReader(file) for column in ("video", "wafer", "reason")]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_azimuths_follow_real_frame_times_and_count_frames_that_were_left_out(folder):
    clip = Clip(np.zeros((2, 16, 16), np.uint16), np.array([0.0, 4.0]), np.array([0.0, 1.0, 3.0, 4.0]))
    assert azimuths_deg(Label(folder, "A", 1.5, -2), clip).tolist() == [24, -24]
    with pytest.raises(InputError, match=r"line 7.*only 4 frames"):
        azimuths_deg(Label(folder, "A", 9, 1, line=7), clip)


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return record(tmp_path / "a.mp4", 5)


def record(path, frames):
    stripes = np.tile(np.arange(64, dtype=np.uint8) * 4, (64, 1))
    write_video(path, ((number / 18, np.roll(stripes, number)) for number in range(frames)))
    return path


def test_a_video_is_decoded_once_and_mapped(video):
    first = clip_cache.cached_clip(video, Preparation())
    (entry,) = clip_cache.cache_folder().glob("*.npy")
    stored = entry.stat().st_ino
    second = clip_cache.cached_clip(video, Preparation())
    assert isinstance(second.pictures, np.memmap) and entry.stat().st_ino == stored
    assert np.array_equal(first.pictures, read_clip(video, Preparation()).pictures)


def test_another_preparation_a_changed_file_or_a_damaged_entry_is_decoded_again(video):
    clip_cache.cached_clip(video, Preparation())
    assert clip_cache.cached_clip(video, Preparation(width=32)).pictures.shape == (5, 72, 32)
    assert len(clip_cache.cached_clip(record(video, 7), Preparation()).times_s) == 7
    for entry in clip_cache.cache_folder().glob("*.npy"):
        os.truncate(entry, 200)
    assert len(clip_cache.cached_clip(video, Preparation()).pictures) == 7


def test_the_cache_drops_what_was_used_longest_ago(video, monkeypatch):
    monkeypatch.setattr(clip_cache, "MAX_BYTES", 200_000)  # room for two
    entries = []
    for age, width in enumerate((128, 127, 126)):
        entries.append(clip_cache.cached_clip(video, Preparation(width=width)).pictures.filename)
        os.utime(entries[-1], (age, age))
    assert set(clip_cache.cache_folder().glob("*.npy")) == set(entries[1:])


def test_without_a_place_for_the_cache_clips_are_still_read(video, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(video))
    assert len(clip_cache.cached_clip(video, Preparation()).pictures) == 5
