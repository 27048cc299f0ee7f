import os
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest

from rheedd.errors import InputError
from rheedd.frames import recording
from rheedd.frames.prepare import prepare
from rheedd.frames.recording import read_clip
from rheedd.frames.writer import write_video
from rheedd.view import Orientation, Preparation
from tests.frames.saving import grey, likeness, save, streak, streaks

FRAMES = streaks(24)
CLEAN = np.array([prepare(grey(levels), Preparation()) for levels in FRAMES])


def read(path, **options):
    return read_clip(path, Preparation(), **options)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "more"),
    [
        ("a.mp4", "libx264", "yuv420p", {}),
        ("a.mkv", "libx264", "yuv420p", {"colour_range": 2}),
        ("a.mov", "libx264", "yuv444p", {}),
        ("a.avi", "libx264", "yuv420p", {}),
        ("a.ts", "libx264", "yuv420p", {}),
        ("a.mp4", "libx264", "yuv420p10le", {}),
        ("a.mp4", "mpeg4", "yuv420p", {}),
        ("a.avi", "mpeg4", "yuv420p", {}),
        ("a.avi", "mjpeg", "yuvj420p", {}),
        ("a.mov", "mjpeg", "yuvj422p", {}),
        ("a.mkv", "ffv1", "gray", {}),
        ("a.mkv", "ffv1", "gray12le", {}),
        ("a.avi", "ffv1", "gray16le", {}),
        ("a.mkv", "ffv1", "yuv422p16le", {}),
        ("a.mkv", "ffv1", "bgr0", {}),
        ("a.mkv", "ffv1", "gbrp16le", {}),
        ("a.mov", "png", "gray16be", {}),
        ("a.avi", "rawvideo", "bgr24", {}),
        ("a.avi", "rawvideo", "yuyv422", {}),
        ("a.avi", "rawvideo", "nv12", {}),
    ],
)
def test_every_format_gives_the_same_levels_and_times(tmp_path, name, codec, pix_fmt, more):
    clip = read(save(tmp_path / name, FRAMES, codec, pix_fmt, **more))
    assert np.abs(clip.pictures / 257 - CLEAN / 257).mean(axis=(1, 2)).max() < 1.5
    np.testing.assert_allclose(clip.times_s, np.arange(24) / 18, atol=0.001)
    assert clip.warnings == ()


@pytest.mark.parametrize("colour", [(0, 1, 0), (0, 0, 1), (1, 0, 0), (0.1, 0.6, 1), (0, 0, 0.3)])
def test_every_phosphor_survives_compression(tmp_path, colour):
    clip = read(save(tmp_path / "a.mp4", [levels[..., None] * colour for levels in FRAMES]))
    assert likeness(clip.pictures, CLEAN) > 0.98


def test_12_bits_in_a_16_bit_file_fill_the_scale(tmp_path):
    clip = read(save(tmp_path / "a.mkv", [levels * 4095 / 65535 for levels in FRAMES], "ffv1", "gray16le"))
    np.testing.assert_allclose(clip.pictures, CLEAN, atol=200)


def test_odd_sizes(tmp_path):
    clip = read(save(tmp_path / "a.avi", streaks(24, width=191, height=161), "mpeg4"))
    assert likeness(clip.pictures, CLEAN) > 0.98


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_fractional_frame_rate(tmp_path, name):
    clip = read(save(tmp_path / name, FRAMES, "mpeg4", rate=Fraction(17317, 1000)))
    np.testing.assert_allclose(clip.times_s, np.arange(24) / 17.317, atol=0.001)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_that_starts_late(tmp_path, name):
    ticks = 3000 + np.cumsum(np.random.default_rng(0).integers(30, 200, 24))
    clip = read(save(tmp_path / name, FRAMES, ticks=ticks.tolist()))
    np.testing.assert_allclose(clip.times_s, (ticks - ticks[0]) / 1000, atol=1e-6)
    assert clip.warnings == ()


def test_a_file_without_times_takes_fps(tmp_path):
    options = {"x265-params": "log-level=none:vui-timing-info=0"}
    clip = read(save(tmp_path / "a.hevc", FRAMES, "libx265", options=options), fps=10)
    np.testing.assert_allclose(clip.times_s, np.arange(24) / 10)
    assert clip.frame_rate_assumed and "assumed to be 10 a second" in clip.warnings[0]


