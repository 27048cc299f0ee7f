"""Reads and writes `labels.csv`, which gives each video a frame of zero azimuth and a signed speed.

The columns `video,wafer,zero_frame,rpm` are required, in any order. `period_deg` (default 180), `reason` and
`format` (default 1) are optional, and others are ignored. The file is read as spreadsheets save it: with
commas, semicolons or tabs, decimal commas, a title above the header, empty rows and Windows paths.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np

from rheedd.angles import DEG_S_PER_RPM
from rheedd.errors import InputError
from rheedd.files import replacing
from rheedd.frames.clip import Clip, Times
from rheedd.text import FORMULA, as_cell, encodable

FORMAT = "1"
REQUIRED = ("video", "wafer", "zero_frame", "rpm")
COLUMNS = (*REQUIRED, "period_deg", "reason", "format")
PERIODS_DEG = (60, 90, 120, 180)
MAX_BYTES = 16 * 2**20
MAX_RPM = 120
DELIMITERS = ",;\t"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 may be a thousand and more, or one and a bit

Cells = dict[str, str]


@dataclass(frozen=True)
class Label:
    video: Path
    wafer: str
    zero_frame: float
    rpm: float
    period_deg: float = 180.0
    line: int = field(default=0, compare=False)  # in the file that it was read from
    plane_deg: float = 0.0  # the azimuth of a true mirror plane; `check_labels` sets it, and no file does


@dataclass(frozen=True)
class Unlabelled:
    video: Path
    wafer: str
    reason: str


def read_labels(path: Path) -> list[Label]:
    """The rows that have a label. An InputError names the first bad line."""
    labels: list[Label] = []
    lines: dict[Path, int] = {}
    rows, delimiter = _table(path)
    doubtful = _grouping_mark(rows, delimiter)
    for line, cells in rows:
        try:
            label = _label(cells, path.parent, line, doubtful)
            if label is None:
                continue
            if (first := lines.setdefault(label.video.resolve(), line)) != line:
                raise ValueError(f"{cells['video']!r} already has a label, on line {first}")
            if labels and label.period_deg != labels[0].period_deg:
                raise ValueError(f"period_deg differs from line {labels[0].line}; one file holds one surface")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        labels.append(label)
    return labels


def labels_text(rows: Iterable[Label | Unlabelled], folder: Path) -> str:
    """The content of a label file that stands in `folder`."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for row in rows:
        video = Path(
            os.path.relpath(row.video.parent.resolve() / row.video.name, folder.resolve())
        ).as_posix()
        names = [
            "./" + video if FORMULA.match(video) or video[0].isspace() else video,
            as_cell(row.wafer),
        ]
        if isinstance(row, Label):
            # Two decimals: where a dot groups thousands, a spreadsheet would read three as a large number.
            cells = [f"{row.zero_frame:.2f}", f"{row.rpm:.6f}", f"{row.period_deg:g}", ""]
        else:
            cells = ["", "", "", as_cell(row.reason)]
        writer.writerow([*names, *cells, FORMAT])
    return encodable(text.getvalue())


def write_labels(path: Path, rows: Iterable[Label | Unlabelled]) -> None:
    text = labels_text(rows, path.parent)
    with replacing(path) as draft:
        # Excel needs a byte-order mark to read accents, and plain CSV readers are better off without one.
        draft.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", newline="")


def frame_time_s(frame: float, frame_times_s: Times) -> float:
    """When a frame, or a moment between two, was recorded."""
    return float(np.interp(frame, np.arange(len(frame_times_s)), frame_times_s))


def zero_time_s(label: Label, clip: Clip) -> float:
    if label.zero_frame > len(clip.frame_times_s):
        raise InputError(
            f"line {label.line} of the labels: zero_frame is {label.zero_frame:g}, "
            f"but {label.video} has only {len(clip.frame_times_s)} frames"
        )
    return frame_time_s(label.zero_frame, clip.frame_times_s)


def azimuths_deg(label: Label, clip: Clip) -> Times:
    """The azimuth of each picture, not folded."""
    return (clip.times_s - zero_time_s(label, clip)) * label.rpm * DEG_S_PER_RPM


