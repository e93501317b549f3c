"""Lists shapes of a snapshot where they stand, for the kernel that finds the points near them.

Each shape is a row of `POSED_WIDTH` numbers: its row in `FORM`, its pose in the world, and the
corners of a box around it. They describe the one world that the snapshot shows, or else world 0.
"""

from collections.abc import Container

import numpy as np

from glass_kernels import jit

from ...model.kinematics import Kinematics, Pose
from .schema import ENTRY, FORM, POSED_WIDTH, Counts
from .snapshot import Snapshot


def moving_shapes(
    snapshot: Snapshot, at: Kinematics, names: Container[str] | None = None
) -> np.ndarray:
    """Returns the robot's geoms and what it holds, or only the held obstacles in `names`."""
    robot, counts = snapshot.robot, Counts(*snapshot.counts.tolist())
    world, forms = max(counts.only_world, 0), np.arange(counts.moving_shapes)
    rows = snapshot.forms[forms]
    is_present = snapshot.margins[FORM.read(rows, "rules").astype(int), world] >= 0.0
    bodies, bounds = FORM.read(rows, "body").astype(int).tolist(), FORM.read(rows, "bound").tolist()
    held, listed = _own_poses(snapshot, forms).tolist(), []
    for form in forms[is_present].tolist():
        if names is not None and snapshot.owners[form] not in names:
            continue
        body, bound = bodies[form], bounds[form]
        pose = at.body_pose(body)
        if form >= len(robot.parts):
            pose = at.body_pose(robot.anchor(body)).compose(Pose.from_rows(held[form]))
        ends = list(zip(pose.apply(bound[:3]), pose.apply(bound[3:6])))
        box = [min(x) - bound[6] for x in ends] + [max(x) + bound[6] for x in ends]
        listed.append([form, *jit.flatten(pose), *box])
    return np.array(listed, np.float32).reshape(-1, POSED_WIDTH)


def fixed_shapes(snapshot: Snapshot, names: Container[str] | None = None) -> np.ndarray:
    """Returns the obstacles in `names` that are not attached.

    With None, it returns all those but the clouds, and the model's own planes too.
    """
    world, entries = max(Counts(*snapshot.counts.tolist()).only_world, 0), snapshot.entries[1:]

    def is_listed(owner: str | int) -> bool:
        if isinstance(owner, int):
            return names is None
        item = snapshot.items[owner]
        is_wanted = item.shape != "points" if names is None else owner in names
        return is_wanted and not item.hold_in(world)

    forms, owners = ENTRY.read(entries, "form").tolist(), snapshot.owners
    entries = entries[[i for i, form in enumerate(forms) if form >= 0 and is_listed(owners[form])]]
    numbers = ENTRY.read(entries, "form")
    box = ENTRY.read(entries, "lower"), ENTRY.read(entries, "upper")
    return np.hstack([numbers[:, None], _own_poses(snapshot, numbers), *box], dtype=np.float32)


def _own_poses(snapshot: Snapshot, forms: np.ndarray) -> np.ndarray:
    """Returns the (n, 12) poses of obstacles, in the world or in the anchor that carries them."""
    counts, rows = Counts(*snapshot.counts.tolist()), snapshot.forms[forms]
    poses, own = FORM.read(rows, "pose"), FORM.read(rows, "own_poses")
    poses[own > 0] = snapshot.poses[(own[own > 0] - 1) * counts.worlds + max(counts.only_world, 0)]
    return poses
