"""`through` on the built-in arm. MuJoCo judges the tool's path and the distances."""

import pickle

import numpy as np
import pytest
from planning_support import (
    ARM,
    DOWN,
    HOME,
    arm_planner,
    check_failure,
    check_motion,
    errors,
    gaps,
    poses_of,
    turned,
    z_axes,
)
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.planning import densely
from mink_warp_ros.runtime.cancel import Stop


@pytest.fixture
def planner():
    return arm_planner()


def down(x, y, z=0.3):
    return np.array([*DOWN, x, y, z])


def spun(pose, *rotvec):
    """The pose, turned about its own axes."""
    turn = Rotation.from_quat(pose[:4], scalar_first=True) * Rotation.from_rotvec(rotvec)
    return np.append(turn.as_quat(scalar_first=True), pose[4:])


def at(planner, pose):
    return planner.to_pose(HOME, pose).trajectory.knots[-1, 0]


class Run:
    """A sequence that keeps every limit, and its tool's poses and speeds each ms."""

    def __init__(self, planner, q0, segments, **options):
        self.result = result = planner.through(q0, segments, **options)
        check_motion(planner, result, q0, at_rest="velocity" not in options)
        motion = result.trajectory
        assert max(motion.misses_of_cubics()) < 1e-8 and planner.is_clear(motion)
        assert len(result.choices) == len(result.times) == len(segments)
        assert (np.diff(result.times) >= 0).all()
        assert result.times[-1] == pytest.approx(motion.duration, abs=1e-9)
        self.times = np.arange(round(1e3 * motion.duration) + 1) / 1e3
        self.q, rates, _ = motion.at(self.times)
        self.poses, self.joint_speeds = poses_of(ARM, "tool", self.q), abs(rates).max(axis=1)
        self.places = self.poses[:, 4:]
        self.speeds = np.linalg.norm(np.gradient(self.places, 1e-3, axis=0), axis=1)

    def during(self, segment):
        start, end = (0.0, *self.result.times)[segment : segment + 2]
        return (start - 1e-9 <= self.times) & (self.times <= end + 1e-9)

    def stops(self):
        return int((np.diff((self.joint_speeds > 5e-3).astype(int)) > 0).sum()) - 1

    def away(self, point):
        return np.linalg.norm(self.places - point[-3:], axis=1)

    def off(self, points):
        """The distances from the polyline through some points."""
        return KDTree(densely(np.array(points)[:, -3:], 2e-5)).query(self.places)[0]


def circle(centre, radius, angles):
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def test_a_glue_path_keeps_to_its_lines_arcs_and_speeds(planner):
    corners = [down(0.4, -0.1), down(0.55, -0.1), down(0.55, 0.1), down(0.4, 0.1), down(0.4, 0.0)]
    speeds, blends = [0.1, 0.05, 0.15, 0.08], [0.01, 0.01, 0.03]
    segments = [
        mw.Line(corners[1], speed=speeds[0], blend=blends[0]),
        mw.Arc((0.65, 0.0, 0.3), corners[2], speed=speeds[1], blend=blends[1]),
        mw.Line(shift=(-0.15, 0.0, 0.0), speed=speeds[2], blend=blends[2]),
        mw.Line(corners[4], speed=speeds[3], blend=0.5),
    ]
    run = Run(planner, at(planner, corners[0]), segments)
    assert run.result.message == "a motion was found" and run.stops() == 0 == len(run.result.stops)
    arc = circle((0.55, 0.0, 0.3), 0.1, np.linspace(-np.pi / 2, np.pi / 2, 999))
    off = run.off([corners[0][4:], *arc, corners[3][4:], corners[4][4:]])
    outside = np.all([run.away(c) > blend for c, blend in zip(corners[1:], blends)], axis=0)
    assert off[outside].max() <= 5e-4 and off.max() > 4e-3
    assert errors(run.poses, corners[0])[1].max() <= 5e-3
    assert errors(run.poses[-1], corners[4])[0] <= 1e-4
    for i, speed in enumerate(speeds):
        own = run.speeds[run.during(i)]
        assert own.max() <= 1.02 * speed and np.median(own) == pytest.approx(speed, rel=0.02)
    assert run.speeds[100:-100].min() > 0.95 * min(speeds)

    lengths = [0.15, 0.1 * np.pi, 0.15, 0.1]
    for k in range(0, len(run.times), 37):
        (x, y, _), (segment, metres) = run.places[k], run.result.progress(run.times[k])
        along = x - 0.4, 0.1 * np.arctan2(y, x - 0.55) + 0.05 * np.pi, 0.55 - x, 0.1 - y
        assert run.during(segment)[k]
        assert metres == pytest.approx(np.clip(along[segment], 0, lengths[segment]), abs=1e-3)


