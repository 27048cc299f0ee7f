"""Draws a frame, or its crop, as one panel of a report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from rheedd.frames.clip import Pictures
from rheedd.frames.prepare import Frame, prepare, size
from rheedd.frames.recording import as_shown
from rheedd.view import Crop, Orientation, Preparation

LONG_SIDE = 512
GAMMA = 0.8  # lifts faint streaks, as a grower would with the camera's gain


def true_to_shape(
    frame: Frame, orientation: Orientation, crop: Crop, long_side: int = LONG_SIDE
) -> Preparation:
    """A preparation that keeps this frame's pixels square."""
    width, height = size(frame)
    if as_shown(Preparation(orientation=orientation), frame).orientation.turn_deg % 180:
        width, height = height, width
    sides = np.array([width * (1 - crop.left - crop.right), height * (1 - crop.top - crop.bottom)])
    width, height = np.maximum(np.rint(sides * long_side / sides.max()), 16).astype(int).tolist()
    return Preparation(orientation=orientation, crop=crop, width=width, height=height)


def enlarged(frame: Frame, orientation: Orientation, crop: Crop) -> Pictures:
    return prepare(frame, as_shown(true_to_shape(frame, orientation, crop), frame))


def draw_picture(axes: Axes, picture: Pictures, title: str, white: float | None = None) -> None:
    white = white or max(float(np.percentile(picture, 99.8)), 1.0)
    axes.imshow((picture / white) ** GAMMA, cmap="gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_axis_off()


def draw_crop(
    axes: Axes, whole: Pictures, crop: Crop, colour: str, title: str, white: float | None = None
) -> None:
    draw_picture(axes, whole, title, white)
    rows, columns = whole.shape
    corner = crop.left * columns - 0.5, crop.top * rows - 0.5
    width, height = (1 - crop.left - crop.right) * columns, (1 - crop.top - crop.bottom) * rows
    axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor=colour, linewidth=2, clip_on=False))
