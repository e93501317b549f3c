"""`World`: the planning scene as the features of `move_group` ask for it, and as messages."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from moveit_msgs.msg import LinkPadding, LinkScale, ObjectColor, PlanningScene, RobotState
from moveit_msgs.msg import PlanningSceneComponents as Parts
from std_msgs.msg import ColorRGBA

from mink_warp_ros.control.move_group.scene import editing
from mink_warp_ros.control.move_group.scene.keeper import SceneKeeper
from mink_warp_ros.control.move_group.scene.matrix import Matrix
from mink_warp_ros.control.move_group.scene.records import State
from mink_warp_ros.control.move_group.scene.view import SceneView, Workcell
from mink_warp_ros.nodes.messages.geometry import pose_to_msg
from mink_warp_ros.nodes.move_group import scene_messages
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

if TYPE_CHECKING:
    from mink_warp_ros.nodes.move_group.context import MoveGroupContext


class World:
    """The node's one scene, in MoveIt's terms. Only `view` needs the main thread.

    Attributes:
        keeper: Takes the edits.
        frame: The planning frame, in which messages give the world.
    """

    def __init__(self, context: "MoveGroupContext") -> None:
        first, values = context.first, context.first.parameters
        self._node, self._semantics = context.node, context.semantics
        self.frame = first.locator.world_frame
        placement, fixed = first.placement, frozenset(values["obstacles"] or ())
        tools = {name for name in fixed if values[f"obstacle.{name}.link"]}
        cell = Workcell(
            first.robot_model.model,
            first.scene,
            partial(first.locator.locate, 0),
            fixed,
            lambda name: name in tools or bool(placement and placement.is_locked_to_link(name)),
            {name: group.links for name, group in self._semantics.groups.items()},
            self._semantics.root_link,
            first.no_scene,
        )
        controllers = [each.controller for each in context.contexts]
        self.keeper = SceneKeeper(cell, controllers, placement, self._warn)
        first.loop.after_tick.append(self.keeper.after_tick)

    def view(self) -> Future[SceneView]:
        """Returns the scene after the edits that came before. If none waits, it is done."""
        return self.keeper.view()

    def for_request(
        self,
        view: SceneView,
        state: RobotState | None = None,
        diff: PlanningScene | None = None,
        is_to_run: bool = False,
    ) -> SceneView:
        """Returns one request's scene: after its diff, with the robot in its start state.

        If the plan `is_to_run`, the diff's joints and what it detaches do not count, as in MoveIt.

        Raises:
            Refusal: One of the two cannot be honoured.
        """
        start = State() if state is None else scene_messages.read_state(state)
        edit = None if diff is None else scene_messages.read_scene(diff, is_diff=True)
        edit = editing.from_present(edit) if edit and is_to_run else edit
        return editing.for_request(view, start, edit)

    def state_to_msg(
        self,
        view: SceneView,
        q: Sequence[float] | np.ndarray | None = None,
        attached: bool = True,
        into: RobotState | None = None,
    ) -> RobotState:
        """Returns the whole state, at the view's q or another, with what the robot holds or not.

        `into` is an empty message to fill, which is quicker than making another.
        """
        cell, message = view.cell, into or RobotState()
        joints, values = message.joint_state, view.q if q is None else np.asarray(q, float)
        positions = cell.tree.couple(values.tolist())
        joints.header.frame_id, joints.header.stamp = self.frame, self._now()
        joints.name = [*cell.joints]
        joints.position.extend(positions[joint.qpos] for joint in cell.joints.values())
        if (virtual := self._semantics.virtual_joint) and virtual.type in ("planar", "floating"):
            base = _base(view.frame(""), view.link_pose(cell.root_link))
            message.multi_dof_joint_state.header = joints.header
            message.multi_dof_joint_state.joint_names = [virtual.name]
            message.multi_dof_joint_state.transforms = [base]
        if attached:
            held = map(scene_messages.attached_to_msg, view.attached())
            message.attached_collision_objects = [*held]
        return message

    def scene_to_msg(self, view: SceneView, components: int = 0) -> PlanningScene:
        """Returns some `PlanningSceneComponents` of a scene. 0 means all."""
        message, catalog, wanted = PlanningScene(), view.catalog, components or ~0
        if wanted & Parts.SCENE_SETTINGS:
            message.name, message.robot_model_name = catalog.name, self._semantics.name
        if wanted & (Parts.ROBOT_STATE | Parts.ROBOT_STATE_ATTACHED_OBJECTS):
            attached = bool(wanted & Parts.ROBOT_STATE_ATTACHED_OBJECTS)
            message.robot_state = self.state_to_msg(view, attached=attached)
        if wanted & Parts.WORLD_OBJECT_GEOMETRY:
            origin = inverse(view.frame(""))
            write = partial(scene_messages.object_to_msg, frame=self.frame, origin=origin)
            message.world.collision_objects = [*map(write, view.objects())]
        elif wanted & Parts.WORLD_OBJECT_NAMES:
            message.world.collision_objects = [*map(scene_messages.name_to_msg, view.objects())]
        if wanted & Parts.TRANSFORMS:
            for name, pose in {**catalog.frames, self.frame: IDENTITY}.items():
                fixed = TransformStamped(child_frame_id=self.frame, transform=_transform(pose))
                fixed.header.frame_id = name
                message.fixed_frame_transforms.append(fixed)
        if wanted & Parts.ALLOWED_COLLISION_MATRIX and view.snapshot:
            message.allowed_collision_matrix = scene_messages.matrix_to_msg(Matrix(view).table())
        if wanted & Parts.LINK_PADDING_AND_SCALING:
            message.link_padding = [LinkPadding(link_name=link) for link in view.cell.links]
            message.link_scale = [LinkScale(link_name=link, scale=1.0) for link in view.cell.links]
        if wanted & Parts.OBJECT_COLORS:
            message.object_colors = [
                ObjectColor(id=name, color=ColorRGBA(r=r, g=g, b=b, a=a))
                for name, (r, g, b, a) in catalog.colours.items()
            ]
        return message

    def _now(self) -> object:
        return self._node.get_clock().now().to_msg()

    def _warn(self, sentence: str) -> None:
        self._node.get_logger().warning(sentence)


@lru_cache(1)
def _base(planning_frame: WxyzXyz, root: WxyzXyz) -> Transform:
    """Returns the virtual joint's transform. Messages share it, so none may change it."""
    return _transform(compose(inverse(planning_frame), root))


def _transform(wxyz_xyz: Sequence[float]) -> Transform:
    pose = pose_to_msg(wxyz_xyz)
    at = pose.position
    return Transform(translation=Vector3(x=at.x, y=at.y, z=at.z), rotation=pose.orientation)
