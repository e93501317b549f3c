"""The planning scene's services and topics, over real rclpy and moveit_msgs."""

import pytest

pytest.importorskip("moveit_msgs", reason="move_group needs the installed moveit_msgs")

from geometry_msgs.msg import Point, Pose, TransformStamped, Vector3
from moveit_msgs.action import ExecuteTrajectory
from moveit_msgs.msg import (
    AllowedCollisionEntry,
    AttachedCollisionObject,
    CollisionObject,
    LinkPadding,
    ObjectColor,
    PlanningScene,
    PlanningSceneComponents,
    PlanningSceneWorld,
)
from moveit_msgs.srv import (
    ApplyPlanningScene,
    GetPlanningScene,
    LoadGeometryFromFile,
    SaveGeometryToFile,
)
from rclpy.action import ActionClient
from shape_msgs.msg import Mesh, MeshTriangle, Plane, SolidPrimitive
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from evaluation.oracles.other_planners import time_optimal
from evaluation.rigs.moveit_rig import ARM, READY, start_move_group
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.trajectory import trajectory_points
from mink_warp_ros.srv import Attach, EditScene, GetScene

POST = {"shape": "capsule", "size": [0.03, 0.4], "pose": [-0.6, 0.0, 0.2]}
REMOVE_ALL = CollisionObject(operation=CollisionObject.REMOVE)


def at(x, y, z):
    return Pose(position=Point(x=x, y=y, z=z))


def box(name, position=(0.6, 0.3, 0.2), size=(0.1, 0.1, 0.1), frame="world"):
    shape = SolidPrimitive(type=SolidPrimitive.BOX, dimensions=size)
    header = Header(frame_id=frame)
    return CollisionObject(id=name, header=header, pose=at(*position), primitives=[shape])


def everything():
    """An object with a shape of each kind, and a subframe."""
    sizes = {1: [0.1, 0.2, 0.3], 2: [0.05], 3: [0.2, 0.03], 4: [0.1, 0.04]}
    corners = [Point(), Point(x=0.1), Point(y=0.1), Point(z=0.1)]
    faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    message = CollisionObject(
        id="all",
        header=Header(frame_id="world"),
        pose=at(0.0, 0.9, 0.25),
        primitives=[SolidPrimitive(type=kind, dimensions=size) for kind, size in sizes.items()],
        primitive_poses=[at(0.25 * kind, 0.0, 0.0) for kind in sizes],
        meshes=[Mesh(vertices=corners, triangles=[MeshTriangle(vertex_indices=f) for f in faces])],
        mesh_poses=[at(0.0, 0.0, 0.5)],
        planes=[Plane(coef=[0.0, 1.0, 0.0, -0.5])],
        plane_poses=[Pose()],
        subframe_names=["tip"],
        subframe_poses=[at(0.0, 0.0, 0.125)],
    )
    message.type.key = "fixture"
    return message


def diff(*objects, attached=(), **fields):
    scene = PlanningScene(is_diff=True, **fields)
    scene.world.collision_objects = list(objects)
    scene.robot_state.is_diff, scene.robot_state.attached_collision_objects = True, list(attached)
    return scene


def apply(ros, scene):
    request = ApplyPlanningScene.Request(scene=scene)
    return ros.call(ApplyPlanningScene, "apply_planning_scene", request).success


def get(ros, components=0):
    request = GetPlanningScene.Request(components=PlanningSceneComponents(components=components))
    return ros.call(GetPlanningScene, "get_planning_scene", request).scene


def objects(scene):
    return {each.id: each for each in scene.world.collision_objects}


def ours(ros):
    return ros.call(GetScene, "move_group/get_scene", GetScene.Request())


@pytest.fixture(scope="module")
def cell(ros_module):
    ros_module.server, _ = start_move_group(ros_module, obstacles=["post"], obstacle={"post": POST})
    ros_module.statuses = ros_module.record(IKStatus, "ik_status")
    ros_module.wait(
        lambda: ros_module.statuses and "for a target" in ros_module.statuses[-1].message
    )
    yield ros_module
    assert ros_module.server.stop() == 0  # `apply_planning_scene` has a thread to end.


@pytest.fixture
def ros(cell):
    yield cell
    assert apply(cell, diff(REMOVE_ALL, attached=[AttachedCollisionObject(object=REMOVE_ALL)]))


