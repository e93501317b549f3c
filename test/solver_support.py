"""Small robots of our own, and the same problem posed to us and to mink."""

from functools import cache, cached_property

import mink
import mujoco
import numpy as np

import mink_warp_ros as mw

ZOO = """
<mujoco>
  <compiler angle="radian"/>
  <default><geom size="0.03" pos="0.02 0.01 0.05"/></default>
  <worldbody>
    <body name="marker" mocap="true" pos="0.3 0.1 0.2" euler="0.1 0.2 0.3">
      <site name="mark" pos="0.1 0 0"/>
    </body>
    <body name="base" pos="0 0 1">
      <freejoint name="root"/><geom/>
      <body name="double" pos="0.1 0.2 0" euler="0.3 -0.2 0.5">
        <joint name="skew" axis="1 2 3" pos="0.05 0 0.02" ref="0.4" range="-1 2"/>
        <joint name="rail" type="slide" axis="0 1 1" ref="-0.1" range="-0.3 0.3"/>
        <joint name="spin" axis="0 0 -1" pos="0 0.03 0"/><geom/>
        <body name="socket" pos="0 0 0.3">
          <joint name="ball" type="ball" pos="0.01 0.02 0.03" range="0 0.8"/>
          <geom name="knob" euler="1 0 1"/>
          <site name="tip" pos="0.1 0 0.2" euler="0.5 0.1 -0.7"/>
        </body>
      </body>
      <body name="tail" pos="-0.2 0 0"><joint name="wag" axis="0 1 0" range="-1 1"/><geom/></body>
    </body>
  </worldbody>
</mujoco>
"""

LOOPS = """
<mujoco>
  <compiler angle="radian"/>
  <default><geom size="0.02" contype="0"/></default>
  <worldbody>
    <body name="crank">
      <joint name="a" axis="0 1 0" range="-0.2 0.2"/><geom/>
      <body name="coupler" pos="0 0 0.3">
        <joint name="b" type="ball"/><geom/><site name="tip" pos="0.2 0.1 0.1" euler="0.2 0 0"/>
      </body>
    </body>
    <body name="rocker" pos="0.4 0 0"><joint name="c" axis="0 1 0" ref="0.2"/><geom/></body>
    <body name="dial" pos="0 1 0"><joint name="d" ref="0.1"/><geom/></body>
    <body name="load" pos="0.2 0.1 0.5" euler="0.1 0.4 0"><freejoint/><geom/></body>
    <body name="tag" pos="0.2 0.1 0.4" euler="0.2 0 0"><freejoint/><geom/><site name="pin"/></body>
  </worldbody>
  <equality>
    <connect name="close" body1="coupler" body2="rocker" anchor="0.4 0 0"/>
    <weld name="carry" body1="coupler" body2="load" anchor="0.1 0 0.05" torquescale="0.5"/>
    <weld name="stick" site1="tip" site2="pin"/>
    <joint name="cam" joint1="d" joint2="c" polycoef="0 0.5 0.3 0 0.1"/>
    <joint name="off" joint1="a" active="false"/>
  </equality>
</mujoco>
"""


def _limb(name, at, axes, length):
    xml = f'<site name="{name}" pos="0.05 0 -0.05"/>'
    for i, axis in reversed(list(enumerate(axes))):
        pos = at if i == 0 else f"0.02 0 {-length * (i % 2)}"
        direction = " ".join("1" if axis == letter else "0" for letter in "xyz")
        joint = f'<joint name="{name}{i}" axis="{direction}" range="-1.2 1.2"/>'
        xml = f'<body pos="{pos}">{joint}<geom size="0.05" pos="0 0 -0.1"/>{xml}</body>'
    return xml


