"""`mink-warp-ros demo`: `ik_node` takes a simulated arm round a wall, and through some poses."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

import mujoco
import numpy as np
import rclpy
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.action import ActionClient
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from transforms3d.euler import euler2quat

from mink_warp_ros.action import Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.model.loader import BUILT_IN_ARM
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.geometry import pose_to_msg

# x, y, z in metres, then roll, pitch, yaw in degrees.
POSES = (
    (0.45, 0.00, 0.45, 180, 0, 0),
    (0.40, 0.30, 0.30, 180, 0, 30),
    (0.55, 0.10, 0.60, 180, -40, 0),
    (0.40, -0.35, 0.35, 160, 0, -45),
    (0.30, 0.00, 0.55, 180, 0, -20),
)
# The wall's centre and full lengths, and the tool's position on either side of it.
WALL = (0.50, 0.0, 0.15), (0.30, 0.02, 0.30)
BESIDE_WALL = (0.50, 0.25, 0.15), (0.50, -0.25, 0.15)
POSITION_TOLERANCE = 1e-3  # m
ORIENTATION_TOLERANCE = 1e-2  # rad
_START_TIMEOUT = 600.0  # s, for compiling kernels on a slow machine
_MOVE_TIMEOUT = 30.0  # s
_RETRIES = 2  # of a move that ends because the simulated arm got its commands late

# Each of these would add a network transport.
_NETWORK_SETTINGS = (
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "ROS_AUTOMATIC_DISCOVERY_RANGE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
)


def _isolate() -> str:
    """Keeps the demo off the network, and so away from real robots. Returns its namespace."""
    for name in _NETWORK_SETTINGS:
        os.environ.pop(name, None)
    os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "SHM"
    os.environ["ROS_DOMAIN_ID"] = str(random.randrange(215, 232))
    return f"/demo_{os.getpid()}"


class _Client:
    """Starts both nodes, and checks the simulated arm with MuJoCo."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._namespace = _isolate()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._start("sim_node")
        wall = [f"obstacle.wall.{k}:={list(v)}" for k, v in zip(("pose", "size"), WALL)]
        settings = "obstacles:=[wall]", *wall, "pose_services:=false", "switchable_solvers:=false"
        self._start("ik_node", *(word for setting in settings for word in ("-p", setting)))

        spec = mujoco.MjSpec.from_file(str(BUILT_IN_ARM))
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, pos=WALL[0], size=np.divide(WALL[1], 2)
        )
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._wall = int(np.flatnonzero(self._model.geom_bodyid == 0)[0])
        self._least_gap = 1.0  # m, between the arm and the wall
        self.status: IKStatus | None = None
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        cleanup.callback(rclpy.try_shutdown)
        self._node = rclpy.create_node("demo", namespace=self._namespace)
        cleanup.callback(self._node.destroy_node)
        self._node.create_subscription(JointState, "joint_states", self._on_state, 1)
        self._node.create_subscription(IKStatus, "ik_status", self._on_status, 1)
        self._targets = self._node.create_publisher(PoseStamped, "target_pose", 1)
        self._moves = ActionClient(self._node, Move, "move")
        cleanup.callback(self._moves.destroy)
        if not self._wait(self._connected, _START_TIMEOUT):
            raise MinkWarpError(f"ik_node was not ready after {_START_TIMEOUT:.0f} s")

    def _start(self, name: str, *arguments: str) -> None:
        code = f"import sys; from mink_warp_ros.nodes.{name} import main; sys.exit(main())"
        options = ["--ros-args", "-r", f"__ns:={self._namespace}", "--log-level", "warn"]
        process = subprocess.Popen([sys.executable, "-P", "-c", code, *options, *arguments])
        self._processes[name] = self._cleanup.enter_context(process)
        self._cleanup.callback(process.terminate)

    def _on_state(self, state: JointState) -> None:
        for name, position in zip(state.name, state.position):
            self._data.joint(name).qpos = position
        model, data = self._model, self._data
        mujoco.mj_kinematics(model, data)
        for link in np.flatnonzero(model.geom_bodyid):
            gap = mujoco.mj_geomDistance(model, data, link, self._wall, self._least_gap, None)
            self._least_gap = min(gap, self._least_gap)

    def _on_status(self, status: IKStatus) -> None:
        self.status = status

    def _connected(self) -> bool:
        heard = self._targets.get_subscription_count() > 0
        return self.status is not None and heard and self._moves.server_is_ready()

    def _wait(self, condition: Callable[[], bool], limit: float) -> bool:
        deadline = time.monotonic() + limit
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise MinkWarpError(f"{name} ended with exit code {process.returncode}")
            if time.monotonic() > deadline:
                return False
            rclpy.spin_once(self._node, timeout_sec=0.1)
        return True

    def errors(self, target: np.ndarray) -> tuple[float, float]:
        """Returns how far the simulated tool is from the target, in metres and radians."""
        tool, quaternion, turn = self._data.site("tool"), np.empty(4), np.empty(3)
        mujoco.mju_mat2Quat(quaternion, tool.xmat)
        mujoco.mju_subQuat(turn, target[:4], quaternion)
        return math.dist(tool.xpos, target[4:]), math.hypot(*turn)

    def go_round_wall(self) -> tuple[str, float]:
        """Returns what went wrong, if anything, and the arm's least distance from the wall."""
        failure = ""
        for position in BESIDE_WALL:
            failure = failure or self._plan_and_go(pose_to_msg((0, 1, 0, 0, *position)))
        return failure, self._least_gap

    def _plan_and_go(self, pose: Pose, retries: int = _RETRIES) -> str:
        goal = self._moves.send_goal_async(Move.Goal(poses=[PoseStamped(pose=pose)]))
        if self._wait(goal.done, _MOVE_TIMEOUT):
            answer = goal.result().get_result_async()
            if self._wait(answer.done, _MOVE_TIMEOUT):
                result = answer.result().result
                if result.code == Move.Result.FAULT and retries:
                    print(f"{result.message} Is the computer busy? Trying again.", flush=True)
                    return self._plan_and_go(pose, retries - 1)
                return "" if result.code == Move.Result.SUCCEEDED else str(result.message)
        return "The node did not answer."

    def move(self, target: np.ndarray) -> bool:
        """Publishes the target once, and waits until both the node and MuJoCo call it reached."""

        def reached() -> bool:
            if self.status is None or self.status.code != IKStatus.REACHED:
                return False
            distance, angle = self.errors(target)
            return distance <= POSITION_TOLERANCE and angle <= ORIENTATION_TOLERANCE

        self._targets.publish(PoseStamped(pose=pose_to_msg(target)))
        return self._wait(reached, _MOVE_TIMEOUT)


