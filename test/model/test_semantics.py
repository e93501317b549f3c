"""The passive joints and the named states of an SRDF."""

import pytest

import mink_warp_ros as mw
from mink_warp_ros.model.files.srdf_states import read_semantics

ARM = mw.load_model()
SRDF = """<robot xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arg name="bend" default="0"/>
<passive_joint name=" joint7 "/><passive_joint name="caster"/>
<group name="wrist"><passive_joint name="joint5"/></group>
<group_state name="up" group="arm"><joint name="joint2" value="$(arg bend)"/></group_state>
<group_state name="home" group="arm">
  <joint name="root" value="0 0 1 0 0 0 1"/><joint name="joint1" value=" -0.5"/></group_state>
<group_state name="home" group="wrist"><joint name="joint6" value="${pi / 2}"/></group_state>
</robot>"""


def test_passive_joints_and_states_are_read_as_far_as_the_model_has_them(tmp_path):
    (path := tmp_path / "a.srdf.xacro").write_text(SRDF)
    passive, states = read_semantics(ARM, path, {"bend": 0.25})
    assert passive == ("joint5", "joint7")
    assert list(states.items()) == [
        ("up", {"joint2": 0.25}),
        ("home", {"joint1": -0.5, "joint6": pytest.approx(1.570796)}),
    ]


def test_a_position_that_is_no_number_is_named(tmp_path):
    (path := tmp_path / "a.srdf.xacro").write_text(SRDF)
    with pytest.raises(mw.ModelError, match='a.srdf.xacro.*value="0,25"'):
        read_semantics(ARM, path, {"bend": "0,25"})
