"""The daemon reads the model's file once, and hands its bytes to each worker process.

So a process that is restarted runs the model that was accepted, even if the file has changed since.
"""

from typing import TYPE_CHECKING

from rheedd.config import Config
from rheedd.errors import ConfigError, InputError

if TYPE_CHECKING:
    from rheedd.measure.model import Model


def read_model(config: Config) -> bytes:
    """Empty for the bundled model."""
    try:
        content = config.model.read_bytes() if config.model else b""
    except OSError as error:
        raise ConfigError(f"model: {config.model}: {error.strerror}") from error
    if config.model and not content:
        raise ConfigError(f"model: {config.model}: the file is empty")
    return content


def load_model(config: Config, model_bytes: bytes, threads: int = 1) -> "Model":
    from rheedd.measure.model import Model  # the daemon's own process never runs a network

    try:
        return Model(config.model, model_bytes or None, threads)
    except InputError as error:
        raise ConfigError(f"model: {error}") from error