def test_an_arc_may_go_most_of_the_way_round_and_through_an_orientation(planner):
    points = circle((0.5, 0.0, 0.3), 0.05, np.linspace(0.0, 5.5, 1001))
    start, end = np.append(DOWN, points[0]), np.append(DOWN, points[-1])
    via = spun(np.append(DOWN, points[400]), 0.3, 0.0, 0.0)
    run = Run(planner, at(planner, start), [mw.Arc(via, end)])
    assert run.off(points).max() <= 5e-4
    share = KDTree(points).query(run.places)[1] / 1000
    wanted = np.interp(share, [0.0, 0.4, 1.0], [0.0, 0.3, 0.0])
    assert abs(errors(run.poses, start)[1] - wanted).max() <= 5e-3
    assert run.result.progress(run.times[-1]) == (0, pytest.approx(0.275, abs=1e-3))


@pytest.mark.parametrize("via", [(0.5, 0.05, 0.3), (0.5, 0.3, 0.3), (0.5, 0.1, 0.3)])
def test_three_points_in_a_line_make_no_arc(planner, via):
    result = planner.through(HOME, [mw.ToPose(down(0.5, 0.0)), mw.Arc(via, down(0.5, 0.1))])
    check_failure(result, "CANNOT_FOLLOW", "segment 1 (Arc)", "no arc")
    assert result.failed_segment == 1


def test_a_blend_of_zero_stops_and_a_wait_takes_its_time(planner):
    segments = [
        mw.ToPose(down(0.5, 0.0)),
        mw.Line(along_tool=(0.0, 0.0, 0.05), blend=0.02),
        mw.Wait(0.25),
        mw.Line(shift=(0.0, 0.05, 0.0)),
        mw.Line(shift=(0.0, 0.0, 0.0)),
        mw.ToJoints("home"),
    ]
    run = Run(planner, HOME, segments)
    times = run.result.times
    assert run.stops() == 3 and run.result.stops == (times[0], times[1], times[3])
    assert times[2] - times[1] == pytest.approx(0.25) and not run.joint_speeds[run.during(2)].any()
    assert errors(run.poses[run.during(3)][-1], down(0.5, 0.05, 0.25))[0] <= 1e-4
    np.testing.assert_allclose(run.q[-1], HOME, atol=1e-12)
    assert run.result.progress(times[1] + 0.1) == (2, 0.0)
    travelled = np.cumsum(np.linalg.norm(np.diff(run.places, axis=0), axis=1))
    assert run.result.progress(0.3) == (0, pytest.approx(travelled[299], abs=1e-3))


def test_a_blend_into_a_way_that_goes_nowhere_becomes_a_stop(planner):
    segments = [mw.ToJoints(turned(0.5), blend=0.05)] * 2 + [mw.ToJoints(HOME)]
    run = Run(planner, HOME, segments)
    assert run.stops() == 1 and "the blend of segment 0 became a stop" in run.result.message


