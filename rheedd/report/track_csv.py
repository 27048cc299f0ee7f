"""Writes the CSV file of `rheedd analyze --track`, with a row for each frame."""

import csv
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rheedd.files import replacing
from rheedd.text import as_cell
from rheedd.track.recording import Track

HEADER = ("video", "time_s", "azimuth_deg", "uncertainty_deg", "period_deg")


@contextmanager
def track_file(path: Path) -> Iterator[Callable[[str, Track], None]]:
    """Gives a function that adds a video's rows. An earlier file is replaced only once all are written."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(HEADER)

        def add_rows(video: str, track: Track) -> None:
            azimuths_deg = track.azimuths_deg.round(3) % track.periods_deg
            columns = (track.times_s, azimuths_deg, track.uncertainties_deg, track.periods_deg)
            for time_s, azimuth_deg, bound_deg, period_deg in zip(*columns, strict=True):
                angle = (f"{azimuth_deg:.3f}", f"{bound_deg:.3f}", f"{period_deg:g}")
                writer.writerow(
                    (as_cell(video), f"{time_s:.4f}", *(("", "", "") if math.isnan(bound_deg) else angle))
                )

        yield add_rows
