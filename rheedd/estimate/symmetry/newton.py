"""One step of Newton's method towards the moment and the mirror at which partners agree best."""

from dataclasses import dataclass

import numpy as np

from rheedd.estimate.symmetry.mirror import HEIGHTS
from rheedd.estimate.symmetry.texture import ROW_HEIGHT, Doubles, Floats, lengths

NOISE_SHARE = 0.8  # of the noise's curvature that is taken out; all of it would overshoot
NOISE_STRIDE = 3  # a third of the rows measure the noise well enough
MIN_CURVATURE = 0.25


@dataclass(frozen=True)
class Step:
    turn_deg: float
    shift: float  # of the mirror's column, tilt and sink
    lean: float
    sink: float
    scatter_deg: float  # the moment's standard error, if the pairs were independent
    width_deg: float  # of the peak: how far the moment can move while the mirror makes up for it


def newton_step(
    after: Floats, before: Floats, deltas_deg: Doubles, right: Floats, trust: Floats
) -> Step | None:
    """`before` is already mirrored. Pairs lie `deltas_deg` from the moment, columns `right` of the mirror."""
    # The partners' sum changes as the pattern does, and their difference is noise. Taking the slopes of one
    # from those of the other leaves the true curvature, which noise would otherwise inflate.
    pattern, noise = after + before, after - before
    slopes = _slopes(pattern, deltas_deg, right, 1)
    noise_slopes = _slopes(noise, deltas_deg, right, NOISE_STRIDE)
    pattern, noise = pattern[:, 1:-1], noise[:, 1:-1]
    inflated = _curvature(slopes, trust)
    if np.linalg.eigvalsh(inflated)[0] <= 1e-9:
        return None
    curvature = inflated - NOISE_STRIDE * NOISE_SHARE * _curvature(noise_slopes, trust)
    while np.linalg.eigvalsh(curvature - MIN_CURVATURE * inflated)[0] <= 0:
        curvature = (curvature + inflated) / 2
    inverse = np.linalg.inv(curvature)
    votes = -((slopes @ noise.reshape(len(noise), -1, 1))[..., 0] * trust[:, None]) @ inverse
    turn_deg, shift, lean, sink = votes.sum(axis=0).tolist()
    energy = trust @ lengths(pattern.reshape(len(pattern), -1)) ** 2
    scatter_deg = np.linalg.norm(votes[:, 0] - turn_deg * trust / trust.sum())
    return Step(turn_deg, shift, lean, sink, float(scatter_deg), float(np.sqrt(inverse[0, 0] * energy)))


def _curvature(slopes: Floats, trust: Floats) -> Doubles:
    return np.tensordot(trust, slopes @ slopes.transpose(0, 2, 1), 1).astype(np.float64)


def _slopes(stack: Floats, deltas_deg: Doubles, right: Floats, stride: int) -> Floats:
    """(pairs, 4, pixels): how every `stride`-th row changes with the moment, the column, tilt and sink."""
    rows = stack[:, 1:-1:stride]
    slopes = np.empty((4, *rows.shape), np.float32)
    turn, shift, lean, sink = slopes
    np.subtract(rows[2:], rows[:-2], out=turn[1:-1])
    turn[0], turn[-1] = 2 * (rows[1] - rows[0]), 2 * (rows[-1] - rows[-2])
    turn *= 0.5 / float(deltas_deg[1] - deltas_deg[0])
    np.subtract(rows[:, :, 2:], rows[:, :, :-2], out=shift[:, :, 1:-1])
    shift[:, :, [0, -1]] = 0
    shift *= 0.5
    np.subtract(stack[:, 2::stride], stack[:, :-2:stride], out=sink)
    sink *= 0.5 / ROW_HEIGHT
    np.multiply(shift, HEIGHTS[1:-1:stride, None], out=lean)
    lean -= sink * right
    sink *= deltas_deg.astype(np.float32)[:, None, None]
    return slopes.reshape(4, len(stack), -1).transpose(1, 0, 2)