@pytest.mark.parametrize("rate", [9, 30, Fraction(30000, 1001)])
def test_raw_h264_keeps_the_rate_that_it_declares(tmp_path, rate):
    clip = read(save(tmp_path / "a.h264", FRAMES, rate=rate), fps=10)
    np.testing.assert_allclose(clip.times_s, np.arange(24) / float(rate))
    assert not clip.frame_rate_assumed and clip.warnings == ()


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("anticlockwise_deg", [0, 90, 180, 270])
def test_rotation_metadata_is_applied_before_the_users_orientation(tmp_path, anticlockwise_deg, flip):
    shown = [np.rot90(levels) for levels in FRAMES]
    stored = [np.rot90(levels[:, ::-1] if flip else levels, -anticlockwise_deg // 90) for levels in shown]
    path = save(tmp_path / "a.mp4", stored, shown=(anticlockwise_deg, flip))
    clip = read_clip(path, Preparation(orientation=Orientation(turn_deg=90)))
    assert likeness(clip.pictures, CLEAN) > 0.99


@pytest.mark.parametrize(
    "name", ["Wafer É 12.MP4", "concat:a|b.mp4", "pipe:0", "100%d.mp4", os.fsdecode(b"\xe9.mp4")]
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    save(tmp_path / "plain.mp4", FRAMES).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert len(read((tmp_path / name).relative_to(tmp_path)).pictures) == 24


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile real.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
def test_a_playlist_is_not_followed(tmp_path, playlist, name):
    save(tmp_path / "real.ts", FRAMES)
    (tmp_path / name).write_text(playlist)
    with pytest.raises(InputError, match="not a readable video"):
        read(tmp_path / name)


def test_unusable_frames_are_left_out_but_counted(tmp_path):
    frames = [levels * (number % 3 > 0) for number, levels in enumerate(FRAMES)]
    clip = read(save(tmp_path / "a.mkv", frames, "ffv1", "gray"))
    assert [clip.number_at(time_s) for time_s in clip.times_s] == [n for n in range(24) if n % 3]
    assert len(clip.frame_times_s) == 24


@pytest.mark.parametrize(("rate", "kept"), [(30, 360), (60, 180), (120, 90)])
def test_a_fast_video_is_thinned(tmp_path, rate, kept):
    clip = read(save(tmp_path / "a.mp4", streaks(360, width=64, height=48), "mpeg4", rate=rate))
    assert (len(clip.pictures), len(clip.frame_times_s)) == (kept, 360)
    np.testing.assert_allclose(np.diff(clip.times_s), 1 / 30)


def test_a_long_video_is_thinned_evenly_in_one_block_of_memory(tmp_path, monkeypatch):
    frames = streaks(1000, width=64, height=48)
    path = save(tmp_path / "a.mkv", frames, "ffv1", "gray")
    monkeypatch.setattr(recording, "MAX_STACK_BYTES", 4 * 2**20)
    tracemalloc.start()
    clip = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5.5 * 2**20
    numbers = [clip.number_at(time_s) for time_s in clip.times_s]
    assert numbers == list(range(0, 1000, 8))
    assert likeness(clip.pictures, [prepare(grey(frames[n]), Preparation()) for n in numbers]) > 0.999


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [("a.mkv", "libx264", {}), ("a.avi", "mpeg4", {}), ("a.mp4", "libx264", {"movflags": "faststart"})],
)
def test_half_a_file_gives_its_frames_and_says_so(tmp_path, name, codec, muxer):
    path = save(tmp_path / name, streaks(150), codec, muxer=muxer)
    whole = read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    half = read(path)
    assert half.cut_short and not whole.cut_short
    assert "of its 8.3 s" in half.warnings[0]
    np.testing.assert_allclose(half.times_s[:20], whole.times_s[:20])


def test_sound_that_runs_on_is_not_a_video_cut_short(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("ffv1", rate=18, width=192, height=160, pix_fmt="gray")
        sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        add_silence(container, sound, seconds=5)
        for levels in FRAMES:
            container.mux(video.encode(av.VideoFrame.from_ndarray(grey(levels), "gray")))
        container.mux(video.encode())
    clip = read(tmp_path / "a.mkv")
    assert len(clip.pictures) == 24 and clip.warnings == ()


def add_silence(container, stream, seconds):
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.int16), "s16", "mono")
    silence.sample_rate, silence.pts = 8000, 0
    container.mux(stream.encode(silence))


def test_a_change_of_size_is_read_and_reported(tmp_path):
    first = save(tmp_path / "1.h264", FRAMES[:12])
    second = save(tmp_path / "2.h264", streaks(24, width=384, height=320)[12:])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    clip = read(first)
    assert likeness(clip.pictures, CLEAN) > 0.99
    assert clip.warnings == ("its frames change size, from 192×160 to 384×320",)


def test_what_is_no_video_is_refused_by_name_and_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video " * 50)
    (tmp_path / "unfinished.mp4").write_bytes(save(tmp_path / "a.mp4", FRAMES).read_bytes()[:1500])
    os.mkfifo(tmp_path / "pipe.mp4")
    save(tmp_path / "tiny.mp4", streaks(2, width=8, height=8))
    save(tmp_path / "long.mkv", FRAMES[:2], ticks=[0, 3 * 3600 * 1000])
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        add_silence(container, container.add_stream("pcm_s16le", rate=8000, layout="mono"), seconds=1)
    causes = {
        "absent.mp4": "No such file",
        "empty.mp4": "empty",
        "text.mp4": "not a readable video",
        "unfinished.mp4": "still being written",
        "pipe.mp4": "not a regular file",
        "tiny.mp4": "too small",
        "long.mkv": "limit of 2 hours",
        "sound.mkv": "no video",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "ffv1"), ("a.avi", "mpeg4"), ("a.ts", "libx264")]
)
def test_a_damaged_file_gives_a_sound_clip_or_an_input_error(tmp_path, name, codec):
    path = save(tmp_path / name, streaks(24, width=64, height=48), codec)
    sound, rng, read_some = np.fromfile(path, np.uint8), np.random.default_rng(4), 0
    for _ in range(int(os.environ.get("RHEEDD_DAMAGED_FILES", "40"))):
        damaged = sound[: rng.integers(1, 2 * len(sound))].copy()
        damaged[rng.integers(0, len(damaged), 8)] = rng.integers(0, 256, 8)
        damaged.tofile(path)
        try:
            clip = read(path)
        except InputError as error:
            assert str(error).startswith(str(path))
        else:
            read_some += 1
            assert len(clip.pictures) == len(clip.times_s)
            assert clip.frame_times_s[0] == 0 and (np.diff(clip.frame_times_s) > 0).all()
    assert read_some


