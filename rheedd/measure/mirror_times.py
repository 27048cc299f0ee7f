"""The moments about which a video is mirror-symmetric, for a recording in which no lattice is found.

The picture δ before a mirror plane passes the beam is the mirror image of the picture δ after it. Finding
such moments needs no model of the crystal, but it tells neither the speed nor which axis is which.
"""

import cv2
import numpy as np

from rheedd.measure.columns import Doubles, Floats
from rheedd.measure.features import BAND_ROWS, BANDS, COLUMNS, ROWS, Features, unit_rows
from rheedd.measure.lattice.spots import Sweep, vertex
from rheedd.measure.shadows import MAX_SHADOW_S

MIN_FRAMES = 26  # in which the pattern changes
WAVES = np.arange(3, 36)  # the spatial frequencies that are compared, in cycles across the picture
TILTS_RAD = np.radians(np.arange(-12, 12.1, 0.5))  # of the mirror line, from camera roll and offcut
# A step of a sweep is 1° to 2°. A minor zone axis such as ⟨310⟩ also mirrors, but only for a few degrees.
REACH_STEPS = 16
DRIFT_STEPS = 3.0  # what changes more slowly than this, as the specular streak does with wobble, is ignored
MIN_CORRELATION = 0.35
MIN_SPECTRAL_CHANGE = 0.1


def mirror_times_s(features: Features) -> list[float]:
    """The strongest comes first. There are none unless the wafer turns."""
    pauses = np.flatnonzero(np.diff(features.times_s) > MAX_SHADOW_S) + 1
    parts = [features[rows] for rows in np.split(np.arange(len(features)), pauses) if len(rows) >= MIN_FRAMES]
    peaks = [peak for part in parts if part.moving().sum() >= MIN_FRAMES for peak in _peaks(part)]
    return [time_s for _, time_s in sorted(peaks, reverse=True)]


def _peaks(features: Features) -> list[tuple[float, float]]:
    """The score and the time of each local maximum of the symmetry."""
    sweep = Sweep.of(features)
    if _spectral_change(sweep) < MIN_SPECTRAL_CHANGE:
        return []
    scores, unmirrored, tilts_rad = _symmetry(sweep.moving, TILTS_RAD, REACH_STEPS)
    # Near the ends there are few pairs of pictures, so a match proves less.
    from_ends = np.minimum(np.arange(len(scores)), np.arange(len(scores))[::-1])
    scores *= np.sqrt(np.minimum(from_ends / (2 * REACH_STEPS), 1))
    highest = cv2.dilate(scores[None], np.ones((1, 2 * REACH_STEPS + 1), np.uint8))[0]
    # A symmetric pattern that only flickers matches itself just as well without a mirror.
    peaks = (scores == highest) & (scores > np.maximum(MIN_CORRELATION, 2 * np.abs(unmirrored)))
    times_s, half_step_s = np.linspace(sweep.times_s[0], sweep.times_s[-1], len(scores), retstep=True)
    return [
        (float(scores[at]), _refined_s(features, times_s[at], half_step_s, tilts_rad[at]))
        for at in np.flatnonzero(peaks)
    ]


def _spectral_change(sweep: Sweep) -> float:
    """The share of the pictures' variance that also shows in their Fourier amplitudes.

    A camera that shakes or a pointer that moves can look mirror-symmetric too. But a shift leaves the
    amplitudes as they are, and rotation changes them.
    """
    pictures = sweep.moving[:: 1 + len(sweep.moving) // 200] + sweep.still
    spectra = np.fft.rfft2(unit_rows(pictures.reshape(len(pictures), -1)).reshape(pictures.shape))
    return float(np.abs(spectra).var(axis=0).sum() / (spectra.var(axis=0).sum() + 1e-9))


def _refined_s(features: Features, near_s: float, step_s: float, tilt_rad: float) -> float:
    """The vertex of a parabola through the scores of the frames around a peak, at steps of `step_s`.

    A tilted mirror line also lifts one side of the pattern, just as a later moment does. So the pictures are
    first sheared until their rows are at right angles to that line.
    """
    times_s = near_s + step_s * np.arange(-2 * REACH_STEPS, 2 * REACH_STEPS + 1)
    times_s = times_s[(times_s >= features.times_s[0]) & (times_s <= features.times_s[-1])]
    frames = features.between(times_s[0] - 3 * step_s, times_s[-1] + 3 * step_s)
    width_s = max(step_s, float(np.median(np.diff(features.times_s)))) * 0.7
    weights = np.exp(-0.5 * np.minimum(((times_s[:, None] - frames.times_s) / width_s) ** 2, 20))
    pictures = np.tensordot(weights / weights.sum(axis=1, keepdims=True), frames.streaks, 1)
    slope = tilt_rad * BANDS / ROWS
    shear = np.array([[1, 0, 0], [slope, 1, -slope * COLUMNS / 2]])
    level = np.array([cv2.warpAffine(picture, shear, (COLUMNS, BANDS)) for picture in pictures], np.float32)
    scores = _symmetry(level, np.array([tilt_rad]), 2 * REACH_STEPS)[0]
    nearby = np.abs(np.linspace(times_s[0], times_s[-1], len(scores)) - near_s) < 2 * step_s
    top = 1 + int(np.where(nearby, scores, -1)[1:-1].argmax())
    return float(times_s[0] + step_s * (top + vertex(*scores[top - 1 : top + 2]).clip(-1, 1)) / 2)


def _symmetry(pictures: Floats, tilts_rad: Doubles, reach: int) -> tuple[Doubles, Doubles, Doubles]:
    """At each half step, how well `reach` pictures before it match the mirror images of those after it.

    Returns their mean correlation under the best mirror line, the same with no mirror, and that line's tilt.
    Comparing a row with its mirror image about every column at once is a convolution, so it is done by FFT.
    """
    rows = pictures.reshape(len(pictures), -1)
    changing = (rows - cv2.GaussianBlur(rows, (1, 0), 1, sigmaY=DRIFT_STEPS)).reshape(pictures.shape)
    changing /= changing.std(axis=(0, 1)) + changing.std() + 1e-9  # so that no one streak decides
    spectra = np.fft.rfft(changing[:, 1:] + changing[:, :-1])[..., WAVES]
    spectra /= np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + 1e-9
    products = np.zeros((2 * len(spectra) - 1, *spectra.shape[1:]), np.complex64)
    pairs, unmirrored = np.zeros((2, len(products)))
    for lag in range(1, min(2 * reach + 1, len(spectra))):
        before, after, between = spectra[:-lag], spectra[lag:], slice(lag, -lag, 2)
        products[between] += before * after
        unmirrored[between] += np.einsum("nij,nij->n", before, after.conj()).real
        pairs[between] += 1

    # A tilt shifts each band sideways, which turns the phases of its spectrum.
    shifts = np.exp(4j * np.pi * np.einsum("w,b,t->wbt", WAVES, BAND_ROWS[1:], tilts_rad) / COLUMNS)
    upright = products.transpose(2, 0, 1) @ shifts.astype(np.complex64)  # (waves, half steps, tilts)
    inverse = np.exp(-2j * np.pi * np.outer(np.arange(0, COLUMNS, 0.25), WAVES) / COLUMNS)
    inverse = inverse.astype(np.complex64).view(np.float32).T  # gives only the real part, in half the time
    sums = np.array([(own.copy().view(np.float32) @ inverse).max(axis=1) for own in upright.T])
    return sums.max(axis=0) / pairs.clip(1), unmirrored / pairs.clip(1), tilts_rad[sums.argmax(axis=0)]
