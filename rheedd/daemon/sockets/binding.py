"""Binds the ZeroMQ sockets. One that other machines can reach must use CURVE encryption and an allow-list."""

import ipaddress
import os
from contextlib import ExitStack
from pathlib import Path

import zmq

from rheedd.config import TCP_ADDRESS, Config
from rheedd.daemon.locks import claim
from rheedd.daemon.log import Throttle
from rheedd.daemon.sockets.keys import KeyFolder
from rheedd.errors import ConfigError, RheeddError

LINGER_MS = 200
KEEPALIVE_S = 30


def is_local(address: str) -> bool:
    match = TCP_ADDRESS.fullmatch(address)
    if match is None or match["host"] in ("localhost", "lo"):
        return True
    try:
        return ipaddress.ip_address(match["host"].strip("[]")).is_loopback
    except ValueError:
        return False


def addresses(config: Config) -> dict[str, str]:
    """What the daemon binds, by key. Raises ConfigError if one would be open to the network without keys."""
    keyed = {"zmq.events": config.zmq.events, "zmq.control": config.zmq.control}
    keyed |= {"live.listen": config.live.listen} if config.live.listen else {}
    for key, address in keyed.items():
        if config.zmq.keys is None and not is_local(address):
            raise ConfigError(
                f"{key}: {address} can be reached from other machines, so it needs CURVE: "
                "run `rheedd keys FOLDER NAME`, and set zmq.keys to that folder"
            )
    return keyed


class Sockets(ExitStack):
    """Owns a context and what is bound through it. With `keys`, every socket uses CURVE."""

    def __init__(self, keys: Path | None) -> None:
        super().__init__()
        self._server = KeyFolder(keys).server() if keys else None
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self.callback(self._context.term)
        if keys:
            from zmq.auth.thread import ThreadAuthenticator  # brings asyncio

            # With no authenticator CURVE admits any key, so it starts before the sockets and ends after.
            authenticator = ThreadAuthenticator(self._context)
            authenticator.configure_curve_callback("*", _AllowList(KeyFolder(keys)))
            authenticator.start()
            self.callback(authenticator.stop)

    def bind(self, kind: int, address: str, *, max_bytes: int, queued: int = 1000) -> "zmq.Socket[bytes]":
        """A peer that sends more than `max_bytes` in one part is cut off before it is read."""
        if address.startswith("ipc://"):  # a second bind would take the path over silently
            self.callback(os.close, claim(Path(f"{address.removeprefix('ipc://')}.lock"), address))
        socket = self.enter_context(self._context.socket(kind))
        socket.linger, socket.maxmsgsize, socket.rcvhwm = LINGER_MS, max_bytes, queued
        socket.ipv6 = "[" in address
        # Frees the queue of a peer that lost power. Peers' own heartbeats are answered by libzmq.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = KEEPALIVE_S
        if kind == zmq.XPUB:
            socket.xpub_verbose = 1  # report every subscriber, not only a topic's first
        if self._server:
            socket.curve_publickey, socket.curve_secretkey = self._server
            socket.curve_server = True
        try:
            socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            hint = "; is another rheedd running?" if error.errno == zmq.EADDRINUSE else ""
            raise RheeddError(f"cannot bind {address}: {zmq.strerror(error.errno or 0)}{hint}") from error
        return socket


class _AllowList:
    def __init__(self, keys: KeyFolder) -> None:
        self._keys = keys
        self._refusals = Throttle(burst=3)

    def callback(self, domain: str, key: bytes) -> bool:
        try:
            if key in self._keys.allowed().values():
                return True
            reason = f"its key is not in {self._keys.path / 'allowed'}"
        except OSError as error:
            reason = str(error)
        self._refusals.warning("connection refused", key=key.decode(), reason=reason)
        return False