def test_blends_join_planned_ways_and_lines_without_a_stop(planner):
    corners = [down(0.5, -0.2), down(0.5, -0.2, 0.15), down(0.4, 0.2), down(0.3, 0.3, 0.5)]

    def segments(blend):
        line = mw.Line(corners[1], speed=0.2, blend=blend)
        ways = [mw.ToPose(pose, blend=blend) for pose in corners]
        return [ways[0], line, *ways[2:]]

    run, stopping = Run(planner, HOME, segments(0.04)), Run(planner, HOME, segments(0.0))
    assert (run.stops(), stopping.stops()) == (0, 3)
    assert run.times[-1] < 0.9 * stopping.times[-1]
    for corner, time in zip(corners[:3], run.result.times):
        assert run.away(corner)[round(1e3 * time)] <= 0.04
    on_line = run.during(1) & (run.away(corners[0]) > 0.04) & (run.away(corners[1]) > 0.04)
    assert on_line.sum() > 300 and run.off(corners[:2])[on_line].max() <= 5e-4
    assert run.speeds[on_line].max() <= 0.204


def test_radii_that_overlap_are_shrunk(planner):
    corners = [down(0.4, 0.0), down(0.5, 0.0), down(0.5, 0.04), down(0.6, 0.04)]
    segments = [mw.ToPose(corners[0], blend=1.0), *(mw.Line(c, blend=1.0) for c in corners[1:])]
    run = Run(planner, HOME, segments)
    assert run.stops() == 0
    assert run.away((corners[1] + corners[2]) / 2).min() <= 5e-4  # Each has half of that line.
    assert run.away(corners[1]).min() > 5e-3


@pytest.mark.parametrize("speed_scale", [None, 0.9])  # The second makes two paths, and a bridge.
def test_a_blend_that_would_collide_shrinks_down_to_a_stop(planner, speed_scale):
    start, corner, end = down(0.4, 0.0), down(0.55, 0.0), down(0.55, 0.15)
    q0, scene, nearest = at(planner, start), planner.collisions, []
    segments = [mw.Line(corner, blend=0.1), mw.Line(end, speed_scale=speed_scale)]
    for room in (0.06, 0.008, 1e-4):  # between the margin and the flange, of radius 0.035
        inset = 0.035 + scene.margin + 0.002 + room
        scene.add_sphere("post", (0.55 - inset, inset, 0.34), 0.002)
        run = Run(planner, q0, segments)
        assert gaps(scene, run.q[::10]).min() >= scene.margin - 1e-5
        nearest.append(run.away(corner).min())
    assert nearest[0] > 0.02 > nearest[1] > 2e-3 and nearest[2] < 0.012

    # A square part that fills the corridor, but for 0.04 mm, can hardly cut the corner.
    scene.add_box("part", down(0.4, 0.0, 0.28), (0.015, 0.015, 0.015))
    scene.attach("part", "link7", q0)
    scene.add_box("post", (0.52 - 0.01704, 0.03 + 0.01704, 0.275), (0.03, 0.03, 0.005))
    scene.add_box("side", (0.58 + 0.01704, 0.1, 0.275), (0.03, 0.2, 0.005))
    scene.add_box("end", (0.5, -0.03 - 0.01704, 0.275), (0.2, 0.03, 0.005))
    run, held = Run(planner, q0, segments), {"part": scene.placement("part")}
    assert gaps(scene, run.q[::10], held=held).min() >= scene.margin - 1e-5
    assert run.away(corner).min() < 1e-3
    if speed_scale is None:  # A bridge strays less than a smoothed path, and still fits.
        assert run.result.stops == run.result.times[:1] and run.stops() == 1
        assert "the blend of segment 0 became a stop" in run.result.message


