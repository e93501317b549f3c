"""MoveIt's services for plans, kinematics and validity, over real rclpy. MuJoCo is the judge."""

import math

import numpy as np
import pytest

pytest.importorskip("moveit_msgs", reason="moveit_msgs is not installed")

from geometry_msgs.msg import PoseStamped, Vector3
from moveit_msgs import msg, srv
from moveit_msgs.action import ExecuteTrajectory
from planning_support import errors, poses_of, z_axes
from rclpy.action import ActionClient
from sensor_msgs.msg import JointState
from shape_msgs.msg import SolidPrimitive

import mink_warp_ros as mw
from evaluation.rigs.moveit_rig import ARM, BENT, FINGER, READY, ROBOTS
from mink_warp_ros.nodes.messages.geometry import pose_fields, pose_to_msg

Codes = msg.MoveItErrorCodes
MODEL = mw.load_model(
    ROBOTS / "panda_description/urdf/panda.urdf", package_dirs=[ROBOTS.parents[1]]
)
UPRIGHT = (1.0, 0.0, 0.0, 0.0)


@pytest.fixture
def ros(panda):
    states = panda.record(JointState, "joint_states", 1)
    panda.wait(lambda: len(states) > 3)
    yield panda
    gone = msg.CollisionObject(operation=msg.CollisionObject.REMOVE)
    edit(panda, attached=[msg.AttachedCollisionObject(object=gone)])
    edit(panda, gone)


def edit(ros, *objects, attached=()):
    scene = msg.PlanningScene(is_diff=True, robot_state=msg.RobotState(is_diff=True))
    scene.world.collision_objects, scene.robot_state.attached_collision_objects = objects, attached
    request = srv.ApplyPlanningScene.Request(scene=scene)
    assert ros.call(srv.ApplyPlanningScene, "apply_planning_scene", request).success


def ball(name, xyz, radius, frame="world"):
    shape = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[radius])
    made = msg.CollisionObject(id=name, primitives=[shape], pose=pose_to_msg((*UPRIGHT, *xyz)))
    made.header.frame_id = frame
    return made


def fk(arm, link="panda_hand"):
    rows = np.atleast_2d(arm)
    return poses_of(MODEL, link, np.hstack([rows, np.zeros((len(rows), 2))])).squeeze()


def moved(pose, *by):
    return pose + (0, 0, 0, 0, *by)


def state(arm=READY):
    return msg.RobotState(joint_state=JointState(name=ARM, position=list(arm)), is_diff=True)


def joint_goal(positions, names=ARM):
    return msg.Constraints(
        joint_constraints=[
            msg.JointConstraint(
                joint_name=n, position=x, tolerance_above=1e-4, tolerance_below=1e-4
            )
            for n, x in zip(names, positions)
        ]
    )


def pose_goal(pose, link="panda_hand", tolerances=(1e-3,) * 3, frame="world"):
    """As MoveGroupInterface sends it."""
    at, turn = msg.PositionConstraint(link_name=link), msg.OrientationConstraint(link_name=link)
    at.header.frame_id = turn.header.frame_id = frame
    at.constraint_region.primitives = [
        SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[1e-4])
    ]
    at.constraint_region.primitive_poses = [pose_to_msg((*UPRIGHT, *pose[4:]))]
    turn.orientation, turn.parameterization = pose_to_msg(pose).orientation, turn.ROTATION_VECTOR
    for axis, tolerance in zip("xyz", tolerances):
        setattr(turn, f"absolute_{axis}_axis_tolerance", tolerance)
    return msg.Constraints(position_constraints=[at], orientation_constraints=[turn])


def asking(goal, group="panda_arm", **fields):
    fields = {"start_state": state(), "allowed_planning_time": 30.0} | fields
    return msg.MotionPlanRequest(group_name=group, goal_constraints=[goal], **fields)


def plan(ros, request, code=Codes.SUCCESS, words=""):
    wrapped = srv.GetMotionPlan.Request(motion_plan_request=request)
    response = ros.call(srv.GetMotionPlan, "plan_kinematic_path", wrapped).motion_plan_response
    assert response.error_code.val == code and words in response.error_code.message, (
        response.error_code
    )
    return response


