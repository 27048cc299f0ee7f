"""Stops a wafer on its axis, through a running rheedd. One file for Python 3.8 or newer; it needs only pyzmq.

    with Client(events="tcp://rheed:5760", control="tcp://rheed:5761", key_file="molly.key") as rheed:
        rheed.move_to("[110]", move=motor.go_to)    # a controller that can drive to an angle
        rheed.stop_at("[110]", stop=motor.stop)     # one that can only stop

Each call blocks until the stop is done, and raises a ClientError if it is not. `stop` is called at most once,
and never after the signal has expired. The two machines' clocks need not agree. Use a Client from one thread.

The file is also a program: `python client.py status`, `stop-at` and `align` do what the `rheedd` commands of
those names do, which run this same code.
"""

from __future__ import annotations

import argparse
import io
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

import zmq

SCHEMA = 1
ATTEMPTS = 2
CLOCK_PROBES = 5
CLOCK_DRIFT = 1e-4  # seconds a second, between two quartz clocks
CLOCK_JUMP_S = 0.1
KEEPALIVE_S = 5
RETRY_S = 0.25
CONFIRM_S = 60.0  # after the time-out, for braking and measuring
BY_HAND_S = 600.0  # the time-out of an alignment on the command line, where a person may make the moves
BY_OFFSET_S = 60.0  # with no live picture there is one move, and no person to wait for
EVENTS_PORT, CONTROL_PORT = 5760, 5761
EXIT_FAILED, EXIT_NO_STOP = 1, 3
DEG_S_PER_RPM = 6.0
STALE_S = 2.0

Json = Dict[str, Any]


class ClientError(Exception):
    """The base of the client's errors. After any of them, the wafer may not be aligned."""


class NoDaemon(ClientError):
    """The daemon does not answer, fell silent, or restarted and so forgot the stop."""


class Refused(ClientError):
    """The daemon refused the request, which changed nothing."""


class NotStopped(ClientError):
    """The stop missed, expired or was cancelled, or its signal came too late. `stop` is its last event."""

    def __init__(self, why: str, stop: Json) -> None:
        super().__init__(why)
        self.stop = stop


class CommandFailed(ClientError):
    """The program that moves the stage could not be run, or reported a failure."""


def connect(
    context: zmq.Context[Any],
    kind: int,
    address: str,
    key_file: str | Path | None = None,
    before_connecting: Callable[[zmq.Socket[bytes]], object] | None = None,
) -> zmq.Socket[bytes]:
    """A socket that notices a dead peer, and drops what it could not send. `rheedd keys` makes the file."""
    socket: zmq.Socket[bytes] = context.socket(kind)
    try:
        socket.linger = 0
        socket.ipv6 = "[" in address
        # Never turn on ZeroMQ's own heartbeats. With them, libzmq 4.3.5 aborts the whole process after
        # its receive queue has been full for a while. TCP's keepalive does their job.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = KEEPALIVE_S
        if key_file:
            _use_keys(socket, key_file)
        if before_connecting:
            before_connecting(socket)
        socket.connect(address)
    except (zmq.ZMQError, ClientError) as error:
        socket.close()
        raise ClientError(f"cannot connect to {address}: {error}") from error
    return socket


def _use_keys(socket: zmq.Socket[bytes], key_file: str | Path) -> None:
    try:
        keys = json.loads(Path(key_file).read_bytes())
        socket.curve_serverkey = keys["server"].encode()
        socket.curve_publickey, socket.curve_secretkey = keys["public"].encode(), keys["secret"].encode()
    except OSError as error:
        raise ClientError(str(error)) from error
    except (ValueError, LookupError, TypeError, AttributeError, zmq.ZMQError) as error:
        raise ClientError(f"{key_file} is not a client's key file from `rheedd keys`") from error


