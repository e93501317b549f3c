"""Splits a message into steps, in MoveIt's order, and applies them to a view."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene import objects
from mink_warp_ros.control.move_group.scene.matrix import Matrix
from mink_warp_ros.control.move_group.scene.records import (
    FixedFrame,
    ObjectEdit,
    Operation,
    SceneEdit,
    State,
    Table,
)
from mink_warp_ros.control.move_group.scene.shapes import unit_pose
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.transforms import LARGEST, compose, inverse

_AS_MEASURED = 0.01  # rad or m by which a start state may differ, and still be the robot's own
_SAME_BASE = 0.01  # m, and likewise for a quaternion


class Step(NamedTuple):
    """The part of a message that succeeds or is refused alone.

    Attributes:
        kind: What it is about, in words. `name` says which one, if there are several.
        apply: Returns the view after it, or raises `MinkWarpError`.
        edit: The operation, if it is one on an object.
    """

    kind: str
    name: str
    apply: Callable[[SceneView], SceneView]
    edit: ObjectEdit | None = None

    @property
    def subject(self) -> str:
        return f"{self.kind} '{self.name:.100}'" if self.name else self.kind


OBJECT, ATTACHED = "object", "attached object"  # two kinds of step


def steps(edit: SceneEdit) -> Iterator[Step]:
    """Yields the steps of a message. Finish them with `settled`."""
    for frame in edit.frames:
        yield Step("fixed frame", frame.name, partial(_with_frame, frame))
    if edit.state.is_complete:
        yield Step("the robot's state", "", partial(_without_unlisted, edit))
    for each in edit.state.attached:
        yield Step(ATTACHED, each.name, partial(objects.edit_attached, edit=each), each)
    if edit.replaces_world:
        yield Step("the world", "", partial(_without_others, edit.objects))
    if edit.matrix is not None:
        yield Step("the allowed collision matrix", "", partial(_with_matrix, edit.matrix))
    if edit.padding or edit.scale:
        yield Step("link_padding or link_scale", "", partial(_unpadded, edit))
    if edit.name or edit.colours:
        yield Step("the colours", "", partial(_with_looks, edit))
    for each in edit.objects:
        yield Step(OBJECT, each.name, partial(objects.edit_world, edit=each), each)
    if edit.has_octomap:
        yield Step("the octomap", "", _refuse_octomap)


def settled(view: SceneView) -> SceneView:
    """Returns the view once new objects have their entries of the matrix."""
    return Matrix(view).with_newcomers() if view.snapshot else view


def applied(view: SceneView, edit: SceneEdit) -> SceneView:
    """Returns the view after a whole message, or raises a `Refusal` that names the fault.

    One that removes every object by name clears the scene, and so spares the parts of the cell.
    """
    before = view
    for step in steps(edit):
        try:
            view = step.apply(view)
        except MinkWarpError as error:
            if isinstance(error, objects.Stays) and _clears(before, edit):
                continue
            code = error.code if isinstance(error, Refusal) else ErrorCode.FAILURE
            raise Refusal(code, f"{step.subject}: {error}") from None
    return settled(view)


def _clears(view: SceneView, edit: SceneEdit) -> bool:
    edits = (*edit.objects, *edit.state.attached)
    removed = {each.name for each in edits if each.operation == Operation.REMOVE}
    return all(each.name in removed for each in (*view.objects(), *view.attached()))


def from_present(diff: SceneEdit) -> SceneEdit:
    """Returns the diff of a plan that is to run: it may add to what the robot holds, no more."""
    held = [each for each in diff.state.attached if each.operation != Operation.REMOVE]
    return diff._replace(state=State(attached=held))


def for_request(view: SceneView, state: State, diff: SceneEdit | None = None) -> SceneView:
    """Returns the scene of one request: after its `diff`, with the robot in its start state.

    A complete state drops the held objects that it does not list, except tools. One that lists none
    and has the measured joints is the robot as it is, which still holds them.
    """
    measured, snapshot = view.q, view.snapshot
    if diff:
        view = applied(_with_joints(view, diff.state), diff)
    view = _with_joints(view, state)
    if state.is_complete and (state.attached or abs(view.q - measured).max() > _AS_MEASURED):
        listed = {each.name for each in state.attached}
        held = (each.name for each in view.attached() if each.name not in listed)
        view = objects.without(view, [name for name in held if not view.cell.is_tool(name)])
    if state.attached:
        view = applied(view, SceneEdit(state=State(attached=state.attached)))
    if view.snapshot is snapshot or not view.snapshot:
        return view
    return replace(view, snapshot=view.snapshot.seen_from(0), is_private=True)


def _with_joints(view: SceneView, state: State) -> SceneView:
    """Returns the view with the joints that a state names. Mimic joints follow their leaders."""
    cell, invalid = view.cell, partial(Refusal, ErrorCode.INVALID_ROBOT_STATE)
    if len(state.names) != len(state.positions):
        raise invalid(
            f"the state has {len(state.names)} names, and {len(state.positions)} positions"
        )
    if state.base:
        _check_base(view, *state.base)
    if not state.names:
        return view
    q = view.q.tolist()
    for name, position in zip(state.names, state.positions):
        if name not in cell.joints:
            raise invalid(f"there is no joint '{name:.100}'; joints: {choices(cell.joints)}")
        if not abs(position) < LARGEST:
            raise invalid(f"the state has {position} for '{name}'")
        q[cell.joints[name].qpos] = position
    unknown = view.unknown.difference(state.names)
    return replace(view, q=np.array(cell.tree.couple(q)), unknown=unknown)


def _check_base(view: SceneView, frame: str, pose: Sequence[float]) -> None:
    """Refuses a virtual joint that puts the robot's root link where it is not."""
    given = compose(view.frame(frame), unit_pose(pose))
    error = compose(inverse(view.link_pose(view.cell.root_link)), given)
    if math.hypot(*error[1:]) > _SAME_BASE:
        cause = "the state's virtual joint moves the robot's base, which only TF may do"
        raise Refusal(ErrorCode.INVALID_ROBOT_STATE, cause)