def points(trajectory):
    return np.array([point.positions for point in trajectory.joint_trajectory.points])


def cartesian(ros, waypoints, frame="world", **fields):
    request = srv.GetCartesianPath.Request(
        **{"group_name": "panda_arm", "link_name": "panda_hand", "start_state": state()} | fields,
        waypoints=[*map(pose_to_msg, waypoints)],
        max_step=0.0025,
    )
    request.header.frame_id = frame
    response = ros.call(srv.GetCartesianPath, "compute_cartesian_path", request)
    assert response.error_code.val == Codes.SUCCESS, response.error_code
    return response


def test_plans_of_every_kind_are_executed_as_they_are(ros):
    shown = ros.record(msg.DisplayTrajectory, "display_planned_path")
    action = ActionClient(ros.node, ExecuteTrajectory, "execute_trajectory")
    ros.wait(action.server_is_ready)
    now, lower = msg.RobotState(is_diff=True), moved(fk(BENT), 0, 0, -0.05)
    level = pose_goal(lower, tolerances=(0.1, 0.1, math.pi)).orientation_constraints
    for make in (
        lambda: plan(ros, asking(joint_goal(BENT), start_state=now)).trajectory,
        lambda: plan(ros, asking(pose_goal(lower), start_state=now, planner_id="LIN")).trajectory,
        lambda: cartesian(ros, [moved(lower, 0, -0.1, 0), lower], start_state=now).solution,
        lambda: (
            plan(
                ros,
                asking(
                    pose_goal(moved(lower, 0, -0.4, 0)),
                    start_state=now,
                    path_constraints=msg.Constraints(orientation_constraints=level),
                ),
            ).trajectory
        ),
        lambda: (
            plan(ros, asking(joint_goal(BENT), start_state=now, max_cartesian_speed=0.4)).trajectory
        ),
        lambda: plan(ros, asking(joint_goal([0.04], [FINGER]), "hand", start_state=now)).trajectory,
        lambda: plan(ros, asking(joint_goal(READY), start_state=now, planner_id="PTP")).trajectory,
    ):
        ros.wait((sent := action.send_goal_async(ExecuteTrajectory.Goal(trajectory=make()))).done)
        ros.wait((done := sent.result().get_result_async()).done)
        code = done.result().result.error_code
        assert code.val == Codes.SUCCESS and "timed anew" not in code.message, code
    assert shown[-1].trajectory[0].joint_trajectory.joint_names == ARM
    action.destroy()


def test_a_pose_is_met_for_a_link_beyond_the_tip_and_for_a_held_object(ros):
    target, request = fk(BENT), asking(pose_goal(fk(BENT)), planner_id="RRTConnectkConfigDefault")
    response = plan(ros, request)
    assert np.less(errors(fk(points(response.trajectory)[-1]), target), (1e-4, 1e-3)).all()
    assert [*response.trajectory_start.joint_state.position[:7]] == READY and response.planning_time
    held = ball("part", (0.0, 0.0, 0.2), 0.01, "panda_hand")
    edit(ros, attached=[msg.AttachedCollisionObject(link_name="panda_hand", object=held)])
    end = fk(points(plan(ros, asking(pose_goal(target, "part"))).trajectory)[-1:])
    assert math.dist(end[4:] + 0.2 * z_axes(end[None])[0], target[4:]) < 1e-4


def test_the_hand_and_the_arm_with_it_are_planned_with_their_mimic_joint(ros):
    fingers = [FINGER, "panda_finger_joint2"]
    hand = plan(ros, asking(joint_goal([0.03] * 2, fingers), "hand")).trajectory
    assert hand.joint_trajectory.joint_names == [FINGER] and points(hand)[-1] == [0.03]
    plan(ros, asking(joint_goal([0.03, 0.01], fingers), "hand"), -16, "contradict")
    goal = pose_goal(fk(BENT))
    goal.joint_constraints = joint_goal([0.02], fingers[1:]).joint_constraints
    *arm, finger = points(plan(ros, asking(goal, "panda_arm_hand")).trajectory)[-1]
    assert finger == 0.02 and errors(fk(arm), fk(BENT))[0] < 1e-4


