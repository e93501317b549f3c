"""Looks up frames: a body, geom or site, as a fixed offset from a body."""

from typing import NamedTuple

import mujoco
import numpy as np

from ..exceptions import InvalidFrame, UnsupportedFrame, choices

SUPPORTED_FRAMES = ("body", "geom", "site")
FRAME_TO_ENUM = {kind: getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}") for kind in SUPPORTED_FRAMES}
FRAME_TO_POS_ATTR = {"body": "xpos", "geom": "geom_xpos", "site": "site_xpos"}
FRAME_TO_XMAT_ATTR = {"body": "xmat", "geom": "geom_xmat", "site": "site_xmat"}


class Frame(NamedTuple):
    """A frame fixed to `body`, at `position` (metres) and `wxyz` in the body's own frame."""

    body: int
    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    wxyz: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)


def frame_names(model: mujoco.MjModel, frame_type: str) -> list[str]:
    """Returns the names of all frames of one type, by id. An unnamed frame gives ""."""
    return [getattr(model, frame_type)(i).name for i in range(getattr(model, f"n{frame_type}"))]


def check_frame_type(frame_type: str) -> str:
    """Returns `frame_type` if it is in `SUPPORTED_FRAMES`, or raises `UnsupportedFrame`."""
    if frame_type not in SUPPORTED_FRAMES:
        raise UnsupportedFrame(
            f"unknown frame type {frame_type!r}; valid types: {choices(SUPPORTED_FRAMES)}"
        )
    return frame_type


def find_frame(
    model: mujoco.MjModel, name: str | int | Frame, frame_type: str | None = None
) -> Frame:
    """Returns the frame with that name or id, or raises `InvalidFrame`.

    Without a type, a name is looked for among sites, then bodies, then geoms. An id needs a type.
    """
    if isinstance(name, Frame):
        return name
    kinds = ("site", "body", "geom") if frame_type is None else (check_frame_type(frame_type),)
    for kind in kinds:
        names = frame_names(model, kind)
        if isinstance(name, int | np.integer) and frame_type and 0 <= name < len(names):
            return _frame(model, kind, int(name))
        if name and name in names:
            return _frame(model, kind, names.index(name))
    valid = choices(n for kind in kinds for n in frame_names(model, kind))
    raise InvalidFrame(f"the model has no {frame_type or 'frame'} {name!r}; valid names: {valid}")


def _frame(model: mujoco.MjModel, kind: str, index: int) -> Frame:
    if kind == "body":
        return Frame(index)
    item = getattr(model, kind)(index)
    return Frame(int(item.bodyid[0]), tuple(item.pos.tolist()), tuple(item.quat.tolist()))
