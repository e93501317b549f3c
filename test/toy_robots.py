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
