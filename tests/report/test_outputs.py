"""No command's output harms a user's files."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from matplotlib.figure import Figure

from rheedd.cli.outputs import prepare_output
from rheedd.files import replacing
from rheedd.report.figure_file import save_figure


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    for name in ("st", "folder.png", "folder.csv", "folder.onnx"):
        (tmp_path / name).mkdir()
    picture = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    for name in ("st/a0.png", "st/a1.png", "own-sheet.png"):
        cv2.imwrite(tmp_path / name, picture)
    for name in ("keep.mp4", "start.onnx"):
        (tmp_path / name).write_text("precious")
    (tmp_path / "l.csv").write_text("video,wafer,zero_frame,rpm\nst,w,0,1\n")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("check keep.mp4 -o keep.mp4", 2, "ends in .png"),
        ("check keep.mp4 -o .", 2, "ends in .png"),
        ("check keep.mp4 -o folder.png", 1, "is a folder"),
        ("check keep.mp4 -o keep.mp4/a.png", 1, "keep.mp4 is not a folder"),
        ("check st -o st/a1.png", 1, "among the stills"),
        ("analyze st/a0.png --report st", 1, "is an input"),
        ("evaluate l.csv --plot st/a1.png", 1, "among the stills"),
        ("label . -o own.csv", 1, "did not draw"),
        ("label . -o folder.csv", 1, "is a folder"),
        ("train l.csv -o folder.onnx", 1, "is a folder"),
        ("train l.csv -o start.onnx --weights st/../start.onnx", 1, "is an input"),
    ],
)
def test_a_harmful_output_is_refused(folder, command, code, cause):
    before = contents(folder)
    arguments = [sys.executable, "-m", "rheedd", *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert contents(folder) == before


def test_a_missing_folder_is_made_and_an_earlier_drawing_may_be_replaced(tmp_path):
    path = tmp_path / "new" / "a.png"
    for side_in in (1, 2):
        prepare_output(path)
        save_figure(Figure(figsize=(side_in, side_in), dpi=100), path)
    assert cv2.imread(path).shape[0] == 200


@pytest.mark.parametrize("name", ["absent/a.txt", "keep.mp4/a.txt", "st"])
def test_an_error_names_the_file_and_not_its_draft(folder, name):
    with pytest.raises(OSError) as caught, replacing(folder / name) as draft:
        draft.write_text("new")
    assert (caught.value.filename, caught.value.filename2) == (str(folder / name), None)
