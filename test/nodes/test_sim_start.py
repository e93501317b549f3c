"""Where `sim_node` starts. MuJoCo judges whether that is free."""

import itertools

import mujoco
import numpy as np
import pytest
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState

import mink_warp_ros as mw
from mink_warp_ros.nodes.sim_node import SimNode

ARM = mw.load_model()
HOME = ARM.key("home").qpos
PANDA_READY = [0, -0.785398, 0, -2.35619, 0, 1.5707, 0.785398]


@pytest.fixture
def start(ros):
    def first_state(**parameters):
        given = [Parameter(name, value=value) for name, value in parameters.items()]
        ros.add(SimNode(context=ros.context, parameter_overrides=given))
        states = ros.record(JointState, "joint_states")
        return np.array(ros.wait(lambda: states)[0].position)

    return first_state


@pytest.fixture
def panda(example_robots):
    return example_robots / "panda_description"


def least_gap(model, q):
    """Between links that have at least one moving link between them."""
    data, depth = mujoco.MjData(model), np.zeros(model.nbody, int)
    data.qpos[: len(q)] = q
    mujoco.mj_kinematics(model, data)
    for body in range(1, model.nbody):
        depth[body] = depth[model.body_parentid[body]] + model.body_jntnum[body]
    level, geoms = depth[model.geom_bodyid], np.flatnonzero(model.geom_contype)
    pairs = (pair for pair in itertools.combinations(geoms, 2) if np.ptp(level[list(pair)]) > 1)
    return min(mujoco.mj_geomDistance(model, data, a, b, 1.0, None) for a, b in pairs)


def test_a_panda_does_not_start_at_its_zero_which_collides(start, panda):
    model = mw.load_model(file := panda / "urdf/panda.urdf")
    assert least_gap(model, np.clip(0, *model.jnt_range.T)) < 0
    q = start(model=str(file))
    assert least_gap(model, q) > 0.005
    assert (model.jnt_range[:8, 0] < q).all() and (q < model.jnt_range[:8, 1]).all()


def test_a_panda_starts_at_the_state_of_its_srdf(start, panda):
    q = start(model=str(panda / "urdf/panda.urdf"), srdf=str(panda / "srdf/panda.srdf"))
    np.testing.assert_allclose(q[:7], PANDA_READY)


def test_the_built_in_arm_starts_at_home_which_is_free(start):
    assert np.array_equal(start(), HOME) and least_gap(ARM, HOME) > 0


def test_it_starts_clear_of_the_obstacles(start):
    data = mujoco.MjData(ARM)
    data.qpos = HOME
    mujoco.mj_kinematics(ARM, data)
    centre = data.site("tool").xpos.copy()
    ball = {"shape": "sphere", "size": [0.1], "pose": centre.tolist()}
    data.qpos = start(obstacles=["ball"], **{f"obstacle.ball.{k}": v for k, v in ball.items()})
    mujoco.mj_kinematics(ARM, data)
    assert np.linalg.norm(data.site("tool").xpos - centre) > 0.11


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [0.5, *HOME[1:]]),
        ({"start": "stowed"}, [-1.0, *HOME[1:]]),
        ({"start": "[1, 0, 0, -1, 0, 1, 0]"}, [1, 0, 0, -1, 0, 1, 0]),
        ({"start": [0.1, 0.2], "joints": ["joint2", "joint1"]}, [0.2, 0.1, *HOME[2:]]),
        ({"start": "0.1 0.2", "frames": ["link2"]}, [0.1, 0.2, *HOME[2:]]),
    ],
)
def test_the_start_is_chosen_by_name_or_by_numbers(start, tmp_path, given, expected):
    state = '<group_state name="{}" group="arm"><joint name="joint1" value="{}"/></group_state>'
    text = f"<robot>{state.format('stowed', -1)}{state.format('Home', 0.5)}</robot>"
    (srdf := tmp_path / "arm.srdf").write_text(text)
    np.testing.assert_allclose(start(srdf=str(srdf), **given), expected)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"start": "hom"}, "joint7, or be one of home"),
        ({"start": "0,0"}, "a number for each of joint1"),
        ({"start": "0,-45,0,-135,0,90,45"}, "'joint2'.*-0.7854"),
        ({"start_joints": ["joint1"], "start_positions": [90.0]}, "radians"),
        ({"start_joint": ["joint1"]}, "did you mean 'start_joints'"),
    ],
)
def test_a_bad_start_is_refused(start, given, words):
    with pytest.raises(mw.InvalidArgument, match=words):
        start(**given)
