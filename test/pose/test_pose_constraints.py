"""A success keeps the model's equalities and tendon limits, as MuJoCo measures them."""

import csv

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from mink_warp_ros.cli import main
from mink_warp_ros.control.robot import RobotModel

LINKAGE = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint axis="0 0 1"/><geom size=".01" contype="0"/></default>
  <worldbody>
    <body name="handle" mocap="true"/><site name="post" pos="0 -.1 0"/><geom name="drum"/>
    <body name="frame" pos="3 0 0">
      <body pos="-.05 0 0"><joint name="left"/><geom/>
        <body name="hand" pos="-.1 .15 0"><joint name="left_elbow"/><geom/>
          <site name="tip" pos=".15 .15 0"/>
          <body pos=".05 0 0"><joint name="finger"/><geom/><site name="nail" pos=".1 0 0"/></body>
      </body></body>
      <body pos=".05 0 0"><joint name="right"/><geom/>
        <body pos=".1 .15 0"><joint name="right_elbow"/><geom/>
          <site name="end" pos="-.15 .15 0"/>
      </body></body>
    </body>
    <body name="load" pos="3 .3 0"><freejoint/><geom/></body>
  </worldbody>
  {}
</mujoco>
"""
LOOP = '<equality><connect name="loop" site1="tip" site2="end"/></equality>'
SUM = '<joint joint="left" coef="1"/><joint joint="left_elbow" coef="0.7"/>'
LIMITED = f'<tendon><fixed name="belt" range="-0.2 0.1">{SUM}</fixed></tendon>'
MIXED = """
  <tendon>
    <fixed name="a"><joint joint="left_elbow" coef="2"/></fixed>
    <spatial name="b"><site site="post"/><site site="end"/><pulley divisor="2"/>
      <site site="post"/><site site="nail"/></spatial>
  </tendon>
  <equality>
    <weld body1="hand" body2="load"/>
    <joint joint1="finger" joint2="left" polycoef="0 1 0.5 0 0"/>
    <tendon tendon1="b" tendon2="a" polycoef="0 0.02 0.01 0 0"/>
  </equality>
"""


def linkage(constraints):
    return mujoco.MjModel.from_xml_string(LINKAGE.format(constraints))


def measured(model, configurations):
    """The tip's positions, the largest residual of an equality, and the tendons' lengths."""
    data, rows = mujoco.MjData(model), []
    for data.qpos[:] in configurations:
        mujoco.mj_forward(model, data)
        residual = abs(data.efc_pos[: data.ne]).max(initial=0)
        rows.append((data.site("tip").xpos.copy(), residual, data.ten_length.copy()))
    return map(np.array, zip(*rows))


def nearby_targets(model):
    q = np.tile(model.qpos0, (200, 1))
    q[:, :2] = np.random.default_rng(0).uniform(-0.3, 0.3, (200, 2))
    return q, next(measured(model, q))


@pytest.mark.parametrize(("constraints", "joints"), [(LOOP, 4), (MIXED, 6)], ids=["loop", "mixed"])
def test_joints_that_an_equality_ties_move_too(constraints, joints):
    model = linkage(constraints)
    solver = mw.PoseSolver(model, "tip", orientation_axes="")
    assert len(solver.joints) == joints
    _, targets = nearby_targets(model)
    result = solver.solve(np.vstack([targets, [2.63, 0, 0]]))  # Only the left arm reaches the last.
    tips, residuals, _ = measured(model, result.q)
    assert result.success[:-1].all() and residuals[result.success].max() <= 1e-4
    assert np.linalg.norm(tips[:-1] - targets, axis=1).max() <= 1e-4
    assert constraints != LOOP or not result.success[-1]


def test_a_tendon_stays_in_its_range():
    model = linkage(LIMITED)
    q, targets = nearby_targets(model)
    result = mw.PoseSolver(model, "tip", orientation_axes="").solve(targets, q)
    *_, wanted = measured(model, q)
    *_, lengths = measured(model, result.q[result.success])
    assert result.success[abs(wanted[:, 0] + 0.05) < 0.149].all() and not result.success.all()
    assert lengths.min() >= -0.2 and lengths.max() <= 0.1


def test_the_command_line_writes_the_whole_loop(tmp_path):
    model, poses, out = (tmp_path / name for name in ("model.xml", "poses.csv", "out.csv"))
    model.write_text(LINKAGE.format(LOOP))
    poses.write_text("x,y,z\n3.05,0.25,0\n3.02,0.28,0\n")
    assert main(["solve", str(model), str(poses), "--frame", "tip", "-o", str(out)]) == 0
    loop = linkage(LOOP)
    for row in csv.DictReader(out.read_text().splitlines()):
        names = ["left", "left_elbow", "right", "right_elbow"]
        q = mw.custom_configuration_vector(loop, **{name: float(row[name]) for name in names})
        assert list(measured(loop, [q]))[1].max() <= 1e-4


def test_what_cannot_be_kept_is_named():
    wrapped = '<site site="post"/><geom geom="drum"/><site site="tip"/>'
    model = linkage(f'<tendon><spatial name="rope" range="0 4">{wrapped}</spatial></tendon>')
    with pytest.raises(mw.ModelError, match="tendon 'rope'.*wraps"):
        mw.PoseSolver(model, "tip")
    with pytest.raises(mw.ModelError, match="tracking cannot keep the range of tendon 'belt'"):
        RobotModel(linkage(LIMITED), ["tip"])
    with pytest.warns(mw.ModelWarning, match="equality 'loop'.*left, left_elbow, right"):
        RobotModel(linkage(LOOP), ["tip"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "equality",
    [
        '<weld body1="hand" body2="handle"/>',
        '<connect site1="tip" site2="nail"/>',  # like a gripper's linkage, which the arm carries
        '<connect site1="tip" site2="end" active="false"/>',
    ],
)
def test_a_constraint_that_the_joints_cannot_break_changes_nothing(equality):
    model = linkage(f"<equality>{equality}</equality>")
    assert mw.PoseSolver(model, "tip").joints == ["left", "left_elbow"]
    assert RobotModel(model, ["tip"]).joints == ["left", "left_elbow"]
