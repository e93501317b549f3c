"""A robot's own links and the obstacles around it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit

from ..configuration import check_size
from ..exceptions import InvalidArgument, ModelError
from ..limits import Limit
from ..model.joints import Joints
from ..model.kinematics import Kinematics, Vector
from ..model.packages import PathLike
from ..parameter import numbers
from ..program import traced
from . import pairs
from .chains import Chains
from .limit import DistanceLimit
from .obstacles import MAX_OBSTACLES, Obstacles
from .query import CollisionQuery
from .shapes import Capsule
from .srdf import read_rules
from .tables import PairTables


class CollisionScene(Obstacles):
    """Self-collision, and named obstacles. Adding, moving or removing one compiles nothing.

    Lengths are in metres, and poses are wxyz_xyz in the model's world, or a position alone.

    Args:
        model: Its collision geoms and contact filters are read now.
        srdf: An SRDF file, whose collision rules are applied as MoveIt applies them.
        ignore: More pairs of link names that may touch.
        margin: The distance that solvers keep. It may be assigned later.
        max_obstacles: How many obstacles there may be at once, up to 256.
        xacro_args: As in `load_model`, for an SRDF whose name has `.xacro` in it.
        package_dirs: As in `load_model`, for `$(find)` in such an SRDF.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        *,
        srdf: PathLike | None = None,
        ignore: Iterable[Sequence[str]] = (),
        margin: float = 0.01,
        max_obstacles: int = 64,
        xacro_args: Mapping[str, object] | None = None,
        package_dirs: Iterable[PathLike] = (),
    ) -> None:
        check_size(model)
        if not isinstance(max_obstacles, int | np.integer) or not (
            0 <= max_obstacles <= MAX_OBSTACLES
        ):
            raise InvalidArgument(
                f"max_obstacles must be 0 to {MAX_OBSTACLES}, not {max_obstacles!r}"
            )
        self.model = model
        pairs.require_meshes(model, range(model.nbody))
        chains = Chains(Joints(model))
        geoms = pairs.colliding_geoms(model)
        exposed = [geom for geom in geoms if chains.between(model.geom_bodyid[geom], 0)[0]]
        if not exposed:
            raise ModelError("no moving link has a collision shape, so nothing could be protected")
        rules = read_rules(model, ignore, srdf, xacro_args, package_dirs)
        exposed = [geom for geom in exposed if model.geom_bodyid[geom] not in rules.exempt]
        candidates = pairs.self_pairs(chains, rules)
        wanted = [p for p in candidates if not rules.allows(*model.geom_bodyid[list(p)].tolist())]
        gaps = pairs.usual_gaps(chains, wanted, rules.enabled)
        if not gaps and not exposed:
            raise ModelError(f"{srdf} disables every moving link, so nothing could be protected")
        self._states = dict.fromkeys(candidates, "allowed") | dict.fromkeys(wanted, "always")
        self._states |= dict.fromkeys(gaps, "checked")
        checks = [*gaps, *((geom,) for geom in exposed if max_obstacles)]
        joints = {joint for geoms in checks for joint in chains.affecting(*geoms) if joint.ratio}
        leaders = {(joint.leader or joint).id for joint in joints if joint.is_scalar}
        self.protected_joints = tuple(chains.joints[i].name for i in sorted(leaders))
        """The independent hinges and slides whose position changes a distance that is checked."""
        self.geom_pairs = tuple(sorted(gaps))
        """The ids of the model's geoms that are kept apart from each other."""
        self._tables = tables = PairTables(chains, gaps, exposed, int(max_obstacles))
        super().__init__(tables.world, tables.obstacle_checks, int(max_obstacles))
        self.margin, self._limit = margin, DistanceLimit(tables)
        self._programs: dict[Hashable, jit.Program] = {}

    @property
    def shapes(self) -> list[Capsule]:
        """The capsules that enclose the links."""
        return [capsule for part in self._tables.parts for capsule in part.capsules]

    @property
    def looseness(self) -> dict[str, float]:
        """Link name to the furthest that its capsules stand out from it."""
        ordered = sorted(self.shapes, key=lambda capsule: (capsule.body, capsule.looseness))
        return {self.model.body(capsule.body).name: capsule.looseness for capsule in ordered}

    def frozen(self) -> AbstractContextManager[Any]:
        """A block in which this thread's queries and solvers see the scene as it is now."""
        return self._world.pinned()

    def at(self, kinematics: Kinematics, **options: Any) -> CollisionQuery:
        """In a trace: the queries at one configuration. See `CollisionQuery` for the options."""
        return CollisionQuery(self._tables, kinematics, **options)

    def limit(self) -> Limit:
        """The limit that keeps the constrained solver `margin` away from everything here."""
        return self._limit

    def clearance(self, q: Any, out: np.ndarray | None = None, *, stretched: bool = False) -> Any:
        """(n,): the least signed distance at each of (n, nq) rows, on the CPU. NaN gives NaN.

        `out` is a float32 array to fill; with that and a float32 q nothing is allocated. Links
        that are built close together keep a smaller margin; `stretched` scales their distance up
        in that ratio, so that the result can be compared with `margin`.
        """
        q = q.numpy() if hasattr(q, "numpy") else q
        rows = self._rows(q)
        out = np.empty(len(rows), np.float32) if out is None else out
        if not isinstance(out, np.ndarray) or (out.shape, out.dtype) != ((len(rows),), np.float32):
            raise InvalidArgument(f"out must be a float32 array of shape ({len(rows)},)")
        self._run(stretched, rows, out, lambda at: self.at(at).nearest(stretched=stretched)[:1])
        return out if np.ndim(q) == 2 else out[0]

    def nearest(
        self, q: Any, *, stretched: bool = False, joints: Iterable[str | int] | None = None
    ) -> tuple[float, str, str]:
        """At one q: the least signed distance, its link, and the other link or the obstacle.

        The names are empty where there is no pair, or q has a NaN.

        Args:
            stretched: Scale distances as `clearance` does. The pair is then the one that has the
                smallest share of its own margin left, which is the one that blocks.
            joints: Consider only the pairs that these joints, or their mimic joints, can move.
        """
        tree, out, dofs = self._tables.joints, np.empty((1, 3), np.float32), None
        if joints is not None:
            named = tree.independent(joints)
            dofs = frozenset(dof for j in tree if (j.leader or j) in named for dof in j.dofs)

        def least(at: Kinematics) -> Vector:
            return self.at(at, moved_by=dofs).nearest(stretched=stretched)

        with self.frozen() as world:
            self._run((stretched, dofs), self._one_row(q), out, least)
        distance, index, row = out[0].tolist()
        names = self._tables.names(world, int(index), int(row)) if index >= 0 else ("", "")
        return distance, *names

    def touching(self, q: Any) -> list[pairs.Touch]:
        """The pairs of links that touch at one q, checked or not, except for adjacent links."""
        row = self._one_row(q)[0]
        if not np.isfinite(row).all():
            raise InvalidArgument(f"q must be finite, not {row.tolist()}")
        return pairs.touches(self.model, row, self._states)

    def _one_row(self, q: Any) -> np.ndarray:
        rows = self._rows(q)
        if len(rows) != 1:
            raise InvalidArgument(f"expected one q, not {len(rows)}")
        return rows

    def _rows(self, q: Any) -> np.ndarray:
        """q as (n, nq) float32 rows: itself, if it is that."""
        nq = self.model.nq
        if not (isinstance(q, np.ndarray) and q.dtype == np.float32 and q.flags.c_contiguous):
            q = np.ascontiguousarray(numbers(q, "q", InvalidArgument), np.float32)
        if q.ndim > 2 or q.shape[-1:] != (nq,):
            raise InvalidArgument(f"q must have shape ({nq},) or (n, {nq}), not {q.shape}")
        return q if q.ndim == 2 else q[None]

    def _run(
        self, key: Hashable, q: np.ndarray, out: np.ndarray, formula: Callable[[Kinematics], Vector]
    ) -> None:
        """Fill `out` with `formula` at each row of q. It is traced once for each `key`."""

        def trace() -> None:
            values = formula(Kinematics(self._tables.joints, jit.rows("q", q.shape[1]).load()))
            jit.rows("out", len(values)).store(values)

        if key not in self._programs:
            self._programs[key] = jit.Program(traced(trace, "a clearance check"))
        self._programs[key].run({"q": q, "out": out}, len(q))
