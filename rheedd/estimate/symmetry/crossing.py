"""The moment of one crossing, to a fraction of a frame.

Pictures are resampled at equal angles on both sides of a trial moment, and each is compared with the mirror
image of its partner. A coarse search finds the moment and the mirror; Newton's method then moves the moment,
the mirror's column and tilt, and the wobble together. Repeated frames stay in: with the skipped frames that
go with them they average to the right time, and leaving them out makes a crossing worse.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from rheedd.estimate.symmetry.mirror import ACROSS, HEIGHTS, Mirror, agreement, best_mirror, spectra
from rheedd.estimate.symmetry.texture import (
    COLUMNS,
    ROW_HEIGHT,
    ROWS,
    Doubles,
    Features,
    Floats,
    averaging,
    bells,
    evened,
    flat,
    lengths,
)
from rheedd.frames.clip import Times

STEP_DEG = 0.6  # between resampled pictures
STILL_DEG = 3.0  # the running mean that is subtracted: dust, text, the specular streak, the shadow edge
MAX_PICTURES = 160
MIN_PAIRS = 4
MIN_REACH_DEG = 3.0
MAX_STEPS = 3
SETTLED_STEPS = 0.15
MIN_SCORE = 0.2
MIN_CLARITY = 1.5  # partners must agree this much better than strangers do
MAX_FIT_SIGMA_DEG = 0.5
SCATTER_FACTOR = 1.5  # neighbouring pairs share their errors
FLOOR_SIGMA_DEG = 0.03
# A screen grabber shows a camera frame that is up to one frame old, and the age drifts too slowly to average.
FRAME_AGE_SIGMA = 0.25


@dataclass(frozen=True)
class Crossing:
    time_s: float
    score: float  # correlation of the pictures before with the mirrored pictures after; 1 is perfect
    sigma_deg: float  # one standard deviation


def refine_crossing(
    times_s: Times,
    features: Features,
    near_s: float,
    rate_deg_s: float,
    *,
    search_deg: float = 2.0,
    reach_deg: float = 12.0,
) -> Crossing | None:
    """The crossing within `search_deg` of `near_s`, from pictures up to `reach_deg` to each side of it.

    None unless there is a clear mirror. The rate only sets the scale: its sign, and an error of a third,
    do not matter. Where pictures are missing, or end sooner, the pairs that exist are used.
    """
    speed = abs(rate_deg_s)
    if speed == 0:
        return None
    first, last = np.searchsorted(times_s, near_s + np.array([-1, 1]) * (reach_deg + search_deg) / speed)
    if last - first < MIN_PAIRS + 1:
        return None
    kept = slice(first, last, -((first - last) // MAX_PICTURES))
    window = _Window((times_s[kept] - near_s) * speed, flat(features[kept]), reach_deg)
    fit = window.fit(*window.search(search_deg))
    if fit is None or abs(fit.centre_deg) > search_deg or not fit.clear:
        return None
    frame_deg = float(np.median(np.diff(times_s[first:last]))) * speed
    sigma_deg = np.linalg.norm([fit.sigma_deg, FLOOR_SIGMA_DEG, FRAME_AGE_SIGMA * frame_deg])
    return Crossing(float(near_s + fit.centre_deg / speed), fit.score, float(sigma_deg))


@dataclass(frozen=True)
class _Fit:
    centre_deg: float
    mirror: Mirror
    sigma_deg: float
    score: float
    strangers: float  # the typical correlation of pictures that are not partners

    @property
    def clear(self) -> bool:
        # A parked pattern that flickers or shakes agrees with its partners and with strangers alike.
        return (
            self.score > max(MIN_SCORE, MIN_CLARITY * self.strangers) and self.sigma_deg < MAX_FIT_SIGMA_DEG
        )


class _Window:
    """The pictures around a trial moment, at `angles_deg` from it."""

    def __init__(self, angles_deg: Doubles, pictures: Floats, reach_deg: float) -> None:
        self.angles_deg, self.pictures, self.reach_deg = angles_deg, pictures, reach_deg
        frame_deg = float(np.median(np.diff(angles_deg)))
        self.step_deg = max(STEP_DEG, frame_deg / 2)
        self.blur_deg = 0.6 * max(STEP_DEG, frame_deg)
        self.still_deg = max(STILL_DEG, 1.5 * frame_deg)

    def search(self, search_deg: float) -> tuple[float, Mirror]:
        """The best moment, to half a step, and its mirror."""
        half = int((self.reach_deg + search_deg) / self.step_deg)
        grid_deg = np.arange(-half, half + 1) * self.step_deg
        weights = bells(grid_deg, self.angles_deg, self.blur_deg)
        moving = evened(self._moving(grid_deg, weights, self._covered(grid_deg)))
        waves = spectra(moving)
        most = min(int(2 * search_deg / self.step_deg) + 1, half)
        products = []
        for shift in range(-most, most + 1):
            part = waves[max(shift, 0) : len(waves) + min(shift, 0)]
            middle = len(part) // 2
            products.append((part[:middle] * part[: -middle - 1 : -1]).sum(axis=0))
            products[-1] += part[middle] ** 2 * np.float32(len(part) % 2 / 2)
        scores = agreement(np.array(products))
        best = int(scores.max(axis=(1, 2)).argmax())
        return (best - most) * self.step_deg / 2, best_mirror(scores[best], moving)

    def fit(self, centre_deg: float, mirror: Mirror) -> _Fit | None:
        for _ in range(MAX_STEPS):
            fit = self._improve(centre_deg, mirror)
            if fit is None or abs(fit.centre_deg - centre_deg) < SETTLED_STEPS * self.step_deg:
                break
            centre_deg, mirror = fit.centre_deg, fit.mirror
        return fit

    def _covered(self, grid_deg: Doubles) -> Floats:
        """1 where a picture is near enough to stand for that angle, else 0."""
        nearest = np.abs(grid_deg[:, None] - self.angles_deg).min(axis=1)
        inside = (grid_deg >= self.angles_deg[0]) & (grid_deg <= self.angles_deg[-1])
        return np.asarray(inside & (nearest < 1.8 * self.blur_deg), np.float32)

    def _moving(self, grid_deg: Doubles, weights: Floats, covered: Floats) -> Floats:
        """The pictures at `grid_deg`, less what stands still."""
        resample = averaging(weights)
        still = averaging(bells(grid_deg, grid_deg, self.still_deg) * covered) @ resample
        return ((resample - still) * covered[:, None]) @ self.pictures

    def _improve(self, centre_deg: float, mirror: Mirror) -> _Fit | None:
        """One step of Newton's method."""
        reach_deg = min(self.reach_deg, centre_deg - self.angles_deg[0], self.angles_deg[-1] - centre_deg)
        half = int(reach_deg / self.step_deg + 0.5)
        offsets_deg = (np.arange(-half, half) + 0.5) * self.step_deg
        covered = self._covered(centre_deg + offsets_deg)
        covered = covered * covered[::-1]  # a lopsided running mean would break the symmetry
        pairs = covered.sum() / 2
        if pairs < MIN_PAIRS or pairs * self.step_deg < MIN_REACH_DEG:
            return None
        weights = bells(centre_deg + offsets_deg, self.angles_deg, self.blur_deg)
        moving = evened(self._moving(offsets_deg, weights, covered)).reshape(-1, ROWS, COLUMNS)
        deltas_deg = offsets_deg[half:]
        before, seen = mirror.reflect(moving[half - 1 :: -1], 2 * deltas_deg)
        if seen.sum() < COLUMNS / 5:
            return None
        after, before = moving[half:, :, seen], before[:, :, seen]
        likeness = _correlations(after, before)
        paired = covered[half:] > 0
        trust = np.diag(likeness).clip(0) * _unbroken(covered[half:])
        found = self._newton(after, before, deltas_deg, ACROSS[seen] - np.float32(mirror.column), trust)
        if found is None:
            return None
        (turn_deg, shift, lean, sink), sigma_deg = found
        apart = (np.abs(deltas_deg[:, None] - deltas_deg) > 2.5 * self.blur_deg) & np.outer(paired, paired)
        return _Fit(
            centre_deg + float(np.clip(turn_deg, -self.step_deg, self.step_deg)),
            Mirror(mirror.column + float(np.clip(shift, -1, 1)), mirror.tilt + lean, mirror.sink + sink),
            sigma_deg,
            score=float(np.diag(likeness)[paired].mean()),
            strangers=float(np.abs(likeness[apart]).mean()) if apart.any() else 1.0,
        )

    def _newton(
        self, after: Floats, before: Floats, deltas_deg: Doubles, right: Floats, trust: Floats
    ) -> tuple[list[float], float] | None:
        """The change of (moment, column, tilt, sink) that makes partners agree, and the moment's sigma."""
        # The partners' sum changes as the pattern does; their difference is noise, and so is its slope.
        # Taking one's slopes from the other's leaves the true curvature, which noise would otherwise inflate.
        difference = after - before
        slopes = self._slopes(after + before, deltas_deg, right, parity=1)
        noise = self._slopes(difference, deltas_deg, right, parity=-1)
        pulls = (slopes @ difference.reshape(len(after), -1, 1))[..., 0] * trust[:, None]
        each = slopes @ slopes.transpose(0, 2, 1) - 0.8 * noise @ noise.transpose(0, 2, 1)
        curvature = np.tensordot(trust, each, 1).astype(np.float64)
        if np.linalg.eigvalsh(curvature)[0] <= 0:
            return None
        votes = -np.linalg.solve(curvature, pulls.T)
        scatter = votes[0] - votes[0].sum() * trust / trust.sum()
        return votes.sum(axis=1).tolist(), SCATTER_FACTOR * float(np.linalg.norm(scatter))

    def _slopes(self, stack: Floats, deltas_deg: Doubles, right: Floats, parity: int) -> Floats:
        """(pairs, 4, pixels): how pictures change with the moment, column, tilt and sink."""
        slopes = np.zeros((len(stack), 4, *stack.shape[1:]), np.float32)
        turn, shift, lean, sink = slopes.transpose(1, 0, 2, 3)
        turn[:] = np.gradient(stack, np.float32(self.step_deg), axis=0)
        shift[:, :, 1:-1] = (stack[:, :, 2:] - stack[:, :, :-2]) / 2
        sink[:, 1:-1] = (stack[:, 2:] - stack[:, :-2]) / (2 * ROW_HEIGHT)
        lean[:] = shift * HEIGHTS[:, None] - sink * right
        sink *= deltas_deg.astype(np.float32)[:, None, None]
        return slopes.reshape(len(stack), 4, -1)


def _correlations(first: Floats, second: Floats) -> Floats:
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    return np.asarray(first @ second.T / (np.outer(lengths(first), lengths(second)) + 1e-9))


def _unbroken(covered: Floats) -> Floats:
    """0 beside a gap, where the change from one picture to the next is not rotation."""
    return np.asarray(cv2.erode(covered, np.ones(3, np.uint8)), np.float32).ravel()
