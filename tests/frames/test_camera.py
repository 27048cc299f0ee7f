"""FFmpeg's own Video4Linux input, on a simulated driver. A real camera needs hardware, and is not tested."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

PRELUDE = """
import os, time
from rheedd.frames import live_feeds
from rheedd.frames.live import LiveSource
live_feeds.TIMEOUT_S, live_feeds._is_device = 0.5, lambda source: True
device = os.environ["FAKE_CAMERA"]
"""


@pytest.fixture(scope="module")
def with_camera(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    driver, device = folder / "driver.so", folder / "video0"
    source = Path(__file__).with_name("fake_camera.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", driver, source, "-ldl"], check=True)
    device.touch()
    env = os.environ | {"LD_PRELOAD": str(driver), "FAKE_CAMERA": str(device)}

    def run(script):
        command = [sys.executable, "-c", PRELUDE + script]
        return subprocess.run(
            command, env=env, stdout=subprocess.PIPE, text=True, timeout=30, check=True
        ).stdout

    return run


def test_a_stalled_camera_is_reported_and_opened_again(with_camera):
    script = """
source, problem, level = LiveSource(device), None, None
while level != 102:
    if frame := source.read(0.02):
        level = frame.pixels.to_ndarray()[0, 0]
    elif level:
        problem = source.problem or problem
source.close()
print(problem, 0 <= time.time() - frame.time < 5)
"""
    assert with_camera(script).endswith("; trying again True\n")


def test_frames_stay_whole_after_the_camera_is_closed(with_camera):
    script = """
feed = live_feeds.camera_feed(device)
held = [next(feed) for _ in range(3)]
feed.close()
print({int(level) for _, frame in held for level in frame.to_ndarray().flat})
"""
    assert with_camera(script) == "{101}\n"