def _table(path: Path) -> tuple[list[tuple[int, Cells]], str]:
    """The rows below the header, each with its line, and the delimiter."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for labels")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"') from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            names = [re.sub(r"[ -]", "_", name.strip().strip('"').lower()) for name in line.split(delimiter)]
            if set(REQUIRED) <= set(names):
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: there are two columns named {twice[0]}")
                return _rows(path, lines[number:], number, names, delimiter), delimiter
    raise InputError(f"{path}: no header line with the columns {','.join(REQUIRED)}")


def _rows(
    path: Path, lines: list[str], header_line: int, names: list[str], delimiter: str
) -> list[tuple[int, Cells]]:
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows, line = [], header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise csv.Error(f"more cells than columns; is there a {delimiter!r} in a name or a number?")
            if any(cells):
                rows.append((line, dict.fromkeys(COLUMNS, "") | dict(zip(names, cells, strict=False))))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from error
    return rows


def _grouping_mark(rows: list[tuple[int, Cells]], delimiter: str) -> str:
    """The mark that may group thousands in this file: the one that is not its decimal mark."""
    numbers = [cells[name] for _, cells in rows for name in ("zero_frame", "rpm")]
    if delimiter == ",":
        return ","
    if delimiter == ";" and not any("." in number for number in numbers):
        return "."  # spreadsheets use semicolons because their decimal mark is the comma
    decimal = {
        mark for number in numbers for mark in ".," if mark in number and not GROUPED.fullmatch(number)
    }
    return "".join(set(".,") - decimal) if len(decimal) == 1 else ".,"


def _label(cells: Cells, folder: Path, line: int, doubtful: str) -> Label | None:
    if cells["format"] not in ("", FORMAT):
        raise ValueError(f"format is {cells['format']!r}; this rheedd reads format {FORMAT}")
    if not cells["zero_frame"] and not cells["rpm"]:
        return None
    if empty := [name for name in REQUIRED if not cells[name]]:
        raise ValueError(f"{empty[0]} is empty; to leave a video out, empty both zero_frame and rpm")
    zero_frame, rpm, period_deg = (
        _number(name, cells[name] or "180", doubtful) for name in ("zero_frame", "rpm", "period_deg")
    )
    if zero_frame < 0:
        raise ValueError(f"zero_frame is {zero_frame:g}; frames count from 0")
    if not 0 < abs(rpm) <= MAX_RPM:
        raise ValueError(f"rpm is {rpm:g}; it must be a signed speed of up to {MAX_RPM}, and not 0")
    if period_deg not in PERIODS_DEG:
        raise ValueError(f"period_deg is {period_deg:g}; it must be one of {PERIODS_DEG}")
    wafer = cells["wafer"].removeprefix("'") if FORMULA.match(cells["wafer"]) else cells["wafer"]
    wafer = normalize("NFC", wafer).replace("\N{NO-BREAK SPACE}", " ")  # names that look alike are one wafer
    return Label(_video(cells["video"], folder), wafer, zero_frame, rpm, period_deg, line)


def _video(name: str, folder: Path) -> Path:
    # Windows has its own slash, and macOS spells an accent as two characters.
    slashed = name.replace("\\", "/")
    for video in (folder / name, folder / normalize("NFC", slashed), folder / normalize("NFD", slashed)):
        if os.path.exists(video):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return video
    raise ValueError(f"there is no video {name!r}; paths start at the label file's folder")


def _number(name: str, text: str, doubtful: str) -> float:
    plain = text.replace("−", "-")
    if not NUMBER.fullmatch(plain) or not math.isfinite(value := float(plain.replace(",", "."))):
        raise ValueError(f"{name} is {text!r}, which is not a plain number such as -1.02")
    if (grouped := GROUPED.fullmatch(plain)) and grouped[1] in doubtful:
        raise ValueError(
            f"{name} is {text!r}; write {value:g} or {plain.replace(grouped[1], '')}, whichever is meant"
        )
    return value
