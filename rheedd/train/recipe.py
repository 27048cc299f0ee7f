"""The settings of a training run. They need no torch, and are stored in the model that they make."""

from typing import Literal

from pydantic import Field

from rheedd.defaults import DEFAULT_FPS
from rheedd.view import Crop, Framing, Orientation, Preparation, Strict

RecipeKind = Literal["fast", "paper-2d", "paper-3d"]

PAPER_SIZE = (96, 56)
PAPER_EPOCHS = 150
PAPER_WEIGHTS = "timm/resnet50.tv2_in1k"
FROM_SCRATCH = "none"


class Recipe(Strict):
    """A setting that is None takes the recipe's own default."""

    name: RecipeKind = "fast"
    fps: float = Field(default=DEFAULT_FPS, gt=0)  # of stills, which have no times
    crop: Crop = Field(default_factory=Crop)
    orientation: Orientation = Field(default_factory=Orientation)
    palette: str | None = None
    size: tuple[int, int] | None = None  # width and height
    weights: str | None = None  # to start from
    epochs: int | None = Field(default=None, ge=1)
    steps: int | None = Field(default=None, ge=2)  # overrides the epochs
    batch_size: int = Field(default=64, ge=8)
    clip_frames: int = Field(default=4, ge=2)  # these two are for paper-3d
    clip_stride: int = Field(default=1, ge=1)
    seed: int = Field(default=0, ge=0)

    @property
    def preparation(self) -> Preparation:
        own = Preparation()
        width, height = self.size or ((own.width, own.height) if self.name == "fast" else PAPER_SIZE)
        method: Literal["area", "paper"] = "area" if self.name == "fast" else "paper"
        return Preparation(width=width, height=height, method=method).framed(self.framing)

    @property
    def framing(self) -> Framing:
        return Framing(orientation=self.orientation, crop=self.crop, palette=self.palette, automatic=False)

    @property
    def title(self) -> str:
        return f"{self.name} {self.preparation.width}×{self.preparation.height}"
