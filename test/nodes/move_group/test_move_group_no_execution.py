"""`allow_trajectory_execution: false`, over real rclpy."""

import pytest

pytest.importorskip("moveit_msgs", reason="moveit_msgs is not installed")

from test_move_group_actions import ABORTED, SUCCESS, Client, Codes, move, request

from evaluation.rigs.moveit_rig import BENT, READY, start_move_group


def test_goals_are_planned_and_never_run(ros):
    start_move_group(ros, allow_trajectory_execution=False)
    client = Client(ros)
    assert client.run(move(request(BENT), plan_only=True)) == SUCCESS, client.sentence
    for goal in (client.to(BENT), move(request(BENT))):
        assert client.run(goal) == (ABORTED, Codes.CONTROL_FAILED)
        assert "allow_trajectory_execution" in client.sentence
    assert client.q() == pytest.approx(READY)
