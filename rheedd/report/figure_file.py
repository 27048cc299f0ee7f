"""Saves a figure, so that a reader sees the whole file or none."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure

from rheedd.files import replacing

DPI = 100
PAGE_WIDTH_IN = 13.0


def save_figure(figure: Figure, path: Path) -> Path:
    """The format is that of the path's ending."""
    quick = {"pil_kwargs": {"compress_level": 3}} if path.suffix.lower() == ".png" else {}
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in a script that the font lacks
        figure.savefig(draft, dpi=DPI, **quick)  # type: ignore[arg-type]
    return path
