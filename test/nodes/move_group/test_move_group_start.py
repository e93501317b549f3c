"""`move_group` starts from a MoveIt configuration, and describes it to MoveIt's clients."""

import pytest

pytest.importorskip("moveit_msgs", reason="needs moveit_msgs")


def test_it_starts_with_no_warning(panda):
    assert "frames panda_link8" in panda.server.output
