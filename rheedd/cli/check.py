"""`rheedd check`: an installation, or the crop for a new camera."""

from pathlib import Path
from typing import Annotated

import typer

from rheedd.cli.camera import check_video
from rheedd.cli.options import ConfigFile
from rheedd.cli.run import refuse_windows
from rheedd.errors import EXIT_FAILED
from rheedd.text import printable


def check(
    video: Annotated[
        Path | None, typer.Argument(metavar="[VIDEO]", help="A recording from the camera.")
    ] = None,
    config_file: ConfigFile = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to draw the video's crop.")
    ] = None,
) -> None:
    """Test the installation, or the crop on a VIDEO, and say how to mend what is wrong."""
    from rheedd.config import load_config

    config = load_config(config_file)
    if video:
        raise typer.Exit(0 if check_video(video, config, output) else EXIT_FAILED)
    refuse_windows()
    from rheedd.daemon.checkup import InstallationCheck

    exit_code = 0
    print(printable(f"{'ok':<7}{'config':<9}{config_file or 'the defaults; give a file with --config'}"))
    for result in InstallationCheck(
        config, config_file.absolute().parent if config_file else Path.cwd()
    ).results():
        print(printable(f"{result.grade:<7}{result.part:<9}{result.text}"), flush=True)
        exit_code = max(exit_code, result.exit_code)
    raise typer.Exit(exit_code)
