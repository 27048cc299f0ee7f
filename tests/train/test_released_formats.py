"""A label file and a model's metadata, as rheedd 0.1.0 wrote them for two simulated wafers, open whole."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

from rheedd.angles import wrap
from rheedd.label.label_file import Label, read_labels
from rheedd.measure.model import BUNDLED, METADATA_KEY, Model
from rheedd.track.recording import analyze_clip
from rheedd.train.export import load_weights
from rheedd.train.provenance import names_seen
from rheedd.train.small import SmallNetwork
from tests.track.turning import film, motion

RELEASED = Path(__file__).with_name("released")


def test_labels_of_format_1_open_whole(tmp_path):
    videos = [tmp_path / "videos" / wafer / "turn.mp4" for wafer in ("w0", "w1")]
    for video in videos:
        video.parent.mkdir(parents=True)
        video.touch()
    labels = read_labels(Path(shutil.copy(RELEASED / "labels.csv", tmp_path)))
    assert labels == [
        Label(videos[0], "w0", 220, 3.002966, 180),
        Label(videos[1], "w1", 230.58, -3.041503, 180),
    ]


def test_a_model_of_format_1_opens_whole_and_locks(tmp_path):
    """The bundled network has the shape that `rheedd train` wrote, so it stands in for the lab's weights."""
    text, graph = (RELEASED / "model-metadata.json").read_text(), onnx.load(BUNDLED)
    onnx.helper.set_model_props(graph, {METADATA_KEY: text})
    onnx.save(graph, tmp_path / "model.onnx")
    model = Model(tmp_path / "model.onnx")
    assert model.info.model_dump(exclude_unset=True) == json.loads(text)
    assert names_seen(model.info, [Label(Path("other.mp4"), "w1", 0, 1)]) == {"w1"}
    load_weights(SmallNetwork(), tmp_path / "model.onnx")
    truth = motion(30, (0, 18))
    result, _ = analyze_clip(film(truth, 10), model, "video")
    assert result.status == "locked"
    assert wrap(result.azimuth_deg - truth(result.time_s), 180) == pytest.approx(0, abs=0.5)
