"""MoveIt's joint_limits.yaml."""

import math
import textwrap

import pytest
from model_samples import write

from mink_warp_ros.exceptions import ModelError, ModelWarning
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits, read_joint_limits

MOVEIT = """\
default_velocity_scaling_factor: 0.1
joint_limits:
  shoulder: &big
    has_velocity_limits: true
    max_velocity: 2.175
    has_acceleration_limits: true
    max_acceleration: 1e1
  elbow:
    <<: *big
    max_velocity: !degrees 180
    has_deceleration_limits: true
    max_deceleration: -5
    has_position_limits: true
    max_position: 1
  finger:
    has_velocity_limits: false
    max_velocity: 0
"""


@pytest.mark.parametrize(
    "text", [MOVEIT, "/**:\n  ros__parameters:\n" + textwrap.indent(MOVEIT, "    ")]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_limits_are_read(tmp_path, text, encoding):
    (tmp_path / "limits.yaml").write_text(text, encoding=encoding)
    assert read_joint_limits(tmp_path / "limits.yaml") == JointLimits(
        velocity={"shoulder": 2.175, "elbow": math.pi},
        acceleration={"shoulder": 10, "elbow": 5},
        position={"elbow": (-math.inf, 1)},
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("joint_limits", "limits", "'joint_limits'"),
        ("2.175", "2,175", "shoulder: max_velocity must be a number"),
        ("2.175", "0", "shoulder: max_velocity must be above 0"),
        ("2.175", ".nan", "above 0"),
        ("2.175", "[", "line"),
        ("max_acceleration", "max_accel", "max_acceleration is missing"),
        ("finger", "elbow", "'elbow' is given twice"),
        ("false", "nope", "true or false"),
        ("max_position: 1", "max_position: 1\n    min_position: 2", "must be below"),
        ("2.175", "!!python/name:os.system ''", "constructor"),
    ],
)
def test_bad_files_get_one_line(tmp_path, old, new, cause):
    with pytest.raises(ModelError, match=cause) as raised:
        read_joint_limits(write(tmp_path / "limits.yaml", MOVEIT.replace(old, new)))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "warning", "position"),
    [
        ("has_position_limits: false, min_position: -1, max_position: 2", "counts", {"j": (-1, 2)}),
        ("has_position_limits: false, min_position: 0, max_position: 0", "empty", {}),
        ("max_postion: 1", "unknown key 'max_postion'", {}),
        ("has_jerk_limits: true, max_jerk: 0", "max_jerk must be above 0", {}),
    ],
)
def test_a_doubtful_entry_is_read_safely_and_named(tmp_path, entry, warning, position):
    file = write(tmp_path / "limits.yaml", f"joint_limits:\n  j: {{{entry}}}")
    with pytest.warns(ModelWarning, match=f"j: .*{warning}"):
        assert read_joint_limits(file) == JointLimits(position=position)


def test_jerk_and_the_soft_limits_of_ros2_control(tmp_path):
    entry = "has_jerk_limits: true, max_jerk: 9, max_position: 2, "
    entry += "has_soft_limits: true, soft_lower_limit: -1, soft_upper_limit: 3"
    file = write(tmp_path / "limits.yaml", f"joint_limits:\n  j: {{{entry}}}")
    assert read_joint_limits(file) == JointLimits(position={"j": (-1, 2)}, jerk={"j": 9})


def test_a_limit_that_moveit_would_skip_never_raises_the_models(tmp_path):
    text = """joint_limits:
      switched: {has_velocity_limits: true, max_velocity: 5}
      higher: {max_velocity: 5}
      lower: {max_velocity: 1}"""
    with pytest.warns(ModelWarning, match="higher, lower: .*has_velocity_limits"):
        limits = read_joint_limits(write(tmp_path / "limits.yaml", text))
    of_model = {"switched": 2, "higher": 2, "lower": 2}
    assert limits.over("velocity", of_model) == {"switched": 5, "higher": 2, "lower": 1}


def test_a_missing_file(tmp_path):
    with pytest.raises(ModelError, match="gone.yaml: No such file"):
        read_joint_limits(tmp_path / "gone.yaml")


@pytest.mark.parametrize(
    ("line", "scale"),
    [
        ("", None),
        ("default_velocity_scaling_factor: 0", None),
        ("default_velocity_scaling_factor: 1e-1", 0.1),
    ],
)
def test_the_default_scaling_factor(tmp_path, line, scale):
    limits = read_joint_limits(write(tmp_path / "limits.yaml", f"{line}\njoint_limits: {{}}"))
    assert (limits.velocity_scale, limits.acceleration_scale) == (scale, None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("default_velocity_scaling_factor: 10", "at most 1"),
        ("default_acceleration_scaling_factor: 0,1", "must be a number"),
        ("default_velocity_scaling_facter: 0.1", "did you mean 'default_velocity_scaling_factor'"),
    ],
)
def test_a_bad_scaling_factor_is_refused(tmp_path, line, cause):
    with pytest.raises(ModelError, match=cause):
        read_joint_limits(write(tmp_path / "limits.yaml", f"{line}\njoint_limits: {{}}"))
