"""An SRDF's groups have the joints and tips that MoveIt gives them."""

import pytest

import mink_warp_ros as mw
from mink_warp_ros.model.files.srdf_groups import SrdfGroups

SHOULDER_TO_WRIST = (
    *("shoulder_pan", "shoulder_lift", "upper_arm_roll", "elbow_flex"),
    *("forearm_roll", "wrist_flex", "wrist_roll"),
)
LEFT, RIGHT = ({f"{side}_{name}_joint" for name in SHOULDER_TO_WRIST} for side in "lr")


@pytest.fixture(scope="module")
def pr2(example_robots):
    folder = example_robots / "pr2_description"
    model = mw.load_model(folder / "urdf/pr2.urdf", package_dirs=[example_robots.parents[1]])
    return SrdfGroups(model, folder / "srdf/pr2.srdf")


@pytest.mark.filterwarnings("ignore::mink_warp_ros.ModelWarning")
@pytest.mark.parametrize(
    ("name", "joints", "tips"),
    [
        ("left_arm", LEFT, {"l_wrist_roll_link"}),
        ("right_arm_and_torso", {*RIGHT, "torso_lift_joint"}, {"r_wrist_roll_link"}),
        ("arms", LEFT | RIGHT, {"l_wrist_roll_link", "r_wrist_roll_link"}),
        ("head", {"head_pan_joint", "head_tilt_joint"}, {"head_tilt_link"}),
        ("base", set(), set()),
    ],
)
def test_the_groups_of_the_pr2(pr2, name, joints, tips):
    assert tuple(map(set, pr2.read(name)[:2])) == (joints, tips)


def read(folder, text):
    (file := folder / "arm.srdf").write_text(f'<robot name="arm">{text}</robot>')
    return SrdfGroups(mw.load_model(), file).read("arm")


def test_a_fixed_joint_may_hide_the_tip_and_an_end_effector_names_it(tmp_path):
    joints = "".join(f'<joint name="{name}"/>' for name in ("joint1", "joint2", "flange_joint"))
    arm = f'<group name="arm">{joints}</group><passive_joint name="joint2"/>'
    assert read(tmp_path, arm)[:2] == (("joint1",), ())
    hand = '<end_effector name="hand" group="hand" parent_link="link7" parent_group="arm"/>'
    assert read(tmp_path, arm + hand).tips == ("link7",)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('<chain base_link="link1" tip_link="link9"/>', "link9"),
        ('<chain base_link="link1"/>', "tip_link"),
        ('<group name="arm"/>', "includes itself"),
        ('<group name="leg"/>', "'leg' is not defined"),
    ],
)
def test_a_broken_group_is_refused_by_name(tmp_path, entry, words):
    with pytest.raises(mw.ModelError, match=f"the group 'arm'.*{words}"):
        read(tmp_path, f'<group name="arm">{entry}</group>')
