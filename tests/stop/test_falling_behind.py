"""A recipe that falls behind the events, in a process of its own, against the daemon's real events socket."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import psutil
import pytest
import zmq

from rheedd.client import Client, connect
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.sockets.binding import Sockets
from rheedd.daemon.sockets.publisher import Publisher
from rheedd.messages import DaemonStatus, Health
from tests.daemon.rig import PATIENCE_S, Subscriber, free_address

BULKY = Health(ok=True, detail="x" * 1000)

RECIPE = """
import json, sys
from rheedd.client import Client
with Client(sys.argv[1], silence_s=60) as rheed:
    events = rheed.events("angle")
    next(events)
    print(flush=True)
    input()
    received = missed = 0
    for topic, event in events:
        received, missed = received + 1, missed + event["missed"]
        if topic == "status":
            break
    print(json.dumps([received, missed, event["seq"]]))
"""

# The socket of the client in rheedd 0.1, with quicker heartbeats. It reports its second connection.
RECIPE_WITH_HEARTBEATS = """
import sys, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.heartbeat_ivl, socket.heartbeat_timeout = 200, 1500
socket.connect(sys.argv[1])
socket.subscribe("status")
socket.recv_multipart()
connections = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
print(flush=True)
connections.recv_multipart()
print(flush=True)
input()
received = len([socket.recv_multipart() for _ in range(1000)])
socket.poll(300)  # gives libzmq's thread the time to abort
print(received)
"""


@contextmanager
def recipe(script, address):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, address], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def publisher():
    with Sockets(None) as sockets:
        yield Publisher(sockets, free_address(), "one")


def address_of(publisher):
    return publisher.socket.last_endpoint.decode()


def greet(publisher):
    while True:
        assert publisher.socket.poll(1000 * PATIENCE_S)
        if publisher.wants_status():
            return publisher.publish("status", DaemonStatus())


def test_100000_events_behind_it_survives_in_bounded_memory_and_counts_its_losses(publisher):
    with recipe(RECIPE, address_of(publisher)) as process:
        greet(publisher)
        process.stdout.readline()
        before = psutil.Process(process.pid).memory_info().rss
        for _ in range(100_000):  # 100 MB
            publisher.publish("angle", BULKY)
        assert psutil.Process(process.pid).memory_info().rss - before < 20e6
        print(file=process.stdin, flush=True)
        while process.poll() is None:
            publisher.publish("status", DaemonStatus(angle=publisher.latest["angle"]))
            time.sleep(0.02)
        received, missed, statuses = json.loads(process.stdout.read())
    assert process.returncode == 0
    assert missed > 50_000
    assert received + missed == 100_000 + statuses - 1


def test_losses_count_from_the_subscription_and_once_each():
    with (
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        Client(address := free_address()) as rheed,
    ):
        socket.bind(address)
        script = [
            ("status", "one", 40, {"video": {"boot_id": "one", "seq": 7}}, 0),
            ("video", "one", 8, {}, 0),
            ("video", "one", 11, {}, 2),
            ("status", "one", 41, {"video": {"boot_id": "one", "seq": 12}}, 1),
            ("video", "one", 13, {}, 0),
            ("status", "one", 45, {"angle": {"boot_id": "one", "seq": 900}}, 3),  # angles were not asked for
            ("status", "two", 1, {"video": {"boot_id": "one", "seq": 13}}, 0),
            ("video", "two", 2, {}, 1),
        ]

        def publish():
            while socket.recv() != b"\x01status":
                pass
            for topic, boot_id, seq, more, _ in script:
                event = {"schema": 1, "boot_id": boot_id, "seq": seq} | more
                socket.send_multipart([topic.encode(), json.dumps(event).encode()])

        with ThreadPoolExecutor() as pool:
            pool.submit(publish)
            missed = [event["missed"] for _, event in islice(rheed.events("video"), len(script))]
    assert missed == [step[-1] for step in script]


@pytest.mark.parametrize("kind", [zmq.SUB, zmq.REQ, zmq.PUSH])
def test_no_socket_uses_the_heartbeats_that_make_libzmq_abort(kind):
    with zmq.Context() as context, connect(context, kind, free_address()) as socket:
        assert (socket.heartbeat_ivl, socket.tcp_keepalive) == (0, 1)


def test_the_daemon_keeps_a_stalled_subscriber_with_heartbeats_from_aborting(tmp_path):
    with (
        DaemonProcess(tmp_path) as daemon,
        recipe(RECIPE_WITH_HEARTBEATS, daemon.events_address) as process,
        Subscriber(daemon.events_address, topics=()) as other,
    ):
        process.stdout.readline()
        for _ in range(1100):  # each subscription is answered with a status, which everyone gets
            other.socket.subscribe("status")
            other.next("status")
        process.stdout.readline()
        with daemon.client() as client:
            client.clock()  # by the last of these replies, the daemon has greeted the new connection
        daemon.process.send_signal(
            signal.SIGSTOP
        )  # or its answer to the waking recipe might save that by luck
        try:
            output, _ = process.communicate("\n", PATIENCE_S)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        assert (process.returncode, output) == (0, "1000\n")
        numbers = [status["seq"] for status in other.of("status")]
        assert numbers[1:] == sorted(set(numbers[1:]))
