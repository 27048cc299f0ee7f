import json
import socket
import threading
import time
from contextlib import closing, suppress

import av
import cv2
import numpy as np
import pytest

from rheedd.errors import InputError
from rheedd.frames import live_feeds
from rheedd.frames.live import LiveSource
from rheedd.frames.live_feeds import StreamClock
from rheedd.frames.prepare import prepare
from rheedd.frames.pushed import decode_frame, encode_frame
from rheedd.view import Preparation
from tests.frames.saving import grey, likeness, save, streak, streaks

NOW = 1.8e9
PATIENCE_S = 30


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def looks_like(frame, number):
    return (
        likeness([prepare(frame.pixels, Preparation())], [prepare(grey(streak(number)), Preparation())])
        > 0.99
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_pushed_frame_arrives_as_sent_less_the_delay(dtype):
    pixels = (streak(3) * np.iinfo(dtype).max).astype(dtype)
    frame = decode_frame(encode_frame(NOW, pixels, 0.03), NOW + 0.1, delay_s=0.25)
    np.testing.assert_array_equal(frame.pixels, pixels)
    assert (frame.time, frame.time_uncertainty_s) == (NOW - 0.25, 0.03)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": float("nan")}, "time"),
        ({"time": True}, "time"),
        ({"time": 12.5}, "daemon's clock"),
        ({"time": NOW + 5}, "daemon's clock"),
        ({"width": -32, "height": -32}, "too small"),
        ({"width": 10**6, "height": 10**6}, "limit"),
        ({"width": 5000, "height": 5000, "dtype": "uint16"}, "limit"),
        ({"width": 33}, "1056 bytes, but 1024"),
        ({"dtype": "float32"}, "dtype"),
    ],
)
def test_a_bad_pushed_frame_is_refused_with_the_cause(change, cause):
    header = {"time": NOW, "width": 32, "height": 32, "dtype": "uint8"} | change
    with pytest.raises(InputError, match=cause):
        decode_frame([json.dumps(header).encode(), bytes(1024)], NOW)


@pytest.mark.parametrize(
    "parts", [[], [b"{}"], [b"[]", b""], [b"\xff", b""], [bytes(9999), b""], [b"", b"", b""]]
)
def test_a_message_that_is_no_frame_is_refused(parts):
    with pytest.raises(InputError):
        decode_frame(parts, NOW)


def test_the_stream_clock_takes_out_jitter():
    clock, late_s = StreamClock(), np.random.default_rng(0).exponential(0.02, 200)
    errors_s = [clock.time(n / 18, 100 + n / 18 + late_s[n], 0.03) - 100 - n / 18 for n in range(200)]
    assert 0 <= min(errors_s) <= max(errors_s[40:]) < 0.004


def test_frames_from_a_buffer_keep_their_age_and_old_ones_are_dropped():
    clock = StreamClock()
    assert clock.time(0.0, 101.0, waited_s=0) is None
    assert clock.time(1.0, 101.0, waited_s=0.05) == 101.0
    assert clock.time(1.1, 104.0, waited_s=3) is None
    assert clock.time(3.8, 104.0, waited_s=0) == pytest.approx(103.8)


def test_a_stream_whose_stamps_restart_or_are_missing():
    clock = StreamClock()
    clock.time(50.0, 100.0, 0.05)
    assert clock.time(0.0, 100.1, 0.05) == 100.1
    assert clock.time(np.nan, 100.2, 0.05) == 100.2
    assert clock.time(np.nan, 100.2, 0.0) is None


def test_a_replay_keeps_real_time_and_the_newest_frame_wins(tmp_path):
    path = save(tmp_path / "a.mp4", [np.rot90(levels) for levels in streaks(19)], shown=(270,))
    started = time.time()
    with closing(LiveSource(str(path), delay_s=0.25)) as source:
        until(lambda: "ended" in (source.problem or ""))
        last = source.read(0)
        assert looks_like(last, 18)
        assert started + 1 <= last.time + 0.25 <= time.time()
        assert last.time_uncertainty_s == 0
        assert source.read(0.05) is None


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")])
def test_a_replay_gives_every_frame_its_own_time(tmp_path, name, codec):
    path = save(tmp_path / name, streaks(30), codec, rate=100)
    times = [time for time, _ in live_feeds.replay_feed(str(path), 18, threading.Event())]
    np.testing.assert_allclose(np.array(times) - times[0], np.arange(30) / 100, atol=0.004)


def test_a_missing_source_says_why_and_is_picked_up_when_it_comes(tmp_path):
    with closing(LiveSource(str(tmp_path / "a.mp4"))) as source:
        until(lambda: "No such file" in source.problem)
        save(tmp_path / "draft.mp4", streaks(3)).rename(tmp_path / "a.mp4")
        assert source.read(PATIENCE_S) is not None


class Camera:
    """A network camera on a loopback port, which can stall or hang up."""

    def __init__(self, serve):
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.number, self.connections, self.state = 5, 0, "sending"
        threading.Thread(target=self._accept, args=[serve], daemon=True).start()

    def _accept(self, serve):
        with suppress(OSError):
            while True:
                connection = self.server.accept()[0]
                self.connections += 1
                with suppress(OSError, av.FFmpegError), connection, connection.makefile("rwb", 0) as file:
                    serve(file, self._frames())

    def _frames(self):
        start, last = time.monotonic(), -1
        while self.state != "hanging up":
            tick = round((time.monotonic() - start) * 20)
            if self.state == "sending" and tick > last:
                last = tick
                yield tick, grey(streak(self.number))
            time.sleep(0.01)

    def close(self):
        self.state = "hanging up"
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()


def serve_h264(file, frames):
    with av.open(file, "w", format="mpegts", options={"flush_packets": "1"}) as container:
        stream = container.add_stream("libx264", rate=20, options={"tune": "zerolatency", "g": "10"})
        stream.width, stream.height = 192, 160
        for tick, pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts = tick
            container.mux(stream.encode(frame))


def serve_mjpeg(file, frames):
    file.read(4096)
    file.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=next\r\n\r\n")
    for _, pixels in frames:
        jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
        file.write(
            b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
        )


@pytest.mark.parametrize("fault", ["stalled", "hanging up"])
@pytest.mark.parametrize(("address", "serve"), [("tcp://", serve_h264), ("http://lab:secret@", serve_mjpeg)])
def test_a_lost_stream_is_reported_and_comes_back(monkeypatch, address, serve, fault):
    monkeypatch.setattr(live_feeds, "TIMEOUT_S", 2.0)
    with closing(Camera(serve)) as camera, closing(LiveSource(f"{address}127.0.0.1:{camera.port}")) as source:
        frame = source.read(PATIENCE_S)
        assert looks_like(frame, 5) and 0 <= time.time() - frame.time < 2
        camera.state = fault
        problem = until(lambda: source.problem)
        assert "trying again" in problem and "secret" not in problem
        source.read(0)
        assert source.read(0.05) is None
        camera.number, camera.state = 30, "sending"
        assert looks_like(source.read(PATIENCE_S), 30)
        assert camera.connections > 1