HUMANOID = f"""
<mujoco>
  <compiler angle="radian"/>
  <worldbody><body name="pelvis" pos="0 0 0.8"><freejoint name="root"/><geom size="0.1"/>
    {_limb("left_foot", "0 0.1 0", "xyzy", 0.35)}{_limb("right_foot", "0 -0.1 0", "xyzy", 0.35)}
    <body name="torso" pos="0 0 0.2"><joint name="waist" range="-1 1"/><geom size="0.12"/>
      {_limb("left_hand", "0 0.2 0.2", "yxy", 0.25)}{_limb("right_hand", "0 -0.2 0.2", "yxy", 0.25)}
    </body>
  </body></worldbody>
</mujoco>
"""


@cache
def robot(name):
    texts = {"zoo": ZOO, "loops": LOOPS, "humanoid": HUMANOID}
    return mw.load_model() if name == "arm" else mujoco.MjModel.from_xml_string(texts[name])


def arm_stack(lib, model):
    return [lib.FrameTask("tool", "site", 1.0, 0.7, lm_damping=0.1), lib.PostureTask(model, 0.05)]


def humanoid_stack(lib, model):
    feet = [lib.FrameTask(f"{side}_foot", "site", 3.0, 1.0) for side in ("left", "right")]
    hand = lib.FrameTask("left_hand", "site", [1.0, 2.0, 0.5], 0.0, gain=0.8)
    return [*feet, hand, lib.ComTask(2.0), lib.PostureTask(model, 0.2)]


def loops_stack(lib, model):
    equalities = lib.EqualityConstraintTask(model, [3.0, 2.0, 1.0, 4.0], [0, "carry", 2, "cam"])
    return [equalities, lib.FrameTask("tip", "site", 1.0, 0.2), lib.PostureTask(model, 0.1)]


STACKS = {"arm": arm_stack, "humanoid": humanoid_stack, "loops": loops_stack}


def near(model, q, spread, count, seed):
    """`count` configurations around q and inside the limits, exactly representable in float32."""
    rng = np.random.default_rng(seed)
    rows = np.broadcast_to(q, (count, model.nq)).copy()
    for row in rows:
        mujoco.mj_integratePos(model, row, rng.normal(0, spread, model.nv), 1.0)
    for j in np.flatnonzero(model.jnt_limited & (model.jnt_type > 1)):
        column = rows[:, model.jnt_qposadr[j]]
        column[:] = column.clip(*(model.jnt_range[j] + [1e-6, -1e-6]))
    return rows.astype(np.float32).astype(np.float64)


class Case:
    """Worlds at `q`, whose tasks would all be met at `goal`."""

    def __init__(self, model, stack, device="cpu", count=19, spread=0.4, distance=0.1, seed=0):
        self.model, self.stack = model, stack
        if stack is loops_stack:  # a weld that is open by half a turn is singular
            spread = min(spread, 0.25)
        self.q = near(model, model.key(0).qpos if model.nkey else model.qpos0, spread, count, seed)
        self.goal = near(model, self.q, distance, count, seed + 1)
        self.configuration = mw.Configuration(model, self.goal, count, device)
        self.tasks = self._aimed(mw, self.configuration)
        self.configuration.update(self.q)

    def _aimed(self, lib, configuration):
        tasks = self.stack(lib, self.model)
        for task in tasks:
            if hasattr(task, "set_target_from_configuration"):
                task.set_target_from_configuration(configuration)
        return tasks

    @cached_property
    def _minks_configuration(self):
        return mink.Configuration(self.model)

    def in_mink(self, world):
        """That world's configuration and tasks. The next call reuses the configuration."""
        configuration = self._minks_configuration
        configuration.update(self.goal[world])
        tasks = self._aimed(mink, configuration)
        configuration.update(self.q[world])
        return configuration, tasks

    def mink_steps(self, dt=1.0, limits=(), damping=1e-12):
        """Δq of every world, from an exact QP solver in float64."""
        options = {"damping": damping, "limits": list(limits), "primal_tol": 1e-11}
        worlds = map(self.in_mink, range(len(self.q)))
        return np.array([dt * mink.solve_ik(*world, dt, "daqp", **options) for world in worlds])


def relative_errors(ours, exact):
    return np.linalg.norm(ours - exact, axis=1) / np.linalg.norm(exact, axis=1)