@pytest.mark.parametrize("seed", range(6))
def test_random_sequences_keep_margins_and_lines(planner, seed):
    rng, scene = np.random.default_rng(seed), planner.collisions
    scene.margin = 0.01
    scene.add_plane("floor", (0.0, 0.0, -0.02))
    scene.add_box("wall", (0.5, 0.0, 0.1), (0.15, 0.01, 0.1))
    places = rng.uniform((0.35, -0.3, 0.3), (0.55, 0.3, 0.45), (7, 3))
    poses = [spun(np.append(DOWN, place), *rng.uniform(-0.3, 0.3, 3)) for place in places]
    kinds = [mw.ToPose, *rng.choice([mw.ToPose, mw.Line], 6)]
    blends, scales = rng.choice([0.0, 0.01, 0.05, 0.3], 7), rng.choice([1.0, 1.0, 0.5], 7).tolist()
    segments = [
        kind(pose, blend=blend, speed=0.3 if kind is mw.Line else None, acceleration_scale=scale)
        for kind, pose, blend, scale in zip(kinds, poses, blends, scales)
    ]
    run = Run(planner, HOME, segments)
    assert gaps(scene, run.q[::20]).min() >= 0.01 - 1e-5
    assert (
        0.009 <= run.result.clearance <= gaps(scene, run.q[::20]).min() + 1e-5
        or run.result.clearance > 0.019
    )
    assert run.stops() == len(run.result.stops) == (blends[:-1] == 0).sum()
    for i in range(1, 7):
        assert run.away(places[i]).min() <= blends[i] + 1e-4
        outside = (run.away(places[i - 1]) > blends[i - 1]) & (run.away(places[i]) > blends[i])
        if kinds[i] is mw.Line:
            assert run.off(places[i - 1 : i + 1])[run.during(i) & outside].max(initial=0) <= 5e-4


def test_of_1024_poses_the_one_is_taken_whose_line_works(planner):
    planner.collisions.add_box("table", (0.3, 0.0, 0.17), (0.1, 0.25, 0.02))
    poses = np.array(
        [down(x, y) for x in np.linspace(0.25, 0.35, 32) for y in np.linspace(-0.2, 0.2, 32)]
    )
    poses[700] = down(0.55, 0.3)
    segments = [mw.ToPose(poses), mw.Line(along_tool=(0.0, 0.0, 0.15))]
    assert planner.through(HOME, segments[:1]).choices != (700,)
    run = Run(planner, HOME, segments)
    assert run.result.choices == (700, 0)
    assert errors(run.poses[-1], down(0.55, 0.3, 0.15))[0] <= 1e-4


def test_a_solution_is_taken_whose_elbow_clears_the_later_line(planner):
    start, line = down(0.5, 0.0, 0.45), mw.Line(shift=(-0.1, 0.0, 0.0))
    nearest = at(planner, start)
    elbow = poses_of(ARM, "link4", [nearest])[0, 4:]
    planner.collisions.add_sphere("ball", elbow + (-0.075, 0.0, 0.03), 0.01)
    check_failure(planner.through(nearest, [line]), "CANNOT_FOLLOW", "'ball'")
    run = Run(planner, nearest, [mw.ToPose(start), line])
    assert gaps(planner.collisions, run.q[::20]).min() >= planner.collisions.margin - 1e-5


def test_a_failure_names_the_segment_and_the_furthest_cause(planner):
    scene = planner.collisions
    scene.add_sphere("ball", (0.5, -0.2, 0.3), 0.03)
    scene.add_box("table", (0.5, 0.0, 0.2), (0.05, 0.05, 0.01))
    scene.add_box("wall", (0.5, 0.35, 0.15), (0.05, 0.01, 0.05))
    poses = [down(3.0, 0.0), down(0.5, -0.2), down(0.5, 0.0), down(0.5, 0.2)]
    later = [mw.Line(along_tool=(0.0, 0.0, 0.15)), mw.Line(shift=(0.0, 0.2, 0.0))]
    expected = [
        ("OUT_OF_REACH", "segment 0 (ToPose)", "out of reach"),
        ("GOAL_COLLIDES", "segment 0 (ToPose)", "'ball'"),
        ("CANNOT_FOLLOW", "segment 1 (Line)", "'table'"),
        ("CANNOT_FOLLOW", "segment 2 (Line)", "'wall'"),
    ]
    for count, (words, segment) in enumerate(zip(expected, (0, 0, 1, 2)), 1):
        result = planner.through(HOME, [mw.ToPose(poses[:count]), *later])
        check_failure(result, *words)
        assert result.failed_segment == segment and result.times == ()


def test_a_goal_that_no_earlier_choice_can_help_fails_without_trying_them_all(planner):
    planner.collisions.add_sphere("ball", (0.5, 0.3, 0.3), 0.03)
    ways = [mw.ToPose([down(0.4, y), down(0.5, y)]) for y in np.linspace(-0.3, 0.1, 12)]
    result = planner.through(HOME, [*ways, mw.ToPose(down(0.5, 0.3))])
    check_failure(result, "GOAL_COLLIDES", "segment 12", "'ball'")
    assert "timeout" not in result.message


