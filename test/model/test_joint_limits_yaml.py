"""MoveIt's joint_limits.yaml."""

import math
import textwrap

import pytest
from model_samples import write

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model.joint_limits import JointLimits, read_joint_limits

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


def test_a_missing_file(tmp_path):
    with pytest.raises(ModelError, match="gone.yaml: No such file"):
        read_joint_limits(tmp_path / "gone.yaml")
