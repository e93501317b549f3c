"""MoveIt's goals on a robot with two arms. The test stands in for the planner."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest

from evaluation.rigs.group_rig import dual_arm_rig
from mink_warp_ros import Trajectory
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.errands import Errands, Order, Part, Phase, Prepared
from mink_warp_ros.control.move_group.execution.issued import IssuedPlans, backdrop_of
from mink_warp_ros.control.move_group.execution.routing import route
from mink_warp_ros.control.move_group.execution.sampling import with_more_points
from mink_warp_ros.control.move_group.planning.requests import Motion
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.moves.given.timing import is_plan
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.moves.plan_requests import Job
from mink_warp_ros.runtime.cancel import Stop

ARM = [-0.3, 0.0, 0.0, -1.3, 0.0, 0.0, 0.0]
HOME = np.array([0.0, *ARM, *ARM])
WAIST, LEFT, RIGHT = 0, 3, 10  # The latter two swing a forearm sideways.
CHANGED = ErrorCode.MOTION_PLAN_INVALIDATED_BY_ENVIRONMENT_CHANGE


class Desk:
    def __init__(self, **options):
        self.rig = rig = dual_arm_rig().reset(HOME, goals=True)
        self.names = [rig.model.joint(i).name for i in range(rig.model.njnt)]
        self.controllers = [*rig.controllers.values()]
        self.errands = Errands(
            self.controllers, lambda c, goal: c.moves.start(0, goal, c.now()), **options
        )
        self.jobs = []

    def part(self, ends, seconds=1.0):
        """From where the joints of these indices are."""
        knots = np.array([[self.rig.q()[[*ends]]], [[*ends.values()]]])
        return Part([self.names[i] for i in ends], Trajectory(np.array([0, seconds]), knots))

    def run(self, *parts):
        return self.errands.start(Order(parts))

    def plan(self, ends, is_late=False, **options):
        def ask():
            self.jobs.append(job := Job(Future(), Stop()))
            if not is_late:
                job.future.set_result(Prepared([self.part(ends, 2.0)]))
            return job

        return self.errands.start(Order(plan=ask, **options))

    def until(self, condition):
        self.rig.until(lambda: self.errands.step() or condition())

    def finish(self, *errands):
        self.until(lambda: all(each.phase is Phase.IDLE for each in errands))
        return [each.code for each in errands]

    def put_ball(self, angle):
        q = HOME + angle * np.eye(15)[LEFT]
        self.rig.scene.add_sphere("ball", self.rig.pose("left", q)[4:], 0.02)


@pytest.fixture
def desk():
    return Desk()


def test_a_trajectory_goes_to_the_controller_with_the_fewest_joints(desk):
    whole = dict(enumerate(HOME))
    for ends, group in [({LEFT: 0.2}, "left"), (whole | {RIGHT: -0.2}, "right")]:
        assert route(desk.controllers, *desk.part(ends)[:2])[0] is desk.rig.controllers[group]
    for ends, allowed, words in [
        ({LEFT: 0.2, RIGHT: -0.2}, (), "no group"),
        ({LEFT: 0.2}, ["/right"], "none of its controller_names runs left"),
        ({LEFT: 0.2}, ["left", "tail"], "not tail"),
    ]:
        with pytest.raises(Refusal, match=words) as refusal:
            route(desk.controllers, *desk.part(ends)[:2], allowed)
        assert refusal.value.code is ErrorCode.CONTROL_FAILED


def test_two_groups_execute_at_once_and_the_parts_of_one_goal_in_turn(desk):
    both = desk.run(desk.part({LEFT: 0.5})), desk.run(desk.part({RIGHT: -0.5}))
    assert desk.finish(*both) == [ErrorCode.SUCCESS] * 2
    steps = abs(np.diff(desk.rig.path, axis=0))[:, [LEFT, RIGHT]] > 1e-5
    assert steps.all(axis=1).sum() > 80
    since = len(desk.rig.path)
    assert desk.finish(desk.run(desk.part({LEFT: 0.2}), desk.part({RIGHT: -0.2}))) == [1]
    steps = abs(np.diff(desk.rig.path[since:], axis=0))[:, [LEFT, RIGHT]] > 1e-5
    assert not steps.all(axis=1).any()
    assert desk.rig.q()[[LEFT, RIGHT]] == pytest.approx([0.2, -0.2])


def test_trajectories_for_one_arm_queue_and_fail_together(desk):
    def there_and_back():
        there = desk.part({LEFT: 0.5})
        back = there._replace(points=Trajectory(there.points.times, there.points.knots[::-1]))
        return desk.run(there), desk.run(back)

    assert desk.finish(*there_and_back()) == [ErrorCode.SUCCESS] * 2
    assert desk.rig.travel("left") == pytest.approx(0.5) and abs(desk.rig.q()[LEFT]) < 1e-9
    first, second = there_and_back()
    desk.until(lambda: desk.rig.q()[LEFT] > 0.1)
    first.end(Outcome.CANCELED, "")
    after_cancel = desk.run(desk.part({LEFT: 0.0}))
    assert desk.finish(first, second, after_cancel)[:2] == [ErrorCode.PREEMPTED] * 2
    assert after_cancel.has_run and not second.has_run


def test_another_group_is_not_passed_closely(desk):
    """The left hand swings in past the right one, which may rest a little off its plan."""
    rig, q = desk.rig, HOME.copy()
    q[[1, 8, RIGHT]] = -0.6, -0.6, 0.5
    rig.reset(q, goals=True)
    way = q - np.linspace(0.0, 1.0, 1000)[:, None] * np.eye(15)[LEFT]
    part = desk.part({LEFT: way[(rig.scene.clearance(way) < 0.008).argmax(), LEFT]})
    knots = part.points.knots[[0, 1, 0]]
    errand = desk.run(part._replace(points=Trajectory(np.arange(3.0), knots)))
    assert desk.finish(errand) == [CHANGED] and "'right'" in errand.sentence
    assert not rig.travel("left")


def test_stop_ends_a_plan_at_once_and_a_move_once_it_rests(desk):
    moving, planning = desk.run(desk.part({LEFT: 0.8})), desk.plan({RIGHT: -0.5}, is_late=True)
    desk.until(lambda: desk.rig.q()[LEFT] > 0.2)
    desk.errands.stop()
    stopped_at = desk.rig.now
    assert (planning.phase, moving.phase) == (Phase.IDLE, Phase.MONITOR)
    assert desk.jobs[0].future.cancelled() and not moving.end(Outcome.CANCELED, "")
    assert desk.finish(moving, planning) == [ErrorCode.PREEMPTED] * 2
    assert desk.rig.now < stopped_at + 1.0 and desk.rig.q()[LEFT] < 0.4
    assert not any(each.is_moving() for each in desk.controllers)


def test_a_plan_for_an_arm_in_motion_is_made_again_at_rest(desk):
    older, other = desk.plan({LEFT: 0.8}), desk.plan({RIGHT: -0.8})
    desk.until(lambda: desk.rig.q()[LEFT] > 0.2)
    assert desk.finish(older, other, desk.plan({LEFT: 0.1})) == [ErrorCode.PREEMPTED, 1, 1]
    assert len(desk.jobs) == 4 and desk.rig.q()[LEFT] == pytest.approx(0.1)


def test_a_plan_that_comes_late_or_fails_leaves_a_newer_goal_alone(desk):
    late, failed = (desk.plan({LEFT: 0.8}, is_late=True) for _ in range(2))
    newer = desk.run(desk.part({LEFT: 0.3}))
    desk.jobs[0].future.set_result(Prepared([desk.part({LEFT: 0.8})]))
    desk.jobs[1].future.set_exception(Refusal(ErrorCode.GOAL_IN_COLLISION, "It collides."))
    assert desk.finish(late, failed, newer) == [ErrorCode.PREEMPTED, ErrorCode.GOAL_IN_COLLISION, 1]


def test_a_blocked_plan_is_made_again_as_often_as_asked(desk):
    errand = desk.plan({LEFT: 1.0}, replans=2, delay=0.5)
    desk.until(lambda: desk.rig.q()[LEFT] > 0.02)
    desk.put_ball(0.9)
    began = desk.rig.now
    assert desk.finish(errand) == [CHANGED] and len(desk.jobs) == 3 and desk.rig.now > began + 1
    assert desk.finish(desk.run(desk.part({LEFT: 1.0}))) == [ErrorCode.INVALID_MOTION_PLAN]
    errand = desk.plan({LEFT: 1.0}, replans=1, delay=0.5)
    desk.until(lambda: errand.has_run and errand.phase is Phase.PLANNING)
    desk.rig.scene.remove("ball")
    assert desk.finish(errand) == [ErrorCode.SUCCESS]


@pytest.mark.parametrize(("tolerance", "code"), [(0.01, -2), (0.05, 1), (np.inf, 1)])
def test_the_start_may_be_off_by_the_tolerance(tolerance, code):
    desk = Desk(start_tolerance=tolerance)
    part = desk.part({LEFT: 0.3})
    part.points.knots[0] += 0.05
    assert desk.finish(desk.run(part)) == [code]
    assert desk.rig.q()[LEFT] == pytest.approx(0.3 * (code == 1))


def test_a_plan_that_comes_back_is_known_and_its_request_removes_nothing(desk):
    desk.put_ball(0.9)
    scene, issued = SceneView.of(desk.rig.scene, HOME), IssuedPlans()
    edit = lambda each: (each.remove("ball"), each.add_sphere("own", [2, 0, 0], 0.1))  # noqa: E731
    request = replace(scene, snapshot=desk.rig.scene.edited(scene.snapshot, edit))
    plan = Trajectory.integrated(np.arange(4.0), np.zeros(1), np.zeros(1), np.c_[[0, 1, -1, 0.0]])
    issued.note([Motion("arm", ["a"], plan)], backdrop_of(scene, request))
    sent = with_more_points(plan)
    found = issued.backdrop(["a"], Trajectory(2 * sent.times, sent.knots))
    assert [*found.obstacles] == [*found.overlay.items] == ["own"]
    assert issued.backdrop(["a"], Trajectory(sent.times[:2], sent.knots[[0, -1]])).obstacles is None


def test_more_points_leave_a_plan_as_it_is():
    times, pushes = np.array([0, 0.02, 0.757, 0.777, 1.514, 1.534]), np.c_[[0, 1, 1, -1, -1, 0.0]]
    plan = Trajectory.integrated(times, np.zeros(1), np.zeros(1), pushes)
    dense, probes = with_more_points(plan), np.linspace(0, 1.6, 200)
    assert is_plan(dense) and np.diff(dense.times).max() <= 0.1
    np.testing.assert_allclose(dense.at(probes), plan.at(probes), atol=1e-9)