def test_a_part_is_laid_on_its_side_on_the_same_table_in_one_move(planner):
    scene = planner.collisions
    scene.add_box("table", (0.5, 0.0, 0.1), (0.1, 0.3, 0.1))
    scene.add_box("part", (0.5, -0.1, 0.28), (0.07, 0.07, 0.08))
    place = spun(np.array([1.0, 0.0, 0.0, 0.0, 0.5, 0.1, 0.27]), np.pi / 2, 0.0, 0.0)
    segments = [mw.Attach("part", "link7"), mw.ToPose(place, part="part"), mw.Detach("part")]
    run = Run(planner, at(planner, down(0.5, -0.1, 0.37)), segments)
    turns = Rotation.from_quat(run.poses[:, :4], scalar_first=True)
    corners = [(x, y, z) for x in (-0.07, 0.07) for y in (-0.07, 0.07) for z in (0.01, 0.17)]
    lowest = np.min([(run.places + turns.apply(corner))[:, 2] for corner in corners], axis=0)
    assert lowest.min() >= 0.199 and lowest[-1] == pytest.approx(0.2, abs=3e-4)


def test_keep_level_applies_to_its_own_segments(planner):
    planner.collisions.add_box("wall", (0.45, 0.0, 0.25), (0.2, 0.01, 0.25))
    tilted = spun(down(0.45, -0.3), 0.0, 0.6, 0.0)
    beyond = [down(0.45, 0.3), np.append(tilted[:4], (0.45, 0.3, 0.3))]
    segments = [
        mw.ToPose(tilted, blend=0.03),
        mw.ToPose(beyond, keep_level=0.05, blend=0.03),
        mw.ToPose(down(0.45, 0.35)),
    ]
    run = Run(planner, HOME, segments)
    assert run.result.choices == (0, 1, 0)
    upward = Rotation.from_quat(tilted[:4], scalar_first=True).inv().apply((0.0, 0.0, 1.0))
    heights = Rotation.from_quat(run.poses[:, :4], scalar_first=True).apply(upward)[:, 2]
    assert np.arccos(heights[run.during(1)].clip(max=1)).max() <= 0.051 < np.arccos(heights[-1])
    line = mw.Line(spun(tilted, 0.0, 0.2, 0.0), keep_level=0.1)
    check_failure(planner.through(HOME, [segments[0], line]), "CANNOT_FOLLOW", "keep_level")


def test_free_axes_apply_to_their_own_segment(planner):
    q0, end = at(planner, down(0.4, 0.0)), spun(down(0.5, 0.1), 0.0, 0.0, 3.0)
    segments = [
        mw.Line(end, orientation_axes="xy", blend=0.02),
        mw.Line(spun(down(0.5, 0.2), 0, 0, 0.5)),
    ]
    run = Run(planner, q0, segments)
    assert errors(run.poses[run.during(0)], down(0.4, 0.0))[1].max() < 1.0
    assert z_axes(run.poses)[:, 2].max() <= -np.cos(5e-3) and run.stops() == 0
    assert errors(run.poses[-1], segments[1].pose)[1] <= 1e-3


def test_a_margin_applies_to_its_own_segment(planner):
    scene, start, end = planner.collisions, down(0.5, -0.2), down(0.5, 0.2)
    scene.add_sphere("ball", (0.5, 0.0, 0.28), 0.01)  # 1 cm below the tool
    q0 = at(planner, start)
    check_failure(planner.through(q0, [mw.Line(end, margin=0.015)]), "CANNOT_FOLLOW", "'ball'")
    run = Run(planner, q0, [mw.Line(end, speed=0.3), mw.ToPose(start, margin=0.019)])
    assert gaps(scene, run.q[run.during(0)][::10]).min() < 0.011
    assert gaps(scene, run.q[run.during(1)][::10]).min() >= 0.019 - 1e-5 and scene.margin == 2e-3


