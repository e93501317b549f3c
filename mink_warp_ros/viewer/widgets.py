"""The viewer's two composite controls, and how an input reaches the viewer's thread."""

import html
import math
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import numpy as np
import viser
from transforms3d.euler import euler2quat

from .cell_file import xyz_rpy
from .robot import Rgba, place, rgb

Field = Any
"""One of viser's inputs. mypy takes their `value` to be read-only."""

Post = Callable[[Callable[[], object]], None]
"""Has the viewer's thread make a call. Calls are made in the order in which they were posted."""


def posting(
    post: Post, action: Callable[[Any], object], read: Callable[[Any], Any] = lambda it: it.value
) -> Callable[[Any], Coroutine]:
    """Returns a viser callback that posts `action` with what `read` takes from the control.

    It is a coroutine, since viser runs those in order. Changes that Python made are left out.
    """

    async def callback(event: Any) -> None:
        if event.client_id is not None:
            post(partial(action, read(event.target)))

    return callback


class Text:
    """Lines of plain text. They may hold names from a model, so all markup in them is escaped."""

    def __init__(self, gui: viser.GuiApi, lines: int = 0) -> None:
        self._handle = gui.add_html("")
        self._lines = lines  # It keeps this height, so that the controls below it stay in place.

    def show(self, text: str, rgba: Rgba = (0.1, 0.1, 0.1)) -> None:
        style = (
            f"margin: 0 0.85em 0.5em; font-size: 0.875em; line-height: 1.4; color: rgb{rgb(rgba)};"
            f"min-height: {1.4 * self._lines:g}em; white-space: pre-wrap; overflow-wrap: anywhere"
        )
        self._handle.content = f'<p style="{style}">{html.escape(text)}</p>'


class PoseControl:
    """A handle to drag in the scene, and fields for the same pose in the panel.

    Args:
        on_change: Is posted each wxyz_xyz that the user gives.
    """

    def __init__(
        self,
        server: viser.ViserServer,
        path: str,
        scale: float,
        post: Post,
        on_change: Callable[[Sequence[float]], object],
    ) -> None:
        self._on_change = on_change
        self._handle = server.scene.add_transform_controls(path, scale, depth_test=False)
        self._position: Field = server.gui.add_vector3("Position, m", (0.0, 0.0, 0.0), step=0.001)
        self._angles: Field = server.gui.add_vector3(
            "Rotation, °", (0.0, 0.0, 0.0), step=0.1, hint="Roll, pitch and yaw, as in URDF"
        )
        # The poses that the handle and the fields show. Neither is sent what the user gave it.
        self._in_handle = self._in_fields = np.full(7, math.nan)
        self._handle.on_update(posting(post, self._dragged, lambda it: [*it.wxyz, *it.position]))
        self._position.on_update(posting(post, partial(self._typed, is_position=True)))
        self._angles.on_update(posting(post, partial(self._typed, is_position=False)))

    def show(self, pose: Sequence[float] | None) -> None:
        """Shows a pose, or for None hides the controls."""
        for control in (self._handle, self._position, self._angles):
            control.visible = pose is not None
        if pose is None:
            return
        if not np.allclose(pose, self._in_handle, 0.0, 1e-6):
            self._in_handle = np.array(pose)
            place(self._handle, pose)
        if not np.allclose(pose, self._in_fields, 0.0, 1e-6):
            self._in_fields, numbers = np.array(pose), np.array(xyz_rpy(pose))
            self._position.value = numbers[:3].round(3) + 0.0
            self._angles.value = np.degrees(numbers[3:]).round(1) + 0.0

    def _dragged(self, pose: Sequence[float]) -> None:
        if not np.array_equal(pose, self._in_handle):  # Taking hold and letting go are no edits.
            self._in_handle = np.array(pose)
            self._on_change(pose)

    def _typed(self, numbers: Sequence[float], is_position: bool) -> None:
        now = self._in_fields.tolist()
        pose = (
            [*now[:4], *numbers] if is_position else [*euler2quat(*np.radians(numbers)), *now[4:]]
        )
        self._on_change(pose)
        self._in_fields = np.array(pose)
