"""`~/get_scene`: the obstacles, attachments and rules that a robot keeps to."""

from collections.abc import Callable
from functools import partial

from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.scene import inventory
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.msg import ContactRule, Obstacle
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.messages.geometry import pose_to_msg, topic
from mink_warp_ros.srv import GetScene

_Respond = Callable[[GetScene.Response], None]


class GetSceneService:
    """A request takes its turn behind the edits. A worker writes the answer, and delays none."""

    ONCE = True

    def __init__(self, context: Context) -> None:
        self._context = context
        create_deferred_service(context.node, GetScene, "~/get_scene", self._on_request)

    def _on_request(self, request: GetScene.Request, respond: _Respond) -> None:
        context = self._context
        # Each robot of a fleet has its own world in the scene, and groups share one.
        worlds = {n.strip("/"): i for each in context.groups for i, n in enumerate(each.robots)}
        names = list(worlds)
        try:
            if context.placement is None:
                raise InvalidArgument(context.no_scene)
            if (name := request.robot.strip("/") or names[0]) not in names:
                known = f"the robots are {choices(names)}" if any(names) else "leave it empty"
                raise InvalidArgument(f"there is no robot {name!r:.100}; {known}")
            editor = context.placement.editor
            write = partial(self._write, worlds[name], request.with_points, respond)

            def pass_on() -> None:
                context.workers.submit(write, editor.scene.snapshot)

            editor.submit(pass_on, lambda _: None)
        except MinkWarpError as error:
            respond(GetScene.Response(message=f"Refused: {error}."))

    def _write(self, robot: int, with_points: bool, respond: _Respond, snapshot: Snapshot) -> None:
        locator, robots = self._context.locator, self._context.locator.robots
        response = GetScene.Response(success=True, margin=snapshot.contents.margin)
        for each in inventory.obstacles(snapshot, robot):
            obstacle = Obstacle(name=each.name, shape=each.shape, size=each.size)
            frame = (
                topic(robots[each.holder].strip("/"), each.link)
                if each.link
                else locator.world_frame
            )
            obstacle.link = each.link if each.holder == robot else frame
            obstacle.touching = each.touching
            pose = each.pose if each.link else locator.in_world(robot, each.pose)
            obstacle.pose.header.frame_id, obstacle.pose.pose = frame, pose_to_msg(pose)
            if with_points:
                obstacle.points.frombytes(each.points.astype("f4").tobytes())
                obstacle.triangles.frombytes(each.triangles.astype("u4").tobytes())
            response.obstacles.append(obstacle)
        response.rules = [ContactRule(**r._asdict()) for r in inventory.rules(snapshot, robot)]
        held = sum(bool(each.link) for each in response.obstacles)
        response.message = f"Obstacles: {len(response.obstacles)}. Attached: {held}."
        respond(response)