def test_a_planned_way_keeps_its_own_speed_and_scales(planner):
    segments = [
        mw.ToPose(down(0.5, 0.3), speed=0.25, blend=0.02),
        mw.ToJoints(turned(-1.0), speed_scale=0.5),
        mw.ToJoints({"joint1": 1.0}),
    ]
    run = Run(planner, HOME, segments, speed_scale=0.8)
    outside = run.during(0) & (run.away(down(0.5, 0.3)) > 0.02)
    assert 0.2 < run.speeds[outside].max() <= 0.251
    shares = (abs(run.result.trajectory.at(run.times)[1]) / planner.max_velocity).max(axis=1)
    assert shares[run.during(1)].max() == pytest.approx(0.5, abs=1e-3)
    assert shares[run.during(2)].max() == pytest.approx(0.8, abs=1e-3)


def test_a_start_in_motion_slows_to_the_speed_of_its_way(planner):
    run = Run(planner, HOME, [mw.ToPose(down(0.5, 0.2), speed=0.1)], velocity=1.5 * np.eye(7)[0])
    assert run.speeds[0] > 0.4 and 0.08 < run.speeds[300:].max() <= 0.1005


def test_single_calls_are_sequences_of_one_segment(planner):
    planner.collisions.add_box("wall", (0.5, 0.0, 0.2), (0.2, 0.01, 0.2))
    q0, pose = turned(0.8), down(0.5, -0.25, 0.15)
    moving = {"velocity": np.eye(7)[0] * 0.5}
    for one, segment, options in [
        (planner.to_pose(q0, pose), mw.ToPose(pose), {}),
        (planner.to_joints(q0, HOME, **moving), mw.ToJoints(HOME), moving),
    ]:
        result = planner.through(q0, [segment], **options)
        np.testing.assert_array_equal(result.trajectory.knots, one.trajectory.knots)
        assert one.choices == (0,) and one.times == result.times == (one.trajectory.duration,)
    far = down(3.0, 0.0)
    assert planner.through(q0, [mw.ToPose(far)]).message == planner.to_pose(q0, far).message
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.times, copy.clearance) == (result.times, result.clearance)


def test_10000_segments_are_planned_and_more_are_refused(planner):
    points = circle((0.45, 0.0, 0.3), 0.08, np.arange(10_001) * 0.0075)  # 6 m, in lines of 0.6 mm
    lines = [mw.Line(np.append(DOWN, point), blend=0.01, speed=0.25) for point in points[1:]]
    result = planner.through(at(planner, np.append(DOWN, points[0])), lines)
    assert result.success and not result.stops and len(result.times) == 10_000
    assert result.trajectory.duration == pytest.approx(24.0, rel=0.02)
    places = poses_of(ARM, "tool", result.trajectory.at(result.times[::50])[0])[:, 4:]
    assert np.linalg.norm(places - points[1::50], axis=1).max() <= 1e-3
    with pytest.raises(mw.InvalidArgument, match="10,000"):
        planner.through(HOME, [*lines, lines[0]])
    assert planner.through(HOME, [mw.Wait(0.0)] * 2000).times == (0.0,) * 2000


def test_a_stop_or_a_timeout_ends_a_sequence(planner):
    segments = [mw.ToJoints(turned(0.1 * (i % 2)), blend=0.01) for i in range(1, 3000)]
    check_failure(planner.through(HOME, segments, timeout=1e-4), "NO_WAY_FOUND", "timeout")
    with Stop() as stop:
        stop.set()
        check_failure(planner.through(HOME, [mw.Line(shift=(0.1, 0, 0))] * 2), "NO_WAY_FOUND")


