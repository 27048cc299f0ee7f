"""Times in the names of stills."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from rheedd.frames.times.from_text import in_order

TIMES_S = np.round(np.arange(90) / 9 + np.random.default_rng(0).uniform(0, 0.02, 90), 3)
AFTERNOON = datetime(2025, 3, 4, 15, 39, 12, 120000)


def named(pattern, start=AFTERNOON, times_s=TIMES_S):
    moments = [start + timedelta(seconds=time_s) for time_s in times_s.tolist()]
    return [
        pattern.format(moment, ms=moment.microsecond // 1000, n=number, unix=moment.timestamp(), s=time_s)
        + ".png"
        for number, (moment, time_s) in enumerate(zip(moments, times_s, strict=True))
    ]


def timing_of(names):
    ordered, timing = in_order(sorted(names, reverse=True), "their names")
    assert ordered == names
    return timing


@pytest.mark.parametrize(
    "start",
    [
        AFTERNOON,
        datetime(2025, 12, 31, 23, 59, 55),
        datetime(2025, 3, 4, 12, 59, 55),
        datetime(2025, 3, 4, 11, 59, 55),
    ],
    ids=["afternoon", "new year", "one o'clock", "noon"],
)
@pytest.mark.parametrize(
    "pattern",
    [
        "image_{0:%Y-%m-%d___%H-%M-%S}.{ms:03}",
        "C12_{0:%Y_%m_%d_%H_%M_%S}_{ms:03}",
        "{0:%Y%m%dT%H%M%S.%f}Z",
        "{0:%Y%m%d%H%M%S}{ms:03}",
        "Basler_acA640__21234567__{0:%Y%m%d_%H%M%S}{ms:03}_{n:04}",
        "{0:%y%m%d_%H%M%S}_{ms:03}",
        "{0:%d.%m.%Y %H.%M.%S},{ms:03}",
        "{0:%m-%d-%Y %I-%M-%S}.{ms:03} {0:%p}",
        "{0:%Hh%Mm%Ss}{ms:03}",
        "shot{n}_{0:%H-%M-%S}.{ms:03}",
        "{0:%Y-%m-%d_%H-%M-%S}_{ms}",
        "run_2025-03-04_09-00-00_{0:%H-%M-%S}.{ms:03}",
        "cam1_{unix:.3f}",
        "{unix:.6f}_exposure_50ms",
        "frame_{s:.3f}s",
        "t={s:.3f}",
    ],
)
def test_times_in_names_are_read_and_give_the_order(pattern, start):
    timing = timing_of(named(pattern, start))
    np.testing.assert_allclose(timing.stamps_s - timing.stamps_s[0], TIMES_S - TIMES_S[0], atol=1e-5)
    assert timing.exact and timing.doubt is None


@pytest.mark.parametrize("pattern", ["{:.0f}ms.png", "1741102790{:03.0f}.png"])
def test_milliseconds(pattern):
    timing = timing_of([pattern.format(1000 * time_s) for time_s in TIMES_S[:9]])
    np.testing.assert_allclose(np.diff(timing.stamps_s), np.diff(TIMES_S[:9]), atol=1e-5)


@pytest.mark.parametrize("pattern", ["{0:%Y%m%d_%H%M%S}", "{0:%H%M%S}", "{0:%H-%M-%S}_{n:03}"])
def test_one_still_every_second_or_two(pattern):
    times_s = np.cumsum(np.tile([1, 1, 2], 20))
    timing = timing_of(named(pattern, times_s=times_s))
    np.testing.assert_allclose(np.diff(timing.stamps_s), np.diff(times_s))


@pytest.mark.parametrize("restarts", [False, True])
def test_whole_seconds_and_a_count_give_an_estimate_that_says_so(restarts):
    names = named("{0:%Y-%m-%d_%H-%M-%S}", times_s=np.arange(270) / 13.5)
    counts = [names[:number].count(name) if restarts else number for number, name in enumerate(names)]
    timing = timing_of(
        [name.replace(".", f"_{count:03}.") for name, count in zip(names, counts, strict=True)]
    )
    np.testing.assert_allclose(np.diff(timing.stamps_s), 1 / 13.5, rtol=0.005)
    assert not timing.exact and "whole seconds" in timing.doubt


def test_whole_seconds_keep_a_pause():
    times_s = np.arange(180) / 9 + 30 * (np.arange(180) >= 98)
    stamps_s = timing_of(named("{0:%Y-%m-%d_%H-%M-%S}_{n:04}", times_s=times_s)).stamps_s
    np.testing.assert_allclose(stamps_s - stamps_s[0], times_s, atol=0.12)


@pytest.mark.parametrize(
    "pattern",
    [
        "frame{n:06}",
        "2025-03-04_{n:06}",
        "{0:%Y%m%d}{n:02}",
        "run_2025-03-04_15-39-50_{n:04}",
        "run_2025-03-04_15-39-50.{n:03}",
        "230716_{n}",
        "scan_1_2_{n}",
        "azimuth_{s:.3f}",
        "frame{n}_50ms",
        "frame{n}_s1",
    ],
)
@pytest.mark.parametrize("count", [10, 90])
def test_a_count_is_no_time(pattern, count):
    timing = timing_of(named(pattern)[:count])
    assert timing.stamps_s is None and timing.doubt is None


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"a_12_30_{number}.png" for number in range(10, 40)], "times of day or a count"),
        ([f"{number}s_{3 * number}ms.png" for number in range(1, 20)], "two ways"),
    ],
)
def test_names_that_can_be_read_in_two_ways_get_a_message(names, message):
    timing = timing_of(names)
    assert timing.stamps_s is None and message in timing.doubt


def test_a_change_to_summer_time_is_not_trusted():
    times_s = TIMES_S + 3600 * (TIMES_S >= 5)
    timing = timing_of(named("{0:%Y-%m-%d_%H-%M-%S}.{ms:03}", datetime(2025, 3, 30, 1, 59, 55), times_s))
    assert not timing.exact and "change of the clock" in timing.doubt


def test_the_same_hour_of_two_days_is_not_interleaved():
    pattern = "{0:%Y-%m-%d_%H-%M-%S}.{ms:03}"
    timing = timing_of(named(pattern) + named(pattern, AFTERNOON + timedelta(days=1)))
    assert np.ptp(timing.stamps_s) > 86_400
