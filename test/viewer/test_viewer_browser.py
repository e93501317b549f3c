"""`mink-warp-ros view` in headless Chromium, used with the mouse."""

import re

import numpy as np
import pytest
import yaml
from viewer_support import serving

from mink_warp_ros.model.loader import BUILT_IN_ARM
from mink_warp_ros.nodes.config import parameter_file

pytest.importorskip("playwright", reason="needs playwright, to drive a browser")
from evaluation.rigs.browser import find_chromium, open_page

pytestmark = pytest.mark.skipif(not find_chromium(), reason="needs chromium on the PATH")

WALL = "<img src=x> **b** ![c](x) /d"
TOOL = "<b>tool</b>/.. _x_"
HOME = np.array([0.307, 0.0, 0.590])  # the tool's position; its z axis points down
EYE, LOOK_AT = (1.9, 0.0, 0.8), (0.3, 0.0, 0.35)
FEW, MANY = 1500, 3000  # pixels: at most those of the handles, and at least those of the ghost


def colours(page):
    """Counts the pixels of the scene that are green and red, beside the picture."""
    width = int(page.tab.locator("canvas").first.bounding_box()["width"])
    picture = page.picture()[:, :width]
    r, g, b = picture.transpose(2, 0, 1)
    return {
        "green": ((g > r + 25) & (g > b + 25)).sum(),
        "red": ((r > g + 70) & (r > b + 70) & (abs(g - b) < 35)).sum(),
        "picture": picture,
    }


def test_load_drag_plan_play_edit_and_save(tmp_path):
    model = BUILT_IN_ARM.read_text().replace('"tool"', f'"{TOOL.replace("<", "&lt;")}"')
    (tmp_path / "arm.xml").write_text(model)
    wall = {"size": [0.3, 0.3, 0.2], "pose": [0.3, -0.4, 0.12]}
    cell = yaml.safe_dump({"obstacles": [WALL], "obstacle": {WALL: wall}})
    (tmp_path / "cell.yaml").write_text(cell)
    arguments = "view", "arm.xml", "--frame", TOOL, "--obstacles", "cell.yaml", "--timeout", "60"
    with (
        serving(tmp_path, *arguments) as server,
        open_page(server.url, EYE, LOOK_AT, (900, 480), sharpness=0.4) as page,
    ):
        assert server.url.startswith("http://127.0.0.1:")
        page.wait_for("Drag the tool's handle")
        assert f"Goal of {TOOL}" in page.text
        assert page.numbers("Position, m") == HOME.tolist()

        def drawn(is_right):
            return page.until(lambda: is_right(seen := colours(page)) and seen)

        def at(seen, point):
            x, y = map(round, page.pixel(np.array(point)))
            return seen["picture"][y - 3 : y + 4, x - 3 : x + 4].reshape(-1, 3)

        first = drawn(lambda seen: seen["green"] > 20 and at(seen, (0, 0, 0.08)).max() < 170)
        assert first["green"] < FEW and first["red"] < FEW  # Only the handle has those colours.

        # Drag the handle's z arrow down. The ghost follows, and a motion is planned.
        arrow = HOME - [0, 0, 0.12]
        page.drag([arrow, arrow - [0, 0, 0.1], arrow - [0, 0, 0.3]])
        page.until(lambda: abs(page.numbers("Position, m")[2] - 0.29) < 0.02)
        figures = r"found\.\s+Planning time: [\d.]+ ms\s+Duration: ([\d.]+) s\s+Clearance: (\d+) mm"
        assert 0.2 < float(page.wait_for(figures)[1]) < 5
        assert "The goal is reachable and free." in page.text
        drawn(lambda seen: seen["green"] > first["green"] + MANY)

        # At the end of the motion, the robot has taken the ghost's place.
        page.press("Play")
        page.until(lambda: page.numbers("Time, s")[0] >= float(page.wait_for(figures)[1]))
        drawn(lambda seen: seen["green"] < FEW)
        page.type("Time, s", [0])
        drawn(lambda seen: seen["green"] > first["green"] + MANY)

        # A goal in the obstacle fails, with its sentence and its pair in red.
        page.type("Position, m", [None, -0.4, 0.2])
        page.wait_for(rf"The goal collides: 'link\d' and '{re.escape(WALL)}' touch\.")
        assert "reachable, but it collides" in page.text
        drawn(lambda seen: seen["red"] > MANY and seen["green"] < FEW)

        # Click the obstacle, and drag it out of the way by its y arrow.
        page.tab.mouse.click(*page.pixel(np.array([0.45, -0.52, 0.05])))
        page.wait_for("Size, m")
        arrow = np.array([0.3, -0.4 + 0.19, 0.12])
        drawn(lambda seen: (at(seen, arrow) @ [-1, 1, 0]).max() > 40)
        page.drag([arrow, arrow + [0, 0.3, 0], arrow + [0, 0.8, 0]])
        page.until(lambda: abs(page.numbers("Position, m", 1)[1] - 0.4) < 0.03)
        page.wait_for(figures)
        drawn(lambda seen: seen["red"] < FEW and seen["green"] > MANY)

        # With live planning off, an edit drops the motion until Plan is pressed.
        page.tab.get_by_role("checkbox").first.dispatch_event("click")
        page.tab.wait_for_timeout(200)
        page.press("sphere")
        page.wait_for(r"Press Plan\.")
        page.press("Plan")
        page.wait_for(figures)

        moved = page.numbers("Position, m", 1)
        page.press("Save the cell")
        page.wait_for(r"Saved as \S+/cell-2\.yaml")
        assert not page.tab.locator("img[src=x], b, strong, em").count()
        assert not page.tab.get_by_role("button", name=re.compile("share", re.I)).count()
        assert page.outside == [] and page.errors == []

    assert (server.returncode, server.output) == (0, "") and "Traceback" not in server.said
    assert (tmp_path / "cell.yaml").read_text() == cell
    saved = parameter_file.read(tmp_path / "cell-2.yaml")
    assert saved["obstacles"] == [WALL, "sphere1"] and saved["frames"] == [TOOL]
    np.testing.assert_allclose(saved[f"obstacle.{WALL}.pose"][:3], [0.3, 0.4, 0.12], atol=0.03)
    np.testing.assert_allclose(saved["obstacle.sphere1.pose"], moved)
