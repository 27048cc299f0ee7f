from functools import cache

import numpy as np
import pytest

from rheedd.frames.framing import find_framing
from rheedd.sim.camera import Camera
from rheedd.sim.scene import clear_scene
from rheedd.view import Crop

SIDE = 160


@cache
def turn(seed, surface):
    scene = clear_scene(seed, surface)
    camera = Camera(scene, SIDE, SIDE, seed)
    return scene.chamber, np.array(
        [camera.expose(azimuth_deg) for azimuth_deg in range(0, 360, 7)], np.uint16
    ) * 257


def on_a_desktop(pictures):
    desktop = np.full((len(pictures), 220, 320), 40000, np.uint16)
    desktop[:, 30:200:12, 10:110] = 0  # lines of text
    desktop[:, 50 : 50 + SIDE, 150 : 150 + SIDE] = pictures
    return desktop


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize(("seed", "surface"), [(1, "2x1"), (2, "c2x2"), (3, "hexagonal")])
def test_the_pattern_is_found_in_a_window_whichever_way_up(seed, surface, quarters):
    chamber, pictures = turn(seed, surface)
    framing = find_framing(np.rot90(on_a_desktop(pictures), quarters, (1, 2)))
    assert framing.orientation.turn_deg == 90 * quarters
    assert framing.column == pytest.approx(150 + SIDE * chamber.beam_column, abs=0.07 * SIDE)
    assert framing.edge_row == pytest.approx(50 + SIDE * chamber.horizon_row, abs=0.05 * SIDE)
    assert framing.screen_width == pytest.approx(SIDE, rel=0.15)
    assert framing.complaint(Crop()) and not framing.complaint(framing.crop())


@pytest.mark.parametrize("count", [1, 52])
def test_a_well_aimed_camera_keeps_the_default(count):
    framing = find_framing(turn(1, "2x1")[1][:count])
    assert framing.orientation.turn_deg == 0 and framing.complaint(Crop()) is None
