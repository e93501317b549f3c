"""MoveIt's operations on objects. Each returns a new view, or raises `MinkWarpError`.

An operation that would change nothing returns the same snapshot. So a client may send back all
that it was told, and a repeated message disturbs no robot.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from mink_warp_ros.collision.attachments import Attachments
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene import shapes
from mink_warp_ros.control.move_group.scene.matrix import OCTOMAP
from mink_warp_ros.control.move_group.scene.records import ObjectEdit, Operation, SceneObject
from mink_warp_ros.control.move_group.scene.resting import DEEPEST, RESTS, support_gap
from mink_warp_ros.control.move_group.scene.view import Described, SceneView
from mink_warp_ros.control.scene.seen_names import is_seen
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse, rotate


class Stays(InvalidArgument):
    """The refusal to take away a part of the cell. The scene then lacks nothing."""


def edit_world(view: SceneView, edit: ObjectEdit) -> SceneView:
    """Adds, removes, extends or moves an object of the world."""
    old = _named(view, edit)
    if edit.operation == Operation.REMOVE:
        if not edit.name:
            return forgetting(view, own_objects(view))
        if old and old.link:  # Clients remove an object from the world as they attach it.
            return view
        if edit.name in view.cell.fixed:
            raise Stays("it is listed in the parameter 'obstacles', so it stays")
        return forgetting(view, [edit.name])
    if old and old.link:
        raise InvalidArgument(f"it is attached to '{old.link}': detach it first")
    if edit.operation == Operation.MOVE:
        return _put(view, _moved(view, _existing(old), edit))
    new = _given(view, edit, "")
    return _put(view, _joined(old, new) if old and edit.operation == Operation.APPEND else new)


def edit_attached(view: SceneView, edit: ObjectEdit) -> SceneView:
    """Attaches, extends or detaches an object."""
    old, cell = _named(view, edit), view.cell
    if edit.operation == Operation.MOVE:
        raise InvalidArgument("an attached object cannot be moved: attach it again")
    if edit.link not in cell.links and (edit.link or edit.operation != Operation.REMOVE):
        if old and old.link and old.link == edit.link and edit.operation == Operation.ADD:
            return view  # Our own interfaces attached it to a site, and the client sent that back.
        cause = f"there is no link '{edit.link:.100}'; links: {choices(cell.links)}"
        raise Refusal(ErrorCode.INVALID_LINK_NAME, cause)
    if edit.operation == Operation.REMOVE:
        return _detached(view, edit, old)
    if edit.shapes or edit.operation == Operation.APPEND:
        new = _given(view, edit, edit.link)
    else:
        new = _relinked(view, _existing(old), edit.link)
    links = (link for name in edit.touching for link in _links_of(view, name))
    new = new._replace(touching=frozenset(links), labels={**new.labels, **edit.labels})
    if old and old.link and edit.operation == Operation.APPEND:
        new = _joined(_relinked(view, old, edit.link), new)
    return _put(view, new)


def unknown_touch_links(view: SceneView, edit: ObjectEdit) -> list[str]:
    """Returns those that allow no contact, since they are neither links nor groups."""
    return [name for name in edit.touching if not _links_of(view, name)]


def is_own(view: SceneView, name: str) -> bool:
    """Returns whether a MoveIt client made an object."""
    known = name in view.catalog.objects and view.described(name)
    return bool(known and known.is_own)


def own_objects(view: SceneView) -> list[str]:
    """Returns the objects that MoveIt's clients have put into the world."""
    return [n for n in view.catalog.objects if is_own(view, n) and view.kind(n) == "world"]


def without(view: SceneView, names: Iterable[str]) -> SceneView:
    """Takes objects out of the scene, with their rules."""
    if not (gone := {name for name in names if view.item(name)}):
        return view

    def remove(scene: Attachments) -> None:
        for name in gone:
            scene.remove(name)

    objects = {name: each for name, each in view.catalog.objects.items() if name not in gone}
    catalog = view.catalog._replace(objects=objects, ruled=view.catalog.ruled - gone)
    return replace(_edited(view, remove), catalog=catalog)


def forgetting(view: SceneView, names: Iterable[str]) -> SceneView:
    """Removes objects, and also their colours and the matrix's entries that wait for others."""
    view = without(view, gone := set(names))
    colours = {name: each for name, each in view.catalog.colours.items() if name not in gone}
    waiting = {pair: each for pair, each in view.catalog.waiting.items() if gone.isdisjoint(pair)}
    return replace(view, catalog=view.catalog._replace(colours=colours, waiting=waiting))