def main() -> int:
    """Returns 0 only if the wall was passed without a touch, and every pose was reached."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The nodes must not outlive this.
    print("Starting ik_node and sim_node. The first run compiles kernels.", flush=True)
    reached = 0
    with ExitStack() as cleanup:
        client = _Client(cleanup)
        failure, gap = client.go_round_wall()
        outcome = (
            f"FAILED. {failure}" if failure else f"done, never nearer than {1e3 * gap:.0f} mm."
        )
        print(f"A planned move round a wall: {outcome}\nTracking:", flush=True)
        print("     x      y      z   roll  pitch    yaw   error mm  error mrad  solve us")
        for *position, roll, pitch, yaw in POSES:
            target = np.array([*euler2quat(*np.radians([roll, pitch, yaw])), *position])
            success = client.move(target)
            status = client.status
            assert status is not None
            distance, angle = client.errors(target)
            reached += success
            print(
                *(f"{metres:6.2f}" for metres in position),
                *(f"{degrees:6d}" for degrees in (roll, pitch, yaw)),
                f"{1e3 * distance:10.3f} {1e3 * angle:11.3f} {1e6 * status.solve_time:9.1f} ",
                "reached" if success else f"NOT REACHED: {status.message}",
                flush=True,
            )
    print(f"Reached {reached} of {len(POSES)} poses.")
    return 0 if reached == len(POSES) and not failure and gap > 0 else 1
