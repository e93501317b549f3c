"""With no obstacles, a move stays above the mounting plane where it can. MuJoCo measures it."""

import mujoco
import numpy as np
import pytest
from planning_support import ARM, HOME, PATIENT, arm_planner

import mink_warp_ros as mw
from evaluation.oracles.planning import densely
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.planning.launcher import Launcher
from mink_warp_ros.planning.space import Space, planned_group
from mink_warp_ros.planning.stretches import ANYWHERE, Planned, Stretch


def lowest(model, rows, base, first):
    """For each row, the least height of the capsules from geom `first` on, in the base's frame."""
    data, heights = mujoco.MjData(model), []
    for q in rows:
        data.qpos = q
        mujoco.mj_kinematics(model, data)
        up, (radii, halves) = data.body(base).xmat[2::3], model.geom_size[first:, :2].T
        centres = (data.geom_xpos[first:] - data.body(base).xpos) @ up
        heights.append((centres - abs(data.geom_xmat[first:, 2::3] @ up) * halves - radii).min())
    return np.array(heights)


def along(result):
    assert result.success, result.message
    return result.trajectory.at(np.linspace(0, result.trajectory.duration, 300))[0]


def dipping_moves(scene, count, above=0.001, below=np.inf):
    """Ends between those heights, whose straight way goes 2 cm below both and the floor."""
    rng, moves = np.random.default_rng(0), []
    q = rng.uniform(*ARM.jnt_range.T, (6000, 7))
    heights = lowest(ARM, q, "link0", 2)
    q = q[scene.is_free(q) & (heights > above) & (heights < below)]
    for ends in zip(q[::2], q[1::2]):
        heights = lowest(ARM, np.linspace(*ends, 12), "link0", 2)
        if heights.min() < min(0.0, *heights[[0, -1]]) - 0.02:
            moves.append(ends)
        if len(moves) == count:
            return moves
    raise AssertionError("too few moves go below the floor")


def test_moves_stay_above_the_floor_and_no_obstacle_appears():
    planner = arm_planner()
    for ends in dipping_moves(planner.collisions, 10):
        motion = planner.to_joints(*ends)
        assert lowest(ARM, along(motion), "link0", 2).min() > 0
        assert lowest(ARM, densely(planner.find_path(*ends).q, 0.02), "link0", 2).min() > 0
        assert planner.is_clear(motion.trajectory) and not planner.collisions.obstacles
        assert motion.clearance > planner.collisions.clearance(along(motion)).min() - 2e-3


def test_a_held_part_stays_above_the_floor_too_and_an_obstacle_ends_the_preference():
    planner = arm_planner()
    scene, moves = planner.collisions, dipping_moves(planner.collisions, 3, above=0.05)
    scene.add_sphere("part", (0, 0, 0.02), 0.02)
    scene.fix("part", "tool")
    assert all(lowest(ARM, along(planner.to_joints(*x)), "link0", 2).min() > 0 for x in moves)
    scene.add_sphere("far", (5, 0, 0), 0.02)
    assert any(lowest(ARM, along(planner.to_joints(*x)), "link0", 2).min() < 0 for x in moves)


def test_a_move_with_an_end_below_the_floor_goes_no_deeper():
    planner = arm_planner()
    for ends in dipping_moves(planner.collisions, 3, above=-0.1, below=0.0):
        heights = lowest(ARM, along(planner.to_joints(*ends)), "link0", 2)
        assert heights.min() > heights[[0, -1]].min() - 2e-3
    assert planner.to_pose(HOME, [0, 1, 0, 0, 0.45, 0, -0.1]).success


def urdf(mount="0 0 0", first='<origin xyz="0 0 0.1"/><axis xyz="0 0 1"/>'):
    """A turret with a boom that can swing through the plane. It has two balls, 0.4 m out."""
    return f"""<robot name="crane"><link name="world"/><link name="base"/><link name="turret"/>
<link name="boom"><collision><origin xyz="0 0 0.4"/><geometry><sphere radius="0.03"/></geometry>
</collision><collision><origin xyz="0.1 0 0.387298"/><geometry><sphere radius="0.03"/></geometry>
</collision></link>
<joint name="mount" type="fixed"><parent link="world"/><child link="base"/>
<origin xyz="0.3 -1 2" rpy="{mount}"/></joint>
<joint name="turn" type="revolute"><parent link="base"/><child link="turret"/>{first}
<limit lower="-3" upper="3" velocity="2" effort="1"/></joint>
<joint name="swing" type="revolute"><parent link="turret"/><child link="boom"/><axis xyz="0 1 0"/>
<limit lower="-1" upper="6" velocity="2" effort="1"/></joint></robot>"""


