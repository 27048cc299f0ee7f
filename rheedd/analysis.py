"""One recording in, one Analysis out: the work of both `rheedd analyze` and the daemon's worker."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rheedd.config import Config
from rheedd.directions import Directions
from rheedd.frames.clip import Clip
from rheedd.frames.recording import read_clip, shown_size
from rheedd.frames.reframing import sample_frames, zoomed
from rheedd.measure.model import Model
from rheedd.reference import Reference, References, framer_for
from rheedd.results import Analysis
from rheedd.snapshots import Snapshots
from rheedd.text import encodable
from rheedd.track.recording import Details, analyze_clip
from rheedd.track.surface import surface_state
from rheedd.track.verdict import LockRules
from rheedd.view import Framing, Preparation

NETWORK_THREADS = min(os.cpu_count() or 1, 4)  # for recordings; a live frame gets one

OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class Analysed:
    """A recording's Analysis, and what it rests on. A report draws it."""

    analysis: Analysis
    path: Path
    preparation: Preparation
    clip: Clip
    details: Details
    period_deg: float  # that of a lock, which an ambiguous Analysis does not have
    reference: Reference  # for the same camera's next recording

    def snapshots(self, directions: Directions) -> dict[str, bytes]:
        snapshots = Snapshots(directions)
        snapshots.add_recording(self.clip, self.details.track, self.analysis.period_deg)
        return snapshots.take()


class Analyzer:
    """With `paper_rpm`, the paper's postprocessor replaces ours."""

    def __init__(
        self, model: Model, config: Config, paper_rpm: float | None = None, fps: float | None = None
    ) -> None:
        self.model, self.config, self.rules = model, config, LockRules(model.info, config.surface)
        self.paper_rpm, self.fps = paper_rpm, fps or config.fps
        self.framer = framer_for(model, config.crop, config.orientation, paper=paper_rpm is not None)

    def analyze(
        self,
        path: Path,
        references: References | None = None,
        progress: OnProgress | None = None,
        until_s: float = math.inf,
    ) -> Analysed:
        """Raises InputError for an unreadable file. It is for the caller to keep the result's `reference`."""
        frames = sample_frames(path, self.fps)
        earlier = (references or References()).recall(shown_size(frames[0]) if frames else (0, 0))
        tried = []
        for framing in self.framer.candidates(frames, earlier.framing):
            tried.append(self.framed(path, framing, earlier, progress, until_s))
            if tried[-1].analysis.azimuth_deg is not None:
                return tried[-1]
        if framing.automatic and tried[-1].analysis.cause == "unknown_lattice":
            closer = self.framed(path, zoomed(framing), earlier, progress, until_s)
            return closer if closer.analysis.azimuth_deg is not None else tried[-1]
        return tried[-1]

    def framed(
        self,
        path: Path,
        framing: Framing,
        earlier: Reference,
        progress: OnProgress | None = None,
        until_s: float = math.inf,
    ) -> Analysed:
        config, name = self.config, encodable(str(path))
        preparation = self.model.info.preparation.framed(framing)
        clip = read_clip(path, preparation, fps=self.fps, progress=progress, until_s=until_s)
        if self.paper_rpm is None:
            analysis, details = analyze_clip(clip, self.model, name, config.surface, earlier.wafer_map)
        else:
            from rheedd.paper.recording import analyze_clip_paper  # the default method need not wait for it

            analysis, details = analyze_clip_paper(
                clip, self.model, name, self.paper_rpm, config.surface, earlier.wafer_map
            )
        warnings = [*clip.warnings, *analysis.warnings]
        update = {"warnings": warnings, "frame_rate_assumed": clip.frame_rate_assumed, "framing": framing}
        reference = earlier
        if analysis.azimuth_deg is not None:
            baseline = earlier.baseline_for(framing)
            if details.solution and details.features:
                crop_px = framing.crop_px(earlier.frame_size)
                known = earlier.wafer_map.mounting if earlier.wafer_map else None
                surface, baseline = surface_state(
                    details.solution, details.features, crop_px, baseline, known
                )
                update |= dict(surface)
            reference = Reference(earlier.frame_size, framing, details.wafer_map, baseline)
        period_deg = self.rules.period_deg(analysis.lattice)
        return Analysed(
            analysis.model_copy(update=update), path, preparation, clip, details, period_deg, reference
        )
