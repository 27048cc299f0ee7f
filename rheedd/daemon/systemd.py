"""Tells systemd the daemon's state through NOTIFY_SOCKET. Without that variable it does nothing."""

import os
import socket
from contextlib import suppress

FEEDS_PER_WATCHDOG_PERIOD = 4


class SystemdNotifier:
    def __init__(self) -> None:
        # The variables are removed, so that no child process can speak for the daemon.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self.feed_every_s = float(os.environ.pop("WATCHDOG_USEC", "inf")) / 1e6 / FEEDS_PER_WATCHDOG_PERIOD
        self._status = ""

    def show_status(self, status: str) -> None:
        """Sets the line that `systemctl status` shows."""
        if status != self._status:
            self._status = status
            self.send(STATUS=status)

    def send(self, **fields: object) -> None:
        if not self._address:
            return
        lines = [f"{key}={' '.join(str(value).split())}" for key, value in fields.items()]
        with suppress(OSError):  # a busy systemd must not hold up a stop; the next message will do
            self._socket.sendto("\n".join(lines).encode(errors="backslashreplace"), self._address)
