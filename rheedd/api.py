"""`rheedd.analyze`, for Python programs and notebooks."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from rheedd.analysis import NETWORK_THREADS, Analysed, Analyzer
from rheedd.angles import wrap
from rheedd.config import Config, load_config
from rheedd.directions import Directions, or_axes, told_apart
from rheedd.errors import ConfigError, InputError
from rheedd.frames.recording import as_played
from rheedd.measure.model import Model
from rheedd.messages import Video
from rheedd.report.azimuthal import azimuthal_map, map_frames, profiles
from rheedd.report.frame_lookup import look_up
from rheedd.report.summary import as_text
from rheedd.report.track_csv import HEADER

MAX_OFF_DEG = 5.0


class Result(Video):
    """The fields of the `video` event, and the pictures behind them."""

    _analysed: Analysed
    _directions: Directions

    def __repr__(self) -> str:
        return as_text(self, self._directions)

    __str__ = __repr__

    @cached_property
    def track(self) -> dict[str, NDArray[Any]]:
        """A row for each frame, with the columns of `--track`; NaN where a frame has no angle."""
        track = self._analysed.details.track
        return dict(zip(HEADER, (np.full(len(track), self.video), *vars(track).values()), strict=True))

    @cached_property
    def azimuthal_map(self) -> NDArray[np.float32]:
        """The streaks' brightness: a row for each half degree from 0 to 360, a column for each step outwards.

        Sectors that no frame shows are NaN. Raises InputError if the wafer was not seen to turn.
        """
        rows, azimuths_deg = map_frames(self, self._analysed.clip)
        if not len(rows):
            raise InputError(f"{self.video}: a map needs rotation: {self.reason or 'the wafer is at rest'}")
        return azimuthal_map(profiles(self._analysed.clip.pictures[rows]), azimuths_deg)

    def picture_at(self, azimuth: float | str) -> NDArray[Any]:
        """The whole frame nearest that azimuth or direction, as a player shows it.

        Raises InputError if no frame is within 5° of it.
        """
        if isinstance(azimuth, str) and azimuth not in self._directions:
            raise InputError(f"no direction is named {azimuth!r}; there are {', '.join(self._directions)}")
        if isinstance(azimuth, str) and azimuth not in told_apart(self._directions, self.period_deg):
            raise InputError(f"{self.video}: {azimuth} cannot be told from another direction: {self.reason}")
        azimuth_deg = self._directions[azimuth] if isinstance(azimuth, str) else azimuth
        track = self._analysed.details.track
        off_deg = np.abs(wrap(track.azimuths_deg - azimuth_deg, self.period_deg))
        off_deg = np.where(track.periods_deg >= self.period_deg, off_deg, np.inf)
        if not off_deg.min(initial=np.inf) <= MAX_OFF_DEG:
            raise InputError(f"{self.video}: no frame is known to lie within {MAX_OFF_DEG:g}° of {azimuth}")
        number = int(off_deg.argmin())
        (frame,) = look_up(self._analysed.path, [(number, float(track.times_s[number]))])
        if frame is None:
            raise InputError(f"{self.video}: frame {number} cannot be read again")
        return as_played(frame)


def analyze(
    video: str | os.PathLike[str], config: str | os.PathLike[str] | Mapping[str, Any] | None = None
) -> Result:
    """Analyses one recording, as `rheedd analyze` does. `config` is a configuration file, or its keys.

    Raises InputError for a recording that cannot be read, and ConfigError for a bad configuration.
    """
    try:
        settings = (
            Config.model_validate(config)
            if isinstance(config, Mapping)
            else load_config(Path(config) if config else None)
        )
    except ValidationError as error:
        raise ConfigError(str(error)) from error
    analyzer = Analyzer(Model(settings.model, threads=NETWORK_THREADS), settings, settings.paper_rpm)
    analysed = analyzer.analyze(Path(video))
    result = Result(**dict(analysed.analysis))
    result._analysed, result._directions = analysed, or_axes(settings.directions, analysed.period_deg)
    return result
