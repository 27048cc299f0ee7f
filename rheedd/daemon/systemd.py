"""systemd's notify protocol: datagrams to the socket named in NOTIFY_SOCKET. Silent without one."""

import os
import socket
from contextlib import suppress

FEEDS_PER_WATCHDOG_PERIOD = 4


class SystemdNotifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child process can speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self.feed_every_s = float(os.environ.pop("WATCHDOG_USEC", "inf")) / 1e6 / FEEDS_PER_WATCHDOG_PERIOD

    def send(self, **fields: object) -> None:
        if not self._address:
            return
        lines = [f"{key}={' '.join(str(value).split())}" for key, value in fields.items()]
        with suppress(OSError):  # a busy systemd must not hold up a stop; the next message will do
            self._socket.sendto("\n".join(lines).encode(errors="backslashreplace"), self._address)
