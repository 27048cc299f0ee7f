"""`rheedd init`: the files that an installation needs."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rheedd.daemon import install


def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="For a service, /etc/rheedd.")],
) -> None:
    """Write a commented configuration, a systemd unit and the plugins.

    Files that are there already are kept.
    """
    folder = folder.resolve()
    for path, text in install.files_for(folder):
        if path.exists():
            print(f"kept   {path}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(f"wrote  {path}")
    config, unit, state = (
        shlex.quote(str(folder / n)) for n in (install.CONFIG_NAME, install.UNIT_NAME, "state")
    )
    steps = ["useradd --system --no-create-home rheedd", f"cp {unit} /etc/systemd/system/"]
    if not install.is_system_wide(folder):
        (folder / "videos").mkdir(exist_ok=True)
        steps += [f"mkdir -p {state}", f"chown -R rheedd {state}"]
        print(f"\nTo try it:\n  rheedd check --config {config}\n  rheedd run --config {config}")
    print("\nTo run it as a service, set watch.directory in the configuration, then:")
    for step in [*steps, "systemctl enable --now rheedd"]:
        print(f"  sudo {step}")
