"""Fixtures for the tests of `move_group`. Each file begins with `importorskip("moveit_msgs")`."""

import pytest

from evaluation.rigs.moveit_rig import start_move_group


@pytest.fixture(scope="module")
def panda(ros_module):
    """The graph of a module's `move_group` and simulated Panda. `panda.server` is the process."""
    ros_module.server, ros_module.sim = start_move_group(ros_module)
    return ros_module
