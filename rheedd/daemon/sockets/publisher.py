"""The events socket. Sending never waits: a stalled subscriber loses events, and `status` catches it up."""

import time
from collections import Counter

import zmq
from pydantic import BaseModel
from pydantic_core import to_json

from rheedd.daemon.sockets.binding import Sockets
from rheedd.messages import Json, event

MAX_SUBSCRIPTION_BYTES = 4096
SUBSCRIBE = b"\x01"


def encode(message: Json) -> bytes:
    return to_json(message, inf_nan_mode="null")


class Publisher:
    def __init__(self, sockets: Sockets, address: str, boot_id: str) -> None:
        self.socket = sockets.bind(zmq.XPUB, address, max_bytes=MAX_SUBSCRIPTION_BYTES)
        self.connections = sockets.enter_context(
            self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        )
        sockets.callback(self.socket.disable_monitor)
        self.latest: dict[str, Json] = {}
        self.boot_id = boot_id
        self._sent: Counter[str] = Counter()

    def publish(self, topic: str, body: BaseModel) -> Json:
        message = self.numbered(topic, body)
        self.send(topic, message)
        return message

    def numbered(self, topic: str, body: BaseModel) -> Json:
        """Makes the topic's next event, without sending it."""
        message = event(body, boot_id=self.boot_id, seq=self._sent[topic] + 1, time=time.time())
        self._sent[topic] += 1
        return message

    def send(self, topic: str, message: Json) -> None:
        self.socket.send_multipart([topic.encode(), encode(message)])
        self.latest[topic] = message

    def unnumbered(self, topic: str, body: BaseModel) -> Json:
        """Makes an event for a reply. It is not published, so it repeats the topic's latest number."""
        return event(body, boot_id=self.boot_id, seq=self._sent[topic], time=time.time())

    def wants_status(self) -> bool:
        """Reads one message from a subscriber, and says whether it subscribes to `status`."""
        message = self.socket.recv(zmq.DONTWAIT)
        return message.startswith(SUBSCRIBE) and b"status".startswith(message[1:])

    def greet_connection(self) -> None:
        """Reads one notice from `connections`, and sends the latest `status` to all who do not ask for it.

        This protects subscribers that use ZeroMQ's heartbeats, as the client of rheedd 0.1 does. Once such a
        subscriber's queue is full, its heartbeat times out and it connects again, with no subscriptions
        until its program wakes. libzmq 4.3.5 then aborts that program, unless a message has arrived on the
        new connection. Any other SUB socket discards the message, as it does not match its topics.
        """
        self.connections.recv_multipart(zmq.DONTWAIT)
        if status := self.latest.get("status"):
            self.socket.get(zmq.EVENTS)  # makes the socket take up the new connection
            self.socket.invert_matching = 1
            try:
                self.send("status", status)
            finally:
                self.socket.invert_matching = 0