def _with_frame(frame: FixedFrame, view: SceneView) -> SceneView:
    pose = compose(view.frame(frame.parent), unit_pose(frame.pose))
    frames = {**view.catalog.frames, frame.name.lstrip("/"): compose(inverse(view.frame("")), pose)}
    return replace(view, catalog=view.catalog._replace(frames=frames))


def _without_unlisted(edit: SceneEdit, view: SceneView) -> SceneView:
    """Detaches the held objects that a message has in the world, and drops those that it lacks.

    What MoveIt's clients did not make is never dropped.
    """
    listed = {each.name for each in edit.state.attached}
    in_world = {each.name for each in edit.objects if each.operation == Operation.ADD}
    for name in [each.name for each in view.attached() if each.name not in listed]:
        if name in in_world:
            view = objects.edit_attached(view, ObjectEdit(name, Operation.REMOVE))
        elif objects.is_own(view, name):
            view = objects.without(view, [name])
    return view


def _without_others(listed: Sequence[ObjectEdit], view: SceneView) -> SceneView:
    kept = {each.name for each in listed if each.operation == Operation.ADD}
    return objects.without(view, set(objects.own_objects(view)) - kept)


def _with_matrix(table: Table, view: SceneView) -> SceneView:
    if view.snapshot:
        return Matrix(view).replaced(table)
    if table.names:
        raise InvalidArgument(view.cell.no_scene)
    return view


def _unpadded(edit: SceneEdit, view: SceneView) -> SceneView:
    changed = [link for link, metres in edit.padding.items() if metres != 0.0]
    if changed := changed + [link for link, factor in edit.scale.items() if factor != 1.0]:
        raise InvalidArgument(
            f"links keep their own size, so {choices(changed):.200} must have a padding of 0 and a "
            "scale of 1; set 'collision_margin' instead"
        )
    return view


def _with_looks(edit: SceneEdit, view: SceneView) -> SceneView:
    name, colours = edit.name or view.catalog.name, {**view.catalog.colours, **edit.colours}
    return replace(view, catalog=view.catalog._replace(name=name, colours=colours))


def _refuse_octomap(_: SceneView) -> SceneView:
    raise InvalidArgument("it cannot be read; publish its points as a cloud on '~/points'")
