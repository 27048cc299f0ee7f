"""`rheedd label` labels a folder of videos, from their own pictures."""

import math
import shutil
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rheedd.cli.options import ConfigFile, Fps, progress_bar
from rheedd.cli.outputs import check_ending, prepare_output
from rheedd.cli.terminal import note, print_table
from rheedd.cli.training_common import configuration, degrees
from rheedd.errors import EXIT_NO_RESULT, InputError

if TYPE_CHECKING:
    from rheedd.label.labelling import Labelling


def label(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Videos; each subfolder is a wafer.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE")] = Path("labels.csv"),
    zero: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VIDEO:FRAME", help="A frame near the axis that is to be zero. May be repeated."
        ),
    ] = None,
    period: Annotated[float, typer.Option(metavar="DEG", help="Of the surface: 60, 90, 120 or 180.")] = 180,
    rpm: Annotated[
        float | None, typer.Option(help="The speed within 10%, to check videos shorter than a turn by.")
    ] = None,
    use_model: Annotated[
        bool,
        typer.Option("--bundled/--no-bundled", help="Let the bundled model help, if it knows the surface."),
    ] = True,
    config_file: ConfigFile = None,
    fps: Fps = None,
) -> None:
    """Label videos by their own pictures, and draw a contact sheet beside the labels.

    Exits with 3 if no video could be labelled.
    """
    from rheedd.label.contact_sheet import write_sheet
    from rheedd.label.framing import lab_framing
    from rheedd.label.label_file import MAX_RPM, PERIODS_DEG, Label, labels_text, write_labels
    from rheedd.label.labelling import label_videos
    from rheedd.label.measured_video import LabelSettings
    from rheedd.view import Preparation

    if period not in PERIODS_DEG:
        raise typer.BadParameter(f"must be one of {PERIODS_DEG}", param_hint="--period")
    if rpm is not None and not 0 < abs(rpm) <= MAX_RPM:
        raise typer.BadParameter("must be a speed, such as 1", param_hint="--rpm")
    check_ending(output, [".csv"], "--output")
    config = configuration(config_file, fps)
    names = _find_videos(folder)
    picks = dict(_pick(text, folder, names) for text in zero or [])
    sheet = output.with_name(f"{output.stem}-sheet.png")
    for path in (sheet, output):
        prepare_output(path, names)

    preparation = Preparation().framed(lab_framing(list(names), config))
    settings = LabelSettings(preparation, period, config.fps, use_model)
    with progress_bar("Labelling") as progress:
        labelling = label_videos(
            folder, list(names.values()), settings, picks=picks, rough_rpm=rpm, progress=progress
        )

    if kept := _keep_earlier(output, labels_text(labelling.rows, output.parent)):
        note(f"{output} held something else, which is now in {kept}")
    write_labels(output, labelling.rows)
    write_sheet(sheet, labelling, settings)
    labelled = sum(isinstance(row, Label) for row in labelling.rows)
    _print(labelling, f"Labelled {labelled} of {len(names)} in {output}. Check them on {sheet}.")
    raise typer.Exit(0 if labelled else EXIT_NO_RESULT)


def _find_videos(folder: Path) -> dict[Path, str]:
    """Each recording that the daemon would see there, with its name from the folder."""
    from rheedd.daemon.watch.folder import MIN_STILLS, Folder

    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    listing = Folder(folder)
    names = sorted(set(listing.scan()))
    for problem in listing.unreadable:
        note(f"passed over {problem}")
    if not names:
        raise InputError(
            f"{folder}: no videos in it, nor subfolders of at least {MIN_STILLS} numbered stills"
        )
    # A link to a video that is there already would give it two rows.
    unique = {(folder / name).resolve(): name for name in reversed(names)}
    return {folder / name: name for name in sorted(unique.values())}


def _pick(text: str, folder: Path, names: dict[Path, str]) -> tuple[Path, float]:
    name, _, number = text.rpartition(":")
    try:
        frame = float(number)
    except ValueError:
        frame = math.nan
    if not name or not 0 <= frame < math.inf:
        raise typer.BadParameter(f"{text!r} should look like w01/rotation.mp4:188", param_hint="--zero")
    for path in (folder / name, Path(name)):
        for video in names:
            if video.resolve() == path.resolve():
                return video, frame
    if len(same_name := [video for video in names if video.name == name]) == 1:
        return same_name[0], frame
    raise InputError(
        f"--zero: {name!r} is not one of the videos in {folder}, such as {next(iter(names.values()))}"
    )


def _keep_earlier(output: Path, text: str) -> Path | None:
    """A label file may hold a grower's own corrections, so one that would change is copied first."""
    if not output.exists() or output.read_bytes().decode("utf-8-sig", "replace") == text:
        return None
    copies = (output.with_name(f"{output.stem}.{number}{output.suffix}") for number in count(1))
    return Path(shutil.copy2(output, next(copy for copy in copies if not copy.exists())))


def _print(labelling: "Labelling", summary: str) -> None:
    from rheedd.label.label_file import Label
    from rheedd.text import printable

    rows = [
        (
            labelling.names[row.video],
            row.wafer,
            f"{row.zero_frame:.1f}",
            f"{row.rpm:+.4f}",
            degrees(labelling.bounds_deg[row.video]),
        )
        for row in labelling.rows
        if isinstance(row, Label)
    ]
    if rows:
        print_table(("video", "wafer", "zero frame", "rpm", "bound"), rows)
    empty = [
        f"{labelling.names[row.video]}: left empty: {row.reason}"
        for row in labelling.rows
        if not isinstance(row, Label)
    ]
    for line in (*empty, *labelling.notes, summary):
        print(printable(line))
