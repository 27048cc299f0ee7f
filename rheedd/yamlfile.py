"""Reads YAML for pydantic, without YAML's surprises.

A repeated key is refused. Keys and values stay as they were typed, for pydantic to convert by each field's
type, so `011` is not octal and `1:30` is not 90. The line of every key is kept, for error messages.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rheedd.errors import ConfigError

Location = tuple[str | int, ...]

FREE_FORM_KEY = "options"  # no field types apply below this key, so YAML's own do
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "leave out the ``` lines",
    "mapping values": "check the indent here, and that a plain space follows the colon in the line before",
    "escape": "write a Windows path in 'single quotes'",
}


@dataclass
class YamlFile:
    path: Path
    lines: dict[Location, int] = field(default_factory=dict)

    def read(self) -> object:
        try:
            root = yaml.compose(self.path.read_bytes(), yaml.SafeLoader)
            return None if root is None else self._value(root, ())
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}") from error
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = ", ".join(filter(None, [error.context, error.problem]))
            hints = "".join(f"; {hint}" for sign, hint in HINTS.items() if sign in problem)
            raise ConfigError(f"{self.path}, line {line}: {problem}{hints}") from error
        except yaml.YAMLError as error:
            raise ConfigError(f"{self.path}: not readable as text; save it as UTF-8") from error
        except RecursionError as error:
            raise ConfigError(f"{self.path}: nested without end") from error

    def describe(self, where: Location, problem: str) -> str:
        """A message that names the file, the line and the key."""
        known = [self.lines[where[:depth]] for depth in range(len(where) + 1) if where[:depth] in self.lines]
        place = f"{self.path}, line {known[-1]}" if known else str(self.path)
        return ": ".join(filter(None, [place, ".".join(map(str, where)), problem]))

    def _value(self, node: yaml.Node, where: Location) -> object:
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, where)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*where, index)) for index, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        if FREE_FORM_KEY in where and node.tag.endswith((":bool", ":float")):
            value = yaml.safe_load(node.value)
            if isinstance(value, float) and not math.isfinite(value):
                raise ConfigError(self.describe(where, "should be a finite number"))
            return value
        whole = node.tag.endswith(":int") and WHOLE_NUMBER.fullmatch(node.value)
        return int(node.value) if whole else node.value

    def _mapping(self, node: yaml.MappingNode, where: Location) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f'{self.path}, line {line}: put a name with brackets in quotes: "[110]"')
            here = (*where, key.value)
            first, self.lines[here] = self.lines.get(here), line
            if key.value in mapping:
                raise ConfigError(self.describe(here, f"already set on line {first}"))
            mapping[key.value] = self._value(value, here)
        return mapping