def test_an_object_comes_back_as_it_was_sent(ros):
    colour = ObjectColor(id="all", color=ColorRGBA(r=1.0, a=0.5))
    assert apply(ros, diff(everything(), object_colors=[colour]))
    scene = get(ros)
    assert objects(scene)["all"] == everything() and scene.object_colors == [colour]
    assert (scene.robot_model_name, scene.is_diff) == ("panda", False)
    state = scene.robot_state
    assert state.joint_state.name[:7] == ARM and "panda_finger_joint2" in state.joint_state.name
    assert state.joint_state.position[:7] == pytest.approx(READY, abs=1e-3)
    assert state.multi_dof_joint_state.joint_names == ["base"]
    names = get(ros, PlanningSceneComponents.WORLD_OBJECT_NAMES)
    assert [*objects(names)] == ["post", "all"] and objects(names)["all"].type.key == "fixture"
    assert not (objects(names)["all"].primitives or names.robot_state.joint_state.name)


def test_a_request_counts_whole_or_not_at_all(ros):
    padded = diff(box("a"), link_padding=[LinkPadding(link_name="panda_hand", padding=0.01)])
    mapped = diff(box("a"))
    mapped.world.octomap.octomap.data = [1, 2]
    for scene, words in [
        (diff(box("a"), box("b", frame="nowhere")), "object 'b': unknown frame 'nowhere'"),
        (padded, "panda_hand must have a padding of 0"),
        (mapped, "the octomap"),
    ]:
        assert not apply(ros, scene) and [*objects(get(ros))] == ["post"]
        ros.wait(lambda words=words: words in ros.server.output)


def test_a_scene_that_is_sent_back_changes_only_what_was_edited(ros):
    part = box("part", (0.0, 0.0, 0.15), (0.02, 0.02, 0.02), "panda_hand")
    held = AttachedCollisionObject(link_name="panda_hand", object=part, touch_links=["hand"])
    desk = TransformStamped(header=Header(frame_id="desk"), child_frame_id="world")
    desk.transform.translation.x = 1.0
    scene = diff(everything(), box("a", frame="desk"), attached=[held])
    scene.fixed_frame_transforms = [desk]
    assert apply(ros, scene)
    before, scene = ours(ros), get(ros)
    assert objects(scene)["a"].pose.position.x == pytest.approx(1.6)
    assert "panda_leftfinger" in scene.robot_state.attached_collision_objects[0].touch_links
    assert apply(ros, scene) and ours(ros) == before

    matrix = scene.allowed_collision_matrix  # As pymoveit2 4.2 allows a contact.
    for name, row in zip(matrix.entry_names, matrix.entry_values):
        row.enabled.append(name == "panda_hand")
    last = [row.enabled[-1] for row in matrix.entry_values]
    matrix.entry_names.append("a")
    matrix.entry_values.append(AllowedCollisionEntry(enabled=[*last, False]))
    assert apply(ros, scene)
    after = ours(ros)
    assert after.obstacles == before.obstacles
    assert [(rule.a, rule.b, rule.allow) for rule in after.rules] == [("panda_hand", "a", True)]

    scene.world.collision_objects, scene.robot_state.attached_collision_objects = [], []
    assert apply(ros, scene)  # As rviz clears the scene.
    assert [each.name for each in ours(ros).obstacles] == ["post"]
    assert apply(ros, PlanningScene())


def test_an_edit_on_a_topic_counts_for_the_next_request(ros):
    publisher = ros.publisher(CollisionObject, "collision_object")
    client = ros.node.create_client(GetPlanningScene, "get_planning_scene")
    ros.wait(client.service_is_ready)
    request = GetPlanningScene.Request(components=PlanningSceneComponents(components=8))
    publisher.publish(box("first"))  # The server may discover a publisher later than it is found.
    ros.wait(lambda: "first" in objects(get(ros)))
    for number in range(50):
        publisher.publish(box(f"box {number}"))
        future = client.call_async(request)
        ros.wait(future.done)
        assert f"box {number}" in objects(future.result().scene)
    world = PlanningSceneWorld(collision_objects=[box("only")])
    ros.publisher(PlanningSceneWorld, "planning_scene_world").publish(world)
    ros.wait(lambda: [*objects(get(ros))] == ["post", "only"])


def test_a_refused_edit_on_a_topic_stops_the_robot_until_it_is_removed(ros):
    publisher = ros.publisher(PlanningScene, "planning_scene")
    publisher.publish(diff(box("flat", size=(0.1, 0.1)), box("good")))
    ros.wait(lambda: "refused object 'flat'" in ros.statuses[-1].message)
    assert ros.statuses[-1].code == IKStatus.REJECTED and "good" in objects(get(ros))
    publisher.publish(diff(CollisionObject(id="flat", operation=CollisionObject.REMOVE)))
    ros.wait(lambda: ros.statuses[-1].code != IKStatus.REJECTED)


