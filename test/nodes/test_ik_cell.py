"""`ik_node` in a cell of meshes, clouds, tools and held parts. MuJoCo judges the commands."""

import mujoco
import numpy as np
import pytest
import trimesh
from geometry_msgs.msg import Point
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from evaluation.oracles.collisions import Judge, densely
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.ik_client import QUICK, SOLVING, Client, pose_message, set_parameter
from evaluation.rigs.ros_graph import ARM
from evaluation.rigs.ros_support import COMPILED
from mink_warp_ros.collision.obstacles import Obstacle
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.point_cloud import points_from_msg, points_to_msg
from mink_warp_ros.srv import AllowContact, Attach, Solve

HOME = ARM.key("home").qpos  # The tool is at (0.307, 0, 0.590), and points down.
WALL = Obstacle("box", (1, 0, 0, 0, 0.3, 0.3, 0.6), (0.4, 0.01, 0.4))
SLAB = trimesh.creation.box(2 * np.array(WALL.size))
GRID = np.mgrid[-0.39:0.4:0.02, 0:1, -0.39:0.4:0.02].reshape(3, -1).T


def marker(kind, scale, position=WALL.pose[4:], points=(), number=0, **fields):
    made = Marker(ns="cell", id=number, type=kind, **fields)
    made.pose = pose_message([1, 0, 0, 0, *position]).pose
    made.scale.x, made.scale.y, made.scale.z = map(float, np.broadcast_to(scale, 3))
    made.points = [Point(x=x, y=y, z=z) for x, y, z in np.reshape(points, (-1, 3)).tolist()]
    return made


def send(arm, *markers):
    arm.publish("/ik/obstacles", MarkerArray(markers=markers))


def attach(arm, robot="", **fields):
    """Asks until the obstacle has arrived, since topics and services keep no common order."""
    request = Attach.Request(**fields)
    arm.ros.wait(lambda: arm.ros.call(Attach, f"{robot}/attach", request).success)


def drawn(arm, wanted):
    """The next marker on `~/markers` for which `wanted` is true."""
    seen = []
    subscription = arm.ros.node.create_subscription(MarkerArray, "/ik/markers", seen.append, 10)
    found = arm.ros.wait(lambda: next((m for a in seen for m in a.markers if wanted(m)), None))
    arm.ros.node.destroy_subscription(subscription)
    return found


def is_stopped_by_the_wall(arm, name):
    arm.trajectories.clear()
    arm.send(shifted(arm.pose(HOME), 0, 0.45, 0))
    arm.until(IKStatus.BLOCKED, words=f"'{name}'")
    judge = Judge(ARM, {"wall": WALL})
    paths = (densely(np.array([p.positions for p in m.points])) for m in arm.trajectories[::4])
    return 0 < min(map(judge.least, paths)) < 0.05


@pytest.fixture(scope="module")
def nodes(ros_module):
    ik = ros_module.start("ik_node", **SOLVING, points={"timeout": 0.0})  # Clouds are sporadic.
    ros_module.start("sim_node")
    ros_module.wait(lambda: COMPILED in ik.output)
    return ik, Client(ros_module, ARM).watch_states()


@pytest.fixture
def arm(nodes):
    ik, client = nodes
    client.reach(HOME)
    started = len(ik.output)
    yield client
    send(client, Marker(action=Marker.DELETEALL))
    assert "Compiling" not in ik.output[started:] and "Traceback" not in ik.output