class _DaemonClock:
    """Estimates the daemon's clock from the time in each reply. The quickest recent round trip counts."""

    def __init__(self) -> None:
        self._daemon = self._counter = self._wall = 0.0
        self._half_trip_s = float("inf")

    def probe(self, sent: float, daemon_time: float) -> None:
        counter = time.perf_counter()
        half_trip_s = (counter - sent) / 2
        uncertainty_s = self.uncertainty_s()
        jumped = abs(daemon_time + half_trip_s - self.now()) > half_trip_s + uncertainty_s
        if half_trip_s <= uncertainty_s or jumped:
            self._daemon, self._half_trip_s = daemon_time + half_trip_s, half_trip_s
            self._counter, self._wall = counter, time.time()

    def now(self) -> float:
        # The counter is the finer of the two, but it may stand still while this machine sleeps.
        counted_s, wall_s = time.perf_counter() - self._counter, time.time() - self._wall
        return self._daemon + (wall_s if wall_s > counted_s + CLOCK_JUMP_S else counted_s)

    def uncertainty_s(self) -> float:
        return self._half_trip_s + CLOCK_DRIFT * (time.perf_counter() - self._counter)


class _LossCounter:
    """Finds lost events from the gaps in `seq`, which the daemon counts from 1 for each topic."""

    def __init__(self, topics: tuple[str, ...]) -> None:
        self._topics = topics
        self._boot_id: str | None = None
        self._seen: dict[str, int] = {}
        self._greeted = False  # what was sent before the first `status` was not meant for this subscriber

    def missed_before(self, topic: str, event: Json) -> int:
        if event["boot_id"] != self._boot_id:
            self._boot_id, self._seen = event["boot_id"], {}
        missed = self._advance(topic, event["seq"] - 1)
        self._seen[topic] = event["seq"]
        if topic == "status":
            # It holds each topic's latest event, and so shows a loss that no later event has shown yet.
            for name, latest in event.items():
                wanted = name.startswith(self._topics) and isinstance(latest, dict)
                if wanted and latest.get("boot_id") == self._boot_id:
                    missed += self._advance(name, latest["seq"])
            self._greeted = True
        return missed

    def _advance(self, topic: str, seq: int) -> int:
        seen = self._seen.get(topic, 0 if self._greeted else seq)
        self._seen[topic] = max(seen, seq)
        return max(seq - seen, 0)


