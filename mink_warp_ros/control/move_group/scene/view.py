"""`SceneView`: the planning scene at one moment, with the robot in one state.

The collision scene's snapshot says where each object is and what holds it, whoever edited it last.
A `Catalog` adds what only MoveIt's clients know, such as an object's shapes and subframes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.geometry import Geometry
from mink_warp_ros.collision.snapshot.items import Item
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene import shapes
from mink_warp_ros.control.move_group.scene.records import Colour, SceneObject, Shape
from mink_warp_ros.control.scene.seen_names import is_seen
from mink_warp_ros.exceptions import InvalidFrame, choices
from mink_warp_ros.model.frames import Frame, frame_names
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse


def _only_the_origin(name: str) -> WxyzXyz:
    if name not in ("", "world"):
        raise InvalidFrame(f"unknown frame '{name:.100}'")
    return IDENTITY


@dataclass
class Workcell:
    """What no edit changes: the robot, and the node around the scene.

    Attributes:
        scene: None where collisions are not checked, for the reason `no_scene`.
        locate: Returns the pose of the planning frame ("") or of one in TF. Raises `InvalidFrame`.
        fixed: The obstacles from the parameters.
        is_tool: Says whether a held obstacle is part of the robot, and not something it grasped.
        groups: The links of each of the SRDF's groups.
        root_link: By default, the model's first body.
    """

    model: mujoco.MjModel
    scene: CollisionScene | None
    locate: Callable[[str], WxyzXyz] = _only_the_origin
    fixed: Collection[str] = ()
    is_tool: Callable[[str], bool] = lambda name: False
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    root_link: str = ""
    no_scene: str = "collisions are not checked"

    def __post_init__(self) -> None:
        self.tree = Joints(self.model)
        self.joints = {joint.name: joint for joint in self.tree if joint.is_scalar and joint.name}
        self.body_names = frame_names(self.model, "body")
        self.root_link = self.root_link or self.body_names[1]
        # MuJoCo calls the model's origin "world", whether or not the URDF has such a link.
        first = self.body_names.index(self.root_link)
        self.links = {name: i for i, name in enumerate(self.body_names) if i >= first and name}
        at = Kinematics(self.tree, self.model.qpos0.tolist())
        welded = (x for x in self.links.items() if not self.model.body_weldid[x[1]])
        self.still = {"": IDENTITY} | {x: tuple(at.body_pose(i).wxyz_xyz()) for x, i in welded}
        """The poses of the links that no joint moves."""


class Described(NamedTuple):
    """What a client said of an object. It holds while the obstacle still has this `geometry`.

    Attributes:
        offset: The obstacle's pose in the object's frame.
        lift: How far the obstacle is held above that, in the object's frame. See `resting.py`.
        is_own: A MoveIt client made the object. If not, it only moved or attached it.
    """

    geometry: Geometry | None
    shapes: tuple[Shape, ...]
    offset: WxyzXyz = IDENTITY
    lift: WxyzXyz = IDENTITY
    subframes: Mapping[str, WxyzXyz] = {}
    labels: Mapping[str, Any] = {}
    is_own: bool = False


class Catalog(NamedTuple):
    """The part of a planning scene that the collision scene does not hold. It is never changed.

    Attributes:
        frames: The fixed frames that clients gave, in the planning frame.
        defaults: The matrix's default entries. None stands for the SRDF's.
        waiting: The matrix's entries for objects that are not in the scene yet.
        ruled: The obstacles whose rules take `defaults` and `waiting` into account.
    """

    name: str = "(noname)"
    objects: Mapping[str, Described] = {}
    colours: Mapping[str, Colour] = {}
    frames: Mapping[str, WxyzXyz] = {}
    defaults: Mapping[str, bool] | None = None
    waiting: Mapping[frozenset[str], bool] = {}
    ruled: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SceneView:
    """A planning scene that no edit changes. Any thread may use it.

    Poses are wxyz_xyz, in the model's coordinates.

    Attributes:
        snapshot: For `CollisionScene.as_in`. None where collisions are not checked.
        q: The robot's configuration.
        unknown: The joints that were neither reported nor given. `q` has a default for them.
        is_private: Whether the snapshot is one request's own, and not the node's.
        refused: Why the scene lacks something that the node was told of, if it does.
    """

    cell: Workcell
    snapshot: Snapshot | None
    catalog: Catalog
    q: np.ndarray
    unknown: frozenset[str] = frozenset()
    is_private: bool = False
    refused: str = ""

    @staticmethod
    def of(source: CollisionScene | mujoco.MjModel, q: Any) -> "SceneView":
        """Returns the view of a scene with no node around it, or of a robot with no scene."""
        scene = source if isinstance(source, CollisionScene) else None
        cell = Workcell(scene.model if scene else source, scene)
        snapshot = scene.snapshot.seen_from(0) if scene else None
        return SceneView(cell, snapshot, Catalog(), np.array(cell.tree.couple(q), float))

    def at(self, q: Any) -> "SceneView":
        """Returns the same scene with the robot at another configuration."""
        return replace(self, q=np.asarray(q, float), unknown=frozenset())

    def require_complete(self) -> None:
        """Raises `Refusal` if an obstacle is missing, so that no plan or check could be trusted."""
        if self.refused:
            raise Refusal(ErrorCode.FAILURE, self.refused)

    def item(self, name: str) -> Item | None:
        """Returns the obstacle of an object. A camera's cloud is no object."""
        return self.snapshot.items.find(name) if self.snapshot and not is_seen(name) else None

    def described(self, name: str) -> Described | None:
        """Returns the description of an object, whoever made it."""
        if not (item := self.item(name)):
            return None
        known = self.catalog.objects.get(name)
        if known and known.geometry is item.geometry:
            return known
        return Described(item.geometry, shapes.of_obstacle(item))

    def find(self, name: str) -> SceneObject | None:
        """Returns an object of the world, or a held one."""
        item, known = self.item(name), self.described(name)
        if not (item and known):
            return None
        pose, hold = item.pose, item.hold
        if known.offset != IDENTITY or known.lift != IDENTITY:
            pose = compose(pose, inverse(compose(known.lift, known.offset)))
        touching = frozenset(self.cell.body_names[body] for body in (hold.touching if hold else ()))
        link = hold.link if hold else ""
        return SceneObject(name, pose, known.shapes, known.subframes, link, touching, known.labels)

    def objects(self) -> list[SceneObject]:
        """Returns the objects of the world."""
        found = map(self.find, self.snapshot.items if self.snapshot else ())
        return [each for each in found if each and each.shapes and not each.link]

    def attached(self) -> list[SceneObject]:
        """Returns the objects that the robot holds."""
        found = map(self.find, self.snapshot.contents.held if self.snapshot else ())
        return [each for each in found if each and each.shapes and each.link]

    def kind(self, name: str) -> str:
        """Returns what a name in a contact is: "link", "attached" or "world"."""
        if item := self.item(name):
            return "attached" if item.hold else "world"
        return "link" if name in self.cell.body_names else "world"

    def on_robot(self, name: str) -> tuple[str, WxyzXyz] | None:
        """Returns the link of a link, a held object or its subframe, and the frame's pose there."""
        found = self._own_frame(name.lstrip("/"))
        return found if found and found[0] else None

    def frame(self, name: str) -> WxyzXyz:
        """Returns the pose of a link, an object, `object/subframe`, a TF frame or a fixed frame.

        Raises:
            Refusal: It is unknown, or moves with joints that are.
        """
        name = name.lstrip("/")
        if found := self._own_frame(name):
            link, pose = self.link_pose(found[0]), found[1]
            return link if pose is IDENTITY else compose(link, pose) if found[0] else pose
        try:
            return self.cell.locate(name)
        except InvalidFrame as error:
            if name in self.catalog.frames:
                return compose(self.cell.locate(""), self.catalog.frames[name])
            cause = f"{error}; nor is it an object or a subframe"
            raise Refusal(ErrorCode.FRAME_TRANSFORM_FAILURE, cause) from None

    def link_pose(self, link: str) -> WxyzXyz:
        """Returns a link's pose. "" is the model's origin."""
        cell = self.cell
        if pose := cell.still.get(link):
            return pose
        if link in cell.links:
            frame = Frame(cell.links[link])
        else:  # A site, to which our own interfaces may attach.
            assert cell.scene
            frame = cell.scene.hold(link, ()).frame
        moving = cell.tree.moving([frame.body]) if self.unknown else ()
        if missing := [joint.name for joint in moving if joint.name in self.unknown]:
            cause = f"'{link}' cannot be placed before joint states arrive for {choices(missing)}"
            raise Refusal(ErrorCode.FRAME_TRANSFORM_FAILURE, cause)
        return tuple(self.kinematics.pose(frame).wxyz_xyz())

    @cached_property
    def kinematics(self) -> Kinematics:
        return Kinematics(self.cell.tree, self.q.tolist())

    def _own_frame(self, name: str) -> tuple[str, WxyzXyz] | None:
        """Returns the link that carries a frame of the scene, or "", and its pose there."""
        if name in self.cell.links:
            return name, IDENTITY
        if found := self.find(name):
            return found.link, found.pose
        for index in (i for i, letter in enumerate(name) if letter == "/"):
            found, subframe = self.find(name[:index]), name[index + 1 :]
            if found and subframe in found.subframes:
                return found.link, compose(found.pose, found.subframes[subframe])
        return None