@pytest.mark.parametrize(
    "kind", ["MESH_RESOURCE", "TRIANGLE_LIST", "CUBE_LIST", "SPHERE_LIST", "POINTS"]
)
def test_each_kind_of_marker_blocks_the_arm(arm, kind, tmp_path):
    number = getattr(Marker, kind)  # Under one name, the last mesh is drawn until this is written.
    SLAB.copy().apply_scale(1000).export(tmp_path / "a wall.stl")
    fields = {
        "MESH_RESOURCE": {"scale": 0.001, "mesh_resource": (tmp_path / "a wall.stl").as_uri()},
        "TRIANGLE_LIST": {"scale": 1, "points": SLAB.triangles},
        "POINTS": {"scale": (0.02, 0.02, 0), "points": GRID},
    }
    send(arm, marker(number, number=number, **fields.get(kind, {"scale": 0.02, "points": GRID})))
    known = AllowContact.Request(a="link7", b=f"cell/{number}", allow=False)
    arm.ros.wait(lambda: arm.ros.call(AllowContact, "/allow_contact", known).success)
    assert is_stopped_by_the_wall(arm, f"cell/{number}")
    assert f"cell/{number}" in drawn(arm, lambda m: m.ns == "blocked" and m.text).text
    if kind in ("MESH_RESOURCE", "TRIANGLE_LIST", "CUBE_LIST"):
        shown = drawn(arm, lambda m: m.ns == "obstacles" and m.mesh_resource)
        mesh = trimesh.load(shown.mesh_resource.removeprefix("file://"))
        np.testing.assert_allclose(mesh.bounds * shown.scale.x, SLAB.bounds, atol=1e-6)


def test_a_turntable_is_flat_and_the_margin_is_live(arm):
    send(arm, marker(Marker.CYLINDER, (0.5, 0.5, 0.02), (0.45, 0, 0.3)))
    arm.send(shifted(arm.pose(), 0.1, 0, -0.4))
    for margin in (0.05, 0.02):
        assert set_parameter(arm.ros, "collision_margin", margin).successful
        arm.ros.wait(lambda margin=margin: abs(arm.pose()[6] - 0.31 - margin) < 0.002)
        arm.until(IKStatus.BLOCKED)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"kind": Marker.MESH_RESOURCE, "mesh_resource": "ftp:wall.stl"}, "file://"),
        ({"kind": Marker.MESH_RESOURCE, "mesh_resource": "file:///no/wall.stl"}, "wall.stl"),
        ({"kind": Marker.TRIANGLE_LIST, "points": GRID[:4]}, "three for each"),
        ({"kind": Marker.CUBE_LIST, "points": [np.nan, 0, 0]}, "cell/0"),
        ({"kind": Marker.ARROW}, "its type"),
        ({"kind": Marker.CUBE, "scale": (400, 300, 20)}, "20 mm is 0.02"),
    ],
)
def test_a_bad_marker_stops_the_robot_with_the_cause(arm, fields, words):
    send(arm, marker(**{"scale": 1} | fields))
    arm.until(IKStatus.REJECTED, words=words)


def test_a_burst_of_messages_waits_its_turn_behind_a_large_mesh(arm, tmp_path):
    trimesh.creation.icosphere(6, 0.1).export(path := tmp_path / "ball.stl")
    markers = [marker(Marker.MESH_RESOURCE, 1, (3, 0, 0), number=1, mesh_resource=path.as_uri())]
    markers += [marker(Marker.CUBE, 0.1, (3, 0, 0), number=number) for number in range(2, 40)]
    publisher = arm.ros.publisher(MarkerArray, "/ik/obstacles", 100)
    for each in (*markers, marker(Marker.CUBE, 2 * np.array(WALL.size))):
        publisher.publish(MarkerArray(markers=[each]))
    assert is_stopped_by_the_wall(arm, "cell/0")


def test_an_empty_triangle_list_removes_its_obstacle(arm):
    send(arm, marker(Marker.TRIANGLE_LIST, 1, points=SLAB.triangles))
    assert is_stopped_by_the_wall(arm, "cell/0")
    send(arm, marker(Marker.TRIANGLE_LIST, 1))
    arm.arrives(shifted(arm.pose(HOME), 0, 0.45, 0))