class Client:
    """`reply_s` is the wait for each reply, and `silence_s` for any event; the daemon sends one a second."""

    def __init__(
        self,
        events: str = "tcp://127.0.0.1:5760",
        control: str = "tcp://127.0.0.1:5761",
        key_file: str | Path | None = None,
        *,
        reply_s: float = 1.5,
        silence_s: float = 5.0,
    ) -> None:
        self._events, self._control, self._key_file = events, control, key_file
        self._reply_s, self._silence_s = reply_s, silence_s
        self._context = zmq.Context()
        self._socket: zmq.Socket[bytes] | None = None
        self._clock = _DaemonClock()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._context.destroy(linger=0)

    def stop_at(
        self, azimuth: float | str, stop: Callable[[], object], timeout_s: float = 120.0, **options: Any
    ) -> Json:
        """Calls `stop` at the moment to stop the rotation. Returns the `done` event, with its `error_deg`.

        The options are those of the `stop_at` request: `period_deg` and `tolerance_deg`.
        """
        with self._armed("timed", azimuth, timeout_s, options) as states:
            now = self._signal(states)
            stop()
            self.request("stopped", id=now["id"])
            return next(event for event in states if event["state"] == "done")

    def move_to(
        self, azimuth: float | str, move: Callable[[float], object], timeout_s: float = 120.0, **options: Any
    ) -> Json:
        """Calls `move` with a stage angle; it should return once the stage is there. Returns as `stop_at`.

        With a live picture the daemon looks after each move, and `move` is called until the wafer is seen on
        its axis. Without one, the stage offset gives one move, and the result has `verified` false.
        """
        return self.follow(azimuth, lambda plan: move(plan["stage_deg"]), timeout_s, **options)

    def follow(
        self,
        azimuth: float | str,
        act: Callable[[Json], object],
        timeout_s: float = 120.0,
        *,
        by_hand: bool = False,
        on_wait: Callable[[str], object] = lambda reason: None,
        **options: Any,
    ) -> Json:
        """As `move_to`, but `act` gets each `planned` event. `by_hand`: the move comes after it returns."""
        mode = options.pop("mode", None) or ("align" if _can_look(self.status()) else "position")
        with self._armed(mode, azimuth, timeout_s, options) as states:
            acted_on = (0, None)
            while True:
                event = next(states)
                if event["state"] == "armed":
                    if event["reason"]:
                        on_wait(event["reason"])
                    continue
                plan = (event.get("moves", 0), event["stage_deg"])
                if plan != acted_on and not event.get("verified"):
                    acted_on = plan
                    act(event)
                if event["state"] == "done":
                    return event
                with suppress(Refused):  # the next event says what became of the stop
                    self.request("stopped", id=event["id"], stage_deg=plan[1], moving=by_hand or None)

    def wait_for_signal(self, azimuth: float | str, timeout_s: float = 120.0, **options: Any) -> Json:
        """Returns the `now` event at the moment to stop. Nothing is confirmed, and nothing is learned."""
        with self._armed("timed", azimuth, timeout_s, options) as states:
            return self._signal(states)

    def position_of(self, azimuth: float | str, timeout_s: float = 120.0, **options: Any) -> Json:
        """Returns the `planned` event, whose `stage_deg` the caller then drives to."""
        with self._armed("position", azimuth, timeout_s, options) as states:
            while True:
                event = next(event for event in states if event["state"] in ("planned", "done"))
                with suppress(Refused):
                    self.request("stopped", id=event["id"], stage_deg=event["stage_deg"], moving=True)
                    return event

    def status(self) -> Json:
        return self.request("status")

    def cancel(self) -> Json:
        return self.request("cancel")

    def wafer(self, name: str | None = None) -> Json:
        """A new wafer, or the stage was homed."""
        return self.request("wafer", name=name)

    def stage(
        self, angle_deg: float, read_time: float | None = None, time_uncertainty_s: float | None = None
    ) -> Json:
        """The stage's angle, read just now, or at `read_time` by this machine's `time.time()`.

        Without `time_uncertainty_s`, the daemon believes only samples that come in a prompt, steady stream.
        """
        read_time = time.time() if read_time is None else read_time
        if self._clock.uncertainty_s() == float("inf"):
            self.clock()
        if time_uncertainty_s is not None:
            time_uncertainty_s += self._clock.uncertainty_s()
        return self.request(
            "stage",
            angle_deg=float(angle_deg),
            time=read_time + self._clock.now() - time.time(),
            time_uncertainty_s=time_uncertainty_s,
        )

    def clock(self) -> tuple[float, float]:
        """The daemon's clock minus `time.time()`, and how far that may be off, in seconds."""
        for _ in range(CLOCK_PROBES):
            self.status()
        return self._clock.now() - time.time(), self._clock.uncertainty_s()

    def request(self, cmd: str, **fields: Any) -> Json:
        """Sends one request, and again if no reply comes. Fields that are None are left out."""
        given = {name: value for name, value in fields.items() if value is not None}
        data = json.dumps({"cmd": cmd, **given}, default=float).encode()
        for _ in range(ATTEMPTS):
            reply = self._exchange(data)
            if reply is None:
                continue
            if not reply["ok"]:
                raise Refused(reply["error"])
            return reply
        raise NoDaemon(f"no answer from {self._control}: is rheedd running, and does it accept our key?")

    def events(self, *topics: str) -> Iterator[tuple[str, Json]]:
        """Topics and events as they come; `status` is always among them, and comes at once.

        Only so many events wait for a caller that falls behind, and the daemon drops the rest. Each event
        gets the field `missed`: how many have been found to be lost since the event before it.
        """
        losses = _LossCounter(topics)
        with self._subscribed(*topics) as socket:
            while True:
                topic, event = self._receive(socket)
                yield topic, {**event, "missed": losses.missed_before(topic, event)}

    def _exchange(self, data: bytes) -> Json | None:
        # A socket that got no reply is dropped with its request, which a later daemon must not receive.
        socket, self._socket = self._socket, None
        socket = socket or connect(self._context, zmq.REQ, self._control, self._key_file)
        try:
            socket.sndtimeo = socket.rcvtimeo = int(self._reply_s * 1000)
            sent = time.perf_counter()
            socket.send(data)
            reply: Json = json.loads(socket.recv())
            self._clock.probe(sent, reply["time"])
            self._socket = socket
            return reply
        except zmq.Again:
            return None
        finally:
            if self._socket is None:
                socket.close()

    def _subscribed(self, *topics: str) -> zmq.Socket[bytes]:
        socket = connect(self._context, zmq.SUB, self._events, self._key_file)
        for topic in (*topics, "status"):  # once a `status` arrives, the earlier topics are subscribed too
            socket.subscribe(topic)
        return socket

    def _receive(self, socket: zmq.Socket[bytes]) -> tuple[str, Json]:
        if not socket.poll(int(self._silence_s * 1000)):
            raise NoDaemon(f"no event from {self._events} for {self._silence_s:g} s")
        topic, data = socket.recv_multipart()
        event: Json = json.loads(data)
        if event["schema"] != SCHEMA:
            raise ClientError(f"the daemon's messages have schema {event['schema']}: update this client")
        return topic.decode(), event

    @contextmanager
    def _armed(
        self, mode: str, azimuth: float | str, timeout_s: float, options: Json
    ) -> Iterator[Iterator[Json]]:
        """Yields the states of a new stop. If the block raises, the stop is cancelled."""
        self.clock()
        with self._subscribed("stop") as socket:
            boot_id = self._receive(socket)[1]["boot_id"]
            fields = {"request_id": uuid.uuid4().hex, "azimuth_deg": azimuth, "mode": mode, **options}
            reply = self._arm({"timeout_s": timeout_s, **fields})
            stop_id, stop = reply["id"], reply.get("stop")
            if stop and stop["state"] == "cancelled":  # between our first attempt and its repeat
                raise NotStopped(f"the stop ended as cancelled: {stop['reason']}", stop)
            try:
                yield self._states(socket, boot_id, stop_id, time.perf_counter() + timeout_s)
            except BaseException:
                with suppress(ClientError):
                    self.request("cancel", id=stop_id)
                raise

    def _arm(self, fields: Json) -> Json:
        """If the last stop has sent its signal, it ends within seconds, so this waits for it."""
        deadline = time.perf_counter() + CONFIRM_S
        while True:
            ending = (self.status().get("stop") or {}).get("state") == "now"
            try:
                return self.request("stop_at", **fields)
            except Refused:
                if not ending or time.perf_counter() > deadline:
                    raise
            time.sleep(RETRY_S)

    def _states(
        self, socket: zmq.Socket[bytes], boot_id: str, stop_id: str, deadline: float
    ) -> Iterator[Json]:
        """Yields each new state of the stop once. It skips a state if a newer one has arrived already."""
        latest: Json | None = None
        unseen = False
        while True:
            topic, event = self._receive(socket)
            if event["boot_id"] != boot_id:
                raise NoDaemon("the daemon restarted, which disarmed the stop")
            stop = event if topic == "stop" else event.get("stop")
            if stop and stop["id"] == stop_id and (latest is None or stop["seq"] > latest["seq"]):
                latest, unseen = stop, True
                if stop["state"] in ("failed", "cancelled", "expired"):
                    raise NotStopped(f"the stop ended as {stop['state']}: {stop['reason']}", stop)
            elif stop and latest and latest["state"] != "done" and stop["seq"] > latest["seq"]:
                raise NotStopped("the stop ended unseen, and another has followed it", latest)
            if socket.poll(0):
                continue
            if latest and unseen:
                unseen = False
                yield latest
                continue
            acting = latest and (latest["state"] == "now" or latest.get("stage_deg") is not None)
            if time.perf_counter() > deadline + (CONFIRM_S if acting else self._reply_s):
                raise NotStopped("the time-out passed", latest or {"id": stop_id, "state": "armed"})
            if topic == "status" and not (latest and latest["state"] in ("planned", "now")):
                self.status()  # keeps the clock difference fresh, while no signal is near

    def _signal(self, states: Iterator[Json]) -> Json:
        event = next(event for event in states if event["state"] in ("now", "done"))
        late_s = self._clock.now() + self._clock.uncertainty_s() - event["expires"]
        if event["state"] == "done" or late_s > 0:
            raise NotStopped("the signal came too late to act on, so the motor was not stopped", event)
        return event


