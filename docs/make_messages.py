"""Rewrites the tables of messages.md from the definitions in the code: `python docs/make_messages.py`."""

import json
import re
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from rheedd import messages
from rheedd.results import Fit, Segment, SurfaceState
from rheedd.stop.state_machine import TRANSITIONS

PAGE = Path(__file__).with_name("messages.md")
BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def fields(model: type[BaseModel], *without: type[BaseModel]) -> str:
    own = {
        n: f for n, f in model.model_fields.items() if not any(n in other.model_fields for other in without)
    }
    return table(
        ["Field", "Meaning"],
        [[f"`{f.serialization_alias or n}`", str(f.description)] for n, f in own.items()],
    )


def request(model: type[BaseModel]) -> str:
    rows = [
        [
            f"`{name}`",
            "required" if field.is_required() else f"`{json.dumps(field.default)}`",
            str(field.description),
        ]
        for name, field in model.model_fields.items()
        if name != "cmd"
    ]
    text = f"### `{model.model_fields['cmd'].default}`\n\n{model.__doc__}\n"
    return f"{text}\n{table(['Field', 'Default', 'Meaning'], rows)}" if rows else text


def updated(page: str) -> str:
    moves = [
        [f"`{old}`", f"`{new}`", ", ".join(modes), when] for (old, new), (modes, when) in TRANSITIONS.items()
    ]
    blocks = {
        "envelope": fields(messages.Envelope),
        "fit": fields(Fit),
        "surface": fields(SurfaceState),
        "turn": fields(messages.EVENTS["turn"], SurfaceState),
        "change": fields(messages.Change),
        "video": fields(messages.Video, Fit, SurfaceState),
        "segment": fields(Segment, Fit),
        "angle": fields(messages.EVENTS["angle"], Fit),
        "stop": fields(messages.Stop),
        "moves": table(["From", "To", "Mode", "When"], moves),
        "status": fields(messages.DaemonStatus),
        "health": fields(messages.Health),
        "offset": fields(messages.StageOffset),
        "lead": fields(messages.Lead),
        "requests": "\n".join(map(request, get_args(messages.Request))),
    }
    return BLOCK.sub(lambda block: f"{block[1]}{blocks[block[2]]}{block[3]}", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