def test_what_cannot_be_honoured_is_refused_by_name(ros):
    good, seen = (
        joint_goal(BENT),
        msg.Constraints(visibility_constraints=[msg.VisibilityConstraint()]),
    )
    timed = msg.TrajectoryConstraints(constraints=[good])
    cone, askew = pose_goal(fk(BENT)), pose_goal(fk(BENT) * 1.1)
    cone.position_constraints[0].constraint_region.primitives[0].type = SolidPrimitive.CONE
    edit(ros, ball("ball", fk(BENT)[4:], 0.02))
    for request, code, words in (
        (asking(good, "leg"), Codes.INVALID_GROUP_NAME, "'leg'"),
        (asking(good), Codes.GOAL_IN_COLLISION, "'ball'"),
        (asking(good, path_constraints=seen), -16, "visibility_constraints"),
        (asking(good, trajectory_constraints=timed), -2, "trajectory_constraints"),
        (asking(joint_goal([math.nan])), -16, "panda_joint1"),
        (asking(joint_goal([0.0], ["elbow"])), -16, "'elbow'"),
        (asking(cone), -16, "cone"),
        (asking(askew), -16, "norm"),
        (asking(pose_goal(fk(BENT), "paw")), Codes.INVALID_LINK_NAME, "'paw'"),
        (asking(pose_goal(fk(BENT), frame="moon")), Codes.FRAME_TRANSFORM_FAILURE, "moon"),
        (asking(pose_goal(moved(fk(BENT), 2, 0, 0))), Codes.NO_IK_SOLUTION, "out of reach"),
    ):
        assert not plan(ros, request, code, words).trajectory.joint_trajectory.points


def test_waypoints_in_the_links_own_frame_add_up_and_a_blocked_path_is_partial(ros):
    step, start = (*UPRIGHT, 0.0, 0.0, 0.1), fk(READY)
    whole = cartesian(ros, [step, step], "panda_hand", avoid_collisions=True)
    end = start[4:] + 0.2 * z_axes(start[None])[0]
    assert whole.fraction == 1.0 and math.dist(fk(points(whole.solution)[-1])[4:], end) < 1e-4
    edit(ros, ball("ball", end - (0, 0, 0.1), 0.05))
    partial = cartesian(ros, [step, step], "panda_hand", avoid_collisions=True)
    gone = math.dist(fk(points(partial.solution)[-1])[4:], start[4:])
    assert 0.3 < partial.fraction < 0.9 and partial.fraction == pytest.approx(gone / 0.2, abs=1e-3)
    assert "'ball'" in partial.error_code.message
    assert cartesian(ros, [step, step], "panda_hand").fraction == 1.0


def test_a_sequence_has_a_trajectory_for_each_group_in_turn(ros):
    start, empty = fk(READY), msg.RobotState(is_diff=True)
    centre = pose_goal(moved(start, 0.1, 0.1, 0))
    centre.name, centre.orientation_constraints = "center", []
    pilz = {"pipeline_id": "pilz_industrial_motion_planner", "start_state": empty}
    requests = [
        asking(pose_goal(moved(start, 0.1, 0, 0)), planner_id="LIN"),
        asking(
            pose_goal(moved(start, 0.2, 0.1, 0)), planner_id="CIRC", path_constraints=centre, **pilz
        ),
        asking(joint_goal([0.01], [FINGER]), "hand", planner_id="PTP", **pilz),
        asking(joint_goal(READY), planner_id="PTP", **pilz),
    ]
    items = [
        msg.MotionSequenceItem(req=x, blend_radius=r)
        for x, r in zip(requests, (0.02, 0.0, 0.0, 0.0))
    ]
    request = srv.GetMotionSequence.Request(request=msg.MotionSequenceRequest(items=items))
    response = ros.call(srv.GetMotionSequence, "plan_sequence_path", request).response
    assert response.error_code.val == Codes.SUCCESS, response.error_code
    there, hand, back = map(points, response.planned_trajectories)
    assert errors(fk(there[-1]), moved(start, 0.2, 0.1, 0))[0] < 1e-4 and hand[-1] == [0.01]
    assert (back[0] == there[-1]).all() and np.allclose(back[-1], READY)
    requests[3].start_state = state()
    code = ros.call(srv.GetMotionSequence, "plan_sequence_path", request).response.error_code
    assert code.val == Codes.INVALID_ROBOT_STATE and "item 3" in code.message