def test_an_allowed_contact_outlasts_a_message_that_clears_and_redraws_the_cell(arm):
    part = marker(Marker.CUBE, (0.04, 0.04, 0.1), (0.307, 0, 0.44), number=1)
    send(arm, part)
    request = AllowContact.Request(a="link7", b="cell/1")
    arm.ros.wait(lambda: arm.ros.call(AllowContact, "/allow_contact", request).success)
    send(arm, Marker(action=Marker.DELETEALL), part, marker(Marker.CUBE, 0.125, (3, 0, 0)))
    drawn(arm, lambda m: m.ns == "obstacles" and m.scale.z == 0.125)
    arm.send(grasp := shifted(arm.pose(), 0, 0, -0.11))
    arm.arrives(grasp)

    send(arm, part, Marker(action=Marker.DELETEALL))
    arm.ros.wait(lambda: not arm.ros.call(AllowContact, "/allow_contact", request).success)


def skin(q):
    """Points on the arm's capsules."""
    data, rng = mujoco.MjData(ARM), np.random.default_rng(0)
    data.qpos = q
    mujoco.mj_kinematics(ARM, data)
    points = []
    for (radius, half, _), centre, axes in zip(ARM.geom_size, data.geom_xpos, data.geom_xmat):
        turn, z = rng.uniform(0, 2 * np.pi, 200), rng.uniform(-half, half, 200)
        local = np.c_[radius * np.cos(turn), radius * np.sin(turn), z]
        points.append(centre + local @ axes.reshape(3, 3).T)
    return np.concatenate(points)


def test_a_wrist_camera_sees_a_wall_and_the_arm_and_its_stream_times_out(arm):
    publisher = arm.ros.publisher(PointCloud2, "/ik/points", qos_profile_sensor_data)
    used = arm.ros.record(PointCloud2, "/ik/used_points")

    def take_picture():
        stamp, camera = arm.states[-1].header.stamp, arm.pose()
        seen = np.concatenate((GRID + WALL.pose[4:], skin(arm.qpos()), [[np.nan] * 3]))
        local = Rotation.from_quat(camera[:4], scalar_first=True).inv().apply(seen - camera[4:])
        publisher.publish(points_to_msg(local, Header(stamp=stamp, frame_id="tool")))

    assert set_parameter(arm.ros, "points.timeout", 1.0).successful
    arm.until(IKStatus.WAITING, words="cloud")
    stream = arm.ros.node.create_timer(0.05, take_picture)
    arm.ros.wait(lambda: used and used[-1].width)
    kept = points_from_msg(used[-1])
    assert KDTree(kept).query(GRID + WALL.pose[4:])[0].max() < 0.0087  # Each has its voxel.
    assert KDTree(GRID + WALL.pose[4:]).query(kept)[0].max() < 0.0087
    assert is_stopped_by_the_wall(arm, "~/map")

    stream.cancel()
    arm.until(IKStatus.STALE, words="cloud")
    assert set_parameter(arm.ros, "points.timeout", 0.0).successful
    publisher.publish(points_to_msg(GRID, Header(frame_id="camera")))
    arm.until(IKStatus.REJECTED, words="'camera'")
    publisher.publish(PointCloud2())
    arm.arrives(shifted(arm.pose(HOME), 0, 0.45, 0))


def test_a_cloud_in_a_frame_of_tf_blocks_the_arm(arm):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    mount = tf2_ros.TransformStamped(child_frame_id="lens")
    mount.header.frame_id, mount.transform.translation.y = "world", 1.0
    mount.transform.rotation.w, mount.transform.rotation.z = 0.0, 1.0
    broadcaster = tf2_ros.StaticTransformBroadcaster(arm.ros.node)
    broadcaster.sendTransform(mount)
    publisher = arm.ros.publisher(PointCloud2, "/ik/points")
    cloud = points_to_msg((GRID + WALL.pose[4:] - [0, 1, 0]) * [-1, -1, 1], Header(frame_id="lens"))
    used = arm.ros.record(PointCloud2, "/ik/used_points")
    arm.ros.wait(lambda: publisher.publish(cloud) or (used and used[-1].width))
    assert is_stopped_by_the_wall(arm, "~/map")
    publisher.publish(PointCloud2())
    arm.arrives(shifted(arm.pose(HOME), 0, 0.45, 0))


