"""Tells the axes of one period apart by their streaks, and matches them between videos.

A streak map shows the streaks' brightness by azimuth and by distance from the specular streak. Offcut and
multiple scattering make a streak brighter or dimmer, but they never add one. So two axes are told apart only
by extra streaks, which one axis has and the other lacks: on a 2×1 surface, those of half order.
"""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from rheedd.frames.clip import Clip
from rheedd.measure.columns import Doubles
from rheedd.report.azimuthal import profiles, spokes

BIN_DEG = 2.5
RADII = 44  # pixels from the specular streak
MAX_PICTURES = 1200
GLOW_SIGMA_PX = 3.0
FLOOR_SHARE = 0.3  # of the mean brightness; it keeps the noise between the streaks from being magnified
EXTRA_RATIO = 2.5  # an extra streak is this many times brighter than anything near it on the other axis
# Extra streaks as a share of a map's energy. Simulated surfaces that have none give about 0.0001 at most,
# unless a shadow hides one axis.
MIN_CONTRAST = 0.0004
MIN_CORRELATION = 0.2


def streak_map(clip: Clip, azimuths_deg: Doubles, period_deg: float) -> Doubles:
    """A row for each BIN_DEG of one period, and a column for each radius. An unseen row is zero."""
    kept = slice(None, None, 1 + len(azimuths_deg) // MAX_PICTURES)
    pictures = clip.pictures[kept]
    angles_deg, lines = spokes(profiles(pictures), azimuths_deg[kept])
    apart_deg = (np.arange(0, period_deg, BIN_DEG)[:, None] - angles_deg + period_deg / 2) % period_deg
    weights = np.exp(-0.5 * ((apart_deg - period_deg / 2) / (0.8 * BIN_DEG)) ** 2)
    seen = weights.max(axis=1) > 0.1
    # A frame in a holder's shadow shows little but burnt-in text, so it counts for little.
    brightness = pictures.mean(axis=(1, 2))
    weights = weights[seen] * np.tile(np.minimum(brightness, np.median(brightness)), 2) ** 3
    levels = weights @ lines[:, :RADII] / weights.sum(axis=1, keepdims=True)
    usual = np.median(levels, axis=0)
    levels = (levels - usual) / (usual + FLOOR_SHARE * levels.mean() + 1e-9)
    result = np.zeros((len(seen), RADII))
    result[seen, : levels.shape[1]] = levels - ndimage.gaussian_filter1d(levels, GLOW_SIGMA_PX)
    return ndimage.gaussian_filter1d(result, 0.5)


def counted_from(streaks: Doubles, axis: int, axis_count: int) -> Doubles:
    """The same streak map, with its azimuth counted from that axis."""
    return np.roll(streaks, -axis * len(streaks) // axis_count, axis=0)


def mean_map(maps: Iterable[tuple[Doubles, int]], axis_count: int) -> Doubles:
    """The mean of several streak maps, each counted from the axis that is given with it."""
    return np.asarray(np.mean([counted_from(streaks, axis, axis_count) for streaks, axis in maps], axis=0))


def matching_axis(streaks: Doubles, template: Doubles, axis_count: int) -> int | None:
    """The axis that differs from each of the others as the template's zero does, or None if none does."""
    floor = MIN_CONTRAST * np.linalg.norm(streaks) * np.linalg.norm(template)
    expected = [_extra(template, other, axis_count) for other in range(1, axis_count)]
    for axis in range(axis_count):
        own = counted_from(streaks, axis, axis_count)
        found = (_extra(own, other, axis_count) for other in range(1, axis_count))
        if all(
            np.vdot(one, two) > max(floor, MIN_CORRELATION * np.linalg.norm(one) * np.linalg.norm(two))
            for one, two in zip(found, expected, strict=True)
        ):
            return axis
    return None


def halves_alike(streaks: Doubles, axis_count: int) -> bool:
    """Whether azimuths half a period apart look the same, as on c(2×2) with a period of 180°."""
    planes = (counted_from(streaks, axis, axis_count) for axis in range(axis_count // 2))
    return max(map(_mirror_contrast, planes)) < MIN_CONTRAST


def is_false_mirror(streaks: Doubles) -> bool:
    """Whether zero mirrors the lattice but not the reconstruction, as ⟨100⟩ does on a 2×1 surface."""
    return _mirror_contrast(streaks) < -MIN_CONTRAST


def _mirror_contrast(streaks: Doubles) -> float:
    """The extra streaks between the two halves of the period, times their own mirror image about zero.

    Noise does not mirror, so it adds nothing. The result is negative if the mirror swaps the two halves.
    """
    extra = _extra(streaks, 1, 2)
    return float(np.vdot(extra, np.roll(extra[::-1], 1, axis=0)) / (np.vdot(streaks, streaks) + 1e-12))


def _extra(streaks: Doubles, axis: int, axis_count: int) -> Doubles:
    """Positive at streaks that vanish when the map is counted from that axis, and negative at new ones."""

    def surplus(own: Doubles, other: Doubles) -> Doubles:
        nearby = ndimage.maximum_filter(other, 3, mode=("wrap", "nearest")).clip(0)
        return np.asarray((own - EXTRA_RATIO * nearby).clip(0) * other.any(axis=1, keepdims=True))

    turned = counted_from(streaks, axis, axis_count)
    return surplus(streaks, turned) - surplus(turned, streaks)