def test_progress_rises_to_one(tmp_path):
    told = []
    read(save(tmp_path / "a.mkv", FRAMES), progress=told.append)
    assert told == sorted(told) and 0 < told[0] < 0.5 and told[-1] == 1


def test_reading_only_the_start_is_not_being_cut_short(tmp_path):
    clip = read(save(tmp_path / "a.mp4", FRAMES), until_s=0.3)
    assert len(clip.pictures) == 7 and clip.warnings == ()


@pytest.mark.parametrize("size", [{}, {"width": 191, "height": 161}])
def test_a_written_video_keeps_its_times_and_levels(tmp_path, size):
    times_s = 1.8e9 + np.cumsum(np.random.default_rng(5).uniform(0.03, 0.2, 24))
    frames = [grey(levels) for levels in streaks(24, **size)]
    write_video(tmp_path / "a.mp4", zip(times_s, frames, strict=True))
    clip = read(tmp_path / "a.mp4")
    np.testing.assert_allclose(clip.times_s, times_s - times_s[0], atol=2e-5)
    expected = np.array([prepare(frame, Preparation()) for frame in frames])
    assert np.abs(clip.pictures / 257 - expected / 257).mean() < 1.5
    assert clip.warnings == ()


def test_a_video_does_not_appear_unless_it_is_whole(tmp_path):
    def frames():
        yield 0.0, grey(streak(0))
        assert not (tmp_path / "a.mp4").exists()
        raise OSError("the camera fell off")

    with pytest.raises(OSError, match="fell off"):
        write_video(tmp_path / "a.mp4", frames())
    assert not list(tmp_path.iterdir())


def test_the_same_frames_are_written_as_the_same_bytes(tmp_path):
    frames = list(enumerate(np.random.default_rng(0).integers(90, 110, (40, 272, 288), np.uint8)))
    for name in "abc":
        write_video(tmp_path / f"{name}.mp4", ((number / 18, frame) for number, frame in frames))
    assert len({path.read_bytes() for path in tmp_path.glob("?.mp4")}) == 1