def test_a_cloud_stamped_before_zero_is_used_and_cannot_be_attached(arm):
    publisher = arm.ros.publisher(PointCloud2, "/ik/points")
    cloud = points_to_msg(GRID + WALL.pose[4:], Header(frame_id="world"))
    cloud.header.stamp.sec = -1  # A driver takes its latency off a simulator's first seconds.
    used = arm.ros.record(PointCloud2, "/ik/used_points")
    arm.ros.wait(lambda: publisher.publish(cloud) or (used and used[-1].width))
    answer = arm.ros.call(Attach, "/attach", Attach.Request(name="~/points", link="tool"))
    assert not answer.success and "camera" in answer.message
    assert is_stopped_by_the_wall(arm, "~/points")
    publisher.publish(PointCloud2())
    arm.arrives(shifted(arm.pose(HOME), 0, 0.45, 0))


def test_a_part_is_grasped_carried_against_a_shelf_and_left(arm):
    part = marker(Marker.CUBE, (0.04, 0.04, 0.1), (0.307, 0, 0.44), number=1)
    send(arm, part, marker(Marker.CUBE, (0.3, 0.2, 0.02), (0.35, 0.3, 0.3)))
    arm.send(grasp := shifted(arm.pose(), 0, 0, -0.11))
    arm.until(IKStatus.BLOCKED, words="'cell/1'")
    request = AllowContact.Request(a="link7", b="cell/1")
    assert arm.ros.call(AllowContact, "/allow_contact", request).success
    arm.arrives(grasp)
    attach(arm, name="cell/1", link="tool")

    send(arm, Marker(ns="other", action=Marker.DELETEALL), part)  # as a camera's pipeline goes on
    arm.send(above := shifted(grasp, 0, 0.3, 0))
    arm.arrives(above)
    held = drawn(arm, lambda m: m.ns == "obstacles" and m.scale.z == pytest.approx(0.1))
    assert held.pose.position.y == pytest.approx(0.3, abs=2e-3)
    arm.send(lower := shifted(above, 0, 0, -0.12))
    message = arm.until(IKStatus.BLOCKED).message
    assert "'cell/0'" in message and "'cell/1'" in message
    assert 0.31 < arm.pose()[6] - 0.09 < 0.34  # The part reaches 9 cm below the tool.
    asked = Solve.Request(targets=[pose_message(above), pose_message(lower)])
    assert arm.ros.call(Solve, "/ik/solve", asked).success == [True, False]

    attach(arm, name="cell/1")
    arm.send(lower := shifted(above, 0, 0, -0.085))
    arm.arrives(lower)


def test_a_part_that_is_attached_leaves_the_last_cloud(arm):
    publisher = arm.ros.publisher(PointCloud2, "/ik/points")
    used = arm.ros.record(PointCloud2, "/ik/used_points")
    centre, lower = (0.307, 0, 0.48), shifted(arm.pose(HOME), 0, 0, -0.005)
    seen = np.concatenate((centre + 0.02 * np.eye(3), GRID + WALL.pose[4:]))
    wall, both = (points_to_msg(points, Header(frame_id="world")) for points in (seen[3:], seen))
    arm.ros.wait(lambda: publisher.publish(wall) or (used and used[-1].width))
    publisher.publish(both)  # Only once, or a later one would be read after the attachment.
    arm.ros.wait(lambda: used[-1].width == len(seen))
    send(arm, marker(Marker.CUBE, 0.04, centre, number=1))
    attach(arm, name="cell/1", link="tool")
    asked = Solve.Request(targets=[pose_message(lower)])
    assert arm.ros.call(Solve, "/ik/solve", asked).success == [True]

    arm.send(away := shifted(lower, 0, -0.1, 0))
    arm.arrives(away)
    for radius in (0.012, 0.01):  # The cloud is read again.
        assert set_parameter(arm.ros, "points.radius", radius).successful
        used.clear()
        arm.ros.wait(lambda: used)
        assert used[-1].width == len(GRID)
    attach(arm, name="cell/1")
    arm.ros.wait(lambda: publisher.publish(PointCloud2()) or not used[-1].width)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"name": "cell/9", "link": "link7"}, "cell/9"), ({"name": "cell/0", "link": "hand"}, "hand")],
)
def test_a_bad_attachment_is_refused(arm, fields, words):
    send(arm, marker(Marker.CUBE, 0.1))
    drawn(arm, lambda m: m.ns == "obstacles" and m.action == Marker.ADD)
    answer = arm.ros.call(Attach, "/attach", Attach.Request(**fields))
    assert not answer.success and words in answer.message