@pytest.fixture(scope="module")
def crane(tmp_path_factory):
    """Its planner, on a wall."""
    file = tmp_path_factory.mktemp("crane") / "crane.urdf"
    file.write_text(urdf("0 1.5707963 0"))
    return mw.MotionPlanner(mw.load_model(file), "boom", joints=["turn", "swing"])


def test_all_geoms_of_a_link_are_one_tight_pair(crane):
    """One ball starts 3 mm from a bead, and the other then passes it at the same distance."""
    crane.collisions.add_sphere("bead", (0.3 + 0.1 + 0.443, -1, 2), 0.01)
    x = np.linspace([0, 0.0], [0, -0.6], 2)
    swing = mw.Trajectory(np.array([0.0, 1.0]), np.stack([x, x[[1, 1]], 0 * x], axis=1))
    line = Planned(swing.times, swing.knots, (Stretch(1.0, x, ANYWHERE),))
    found = crane.is_clear(line, timeout=PATIENT), crane.is_clear(swing, timeout=PATIENT)
    crane.collisions.remove("bead")
    assert found == (True, False)  # A move could step aside, so there the bead is soon off limits.


@pytest.mark.parametrize(("swing", "must"), [(-0.95, False), (0.9, True)])
def test_a_pair_that_is_always_inside_its_margin_comes_nearer_only_if_it_must(crane, swing, must):
    """The boom is nearest to a wall when it is upright, and has to pass that to change sides."""
    scene, crane.timeout = crane.collisions, PATIENT
    scene.add_plane("wall", (0.7071068, 0, -0.7071068, 0, 0.3 + 1.5, 0, 0))
    scene.set_margin("boom", "wall", 3.0)
    start = [0.0, -0.9]
    motion = crane.to_joints(start, [2.0, swing])
    found = scene.clearance(along(motion))
    assert crane.is_clear(motion.trajectory)
    scene.remove("wall")
    assert (found.min() < found[[0, -1]].min() - 1e-3) == must


def test_a_move_that_has_no_way_above_the_plane_is_still_planned(crane):
    planner, model, crane.timeout = crane, crane.model, PATIENT
    assert lowest(model, along(planner.to_joints([0, 1.0], [2, -1.0])), "base", 0).min() > 0
    assert "mounting plane" not in planner.to_joints([0, 1.0], [2, -1.0]).message
    planner.timeout = 1e6  # It does not wait for a share of this.
    motion = planner.to_joints([0, 1.0], [0, 5.5])
    assert lowest(model, along(motion), "base", 0).min() < -0.3
    assert "below the mounting plane" in motion.message


def planes(model, frame):
    tools = [find_frame(model, frame)]
    space = Space(planned_group(model, tools, None, None), tools)
    return Launcher(space, mw.CollisionScene(model)).mounting.planes


@pytest.mark.parametrize(
    ("text", "up"),
    [
        (urdf(), (0, 0, 1)),
        (urdf("0 1.5707963 0"), (1, 0, 0)),
        (urdf("3.1415927 0 0"), (0, 0, -1)),
        (urdf(first='<origin xyz="0 0 0.1"/><axis xyz="0 0 -1"/>'), (0, 0, 1)),
        (urdf(first='<origin xyz="0 0.1 0"/><axis xyz="0 1 0"/>'), (0, 1, 0)),
        (urdf(first='<origin xyz="0 0 0.1"/><axis xyz="1 0 0"/>'), (0, 0, 1)),
    ],
    ids=["floor", "wall", "ceiling", "reversed axis", "y up", "level axis"],
)
def test_the_plane_is_that_of_the_base(tmp_path, text, up):
    (tmp_path / "crane.urdf").write_text(text)
    (plane,) = planes(mw.load_model(tmp_path / "crane.urdf"), "boom")
    np.testing.assert_allclose([plane.point, plane.normal], [(0.3, -1, 2), up], atol=1e-6)


def test_a_model_with_a_floor_of_its_own_needs_no_other():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
<geom type="plane" size="1 1 1" pos="0 0 -1"/><body name="boom"><joint axis="0 1 0"/>
<geom size="0.03" pos="0.4 0 0"/></body></worldbody></mujoco>""")
    assert not planes(model, "boom")
