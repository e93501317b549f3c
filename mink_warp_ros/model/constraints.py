"""Finds what ties joints together besides mimic joints: other equalities, and tendons' ranges."""

from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np

from .joints import Joint, Joints

_Eq, _Wrap = mujoco.mjtEq, mujoco.mjtWrap


class Constraint(NamedTuple):
    """An active equality of a MuJoCo model, or the range of a tendon."""

    description: str  # names it in a message
    joints: set[Joint]  # the independent joints that it depends on
    equality: int | None  # its id; None for a tendon's range
    tendons: list[int]  # the ids of the tendons that it involves
    periodic: bool  # whether whole turns of its joints leave it unchanged


def constraints_on(tree: Joints, joints: Iterable[Joint]) -> list[Constraint]:
    """Returns the constraints that moving `joints` can break.

    Equalities to a mocap body are left out, since that is a target and not a part of the robot.
    """
    model, moving = tree.model, set(joints)
    mimics = {joint.equality for joint in tree.followers}
    found = [_equality(tree, int(i)) for i in np.flatnonzero(model.eq_active0) if i not in mimics]
    for i in np.flatnonzero(model.tendon_limited).tolist():
        name = f"the range of tendon {model.tendon(i).name or i!r}"
        found.append(Constraint(name, _on_tendon(tree, i), None, [i], False))
    return [constraint for constraint in found if constraint.joints & moving]


def with_tied_joints(tree: Joints, joints: list[Joint], allowed: list[Joint]) -> list[Joint]:
    """Returns those of `allowed` that are in `joints`, or are tied to them by constraints."""
    moving = [joint for joint in allowed if joint in joints]
    tied = set(moving).union(*(c.joints for c in constraints_on(tree, moving))) & set(allowed)
    return moving if len(tied) == len(moving) else with_tied_joints(tree, list(tied), allowed)


def tendon_path(model: mujoco.MjModel, tendon: int) -> list[tuple[int, int, float]]:
    """Returns a tendon's elements, each as its `mjtWrap`, its object's id and its coefficient."""
    start = model.tendon_adr[tendon]
    part = slice(start, start + model.tendon_num[tendon])
    columns = model.wrap_type, model.wrap_objid, model.wrap_prm
    return list(zip(*(column[part].tolist() for column in columns)))


def _equality(tree: Joints, i: int) -> Constraint:
    model = tree.model
    kind, tendons = _Eq(model.eq_type[i]), []
    ids = [int(index) for index in (model.eq_obj1id[i], model.eq_obj2id[i]) if index >= 0]
    if kind == _Eq.mjEQ_JOINT:
        joints = set(tree.independent(ids))
    elif kind == _Eq.mjEQ_TENDON:
        joints, tendons = {joint for tendon in ids for joint in _on_tendon(tree, tendon)}, ids
    elif kind in (_Eq.mjEQ_CONNECT, _Eq.mjEQ_WELD):
        bodies = model.site_bodyid[ids] if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE else ids
        to_mocap = (model.body_mocapid[model.body_rootid[bodies]] >= 0).any()
        joints = set() if to_mocap else _between(tree, bodies)
    else:  # an equality on a flex
        vertices = model.flex_vertbodyid[model.flex_vertadr[ids[0]] :][: model.flex_vertnum[ids[0]]]
        joints = _between(tree, vertices[vertices >= 0])
    name = f"{kind.name.removeprefix('mjEQ_').lower()} equality {model.equality(i).name or i!r}"
    return Constraint(name, joints, i, tendons, kind in (_Eq.mjEQ_CONNECT, _Eq.mjEQ_WELD))


def _on_tendon(tree: Joints, tendon: int) -> set[Joint]:
    """Returns the independent joints that change a tendon's length."""
    model, joints, bodies = tree.model, [], []
    for kind, index, _ in tendon_path(model, tendon):
        if kind == _Wrap.mjWRAP_JOINT:
            joints.append(index)
        elif kind != _Wrap.mjWRAP_PULLEY:
            owners = model.site_bodyid if kind == _Wrap.mjWRAP_SITE else model.geom_bodyid
            bodies.append(owners[index])
    return set(tree.independent(joints)) | _between(tree, bodies)


def _between(tree: Joints, bodies: Iterable[int]) -> set[Joint]:
    """Returns the independent joints that move some of the bodies, but not all."""
    above = [set(tree.above(body)) for body in bodies] or [set()]
    return {joint.leader or joint for joint in set.union(*above) - set.intersection(*above)}
