"""Real robot files, read by load_model and by Pinocchio."""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pinocchio as pin
import pytest

import mink_warp_ros as mw
from mink_warp_ros.model import metadata

pytestmark = pytest.mark.filterwarnings("ignore::mink_warp_ros.exceptions.ModelWarning")

MAKERS = """anymal_c baxter dual_iiwa14 kinova_gen3_2f85 kuka_iiwa14 panda panda_franka_ros pr2
    so101 unitree_g1 unitree_go2 ur5""".split()  # noqa: SIM905
WITH_MESHES = [
    "ur_description/urdf/ur5_robot.urdf",
    "panda_description/urdf/panda.urdf",
    "baxter_description/urdf/baxter.urdf",  # .DAE
    "pr2_description/urdf/pr2.urdf",
    "talos_data/robots/talos_reduced.urdf",  # Mirrored by a negative scale.
]


def random_state(model, oracle, rng):
    """The same joint values in both libraries."""
    data, q = mujoco.MjData(model), pin.neutral(oracle)
    for name, joint in zip(oracle.names[1:], oracle.joints[1:]):
        angle = data.joint(name).qpos[0] = rng.uniform(-2, 2)
        q[joint.idx_q :][: joint.nq] = angle if joint.nq == 1 else (np.cos(angle), np.sin(angle))
    mujoco.mj_kinematics(model, data)
    return data, q


def check_against_pinocchio(path):
    model, oracle = mw.load_model(path), pin.buildModelFromUrdf(str(path))
    robot = ElementTree.parse(path).getroot()
    assert model.nv == oracle.nv

    data, q = random_state(model, oracle, np.random.default_rng(0))
    placed = oracle.createData()
    pin.framesForwardKinematics(oracle, placed, q)
    for link in robot.findall("link"):
        pose = placed.oMf[oracle.getFrameId(link.get("name"), pin.FrameType.BODY)]
        body = data.body(link.get("name"))
        np.testing.assert_allclose(body.xpos, pose.translation, atol=1e-12)
        np.testing.assert_allclose(body.xmat.reshape(3, 3), pose.rotation, atol=1e-12)

    speeds = metadata.velocity_limits(model)
    for name, joint in zip(oracle.names[1:], oracle.joints[1:]):
        assert bool(model.joint(name).limited[0]) == (joint.nq == 1)
        if joint.nq == 1:
            ends = oracle.lowerPositionLimit[joint.idx_q], oracle.upperPositionLimit[joint.idx_q]
            np.testing.assert_allclose(model.joint(name).range, ends, atol=1e-11)
        speed = oracle.velocityLimit[joint.idx_v]
        assert speeds.get(name) == (speed if 0 < speed < 1e300 else None)

    assert model.neq == len(robot.findall("joint/mimic"))
    return model, data, oracle, q


@pytest.mark.parametrize("name", MAKERS)
def test_makers_files_keep_links_and_limits(shared_robots, name):
    path = shared_robots / "urdf" / f"{name}.urdf"
    model, *_ = check_against_pinocchio(path)
    assert mw.load_model(path, floating_base=True).nv == model.nv + 6


@pytest.mark.parametrize("file", WITH_MESHES[:2])
def test_valid_inertias_give_the_same_dynamics(example_robots, file):
    model, data, oracle, q = check_against_pinocchio(example_robots / file)
    mujoco.mj_forward(model, data)
    dofs = [model.joint(name).dofadr[0] for name in oracle.names[1:]]
    inertia = np.zeros((model.nv, model.nv))
    for column, unit in zip(inertia, np.eye(model.nv)):
        mujoco.mj_mulM(model, data, column, unit)
    expected = pin.crba(oracle, oracle.createData(), q)
    np.testing.assert_allclose(inertia[np.ix_(dofs, dofs)], expected, atol=1e-10)


@pytest.mark.parametrize("file", WITH_MESHES)
def test_collision_meshes_lie_where_assimp_puts_them(example_robots, file):
    check_meshes(example_robots / file, example_robots.parents[1])


def check_meshes(path, packages):
    model, oracle = mw.load_model(path), pin.buildModelFromUrdf(str(path))
    shapes = pin.buildGeomFromUrdf(
        oracle, str(path), pin.GeometryType.COLLISION, package_dirs=[str(packages)]
    )
    data, q = random_state(model, oracle, np.random.default_rng(1))
    placed = shapes.createData()
    pin.updateGeometryPlacements(oracle, oracle.createData(), shapes, placed, q)
    assert not metadata.missing_collision_meshes(model)
    assert np.count_nonzero(model.geom_contype) == shapes.ngeoms

    directions = np.random.default_rng(2).normal(size=(3, 50))
    for shape, pose in zip(shapes.geometryObjects, placed.oMg):
        link, _, index = shape.name.rpartition("_")
        geom = data.geom(f"{link}/collision{index}")
        mesh = model.geom_dataid[geom.id]
        if mesh < 0:
            np.testing.assert_allclose(geom.xpos, pose.translation, atol=1e-12)
            continue
        ours = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        ours = ours @ geom.xmat.reshape(3, 3).T + geom.xpos
        theirs = shape.geometry.vertices() @ pose.rotation.T + pose.translation
        support = (ours @ directions).max(axis=0), (theirs @ directions).max(axis=0)
        np.testing.assert_allclose(*support, atol=1e-5, err_msg=shape.name)


def test_the_built_in_arm_has_the_pandas_kinematics_and_limits(example_robots):
    arm = mw.load_model()
    oracle = pin.buildModelFromUrdf(str(example_robots / WITH_MESHES[1]))
    data, placed = mujoco.MjData(arm), oracle.createData()
    data.qpos = np.random.default_rng(3).uniform(*arm.jnt_range.T)
    mujoco.mj_kinematics(arm, data)
    pin.framesForwardKinematics(oracle, placed, np.append(data.qpos, [0, 0]))
    flange = placed.oMf[oracle.getFrameId("panda_link8")]
    np.testing.assert_allclose(data.site("tool").xpos, flange.translation, atol=1e-12)
    np.testing.assert_allclose(data.site("tool").xmat, flange.rotation.ravel(), atol=1e-12)
    np.testing.assert_array_equal(arm.jnt_range[:, 0], oracle.lowerPositionLimit[:7])
    np.testing.assert_array_equal(arm.jnt_range[:, 1], oracle.upperPositionLimit[:7])
    assert list(metadata.velocity_limits(arm).values()) == list(oracle.velocityLimit[:7])

    data.qpos = arm.key("home").qpos
    mujoco.mj_forward(arm, data)
    assert data.ncon == 0
