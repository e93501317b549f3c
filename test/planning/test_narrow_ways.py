"""Ways that are open, though the planner's spheres and planes do not show it."""

import mujoco
import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.planning import densely

SLIDER = """
<mujoco><worldbody> <body name="cell">{cell}</body> <body>
  <joint type="slide" axis="1 0 0" range="-1.5 1.5"/>
  <joint type="slide" axis="0 0 1" range="-.9 .9"/>
  <geom {geom}/> <site name="tool"/>
</body></worldbody></mujoco>
"""


def slider(geom, cell=""):
    model = mujoco.MjModel.from_xml_string(SLIDER.format(geom=geom, cell=cell))
    return mw.MotionPlanner(model, "tool", timeout=10.0)


def test_a_ball_passes_between_two_large_walls_of_the_model():
    walls = "".join(f'<geom type="box" size=".01 1 1" pos="0 0 {z}"/>' for z in (-1.12, 1.12))
    path = slider('size=".05"', walls).find_path([-0.5, 0.6], [0.5, 0.6])
    assert path.success, path.message
    x, z = abs(np.array([*densely(path.q, 1e-3)])).T
    assert np.hypot(np.maximum(x - 0.01, 0), np.maximum(0.12 - z, 0)).min() >= 0.06


def test_a_thin_plate_passes_through_a_slot_that_its_spheres_do_not():
    planner = slider('type="box" size=".4 .4 .002" euler="0 0 30"')
    planner.collisions.margin = 0.002
    for name, z in ("over", 0.515), ("under", -0.515):
        planner.collisions.add_box(name, (0, 0, z), (0.02, 1, 0.5))
    path = planner.find_path([-1, 0.2], [1, 0.2])
    assert path.success, path.message
    x, z = abs(np.array([*densely(path.q, 1e-3)])).T
    assert z[x < 0.56].max() <= 0.011