def _can_look(status: Json) -> bool:
    """Whether to align: live frames are coming, or they are expected and there is no stage offset."""
    if "live" not in status:  # a daemon that cannot align
        return False
    return bool(status["live"] or ("live" in status["health"] and not status["offset"]))


# The daemon's status in words.


def describe(status: Json) -> str:
    now = status["time"]
    rows = {
        "Wafer": status["wafer"] or "not named",
        "Live": _live(status["angle"], now),
        "Video": _video(status["video"], now),
        "Mounted": status.get("mounting") or "not recognised",
        "Framing": describe_framing(status["framing"]) if status.get("framing") else "none yet",
        "Offset": _offset(status["offset"], now) if status["offset"] else status["offset_reason"],
        "Lead": describe_lead(status["lead"]),
        "Stop": describe_stop(status["stop"], now, status["waiting_for"]),
    }
    lines = [f"{title:<8}{text}" for title, text in rows.items()]
    for part, health in status["health"].items():
        lines.append(f"{'ok' if health['ok'] else 'FAULT':<8}{part}: {health['detail'] or 'running'}")
    return "\n".join(_printable(for_command_line(line)) for line in lines)


def describe_lead(lead: Json) -> str:
    latency_s, deceleration = lead["latency_s"], lead["deceleration_deg_s2"]
    if latency_s is None or not (deceleration or lead["calibration_stops"]):
        return "not set, so no timed stops: see `rheedd calibrate`"
    if lead["only_at_deg_s"]:
        text = f"{latency_s:.3f} s, at {lead['only_at_deg_s'] / DEG_S_PER_RPM:.2f} rpm only"
    else:
        text = f"latency {latency_s:.3f} s" + (f", braking at {deceleration:.1f}°/s²" if deceleration else "")
    if lead["calibration_stops"]:
        text += f"; calibrated to ±{lead['uncertainty_deg']:.2f}° on {lead['calibration_stops']} stop(s)"
    return text + (f"; checked on {lead['learned_stops']} stop(s)" if lead["learned_stops"] else "")


