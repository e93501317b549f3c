"""`compute_ik` and `check_state_validity`, and groups other than one arm, judged by MuJoCo."""

import math

import numpy as np
import pytest
from move_group_support import (
    BENT,
    arms,
    empty_scene,
    joints,
    link,
    position,
    refused,
    shifted,
    tool,
    view,
)
from planning_support import HOME, errors, gaps

from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.kinematics import IkRequest, Kinematics


@pytest.fixture(autouse=True)
def scene():
    return empty_scene()


@pytest.fixture(scope="module")
def kinematics():
    return Kinematics(arms())


def ik(pose, name="tool", **options):
    return IkRequest("arm", [(link(name), tuple(pose))], **options)


@pytest.mark.parametrize("name", ["tool", "link7"])
def test_ik_answers_near_its_seed(kinematics, name):
    random = np.random.default_rng(0)
    for q1 in BENT + random.uniform(-0.8, 0.8, (20, 7)):
        seed = q1 + random.uniform(-0.05, 0.05, 7)
        q = kinematics.solve(request := ik(tool(q1, name), name), view(seed))
        assert np.less(errors(tool(q, name), tool(q1, name)), (1e-4, 1e-3)).all()
        assert abs(q - seed).max() < 0.2
        assert (kinematics.solve_quickly(request, view(seed)) == q).all()


def test_ik_keeps_its_constraints_and_may_leave_the_orientation_free(kinematics):
    q = kinematics.solve(ik(tool(BENT), constraints=joints({"joint3": -0.5}, 0.01)), view(BENT))
    assert abs(q[2] + 0.5) <= 0.01 and errors(tool(q), tool(BENT))[0] < 1e-4
    far = (0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.15)
    refused("NO_IK_SOLUTION", "reach the pose", kinematics.solve, ik(far), view())
    assert (
        math.dist(tool(kinematics.solve(ik(far, position_only=True), view()))[4:], far[4:]) < 1e-4
    )


def test_ik_avoids_collisions_only_if_asked(kinematics, scene):
    scene.add_sphere("ball", tool(BENT, "link4")[4:], 0.03)
    assert gaps(scene, np.array([kinematics.solve(ik(tool(BENT)), view(BENT))] * 2)).min() < 0.0
    q = kinematics.solve(ik(tool(BENT), avoid_collisions=True), view(BENT))
    assert gaps(scene, np.array([q, q])).min() > 0.0 and errors(tool(q), tool(BENT))[0] < 1e-4
    scene.move("ball", tool(BENT)[4:])
    refused(
        "NO_IK_SOLUTION", "ball", kinematics.solve, ik(tool(BENT), avoid_collisions=True), view()
    )


def test_every_pair_that_touches_is_a_contact_and_a_near_one_is_not(kinematics, scene):
    scene.add_sphere("near", shifted(tool(HOME), 0.0, 0.0, -0.3)[4:], 0.01)
    assert kinematics.contacts(view(), None) == []
    scene.add_sphere("ball", tool(HOME)[4:], 0.02)
    scene.add_sphere("other", tool(HOME, "link2")[4:], 0.01)
    found = kinematics.contacts(view(), arms().group("arm"))
    assert {each.second for each in found} == {"ball", "other"}
    assert len({each[:2] for each in found}) == len(found)
    scene.remove("other")
    deepest = kinematics.contacts(view(), None)[0].depth
    assert gaps(scene, np.array([HOME, HOME])).min() == pytest.approx(-deepest, abs=1e-4)


def test_ik_refuses_a_constraint_in_a_frame_that_the_group_moves(kinematics):
    near = Constraints(positions=[position(tool(BENT), size=(1.0,), carrier=link("link3").body)])
    request = ik(tool(BENT), constraints=near)
    refused("INVALID_GOAL_CONSTRAINTS", "moves with the group", kinematics.solve, request, view())
