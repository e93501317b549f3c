"""What a client that has one view must be told, to have a later one."""

from enum import Enum, auto

from mink_warp_ros.control.move_group.scene.records import SceneObject
from mink_warp_ros.control.move_group.scene.view import SceneView


class Change(Enum):
    ADDED = auto()  # or replaced
    MOVED = auto()
    REMOVED = auto()


def changes(
    old: SceneView, new: SceneView, has_base_moved: bool = False
) -> list[tuple[Change, SceneObject]] | None:
    """Returns the changes to the world's objects, or None if more than those have changed."""
    before, after = (view.catalog._replace(objects={}, ruled=frozenset()) for view in (old, new))
    if before != after:
        return None
    if not (old.snapshot and new.snapshot):
        return []
    if old.snapshot is new.snapshot and old.catalog is new.catalog and not has_base_moved:
        return []
    if old.snapshot.rules != new.snapshot.rules:
        return None
    were, are, found = old.snapshot.items.merged(), new.snapshot.items.merged(), []
    for name in were | are:
        is_same = were.get(name) is are.get(name)
        is_same &= old.catalog.objects.get(name) is new.catalog.objects.get(name)
        if is_same and (are[name].hold or not has_base_moved):
            continue
        was, now = (x if x and x.shapes else None for x in (old.find(name), new.find(name)))
        if (was and was.link) or (now and now.link):
            return None
        if now:
            is_moved = was and was._replace(pose=now.pose) == now
            found.append((Change.MOVED if is_moved else Change.ADDED, now))
        elif was:
            found.append((Change.REMOVED, was))
    return found
