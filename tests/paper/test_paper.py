"""The paper's method as users get it: with the bundled model, judged by the default estimator."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rheedd.angles import wrap
from rheedd.config import Config
from rheedd.frames.clip import Clip
from rheedd.frames.prepare import prepare
from rheedd.live_picture import LivePicture
from rheedd.measure.model import BUNDLED, Model, ModelInfo, peaks
from rheedd.paper.live import PaperTracker
from rheedd.paper.postprocess import postprocess
from rheedd.paper.recording import analyze_clip_paper
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from rheedd.track.recording import analyze_clip
from rheedd.track.tracker import Tracker
from rheedd.train.export import export, load_weights
from rheedd.train.small import SmallNetwork
from rheedd.view import WHOLE_FRAME, Crop, Preparation

MODEL = Model()
RPM = 2


def truth_deg(time_s):
    return 20 - 6 * RPM * time_s


def record(surface="2x1", azimuth_at=truth_deg, seconds=31):
    camera = Camera(clear_scene(1, surface), 192, 108, 0, Crop())
    whole = Preparation(crop=Crop(top=0, left=0, right=0, bottom=0))
    times_s = np.arange(18 * seconds) / 18
    return Clip(np.stack([prepare(camera.expose(azimuth_at(t)), whole) for t in times_s]), times_s, times_s)


@pytest.fixture(scope="module")
def clip():
    return record()


def track(clip, tracker):
    return [
        tracker.update(time_s, picture) for time_s, picture in zip(clip.times_s, clip.pictures, strict=True)
    ]


def test_the_answer_is_the_postprocessors_and_its_bound_holds(clip):
    analysis, _ = analyze_clip_paper(clip, MODEL, "video", RPM)
    windows = postprocess(peaks(MODEL.probabilities(clip.pictures), 180), 6 * RPM * clip.times_s)
    assert (analysis.status, analysis.rate_deg_s, analysis.time_s) == ("locked", -12, 0)
    assert analysis.azimuth_deg == pytest.approx(windows.intercept_deg, abs=0.01)
    assert abs(wrap(analysis.azimuth_deg - 20, 180)) <= analysis.uncertainty_deg <= 1
    assert analysis.segments[0].azimuth_deg == analysis.azimuth_deg
    assert analysis.warnings == []


@pytest.mark.parametrize("rpm", [1.93, 2.03, -2.08])
def test_a_nominal_speed_gives_way_to_the_measured_one(clip, rpm):
    analysis, _ = analyze_clip_paper(clip, MODEL, "video", rpm)
    assert analysis.status == "locked" and analysis.rate_deg_s == pytest.approx(-12, abs=0.02)
    assert abs(wrap(analysis.azimuth_deg - 20, 180)) <= analysis.uncertainty_deg <= 1
    (warning,) = analysis.warnings
    assert "measured" in warning and f"given {abs(rpm)} rpm" in warning


@pytest.mark.parametrize("rpm", [1, 2.15, 4])
def test_a_wrong_speed_gives_no_lock_and_names_the_right_one(clip, rpm):
    analysis, _ = analyze_clip_paper(clip, MODEL, "video", rpm)
    assert (analysis.status, analysis.azimuth_deg, analysis.segments[0].azimuth_deg) == (
        "no_lock",
        None,
        None,
    )
    assert float(analysis.reason.split("turns at ")[1].split()[0]) == pytest.approx(RPM, abs=0.005)


def test_frames_out_of_order_give_no_lock(clip):
    shuffled = replace(clip, pictures=np.random.default_rng(0).permutation(clip.pictures))
    assert analyze_clip_paper(shuffled, MODEL, "video", RPM)[0].status == "no_lock"


def test_an_empty_clip_gives_no_lock(clip):
    empty = Clip(clip.pictures[:0], clip.times_s[:0], clip.times_s)
    assert analyze_clip_paper(empty, MODEL, "video", RPM)[0].status == "no_lock"


def test_the_papers_filter_refuses_a_dim_video(clip):
    analysis, _ = analyze_clip_paper(replace(clip, pictures=clip.pictures // 50), MODEL, "video", RPM)
    assert analysis.status == "no_lock" and "exposure filter" in analysis.reason


def test_axes_that_look_alike_never_lock():
    assert analyze_clip_paper(record("c2x2"), MODEL, "video", RPM)[0].status != "locked"


@pytest.mark.parametrize("rpm", [RPM, 1.95, 2.06])
def test_live_it_waits_for_one_window_and_then_locks(clip, rpm):
    locks = [
        angle for angle in track(clip, PaperTracker(MODEL, rpm, Tracker(MODEL))) if angle.status == "locked"
    ]
    assert locks[0].frame_time == pytest.approx(30 / rpm, abs=0.1)
    assert len(locks) > 0.9 * 16 * 18
    assert max(abs(wrap(angle.azimuth_deg - truth_deg(angle.frame_time), 180)) for angle in locks) < 0.6


def test_live_a_wrong_speed_never_locks(clip):
    angles = track(clip, PaperTracker(MODEL, 2.15, Tracker(MODEL)))
    assert {angle.status for angle in angles} == {"no_lock"}
    assert "turns at" in angles[-1].reason


def test_a_models_offset_is_added_by_every_method(clip):
    model = Model()
    model.info = model.info.model_copy(update={"offset_deg": 170.0})
    for analysis, details in (
        analyze_clip(clip, model, "video"),
        analyze_clip_paper(clip, model, "video", RPM),
    ):
        shown = details.predictions
        assert analysis.azimuth_deg == analysis.segments[0].azimuth_deg == pytest.approx(10, abs=0.5)
        assert np.median(np.abs(wrap(shown.azimuths_deg - truth_deg(shown.times_s) - 170, 180))) < 2
    for tracker in Tracker(model), PaperTracker(model, RPM, Tracker(model)):
        last = [angle for angle in track(clip, tracker) if angle.status == "locked"][-1]
        assert abs(wrap(last.azimuth_deg - truth_deg(last.frame_time) - 170, 180)) < 0.5


class LastFramesAngle(SmallNetwork):
    """Has the interface of a trained paper-3d model, without the hours."""

    def forward(self, clips):
        return super().forward(clips[:, -1:]).argmax(dim=1, keepdim=True).to(torch.float32)


def test_a_model_of_clips_with_one_angle_runs_with_and_without_postprocessing(clip, tmp_path):
    network = LastFramesAngle()
    load_weights(network, BUNDLED)
    export(
        network, ModelInfo(head="scalar", clip_frames=4, clip_stride=2), tmp_path / "m.onnx", clip.pictures
    )
    model = Model(tmp_path / "m.onnx")
    for analysis, _ in analyze_clip(clip, model, "video"), analyze_clip_paper(clip, model, "video", RPM):
        assert analysis.status == "locked" and abs(wrap(analysis.azimuth_deg - 20, 180)) < 0.5
    for tracker in Tracker(model), PaperTracker(model, RPM, Tracker(model)):
        last = [angle for angle in track(clip, tracker) if angle.status == "locked"][-1]
        assert last.frame_time > 25 and abs(wrap(last.azimuth_deg - truth_deg(last.frame_time), 180)) < 0.5


def test_live_it_keeps_to_the_configured_surface(clip):
    picture = LivePicture(MODEL, Config(paper_rpm=RPM, surface="wurtzite-0001", crop=WHOLE_FRAME))
    angles = [picture.update(*frame) for frame in zip(clip.times_s[:90], clip.pictures, strict=False)]
    assert angles[-1].cause == "other_surface"