def _named(view: SceneView, edit: ObjectEdit) -> SceneObject | None:
    """Checks what every operation needs. Returns the object that it names, if that exists."""
    if edit.operation not in tuple(Operation):
        raise InvalidArgument(f"its operation must be one of {choices(Operation.__members__)}")
    if edit.operation != Operation.REMOVE:
        if edit.fault:
            raise InvalidArgument(edit.fault)
        if not edit.name or edit.name == OCTOMAP or is_seen(edit.name):
            raise InvalidArgument("its id is empty or reserved")
        if edit.name in view.cell.links and not view.item(edit.name):
            raise InvalidArgument("a link has the same name: give it another id")
        if not view.snapshot:
            raise InvalidArgument(view.cell.no_scene)
    return view.find(edit.name)


def _existing(found: SceneObject | None) -> SceneObject:
    if not found:
        raise Refusal(ErrorCode.INVALID_OBJECT_NAME, "there is no such object in the scene")
    return found


def _links_of(view: SceneView, name: str) -> list[str]:
    cell = view.cell
    if name in cell.links:
        return [name]
    return [link for link in cell.groups.get(name, ()) if link in cell.links]


def _between(view: SceneView, link: str, other: str, pose: WxyzXyz) -> WxyzXyz:
    """Returns in one link a pose that is given in another. "" is the model's origin."""
    if link == other:
        return pose
    return compose(inverse(view.link_pose(link)), compose(view.link_pose(other), pose))


def _resolved(view: SceneView, frame: str, pose: WxyzXyz, link: str) -> WxyzXyz:
    """Returns in a link, or in the model's coordinates, a pose that is given in any frame."""
    carrier, offset = view.on_robot(frame) or ("", view.frame(frame))
    return _between(view, link, carrier, compose(offset, shapes.unit_pose(pose)))


def _given(view: SceneView, edit: ObjectEdit, link: str) -> SceneObject:
    """Returns the object that an ADD describes."""
    parts, pose = shapes.checked_shapes(edit.shapes), shapes.unit_pose(edit.pose)
    if len(parts) == 1 and pose == IDENTITY:  # As in MoveIt, the object takes its shape's pose.
        pose, parts = parts[0].pose, (parts[0]._replace(pose=IDENTITY),)
    subframes = {name: shapes.unit_pose(each) for name, each in edit.subframes.items()}
    pose = _resolved(view, edit.frame, pose, link)
    return SceneObject(edit.name, pose, parts, subframes, link, labels=edit.labels)


def _moved(view: SceneView, old: SceneObject, edit: ObjectEdit) -> SceneObject:
    new = old._replace(pose=_resolved(view, edit.frame, edit.pose, ""))
    if not edit.shape_poses:
        return new
    if len(edit.shape_poses) != len(old.shapes):
        raise InvalidArgument(f"a MOVE needs no pose of a shape, or all {len(old.shapes)}")
    poses = map(shapes.unit_pose, edit.shape_poses)
    return new._replace(shapes=tuple(s._replace(pose=p) for s, p in zip(old.shapes, poses)))


def _joined(old: SceneObject, more: SceneObject) -> SceneObject:
    """Returns an object with more shapes and subframes. Each stays where it was given."""
    shift = compose(inverse(old.pose), more.pose)
    added = (shape._replace(pose=compose(shift, shape.pose)) for shape in more.shapes)
    subframes = {name: compose(shift, pose) for name, pose in more.subframes.items()}
    return old._replace(
        shapes=shapes.checked_shapes([*old.shapes, *added]),
        subframes={**old.subframes, **subframes},
        touching=old.touching | more.touching,
        labels={**old.labels, **more.labels},
    )


def _relinked(view: SceneView, old: SceneObject, link: str) -> SceneObject:
    """Returns an object where it is, but held by another link or by none."""
    pose = _between(view, link, old.link, old.pose)
    return old._replace(pose=pose, link=link, touching=old.touching if link else frozenset())


