"""The configuration file. Every key is optional, and relative paths start at the file's folder.

An unknown key, a repeated key or a number that is not finite raises ConfigError, naming the line and the key.
Commands that must start quickly import this module, so it imports nothing heavier than pydantic.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from rheedd.defaults import DEFAULT_FPS
from rheedd.errors import ConfigError
from rheedd.stop.settings import StageSettings, StopSettings
from rheedd.surfaces import SURFACES
from rheedd.view import Crop, Orientation, Strict

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

LOCAL_CLIENT = "local"  # the key that this machine's own commands use
TCP_ADDRESS = re.compile(r"tcp://(?P<host>[^\s/]+):(?P<port>[0-9]{1,5})")
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def _located(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | int | Path) or value == "" or "\0" in str(value):
        raise ValueError("should be a path")
    try:
        path = Path(str(value)).expanduser()
    except RuntimeError as error:
        raise ValueError("the name after ~ is not a user's") from error
    if WINDOWS_PATH.match(str(value)) and not path.is_absolute():
        raise ValueError("this is a Windows path; mount the share, and give its path on this machine")
    return (Path(info.context or "") / path).absolute()


def _address(value: str, info: ValidationInfo) -> str:
    if value.startswith("ipc://"):
        return f"ipc://{_located(value.removeprefix('ipc://'), info)}"
    match = TCP_ADDRESS.fullmatch(value)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise ValueError("should look like tcp://127.0.0.1:5760 or ipc:///run/rheedd/events")
    return value


def _source(value: str, info: ValidationInfo) -> str:
    return value if "://" in value else str(_located(value, info))


def _surface(value: str) -> str:
    if value not in SURFACES:
        raise ValueError(f"should be one of {', '.join(SURFACES)}")
    return value


def connectable(address: str) -> str:
    """The address at which this machine reaches a socket that is bound to `address`."""
    return re.sub(r"^tcp://(\*|0\.0\.0\.0|\[::\]):", "tcp://127.0.0.1:", address)


Located = Annotated[Path, BeforeValidator(_located)]
Address = Annotated[str, AfterValidator(_address)]


class Section(Strict):
    model_config = ConfigDict(validate_default=True)  # default paths are relative to the file too


class WatchSettings(Section):
    directory: Located | None = Path("videos")
    backfill_hours: float = Field(default=24.0, ge=0)
    scan_every_s: float = Field(default=2.0, gt=0, le=3600)
    settle_s: float = Field(default=2.0, ge=0, le=3600)
    warn_after_s: float | None = Field(default=None, gt=0)
    timeout_s: float = Field(default=60.0, gt=0)
    reports: Located | None = None


class LiveSettings(Section):
    listen: Address | None = None
    source: Annotated[str, AfterValidator(_source)] | None = None
    delay_s: float = Field(default=0.0, ge=0, le=10)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.listen and self.source:
            raise ValueError("set `listen` or `source`, not both")
        return self


class ZmqSettings(Section):
    events: Address = "tcp://127.0.0.1:5760"
    control: Address = "tcp://127.0.0.1:5761"
    keys: Located | None = None
    client_key: Located | None = None

    def to_connect(self) -> tuple[str, str, Path | None]:
        """The two addresses and the key file with which a command connects: the arguments of `Client`."""
        key_file = self.client_key or (self.keys / f"{LOCAL_CLIENT}.key" if self.keys else None)
        return connectable(self.events), connectable(self.control), key_file


class PluginSettings(Section):
    path: Located | None = None
    entry_point: str | None = None
    options: Annotated[dict[str, JsonValue], BeforeValidator(lambda value: value or {})] = Field(default={})

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.entry_point is None):
            raise ValueError("give either `path` or `entry_point`")
        return self

    @property
    def name(self) -> str:
        return self.path.stem if self.path else str(self.entry_point)


class Config(Section):
    surface: Annotated[str, AfterValidator(_surface)] | None = None
    model: Located | None = None
    state_dir: Located = Path("state")
    crop: Crop | None = None
    orientation: Orientation | None = None
    directions: dict[str, float] = Field(default={})
    fps: float = Field(default=DEFAULT_FPS, gt=0)
    paper_rpm: float | None = None
    watch: WatchSettings
    live: LiveSettings
    zmq: ZmqSettings
    stop: StopSettings
    stage: StageSettings
    plugins: list[PluginSettings] = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _empty_sections_are_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("should be lines of `key: value`")
        sections: dict[str, Any] = {name: {} for name in ("watch", "live", "zmq", "stop", "stage")}
        surface = given.get("surface")
        if isinstance(surface, str) and surface in SURFACES and not given.get("model"):
            sections["directions"] = SURFACES[surface].directions  # a lab's own model has its own zero
        return sections | {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        addresses = [self.zmq.events, self.zmq.control, self.live.listen]
        if len(set(addresses)) < len(addresses):
            raise ValueError("zmq.events, zmq.control and live.listen each need an address of their own")
        if self.paper_rpm == 0:
            raise ValueError("paper_rpm cannot be 0; leave it out to use the default method")
        return self


def load_config(path: Path | None) -> Config:
    """The file's settings. With no file, the defaults, relative to the working folder."""
    if path is None:
        return Config.model_validate({})
    from rheedd.yamlfile import YamlFile

    file = YamlFile(path)
    content = file.read()
    try:
        return Config.model_validate({} if content is None else content, context=path.absolute().parent)
    except ValidationError as error:
        problems = [file.describe(problem["loc"], _plainly(problem)) for problem in error.errors()]
        raise ConfigError("; ".join(problems)) from error


def _plainly(problem: "ErrorDetails") -> str:
    if problem["type"] == "extra_forbidden":
        return "unknown key"
    if problem["type"] in ("model_type", "dict_type"):
        return "should be indented lines of `key: value`, with a space after the colon"
    if problem["type"] == "float_parsing":
        return f"{problem['input']!r} is not a number; write it with a decimal point and no unit"
    return problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
