import cv2
import numpy as np
import pytest

from rheedd.errors import InputError
from rheedd.frames.prepare import prepare
from rheedd.frames.readers.stills import list_stills, read_still
from rheedd.frames.recording import read_clip
from rheedd.frames.times.timestamps import assumed_rate
from rheedd.view import Preparation
from tests.frames.saving import grey, ksa_bytes, likeness, streaks

FRAMES = streaks(12)
CLEAN = [prepare(grey(levels), Preparation()) for levels in FRAMES]
KINDS = {
    "png": grey,
    "JPG": grey,
    "bmp": lambda levels: grey(levels[..., None] * (1, 0, 0)),
    "PNG": lambda levels: grey(levels[..., None] * (0, 1, 0, 0) + (0, 0, 0, 1)),
    "tif": lambda levels: (levels * 4095).astype(np.uint16),
    "tiff": lambda levels: (levels[..., None] * (0, 65535, 0)).astype(np.uint16),
}


@pytest.mark.parametrize("ending", KINDS)
def test_a_folder_is_a_recording_in_the_order_of_its_numbers(tmp_path, ending):
    for number, levels in enumerate(FRAMES):
        (tmp_path / f"café {number}.{ending}").write_bytes(
            cv2.imencode(f".{ending}", KINDS[ending](levels))[1]
        )
    clip = read_clip(tmp_path, Preparation(), fps=5)
    assert likeness(clip.pictures, CLEAN) > 0.995
    np.testing.assert_allclose(clip.times_s, np.arange(12) / 5)


@pytest.mark.parametrize(("signature", "header_bytes"), [(b"KSA00F", 640), (b"KSA00J", 685)])
def test_ksa_stills(tmp_path, signature, header_bytes):
    for number, levels in enumerate(FRAMES):
        (tmp_path / f"Image{number}.IMG").write_bytes(ksa_bytes(levels * 4096, signature, header_bytes))
    np.testing.assert_array_equal(read_still(tmp_path / "Image3.IMG"), (FRAMES[3] * 4096).astype(int))
    np.testing.assert_allclose(read_clip(tmp_path, Preparation()).pictures, CLEAN, atol=200)


@pytest.mark.parametrize(
    "names",
    [
        ["frame1.png", "frame2.png", "frame10.png"],
        ["a_9_59.png", "a_10_0.png", "a_10_1.png"],
        ["0.25s.png", "0.5s.png", "1s.png", "10.5s.png"],
        ["phi_-10.png", "phi_-5.png", "phi_0.png", "phi_5.png"],
        ["C12.1.png", "C12.9.png", "C12.10.png"],
        ["shot-1.png", "shot-2.png", "shot-10.png"],
        ["12.59.59.png", "13.00.00.png", "13.00.01.png"],
    ],
)
def test_only_the_series_is_listed_and_in_order(tmp_path, names):
    for name in [*names, "background.png", "._frame1.png", "Thumbs.db", "notes1.txt"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_stills(tmp_path)] == names


def test_stills_that_are_left_out_are_reported(tmp_path):
    for name in "a1", "a2", "a3", "b1", "b2":
        cv2.imwrite(tmp_path / f"{name}.png", grey(FRAMES[0]))
    assert read_clip(tmp_path, Preparation()).warnings == (
        "left out 2 of the stills, as not in the series of a1.png",
        assumed_rate(18),
    )


def test_missing_stills_leave_a_gap_in_time(tmp_path):
    numbers = [3, 4, 5, 8, 9, 10]
    for number in numbers:
        cv2.imwrite(tmp_path / f"run7_{number:04}.png", grey(FRAMES[number]))
    clip = read_clip(tmp_path, Preparation(), fps=10)
    np.testing.assert_allclose(clip.times_s, [0, 0.1, 0.2, 0.5, 0.6, 0.7])


def test_numbers_in_steps_are_one_frame_each(tmp_path):
    for number in range(4):
        cv2.imwrite(tmp_path / f"azimuth_{5 * number}.png", grey(FRAMES[number]))
    np.testing.assert_allclose(read_clip(tmp_path, Preparation(), fps=10).times_s, [0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f1.png", b"", "not a picture"),
        ("f1.png", cv2.imencode(".png", grey(FRAMES[0]))[1].tobytes()[:300], "not a picture"),
        ("f1.png", b"<html>" * 99, "not a picture of a known format"),
        ("f1.img", b"\0" * 5000, "not a kSA"),
        ("f1.img", ksa_bytes(FRAMES[0])[:5000], "cut short"),
    ],
    ids=["empty", "half", "unknown", "not kSA", "half kSA"],
)
def test_a_bad_still_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_clip(tmp_path, Preparation())


def test_a_folder_without_stills_is_refused(tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match="no stills"):
        read_clip(tmp_path, Preparation())
