"""Round trips of `move_group`'s services, beside a bare echo of the same types.

Run it as `python -m benchmarks.sections.node.move_group`. The last line is the result, as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from rclpy.node import Node
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.moveit_rig import ARM, READY, panda_config, start_move_group
from evaluation.rigs.ros_graph import Graph, pose_message
from evaluation.rigs.ros_support import COMPILED
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.nodes.core.process import run

from ...page import duration

if find_spec("moveit_msgs"):
    from moveit_msgs import msg
    from moveit_msgs.srv import GetMotionPlan, GetPositionIK
    from shape_msgs.msg import SolidPrimitive

    SERVICES = {"plan_kinematic_path": GetMotionPlan, "compute_ik": GetPositionIK}

CALLS, WARM_UP, PAUSE = 200, 10, 0.013
TIP = "panda_link8"
WALL = {"shape": "box", "size": [0.3, 0.02, 0.3], "pose": [0.5, 0.0, 0.15]}


class Echo(Node):
    """Answers each service at once, with a response that is ready made."""

    def __init__(self, plan: "GetMotionPlan.Response", ik: "GetPositionIK.Response") -> None:
        super().__init__("echo")
        for (name, kind), answer in zip(SERVICES.items(), (plan, ik)):
            self.create_service(kind, f"echo/{name}", lambda *_, answer=answer: answer)
        self.get_logger().info("Ready")


def plan_request(pose: np.ndarray) -> "GetMotionPlan.Request":
    """Returns what `MoveGroupInterface` sends for a pose, but at full speed."""
    stamped, request = pose_message(pose), GetMotionPlan.Request()
    common = {"header": stamped.header, "link_name": TIP, "weight": 1.0}
    ball = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[1e-4])
    region = msg.BoundingVolume(primitives=[ball], primitive_poses=[stamped.pose])
    angles = {f"absolute_{axis}_axis_tolerance": 1e-3 for axis in "xyz"}
    turn = msg.OrientationConstraint(orientation=stamped.pose.orientation, **angles, **common)
    turn.parameterization = turn.ROTATION_VECTOR
    place = msg.PositionConstraint(constraint_region=region, **common)
    plan = request.motion_plan_request
    plan.group_name, plan.allowed_planning_time, plan.start_state.is_diff = "panda_arm", 5.0, True
    plan.goal_constraints = [
        msg.Constraints(position_constraints=[place], orientation_constraints=[turn])
    ]
    return request


def ik_request(pose: np.ndarray) -> "GetPositionIK.Request":
    """Returns what pymoveit2 sends."""
    request = GetPositionIK.Request()
    ik = request.ik_request
    ik.group_name, ik.avoid_collisions, ik.pose_stamped = "panda_arm", True, pose_message(pose)
    ik.robot_state.joint_state = JointState(name=ARM, position=READY)
    return request


def caller(graph: Graph, kind: type, name: str) -> Callable[[object], tuple[float, object]]:
    """Returns a function that pauses, calls the service, and gives the seconds and the answer."""
    client = graph.client.create_client(kind, name)
    graph.until(client.service_is_ready)
    graph.idle(1.0)  # The server must have found the client too.

    def call(request: object) -> tuple[float, object]:
        graph.idle(PAUSE)
        began, future = time.perf_counter(), client.call_async(request)
        graph.until(future.done)
        return time.perf_counter() - began, future.result()

    return call


def library(config: dict) -> tuple[list[np.ndarray], Callable[[np.ndarray], float]]:
    """Returns seeded poses that can be reached, and a function that times a plan to one."""
    model = mw.load_model(config["robot_description"], package_dirs=config["package_dirs"])
    srdf = config["robot_description_semantic"].replace('"floating"', '"fixed"')
    scene = mw.CollisionScene(model, srdf=Inline("the SRDF", srdf), margin=0.02)
    scene.add_box("wall", WALL["pose"], np.divide(WALL["size"], 2))
    planner, start = mw.MotionPlanner(model, TIP, collisions=scene), np.array([*READY, 0, 0])
    rng, (lower, upper) = np.random.default_rng(0), model.jnt_range[:7].T
    q = np.tile(start, (4 * CALLS, 1))
    q[:, :7] = rng.uniform(lower + 0.1, upper - 0.1, (len(q), 7))
    free = q[scene.clearance(q) > 0.02][: CALLS + WARM_UP]

    def plan(pose: np.ndarray) -> float:
        time.sleep(PAUSE)
        began = time.perf_counter()
        planner.to_pose(start, pose)
        return time.perf_counter() - began

    return [frame_pose(model, TIP, row) for row in free], plan


def main() -> None:
    if not find_spec("moveit_msgs"):
        print(json.dumps({"skipped": "it needs moveit_msgs and control_msgs"}))
        return
    config = panda_config()
    poses, plan = library(config)
    with Graph() as graph:
        node, _ = start_move_group(graph, config, obstacles=["wall"], obstacle={"wall": WALL})
        graph.ready(node, COMPILED)
        requests = [[make(pose) for pose in poses] for make in (plan_request, ik_request)]
        ours = [caller(graph, kind, name) for name, kind in SERVICES.items()]
        answers = [[call(x)[1] for x in each[:WARM_UP]] for call, each in zip(ours, requests)]
        answers[0].sort(key=lambda x: len(_points(x)))
        typical = [serialize_message(each[WARM_UP // 2]).hex() for each in answers]
        graph.ready(graph.run(sys.executable, "-m", __spec__.name, *typical), "Ready")
        echoes = [caller(graph, kind, f"echo/{name}") for name, kind in SERVICES.items()]
        rows = []
        for name, call, echo, each in zip(SERVICES, ours, echoes, requests):
            is_plan, samples, solved = name == "plan_kinematic_path", [], 0
            for pose, request in zip(poses, each):
                seconds, answer = call(request)
                solved += getattr(answer, "motion_plan_response", answer).error_code.val == 1
                samples.append((seconds, echo(request)[0], plan(pose) if is_plan else 0.0))
            own, bare, planning = np.median(samples[WARM_UP:], axis=0)
            rows.append(
                {
                    "Service, median": f"`{name}`",
                    "move_group": duration(own),
                    "Echo": duration(bare),
                    "Planning": duration(planning) if is_plan else None,
                    "Less planning, over the echo": f"{(own - planning) / bare:.2f}×",
                    "Solved": f"{solved} of {len(poses)}",
                }
            )
    notes = (
        "A simulated Panda beside a wall, and random poses that it can reach. The echo returns a "
        "typical answer of move_group, ready made. Planning is timed on MotionPlanner itself, "
        "outside the node. All three take turns, each after a pause."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


def _points(answer: "GetMotionPlan.Response") -> list:
    return answer.motion_plan_response.trajectory.joint_trajectory.points


if __name__ == "__main__" and sys.argv[1:]:  # The echo, with its answers.
    given = zip(sys.argv[1:], SERVICES.values())
    ready_made = [deserialize_message(bytes.fromhex(data), kind.Response) for data, kind in given]
    sys.exit(run(partial(Echo, *ready_made), []))
elif __name__ == "__main__":
    main()
