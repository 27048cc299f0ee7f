"""Stacks and series in the forms that labs save: the same pictures, at the times that each form carries."""

import json
from datetime import datetime, timedelta

import cv2
import h5py
import numpy as np
import pytest
import tifffile

from rheedd.frames.prepare import prepare
from rheedd.frames.readers.stills import read_still
from rheedd.frames.recording import open_recording, read_clip
from rheedd.label.clip_cache import cached_clip
from rheedd.report.frame_lookup import look_up
from rheedd.view import Preparation
from tests.frames.saving import grey, ksa_bytes, likeness, save, streaks

LEVELS = np.array(streaks(20, width=96, height=80))
GREY, DEEP = grey(LEVELS), np.rint(LEVELS * 4095).astype(np.uint16)
GREEN = GREY[..., None] * np.uint8([0, 1, 0])
CLEAN = [prepare(frame, Preparation()) for frame in GREY]
STEADY_S = np.arange(20) / 9
UNEVEN_S = np.round(np.cumsum([0, *np.random.default_rng(0).uniform(0.05, 0.2, 19)]), 3)
UNIX_S = 1_741_102_790.25 + UNEVEN_S
MOMENTS = [datetime(2025, 3, 4, 15, 39, 59) + timedelta(seconds=time_s) for time_s in UNEVEN_S]
FPS = 5


def read(path):
    return read_clip(path, Preparation(), fps=FPS)


def check(path, times_s):
    """With no `times_s`, the rate must be assumed, and the clip must say so."""
    clip = read(path)
    assert likeness(clip.pictures, CLEAN) > 0.995
    np.testing.assert_allclose(clip.times_s, np.arange(20) / FPS if times_s is None else times_s, atol=1e-5)
    assert clip.frame_rate_assumed == (times_s is None)
    assert ["assumed to be 5 a second" in warning for warning in clip.warnings] == [True] * (times_s is None)
    found = look_up(path, [(13, clip.times_s[13]), (2, clip.times_s[2])])
    assert likeness([prepare(frame, Preparation()) for frame in found], [CLEAN[13], CLEAN[2]]) > 0.995
    with open_recording(path) as recording:
        sampled = [prepare(frame, Preparation()) for frame in recording.sample(2)]
    assert likeness(sampled, [CLEAN[0], CLEAN[-1]]) > 0.995
    return clip


def imagej(**metadata):
    return {"imagej": True, "metadata": {"axes": "TYX", **metadata}}


def ome(**metadata):
    return {"ome": True, "metadata": {"axes": "TYX", **metadata}}


TIFFS = {
    "plain": (GREY, {"metadata": None}, None),
    "BigTIFF, big-endian": (DEEP, {"bigtiff": True, "byteorder": ">"}, None),
    "tiles, deflate": (DEEP, {"tile": (32, 32), "compression": "zlib"}, None),
    "RGB": (GREEN, {}, None),
    "RGB in planes": (np.moveaxis(GREEN, -1, 1), {"photometric": "rgb", "planarconfig": "separate"}, None),
    "white is zero": (255 - GREY, {"photometric": "miniswhite"}, None),
    "palette": (255 - GREY, {"colormap": np.tile(257 * np.arange(255, -1, -1, dtype="u2"), (3, 1))}, None),
    "float": (LEVELS.astype(np.float32), {}, None),
    "ImageJ": (DEEP, imagej(finterval=1 / 9), STEADY_S),
    "ImageJ in ms": (GREY, imagej(finterval=1000 / 9, tunit="ms", fps=7), STEADY_S),
    "ImageJ slices": (GREY, imagej(axes="ZYX", finterval=1 / 9), STEADY_S),
    "ImageJ, one page": (DEEP, imagej(finterval=1 / 9) | {"truncate": True, "byteorder": ">"}, STEADY_S),
    "ImageJ labels": (GREY, imagej(Labels=[f"{time_s:.3f} s" for time_s in UNEVEN_S]), UNEVEN_S),
    "OME interval": (GREY, ome(TimeIncrement=1000 / 9, TimeIncrementUnit="ms"), STEADY_S),
    "OME planes": (GREY, ome(TimeIncrement=1.0, Plane={"DeltaT": UNEVEN_S.tolist()}), UNEVEN_S),
    "tifffile's own": (GREY, {"metadata": {"fps": 9}}, STEADY_S),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_tiff_stacks(tmp_path, kind):
    frames, options, times_s = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.TIF", frames, **options)
    check(tmp_path / "a.TIF", times_s)


def test_an_lzw_stack_from_another_writer(tmp_path):
    cv2.imwritemulti(tmp_path / "a.tiff", list(DEEP))
    check(tmp_path / "a.tiff", None)


@pytest.mark.parametrize("one_file", [True, False])
@pytest.mark.parametrize(
    "tags",
    [
        lambda n: {"description": f"Taken {MOMENTS[n].isoformat(timespec='milliseconds')}"},
        lambda n: {"extratags": [(51123, "s", 0, json.dumps({"ElapsedTime-ms": 1000 * UNEVEN_S[n]}), True)]},
    ],
    ids=["description", "Micro-Manager"],
)
def test_a_time_in_each_pages_tags(tmp_path, tags, one_file):
    for number, frame in enumerate(GREY):
        name = "a.tif" if one_file else f"a{number}.tif"
        tifffile.imwrite(tmp_path / name, frame, append="force", metadata=None, **tags(number))
    check(tmp_path / "a.tif" if one_file else tmp_path, UNEVEN_S)


def test_dates_in_whole_seconds_give_an_estimate(tmp_path):
    for number, frame in enumerate(GREY):
        moment = MOMENTS[0] + timedelta(seconds=number // 4)
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True, metadata=None, datetime=moment)
    clip = read(tmp_path / "a.tif")
    np.testing.assert_allclose(clip.times_s, np.arange(20) / 4, atol=1e-6)
    assert clip.frame_rate_assumed and "whole seconds" in clip.warnings[0]


def test_imagejs_playback_speed_is_only_assumed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, **imagej(fps=9))
    clip = read(tmp_path / "a.tif")
    np.testing.assert_allclose(clip.times_s, STEADY_S)
    assert clip.frame_rate_assumed and "playback" in clip.warnings[0]