def test_markers_and_objects_are_one_scene(ros):
    marker = Marker(ns="cell", id=1, type=Marker.SPHERE, pose=at(0.3, 0.0, 0.35))
    marker.scale = Vector3(x=0.04, y=0.04, z=0.04)
    assert ros.call(EditScene, "move_group/edit_scene", EditScene.Request(markers=[marker])).success
    assert apply(ros, diff(box("a")))
    assert list(objects(get(ros))["cell/1"].primitives[0].dimensions) == [0.02]
    grasp = AttachedCollisionObject(link_name="panda_hand", object=CollisionObject(id="cell/1"))
    ros.publisher(AttachedCollisionObject, "attached_collision_object").publish(grasp)
    assert ros.call(Attach, "attach", Attach.Request(name="a", link="panda_link7")).success
    expected = {"post": "", "cell/1": "panda_hand", "a": "panda_link7"}
    ros.wait(lambda: {each.name: each.link for each in ours(ros).obstacles} == expected)
    held = get(ros).robot_state.attached_collision_objects
    assert {"post": ""} | {each.object.id: each.link_name for each in held} == expected
    marker.action = Marker.DELETE
    assert ros.call(EditScene, "move_group/edit_scene", EditScene.Request(markers=[marker])).success


def test_a_part_is_lifted_off_its_table_and_put_back(ros):
    client = ActionClient(ros.node, ExecuteTrajectory, "execute_trajectory")
    ros.wait(client.server_is_ready)

    def run(start, end):
        goal = ExecuteTrajectory.Goal()
        goal.trajectory.joint_trajectory.joint_names = ARM
        points = trajectory_points(time_optimal([start, end], 1, 2))
        goal.trajectory.joint_trajectory.points.extend(points)
        ros.wait((sent := client.send_goal_async(goal)).done)
        ros.wait((done := sent.result().get_result_async()).done)
        return done.result().result.error_code

    table = box("table", (0.5, 0.0, 0.35), (0.6, 0.6, 0.1))
    part = box("part", (0.307, 0.0, 0.45), (0.02, 0.02, 0.1))  # between the fingers
    grasp = AttachedCollisionObject(link_name="panda_hand", touch_links=["hand"])
    grasp.object.id = "part"
    assert apply(ros, diff(table, part)) and apply(ros, diff(attached=[grasp]))
    above, below = ([*READY[:3], READY[3] + turn, *READY[4:]] for turn in (0.2, -0.02))
    assert "not clear" in run(READY, below).message
    for ends in ((READY, above), (above, READY)):
        assert (code := run(*ends)).val == code.SUCCESS, code.message
    assert apply(ros, diff(attached=[AttachedCollisionObject(object=REMOVE_ALL)]))
    assert objects(get(ros))["part"].pose.position.z == pytest.approx(0.45, abs=5e-4)
    client.destroy()


def test_rviz_gets_the_whole_scene_and_then_what_changes(ros):
    scenes = ros.record(PlanningScene, "monitored_planning_scene")
    ros.wait(lambda: scenes)
    assert not scenes[0].is_diff and [*objects(scenes[0])] == ["post"]
    moved = CollisionObject(id="all", pose=at(0.0, 1.5, 0.0), operation=CollisionObject.MOVE)
    for edit in (everything(), moved, CollisionObject(id="all", operation=CollisionObject.REMOVE)):
        scenes.clear()
        assert apply(ros, diff(edit))
        (told,) = ros.wait(lambda: [o for scene in scenes for o in objects(scene).values()])
        assert (told.operation, told.meshes) == (edit.operation, edit.meshes)
        assert scenes[-1].is_diff and scenes[-1].robot_state.joint_state.name[:7] == ARM


def test_a_scene_is_saved_and_loaded(ros, tmp_path):
    def call(kind, name, file):
        return ros.call(kind, name, kind.Request(file_path_and_name=str(tmp_path / file))).success

    fixture = everything()
    fixture.type.key = ""  # A file has no place for it.
    assert apply(ros, diff(fixture))
    assert call(SaveGeometryToFile, "save_geometry_to_file", "cell.scene")
    assert not call(SaveGeometryToFile, "save_geometry_to_file", "cell.yaml")
    assert apply(ros, diff(REMOVE_ALL))
    assert call(LoadGeometryFromFile, "load_geometry_from_file", "cell.scene")
    assert not call(LoadGeometryFromFile, "load_geometry_from_file", "other.scene")
    assert objects(get(ros))["all"] == fixture
    assert [file.name for file in tmp_path.iterdir()] == ["cell.scene"]
