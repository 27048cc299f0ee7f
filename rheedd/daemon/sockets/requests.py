"""The control socket. Each request is one JSON object, from a REQ or DEALER socket, and gets one reply."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import zmq

from rheedd.daemon.log import Throttle, log
from rheedd.daemon.sockets.binding import Sockets
from rheedd.daemon.sockets.publisher import encode
from rheedd.errors import InputError
from rheedd.messages import Json, Request, parse_request

MAX_REQUEST_BYTES = 4096
MAX_ANSWERED_BYTES = 2**24  # a larger request is not worth reading just to refuse it
MAX_QUEUED = 100  # for each peer; its further requests wait in the network


class Requests:
    def __init__(self, sockets: Sockets, address: str) -> None:
        self.socket = sockets.bind(zmq.ROUTER, address, max_bytes=MAX_ANSWERED_BYTES, queued=MAX_QUEUED)
        self._refusals = Throttle()

    def answer_one(self, handle: Callable[[Request], Json | Future[Any]]) -> None:
        """If `handle` returns a future, the reply is sent when that is done, which must be on this thread."""
        parts = [frame.buffer for frame in self.socket.recv_multipart(zmq.DONTWAIT, copy=False)]
        # REQ ends the return address with an empty part; a DEALER need not.
        start = next((index + 1 for index, part in enumerate(parts[:-1]) if not part), 1)
        self._reply(parts[:start], lambda: handle(_parse(parts[start:])))

    def _reply(self, address: list[memoryview], result: Callable[[], Json | Future[Any]]) -> None:
        try:
            reply = result()
            if isinstance(reply, Future):
                reply.add_done_callback(lambda done: self._reply(address, lambda: dict(done.result())))
                return
            reply = reply | {"ok": True}
        except InputError as error:
            self._refusals.warning("request refused", reason=str(error))
            reply = {"ok": False, "error": str(error)}
        except Exception as error:
            log.exception("internal error")
            reply = {"ok": False, "error": f"internal error ({type(error).__name__}); see the daemon's log"}
        self.socket.send_multipart([*address, encode(reply | {"time": time.time()})])


def _parse(parts: list[memoryview]) -> Request:
    if len(parts) != 1:
        raise InputError(f"a request is one part, a JSON object, not {len(parts)} parts")
    if len(parts[0]) > MAX_REQUEST_BYTES:
        raise InputError(f"the request has {len(parts[0])} bytes, past the limit of {MAX_REQUEST_BYTES}")
    return parse_request(bytes(parts[0]))
