"""`rheedd history`: past results and stops, as a table, JSON or CSV."""

import csv
import io
import json
import re
import sys
import time
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rheedd.angles import DEG_S_PER_RPM
from rheedd.cli.options import AsJson, ConfigFile
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.terminal import print_table
from rheedd.errors import RheeddError
from rheedd.text import as_cell, encodable

Entry = dict[str, Any]

AGE = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([smhd])")
SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
UNIX_TIME = re.compile(r"[0-9]{9,10}(\.[0-9]*)?|0")
WHEN = "A local date and time (2027-01-02 or 2027-01-02T14:30), or an age (90m, 12h, 7d)."
HEADINGS = ("Time", "Wafer", "What", "Outcome", "Angle", "Detail")
FIT_COLUMNS = ("status", "azimuth_deg", "time_s", "rate_deg_s", "uncertainty_deg", "period_deg")
VIDEO_COLUMNS = ("video", *FIT_COLUMNS, "revision", "stage_offset_deg")
STOP_COLUMNS = ("id", "mode", "state", "target_deg", "stage_deg", "error_deg", "reason")
SURFACE_COLUMNS = ("mounting", "reconstruction", "strain_percent", "spacing_px", "streak_width_px")
CSV_COLUMNS = ("kind", "wafer", *VIDEO_COLUMNS, *STOP_COLUMNS, *SURFACE_COLUMNS, "offcut_deg", "wobble_deg")


class Kind(StrEnum):
    video = "video"
    stop = "stop"
    turn = "turn"


def history(
    config_file: ConfigFile = None,
    wafer: Annotated[str | None, typer.Option(metavar="NAME", help="Only this wafer.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Like --since.")] = None,
    kind: Annotated[
        Kind | None, typer.Option(help="Only these. Live turns are listed only on request.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only the latest N.")
    ] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the latest growth of these on one page.")
    ] = None,
) -> None:
    """List past videos and stops. The daemon need not be running."""
    from rheedd.config import load_config
    from rheedd.daemon.store.history import entries
    from rheedd.daemon.store.ledger_format import FILE_NAME

    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")
    if report:
        check_ending(report, [".png"], "--report")
    since_time, until_time = _moment(since, "--since"), _moment(until, "--until")
    state_dir = load_config(config_file).state_dir
    if config_file is None and not (state_dir / FILE_NAME).exists():
        raise RheeddError(f"no ledger in {state_dir}; give the daemon's configuration with --config")
    found = entries(
        state_dir,
        kinds=[kind] if kind else list(Kind) if report else [Kind.video, Kind.stop],
        wafer=wafer and encodable(wafer),
        since_time=since_time,
        until_time=until_time,
        last=last,
        on_damage=lambda row: print(f"rheedd: {row}", file=sys.stderr),
    )
    if report:
        _draw(report, state_dir, found)
    elif as_json:
        sys.stdout.writelines(f"{json.dumps(entry)}\n" for entry in found)
    elif as_csv:
        sys.stdout.buffer.write(_csv(found).encode())
    elif found:
        print_table(HEADINGS, [_row(entry) for entry in found])
    else:
        print(f"Nothing found in {state_dir / FILE_NAME}")


def _draw(path: Path, state_dir: Path, found: list[Entry]) -> None:
    from rheedd.daemon.store.history import add_pictures, latest_growth
    from rheedd.report.growth import write_growth

    growth = latest_growth(found)
    if all(entry["kind"] == "stop" for entry in growth):
        raise RheeddError("there is no recording or live turn to draw")
    prepare_output(path)
    add_pictures(state_dir, growth)
    print(f"The growth is drawn in {write_growth(path, growth)}")


def _moment(text: str | None, option: str) -> float | None:
    if text is None:
        return None
    if age := AGE.fullmatch(text):
        return time.time() - float(age[1]) * SECONDS_IN[age[2]]
    try:
        return float(text) if UNIX_TIME.fullmatch(text) else datetime.fromisoformat(text).timestamp()
    except ValueError as error:
        raise typer.BadParameter(WHEN, param_hint=option) from error


def _local(entry: Entry) -> datetime:
    return datetime.fromtimestamp(entry["record_time"]).astimezone()


def _csv(found: list[Entry]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("time", *CSV_COLUMNS))
    for entry in found:
        cells = [entry.get(column) for column in CSV_COLUMNS]
        cells = [as_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        writer.writerow((_local(entry).isoformat(timespec="seconds"), *cells))
    return text.getvalue()


def _row(entry: Entry) -> tuple[str, ...]:
    from rheedd.daemon.store.rows import DAMAGE

    try:
        what = tuple(map(str, {"video": _video, "turn": _turn, "stop": _stop}[entry["kind"]](entry)))
    except DAMAGE:
        what = (entry["kind"], "damaged", "-", "a field is missing or wrong; --json shows what is left")
    return (f"{_local(entry):%Y-%m-%d %H:%M:%S}", entry["wafer"] or "-", *what)


def _video(video: Entry) -> tuple[str, ...]:
    angle, details = "-", [*_surface(video), video["reason"], *video["warnings"]]
    if video["azimuth_deg"] is not None:
        angle = f"{video['azimuth_deg']:.2f}° ± {video['uncertainty_deg']:.2f}°"
        rpm = video["rate_deg_s"] / DEG_S_PER_RPM
        details.insert(0, f"{rpm:+.3f} rpm" if rpm else "at rest")
    return video["video"], video["status"], angle, "; ".join(filter(None, details))


def _turn(turn: Entry) -> tuple[str, ...]:
    return "live turn", turn["lattice"], "-", "; ".join(filter(None, _surface(turn)))


def _surface(entry: Entry) -> list[str | None]:
    strain = entry.get("strain_percent")
    return [entry.get("reconstruction"), None if strain is None else f"strain {strain:+.2f}%"]


def _stop(stop: Entry) -> tuple[str, ...]:
    details = [
        None if stop["stage_deg"] is None else f"stage {stop['stage_deg']:.2f}°",
        None if stop["error_deg"] is None else f"{stop['error_deg']:+.2f}° off",
        stop["reason"],
    ]
    return f"{stop['mode']} stop", stop["state"], f"{stop['target_deg']:g}°", "; ".join(filter(None, details))
