"""The viewer's state and rules, with no page. MuJoCo judges what it would draw."""

import threading

import mujoco
import numpy as np
import pytest
from planning_support import ARM, HOME, poses_of

import mink_warp_ros as mw
from mink_warp_ros.model.loader import BUILT_IN_ARM
from mink_warp_ros.runtime.cancel import is_stopped
from mink_warp_ros.viewer.cell import full_size
from mink_warp_ros.viewer.ghost import Verdict
from mink_warp_ros.viewer.motion import Step
from mink_warp_ros.viewer.session import Session
from mink_warp_ros.viewer.start import likely_tool

LEFT, RIGHT = ([0, 1, 0, 0, 0.5, y, 0.2] for y in (0.25, -0.25))
WALL = (0.5, 0.0, 0.15), (0.15, 0.01, 0.15)


@pytest.fixture(scope="module")
def planner():
    return mw.MotionPlanner(ARM, "tool", timeout=60)


@pytest.fixture
def opened(planner):
    """Opens a session among no obstacles, and waits for its first plan."""
    sessions = []

    def open_session(*arguments):
        sessions.append(Session(planner, *arguments))
        return settled(sessions[-1])

    yield open_session
    for session in sessions:
        session.close()
    for name in planner.collisions.obstacles:
        planner.collisions.remove(name)


def settled(session):
    session.update(patience=None)
    return session


def gaps(rows, centre, half):
    """MuJoCo's least distance of each link from a box, over rows of q."""
    spec = mujoco.MjSpec.from_file(str(BUILT_IN_ARM))
    spec.worldbody.add_geom(name="box", type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half)
    model, least = spec.compile(), {}
    data, box = mujoco.MjData(model), model.geom("box").id
    for data.qpos[:] in np.atleast_2d(rows):
        mujoco.mj_kinematics(model, data)
        for geom in np.flatnonzero(model.geom_bodyid):
            link = model.body(model.geom_bodyid[geom]).name
            gap = mujoco.mj_geomDistance(model, data, geom, box, 1.0, None)
            least[link] = min(gap, least.get(link, 1.0))
    return least


def samples(motion):
    return motion.trajectory.at(np.linspace(0, motion.duration, 200))[0]


def across(session):
    session.set_target(0, LEFT)
    settled(session).start_at_ghost()
    session.set_target(0, RIGHT)
    return settled(session)


def test_an_obstacle_in_the_way_is_planned_round(opened):
    session = across(opened(HOME))
    assert session.ghost.verdict is Verdict.FREE and session.motion.seconds > 0
    ends = poses_of(ARM, "tool", [session.start, session.ghost.q])[:, 4:]
    np.testing.assert_allclose(ends, [LEFT[4:], RIGHT[4:]], atol=2e-4)
    assert min(gaps(samples(session.motion), *WALL).values()) < 0

    name = session.cell.add("box", session.targets[0, 4:], session.bodies(session.start)[:, 4:])
    assert not settled(session).motion.has_failed  # It appears where it touches nothing.
    session.cell.resize(name, 2 * np.array(WALL[1]))
    session.cell.move(name, [1, 0, 0, 0, *WALL[0]])
    assert full_size(session.scene.obstacles[name]) == (0.3, 0.02, 0.3)
    least = min(gaps(samples(settled(session).motion), *WALL).values())
    assert 0.009 <= session.motion.clearance <= least
    session.cell.move(name, [1, 0, 0, 0, 1.5, 0, 0.15])  # The links are then nearer to each other.
    least = min(gaps(samples(settled(session).motion), (1.5, 0, 0.15), WALL[1]).values())
    assert session.motion.clearance < 0.5 < least
    assert session.motion.from_obstacles == pytest.approx(least, abs=2e-3)


@pytest.mark.parametrize("is_live", [True, False])
def test_the_ghost_tells_collisions_and_reach_apart(opened, is_live):
    session = opened(HOME)
    session.is_live = is_live
    session.scene.add_box("wall", *WALL)
    session.set_target(0, [0, 1, 0, 0, *WALL[0]])
    assert settled(session).ghost.verdict is Verdict.COLLIDES
    link, other = session.blamed
    assert other == "wall" and gaps(session.ghost.q, *WALL)[link] < 0
    if is_live:
        assert session.motion.sentence == f"The goal collides: '{link}' and 'wall' touch."
    with pytest.raises(mw.InvalidArgument, match="reachable and free"):
        session.start_at_ghost()

    session.set_target(0, [0, 1, 0, 0, 2.0, 0, 0.3])
    assert settled(session).ghost.verdict is Verdict.OUT_OF_REACH and not session.blamed
    assert poses_of(ARM, "tool", [session.ghost.q])[0, 4] > 0.6  # It stretches towards the pose.
    session.set_target(0, LEFT)
    assert settled(session).ghost.verdict is Verdict.FREE
    assert (session.motion is not None) == is_live
    session.plan()
    assert settled(session).motion.duration > 0


