"""`CollisionScene`: a robot's own links, the obstacles around it, and the queries on them."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit

from ..configuration import check_size
from ..exceptions import InvalidArgument
from ..limits import Limit
from ..model import units
from ..model.files.notes import errors_in
from ..model.files.packages import Packages, PathLike
from ..model.files.srdf_states import Srdf, semantics_of
from ..model.kinematics import Kinematics
from ..runtime.inputs import numbers
from ..runtime.kernels import traced
from .arguments import lengths, point_rows, world_number
from .attachments import Attachments
from .kernel.query import CollisionQuery
from .kernel.shape_distance import trace_near_shapes
from .limit import DistanceLimit
from .obstacles import MAX_OBSTACLES, named_item
from .robot.link_shapes import Capsule, GeomPair
from .robot.pair_selection import PairSelection, Touch
from .snapshot.contents import MOST_HELD
from .snapshot.pair_table import link_gaps
from .snapshot.posed_shapes import fixed_shapes, moving_shapes, shapes_table
from .snapshot.schema import dof_words
from .snapshot.snapshot import SceneTables, Snapshot


class CollisionScene(Attachments):
    """A robot and named obstacles, which solvers and planners keep apart.

    The robot's links are also kept from each other. Any thread may edit the obstacles, and no edit
    compiles a kernel. Lengths are in metres, and a pose is wxyz_xyz in the model's world, or a
    position alone. A *world* is a row of a batch.

    Args:
        model: Its collision geoms and contact filters are read now.
        srdf: An SRDF file, whose collision rules are applied as MoveIt applies them.
        ignore: More pairs of link names that may touch.
        margin: The distance that solvers keep. It may be assigned later. See also `set_margin`.
        max_obstacles: How many obstacles there may be at once, up to 4,096.
        xacro_args: As in `load_model`, for an SRDF whose name has `.xacro` in it.
        package_dirs: As in `load_model`, for `package://` meshes and `$(find)` in such an SRDF.

    Raises:
        MissingMeshes: A collision mesh of the model was not found, or could not be read.
        NoCollisionShapes: No moving link has a collision shape that could be checked.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        *,
        srdf: Srdf | None = None,
        ignore: Iterable[Sequence[str]] = (),
        margin: float = 0.01,
        max_obstacles: int = MAX_OBSTACLES,
        xacro_args: Mapping[str, object] | None = None,
        package_dirs: Iterable[PathLike] = (),
    ) -> None:
        check_size(model)
        is_count = isinstance(max_obstacles, int | np.integer)
        if not (is_count and 0 <= max_obstacles <= MAX_OBSTACLES):
            raise InvalidArgument(
                f"max_obstacles must be 0 to {MAX_OBSTACLES}, not {max_obstacles!r}"
            )
        self.model = model
        if not isinstance(package_dirs, str | os.PathLike):
            package_dirs = [*package_dirs]  # It is read twice.
        self._selection = PairSelection(
            model, srdf, ignore, xacro_args, package_dirs, max_obstacles > 0
        )
        self._robot = self._selection.robot
        self.protected_joints = self._selection.protected_joints
        """The independent hinges and slides whose position changes a distance that is checked."""
        self._tables = tables = SceneTables(self._robot, MOST_HELD)
        reach = units.reach(tables.joints, {model.geom_bodyid[g] for g in self._robot.exposed})
        super().__init__(tables.snapshots, int(max_obstacles), Packages(None, package_dirs), reach)
        self.margin = margin
        self._limit = DistanceLimit(tables)
        self._every_dof = dof_words(model.nv, range(model.nv))
        # The "options" of `_least`, by `stretched` and `exact`: a call then allocates nothing.
        self._options = np.array(
            [[[*self._every_dof, stretched, exact] for exact in (0, 1)] for stretched in (0, 1)],
            np.int32,
        )
        self._no_pair = np.zeros((1, 2), np.float32)

    def __fingerprint__(self) -> tuple[Any, ...]:
        """Returns what kernels are traced from. Obstacles, rules and margins are their inputs."""
        return self._tables, self._limit, self.protected_joints

    @property
    def geom_pairs(self) -> tuple[GeomPair, ...]:
        """The pairs of geom ids that are kept apart from each other."""
        return tuple(sorted(link_gaps(self._robot, self._current().rules)))

    @cached_property
    def named_states(self) -> dict[str, dict[str, float]]:
        """The SRDF's `<group_state>`s: for each name, the positions of joints by name."""
        with errors_in("cannot read the SRDF's states"):
            return semantics_of(self.model, self._selection.srdf).states

    @property
    def shapes(self) -> list[Capsule]:
        """The capsules that enclose the links."""
        return [
            Capsule(link.part.body, tuple(x[:3]), tuple(x[3:6]), *x[6:])
            for link in map(self._robot.links.__getitem__, self._robot.numbers)
            for x in link.capsules.tolist()
        ]

    @property
    def looseness(self) -> dict[str, float]:
        """The furthest that each link's capsules stand out from it, in metres, by name."""
        ordered = sorted(self.shapes, key=lambda capsule: (capsule.body, capsule.looseness))
        return {self.model.body(capsule.body).name: capsule.looseness for capsule in ordered}

    def frozen(self, world: int | None = None) -> AbstractContextManager[Any]:
        """Opens a block in which this thread's queries and solvers see the scene as it is now.

        With `world`, every row of a batch sees the obstacles of that row.
        """
        now = self._snapshots.snapshot
        return self._snapshots.pinned(now if world is None else now.seen_from(world_number(world)))

    @property
    def snapshot(self) -> Snapshot:
        """The obstacles, rules and margins that this thread's queries see now. See `as_in`."""
        return self._snapshots.snapshot

    def as_in(self, snapshot: Snapshot) -> AbstractContextManager[Any]:
        """Opens a block in which this thread's queries and solvers see an earlier `snapshot`."""
        return self._snapshots.pinned(snapshot)

    def at(self, kinematics: Kinematics, **options: Any) -> CollisionQuery:
        """Returns the queries at one configuration, inside a trace. See `CollisionQuery`."""
        return CollisionQuery(self._tables, kinematics, **options)

    def limit(self, *, firm: bool = False) -> Limit:
        """Returns the limit that keeps the constrained solver `margin` away from everything.

        Args:
            firm: Whether even a link that the joints can hardly move off an obstacle must get no
                deeper into its margin, as the controller demands.
        """
        return DistanceLimit(self._tables, firm=True) if firm else self._limit

    def is_free(self, q: Any) -> Any:
        """Returns whether nothing touches, at one q or at each of (n, nq) rows.

        It runs on the CPU, and ignores the margins. A q with a NaN is not free.
        """
        q = q.numpy() if hasattr(q, "numpy") else q
        rows = self._rows(q)
        out = np.empty(len(rows), bool)
        self._free.run({"q": rows, "out": out}, len(rows))
        return out if np.ndim(q) == 2 else out[0]

    def clearance(
        self,
        q: Any,
        out: np.ndarray | None = None,
        *,
        stretched: bool = False,
        exact: bool = False,
        joints: Iterable[str | int] | None = None,
    ) -> Any:
        """Returns the least signed distance in metres, at one q or at each of (n, nq) rows.

        It runs on the CPU. A q with a NaN gives NaN.

        Args:
            out: A float32 array of shape (n,) to fill. With it and a float32 q, nothing is
                allocated.
            stretched: Scale each distance by the scene's `margin` over the pair's own, so that the
                result can be compared with `margin`. A pair has its own from `set_margin`, or
                because its links are built close together.
            exact: Measure a concave link's triangles at any distance, and never just its hull.
            joints: As in `nearest`.
        """
        q = q.numpy() if hasattr(q, "numpy") else q
        rows = self._rows(q)
        out = np.empty(len(rows), np.float32) if out is None else out
        if not isinstance(out, np.ndarray) or (out.shape, out.dtype) != ((len(rows),), np.float32):
            raise InvalidArgument(f"out must be a float32 array of shape ({len(rows)},)")
        options = self._options_for(joints, stretched, exact)
        self._least.run(
            {"q": rows, "out": out, "pair": self._no_pair, "options": options}, len(rows)
        )
        return out if np.ndim(q) == 2 else out[0]

    def nearest(
        self, q: Any, *, stretched: bool = False, joints: Iterable[str | int] | None = None
    ) -> tuple[float, str, str]:
        """Returns the least signed distance at one q, its link, and the other link or obstacle.

        The names are empty where there is no pair, or q has a NaN.

        Args:
            stretched: Scale distances as `clearance` does. The pair is then the one that has the
                smallest fraction of its own margin left, which is the one that blocks.
            joints: Consider only the pairs that these joints, or their mimic joints, can move.
        """
        out, pair = np.empty(1, np.float32), np.empty((1, 2), np.float32)
        options = self._options_for(joints, stretched, False)
        with self.frozen() as snapshot:
            self._least.run(
                {"q": self._one_row(q), "out": out, "pair": pair, "options": options}, 1
            )
        first, second = snapshot.names(*pair[0].astype(int).tolist())
        return float(out[0]), first, second

    def on_robot(self, points: Any, q: Any, padding: float) -> np.ndarray:
        """Returns whether each of (n, 3) points is within `padding` metres of the robot at q.

        Attached obstacles count as part of it. Use this to take the robot out of a camera's cloud.
        A point with a NaN is not on the robot.
        """
        with self.frozen() as snapshot:
            return self._near(points, moving_shapes(snapshot, self._posed(q)), padding)

    def on_obstacles(
        self, points: Any, padding: float, names: Iterable[str] | None = None, q: Any = None
    ) -> np.ndarray:
        """Returns whether each of (n, 3) points is inside an obstacle, or within `padding` of one.

        Use this to leave out of a camera's map what the scene already knows more exactly.

        Args:
            names: The obstacles to consider. By default they are those that are neither clouds nor
                attached, and the model's own planes.
            q: The robot's configuration, which places the attached obstacles among `names`.
        """
        with self.frozen() as snapshot:
            if names is None:
                return self._near(points, fixed_shapes(snapshot), padding)
            named = {names} if isinstance(names, str) else {*names}
            for name in named:
                named_item(snapshot.contents, name)
            at = self._posed(self.model.qpos0 if q is None else q)
            if len(held := moving_shapes(snapshot, at, named)) and q is None:
                name = snapshot.owners[int(held[0, 0])]
                raise InvalidArgument(f"{name!r} is attached, so q is needed to place it")
            return self._near(points, np.vstack([fixed_shapes(snapshot, named), held]), padding)

    def touching(self, q: Any) -> list[Touch]:
        """Returns the pairs of non-adjacent links that touch at one q, checked or not."""
        return self._selection.touching(self._finite_row(q), self.geom_pairs)

    def _near(self, points: Any, shapes: np.ndarray, padding: float) -> np.ndarray:
        """Returns whether each point is within `padding` of some rows from `posed_shapes.py`."""
        rows = np.ascontiguousarray(point_rows(points, "points"), np.float32)
        (padding,) = lengths("the points", "padding", [padding], 1)
        out = np.empty(len(rows), bool)
        table = shapes_table(shapes, padding)
        self._near_shapes.run({"points": rows, "shapes": table, "out": out}, len(rows))
        return out

    def _posed(self, q: Any) -> np.ndarray:
        """Returns the (nbody, 12) poses of the bodies at one q."""
        poses = np.empty((self.model.nbody, 12), np.float32)
        self._body_poses.run({"q": self._finite_row(q)[None], "poses": poses}, 1)
        return poses

    def _options_for(
        self, joints: Iterable[str | int] | None, stretched: bool, exact: bool
    ) -> np.ndarray:
        """Returns the table "options" of `_least`."""
        if joints is None:
            return self._options[int(bool(stretched)), int(bool(exact))]
        tree = self._tables.joints
        named = tree.independent(joints)
        dofs = [dof for j in tree if (j.leader or j) in named for dof in j.dofs]
        return np.array([*dof_words(self.model.nv, dofs), bool(stretched), bool(exact)], np.int32)

    def _finite_row(self, q: Any) -> np.ndarray:
        row = self._one_row(q)[0]
        if not np.isfinite(row).all():
            raise InvalidArgument(f"q must be finite, not {row.tolist()}")
        return row

    def _one_row(self, q: Any) -> np.ndarray:
        rows = self._rows(q)
        if len(rows) != 1:
            raise InvalidArgument(f"expected one q, not {len(rows)}")
        return rows

    def _rows(self, q: Any) -> np.ndarray:
        """Returns q as (n, nq) float32 rows, without a copy if it already is that."""
        nq = self.model.nq
        if not (isinstance(q, np.ndarray) and q.dtype == np.float32 and q.flags.c_contiguous):
            q = np.ascontiguousarray(numbers(q, "q", InvalidArgument), np.float32)
        if q.ndim > 2 or q.shape[-1:] != (nq,):
            raise InvalidArgument(f"q must have shape ({nq},) or (n, {nq}), not {q.shape}")
        return q if q.ndim == 2 else q[None]

    def _at_row(self, **options: Any) -> CollisionQuery:
        q = jit.rows("q", self.model.nq).load()
        return self.at(Kinematics(self._tables.joints, q), **options)

    @cached_property
    def _least(self) -> jit.Program:
        """The program of `clearance` and `nearest`.

        Its table "options" holds the bit mask of the dofs that count, then `stretched` and `exact`.
        """

        def trace() -> None:
            options = jit.table("options", jit.INT)
            stretched, exact = (options[len(self._every_dof) + i] != 0 for i in range(2))
            distance, *pair = self._at_row(moved_by=options).nearest(math.inf, stretched, exact)
            jit.rows("out", 1).store([distance])
            jit.rows("pair", 2).store(pair, jit.world_row())

        return jit.Program(traced(trace, "a clearance check"))

    @cached_property
    def _free(self) -> jit.Program:
        def trace() -> None:
            jit.rows("out", 1, jit.BOOL).store([self._at_row().is_free()])

        return jit.Program(traced(trace, "a collision check"))

    @cached_property
    def _near_shapes(self) -> jit.Program:
        snapshots = self._snapshots
        return jit.Program(traced(lambda: trace_near_shapes(snapshots), "the filter of points"))

    @cached_property
    def _body_poses(self) -> jit.Program:
        joints = self._tables.joints

        def trace() -> None:
            at = Kinematics(joints, jit.rows("q", joints.model.nq).load())
            for body in range(joints.model.nbody):
                jit.rows("poses", 12).store(jit.flatten(at.body_pose(body)), body)

        return jit.Program(traced(trace))
