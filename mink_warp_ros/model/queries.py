"""Queries on a model's tree, under the names that mink gives them. Lists of ids are ascending."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from mink_warp_ros.exceptions import InvalidArgument, InvalidKeyframe, InvalidMocapBody, choices
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.joints import FREE, Joints


def get_freejoint_dims(model: mujoco.MjModel) -> tuple[list[int], list[int]]:
    """Returns the indices of all free joints' entries: those in q, and those in a velocity."""
    free = [joint for joint in Joints(model) if joint.type == FREE]
    return [i for j in free for i in j.entries], [dof for j in free for dof in j.dofs]


def get_body_body_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of a body's children."""
    return [body for body in _owned(model.body_parentid, [body_id]) if body]


def get_body_geom_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of a body's own geoms."""
    return _owned(model.geom_bodyid, [body_id])


def get_body_joint_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of a body's own joints."""
    return _owned(model.jnt_bodyid, [body_id])


def get_subtree_body_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of a body and of all its descendants."""
    subtree = {int(body_id)}
    for body in range(body_id + 1, model.nbody):  # A parent comes before its children.
        if model.body_parentid[body] in subtree:
            subtree.add(body)
    return sorted(subtree)


def get_subtree_geom_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of the geoms of a body and its descendants."""
    return _owned(model.geom_bodyid, get_subtree_body_ids(model, body_id))


def get_subtree_joint_ids(model: mujoco.MjModel, body_id: int) -> list[int]:
    """Returns the ids of the joints of a body and its descendants."""
    return _owned(model.jnt_bodyid, get_subtree_body_ids(model, body_id))


def custom_configuration_vector(
    model: mujoco.MjModel, key_name: str | None = None, **kwargs: ArrayLike
) -> np.ndarray:
    """Returns `qpos0` or a keyframe, with each joint that a keyword names set to its value."""
    q, joints = model.qpos0.copy() if key_name is None else keyframe(model, key_name), Joints(model)
    for name, value in kwargs.items():
        joint = joints.named(name)
        width, entries = len(joint.entries), np.atleast_1d(value)
        if entries.shape != (width,):
            raise InvalidArgument(f"joint {name!r} takes shape {(width,)}, not {entries.shape}")
        q[joint.qpos : joint.qpos + width] = entries
    return q


def move_mocap_to_frame(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    mocap_name: str,
    frame_name: str | int,
    frame_type: str,
) -> None:
    """Puts a mocap body where a frame was at the last forward kinematics of `data`."""
    mocap, frame = mocap_id(model, mocap_name), find_frame(model, frame_name, frame_type)
    body = data.xpos[frame.body], data.xquat[frame.body]
    result = data.mocap_pos[mocap], data.mocap_quat[mocap]
    mujoco.mju_mulPose(*result, *body, frame.position, frame.wxyz)


def keyframe(model: mujoco.MjModel, name: str) -> np.ndarray:
    """Returns a copy of a keyframe's q, or raises `InvalidKeyframe`."""
    names = [model.key(i).name for i in range(model.nkey)]
    if name not in names:
        raise InvalidKeyframe(f"the model has no keyframe {name!r}; valid names: {choices(names)}")
    return np.array(model.key(name).qpos)


def mocap_id(model: mujoco.MjModel, name: str) -> int:
    """Returns a mocap body's row in `data.mocap_pos`, or raises `InvalidMocapBody`."""
    ids = {model.body(body).name: int(i) for body, i in enumerate(model.body_mocapid) if i >= 0}
    if name not in ids:
        raise InvalidMocapBody(f"the model has no mocap body {name!r}; valid names: {choices(ids)}")
    return ids[name]


def _owned(owner: np.ndarray, bodies: list[int]) -> list[int]:
    return [int(i) for i in np.flatnonzero(np.isin(owner, bodies))]
