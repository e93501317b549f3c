"""Converts between MoveIt's messages about the planning scene and our records of them."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from geometry_msgs.msg import Point, Pose
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AllowedCollisionMatrix,
    AttachedCollisionObject,
    CollisionObject,
    PlanningScene,
    PlanningSceneWorld,
    RobotState,
)
from shape_msgs import msg as shape_msgs

from mink_warp_ros.control.move_group.scene.records import (
    FixedFrame,
    Mesh,
    ObjectEdit,
    SceneEdit,
    SceneObject,
    Shape,
    State,
    Table,
)
from mink_warp_ros.nodes.messages.geometry import pose_fields, pose_to_msg, transform_fields
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose

PRIMITIVES = {1: "box", 2: "sphere", 3: "cylinder", 4: "cone", 5: "prism"}
_TYPES = {kind: number for number, kind in PRIMITIVES.items()}

_meshes = WeakKeyDictionary[Mesh, Any]()  # Their messages, which take long to build.


def read_scene(message: PlanningScene, is_diff: bool) -> SceneEdit:
    """Returns the edit of a message. A request's `planning_scene_diff` always `is_diff`."""
    matrix, table = message.allowed_collision_matrix, None
    if matrix.entry_names or matrix.default_entry_names or not is_diff:
        rows = [row.enabled for row in matrix.entry_values]
        defaults = matrix.default_entry_names, matrix.default_entry_values
        table = Table(matrix.entry_names, rows, *defaults)
    colours = {each.id: each.color for each in message.object_colors}
    return read_world(message.world)._replace(
        state=read_state(message.robot_state),
        matrix=table,
        replaces_world=not is_diff,
        name=message.name,
        colours={name: (c.r, c.g, c.b, c.a) for name, c in colours.items()},
        # Unlike in TF, the header names the new frame, and the child is what it is given in.
        frames=[
            FixedFrame(each.header.frame_id, each.child_frame_id, transform_fields(each.transform))
            for each in message.fixed_frame_transforms
        ],
        padding={each.link_name: each.padding for each in message.link_padding},
        scale={each.link_name: each.scale for each in message.link_scale},
    )


def read_world(message: PlanningSceneWorld) -> SceneEdit:
    objects = [*map(read_object, message.collision_objects)]
    return SceneEdit(objects, replaces_world=True, has_octomap=bool(message.octomap.octomap.data))


def read_state(message: RobotState) -> State:
    joints, virtual = message.joint_state, message.multi_dof_joint_state
    base = [(virtual.header.frame_id, transform_fields(each)) for each in virtual.transforms[:1]]
    attached = [*map(read_attached, message.attached_collision_objects)]
    return State(joints.name, joints.position, attached, message.is_diff, *base)


def read_attached(message: AttachedCollisionObject) -> ObjectEdit:
    edit, posture = read_object(message.object), message.detach_posture
    labels = {**edit.labels, "detach_posture": posture} if posture.joint_names else edit.labels
    return edit._replace(link=message.link_name, touching=message.touch_links, labels=labels)


def read_object(message: CollisionObject) -> ObjectEdit:
    primitives = [
        Shape(PRIMITIVES.get(each.type, f"primitive of type {each.type}"), tuple(each.dimensions))
        for each in message.primitives
    ]
    planes = [Shape("plane", tuple(each.coef.tolist())) for each in message.planes]
    shapes, shape_poses, fault = list[Shape](), list[WxyzXyz](), ""
    for found, given in (
        (primitives, message.primitive_poses),
        ([*map(_read_mesh, message.meshes)], message.mesh_poses),
        (planes, message.plane_poses),
    ):
        poses = [*map(pose_fields, given)]
        shape_poses += poses
        if len(poses) > len(found) and message.operation != CollisionObject.MOVE:
            fault = "it has more poses of shapes than shapes"
        shapes += [s._replace(pose=p) for s, p in zip(found, poses + [IDENTITY] * len(found))]
    if len(message.subframe_names) != len(message.subframe_poses):
        fault = "it needs one pose for each subframe's name"
    return ObjectEdit(
        message.id,
        ord(message.operation),
        message.header.frame_id,
        pose_fields(message.pose),
        tuple(shapes),
        tuple(shape_poses),
        dict(zip(message.subframe_names, map(pose_fields, message.subframe_poses))),
        labels={"type": message.type} if message.type.key or message.type.db else {},
        fault=fault,
    )


def object_to_msg(each: SceneObject, frame: str, origin: WxyzXyz = IDENTITY) -> CollisionObject:
    """Returns an object in `frame`, where its own coordinates have the pose `origin`."""
    message = name_to_msg(each)
    message.header.frame_id, message.pose = frame, pose_to_msg(compose(origin, each.pose))
    for kind, size, pose, mesh in each.shapes:
        if mesh:
            message.meshes.append(_mesh_to_msg(mesh))
            message.mesh_poses.append(pose_to_msg(pose))
        elif kind == "plane":
            message.planes.append(shape_msgs.Plane(coef=np.array(size, float)))
            message.plane_poses.append(pose_to_msg(pose))
        else:
            primitive = shape_msgs.SolidPrimitive(type=_TYPES[kind], dimensions=[*map(float, size)])
            message.primitives.append(primitive)
            message.primitive_poses.append(pose_to_msg(pose))
    message.subframe_names = [*each.subframes]
    message.subframe_poses = _poses(each.subframes.values())
    return message


def name_to_msg(each: SceneObject) -> CollisionObject:
    """Returns an object's id and type alone."""
    message = CollisionObject(id=each.name)
    if "type" in each.labels:
        message.type = each.labels["type"]
    return message


def attached_to_msg(each: SceneObject) -> AttachedCollisionObject:
    message = AttachedCollisionObject(
        link_name=each.link,
        object=object_to_msg(each, each.link),
        touch_links=sorted(each.touching),
    )
    if "detach_posture" in each.labels:
        message.detach_posture = each.labels["detach_posture"]
    return message


def matrix_to_msg(table: Table) -> AllowedCollisionMatrix:
    return AllowedCollisionMatrix(
        entry_names=table.names,
        entry_values=[AllowedCollisionEntry(enabled=row) for row in table.rows],
        default_entry_names=table.default_names,
        default_entry_values=table.default_values,
    )


def _poses(poses: Iterable[Sequence[float]]) -> list[Pose]:
    return [*map(pose_to_msg, poses)]


def _read_mesh(message: shape_msgs.Mesh) -> Shape:
    vertices = np.array([(p.x, p.y, p.z) for p in message.vertices]).reshape(-1, 3)
    faces = np.array([each.vertex_indices for each in message.triangles], np.int64).reshape(-1, 3)
    return Shape("mesh", mesh=Mesh(vertices, faces))


def _mesh_to_msg(mesh: Mesh) -> shape_msgs.Mesh:
    if mesh not in _meshes:
        triangles = (shape_msgs.MeshTriangle(vertex_indices=f) for f in mesh.faces.astype("u4"))
        vertices = [Point(x=x, y=y, z=z) for x, y, z in mesh.vertices.tolist()]
        _meshes[mesh] = shape_msgs.Mesh(triangles=[*triangles], vertices=vertices)
    return _meshes[mesh]
