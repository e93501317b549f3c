"""`~/solve` and `~/batch_targets` on a real ik_node, judged by MuJoCo's kinematics."""

import array
import itertools
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from toy_robots import TURRET

import mink_warp_ros as mw
from evaluation.rigs.control_rig import frame_pose
from evaluation.rigs.ik_client import SOLVING
from mink_warp_ros.msg import BatchSolutions, BatchTargets, IKStatus
from mink_warp_ros.nodes.features.solve_service import MAX_PENDING
from mink_warp_ros.nodes.messages.pose_batch import MAX_ROWS, SLICE_ROWS
from mink_warp_ros.srv import Solve

MODEL = mw.load_model()
JOINTS = [f"joint{i}" for i in range(1, 8)]
BASE = [1.0, 2.0, 0.5, 0.3, -0.2, 1.0]  # of the robot "b"
IDS = itertools.count(2**40)


def random_joints(rows):
    return np.random.default_rng(rows).uniform(*MODEL.jnt_range.T, (rows, 7))


def tool_poses(joints, base=(0.0,) * 6):
    """Rows of x y z qx qy qz qw."""
    data, places, matrices = mujoco.MjData(MODEL), [], []
    for data.qpos[:] in joints:
        mujoco.mj_kinematics(MODEL, data)
        places.append(data.site_xpos[0].copy())
        matrices.append(data.site_xmat[0].reshape(3, 3).copy())
    turn = Rotation.from_euler("xyz", base[3:])
    return np.hstack(
        [turn.apply(places) + base[:3], (turn * Rotation.from_matrix(matrices)).as_quat()]
    )


def assert_same(poses, wanted):
    assert np.linalg.norm(poses[:, :3] - wanted[:, :3], axis=1).max() < 1e-3
    turns = Rotation.from_quat(poses[:, 3:]) * Rotation.from_quat(wanted[:, 3:]).inv()
    assert turns.magnitude().max() < 1e-2


def floats(values):
    return array.array("f", np.asarray(values, np.float32).tobytes())


def stamped(row, frame=""):
    message = PoseStamped()
    message.header.frame_id = frame
    p, q = message.pose.position, message.pose.orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = map(float, row)
    return message


@pytest.fixture(scope="module")
def ik(ros_module):
    ros = ros_module
    ros.start("sim_node", robots=["a", "b"])
    process = ros.start(
        "ik_node",
        robots=["a", "b"],
        base_poses={"b": BASE},
        avoid_collisions=False,
        **SOLVING,
    )
    answers = ros.record(BatchSolutions, "ik/batch_solutions")
    statuses = ros.record(IKStatus, "a/ik_status")
    targets = ros.publisher(BatchTargets, "ik/batch_targets", 100)
    any_targets = ros.publisher(BatchTargets, "ik/batch_targets/any")
    ros.wait(lambda: statuses)

    def send(poses, layout=BatchTargets.XYZW, seeds=(), topic=targets, **fields):
        message = BatchTargets(id=next(IDS), quaternion_layout=layout, **fields)
        message.poses, message.seeds = floats(poses), floats(seeds)
        topic.publish(message)
        return lambda: next((answer for answer in answers if answer.id == message.id), None)

    def solve(*poses, **fields):
        return ros.call(Solve, "ik/solve", Solve.Request(targets=poses, **fields))

    def batch(*args, **fields):
        return ros.wait(send(*args, **fields))

    return SimpleNamespace(**locals())


def test_the_service_takes_each_pose_in_its_own_frame(ik):
    joints = random_joints(2)
    local, world = tool_poses(joints), tool_poses(joints, BASE)
    far = [5, 0, 0, 0, 0, 0, 1]
    answer = ik.solve(
        stamped(world[0], "world"),
        stamped(local[1], "link0"),
        stamped(far, "link0"),
        stamped([0.4, 0, 0.4, 0, 0, 0, 0], "link0"),
        robot="b",
    )
    assert answer.error == "" and list(answer.success) == [True, True, False, False]
    assert all(solution.name == JOINTS for solution in answer.solutions)
    reached = tool_poses([solution.position for solution in answer.solutions])
    assert_same(reached[:2], local)
    assert answer.position_error[2] == pytest.approx(np.linalg.norm(reached[2, :3] - far[:3]), 1e-3)


def test_the_service_stays_near_a_seed_given_in_any_order(ik):
    joints = random_joints(1)
    seed = JointState(name=JOINTS[::-1], position=(joints[0, ::-1] + 0.01).tolist())
    answer = ik.solve(stamped(tool_poses(joints)[0]), seed=seed)
    np.testing.assert_allclose(answer.solutions[0].position, joints[0], atol=0.05)


@pytest.mark.parametrize(
    ("count", "frame", "fields", "cause"),
    [
        (0, "", {}, "0 targets"),
        (257, "", {}, "257 targets"),
        (1, "moon", {}, "moon"),
        (1, "", {"robot": "c"}, "unknown robot 'c'; choose from a, b"),
        (1, "", {"seed": JointState(name=["knee"], position=[0.0])}, "no joint 'knee'"),
        (1, "", {"seed": JointState(name=["joint1"])}, "1 names and 0 positions"),
        (1, "", {"seed": JointState(name=["joint1"], position=[np.nan])}, "'joint1' is nan"),
    ],
)
def test_the_service_names_what_is_wrong(ik, count, frame, fields, cause):
    answer = ik.solve(*[stamped([0.4, 0, 0.4, 1, 0, 0, 0], frame)] * count, **fields)
    assert cause in answer.error and not answer.solutions and not answer.success


