"""No part of a robot leaves the space that its camera's map covers. MuJoCo places the geoms."""

from unittest.mock import Mock

import mujoco
import numpy as np
import pytest

from mink_warp_ros.control.scene import reach
from mink_warp_ros.model.joints import Joints

ARM = """<body pos="0 .3 .2"><joint axis="0 0 1" pos=".2 0 0"/><geom size=".05"/>
  <body pos="0 0 .4"><joint axis="0 1 0"/><geom size=".05" pos=".5 0 0"/></body></body>"""
SLIDE = '<body pos="2 0 0"><joint type="slide" axis="{}" {}/><geom size=".1"/>{}</body>'
WORLDS = {
    "two arms": f'{ARM}<body pos="3 0 1">{ARM}</body>',
    "rail": SLIDE.format("1 0 0", 'range="1 5" ref="4.5"', ARM),
    "planar base": SLIDE.format("1 0 0", "", SLIDE.format("0 1 0", "", ARM)).replace(
        '<geom size=".1"/>', '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
    ),
    "loose part": f'{ARM}<body pos="9 0 0"><freejoint/><geom size=".1"/></body>',
}


@pytest.mark.parametrize("world", WORLDS)
def test_every_moving_geom_is_within_reach_and_far_space_is_not(world, monkeypatch):
    monkeypatch.setattr(reach, "_ALLOWANCE", 0.0)
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{WORLDS[world]}</worldbody></mujoco>"
    )
    data, rng, scene = mujoco.MjData(model), np.random.default_rng(0), Mock()
    scene.snapshot.robot.joints, scene.snapshot.contents = Joints(model), Mock(held={}, margin=0.0)
    space, base = reach.Reach(scene, data.qpos[None]), (0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 7.0)
    for _ in range(200):
        data.qpos[:] = rng.uniform(*((1, 5) if world == "rail" else (-20, 20)), model.nq)
        mujoco.mj_normalizeQuat(model, data.qpos)
        mujoco.mj_kinematics(model, data)
        ways = rng.normal(size=(model.ngeom, 3))
        skin = data.geom_xpos + 0.049 * ways / np.linalg.norm(ways, axis=1, keepdims=True)
        assert space.contains(0, base, skin * [1, -1, -1] + [0, 0, 7]).all()
    assert space.radius() < 5.3 and not space.contains(0, base, np.array([[0, 0, 40.0]])).any()
