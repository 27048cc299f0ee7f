"""Whole live frames become angles: framed, tracked, and with the wafer map shared through `References`."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rheedd.config import Config
from rheedd.frames.prepare import Frame, prepare, size
from rheedd.frames.reframing import LiveFramer
from rheedd.measure.model import Model
from rheedd.measure.wafer_map import WaferMap
from rheedd.reference import Reference, References, framer_for
from rheedd.results import Angle, Turn
from rheedd.snapshots import Snapshots
from rheedd.track.surface import Baseline, surface_state
from rheedd.track.tracker import Tracker
from rheedd.view import Framing

if TYPE_CHECKING:
    from rheedd.paper.live import PaperTracker

MIN_TURN_DEG, MIN_TURN_S = 330.0, 5.0
KEEP_EVERY_S = 60.0  # a refreshed map is stored this often; a new one at once


class WholeTurn(NamedTuple):
    turn: Turn
    pictures: dict[str, bytes]


class LivePicture:
    """After an update, `whole_turn` is the turn that its frame has completed, or None."""

    def __init__(
        self,
        model: Model,
        config: Config,
        references: References | None = None,
        solver: Executor | None = None,
    ) -> None:
        self._solver = solver
        self._model, self._config, self._references = model, config, references or References()
        self._framer = framer_for(model, config.crop, config.orientation, paper=config.paper_rpm is not None)
        self._live_framer: LiveFramer | None = None
        self.framing: Framing | None = None
        self._kept: WaferMap | None = None
        self._kept_s = self._turn_s = -np.inf
        self.whole_turn: WholeTurn | None = None
        self._baseline: Baseline | None = None
        self._snapshots = Snapshots(config.directions)
        self._start(None)

    def start_afresh(self) -> None:
        """Forgets where the wafer is. The map stays: the pictures will say if it is still this wafer's."""
        self._start(self.tracker.wafer_map)

    def recall(self) -> None:
        """Takes in what a recording, or a grower, has added to the references."""
        if self._live_framer and (offered := self._references.recall(self._live_framer.frame_size)).wafer_map:
            self.tracker.offer(offered.wafer_map)
            self._kept = offered.wafer_map
            self._baseline = offered.baseline_for(self.framing) or self._baseline

    def update(self, frame_time: float, frame: Frame) -> Angle:
        if self._live_framer is None or self._live_framer.frame_size != size(frame):
            earlier = self._references.recall(size(frame))
            self._live_framer, self._kept = (
                LiveFramer(self._framer, size(frame), earlier.framing),
                earlier.wafer_map,
            )
            self._start(earlier.wafer_map)
        framing = self._live_framer.update(frame_time, frame, understood=self.tracker.understood)
        if framing != self.framing:
            self.framing, self._preparation = framing, self._model.info.preparation.framed(framing)
            self._baseline = self._references.recall(size(frame)).baseline_for(framing)
            self.start_afresh()
        picture, baseline = prepare(frame, self._preparation), self._baseline
        angle = (self._paper or self.tracker).update(frame_time, picture)
        if angle.azimuth_deg is not None and angle.rate_deg_s:
            self._snapshots.add(picture, angle.azimuth_deg, angle.period_deg)
        self.whole_turn = self._completed(frame_time, framing.crop_px(size(frame)))
        wafer_map, kept = self.tracker.wafer_map, self._kept
        due = kept is None or self._baseline is not baseline or abs(frame_time - self._kept_s) > KEEP_EVERY_S
        if (
            wafer_map
            and wafer_map is not kept
            and angle.map_deg is not None
            and (due or (kept and kept.identity != wafer_map.identity))
        ):
            self._references.keep(Reference(size(frame), framing, wafer_map, self._baseline))
            self._kept, self._kept_s = wafer_map, frame_time
        return angle

    def _completed(self, frame_time: float, crop_px: tuple[float, float]) -> WholeTurn | None:
        solved, self.tracker.turn = self.tracker.turn, None
        if solved is None:
            return None
        solution, features = solved.solution, solved.features
        new = [run.trajectory.between(self._turn_s).azimuths_deg for run in solution.runs]
        if frame_time - self._turn_s < MIN_TURN_S or not any(
            len(own) and np.ptp(own) > MIN_TURN_DEG for own in new
        ):
            return None
        self._turn_s = frame_time
        known = self._kept.mounting if self._kept else None
        surface, self._baseline = surface_state(solution, features, crop_px, self._baseline, known)
        mounting = solution.wafer_map.mounting if solution.wafer_map else None
        turn = Turn(**dict(surface), frame_time=frame_time, lattice=solution.lattice, mounting=mounting)
        return WholeTurn(turn, self._snapshots.take())

    def _start(self, wafer_map: WaferMap | None) -> None:
        self.tracker = Tracker(self._model, wafer_map, self._config.surface, self._solver)
        self._turn_s = -np.inf
        self._snapshots.take()
        self._paper: PaperTracker | None = None
        if self._config.paper_rpm is not None:
            from rheedd.paper import live

            self._paper = live.PaperTracker(self._model, self._config.paper_rpm, self.tracker)
