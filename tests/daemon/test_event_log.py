from structlog.testing import capture_logs

from rheedd.daemon.event_log import EventLog
from rheedd.results import Angle


def lines(*frames):
    event_log = EventLog()
    with capture_logs() as logged:
        for time, cause in frames:
            event_log.angle(
                Angle(frame_time=time, status="no_lock" if cause else "locked", cause=cause), None
            )
    return [(line["event"], line["log_level"]) for line in logged]


def test_an_ordinary_stop_and_start_is_no_loss_of_lock():
    assert lines((0, None), (1, "changing_speed"), (3, None), (9, "shadow"), (10, None)) == [("lock", "info")]
    assert lines((0, None), (1, "dark"), (2, None)) == [("lock", "info")]


def test_a_loss_that_lasts_or_has_another_cause_is_a_warning():
    told = [("lock", "info"), ("lock lost", "warning")]
    assert lines((0, None), (1, "changing_speed"), (20, "changing_speed"), (21, "dark")) == told
    assert lines((0, None), (1, "frozen")) == told
    assert lines((0, None), (1, "dark"), (20, "dark")) == told
