"""Small robots for the tests of the controller and the node."""

TURRET = """
<robot name="turret">
  <link name="base"/> <link name="hub"/> <link name="arm"/> <link name="hand"/>
  <link name="finger"/> <link name="tip"/>
  <joint name="spin" type="continuous">
    <parent link="base"/> <child link="hub"/> <origin xyz="0 0 0.2"/> <axis xyz="0 0 1"/>
  </joint>
  <joint name="lift" type="revolute">
    <parent link="hub"/> <child link="arm"/> <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="1.5" velocity="2" effort="1"/>
  </joint>
  <joint name="bend" type="revolute">
    <parent link="arm"/> <child link="hand"/> <origin xyz="0.3 0 0"/> <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="1.5" velocity="2" effort="1"/>
  </joint>
  <joint name="knuckle" type="revolute">
    <parent link="hand"/> <child link="finger"/> <origin xyz="0.2 0 0"/> <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" velocity="3" effort="1"/> <mimic joint="bend" multiplier="2"/>
  </joint>
  <joint name="mount" type="fixed">
    <parent link="finger"/> <child link="tip"/> <origin xyz="0.1 0 0"/>
  </joint>
</robot>
"""


def _arm(side, y):
    return f"""
      <body pos="0 {y} 0.4">
        <joint name="{side}_swing" axis="0 0 1"/> <joint name="{side}_lift" axis="0 1 0"/>
        <geom fromto="0 0 0 0 0 -0.3"/>
        <body pos="0 0 -0.3">
          <joint name="{side}_elbow" axis="0 1 0"/> <geom fromto="0 0 0 0.3 0 0"/>
          <site name="{side}" pos="0.3 0 0"/>
        </body>
      </body>"""


TWO_ARMS = f"""
<mujoco>
  <compiler angle="radian"/>
  <default><joint range="-1.4 1.4"/><geom type="capsule" size="0.03"/></default>
  <worldbody>
    <body name="pelvis">
      <geom type="sphere" size="0.1"/>
      <body>
        <joint name="waist" axis="0 0 1"/> <geom fromto="0 0 0 0 0 0.4"/>
        {_arm("left", 0.2)} {_arm("right", -0.2)}
      </body>
    </body>
  </worldbody>
</mujoco>
"""


def chain(joints, tool):
    """A URDF of hinges (origin, axis, range) in a row, then a link `tool` at that origin."""
    parts = ['<link name="link0"/>']
    for i, (origin, axis, most) in enumerate(joints, 1):
        parts.append(f"""
          <link name="link{i}">
            <collision> <geometry> <sphere radius="0.015"/> </geometry> </collision>
          </link>
          <joint name="joint{i}" type="revolute">
            <parent link="link{i - 1}"/> <child link="link{i}"/> <origin xyz="{origin}"/>
            <axis xyz="{axis}"/> <limit lower="{-most}" upper="{most}" velocity="2" effort="1"/>
          </joint>""")
    parts.append(f"""
      <link name="tool"/>
      <joint name="mount" type="fixed">
        <parent link="link{len(joints)}"/> <child link="tool"/> <origin {tool}/>
      </joint>""")
    return f'<robot name="chain">{"".join(parts)}</robot>'


_X, _Y, _Z = "1 0 0", "0 1 0", "0 0 1"

# An industrial arm. At zero, joints 4 and 6 are in line.
SIX_AXES = chain(
    [
        ("0 0 0.4", _Z, 3),
        ("0.1 0 0", _Y, 2),
        ("0 0 0.5", _Y, 2.5),
        ("0 0 0.05", _X, 6.1),
        ("0.5 0 0", _Y, 2.1),
        ("0.08 0 0", _X, 6.1),
    ],
    'xyz="0.05 0 0"',
)

# At zero it is stretched upright, with four of its seven axes in line.
CANDLE = chain([("0 0 0.17", _Y if i % 2 else _Z, 2.5) for i in range(7)], 'xyz="0 0 0.1"')

# Pan, lift, elbow, flex and roll. At zero it holds the tool level.
FIVE_AXES = chain(
    [
        ("0 0 0.06", _Z, 1.9),
        ("0.03 0 0.05", _Y, 1.7),
        ("0.03 0 0.11", _Y, 1.7),
        ("0.135 0 0", _Y, 1.6),
        ("0.06 0 0", _X, 2.8),
    ],
    'xyz="0.1 0 -0.008" rpy="0 1.5707963 0"',
)

# Two joints, and a gripper whose fingers are 2 · `finger` apart, on either side of (0.55, 0, 0.3).
GRIPPING = """
<mujoco>
  <compiler angle="radian"/>
  <worldbody><body name="post" pos="0 0 0.3">
    <joint name="spin" axis="0 0 1" range="-3 3"/><geom size="0.03"/>
    <body name="palm" pos="0.3 0 0">
      <joint name="bend" axis="0 1 0" range="-2 2"/><geom pos="0.15 0 0" size="0.03"/>
      <body name="left" pos="0.25 0.005 0">
        <joint name="finger" type="slide" axis="0 1 0" range="0 0.06"/>
        <geom type="box" size="0.02 0.005 0.01"/>
      </body>
      <body name="right" pos="0.25 -0.005 0">
        <joint name="mirror" type="slide" axis="0 -1 0" range="0 0.06"/>
        <geom type="box" size="0.02 0.005 0.01"/>
      </body>
    </body>
  </body></worldbody>
  <equality><joint joint1="mirror" joint2="finger"/></equality>
</mujoco>
"""
