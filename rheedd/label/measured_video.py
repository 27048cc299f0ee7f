"""Measures each video by itself, and groups the videos whose axes can be matched with one another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from rheedd.angles import DEG_S_PER_RPM
from rheedd.defaults import DEFAULT_FPS
from rheedd.frames.clip import Clip, Times
from rheedd.label.axis_matching import halves_alike, matching_axis, mean_map, streak_map
from rheedd.label.clip_cache import cached_clip
from rheedd.label.label_file import Label
from rheedd.label.rotation import SteadyRotation, check_speed, fit_rotation
from rheedd.measure.columns import Doubles
from rheedd.measure.model import Model
from rheedd.view import Preparation

MATCHING_ROUNDS = 3  # each video that joins a group makes its mean map less noisy, so others may then match

_bundled_model = cache(Model)


@dataclass(frozen=True)
class LabelSettings:
    preparation: Preparation = field(default_factory=Preparation)
    period_deg: float = 180.0
    fps: float = DEFAULT_FPS
    use_network: bool = True  # the bundled one

    def clip(self, video: Path) -> Clip:
        return cached_clip(video, self.preparation, self.fps)


@dataclass(frozen=True, eq=False)
class MeasuredVideo:
    video: Path
    frame_times_s: Times
    rotation: SteadyRotation
    streaks: Doubles  # its streak map, counted from axis 0

    def label(self, wafer: str, zero_s: float) -> Label:
        zero_frame = float(np.interp(zero_s, self.frame_times_s, np.arange(len(self.frame_times_s))))
        rpm = self.rotation.rate_deg_s / DEG_S_PER_RPM
        return Label(self.video, wafer, zero_frame, rpm, self.rotation.period_deg)

    def middle_pass_s(self, axis: int) -> float | None:
        """When that axis passes nearest the video's middle, where an error in the speed costs least."""
        end_s = float(self.frame_times_s[-1])
        time_s = self.rotation.time_of(axis, end_s / 2)
        return time_s if 0 <= time_s <= end_s else None


@dataclass(frozen=True)
class AxisGroup:
    """Videos whose axes have been matched. For each, `axes` gives its own number for one shared axis."""

    axes: dict[MeasuredVideo, int]

    @property
    def axis_count(self) -> int:
        return next(iter(self.axes)).rotation.axis_count

    @cached_property
    def streaks(self) -> Doubles:
        """The mean streak map, counted from the shared axis."""
        return mean_map(((each.streaks, axis) for each, axis in self.axes.items()), self.axis_count)

    @cached_property
    def halves_alike(self) -> bool:
        known = any(each.rotation.zero_is_known for each in self.axes)
        return not known and halves_alike(self.streaks, self.axis_count)

    def steps_to(self, video: MeasuredVideo, axis: int) -> int:
        """The steps from the shared axis to that axis of a video. Axes that look alike count as one."""
        return (axis - self.axes[video]) % (self.axis_count // 2 if self.halves_alike else self.axis_count)


def measure_video(video: Path, settings: LabelSettings, rough_rpm: float | None = None) -> MeasuredVideo:
    """Raises CannotLabel, or InputError for a file that cannot be read."""
    clip = settings.clip(video)
    rotation = fit_rotation(clip, _bundled_model(), settings.period_deg, use_network=settings.use_network)
    if rough_rpm:
        check_speed(rotation, clip, rough_rpm)
    azimuths_deg = (clip.times_s - rotation.axis_time_s) * rotation.rate_deg_s
    return MeasuredVideo(
        video, clip.frame_times_s, rotation, streak_map(clip, azimuths_deg, settings.period_deg)
    )


def group_by_axes(videos: Sequence[MeasuredVideo]) -> list[AxisGroup]:
    """Puts every video in one group, and the largest group first. A group has one lattice."""
    groups, left = [], list(videos)
    while left:
        candidates = [each for each in left if each.rotation.lattice == left[0].rotation.lattice]
        founders = [each for each in candidates if each.rotation.zero_is_known] or candidates[:1]
        axes = dict.fromkeys(founders, 0)
        for _ in range(MATCHING_ROUNDS):
            group = AxisGroup(dict(axes))
            for each in [each for each in candidates if each not in axes]:
                if (axis := matching_axis(each.streaks, group.streaks, group.axis_count)) is not None:
                    axes[each] = axis
        groups.append(AxisGroup({each: axes[each] for each in left if each in axes}))
        left = [each for each in left if each not in axes]
    return sorted(groups, key=lambda group: -len(group.axes))
