"""A ball of radius 0.05 whose centre is q, so that every distance is known.

Geometry is a run-time input, so these two models share their compiled kernels.
"""

import mujoco

_XML = """<mujoco><worldbody><body name="post"><geom size=".05" {}/></body><body name="ball">
<joint type="slide" axis="1 0 0" range="-2 2"/><joint type="slide" axis="0 1 0" range="-2 2"/>
<geom size=".05"/></body></worldbody></mujoco>"""

BALL = mujoco.MjModel.from_xml_string(_XML.format('pos="0 0 9" contype="2" conaffinity="2"'))
BALL_AND_POST = mujoco.MjModel.from_xml_string(_XML.format('pos="0 1 0"'))