def test_the_offset_is_live_for_tracking_and_for_the_solve_service(arm):
    flange = arm.pose()
    assert set_parameter(arm.ros, "frame.tool.offset", [0.0, 0.0, 0.1]).successful
    arm.arrives(shifted(flange, 0, 0, 0.1))
    asked = Solve.Request(targets=[pose_message(shifted(flange, 0.1, 0, 0))])
    solution = arm.ros.call(Solve, "/ik/solve", asked).solutions[0].position
    np.testing.assert_allclose(arm.pose(solution)[4:], flange[4:] + [0.1, 0, 0.1], atol=1e-3)
    assert set_parameter(arm.ros, "frame.tool.offset", [0.0, 0.0, 0.0]).successful


def test_a_fleet_shares_a_wall_in_the_world_and_each_robot_has_its_tool_and_its_part(ros, tmp_path):
    SLAB.export(tmp_path / "slab.stl")
    cell = {
        "gripper": {"shape": "cylinder", "size": [0.02, 0.1], "pose": [0.0, 0.0, 0.157]},
        "table": {"shape": "mesh", "mesh": str(tmp_path / "slab.stl"), "size": [0.5]},
        "part": {"shape": "sphere", "size": [0.02], "pose": [0.307, 0.0, 0.43]},
    }
    cell["gripper"]["link"], cell["table"]["pose"] = "link7", [0.4, 0.0, 0.2, np.pi / 2, 0.0, 0.0]
    fleet = {"robots": ["a", "b"], "base_poses": {"b": [0.0, -2.0, 0.0]}}
    ik = ros.start("ik_node", **QUICK, **fleet, obstacles=list(cell), obstacle=cell)
    ros.start("sim_node", robots=["a", "b"])
    a, b = (Client(ros, ARM, robot=name).watch_states() for name in "ab")
    attach(a, "/a", name="part", link="link7")
    start = a.pose()
    for arm in (a, b):
        arm.send(shifted(start, 0, 0, -0.35), "link0")
    assert all(name in a.until(IKStatus.BLOCKED).message for name in ("'part'", "'table'"))
    assert all(name in b.until(IKStatus.BLOCKED).message for name in ("'part'", "'gripper'"))
    assert a.pose()[6] == pytest.approx(0.205 + 0.02 + 0.18, abs=0.005)

    wall = marker(Marker.CUBE, 2 * np.array(WALL.size))
    ros.publisher(MarkerArray, "/ik/obstacles").publish(MarkerArray(markers=[wall]))
    for arm in (a, b):
        arm.send(beyond := shifted(start, 0, 0.45, 0.05), "link0")
    a.until(IKStatus.BLOCKED, words="'cell/0'")
    b.arrives(beyond)
    assert "has no shape" not in ik.output
    request = AllowContact.Request(a="a/link7", b="cell/0")
    assert ros.call(AllowContact, "/a/allow_contact", request).success


def test_a_cloud_keeps_its_frame_in_a_fleet_whose_bases_differ_by_a_rounding_error(ros):
    bases = {"a": [0.0, -2.0, 0.0], "b": [0.0, -2.0 + 1e-12, 0.0]}
    ros.start("ik_node", **QUICK, avoid_collisions=True, robots=["a", "b"], base_poses=bases)
    publisher = ros.publisher(PointCloud2, "/ik/points")
    cloud = points_to_msg([[1.0, 2.0, 3.0]], Header(frame_id="world"))
    used = ros.record(PointCloud2, "/ik/used_points")
    ros.wait(lambda: publisher.publish(cloud) or (used and used[-1].width))
    np.testing.assert_allclose(points_from_msg(used[-1]), [[1, 2, 3]], atol=1e-5)
