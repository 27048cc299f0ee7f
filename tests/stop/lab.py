"""The rig with the real estimator in it: simulated pictures go through the tracker, on a simulated clock."""

from functools import cache

import numpy as np

from rheedd.frames.clip import Clip
from rheedd.frames.prepare import prepare
from rheedd.frames.sidecar import Sidecar
from rheedd.measure.model import Model
from rheedd.sim.camera import Camera
from rheedd.sim.video import EXPOSURE_SHARE
from rheedd.stop.offset_measurement import RecordingFile
from rheedd.track.recording import analyze_clip
from rheedd.track.tracker import Tracker
from rheedd.view import WHOLE_FRAME, Crop, Preparation
from tests.stop.rig import FRAME_S, LEAD, Rig

UNCROPPED = Preparation(crop=WHOLE_FRAME)
model = cache(Model)


class Lab(Rig):
    """`screen` is "dark" for a closed shutter, "frozen", or None. `ripple_deg` lies behind the encoder."""

    def __init__(self, scene, stop=LEAD, stage=None, *, wafer_map=None, **options):
        self.tracker = Tracker(model(), wafer_map)
        self.screen, self.ripple_deg, self.shown, self.last_angle = None, 0.0, None, None
        self.mount(scene)
        super().__init__(stop, stage, **options)

    def mount(self, scene):
        self.camera = Camera(scene, 192, 108, scene.wafer.seed, Crop())

    def restart(self, started_time=None):
        """The map is stored, and nothing else of the picture."""
        self.tracker = Tracker(model(), self.tracker.wafer_map)
        super().restart(started_time)

    def azimuth(self, time):
        steady_deg = super().azimuth(time)
        return steady_deg + self.ripple_deg * np.sin(np.radians(steady_deg) + 1)

    def shoot(self, time):
        if self.screen != "frozen" or self.shown is None:
            azimuth_deg = self.azimuth(time)
            sweep_deg = self.azimuth(time + EXPOSURE_SHARE * FRAME_S) - azimuth_deg
            frame = self.camera.expose(azimuth_deg, sweep_deg)
            self.shown = prepare(frame * (self.screen != "dark"), UNCROPPED)
        return self.shown

    def angle(self):
        stamp = self.now - 0.01
        self.last_angle = self.tracker.update(stamp, self.shoot(stamp - self.delay_s))
        return self.last_angle

    def film(self, seconds):
        """The next seconds, as a clip. Meanwhile the daemon sees nothing."""
        times_s = np.arange(max(round(seconds / FRAME_S), 1)) * FRAME_S
        pictures = np.array([self.shoot(self.now + time_s) for time_s in times_s])
        self.now += seconds
        return Clip(pictures, times_s, times_s)

    def land(self, clip, file=None, **sidecar):
        """The clip is analysed as a file that was written just now."""
        analysis, details = analyze_clip(clip, model(), f"{self.now}.mp4", None, self.tracker.wafer_map)
        self.tracker = Tracker(model(), details.wafer_map)
        given = {"modified_time": self.now} | (file or {})
        video = self.control.on_video(self.now, analysis, RecordingFile(sidecar=Sidecar(**sidecar), **given))
        self.collect()
        return video