def _detached(view: SceneView, edit: ObjectEdit, named: SceneObject | None) -> SceneView:
    """Returns objects to the world. With no id, those of a link or all, but no tool."""
    held = [named] if named and named.link else []
    if held and edit.link not in ("", held[0].link):
        raise InvalidArgument(f"it is attached to '{held[0].link}', not to '{edit.link}'")
    if held and view.cell.is_tool(edit.name):
        raise Stays(f"it is a tool, so it stays on '{held[0].link}'")
    if not edit.name:
        held = [each for each in view.attached() if edit.link in ("", each.link)]
        held = [each for each in held if not view.cell.is_tool(each.name)]
    for each in held:
        view = _put(view, _relinked(view, each, ""))
    return view


def _is_unchanged(old: SceneObject, new: SceneObject) -> bool:
    """Returns whether the collision scene would be the same."""
    return (
        (old.link, old.touching - {old.link}) == (new.link, new.touching - {new.link})
        and shapes.is_same_pose(old.pose, new.pose)
        and shapes.are_same(old.shapes, new.shapes)
    )


def _put(view: SceneView, new: SceneObject) -> SceneView:
    """Adds or replaces an object."""
    name, cell = new.name, view.cell
    old, known = view.find(name), view.described(name)
    if old and known and _is_unchanged(old, new):
        if (known.subframes, known.labels) == (new.subframes, new.labels):
            return view
        return _describing(view, name, known._replace(subframes=new.subframes, labels=new.labels))
    made_here = known.is_own if known else name not in cell.fixed
    is_plane = [shape.kind for shape in new.shapes] == ["plane"]  # Its solid side may change.
    if not (known and shapes.are_same(known.shapes, new.shapes)) or is_plane:
        known = None
    view = _placed(view, new, known, made_here, IDENTITY)
    return _lifted(view, new, made_here) if new.link else view


def _lifted(view: SceneView, new: SceneObject, made_here: bool) -> SceneView:
    """Raises the obstacle of an object that was just attached, if that frees it of a support."""
    name, cell = new.name, view.cell
    assert cell.scene and view.snapshot
    if not view.unknown.isdisjoint(cell.scene.protected_joints):
        return view
    if (gap := support_gap(cell.scene, view.snapshot, name, view.q)) >= RESTS:
        return view
    height, turn = 0.0, compose(inverse(view.frame(name)), view.frame(""))
    while (
        height := height + RESTS - gap
    ) <= RESTS + DEEPEST:  # A mesh does not say how deep it is.
        lift = (*IDENTITY[:4], *rotate(turn, (0.0, 0.0, height)))
        raised = _placed(view, new, view.described(name), made_here, lift)
        assert raised.snapshot
        if (gap := support_gap(cell.scene, raised.snapshot, name, view.q)) > RESTS / 2:
            return raised
    return view


def _placed(
    view: SceneView, new: SceneObject, same: Described | None, made_here: bool, lift: WxyzXyz
) -> SceneView:
    """Enters an object in the snapshot. `same` describes it, if the obstacle keeps its shape."""
    name, pose, offset = new.name, compose(new.pose, lift), same.offset if same else IDENTITY

    def change(scene: Attachments) -> None:
        nonlocal offset
        if (item := view.item(name)) and item.held:
            scene.detach(name, view.q)
        if same:
            scene.move(name, compose(pose, offset))
        else:
            offset = shapes.add(scene, name, pose, new.shapes, _inside_robot(view, new))
        if new.link:
            scene.fix(name, new.link, new.touching)

    edited = _edited(view, change)
    item, parts = edited.item(name), same.shapes if same else new.shapes
    assert item
    known = Described(item.geometry, parts, offset, lift, new.subframes, new.labels, made_here)
    return _describing(edited, name, known)


def _inside_robot(view: SceneView, new: SceneObject) -> list[float]:
    """Returns a point that is on the robot's side of any plane which the robot does not cross."""
    if new.shapes[0].kind != "plane":
        return [0.0, 0.0, 0.0]
    assert view.snapshot
    robot = view.snapshot.robot
    part = robot.parts[robot.numbers[next(iter(robot.exposed))]]
    return list(view.kinematics.body_pose(part.body).apply(part.corners.mean(axis=0).tolist()))


def _edited(view: SceneView, change: Callable[[Attachments], None]) -> SceneView:
    assert view.cell.scene and view.snapshot
    return replace(view, snapshot=view.cell.scene.edited(view.snapshot, change))


def _describing(view: SceneView, name: str, known: Described) -> SceneView:
    objects = {**view.catalog.objects, name: known}
    return replace(view, catalog=view.catalog._replace(objects=objects))
