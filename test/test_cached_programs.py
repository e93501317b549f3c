"""No change to a robot or an option can bring a stale program, or stale shapes, from the cache."""

import copy
import subprocess
import sys

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from glass_kernels.jit.run.fingerprint import Fingerprint

ROBOT = """
<mujoco>
  <asset><mesh name="tip" file="tip.obj"/></asset>
  <worldbody>
    <body name="upper">
      <joint name="shoulder" axis="0 0 1" range="-90 90"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
      <body name="lower" pos="{length} 0 0">
        <joint name="elbow" axis="0 0 1" range="-90 {limit}"/>
        <geom name="tip" type="mesh" mesh="tip" pos="0.2 0 0"/>
        <site name="tool" pos="0.2 0 0"/> <site name="other" pos="0.1 0.1 0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


def robot(folder, length=0.3, limit=90, half=0.03):
    """Always at the same paths, as when a user edits the files."""
    signs = [(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
    corners = "".join(f"v {half * x} {0.02 * y} {0.01 * z}\n" for x, y, z in signs)
    faces = ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
    (folder / "tip.obj").write_text(corners + "".join(f"f {face}\n" for face in faces))
    (folder / "robot.xml").write_text(ROBOT.format(length=length, limit=limit))
    return mw.load_model(folder / "robot.xml")


def site(model, q, name):
    data = mujoco.MjData(model)
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    return data.site(name).xpos


def solved(model, goal, frame="tool", solver=mw.DLSSolver, **options):
    """The joints after tracking the frame's position at `goal`."""
    configuration = mw.Configuration(model, np.array([0.1, 0.4]))
    task = mw.FrameTask(frame, "site", position_cost=1.0, orientation_cost=0.0)
    task.set_target([1, 0, 0, 0, *site(model, goal, frame)])
    solver(configuration, **options).solve_and_integrate([task], 1.0, iterations=200)
    return configuration.q.numpy()[0]


def test_a_solver_follows_each_change(tmp_path):
    goal, near = [0.3, 0.8], {"abs": 1e-3}
    model = robot(tmp_path)
    assert solved(model, goal) == pytest.approx(goal, **near)
    assert solved(model, goal, "other") == pytest.approx(goal, **near)
    assert solved(model, goal, joints=["elbow"])[0] == pytest.approx(0.1)
    assert solved(robot(tmp_path, length=0.4), goal) == pytest.approx(goal, **near)
    model.site("tool").pos[1] = -0.05
    assert solved(model, goal) == pytest.approx(goal, **near)

    assert solved(robot(tmp_path), goal, solver=mw.ConstrainedSolver)[1] > 0.79
    limited = solved(robot(tmp_path, limit=30), goal, solver=mw.ConstrainedSolver)
    assert limited[1] == pytest.approx(np.pi / 6, **near)


def test_a_scene_follows_an_edit_of_a_mesh_file(tmp_path):
    for half in (0.03, 0.06):
        scene = mw.CollisionScene(robot(tmp_path, half=half))
        scene.add_sphere("ball", (0.7, 0, 0), 0.05)
        assert scene.clearance([0.0, 0.0]) == pytest.approx(0.15 - half, abs=1e-5)


def test_a_scene_follows_its_rules():
    model = mw.load_model()
    pairs = mw.CollisionScene(model).geom_pairs
    links = [model.body(model.geom_bodyid[geom]).name for geom in pairs[0]]
    assert pairs[0] not in mw.CollisionScene(model, ignore=[links]).geom_pairs
    assert mw.CollisionScene(model).geom_pairs == pairs


def test_every_array_of_a_model_is_in_its_fingerprint(tmp_path):
    model, changed = robot(tmp_path), []
    key = Fingerprint(model).key
    assert Fingerprint(copy.copy(model)).key == Fingerprint(robot(tmp_path)).key == key
    for name in dir(model):
        array = getattr(model, name)
        if isinstance(array, np.ndarray) and array.size and array.flags.writeable:
            last = array.reshape(-1).view(np.uint8)[-1:]
            last ^= 1
            changed.append((name, Fingerprint(model).key != key))
            last ^= 1
    assert len(changed) > 100 and not [name for name, counts in changed if not counts]


PROGRAM = """
import numpy as np
import mink_warp_ros as mw
from glass_kernels import jit
from mink_warp_ros.collision.robot import capsule_fit

def refuse(*_):
    raise SystemExit("something was traced or fitted again")

if {is_cached}:
    jit.Kernel._record = capsule_fit._Hull = refuse
model = mw.load_model()
scene, home = mw.CollisionScene(model), model.key("home").qpos
scene.add_sphere("ball", (2, 0, 0), {radius})
configuration = mw.Configuration(model, home)
task = mw.FrameTask("tool", "site", position_cost={radius}, orientation_cost=1.0)
task.set_target_from_configuration(configuration)
mw.ConstrainedSolver(configuration).solve([task], 0.01)
pose = configuration.get_transform_frame_to_world("tool", "site").numpy()[0]
assert mw.PoseSolver(model, ["tool"], collisions=scene).solve(pose).success
assert mw.MotionPlanner(model, ["tool"], collisions=scene).to_pose(home + 0.1, pose).success
"""


def test_a_second_process_traces_and_fits_nothing():
    """Its costs and obstacles differ, since those are run-time inputs."""
    for is_cached, radius in (False, 0.1), (True, 0.2):
        program = PROGRAM.format(is_cached=is_cached, radius=radius)
        subprocess.run([sys.executable, "-c", program], check=True)