def test_a_still_with_a_thumbnail_is_one_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY[0])
        writer.write(GREY[0, ::4, ::4], subfiletype=1)
    clip = read(tmp_path / "a.tif")
    assert len(clip.frame_times_s) == 1 and clip.warnings == () and not clip.frame_rate_assumed


@pytest.mark.parametrize(
    ("frames", "header"),
    [(DEEP, (b"KSA00F", 640)), (DEEP, (b"KSA00J", 685)), (GREEN * np.uint32(20_000), (b"KSA00G", 655))],
    ids=["short header", "long header", "colour"],
)
def test_ksa_movies_and_stills_keep_their_own_times(tmp_path, frames, header):
    records = [ksa_bytes(frame, *header, time_s) for frame, time_s in zip(frames, UNIX_S, strict=True)]
    (tmp_path / "a.imm").write_bytes(b"".join(records))
    check(tmp_path / "a.imm", UNEVEN_S)
    for number, record in enumerate(records):
        (tmp_path / f"Image{number}.img").write_bytes(record)
    check(tmp_path, UNEVEN_S)


def test_ksa_times_that_do_not_rise_are_not_used(tmp_path):
    records = [ksa_bytes(frame, time_s=UNIX_S[7 * number % 20]) for number, frame in enumerate(DEEP)]
    (tmp_path / "a.imm").write_bytes(b"".join(records))
    assert "do not rise" in check(tmp_path / "a.imm", None).warnings[0]


def test_stills_keep_the_times_in_their_names(tmp_path):
    for frame, moment in zip(GREY, MOMENTS, strict=True):
        cv2.imwrite(tmp_path / f"image_{moment:%Y-%m-%d___%H-%M-%S.%f}.png", frame)
    check(tmp_path, UNEVEN_S)


def test_names_and_headers_that_disagree_get_a_message(tmp_path):
    for number, frame in enumerate(DEEP):
        (tmp_path / f"{50 * number}ms.img").write_bytes(ksa_bytes(frame, time_s=UNIX_S[number]))
    clip = read(tmp_path)
    assert clip.frame_rate_assumed and "different times" in clip.warnings[0]


@pytest.mark.parametrize(
    "frames",
    [GREY, DEEP.astype(">u2"), GREEN, GREY[:, None], GREY.astype(int), LEVELS - 0.5, np.asfortranarray(DEEP)],
    ids=["8 bits", "big-endian", "RGB", "one channel first", "int64", "negative floats", "Fortran order"],
)
def test_npy_and_hdf5_stacks(tmp_path, frames):
    np.save(tmp_path / "a.npy", frames)
    check(tmp_path / "a.npy", None)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset(
            "entry/data/frames", data=frames, compression="gzip", chunks=(6, *frames.shape[1:])
        )
        file["entry/background"] = frames[0]
    check(tmp_path / "a.h5", None)


def test_a_folder_of_npy_frames_beside_a_stack(tmp_path):
    for number, frame in enumerate(LEVELS):
        np.save(tmp_path / f"frame{number}.npy", frame)
    np.save(tmp_path / "frame99.npy", LEVELS)
    check(tmp_path, None)


