"""A viewer in the browser: drag a tool, edit the cell, and plan. It commands no robot.

`session.py`, `motion.py`, `ghost.py`, `cell.py` and `cell_file.py` hold the state and the rules,
and never import viser. The rest draws them.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from ..collision import CollisionScene
from ..exceptions import InvalidArgument, MinkWarpError, MissingMeshes, ModelWarning
from ..planning import MotionPlanner, MotionResult
from ..planning.stretches import Planned
from ..runtime.inputs import numbers
from ..trajectory import Trajectory
from .cell_file import CellFile
from .session import Session
from .start import default_start, likely_tool

if TYPE_CHECKING:
    from .server import Viewer

HOST, PORT, CELL = "127.0.0.1", 8080, "cell.yaml"


def show(
    model: mujoco.MjModel,
    scene: CollisionScene | bool | None = None,
    trajectory: Trajectory | MotionResult | None = None,
    *,
    frames: str | Sequence[str] | None = None,
    q: Any = None,
    save_as: str | os.PathLike[str] = CELL,
    host: str = HOST,
    port: int = PORT,
    block: bool | None = None,
    browser: bool = True,
    **options: Any,
) -> "Viewer":
    """Shows a robot, its obstacles and a motion in the browser, to drag, plan and play.

    Args:
        scene: It is shown and edited in place, and later edits from Python show too. By default it
            is a new one with the robot alone. False checks nothing.
        trajectory: A motion to play, with a column for each entry of q, or a planner's result.
        frames: The tools to drag. By default, the one that looks most like a tool.
        q: The start, without a trajectory. By default the first keyframe, or the rest position.
        save_as: Where "Save the cell" writes. If that file exists, a number is added to the name.
        host: The address to listen on. Anyone who reaches it can use the page.
        port: If it is taken or 0, a free one is used.
        block: Whether to serve until Ctrl-C. By default a script does, and a notebook or a prompt
            goes on at once.
        browser: Whether to open the page, where there is a screen and no notebook.
        options: More arguments of `MotionPlanner`, such as `offset` or `joint_limits`.

    Returns:
        The viewer, with its `url` and `close()`.
    """
    if not isinstance(model, mujoco.MjModel):
        raise InvalidArgument(f"model must come from load_model, not be a {type(model).__name__}")
    check_address(host, port)
    file, shown = CellFile(save_as), _read_trajectory(model, trajectory)
    if shown and q is not None:
        raise InvalidArgument("give q or a trajectory, which has its own start, but not both")
    frames = likely_tool(model) if frames is None else frames
    try:
        planner = MotionPlanner(model, frames, collisions=scene, **options)
    except MissingMeshes as error:
        cause = str(error).rpartition("; or pass")[0]
        warnings.warn(f"collisions are not checked: {cause}", ModelWarning, stacklevel=2)
        planner = MotionPlanner(model, frames, collisions=False, **options)
    q = shown.knots[0, 0] if shown else q
    start = default_start(planner) if q is None else _finite(q, (model.nq,), "q")

    viewer = serve(Session(planner, start, shown), file, host, port)
    is_notebook = "ipykernel" in sys.modules
    if browser and not is_notebook:
        viewer.open_browser()
    if (
        not (is_notebook or hasattr(sys, "ps1") or sys.flags.interactive)
        if block is None
        else block
    ):
        viewer.wait()
    return viewer


def check_address(host: str, port: int) -> None:
    """Raises if viser is missing or the address is of no use, before any wait for a compiler."""
    try:
        from .server import free_port
    except ImportError as error:
        raise MinkWarpError(f'the viewer needs viser: pip install "viser~=1.1" ({error})') from None
    free_port(host, port)


def serve(session: Session, file: CellFile, host: str, port: int) -> "Viewer":
    """Returns a running viewer of a session."""
    from .server import Viewer

    return Viewer(session, file, host, port)


def _read_trajectory(model: mujoco.MjModel, given: object) -> Trajectory | None:
    """Returns a checked trajectory that starts at time 0."""
    if isinstance(given, MotionResult):
        if given.trajectory is None:
            raise InvalidArgument(f"that result has no trajectory: {given.message}")
        given = given.trajectory
    if given is None:
        return None
    if not isinstance(given, Trajectory):
        raise InvalidArgument(f"trajectory must be a Trajectory, not a {type(given).__name__}")
    count = max(np.size(given.times), 1)
    order = min(max(np.shape(given.knots)[1], 1), 3) if np.ndim(given.knots) == 3 else 3
    times = _finite(given.times, (count,), "the trajectory's times")
    knots = _finite(given.knots, (count, order, model.nq), "the trajectory's knots")
    if (np.diff(times) <= 0).any():
        raise InvalidArgument("the trajectory's times must increase")
    return (
        given
        if isinstance(given, Planned) and not times[0]
        else Trajectory(times - times[0], knots)
    )


def _finite(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = numbers(values, name, InvalidArgument)
    if array.shape != shape or not np.isfinite(array).all():
        raise InvalidArgument(f"{name} must be finite and of shape {shape}; it has {array.shape}")
    return array.astype(float)
