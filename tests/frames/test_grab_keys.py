"""The grabber against the real daemon, which does not accept its key."""

import time
from functools import partial

import numpy as np
import pytest

from rheedd import grabber
from rheedd.client import Client, ClientError
from rheedd.daemon.launch import DaemonProcess
from rheedd.daemon.sockets.keys import KeyFolder
from tests.daemon.rig import PATIENCE_S, free_address


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    for name in ("local", "pc"):
        KeyFolder(folder / "keys").add_client(name)
    addresses = {"events": free_address(), "control": free_address(), "keys": folder / "keys"}
    with DaemonProcess(folder, zmq=addresses, live={"listen": free_address()}) as process:
        yield process


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(grabber, "Client", partial(Client, reply_s=0.4))
    monkeypatch.setattr(grabber, "RETRY_S", 0.5)


def frames_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        yield time.perf_counter(), np.zeros((160, 192), np.uint8)
        time.sleep(0.05)


def target(daemon, key):
    return grabber.DaemonAddresses(daemon.settings["live"]["listen"], daemon.control_address, key)


def test_a_refused_key_is_named_and_frames_flow_once_it_is_allowed(daemon):
    keys, warnings = daemon.config_path.with_name("keys"), []
    withdrawn = (keys / "allowed/pc.pub").rename(keys / "pc.pub")

    def frames():
        yield from frames_until(lambda: warnings)
        withdrawn.rename(keys / "allowed/pc.pub")
        with daemon.client(key_file=keys / "local.key") as client:
            yield from frames_until(lambda: client.status()["angle"])

    assert grabber.send(frames(), target(daemon, keys / "pc.key"), warnings.append) > 0
    assert "pc.key" in warnings[0] and "keys/allowed" in warnings[0]
    assert not any("live.listen" in warning for warning in warnings)


@pytest.mark.parametrize(("has_key", "cause"), [(False, "need --key"), (True, "made by that daemon")])
def test_no_key_or_another_daemons_is_named(daemon, tmp_path, has_key, cause):
    key, warnings = KeyFolder(tmp_path).add_client("pc") if has_key else None, []
    assert grabber.send(frames_until(lambda: warnings), target(daemon, key), warnings.append) == 0
    assert cause in warnings[0]


def test_a_bad_address_is_raised_at_once():
    with pytest.raises(ClientError, match="nowhere"):
        grabber.send([], grabber.DaemonAddresses("nowhere", free_address(), None), print)
