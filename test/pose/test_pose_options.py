"""Every pair of `PoseSolver`'s documented options reaches its targets, or is refused with a reason.

Each row compiles one kernel of a small robot. MuJoCo and SciPy judge the answers.
"""

import mujoco
import numpy as np
import pytest
from pairwise import pairwise
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw

ROBOT = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint range="-1.5 1.5"/><geom size="0.03" contype="0" conaffinity="0"/></default>
  <worldbody><body pos="0 0 0.2">{}<geom/>
    <body><joint name="pan" limited="false"/><joint name="lift" axis="0 1 0"/><geom/>
      <body name="forearm" pos="0.3 0 0"><joint name="elbow" axis="0 1 0"/><geom/>
        <body pos="0.3 0 0"><joint name="wrist" axis="1 0 0"/>
          <geom name="hand" contype="1" conaffinity="1"/><site name="tool" pos="0.1 0.05 0"/>
  </body></body></body></body></worldbody>
</mujoco>
"""
BASES = {
    "fixed": "",
    "endless rail": '<joint name="base" type="slide" axis="1 0 0" limited="false"/>',
    "floating": '<freejoint name="base"/>',
}
OPTIONS = {
    "base": list(BASES),
    "frames": ["tool", ["hand", "forearm"]],
    "position_tolerance": [1e-4, 1e-7, 1e-2],
    "orientation_tolerance": [1e-3, 1e-7, 0.2],
    "position_axes": ["xyz", "xy", ""],
    "orientation_axes": ["xyz", "xy", "z", ""],
    "joints": [None, ["lift", "elbow", "wrist"]],
    "collisions": [False, True],
    "attempts": [256, 16],
    "candidates": [32, 1],
    "seed": [0, 2**32 - 1],
    "device": [None, "cpu", "auto"],
    "call": ["one", "batch", "distinct"],
    "q0": [False, True],
}
WALL = 0.35  # the y beyond which the obstacle lies


def placed(model, frames, q):
    """The frames' rotations and positions, and the hand's y."""
    data = mujoco.MjData(model)
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    items = {"tool": data.site("tool"), "hand": data.geom("hand"), "forearm": data.body("forearm")}
    rotations = Rotation.from_matrix([items[frame].xmat.reshape(3, 3) for frame in frames])
    return rotations, np.array([items[frame].xpos for frame in frames]), items["hand"].xpos[1]


def angles(relative, axes):
    if len(axes) == 2:
        z = relative.apply([0, 0, 1])
        return np.arctan2(np.hypot(z[:, 0], z[:, 1]), z[:, 2])
    _, _, z, w = relative.as_quat().T
    return 2 * np.arctan2(abs(z), abs(w)) if axes == "z" else relative.magnitude() * bool(axes)


def check(row):
    options = dict(row)
    model = mujoco.MjModel.from_xml_string(ROBOT.format(BASES[options.pop("base")]))
    call, has_q0, scene = options.pop("call"), options.pop("q0"), None
    if options["collisions"]:
        scene = mw.CollisionScene(model)
        scene.add_box("wall", (0, WALL + 5, 0), (50, 5, 50))
    solver = mw.PoseSolver(model, **options | {"collisions": scene})

    rng, count = np.random.default_rng(0), 1 if call == "one" else 8
    q = np.tile(model.qpos0, (count, 1))
    q[:, -3:] = rng.uniform(-1, 1, (count, 3))
    if not row["joints"]:
        q[:, -4] = rng.uniform(-2.5, 0, count)
        q[:, 0] += 2.0 * (row["base"] != "fixed")
    goals = [placed(model, solver.frames, each) for each in q]
    targets = np.array([np.c_[np.roll(r.as_quat(), 1, axis=1), p] for r, p, _ in goals])
    q0 = q + 0.3 * (np.arange(model.nq) >= model.nq - 3) if has_q0 else None
    if call == "distinct":
        result = solver.solve_distinct(targets, 2, q0)
    else:
        result = mw.PoseResult(*(field[:, None] for field in solver.solve(targets, q0)))

    assert result.success[:, 0].all()
    along = ["xyz".index(axis) for axis in row["position_axes"]]
    for index, place in np.argwhere(result.success):
        found, (rotation, position, _) = result.q[index, place], goals[index]
        reached, at, hand = placed(model, solver.frames, found)
        offset = rotation.inv().apply(at - position)[:, along]
        assert np.linalg.norm(offset, axis=1).max() <= row["position_tolerance"]
        turned = angles(rotation.inv() * reached, row["orientation_axes"])
        assert turned.max() <= row["orientation_tolerance"]
        assert abs(found[-3:]).max() <= 1.5
        assert not scene or hand + 0.03 < WALL
        assert not row["joints"] or np.array_equal(found[:-3], q[index, :-3])


@pytest.mark.parametrize("row", pairwise(OPTIONS, seed=0))
def test_options_in_pairs(row):
    if not row["position_axes"] + row["orientation_axes"]:
        with pytest.raises(mw.InvalidArgument, match="nothing to solve for"):
            check(row)
        # The refusal must not hide the other pairs of this row.
        check(row | {"position_axes": "xyz"})
        check(row | {"orientation_axes": "xyz"})
    else:
        check(row)