@pytest.mark.parametrize(
    ("fields", "attributes", "times_s"),
    [
        ({"entry/data/time": UNEVEN_S}, {}, UNEVEN_S),
        ({"entry/data/time": 1000 * UNEVEN_S}, {"entry/data/time": {"units": np.bytes_("ms")}}, UNEVEN_S),
        ({"Time (ms)": 1000 * UNEVEN_S[:, None]}, {}, UNEVEN_S),
        ({"entry/timestamps": (1e9 * UNIX_S).astype(np.int64)}, {}, UNEVEN_S),
        ({"entry/timestamps": [f"{moment:%Y-%m-%dT%H:%M:%S.%f}" for moment in MOMENTS]}, {}, UNEVEN_S),
        ({"entry/data/time": UNEVEN_S, "entry/pyrometer/time": STEADY_S}, {}, UNEVEN_S),
        ({}, {"entry/data/frames": {"fps": 9}}, STEADY_S),
        ({}, {"/": {"frame_interval": 1 / 9}}, STEADY_S),
        ({"entry/data/exposure_time": UNEVEN_S, "entry/data/time": UNEVEN_S[:7]}, {}, None),
    ],
)
def test_times_in_hdf5(tmp_path, fields, attributes, times_s):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file.update({"entry/data/frames": GREY} | fields)
        for name, own in attributes.items():
            file[name].attrs.update(own)
    check(tmp_path / "a.nxs", times_s)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"time": 1000 * UNEVEN_S}, "in seconds or in a smaller unit"),
        ({"time": np.arange(20)}, "in seconds or in a smaller unit"),
        ({"time": UNEVEN_S, "timestamp": STEADY_S}, "different times"),
    ],
)
def test_hdf5_times_that_can_be_read_in_two_ways_get_a_message(tmp_path, fields, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"frames": GREY} | fields)
    assert message in check(tmp_path / "a.h5", None).warnings[0]


def test_of_two_hdf5_stacks_the_larger_is_read_with_its_own_times(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"rheed/frames": GREY, "time": STEADY_S})
        file.update({"pyrometer/frames": GREY[:, :32], "pyrometer/time": UNEVEN_S})
    clip = read(tmp_path / "a.h5")
    np.testing.assert_allclose(clip.times_s, STEADY_S)
    assert clip.warnings == ("its frames were taken from `rheed/frames`, not `pyrometer/frames`",)


def test_hdf5_with_a_dataset_for_each_frame(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for number, frame in enumerate(GREY):
            file.create_dataset(f"run/image_{number}", data=frame).attrs["timestamp"] = UNIX_S[number]
    check(tmp_path / "a.hdf5", UNEVEN_S)


def test_an_animated_gif(tmp_path):
    path = save(tmp_path / "a.gif", LEVELS, "gif", "gray", rate=10)
    clip = read(path)
    assert likeness(clip.pictures, CLEAN) > 0.995
    np.testing.assert_allclose(clip.times_s, np.arange(20) / 10)
    assert clip.frame_rate_assumed and "playback" in clip.warnings[0]
    assert likeness([prepare(look_up(path, [(13, 1.3)])[0], Preparation())], [CLEAN[13]]) > 0.995


def test_a_frame_of_raw_h264_can_be_looked_up(tmp_path):
    (frame,) = look_up(save(tmp_path / "a.h264", LEVELS), [(13, 13 / 18)])
    assert likeness([prepare(frame, Preparation())], [CLEAN[13]]) > 0.995


@pytest.mark.parametrize(("maximum", "factor"), [(16383, 64), (255, 1), (255, 16)])
def test_ascii_pgm_is_neither_refused_nor_clipped(tmp_path, maximum, factor):
    values = GREY.astype(int) * factor
    values[:, 0, 0] = 47934
    for number, frame in enumerate(values):
        rows = [" ".join(map(str, row)) for row in frame]
        (tmp_path / f"{number}.pgm").write_text("\r\n".join(["P2", "# 1 2", "96 80", str(maximum), *rows]))
    np.testing.assert_array_equal(read_still(tmp_path / "3.pgm"), values[3])
    check(tmp_path, None)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize("one_file", [True, False])
def test_floats_share_one_scale_whatever_their_outliers(tmp_path, unit, one_file):
    brightness = np.where(np.arange(20) % 5 == 2, 0.3, 1.0)  # a holder's shadow
    frames = (LEVELS * brightness[:, None, None] * unit).astype(np.float32)
    frames[:, 1, 5:9], frames[:, 0], frames[:, 70, 3] = (
        [np.nan, np.inf, -np.inf, -1e9 * unit],
        1e7 * unit,
        1e9 * unit,
    )
    for number, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / ("a.tif" if one_file else f"{number}.tif"), frame, append=True)
    pictures = read(tmp_path / "a.tif" if one_file else tmp_path).pictures
    assert likeness(pictures, CLEAN) > 0.995 and pictures.max() > 30_000
    gains = pictures.mean(axis=(1, 2)) / np.mean(CLEAN, axis=(1, 2))
    np.testing.assert_allclose(gains / gains[0], brightness, rtol=0.01)


def test_the_cache_remembers_that_a_rate_is_assumed(tmp_path):
    np.save(tmp_path / "a.npy", GREY)
    assert [cached_clip(tmp_path / "a.npy", Preparation()).frame_rate_assumed for _ in range(2)] == [
        True,
        True,
    ]
