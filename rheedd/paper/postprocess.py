"""The paper's choice of frames and its postprocessor (equations 3 to 5), on plain arrays.

The speed is given, never measured. `turned_deg` is the paper's kΔα: the unsigned angle turned so far.
The result is a sign and an intercept, with no judgement of whether they are right.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from rheedd.angles import fold, wrap
from rheedd.frames.clip import FULL_SCALE, Clip, Pictures

MIN_MEAN = 0.02
MIN_DEVIATION = 0.01
WINDOW_DEG = 180.0
REJECTION_DEG = (10.0, 5.0)

# The paper leaves these open.
KERNEL_DEG = 1.0
MODE_STEP_DEG = 0.1
MIN_OBSERVATIONS = 10
MIN_LAST_WINDOW = 0.5  # of a whole one

Angles = NDArray[np.float64]


def well_exposed(picture: Pictures) -> bool:
    levels = picture / np.float32(FULL_SCALE)
    return bool(levels.mean() >= MIN_MEAN and levels.std() >= MIN_DEVIATION)


def one_turn(clip: Clip, azimuths_deg: Angles) -> NDArray[np.intp]:
    """The well-exposed pictures of the 360° after the zero frame; of the last 360° if that is cut short."""
    turned_deg = azimuths_deg * np.sign(azimuths_deg[-1] - azimuths_deg[0])
    start_deg = max(min(0.0, turned_deg[-1] - 360), turned_deg[0])
    inside = np.flatnonzero((turned_deg >= start_deg) & (turned_deg <= start_deg + 360))
    return np.array([number for number in inside if well_exposed(clip.pictures[number])], np.intp)


def residuals(predicted_deg: Angles, turned_deg: Angles, sign: int, period_deg: float) -> Angles:
    """Equations 3 and 5."""
    return (predicted_deg - sign * (turned_deg % period_deg)) % period_deg


def concentration(angles_deg: Angles, period_deg: float) -> float:
    """Equation 4: 1 if the angles are all equal, 0 if they are spread evenly."""
    return abs(_mean_vector(angles_deg, period_deg))


def circular_mean(angles_deg: Angles, period_deg: float) -> float:
    return _direction(_mean_vector(angles_deg, period_deg), period_deg)


def mode(angles_deg: Angles) -> float:
    """The peak of a Gaussian kernel density estimate. A histogram first keeps it quick for any number."""
    lowest = angles_deg.min()
    counts = np.bincount(np.rint((angles_deg - lowest) / MODE_STEP_DEG).astype(np.intp))
    sigma_bins = KERNEL_DEG / MODE_STEP_DEG
    density = cv2.GaussianBlur(counts[None].astype(float), (0, 1), sigma_bins, borderType=cv2.BORDER_CONSTANT)
    return float(lowest + density.argmax() * MODE_STEP_DEG)


def window_intercept(residuals_deg: Angles, period_deg: float) -> float | None:
    """The circular mean of the residuals near their mode, or None if too few are."""
    centred = wrap(residuals_deg - circular_mean(residuals_deg, period_deg), period_deg) + period_deg / 2
    kept = np.ones(len(centred), bool)
    for limit_deg in REJECTION_DEG:
        kept &= np.abs(centred - mode(centred[kept])) <= limit_deg
    return circular_mean(residuals_deg[kept], period_deg) if kept.sum() >= MIN_OBSERVATIONS else None


@dataclass(frozen=True)
class Windows:
    """The running mean of the intercepts. The azimuth is `intercept_deg + sign * turned_deg`."""

    period_deg: float
    sign: int = 0  # until the first window has chosen it
    count: int = 0
    total: complex = 0j

    @property
    def intercept_deg(self) -> float | None:
        return _direction(self.total, self.period_deg) if self.count else None

    def plus(self, predicted_deg: Angles, turned_deg: Angles) -> Self:
        """Adds one window."""
        if len(predicted_deg) < MIN_OBSERVATIONS:
            return self
        period = self.period_deg
        under = {sign: residuals(predicted_deg, turned_deg, sign, period) for sign in (1, -1)}
        sign = self.sign or max(under, key=lambda sign: concentration(under[sign], period))
        intercept_deg = window_intercept(under[sign], period)
        if intercept_deg is None:
            return replace(self, sign=sign)
        vector = _mean_vector(np.array([intercept_deg]), period)
        return replace(self, sign=sign, count=self.count + 1, total=self.total + vector)


def postprocess(predicted_deg: Angles, turned_deg: Angles, period_deg: float = 180.0) -> Windows:
    """Adds up all the windows of a recording. `turned_deg` rises from 0."""
    result = Windows(period_deg)
    numbers = turned_deg // WINDOW_DEG
    for number in np.unique(numbers):
        # A short last window is left out, since it would weigh as much as a whole one.
        if not result.count or turned_deg[-1] >= (number + MIN_LAST_WINDOW) * WINDOW_DEG:
            result = result.plus(predicted_deg[numbers == number], turned_deg[numbers == number])
    return result


def _mean_vector(angles_deg: Angles, period_deg: float) -> complex:
    return complex(np.exp(2j * np.pi * angles_deg / period_deg).mean())


def _direction(vector: complex, period_deg: float) -> float:
    return fold(float(np.angle(vector)) * period_deg / (2 * np.pi), period_deg)
