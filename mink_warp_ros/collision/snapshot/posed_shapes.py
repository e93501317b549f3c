"""Lists shapes of a snapshot where they stand, for the kernel that finds the points near them.

Each shape is a row of `POSED_WIDTH` numbers: its row in `FORM`, its pose in the world, and the
corners of a box around it. They describe the one world that the snapshot shows, or else world 0.
"""

from collections.abc import Container

import numpy as np

from glass_kernels import jit

from ...model.kinematics import Pose
from .schema import ENTRY, FORM, Counts
from .snapshot import Snapshot


def moving_shapes(
    snapshot: Snapshot, bodies: np.ndarray, names: Container[str] | None = None
) -> np.ndarray:
    """Returns the robot's geoms and what it holds, or only the held obstacles in `names`.

    `bodies` has the (nbody, 12) poses of the model's bodies.
    """
    robot, counts = snapshot.robot, Counts(*snapshot.counts.tolist())
    rules = FORM.read(snapshot.forms[: counts.moving_shapes], "rules")
    forms = np.flatnonzero(snapshot.margins[rules, max(counts.only_world, 0)] >= 0.0)
    if names is not None:
        forms = forms[[snapshot.owners[form] in names for form in forms.tolist()]]
    rows = snapshot.forms[forms]
    carriers, bounds = FORM.read(rows, "body").astype(int), FORM.read(rows, "bound")
    poses = bodies[carriers]
    for i in np.flatnonzero(forms >= len(robot.parts)):
        anchor = Pose.from_rows(bodies[robot.anchor(int(carriers[i]))].tolist())
        (held,) = _own_poses(snapshot, forms[i : i + 1]).tolist()
        poses[i] = jit.flatten(anchor.compose(Pose.from_rows(held)))
    rotations, radii = poses[:, :9].reshape(-1, 3, 3), bounds[:, 6:7]
    ends = np.einsum("nij,nkj->kni", rotations, bounds[:, :6].reshape(-1, 2, 3)) + poses[:, 9:]
    box = np.minimum(*ends) - radii, np.maximum(*ends) + radii
    return np.hstack([forms[:, None], poses, *box], dtype=np.float32)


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


def shapes_table(shapes: np.ndarray, padding: float) -> np.ndarray:
    """Returns the kernel's table: the padding, the count, a box around all, and the rows.

    Each box in it includes the padding.
    """
    lower, upper = shapes[:, -6:-3] - padding, shapes[:, -3:] + padding
    around = lower.min(axis=0, initial=np.inf), upper.max(axis=0, initial=-np.inf)
    rows = np.hstack([shapes[:, :-6], lower, upper]).ravel()
    return np.concatenate([[padding, len(shapes)], *around, rows], dtype=np.float32)


def _own_poses(snapshot: Snapshot, forms: np.ndarray) -> np.ndarray:
    """Returns the (n, 12) poses of obstacles, in the world or in the anchor that carries them."""
    counts, rows = Counts(*snapshot.counts.tolist()), snapshot.forms[forms]
    poses, own = FORM.read(rows, "pose"), FORM.read(rows, "own_poses")
    poses[own > 0] = snapshot.poses[(own[own > 0] - 1) * counts.worlds + max(counts.only_world, 0)]
    return poses
