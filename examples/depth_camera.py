"""The built-in arm finds a wall with a simulated wrist camera, and then goes over it.

ros2 launch mink_warp_ros camera.launch.py
python examples/depth_camera.py
"""

import sys

import mujoco
import numpy as np
import rclpy
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header

import mink_warp_ros as mw
from mink_warp_ros.action import Move

# Only the camera knows of these boxes. Each is its centre and its half lengths.
WORLD = {"floor": ((0, 0, -0.06), (2, 2, 0.05)), "wall": ((0.55, 0, 0.17), (0.2, 0.02, 0.18))}
# The tool looks down at the wall from each side. Further down, it no longer sees the wall's top.
STOPS = [(0.45, -0.15, 0.65), (0.45, 0.15, 0.65), (0.5, 0.25, 0.15), (0.5, -0.25, 0.15)]
WIDTH, HEIGHT, FOCAL = 160, 120, 100.0  # pixels


class WristCamera:
    """Publishes what a camera at the site `tool` would see, as a driver does. MuJoCo casts rays."""

    def __init__(self, node):
        self.arm, spec = mw.load_model(), mujoco.MjSpec()
        for centre, halves in WORLD.values():
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=halves)
        self.world = spec.compile()
        self.arm_data, self.world_data = mujoco.MjData(self.arm), mujoco.MjData(self.world)
        mujoco.mj_forward(self.world, self.world_data)

        cx, cy = (WIDTH - 1) / 2, (HEIGHT - 1) / 2
        self.info = CameraInfo(width=WIDTH, height=HEIGHT, k=[FOCAL, 0, cx, 0, FOCAL, cy, 0, 0, 1])
        v, u = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
        rays = np.c_[u - cx, v - cy, np.full(u.size, FOCAL)]  # x right, y down, z ahead
        self.rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self.rng, self.state = np.random.default_rng(0), None

        self.images = node.create_publisher(Image, "ik/cameras/wrist/depth", 10)
        self.infos = node.create_publisher(CameraInfo, "ik/cameras/wrist/camera_info", 10)
        node.create_subscription(JointState, "joint_states", self.on_state, qos_profile_sensor_data)
        node.create_timer(1 / 15, self.take_picture)

    def on_state(self, state):
        self.state = state

    def take_picture(self):
        if not self.state:
            return
        for name, position in zip(self.state.name, self.state.position):
            self.arm_data.joint(name).qpos = position
        mujoco.mj_kinematics(self.arm, self.arm_data)
        lens, count = self.arm_data.site("tool"), len(self.rays)
        rays = (self.rays @ lens.xmat.reshape(3, 3).T).ravel()
        hit, ranges = np.empty(count, np.int32), np.empty(count)
        scene = self.world, self.world_data
        mujoco.mj_multiRay(*scene, lens.xpos, rays, None, True, -1, hit, ranges, None, count, 10.0)
        depth = ranges * self.rays[:, 2] + self.rng.normal(0.0, 0.001, count)
        depth[(hit < 0) | (self.rng.random(count) < 0.03)] = 0.0  # holes

        # The stamp says when the picture was taken. The node places it by the joints of that time.
        self.info.header = header = Header(stamp=self.state.header.stamp, frame_id="tool")
        image = Image(header=header, width=WIDTH, height=HEIGHT, encoding="16UC1", step=2 * WIDTH)
        image.data.frombytes(np.rint(1000 * depth.clip(0.0)).astype("<u2").tobytes())
        self.infos.publish(self.info)
        self.images.publish(image)


def main():
    rclpy.init()
    node = rclpy.create_node("depth_camera")
    WristCamera(node)
    arm = ActionClient(node, Move, "move")
    print("Waiting for ik_node...", flush=True)
    arm.wait_for_server()
    for x, y, z in STOPS:
        down = Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=1.0, w=0.0))
        goal = Move.Goal(poses=[PoseStamped(pose=down)])
        result = wait(node, wait(node, arm.send_goal_async(goal)).get_result_async()).result
        if result.code != Move.Result.SUCCEEDED:
            sys.exit(result.message)
        print(f"The tool is at ({x}, {y}, {z}).")
    rclpy.shutdown()


def wait(node, future):
    rclpy.spin_until_future_complete(node, future)
    return future.result()


if __name__ == "__main__":
    main()
