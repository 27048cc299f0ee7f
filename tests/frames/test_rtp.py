"""H.264 over RTP, from a sender on this machine."""

import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import av
import pytest

from rheedd.config import load_config
from rheedd.frames import live_feeds
from rheedd.frames.live import LiveSource
from tests.frames.saving import grey, streak
from tests.frames.test_live import PATIENCE_S, looks_like, until

SDP = """v=0
o=- 0 0 IN IP4 127.0.0.1
s=RHEED
c=IN IP4 127.0.0.1
t=0 0
m=video {} RTP/AVP 96
a=rtpmap:96 H264/90000
"""


@pytest.fixture
def port():
    """RTP takes the next port too."""
    while True:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as first:
            first.bind(("127.0.0.1", 0))
            with socket.socket(type=socket.SOCK_DGRAM) as second:
                second.bind(("127.0.0.1", first.getsockname()[1] + 1))
                return first.getsockname()[1]


@contextmanager
def sending(port, number):
    done = threading.Event()

    def send():
        with av.open(f"rtp://127.0.0.1:{port}", "w", format="rtp") as container:
            stream = container.add_stream("libx264", rate=20, options={"tune": "zerolatency", "g": "5"})
            stream.width, stream.height, start = 192, 160, time.monotonic()
            while not done.wait(0.06):
                frame = av.VideoFrame.from_ndarray(grey(streak(number)), "gray")
                frame.pts = round((time.monotonic() - start) * 20)
                container.mux(stream.encode(frame))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_an_sdp_file_is_a_live_stream_that_is_opened_again(tmp_path, port, monkeypatch):
    monkeypatch.setattr(live_feeds, "TIMEOUT_S", 1.5)
    (tmp_path / "camera 1.SDP").write_text(SDP.format(port), newline="\r\n")
    (tmp_path / "rheedd.yaml").write_text("live: {source: camera 1.SDP}")
    with closing(LiveSource(load_config(tmp_path / "rheedd.yaml").live.source)) as source:
        with sending(port, 5):
            frame = source.read(PATIENCE_S)
        assert looks_like(frame, 5) and frame.time_uncertainty_s == float("inf")
        assert "trying again" in until(lambda: source.problem)
        source.read(0)
        with sending(port, 30):
            assert looks_like(source.read(PATIENCE_S), 30)


def test_a_bare_rtp_address_asks_for_the_sdp_file(port):
    with sending(port, 5), closing(LiveSource(f"rtp://127.0.0.1:{port}")) as source:
        until(lambda: "trying again" in source.problem)
        assert ".sdp file" in source.problem


def test_a_file_that_describes_no_stream_is_named(tmp_path):
    (tmp_path / "a.sdp").write_text("v=0\n")
    with closing(LiveSource(str(tmp_path / "a.sdp"))) as source:
        until(lambda: "trying again" in source.problem)
        assert "a.sdp: the file has no video" in source.problem
