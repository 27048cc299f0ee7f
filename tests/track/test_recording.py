import numpy as np
import pytest

from rheedd.angles import wrap
from rheedd.frames.prepare import prepare
from rheedd.measure.model import BUNDLED, Model
from rheedd.sim import unfamiliar
from rheedd.track.recording import analyze_clip
from tests.track.turning import UNCROPPED, clip_of, film, motion

MODEL = Model()


def analyze(clip):
    return analyze_clip(clip, MODEL, "a.mp4")[0]


def error_deg(result, truth):
    return abs(wrap(result.azimuth_deg - truth(result.time_s), result.period_deg))


def test_the_bundled_model_is_small_and_saw_only_simulations():
    assert BUNDLED.stat().st_size < 5e6
    assert MODEL.info.provenance["data"] == "simulated"


@pytest.mark.parametrize(("seed", "rate"), [(1, 6.1), (2, -12.2), (3, 29.0), (4, -61.0)])
def test_steady_rotation_gives_its_azimuth_and_signed_rate(seed, rate):
    truth = motion(47.0 * seed, (0, rate))
    result = analyze(film(truth, max(150 / abs(rate), 10), seed))
    assert (result.status, result.reason, result.period_deg) == ("locked", None, 180)
    assert error_deg(result, truth) < min(0.25, result.uncertainty_deg)
    assert result.rate_deg_s == pytest.approx(rate, rel=0.004)
    assert result.mirror_times_s
    assert all(abs(wrap(truth(time_s), 45)) < 0.6 for time_s in result.mirror_times_s)


def test_a_mirrored_video_has_the_negated_azimuth_and_rate():
    clip = film(motion(160, (0, 12)), 10)
    plain, mirrored = analyze(clip), analyze(clip_of(clip.pictures[..., ::-1]))
    assert abs(wrap(plain.azimuth_deg + mirrored.azimuth_deg, 180)) < 0.05
    assert mirrored.rate_deg_s == pytest.approx(-plain.rate_deg_s, abs=0.01)


@pytest.mark.parametrize("then", [6.0, -12.0, 24.0])
def test_each_speed_is_a_segment_and_the_longest_leads(then):
    truth = motion(100, (0, 12), (8, then))
    result = analyze(film(truth, 26))
    assert [part.rate_deg_s for part in result.segments] == pytest.approx([12, then], abs=0.06)
    assert all(error_deg(part, truth) < 0.4 for part in result.segments)
    assert result.time_s == result.segments[1].time_s > 8


def test_a_change_of_speed_too_small_for_the_network_gives_no_wrong_angle():
    truth = motion(10, (0, 18), (13, 18.3))
    segments = analyze(film(truth, 26)).segments
    assert all(error_deg(part, truth) < 0.5 for part in segments if part.status == "locked")
    assert any(part.status == "locked" for part in segments)


def test_a_parked_start_is_placed_by_the_turn_that_follows():
    truth = motion(163.3, (3, 15))
    parked, turning = analyze(film(truth, 31)).segments
    assert (parked.status, parked.time_s, parked.rate_deg_s) == ("locked", 0, 0)
    assert error_deg(parked, truth) < 0.2 < parked.uncertainty_deg + 0.2 < 0.7
    assert error_deg(turning, truth) < 0.25


@pytest.mark.parametrize("surface", ["1x1", "c2x2"])
def test_axes_that_look_alike_are_ambiguous(surface):
    truth = motion(112, (0, -18))
    result = analyze(film(truth, 12, surface=surface))
    assert (result.status, result.period_deg) == ("ambiguous", 90)
    assert result.reason
    assert error_deg(result, truth) < 0.25


def test_sixty_degrees_of_a_hexagonal_surface_give_its_axes():
    truth = motion(-22, (0, 14.4))
    result = analyze(film(truth, 75 / 18, surface="hexagonal"))
    assert (result.lattice, result.rate_deg_s) == ("hexagonal", pytest.approx(14.4, rel=0.02))
    assert error_deg(result, truth) < 0.5
    assert abs(wrap(truth(result.mirror_times_s[0]), 30)) < 0.3


def test_a_wafer_that_never_turns_gets_no_rate():
    parked = film(motion(0), 5)
    for clip in (parked, clip_of([parked.pictures[0]] * 90)):
        result = analyze(clip)
        assert (result.status, result.azimuth_deg, result.rate_deg_s) == ("no_lock", None, None)
        assert "does not turn" in result.reason


@pytest.mark.parametrize("draw", [unfamiliar.noise, unfamiliar.desktop, unfamiliar.rings])
def test_pictures_without_a_crystal_never_lock(draw):
    rng = np.random.default_rng(0)
    pictures = [prepare(draw(rng, 192, 108), UNCROPPED) for _ in range(100)]
    sliding = [np.roll(pictures[0], shift, axis=1) for shift in range(100)]
    assert {analyze(clip_of(clip)).status for clip in (pictures, sliding)} == {"no_lock"}


def test_frames_out_of_order_never_lock():
    pictures = film(motion(0, (0, 18)), 10).pictures
    assert analyze(clip_of(np.random.default_rng(0).permutation(pictures))).status == "no_lock"


@pytest.mark.parametrize("count", range(9))
def test_too_few_frames_get_a_reason(count):
    result = analyze(clip_of(film(motion(0, (0, 6)), 0.5).pictures[:count]))
    assert (result.status, result.frames) == ("no_lock", count)
    assert result.reason


def test_the_track_ends_with_the_last_segment_though_the_estimator_goes_on():
    truth = motion(128, (0, 24), (9, 0), acceleration_deg_s2=10)
    result, details = analyze_clip(film(truth, 11), MODEL, "")
    placed = details.track[np.isfinite(details.track.azimuths_deg)]
    assert placed.times_s[-1] == result.segments[-1].end_s < details.solution.runs[-1].trajectory.times_s[-1]
    assert np.abs(wrap(placed.azimuths_deg - [truth(time_s) for time_s in placed.times_s], 180)).max() < 0.5


def test_a_rest_begins_only_when_the_braking_has_ended():
    truth = motion(20, (0, 30), (13, 0))
    rest = analyze(film(truth, 17)).segments[-1]
    assert rest.rate_deg_s == 0 and truth(rest.time_s) == pytest.approx(truth(17), abs=0.02)