def test_both_layouts_give_the_same_joints_and_bad_rows_fail_alone(ik):
    poses = tool_poses(random_joints(200), BASE)
    poses[3, 0], poses[4, 3:], poses[5, 2], poses[6, 1] = np.nan, 0, 40, np.inf
    xyzw = ik.batch(poses, robot="b")
    wxyz = ik.batch(poses[:, [0, 1, 2, 6, 3, 4, 5]], BatchTargets.WXYZ, robot="b")
    assert xyzw.joint_names == JOINTS and xyzw.positions == wxyz.positions
    good = np.array(xyzw.success, bool)
    assert np.flatnonzero(~good).tolist() == [3, 4, 5, 6]
    assert np.isfinite(xyzw.positions).all()
    assert_same(tool_poses(np.reshape(xyzw.positions, (-1, 7))[good], BASE), poses[good])


def test_seeds_stay_with_their_rows_across_slices(ik):
    joints = random_joints(SLICE_ROWS + 5)
    answer = ik.batch(tool_poses(joints), seeds=joints)
    np.testing.assert_allclose(np.reshape(answer.positions, (-1, 7)), joints, atol=0.02)
    one = ik.batch(tool_poses(joints[[0, 0]]), seeds=joints[0])
    np.testing.assert_allclose(np.reshape(one.positions, (2, 7)), joints[[0, 0]], atol=0.02)


def test_any_solution_is_the_first_that_is_found_and_later_requests_get_the_nearest(ik):
    poses, home = tool_poses(random_joints(300)), MODEL.key("home").qpos
    answers = [ik.batch(poses, seeds=home, topic=t) for t in (ik.any_targets, ik.targets)]
    first, nearest = (np.reshape(answer.positions, (-1, 7)) for answer in answers)
    assert all(all(answer.success) for answer in answers)
    assert_same(tool_poses(first), poses)
    extra = np.linalg.norm(first - home, axis=1) - np.linalg.norm(nearest - home, axis=1)
    assert extra.min() > -1e-3 and extra.mean() > 0.3
    assert "layout is 0" in ik.batch(poses, layout=0, topic=ik.any_targets).error


def test_an_empty_batch_gets_an_empty_answer(ik):
    answer = ik.batch([])
    assert answer.error == "" and len(answer.success) == 0


@pytest.mark.parametrize(
    ("length", "fields", "cause"),
    [
        (15, {}, "15, not a multiple of 7"),
        (7 * (MAX_ROWS + 1), {}, "1,000,001 rows; the limit is 1,000,000"),
        (7, {"layout": 0}, "quaternion_layout is 0"),
        (14, {"seeds": [0] * 8}, "seeds is 8; choose from 0, 7, 14"),
        (7, {"frame_id": "moon"}, "moon"),
    ],
)
def test_a_bad_batch_is_answered_with_its_cause(ik, length, fields, cause):
    answer = ik.batch(np.zeros(length), **fields)
    assert cause in answer.error and len(answer.positions) == 0


def test_tracking_and_other_requests_go_on_during_a_large_batch(ik):
    out_of_reach = np.tile([2.0, 0, 0.5, 1, 0, 0, 0], (MAX_ROWS, 1))  # Each uses every restart.
    large = [ik.send(out_of_reach)]
    target = [0.35, 0.1, 0.5, 1, 0, 0, 0]
    small = ik.batch([target])
    assert list(small.success) == [1]
    assert not large[0]() or ik.answers.index(small) < ik.answers.index(large[0]())

    def while_busy(condition):
        """However fast the machine is, the worker always has a large batch in hand."""
        while sum(answer() is None for answer in large) < 2:
            large.append(ik.send(out_of_reach))
        return condition()

    assert while_busy(lambda: list(ik.solve(stamped(target)).success)) == [True]
    ik.ros.publisher(PoseStamped, "a/target_pose").publish(stamped(target))
    ik.ros.wait(lambda: while_busy(lambda: ik.statuses[-1].code == IKStatus.REACHED))

    # One more than fit, whether or not the large ones end meanwhile.
    queued = [ik.send(out_of_reach[: 8 * SLICE_ROWS]) for _ in range(MAX_PENDING + 1)]
    ik.ros.wait(lambda: any(answer() and answer().error.startswith("busy") for answer in queued))
    assert ik.process.stop() == 0


def test_the_service_keeps_the_limits_that_tracking_keeps(ros, tmp_path):
    limits = tmp_path / "joint_limits.yaml"
    limits.write_text("joint_limits: {spin: {min_position: 0.5}, knuckle: {max_position: 0.4}}")
    options = {"frames": ["tip"], "joint_limits": limits, **SOLVING}
    ros.start("ik_node", robot_description=TURRET, **options)
    model = mw.load_model(TURRET)
    poses = [frame_pose(model, "tip", [-1.0, 0.3, bend, 2 * bend]) for bend in (0.1, 0.5)]
    targets = [stamped(pose[[4, 5, 6, 1, 2, 3, 0]]) for pose in poses]
    answer = ros.call(Solve, "ik/solve", Solve.Request(targets=targets))
    assert list(answer.success) == [True, False]
    np.testing.assert_allclose(answer.solutions[0].position, [2 * np.pi - 1, 0.3, 0.1], atol=5e-3)
