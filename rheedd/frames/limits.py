"""Limits on the size of input. Each is well above what a RHEED camera produces."""

from rheedd.errors import InputError

MIN_SIDE = 16
MAX_PIXELS = 2**25  # 8K video, or a 33-megapixel still
MAX_DURATION_S = 2 * 3600
MAX_FRAMES = 1_000_000
MAX_STILL_BYTES = 8 * MAX_PIXELS
MAX_SIDECAR_BYTES = 2**16
MAX_PUSHED_BYTES = 2**25  # the pixels of one pushed frame: 16 megapixels at 16 bits


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise InputError(f"{width}×{height} pixels is too small: each side needs {MIN_SIDE}")
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}×{height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels")


def check_bytes(size: float, what: str) -> None:
    """For anything that is read or decompressed in one piece. `what` is such as "a frame"."""
    if size > MAX_STILL_BYTES:
        raise InputError(f"{what} is larger than the limit of {MAX_STILL_BYTES // 2**20} MB")


def check_length(frames: int, duration_s: float) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"more than the limit of {MAX_FRAMES:,} frames; record a few turns at a time")
    if duration_s > MAX_DURATION_S:
        raise InputError(
            f"longer than the limit of {MAX_DURATION_S // 3600} hours; record a few turns at a time"
        )