def describe_framing(framing: Json) -> str:
    """In the words of the configuration."""
    orientation = framing["orientation"]
    parts = [
        orientation["turn_deg"] and f"turned by {orientation['turn_deg']}°",
        orientation["flip"] and "flipped",
        "crop " + ", ".join(f"{side} {share:.2f}" for side, share in framing["crop"].items()),
        framing["palette"] and f"{framing['palette']} colours undone",
    ]
    return "; ".join(filter(None, parts)) + (" (found)" if framing["automatic"] else " (set)")


def describe_stop(stop: Json | None, now: float, waiting_for: str | None = None) -> str:
    if not stop:
        return waiting_for or "none since the daemon started"
    text = f"{stop['state']}: {stop['mode']}, at {stop['target_deg']:g}°"
    if stop["stage_deg"] is not None:
        text += f", stage {stop['stage_deg']:.2f}°"
    if stop["state"] == "planned" and stop["stop_time"]:
        text += f", in {stop['stop_time'] - now:.1f} s"
    if stop["error_deg"] is not None:
        text += f", {stop['error_deg']:+.2f}° ± {stop['error_uncertainty_deg']:.2f}° off"
    if stop["state"] == "done":
        text += ", verified" if stop.get("verified") else ", not verified"
    reason = waiting_for or stop["reason"]
    return f"{text} ({reason})" if reason else text


def _live(angle: Json | None, now: float) -> str:
    if not angle:
        return "no frames"
    age_s = now - angle["frame_time"]
    return f"no frames; the last came {_ago(age_s)}" if age_s > STALE_S else _fit(angle)


def _video(video: Json | None, now: float) -> str:
    return f"{video['video']}, {_ago(now - video['time'])}: {_fit(video)}" if video else "none yet"