def test_a_start_that_collides_can_be_left(opened):
    session = opened(HOME)
    session.scene.add_sphere("ball", session.targets[0, 4:], 0.05)
    session.set_target(0, LEFT)
    assert settled(session).motion.status is mw.PlanStatus.START_COLLIDES
    assert "ball" in session.blamed and session.ghost.verdict is Verdict.FREE
    session.start_at_ghost()
    assert not settled(session).motion.has_failed and not session.blamed


def test_playing_runs_in_real_time_and_stops_at_the_end(opened):
    session = across(opened(HOME))
    session.toggle_playing()
    session.update(0.1)
    np.testing.assert_array_equal(session.q, session.motion.trajectory.at(0.1)[0][0])
    session.update(100.0)
    assert not session.is_playing and np.allclose(session.q, session.ghost.q)
    session.toggle_playing()
    assert session.is_playing and session.time == 0


def test_an_edit_stops_a_slow_plan_and_its_result_is_never_shown(planner):
    began = threading.Event()

    def slow():
        began.set()
        while not is_stopped():
            threading.Event().wait(0.005)
        return [Step(planner.to_pose(HOME, RIGHT))]

    session = Session(planner, HOME, slow)
    assert began.wait(60)
    session.update(patience=0)
    assert session.is_planning and session.motion is None
    session.set_target(0, LEFT)
    end = samples(settled(session).motion)[-1:]
    np.testing.assert_allclose(poses_of(ARM, "tool", end)[0, 4:], LEFT[4:], atol=2e-4)
    session.close()


def test_a_given_trajectory_is_judged_and_planned_anew_after_an_edit(opened, planner):
    straight = across(opened(HOME)).motion
    planner.collisions.add_box("wall", *WALL)
    given = mw.Trajectory(straight.trajectory.times, straight.trajectory.knots)
    session = opened(given.knots[0, 0], given)
    assert session.motion.trajectory is given and session.motion.has_failed
    assert gaps(samples(straight), *WALL)[session.blamed[0]] < 0 and session.blamed[1] == "wall"
    planner.collisions.move("wall", (0.5, 0.0, 0.16))
    assert not settled(session).motion.has_failed
    assert min(gaps(samples(session.motion), (0.5, 0.0, 0.16), WALL[1]).values()) > 0.009
    np.testing.assert_allclose(session.ghost.q, given.knots[-1, 0])


def test_bad_edits_change_nothing(opened):
    session = opened(HOME)
    session.scene.add_box("wall", *WALL)
    before = session.scene.obstacles, session.targets.tolist()
    for edit in (
        lambda: session.cell.resize("wall", (0.1, -1, 0.1)),
        lambda: session.cell.move("wall", (1, 0, 0, 0, 500, 0, 0)),
        lambda: session.cell.move("gone", (1, 0, 0, 0, 0, 0, 0)),
        lambda: session.set_target(0, [1, 0, 0, 0, np.nan, 0, 0]),
    ):
        with pytest.raises(mw.MinkWarpError):
            edit()
    assert (session.scene.obstacles, session.targets.tolist()) == before


@pytest.mark.filterwarnings("ignore::mink_warp_ros.ModelWarning")
@pytest.mark.parametrize(
    ("file", "tool"),
    [
        ("ur5", "tool0"),
        ("panda", "panda_hand"),
        ("panda_franka_ros", "panda_hand_tcp"),
        ("kuka_iiwa14", "tool0"),
        ("kinova_gen3_2f85", "gen3_end_effector_link"),
        ("so101", "gripper_frame_link"),
    ],
)
def test_the_default_tool_is_the_makers(shared_robots, file, tool):
    assert likely_tool(mw.load_model(shared_robots / "urdf" / f"{file}.urdf")) == tool
