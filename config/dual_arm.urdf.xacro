<?xml version="1.0"?>
<!-- An example robot: a waist and two seven-joint arms, which hang down at zero. -->
<robot name="dual_arm" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <material name="shell"><color rgba="0.85 0.87 0.9 1"/></material>

  <!-- A joint, and its link: a cylinder from the joint to `length` along z. -->
  <xacro:macro name="segment" params="name parent xyz axis lower upper length radius">
    <joint name="${name}" type="revolute">
      <parent link="${parent}"/>
      <child link="${name}_link"/>
      <origin xyz="${xyz}"/>
      <axis xyz="${axis}"/>
      <limit lower="${lower}" upper="${upper}" velocity="2" effort="50"/>
    </joint>
    <xacro:property name="shape">
      <origin xyz="0 0 ${length / 2}"/>
      <geometry><cylinder length="${fabs(length)}" radius="${radius}"/></geometry>
    </xacro:property>
    <link name="${name}_link">
      <visual><xacro:insert_block name="shape"/><material name="shell"/></visual>
      <collision><xacro:insert_block name="shape"/></collision>
    </link>
  </xacro:macro>

  <xacro:macro name="arm" params="side y">
    <xacro:segment name="${side}_shoulder_pitch" parent="waist_link" xyz="0 ${y} 0.85" axis="0 1 0"
                   lower="-2.9" upper="1.2" length="0.05" radius="0.05"/>
    <xacro:segment name="${side}_shoulder_roll" parent="${side}_shoulder_pitch_link" xyz="0 0 0"
                   axis="1 0 0" lower="-1.4" upper="1.4" length="-0.1" radius="0.045"/>
    <xacro:segment name="${side}_shoulder_yaw" parent="${side}_shoulder_roll_link" xyz="0 0 -0.1"
                   axis="0 0 1" lower="-2.6" upper="2.6" length="-0.2" radius="0.04"/>
    <xacro:segment name="${side}_elbow" parent="${side}_shoulder_yaw_link" xyz="0 0 -0.2"
                   axis="0 1 0" lower="-2.5" upper="-0.1" length="-0.1" radius="0.036"/>
    <xacro:segment name="${side}_wrist_yaw" parent="${side}_elbow_link" xyz="0 0 -0.1"
                   axis="0 0 1" lower="-2.9" upper="2.9" length="-0.18" radius="0.032"/>
    <xacro:segment name="${side}_wrist_pitch" parent="${side}_wrist_yaw_link" xyz="0 0 -0.18"
                   axis="0 1 0" lower="-1.6" upper="1.6" length="-0.04" radius="0.028"/>
    <xacro:segment name="${side}_wrist_roll" parent="${side}_wrist_pitch_link" xyz="0 0 -0.04"
                   axis="1 0 0" lower="-1.4" upper="1.4" length="-0.08" radius="0.024"/>
    <!-- Its x axis points out of the hand: with the elbow at a right angle, the pose is level. -->
    <joint name="${side}_hand_joint" type="fixed">
      <parent link="${side}_wrist_roll_link"/>
      <child link="${side}_hand"/>
      <origin xyz="0 0 -0.08" rpy="0 ${pi / 2} 0"/>
    </joint>
    <link name="${side}_hand"/>
  </xacro:macro>

  <link name="base_link"/>
  <xacro:segment name="waist" parent="base_link" xyz="0 0 0" axis="0 0 1" lower="-1.5" upper="1.5"
                 length="0.95" radius="0.14"/>
  <xacro:arm side="left" y="0.22"/>
  <xacro:arm side="right" y="-0.22"/>
</robot>
