"""`ik_node` among obstacles, and in a short soak."""

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge, densely
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.ik_client import QUICK, Client, pose_message
from evaluation.trials import soak
from mink_warp_ros.collision.obstacles import Obstacle
from mink_warp_ros.msg import IKStatus

ARM = mw.load_model()


def test_obstacles_from_parameters_and_from_the_topic_block_targets(ros):
    table = {"size": [0.6, 1.0, 0.2], "pose": [0.5, 0.0, 0.2]}
    ros.start("ik_node", **QUICK, obstacles=["table"], obstacle={"table": table})
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    start = arm.pose()

    def stays_clear_of(obstacle):
        judge = Judge(ARM, {"it": obstacle})
        for message in arm.trajectories[::3]:
            assert judge.least(densely(np.array([p.positions for p in message.points]))) > 0

    arm.send(shifted(start, 0.15, 0, -0.45))
    arm.until(IKStatus.BLOCKED)
    stays_clear_of(Obstacle("box", (1, 0, 0, 0, 0.5, 0, 0.2), (0.3, 0.5, 0.1)))
    arm.send(start)
    arm.arrives(start)

    wall = Marker(
        ns="cell", id=3, type=Marker.CUBE, pose=pose_message([1, 0, 0, 0, 0, 0.35, 0.5]).pose
    )
    wall.scale.x, wall.scale.y, wall.scale.z = 3.0, 0.02, 3.0
    arm.publish("/ik/obstacles", MarkerArray(markers=[wall, Marker(type=Marker.CUBE)]))
    arm.until(IKStatus.REJECTED, words="scale")
    arm.publish("/ik/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETE)]))
    arm.send(beyond := shifted(start, 0, 0.5, 0))
    arm.until(IKStatus.BLOCKED, words="'cell/3'")
    stays_clear_of(Obstacle("box", (1, 0, 0, 0, 0, 0.35, 0.5), (1.5, 0.01, 1.5)))

    arm.publish("/ik/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    arm.arrives(beyond)
    arm.check_trajectories()


def test_a_short_soak():
    outcome = soak.soak(8.0)
    assert outcome.trajectories > 0 and outcome.rejections > 0
    assert (outcome.broken, outcome.dropped, outcome.exit_code) == (0, 0, 0)
    assert outcome.growth < soak.FLAT
