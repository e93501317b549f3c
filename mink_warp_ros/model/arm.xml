<!-- The built-in arm: the published dimensions and limits of the Franka Emika Panda, in capsules. -->
<mujoco model="arm">
  <compiler angle="radian"/>

  <default>
    <joint type="hinge" axis="0 0 1"/>
    <geom type="capsule" rgba="0.9 0.9 0.92 1"/>
    <default class="motor">
      <geom rgba="0.25 0.28 0.33 1"/>
    </default>
  </default>

  <worldbody>
    <body name="link0">
      <geom name="base" class="motor" fromto="0 0 0.07 0 0 0.1" size="0.07"/>
      <body name="link1" pos="0 0 0.333">
        <joint name="joint1" range="-2.8973 2.8973"/>
        <geom name="column" fromto="0 0 -0.17 0 0 -0.03" size="0.055"/>
        <body name="link2" quat="1 -1 0 0">
          <joint name="joint2" range="-1.7628 1.7628"/>
          <geom name="shoulder" class="motor" fromto="0 0 -0.04 0 0 0.04" size="0.06"/>
          <geom name="upper_arm" fromto="0 0 0 0 -0.14 0" size="0.05"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0">
            <joint name="joint3" range="-2.8973 2.8973"/>
            <geom name="upper_arm_end" fromto="0 0 -0.16 0 0 -0.08" size="0.048"/>
            <geom name="elbow_in" fromto="0 0 -0.08 0.0825 0 0" size="0.045"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0">
              <joint name="joint4" range="-3.0718 -0.0698"/>
              <geom name="elbow" class="motor" fromto="0 0 -0.035 0 0 0.035" size="0.052"/>
              <geom name="elbow_out" fromto="0 0 0 -0.0825 0.08 0" size="0.045"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0">
                <joint name="joint5" range="-2.8973 2.8973"/>
                <geom name="forearm" fromto="0 0 -0.28 0 0 -0.03" size="0.038"/>
                <body name="link6" quat="1 1 0 0">
                  <joint name="joint6" range="-0.0175 3.7525"/>
                  <geom name="wrist" class="motor" fromto="0 0 -0.02 0 0 0.02" size="0.045"/>
                  <!-- It ends in the flange's own sphere, which would flicker in two colours. -->
                  <geom name="wrist_out" class="motor" fromto="0 0 0 0.088 0 0" size="0.035"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0">
                    <joint name="joint7" range="-2.8973 2.8973"/>
                    <geom name="flange" class="motor" fromto="0 0 0 0 0 0.072" size="0.035"/>
                    <site name="tool" pos="0 0 0.107" size="0.008"/>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <contact>
    <exclude body1="link0" body2="link1"/>
  </contact>

  <!-- Speeds in rad/s. -->
  <custom>
    <numeric name="velocity_limit/joint1" data="2.175"/>
    <numeric name="velocity_limit/joint2" data="2.175"/>
    <numeric name="velocity_limit/joint3" data="2.175"/>
    <numeric name="velocity_limit/joint4" data="2.175"/>
    <numeric name="velocity_limit/joint5" data="2.61"/>
    <numeric name="velocity_limit/joint6" data="2.61"/>
    <numeric name="velocity_limit/joint7" data="2.61"/>
  </custom>

  <keyframe>
    <key name="home" qpos="0 -0.785398 0 -2.356194 0 1.570796 0.785398"/>
  </keyframe>
</mujoco>