def test_the_rest_is_planned_anew_from_a_moving_state(planner):
    scene, poses = planner.collisions, [down(2.0, 0.0), down(0.45, 0.35)]
    segments = [
        mw.Line(shift=(0.0, 0.0, 0.1), blend=0.03),
        mw.ToPose(poses, blend=0.03),
        mw.Line(along_tool=(0.0, 0.0, 0.1)),
    ]
    first = Run(planner, at(planner, down(0.45, -0.35)), segments)
    result, motion = first.result, first.result.trajectory
    scene.add_sphere(
        "ball", first.places[round(1e3 * (0.3 * result.times[0] + 0.7 * result.times[1]))], 0.02
    )
    assert planner.is_clear(motion) is False and planner.is_clear(motion, between=(0.0, 0.5))

    for time, is_free in ((0.3, False), (result.times[0] + 0.02, True)):
        rest = planner.resume(result, time)
        assert result.is_free_at(time) == is_free
        q = check_motion(planner, rest, motion.at(time)[0][0], at_rest=False)
        np.testing.assert_allclose(rest.trajectory.knots[0], np.vstack(motion.at(time)), atol=1e-6)
        assert rest.choices == (0, 1, 0) and (rest.times[0] == 0) == is_free and not rest.stops
        assert gaps(scene, q[::10]).min() >= scene.margin - 1e-5 and planner.is_clear(
            rest.trajectory
        )
        assert errors(poses_of(ARM, "tool", q[-1:])[0], down(0.45, 0.35, 0.2))[0] <= 1e-4
    late = planner.resume(rest, rest.times[1] + 0.3)
    assert late.trajectory.duration == pytest.approx(rest.times[2] - rest.times[1] - 0.3, abs=2e-3)
    assert planner.resume(late, 99.0).trajectory.duration == 0

    check_failure(planner.resume(result, 0.3, HOME), "CANNOT_FOLLOW", "away from its path")
    scene.move("ball", (0.45, 0.35, 0.2))
    check_failure(planner.resume(late, 0.0), "CANNOT_FOLLOW", "segment 2", "'ball'")


@pytest.mark.parametrize(
    "segment, words",
    [
        ("home", "not a segment"),
        (mw.Line(), "exactly one"),
        (mw.Line(down(0.5, 0), shift=(0, 0, 1)), "exactly one"),
        (mw.Line(shift=(0, np.nan, 0)), "finite"),
        (mw.Line([down(0.5, 0)] * 2), "at most 1"),
        (mw.Line(shift=(0, 0, 0.1), speed=0), "speed"),
        (mw.Line(shift=(0, 0, 0.1), blend=-1), "blend"),
        (mw.Line(shift=(0, 0, 0.1), margin=0), "margin"),
        (mw.Line(shift=(0, 0, 0.1), keep_level=30), "radians"),
        (mw.Line(shift=(0, 0, 0.1), orientation_axes="w"), "letters"),
        (mw.Arc((0, 0), down(0.5, 0)), "via"),
        (mw.ToPose([down(0.5, 0)] * 1025), "1,024"),
        (mw.ToPose(down(0.5, 0), part="ball"), "not held"),
        (mw.ToJoints("rest"), "names: home"),
        (mw.ToJoints({"elbow": 1.0}), "joint1"),
        (mw.Attach("cup", "link7"), "no obstacle 'cup'"),
        (mw.Attach("ball", "hand"), "link7"),
        (mw.Detach("ball"), "not held"),
        (mw.Grip({"joint7": 0.0}), "moves the arm"),
        (mw.Wait(-1.0), "seconds"),
    ],
)
def test_a_bad_segment_raises_with_its_index(planner, segment, words):
    planner.collisions.add_sphere("ball", (0.5, 0.5, 0.5), 0.01)
    with pytest.raises(mw.MinkWarpError, match=f"^segment 1 .*{words}") as raised:
        planner.through(HOME, [mw.Wait(0.0), segment])
    assert raised.value.segment == 1


def test_bad_calls_raise(planner):
    line = mw.Line(shift=(0.0, 0.0, 0.1))
    for call, words in [
        (lambda: planner.through(HOME, []), "from 1 to"),
        (lambda: planner.through(HOME, line), "a list"),
        (lambda: planner.through(HOME, [line], velocity=np.ones(7)), "start in motion"),
        (lambda: planner.resume(planner.to_joints(HOME, HOME), 0.0), "through or resume"),
        (lambda: planner.through(HOME, [mw.Line(down(9, 0))]).progress(0.0), "successful"),
    ]:
        with pytest.raises(mw.InvalidArgument, match=words):
            call()