def _fit(fit: Json) -> str:
    if fit["azimuth_deg"] is None:
        return f"{fit['status']}: {fit['reason']}"
    speed = f"{fit['rate_deg_s'] / DEG_S_PER_RPM:+.3f} rpm" if fit["rate_deg_s"] else "at rest"
    text = f"{fit['status']}, {fit['azimuth_deg']:.2f}° ± {fit['uncertainty_deg']:.2f}°, {speed}"
    return f"{text} ({fit['reason']})" if fit["reason"] else text


def _offset(offset: Json, now: float) -> str:
    return (
        f"azimuth = {'-' if offset['sign'] < 0 else ''}stage + {offset['offset_deg']:.2f}° "
        f"± {offset['uncertainty_deg']:.2f}°, from {offset['source']}, {_ago(now - offset['capture_time'])}"
    )


def _ago(age_s: float) -> str:
    return f"{max(age_s, 0):.0f} s ago" if age_s < 120 else f"{age_s / 60:.0f} min ago"


def for_command_line(text: str) -> str:
    """The daemon's advice names the field of a request. On a command line, that is an option."""
    return text.replace("period_deg", "--period")


def _printable(text: str) -> str:
    """Replaces control codes, which a wafer's or a file's name could otherwise send to the terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


# The commands, for this file as a program and for `rheedd`.


def show_status(client: Client, as_json: bool) -> None:
    status = client.status()
    print(json.dumps(status) if as_json else describe(status))


def signal_stop(
    client: Client,
    azimuth: str,
    mode: str,
    timeout_s: float,
    acknowledge: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Timed: ends the process at the moment to stop. By position: prints the stage angle."""
    timed = mode == "timed"
    wait = client.wait_for_signal if timed else client.position_of
    event = wait(target(client, azimuth), timeout_s, **options)
    if acknowledge and timed:
        client.request("stopped", id=event["id"])
    plain = "now" if timed else f"{event['stage_deg']:.3f}"
    print(json.dumps({**event, "ok": True}) if as_json else plain, flush=True)
    if timed:
        os._exit(0)  # the exit is the signal, and an orderly one takes tens of milliseconds


