import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rheedd.frames.geometry import combined, upright
from rheedd.frames.prepare import prepare, usable
from rheedd.view import Crop, Orientation, Preparation
from tests.frames.saving import UNCROPPED, grey, likeness, streak

ORIENTATIONS = [Orientation(turn_deg=turn, flip=flip) for turn in (0, 90, 180, 270) for flip in (False, True)]
margin = st.floats(0, 0.47)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(16, 1100), st.integers(16, 700), margin, margin, margin, margin)
def test_a_mirrored_frame_gives_the_mirrored_picture(width, height, top, left, right, bottom):
    frame = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    plain = prepare(frame, Preparation(crop=Crop(top=top, left=left, right=right, bottom=bottom)))
    crop = Crop(top=top, left=right, right=left, bottom=bottom)
    mirrored = prepare(frame[:, ::-1], Preparation(crop=crop))
    assert plain.shape == (72, 128)
    np.testing.assert_allclose(mirrored[:, ::-1], plain, atol=30)  # a tenth of one level of 255


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("method", ["area", "paper"])
def test_the_crop_applies_to_the_upright_frame(orientation, method):
    frame = np.random.default_rng(1).integers(0, 256, (700, 900), np.uint8)
    turned = prepare(frame, Preparation(orientation=orientation, method=method))
    by_hand = prepare(upright(frame, orientation).copy(), Preparation(method=method))
    np.testing.assert_allclose(turned, by_hand, atol=1)


def test_a_turn_is_clockwise_and_comes_before_the_flip():
    frame = np.array([[1, 2], [3, 4]])
    assert upright(frame, Orientation(turn_deg=90)).tolist() == [[3, 1], [4, 2]]
    assert upright(frame, Orientation(turn_deg=90, flip=True)).tolist() == [[1, 3], [2, 4]]


def test_two_orientations_combine_into_one():
    frame = np.arange(6).reshape(2, 3)
    for first in ORIENTATIONS:
        for second in ORIENTATIONS:
            both = upright(upright(frame, first), second)
            np.testing.assert_array_equal(upright(frame, combined(first, second)), both)


def test_a_thin_streak_is_as_bright_wherever_it_falls():
    totals = []
    for column in range(500, 516):
        frame = np.zeros((964, 1022), np.uint8)
        frame[:, column] = 255
        totals.append(prepare(frame, Preparation()).sum())
    assert np.ptp(totals) < 0.001 * np.mean(totals)


def test_averaging_keeps_fractions_of_a_level():
    frame = np.full((576, 1024), 20, np.uint8)
    frame[::2, ::2] = 21
    np.testing.assert_allclose(prepare(frame, UNCROPPED), 20.25 * 257, atol=1)


def test_the_papers_steps_are_brightest_channel_crop_and_bicubic():
    frame = np.random.default_rng(2).integers(0, 256, (200, 300, 3), np.uint8)
    region = frame.max(axis=2)[46:140, 40:270].astype(np.float32) / 255
    expected = cv2.resize(region, (96, 56), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    picture = prepare(frame, Preparation(method="paper", width=96, height=56))
    np.testing.assert_allclose(picture / 65535, expected, atol=1e-4)


@pytest.mark.parametrize("colour", [(0, 1, 0), (0, 0, 1), (1, 0, 0), (1, 1, 1), (0, 0, 0.12)])
def test_every_phosphor_is_usable_and_looks_the_same(colour):
    picture = prepare(grey(streak(9)[..., None] * colour), Preparation())
    assert usable(picture)
    assert likeness([picture], [prepare(grey(streak(9)), Preparation())]) > 0.998


def test_a_dim_12_bit_frame_is_usable():
    assert usable(prepare((streak(9) * 200).astype(np.uint16), Preparation()))


def test_a_clipped_or_shadowed_pattern_is_usable():
    assert usable(prepare(grey((streak(9) * 3).clip(0, 1)), Preparation()))
    assert usable(prepare(grey(streak(9) * 0.06), Preparation()))


@pytest.mark.parametrize("kind", ["black", "white", "grey", "noise", "dark noise", "saturated"])
def test_a_frame_without_a_pattern_is_not_usable(kind):
    rng, shape = np.random.default_rng(3), (480, 512)
    frame = {
        "black": np.zeros(shape),
        "white": np.full(shape, 255),
        "grey": np.full(shape, 90),
        "noise": rng.integers(0, 256, shape),
        "dark noise": rng.integers(0, 3, (30, 32)).repeat(16, 0).repeat(16, 1),
        "saturated": np.where(np.arange(480)[:, None] < 118, 0, np.full(shape, 255)),
    }[kind]
    assert not usable(prepare(frame.astype(np.uint8), Preparation()))
