"""With no live picture, a parked picture gives the offset, and every later one confirms or voids it."""

import pytest

from rheedd.messages import Stage, WaferRequest
from rheedd.results import Angle
from tests.stop.rig import Rig

STILL = ((0, 0),)


@pytest.fixture
def rig():
    rig = Rig(stage={"sign": 1}, rate=0)
    rig.picture = None
    return rig


def land(rig, spans=STILL, *, after_s=100, age_s=0, parked=True, **options):
    """A recording, whose file was last written `age_s` ago."""
    rig.now += after_s
    start = rig.now - age_s - spans[-1][1]
    stage_deg = rig.motor.angle_deg(start) if parked else None
    return rig.video(start, spans, name=f"{rig.now}.mp4", stage_deg=stage_deg, **options)


def change_wafer(rig):
    rig.offset, rig.mounting = rig.offset + 50, rig.mounting + "'"


@pytest.mark.parametrize("spans", [STILL, ((0, 1),), ((0, 40),)])
def test_one_still_or_second_of_video_gives_the_offset(rig, spans):
    assert land(rig, spans).stage_offset_deg == pytest.approx(37)
    assert abs(rig.position()) < 0.01


def test_the_age_counts_from_the_newest_picture_that_confirmed_the_mounting(rig):
    land(rig)
    for _ in range(3):
        land(rig, after_s=500, parked=False)
    assert abs(rig.position()) < 0.01
    land(rig, after_s=500, parked=False, file={"seen_before": True})
    rig.now += 101
    assert "offset_max_age_s" in rig.position()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mounting": None},
        {"partial": True},
        {"mounting": None, "fields": {"status": "no_lock"}},
        {"file": {"seen_before": True}},
        {"age_s": 300},  # the share's clock is behind
    ],
)
def test_a_later_recording_that_does_not_confirm_the_mounting_voids_the_offset(rig, options):
    land(rig)
    change_wafer(rig)
    land(rig, parked=False, **options)
    assert isinstance(rig.position(), str)


def test_an_offset_is_never_carried_over_where_the_pictures_cannot_tell(rig):
    land(rig, mounting=None)
    assert abs(rig.position()) < 0.01
    land(rig, mounting=None, parked=False)
    assert isinstance(rig.position(), str)


def test_a_faulty_sidecar_voids_the_offset_and_its_video_gets_no_name(rig):
    land(rig, wafer="A")
    assert land(rig, parked=False, file={"sidecar_unread": True}).wafer is None
    assert isinstance(rig.position(), str)


def test_a_name_is_only_a_label(rig):
    land(rig, wafer="A")
    assert land(rig, parked=False, wafer="A, second layer").wafer == rig.control.status(rig.now).wafer
    assert abs(rig.position()) < 0.01


def test_a_file_that_was_seen_before_gives_no_offset_and_no_name(rig):
    rig.ask(WaferRequest(name="B"))
    assert "seen before" in land(rig, wafer="A", age_s=200, file={"seen_before": True}).stage_reason
    assert isinstance(rig.position(), str) and rig.control.status(rig.now).wafer == "B"


@pytest.mark.parametrize("dated", [False, True])
def test_nor_does_one_from_before_the_daemon_started(rig, dated):
    rig.memory = None
    rig.restart()
    video = land(rig, after_s=5, age_s=20, start_time=rig.now - 15 if dated else None)
    assert "before the daemon started" in video.stage_reason and isinstance(rig.position(), str)


@pytest.mark.parametrize("by_request", [False, True])
def test_nor_one_that_began_before_a_homing(rig, by_request):
    rig.ask(WaferRequest() if by_request else Stage(angle_deg=0.0, time=rig.now, homed=True))
    assert "homed" in land(rig, ((0, 40),), after_s=30).stage_reason


def test_a_live_picture_of_another_mounting_voids_the_offset(rig):
    land(rig)
    rig.picture = {}
    rig.run(700)
    assert rig.control.status(rig.now).offset
    change_wafer(rig)
    rig.run(0.2)
    assert "another mounting" in rig.position()


def test_so_does_one_that_lost_the_wafer_and_cannot_tell(rig):
    rig.picture, rig.mounting, rig.stage_skew_s = {}, None, 0.0
    rig.run(10)
    assert abs(rig.position()) < 0.05
    rig.picture, rig.stage_skew_s = None, None
    rig.run(60)
    rig.offset, rig.picture = rig.offset + 50, {}
    rig.run(5)
    assert isinstance(rig.position(), str)


def recorded_deg(rig):
    """The position from which `rheedd name` would start."""
    return rig.control.recorded_position(rig.now).azimuth_deg


@pytest.mark.parametrize(
    "options",
    [{"file": {"seen_before": True}}, {"age_s": 700}, {"partial": True}, {"file": {"sidecar_unread": True}}],
)
def test_a_recording_that_is_not_new_is_not_the_present_position(rig, options):
    land(rig, **options)
    assert recorded_deg(rig) is None


@pytest.mark.parametrize("options", [{"file": {"seen_before": True}}, {"age_s": 200}])
def test_a_copy_or_an_earlier_recording_does_not_replace_the_present_position(rig, options):
    land(rig)
    rig.offset += 90
    land(rig, **options)
    assert recorded_deg(rig) == pytest.approx(57)
    land(rig)
    assert recorded_deg(rig) == pytest.approx(147)


@pytest.mark.parametrize(
    "event",
    [
        lambda rig: rig.ask(WaferRequest()),
        lambda rig: rig.ask(Stage(angle_deg=0.0, time=rig.now, homed=True)),
        lambda rig: rig.run(600),
        lambda rig: land(rig, partial=True),
        lambda rig: rig.position(),
        lambda rig: rig.control.on_angle(rig.now, Angle(frame_time=rig.now, moving=True)),
    ],
    ids=["wafer", "homing", "age", "unfinished recording", "stop by position", "live picture"],
)
def test_the_recorded_position_ends_when_the_wafer_may_have_moved(rig, event):
    land(rig)
    rig.now += 10
    assert recorded_deg(rig) == pytest.approx(57)
    event(rig)
    assert recorded_deg(rig) is None