def align(
    client: Client,
    azimuth: str,
    command: list[str] | None,
    timeout_s: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Runs `command` for each move. Without one, it tells a person where to drive."""

    def act(plan: Json) -> None:
        print(json.dumps(plan) if as_json else _describe_move(plan, command is None), flush=True)
        if command:
            run_program([word.replace("{stage_deg}", f"{plan['stage_deg']:.3f}") for word in command])

    def on_wait(reason: str) -> None:
        print(f"Waiting: {_printable(for_command_line(reason))}", file=sys.stderr, flush=True)

    timeout_s = timeout_s or (BY_HAND_S if _can_look(client.status()) else BY_OFFSET_S)
    done = client.follow(
        target(client, azimuth), act, timeout_s, by_hand=not command, on_wait=on_wait, **options
    )
    if as_json:
        print(json.dumps({**done, "ok": True}))
    elif done.get("verified"):
        print(f"Aligned: the wafer rests {_describe_error(done)} from the axis.")
    else:
        print("Not verified: there is no live picture, so this angle rests on the stage offset.")


def _describe_move(plan: Json, by_hand: bool) -> str:
    left = "" if plan["error_deg"] is None else f"  The wafer rests {_describe_error(plan)} from the axis.\n"
    why = f" ({plan['reason']})" if plan["reason"] else ""
    return f"{left}{'Drive' if by_hand else 'Driving'} the stage to {plan['stage_deg']:.2f}{why}"


def _describe_error(stop: Json) -> str:
    return f"{stop['error_deg']:+.2f}° ± {stop['error_uncertainty_deg']:.2f}°"


def target(client: Client, azimuth: str) -> float | str:
    """The azimuth as a name or a number. Names are tried first, because a direction may be named `110`."""
    if azimuth in client.status().get("directions", {}):
        return azimuth
    try:
        return float(azimuth)
    except ValueError:
        return azimuth


def split_command(command: str, needs: str = "") -> list[str]:
    """A program and its arguments, for running with no shell. Raises ValueError if it is not that."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt":
        words.escape = ""  # a backslash separates folders
    program, *arguments = list(words) or [""]
    if not program or (needs and not any(needs in word for word in arguments)):
        raise ValueError("give a program" + (f", with {needs} among its arguments" if needs else ""))
    return [program, *arguments]


def run_program(words: list[str]) -> None:
    """Sends the program's output to standard error, so that it is not mixed with rheedd's own."""
    try:
        code = subprocess.run(words, stdout=sys.stderr, check=False).returncode
    except OSError as error:
        raise CommandFailed(f"cannot run {words[0]}: {error.strerror}") from error
    if code:
        raise CommandFailed(f"{words[0]} exited with {code}")


def report_failure(error: ClientError, as_json: bool) -> tuple[str, int]:
    """Prints the JSON form, if that is wanted. Returns the message and the exit code."""
    message = for_command_line(str(error))
    if as_json:
        stop = error.stop if isinstance(error, NotStopped) else {}
        print(json.dumps({**stop, "ok": False, "error": message}))
    return _printable(message), EXIT_NO_STOP if isinstance(error, (NotStopped, Refused)) else EXIT_FAILED


def azimuth_argument(text: str) -> str:
    """Raises ValueError unless it is a finite number, or could be a direction's name."""
    try:
        sound = math.isfinite(float(text))
    except ValueError:
        sound = bool(text) and not text.startswith("--")
    if not sound:
        raise ValueError(f"{text!r} is neither a finite number nor a direction's name")
    return text


def positive_number(text: str | float) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("must be a finite number above 0")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--host", default="127.0.0.1", help="the daemon's machine, with the usual ports")
    shared.add_argument("--events", metavar="ADDRESS", help="the daemon's zmq.events, in full")
    shared.add_argument("--control", metavar="ADDRESS", help="its zmq.control, in full")
    shared.add_argument("--key", metavar="FILE", help="a key from `rheedd keys`")
    shared.add_argument("--json", action="store_true", help="print JSON, one object a line")
    aimed = argparse.ArgumentParser(add_help=False, parents=[shared])
    aimed.add_argument("azimuth", type=azimuth_argument, help="degrees, or a direction's name")
    aimed.add_argument("--timeout", type=positive_number, metavar="SECONDS", help="give up after this")
    aimed.add_argument("--period", type=positive_number, metavar="DEG", help="90 if either axis will do")
    aimed.add_argument("--tolerance", type=positive_number, metavar="DEG", help="instead of the daemon's")

    parser = argparse.ArgumentParser(description="Talks to a running rheedd. Act only on exit code 0.")
    commands = parser.add_subparsers(dest="name", required=True)
    commands.add_parser("status", parents=[shared], allow_abbrev=False, help="show the daemon's state")
    stop = commands.add_parser(
        "stop-at",
        parents=[aimed],
        allow_abbrev=False,
        help="exit at the moment to stop, or print a stage angle",
    )
    stop.add_argument("--mode", choices=("timed", "position"), default="timed")
    stop.add_argument("--acknowledge", action="store_true", help="timed: the caller will stop the motor")
    moves = commands.add_parser("align", parents=[aimed], allow_abbrev=False, help="move, look and correct")
    moves.add_argument("--command", metavar="'PROGRAM {stage_deg}'", help="run this for each move")
    return parser


def main(words: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every console has a degree sign
    parser = _parser()
    given = parser.parse_args(words)
    command = getattr(given, "command", None)
    try:
        command = None if command is None else split_command(command, "{stage_deg}")
    except ValueError as error:
        parser.error(f"--command: {error}")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # which cancels the stop
    events = given.events or f"tcp://{given.host}:{EVENTS_PORT}"
    try:
        with Client(events, given.control or f"tcp://{given.host}:{CONTROL_PORT}", given.key) as client:
            if given.name == "status":
                show_status(client, given.json)
                return 0
            aim = {"period_deg": given.period, "tolerance_deg": given.tolerance}
            if given.name == "align":
                align(client, given.azimuth, command, given.timeout, given.json, **aim)
            else:
                timeout_s = given.timeout or 120.0
                signal_stop(
                    client, given.azimuth, given.mode, timeout_s, given.acknowledge, given.json, **aim
                )
    except ClientError as error:
        message, code = report_failure(error, given.json)
        print(f"rheedd: {message}", file=sys.stderr)
        return code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