@pytest.mark.parametrize("link", ["", "panda_hand"])
def test_ik_gives_every_joint_near_the_seed(ros, link):
    target, seed = fk(BENT, link or "panda_link8"), np.add(BENT, 0.05)
    request = msg.PositionIKRequest(
        group_name="panda_arm", ik_link_name=link, robot_state=state(seed)
    )
    request.pose_stamped = PoseStamped(pose=pose_to_msg(target))
    request.pose_stamped.header.frame_id, request.avoid_collisions = "panda_link0", True
    for _ in range(2):  # A worker compiles for the first, and the node's thread answers the second.
        response = ros.call(
            srv.GetPositionIK, "compute_ik", srv.GetPositionIK.Request(ik_request=request)
        )
        joints = response.solution.joint_state
        assert response.error_code.val == Codes.SUCCESS and len(joints.name) == 9
        assert np.less(errors(fk(joints.position[:7], link or "panda_link8"), target), 2e-4).all()
        assert abs(joints.position[:7] - seed).max() < 0.15
    edit(ros, ball("ball", target[4:], 0.03))
    code = ros.call(
        srv.GetPositionIK, "compute_ik", srv.GetPositionIK.Request(ik_request=request)
    ).error_code
    assert code.val == Codes.NO_IK_SOLUTION and "'ball'" in code.message


def test_a_pose_in_a_links_frame_is_where_that_link_is_now_and_not_at_the_seed(ros):
    asked = srv.GetPositionFK.Request(fk_link_names=["panda_hand"])
    here = pose_fields(ros.call(srv.GetPositionFK, "compute_fk", asked).pose_stamped[0].pose)
    request = msg.PositionIKRequest(
        group_name="panda_arm", ik_link_name="panda_hand", robot_state=state(np.add(BENT, 0.2))
    )
    request.pose_stamped.header.frame_id = "panda_hand"
    wrapped = srv.GetPositionIK.Request(ik_request=request)
    solution = ros.call(srv.GetPositionIK, "compute_ik", wrapped).solution
    assert np.less(errors(fk(solution.joint_state.position[:7]), np.array(here)), 2e-4).all()


def test_fk_answers_in_the_frame_that_is_asked_for(ros):
    request = srv.GetPositionFK.Request(
        fk_link_names=["panda_hand", "panda_link4"], robot_state=state(BENT)
    )
    response = ros.call(srv.GetPositionFK, "compute_fk", request)
    for name, pose in zip(response.fk_link_names, response.pose_stamped, strict=True):
        assert np.less(errors(np.array(pose_fields(pose.pose)), fk(BENT, name)), 1e-7).all()
        assert pose.header.frame_id == "world"
    request.header.frame_id, request.fk_link_names = "panda_link7", ["paw", "panda_link8"]
    request.robot_state = msg.RobotState(is_diff=True)
    response = ros.call(srv.GetPositionFK, "compute_fk", request)
    assert response.error_code.val == Codes.INVALID_LINK_NAME
    assert pose_fields(response.pose_stamped[0].pose) == pytest.approx((*UPRIGHT, 0, 0, 0.107))


def test_validity_reports_contacts_and_each_constraint(ros):
    def check(arm, **fields):
        request = srv.GetStateValidity.Request(robot_state=state(arm), **fields)
        return ros.call(srv.GetStateValidity, "check_state_validity", request)

    edit(ros, ball("ball", fk(BENT)[4:], 0.02))
    assert check(READY).valid and not check(BENT, group_name="panda_arm").valid
    contacts = {(x.contact_body_1, x.contact_body_2, x.body_type_2) for x in check(BENT).contacts}
    assert ("panda_hand", "ball", msg.ContactInformation.WORLD_OBJECT) in contacts
    constraints = pose_goal(fk(READY))
    constraints.position_constraints[0].target_point_offset = Vector3(z=0.1)
    response = check(READY, constraints=constraints)
    assert not response.valid and [x.result for x in response.constraint_result] == [False, True]
    assert response.constraint_result[0].distance == pytest.approx(0.1)
