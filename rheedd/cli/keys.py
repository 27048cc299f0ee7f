"""`rheedd keys`: the CURVE keys that let other machines connect."""

from pathlib import Path
from typing import Annotated

import typer


def keys(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder that zmq.keys will name.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="One for each machine.")
    ] = None,
) -> None:
    """Make the keys that let other machines connect.

    Run it as the daemon's user. Keys that exist are kept, so run it again to add a machine.
    """
    from rheedd.config import LOCAL_CLIENT
    from rheedd.daemon.sockets.keys import KeyFolder

    store = KeyFolder(folder.absolute())
    for name in dict.fromkeys([LOCAL_CLIENT, *(names or [])]):
        file = store.add_client(name)
        use = "for the commands on this machine" if name == LOCAL_CLIENT else f"move it to {name}"
        print(f"wrote  {file}: {use}" if file else f"kept   {name}: it is allowed already")
    print(f"\nIn the configuration, under `zmq:`, set\n  keys: {store.path}")
    print(f"To shut a machine out, delete its file in {store.path / 'allowed'} and restart the daemon.")
