"""What decides the azimuth that a frame gets: the surface, the model and the view of the picture."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from rheedd.config import Config
from rheedd.errors import ConfigError, InputError
from rheedd.view import Crop, Orientation

if TYPE_CHECKING:
    from rheedd.measure.model import Model


@dataclass(frozen=True)
class Optics:
    """Holds the model's bytes, so that a restarted process runs the accepted model whatever the file is."""

    surface: str | None
    crop: Crop | None
    orientation: Orientation | None
    model_bytes: bytes = field(repr=False)  # empty for the bundled model

    @classmethod
    def of(cls, config: Config) -> Self:
        try:
            content = config.model.read_bytes() if config.model else b""
        except OSError as error:
            raise ConfigError(f"model: {config.model}: {error.strerror}") from error
        if config.model and not content:
            raise ConfigError(f"model: {config.model}: the file is empty")
        return cls(config.surface, config.crop, config.orientation, content)


def load_model(config: Config, model_bytes: bytes, threads: int = 1) -> "Model":
    """For child processes: the daemon's own never loads a network."""
    from rheedd.measure.model import Model

    try:
        return Model(config.model, model_bytes or None, threads)
    except InputError as error:
        raise ConfigError(f"model: {error}") from error
