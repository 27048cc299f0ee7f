import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rheedd.frames.times.timestamps import repair

EVEN = np.arange(60) / 10


def changed(where, stamps_s):
    result = EVEN + 7
    result[where] = stamps_s
    return result


@pytest.mark.parametrize(
    "stamps_s",
    [
        changed(slice(20, 25), np.nan),
        changed(slice(0, 3), np.nan),
        changed(slice(57, 60), np.nan),
        changed(30, 9999.0),
        changed(30, 0.0),
        changed(0, 9999.0),
        changed(59, 0.0),
        changed(slice(31, 34), 10.0),
        changed(slice(30, 60), EVEN[:30]),
    ],
    ids=["gap", "start", "end", "stray ahead", "stray behind", "first", "last", "repeats", "restart"],
)
def test_broken_stamps_are_estimated_and_reported(stamps_s):
    times_s, warning = repair(stamps_s, 18)
    np.testing.assert_allclose(times_s, EVEN, atol=1e-9)
    assert "estimated" in warning


def test_stamps_in_the_order_of_storing_are_put_in_order():
    times_s, warning = repair(np.array([1, 3, 4, 2, 6, 7, 5]) / 10, 18)
    np.testing.assert_allclose(times_s, EVEN[:7])
    assert warning is None


def test_a_real_pause_is_kept():
    stamps_s = np.concatenate([EVEN[:30], EVEN[30:] + 5])
    times_s, warning = repair(stamps_s, 18)
    np.testing.assert_allclose(times_s, stamps_s)
    assert warning is None


def test_stamps_that_never_rise_give_way_to_fps():
    times_s, warning = repair(np.zeros(60), 10)
    np.testing.assert_allclose(times_s, EVEN)
    assert "10 frames a second" in warning


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.one_of(st.just(np.nan), st.integers(-50, 50).map(float)), min_size=1, max_size=60))
def test_times_always_rise_from_zero(stamps_s):
    times_s, _ = repair(np.array(stamps_s), 18)
    assert len(times_s) == len(stamps_s) and times_s[0] == 0 and (np.diff(times_s) > 0).all()
