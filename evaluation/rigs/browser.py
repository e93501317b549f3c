"""The viewer's page in headless Chromium, driven with the mouse as a user would."""

import io
import math
import os
import re
import shlex
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

PATIENCE = 180.0  # s; the machine may be busy, and draws without a GPU
FIELD_OF_VIEW = math.radians(40)
_FLAGS = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


def _launcher(folder):
    """Returns a script that starts Chromium at a low priority.

    As root it would raise its own, and then starve whatever runs beside it while it draws.
    """
    is_root = os.geteuid() == 0 and shutil.which("setpriv")
    drop = "setpriv --bounding-set -sys_nice --inh-caps -sys_nice" if is_root else ""
    script = Path(folder, "chromium")
    script.write_text(f'#!/bin/sh\nexec nice -n 2 {drop} {shlex.quote(find_chromium())} "$@"\n')
    script.chmod(0o700)
    return script


@contextmanager
def open_page(url, eye, look_at, size=(1000, 700), sharpness=1.0, own_clock=False):
    """Yields a `Page` whose camera is at `eye`.

    Args:
        sharpness: Below 1, the scene has fewer pixels, and is quicker to draw.
        own_clock: Whether the page gets Playwright's clock, which can be paused.
    """
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=_launcher(folder), args=_FLAGS)
        try:
            tab = browser.new_page(viewport=dict(zip(("width", "height"), size)))
            if own_clock:
                tab.clock.install()
            yield Page(tab, url, np.array(eye, float), np.array(look_at, float), sharpness)
        finally:
            browser.close()


class Page:
    """An open page.

    Attributes:
        outside: What it asked for that is not on its own server. Those requests are not sent.
        errors: Its uncaught exceptions.
    """

    def __init__(self, tab, url, eye, look_at, sharpness):
        self.tab, self._eye, self._look_at = tab, eye, look_at
        self.outside, self.errors = [], []
        own = re.compile(rf"(blob:)?(http|ws){re.escape(url.removeprefix('http'))}(/|$)|data:")
        tab.context.route(lambda asked: not own.match(asked), self._refuse)
        tab.on("websocket", lambda it: own.match(it.url) or self.outside.append(it.url))
        tab.on("pageerror", lambda error: self.errors.append(str(error)))
        tab.set_default_timeout(1e3 * PATIENCE)
        position, centre = (",".join(map(str, point)) for point in (eye, look_at))
        camera = f"initialCameraPosition={position}&initialCameraLookAt={centre}"
        tab.goto(f"{url}/?{camera}&initialCameraUp=0,0,1&fixedDpr={sharpness}")
        self.wait_for("Planning time")
        for close in tab.locator(".mantine-Notification-closeButton").all():  # It has no GPU.
            close.dispatch_event("click")

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    @property
    def text(self):
        return self.tab.inner_text("body")

    def until(self, condition):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, self.text
            self.tab.wait_for_timeout(100)
        return value

    def wait_for(self, pattern):
        """Returns the match, once the page's text has one."""
        return self.until(lambda: re.search(pattern, self.text))

    def press(self, label):
        self.tab.get_by_role("button", name=label, exact=True).dispatch_event("click")

    def fields(self, label, index=0):
        """Returns the inputs in the row with this label. `index` chooses among several rows."""
        row = self.tab.get_by_text(label, exact=True).nth(index)
        return row.locator("xpath=ancestor::div[.//input][1]").locator("input:visible").all()

    def numbers(self, label, index=0):
        return [float(field.input_value()) for field in self.fields(label, index)]

    def type(self, label, numbers, index=0):
        """Fills a row's fields, but for those whose number is None.

        Wait for the effect before using another control: viser drops the first of two quick inputs.
        """
        for field, number in zip(self.fields(label, index), numbers):
            if number is not None:
                field.fill(str(number))

    def picture(self):
        """Returns a screenshot as (height, width, 3) integers."""
        return np.array(Image.open(io.BytesIO(self.tab.screenshot())).convert("RGB"), int)

    def pixel(self, point):
        """Returns where on the page a point of the model's world is drawn."""
        canvas = self.tab.locator("canvas").first.bounding_box()
        ahead = (self._look_at - self._eye) / np.linalg.norm(self._look_at - self._eye)
        right = np.cross(ahead, (0, 0, 1))
        right /= np.linalg.norm(right)
        x, y, depth = np.array([right, np.cross(ahead, right), ahead]) @ (point - self._eye)
        focal = 0.5 * canvas["height"] / math.tan(FIELD_OF_VIEW / 2)
        centre = canvas["x"] + canvas["width"] / 2, canvas["y"] + canvas["height"] / 2
        return centre[0] + focal * x / depth, centre[1] + focal * y / depth

    def drag(self, points, after_each=lambda point: None):
        """Presses the mouse on the first of some points of the world, and moves it through them."""
        mouse = self.tab.mouse
        mouse.move(*self.pixel(np.array(points[0])))
        mouse.down()
        for point in points[1:]:
            mouse.move(*self.pixel(np.array(point)))
            after_each(point)
        mouse.up()
