"""Options that several commands share obey one rule."""

import pytest
from typer.testing import CliRunner

from rheedd.cli.main import build


@pytest.mark.parametrize("command", ["analyze", "label", "train", "evaluate"])
@pytest.mark.parametrize(("fps", "refused"), [("0", True), ("nan", True), ("inf", True), ("0.05", False)])
def test_fps_is_any_finite_number_above_zero(tmp_path, command, fps, refused):
    result = CliRunner().invoke(build([command]), [command, str(tmp_path / "absent"), "--fps", fps])
    assert result.exit_code == (2 if refused else 1)
    assert ("--fps" in result.output) == refused
