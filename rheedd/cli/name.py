"""`rheedd name`: a grower names the axes of the mounted wafer."""

import json

from rheedd.cli.connection import Azimuth, connected
from rheedd.cli.options import AsJson, ConfigFile
from rheedd.client import target


def name(azimuth: Azimuth, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Say that the wafer now rests near this direction, as known from its flat.

    The axes keep their names for as long as the wafer stays mounted.
    """
    with connected(config, as_json) as client:
        reply = client.request("name", azimuth_deg=target(client, azimuth))
    plain = (
        f"Named. The wafer rests at {reply['azimuth_deg']:.2f}°; zero has moved by {reply['shift_deg']:g}°."
    )
    print(json.dumps(reply) if as_json else plain)
