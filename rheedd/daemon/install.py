"""Writes the configuration, the unit and the plugins for one installation. No file is ever replaced."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel has the templates inside the package, and a checkout has them beside it.
TEMPLATES = PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent
SERVICE_STATE = Path("/var/lib/rheedd")  # the unit's StateDirectory
CONFIG_NAME, UNIT_NAME = "rheedd.yaml", "rheedd.service"


def is_system_wide(folder: Path) -> bool:
    return folder.is_relative_to("/etc")


def files_for(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file's path and text. `folder` is absolute."""
    config, unit = _template("etc", CONFIG_NAME), _template("systemd", UNIT_NAME)
    python = _quoted(sys.executable)
    start = f"ExecStart={python} -m rheedd run --config {_quoted(folder / CONFIG_NAME).replace('$', '$$')}"
    unit = re.sub(r"(?m)^ExecStart=.*", lambda _: start, unit)
    if is_system_wide(folder):
        config = config.replace("\nstate_dir: state\n", f"\nstate_dir: {SERVICE_STATE}\n")
    else:
        unit = unit.replace(
            "\nCacheDirectory=", f"\nReadWritePaths={_quoted(folder / 'state')}\nCacheDirectory="
        )
    yield folder / CONFIG_NAME, config
    yield folder / UNIT_NAME, unit
    for plugin in sorted((TEMPLATES / "plugins").glob("*.py")):
        yield folder / "plugins" / plugin.name, _template("plugins", plugin.name)


def _template(*parts: str) -> str:
    return TEMPLATES.joinpath(*parts).read_text(encoding="utf-8")


def _quoted(path: Path | str) -> str:
    """The path as one word of a unit file."""
    text = str(path).replace("%", "%%")
    if re.fullmatch(r"[\w/.%-]+", text):
        return text
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
