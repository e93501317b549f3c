"""Remakes the README's animation, by using the viewer in headless Chromium with the mouse.

Run it from the repository's root, after `make install`, with `chromium` on the PATH:

    .venv/bin/python -m scripts.record_viewer

Every frame is a screenshot of the page, with a pointer drawn where the mouse is. Without a GPU the
page is slow, so its clock is stepped. A motion is scrubbed through, and plays at its true speed.
"""

import sys
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import mink_warp_ros as mw
from evaluation.rigs.browser import open_page

OUTPUT = Path(__file__).parents[1] / "docs" / "images" / "viewer.gif"
UR5 = "cmeel.prefix/share/example-robot-data/robots/ur_description/urdf/ur5_robot.urdf"
MOST_BYTES = 2_000_000
SIZE = 960, 600
EYE, LOOK_AT = (1.72, 0.38, 0.78), (0.35, 0.0, 0.32)
START = np.array([0.5, -0.33, 0.12])  # of the tool, which points down, with its x axis along y
BALL = np.array([0.52, 0.0, 0.56])
STEP = 0.08  # s between two frames of a motion
WAIT = 2.0  # s in which the server answers an input
POINTER = np.array([(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)])


class Film:
    def __init__(self, page):
        self.page, self.frames, self.seconds = page, [], []
        page.tab.clock.pause_at(time.time() + 3600)

    def take(self, seconds, mouse=None, draws=2):
        """Adds a frame. `mouse` is a point of the world. A change of colour needs two `draws`."""
        for _ in range(draws):
            self.page.tab.wait_for_timeout(1e3 * WAIT)
            self.page.tab.clock.fast_forward(100)
        frame = Image.fromarray(self.page.picture().astype(np.uint8))
        if mouse is not None:
            outline = (POINTER + self.page.pixel(mouse)).ravel().tolist()
            ImageDraw.Draw(frame).polygon(outline, "black", "white")
        self.frames.append(frame)
        self.seconds.append(1.2 if "collides" in self.page.text else seconds)  # to be read

    def drag(self, start, shift, steps):
        points = start + np.linspace(0, 1, steps + 1)[:, None] * shift
        self.take(0.5, start, draws=3)
        self.page.drag(points, lambda point: self.take(0.24, point))
        self.seconds[-1] = 0.7

    def play(self):
        duration = float(self.page.wait_for(r"Duration: ([\d.]+) s")[1])
        for moment in np.arange(STEP, duration + STEP, STEP).clip(max=duration).round(2):
            self.page.type("Time, s", [moment])
            self.take(STEP, draws=1)
        self.seconds[-1] = 0.7

    def save(self, path):
        """Writes a GIF with one palette, so that only what moves is stored again."""
        sheet = Image.fromarray(np.vstack(self.frames[::3]))
        palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
        first, *rest = (f.quantize(palette=palette, dither=Image.Dither.NONE) for f in self.frames)
        durations = [round(1e3 * each) for each in self.seconds]
        first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)


def record():
    model = mw.load_model(distribution("example-robot-data").locate_file(UR5))
    scene = mw.CollisionScene(model, margin=0.02)
    scene.add_plane("floor", (0.0, 0.0, -0.01))
    scene.add_box("wall", (0.56, 0.0, 0.12), (0.16, 0.015, 0.12))
    pose = [0, 0.5**0.5, 0.5**0.5, 0, *START]
    q = mw.PoseSolver(model, "tool0").solve(pose, [-0.8, -1.4, 1.8, -2.0, -1.57, -0.8]).q[0]
    with (
        mw.show(model, scene, q=q, timeout=30, port=0, block=False, browser=False) as viewer,
        open_page(viewer.url, EYE, LOOK_AT, SIZE, own_clock=True) as page,
    ):
        page.wait_for("Drag the tool's handle")
        film = Film(page)
        film.drag(START + [0, 0.15, 0], [0, 0.66, 0], 8)
        film.play()
        page.type("Time, s", [0])
        scene.add_sphere("ball", BALL, 0.07)
        film.take(0.3, draws=3)
        page.tab.mouse.click(*page.pixel(BALL))
        film.drag(BALL + [0, 0, 0.19], [0, 0, -0.2], 5)
        film.play()
    return film


if __name__ == "__main__":
    record().save(OUTPUT)
    print(f"{OUTPUT}: {OUTPUT.stat().st_size:,} bytes")
    sys.exit(OUTPUT.stat().st_size >= MOST_BYTES)
