"""What the sensors' messages make of the scene, and when robots must wait for them. No ROS."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.oracles.depth_camera import DepthCamera, look_at, spoil
from evaluation.rigs.cycle_rig import ARM, HOME, CycleRig, Workers
from mink_warp_ros.control.scene.cameras import POINTS, Cameras
from mink_warp_ros.control.scene.depth_images import DepthImage
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.scene.seen_space import MAP
from mink_warp_ros.control.scene.sightings import View
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.transforms import IDENTITY, compose, inverse, transform_points

EYE, CAMERA = "~/cameras/eye", DepthCamera(160, 120)
SIDE = tuple(
    look_at((0.3, -1.0, 0.6), (0.3, 0.0, 0.5)).tolist()
)  # The tool is at (0.307, 0, 0.59).
TURNED = HOME + np.eye(7)[0] * 0.8
GO = None, ""


def at(x, y=0.0, z=0.0):
    return (1.0, 0.0, 0.0, 0.0, x, y, z)


WALL = {"wall": ("box", at(0.3, 0.8, 0.5), (1.5, 0.01, 1.5))}
PART = {"part": ("box", at(0.307, 0.0, 0.47), (0.03, 0.03, 0.05))}


def picture(obstacles, q=HOME, pose=SIDE, held=()):
    world = Judge(ARM, obstacles, held)
    world.least([q])
    return DepthImage(CAMERA.render(world.model, world.data, pose)[0], CAMERA.intrinsics)


class Cell:
    """Robots whose past, bases and frames a test dictates. The worker runs inside `tick`."""

    def __init__(self, *bases, is_compiled=True):
        self.bases = list(bases or [IDENTITY])
        self.now, self.halts, self.frames, self.is_provisional = 100.0, {}, {"side": SIDE}, False
        self.q, self.past = [HOME] * len(self.bases), {}
        self.scene, self.workers = mw.CollisionScene(ARM, margin=0.02), Workers()
        self.controller = Mock(q=np.array(self.q), time=self.now, now=lambda: self.now)
        self.controller.settings.joint_state_timeout = 0.5
        self.controller.halt = lambda cause, sentence, code=Code.REJECTED: self.halts.update(
            {cause: (code, sentence) if sentence else GO}
        )
        history = Mock(clock=lambda: self.now, latest=lambda robot: self.q[robot])
        history.at = lambda robot, time: self.past.get(round(time, 3), self.q[robot])
        history.known_until = lambda robot: -np.inf if self.q[robot] is None else self.now
        self.editor = SceneEditor(self.scene, self.controller, self.workers)
        self.placement = Placement(self.editor, self._find, lambda r, _: inverse(self.bases[r]))
        self.compiled, builder = threading.Event(), Builder()

        def add(name, build):
            self.build = builder.add(name, lambda: self.compiled.wait() and build())
            return self.build

        self.cameras = Cameras(self.placement, history, Mock(add=add), 1.5)
        self.feeds = {POINTS: self.cameras.add(POINTS, POINTS)}
        if is_compiled:
            self.compile()

    def compile(self):
        self.compiled.set()
        self.build.start()
        self.build.result(600)

    def _find(self, frame):
        if frame.name and frame.name not in self.frames:
            raise InvalidFrame(f"unknown frame '{frame.name}'")
        pose = self.frames.get(frame.name, IDENTITY)
        return [Place(compose(inverse(base), pose), "world", inverse(base)) for base in self.bases]

    def _look(self, frame):
        places, poses = self._find(frame), [self.frames.get(frame.name, IDENTITY)] * len(self.q)
        return View(places, poses, list(self.bases), bool(frame.name), self.is_provisional)

    def send(self, reading, frame="side", source=EYE, stamp=None):
        """Returns what robots stop for, once the message has had its turn."""
        if source not in self.feeds:
            self.feeds[source] = self.cameras.add(source, source)
        read = reading if callable(reading) else lambda: reading
        stamped = StampedFrame(frame, round(1e9 * (stamp or self.now)))
        self.feeds[source].receive(stamped, self._look, read)
        return self.tick()

    def cloud(self, *points):
        return self.send(np.array(points, np.float32).reshape(-1, 3), "", POINTS)

    def edit(self, change, *arguments):
        self.editor.submit(lambda: change(*arguments), lambda error: None)
        self.workers.run(self.now)

    def tick(self, seconds=0.07):
        self.controller.time = self.now = self.now + seconds
        self.placement.follow_anchors()
        self.cameras.advance(retry=True)
        self.workers.run(self.now)
        for name, feed in self.feeds.items():
            feed.halt_robots(None, name != POINTS)
        return max((halt for halt in self.halts.values() if halt != GO), default=GO)

    def points(self, name=MAP, robot=0):
        """In the world."""
        pose = compose(self.bases[robot], self.scene.placement(name, robot)[1])
        return transform_points(pose, self.scene.obstacles[name].data)

    def near(self, centre, distance=0.08, name=MAP):
        return int((np.linalg.norm(self.points(name) - centre[-3:], axis=1) < distance).sum())


def is_only_the_wall(points):
    return len(points) > 1000 and abs(points[:, 1] - 0.79).max() < 0.02


def test_the_map_keeps_what_is_out_of_view_and_drops_what_has_left():
    cell = Cell()
    assert cell.send(picture(WALL | PART)) == GO and cell.near(PART["part"][1]) > 30
    cell.frames["away"] = away = tuple(look_at(SIDE[4:], (-3.0, 0.8, 0.5)).tolist())
    for _ in range(10):
        cell.send(picture(WALL, pose=away), "away")
    assert cell.near(PART["part"][1]) > 30
    for _ in range(7):  # half a second at 15 Hz
        cell.send(picture(WALL))
    assert is_only_the_wall(cell.points())


def test_flying_pixels_of_a_cloud_without_its_holes_leave_no_veil_behind_the_arm():
    cell, rng, depth = Cell(), np.random.default_rng(0), picture(WALL).depth
    for _ in range(10):
        points = DepthImage(spoil(depth, rng, noise=0.0005), CAMERA.intrinsics).points()
        assert cell.send(points, source=POINTS) == GO
    assert len(cell.points()) > 1000 and (abs(cell.points()[:, 1] - 0.4) < 0.3).sum() < 10


def test_the_robot_is_masked_as_it_was_at_the_stamp():
    cell = Cell()
    cell.q, cell.past = [TURNED], {99.8: HOME}
    assert cell.send(picture(WALL), stamp=99.8) == GO and is_only_the_wall(cell.points())


def test_each_robot_of_a_fleet_is_masked_and_all_share_the_map():
    cell = Cell(at(0.0, 0.0, 0.0), at(0.1, -0.4, 0.0))
    both = [picture(WALL).depth, picture({}, pose=compose(inverse(cell.bases[1]), SIDE)).depth]
    depth = np.where(both[1] > 0, both[1], both[0])
    assert (both[1] > 0).sum() > 500
    cell.send(DepthImage(depth, CAMERA.intrinsics))
    assert is_only_the_wall(cell.points(robot=0)) and is_only_the_wall(cell.points(robot=1))


def test_nothing_is_remembered_where_a_robot_of_unknown_state_may_be():
    cell = Cell(at(0.3, 2.5), IDENTITY)
    cell.q[1] = None
    assert cell.send(picture(WALL)) == GO
    assert cell.near(at(0.307, 0, 0.6)) == 0 < cell.near(at(0.307, 0, 0.6), name=EYE)
    cell.q[1] = HOME
    cell.tick()
    assert is_only_the_wall(cell.points(EYE))
    cell.send(picture(WALL))
    assert is_only_the_wall(cell.points()) and not len(cell.points(EYE))


@pytest.mark.parametrize(
    ("offset", "words"), [(-95.0, "s behind"), (100.0, "s ahead of"), (0.0, "TF has not")]
)
def test_a_frame_that_cannot_be_placed_in_time_neither_marks_nor_clears_nor_counts(offset, words):
    cell = Cell()
    for _ in range(5):
        cell.send(picture(WALL | PART))
    before, cell.is_provisional = cell.points(), not offset
    for _ in range(20):
        code, sentence = cell.send(picture(WALL, TURNED), stamp=cell.now + offset)
    assert code == Code.STALE and words in sentence
    np.testing.assert_array_equal(cell.points(), before)


def test_a_known_obstacle_hides_its_voxels_until_it_is_deleted_and_a_grasp_erases_them():
    cell, (_, pose, size) = Cell(), PART["part"]
    cell.send(picture(WALL | PART))
    cell.edit(cell.scene.add_box, "part", pose, size)
    assert is_only_the_wall(cell.points())
    cell.scene.remove("part")  # as a short message is applied: on the loop's own thread
    cell.tick()
    assert cell.near(pose) > 30
    cell.edit(cell.scene.add_box, "part", pose, size)
    cell.edit(cell.placement.grasp, "part", 0, "link7", HOME, [])
    cell.edit(cell.scene.remove, "part")
    assert is_only_the_wall(cell.points())


@pytest.mark.parametrize("name", [MAP, POINTS])
def test_a_grasp_leaves_no_hole_in_the_table_beneath_the_part(name):
    cell, (_, pose, size) = Cell(), PART["part"]
    x, y = np.mgrid[0.2:0.42:0.005, -0.1:0.1:0.005].reshape(2, -1)
    table = np.column_stack([x, y, np.full_like(x, top := 0.42)]).astype(np.float32)
    if name == MAP:
        cell.send(transform_points(inverse(SIDE), np.random.default_rng(0).permutation(table)))
    else:
        cell.cloud(*table)
    cell.edit(cell.scene.add_box, "part", pose, size)
    cell.edit(cell.placement.grasp, "part", 0, "link7", HOME, [])
    if name == POINTS:  # The part hides what it stands on.
        cell.cloud(*table[abs(table[:, :2] - pose[4:6]).max(axis=1) > 0.03])
    assert cell.near(at(*pose[4:6], top), 0.025, name) and cell.points(name)[:, 2].max() < 0.425
    assert 0.002 < cell.scene.clearance(HOME) < 0.012


def test_an_obstacle_that_only_one_robot_knows_hides_nothing_from_the_other():
    cell, (_, pose, size) = Cell(IDENTITY, at(0.0, 0.4)), PART["part"]
    cell.edit(cell.scene.add_box, "own", pose, size)  # Each has it relative to its base.
    cell.send(picture(WALL | PART))
    assert cell.near(pose) > 30


def test_a_frame_that_is_older_than_a_grasp_or_a_release_leaves_no_voxels_of_the_part():
    cell, (_, pose, size) = Cell(), PART["part"]
    cell.edit(cell.scene.add_box, "part", pose, size)
    cell.past = {99.8: TURNED, 100.05: TURNED}
    cell.edit(cell.placement.grasp, "part", 0, "link7", HOME, [])
    cell.send(picture(WALL | PART, TURNED), stamp=99.8)  # The arm was still on its way.
    held = [("link7", ("box", cell.scene.placement("part")[1], size))]
    cell.edit(cell.placement.parts.detach, "part", 0, HOME)
    cell.send(picture(WALL, TURNED, held=held), stamp=100.05)
    cell.edit(cell.scene.remove, "part")
    assert is_only_the_wall(cell.points())


def test_the_map_ends_at_the_reach_stays_in_the_world_and_follows_a_base():
    cell, far = Cell(), {"wall": ("box", at(0.3, 2.6, 0.5), (3.0, 0.01, 1.5))}
    cell.send(picture(far | PART))
    assert cell.near(PART["part"][1]) == len(cell.points()) > 30
    before, cell.bases[0] = cell.points(), at(-0.3, 1.5)
    cell.tick()
    np.testing.assert_allclose(cell.points(), before, atol=1e-5)
    cell.send(DepthImage(picture(far).depth * (picture(far | PART).depth > 3), CAMERA.intrinsics))
    assert cell.near(PART["part"][1]) == len(before) and cell.near(at(-0.3, 2.6, 0.5), 0.5) > 100
    cell.bases[0] = at(300.0)
    cell.frames["side"] = compose(at(300.0), SIDE)
    cell.send(picture(WALL))
    assert is_only_the_wall(cell.points()) and cell.points()[:, 0].min() > 298


def test_after_a_clearing_robots_wait_for_a_stream_but_not_for_a_single_frame():
    for frames, wanted in [(1, None), (5, Code.WAITING)]:
        cell = Cell()
        for _ in range(frames):
            cell.send(picture(WALL | PART))
        cell.cameras.clear(done := Mock())
        assert cell.tick()[0] == wanted and not len(cell.points())
        done.assert_called_once_with(None)
        assert cell.send(picture(WALL)) == GO and is_only_the_wall(cell.points())


def test_each_camera_is_awaited_and_stops_the_robots_when_it_dies():
    cell, image = Cell(), picture(WALL)
    cell.feeds["other"] = cell.cameras.add("~/cameras/other", "other")
    assert cell.send(image) == (Code.WAITING, "Waiting for a frame on other.")
    for _ in range(5):
        assert cell.send(image, source="other") == GO == cell.send(image)
    halts = [cell.send(image) for _ in range(16)]
    assert halts[5] == GO and halts[-1][0] == Code.STALE and "other" in halts[-1][1]


def test_a_cloud_with_no_sensor_replaces_the_last_but_keeps_what_the_robot_has_neared():
    cell, below, on_arm = Cell(), [0.307, 0, 0.55], [0.307, 0.035, 0.65]
    cell.q = [TURNED]
    cell.cloud(below, [2.0, 0, 0])
    cell.q = [HOME + np.eye(7)[1] * 0.1]  # The tool comes down to within 2 cm of the point.
    assert cell.scene.on_robot([below, on_arm], cell.q[0], 0.02).all()
    for points in ([below, on_arm, [3.0, 0, 0]], [[3.0, 0, 0]]):
        cell.cloud(*points)
        np.testing.assert_allclose(sorted(cell.points(POINTS).tolist()), [below, [3, 0, 0]], 1e-6)
    cell.cloud([np.nan] * 3)  # as from a camera that the arm covers
    np.testing.assert_allclose(cell.points(POINTS), [below], 1e-6)
    cell.cloud()
    assert not len(cell.points(POINTS))


def test_a_cloud_that_came_before_the_joint_states_is_masked_once_they_do():
    cell = Cell()
    cell.q = [None]
    cell.cloud([2.0, 0, 0], [0.307, 0, 0.6])
    assert len(cell.points(POINTS)) == 2
    cell.q = [HOME]
    assert cell.tick() == GO and cell.points(POINTS).tolist() == [[2.0, 0, 0]]


def test_a_cloud_that_waits_for_its_kernels_holds_the_robots_and_is_then_used():
    cell = Cell(is_compiled=False)
    try:
        assert cell.tick() == GO
        cell.cloud([1.0, 0, 0])
        assert cell.build.running() and not cell.feeds[POINTS].is_busy
        code, sentence = cell.cloud([2.0, 0, 0], [0.307, 0, 0.6])  # The second is on the arm.
        assert code == Code.WAITING and "compiled" in sentence
    finally:
        cell.compile()
    assert cell.tick() == GO and cell.points(POINTS).tolist() == [[2.0, 0, 0]]


def test_a_message_is_refused_until_its_frame_is_known_and_waits_briefly_for_its_stamp():
    cell = Cell()
    assert cell.send(np.array([[1.0, 0, 0]]), "lens", POINTS)[0] == Code.REJECTED
    cell.frames["lens"], cell.is_provisional = at(1.0), True
    cell.tick()
    assert cell.feeds[POINTS].is_busy and not cell.scene.obstacles
    assert cell.tick(1.0) == GO and cell.points(POINTS).tolist() == [[2.0, 0, 0]]
    assert "TF" in cell.feeds[POINTS].doubt


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        (Mock(side_effect=MinkWarpError("it is torn")), "it is torn"),
        (DepthImage(np.full((48, 64), 800.0, np.float32), (60, 60, 32, 24)), "in metres"),
    ],
)
def test_a_message_that_cannot_be_used_stops_the_robots_until_a_good_one(reading, words):
    cell = Cell()
    code, sentence = cell.send(reading)
    assert code == Code.REJECTED and words in sentence and EYE in sentence
    assert cell.send(picture(WALL)) == GO


def test_the_past_is_interpolated_between_the_stamps_of_late_and_slow_joint_states():
    rig = CycleRig()
    history = JointHistory(rig.controller, lambda: rig.now)
    start, speed = rig.now, np.linspace(-1.0, 1.0, 7)
    for tick in range(60):
        rig.now += 0.01
        if tick % 4 == 0:
            q = HOME + speed * (rig.now - 0.02 - start)
            rig.controller.set_joint_states(0, rig.robot_model.joints, q, rig.now - 0.02, 0.02)
        rig.controller.tick()
        history.record()
    assert history.known_until(0) == pytest.approx(start + 0.55, abs=1e-4)
    for since in (0.1, 0.233, 0.54):
        np.testing.assert_allclose(history.at(0, start + since), HOME + speed * since, atol=1e-4)
    assert history.at(0, start - 0.2) is None
