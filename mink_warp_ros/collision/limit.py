"""The limits that keep the steps of the constrained IK solver clear of collisions."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm

from ..configuration import check_size
from ..exceptions import LimitDefinitionError
from ..limits.limit import Limit, Row
from ..model.frames import find_frame
from ..model.joints import Joints
from ..model.kinematics import Kinematics, Vector
from ..runtime.inputs import Setting
from ..runtime.weights import Weight
from .kernel.query import CollisionQuery
from .obstacles import LEAST_MARGIN
from .robot.gap_sampling import measure, usual_gaps
from .robot.geom_cache import GeomCache
from .robot.link_shapes import GeomPair, require_few
from .robot.model import Robot
from .robot.motion_bounds import Chains
from .robot.pair_selection import may_collide, require_meshes
from .snapshot.snapshot import SceneTables

ROWS = 8  # inequalities: one for each of the tightest contacts
_ROWS_FROM = 0.04  # metres beyond its margin at which a scene's pair gets a row
_ESCAPE_SPEED = 1.0  # rad/s or m/s along the gradient, at which a pair leaves its margin
_ESCAPE_STEP = 0.1  # rad or m; the most of that in one step, since the step is linearised
_STEEP = 0.05  # m/rad; below this gradient a pair leaves more slowly, so as not to overshoot
_LEVEL = 3e-5  # m/rad; a smaller gradient is rounding error

# Where the gradient is small, a pair's margin shrinks to `_KEPT_SHARE` of itself if the pair has
# `_CLEAR` of it, and otherwise as far as `_LEAST_SHARE`.
_CLEAR = 0.8
_KEPT_SHARE = 0.9  # just above what the controller's collision guard demands
_LEAST_SHARE = 0.55  # just above the half that the check along the step demands


class DistanceLimit(Limit):
    """The limit ``−∇d·Δq ≤ gain·(d − margin)`` on the distances d of the nearest pairs.

    The rows are linearised, so the step is then checked along its whole length, and shortened.

    Inside the margin the bound is negative, and moves the pair apart. A link that the joints can
    hardly move off an obstacle, such as a shoulder above its table, would then lock them at the
    nearest local maximum of its distance. So the margin shrinks where the gradient is small. With
    `firm`, it never shrinks below `_KEPT_SHARE`.
    """

    box_capable = False
    n_inequalities = ROWS
    gain = Weight(1.0, LimitDefinitionError, positive=True)

    def __init__(self, tables: SceneTables, gain: float = 0.85, firm: bool = False) -> None:
        self._tables, self._firm = tables, firm
        self.nv, self.gain = tables.joints.model.nv, gain

    def _distances(self) -> tuple[Scalar, Scalar, Scalar]:
        """Returns the margin, how far beyond it a pair gets a row, and the bound's relaxation.

        All are in metres, and may be traced. A margin of None means the scene's.
        """
        return None, _ROWS_FROM, 0.0

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        """Returns one inequality for each of the tightest contacts."""
        return self.linearise(kinematics, dt)[0]

    def shorten(self, kinematics: Kinematics, step: Vector) -> Scalar:
        """Returns the fraction of a step that is free, as `kernel/swept.py` defines that."""
        return CollisionQuery(self._tables, kinematics, self._distances()[0]).free_fraction(step)

    def linearise(self, at: Kinematics, dt: Scalar) -> tuple[list[Row], Callable[[Vector], Scalar]]:
        """Returns `rows`, and a `shorten` that reuses the distances which they measured."""
        if not self._tables.bodies:
            return [], lambda step: 1.0
        margin, within, relaxation = self._distances()
        escape, rows = jit.minimum(_ESCAPE_SPEED * dt, _ESCAPE_STEP), []
        query, gain = CollisionQuery(self._tables, at, margin), self.gain
        for contact in query.contacts(ROWS, within):
            slope = norm(contact.gradient)
            is_clear = self._firm or contact.distance >= _CLEAR * contact.margin
            share = jit.clip(slope / _STEEP, jit.select(is_clear, _KEPT_SHARE, _LEAST_SHARE), 1.0)
            share = jit.select(contact.with_world, share, 1.0)
            wanted = gain * (share * contact.margin - contact.distance)
            least = jit.minimum(wanted, escape * slope * jit.minimum(slope / _STEEP, 1.0))
            least = jit.select(slope > _LEVEL, least - relaxation, -math.inf)
            rows.append(Row(contact.gradient, least, math.inf))
        return rows, query.free_fraction

    def check(self, model: mujoco.MjModel) -> None:
        """Refuses a model with other bodies, since the shapes are placed by body."""
        super().check(model)
        if not np.array_equal(model.body_parentid, self._tables.joints.model.body_parentid):
            raise LimitDefinitionError(f"{type(self).__name__} was built for another model")


class CollisionAvoidanceLimit(DistanceLimit):
    """A limit that keeps groups of geoms apart. It takes mink-warp's arguments, in metres.

    `geom_pairs` lists (group, group), each a list of geom names or ids. Pairs that are welded,
    adjacent, always touching or excluded by contype and conaffinity are dropped. The bound is on
    the step itself, so a step closes at most `gain` of the gap, plus `bound_relaxation`. There is
    always a broad phase, whatever `broadphase` says: it changes no result.
    """

    minimum_distance_from_collisions = Setting(0.0, 10.0, LimitDefinitionError)
    collision_detection_distance = Setting(0.0, 1e6, LimitDefinitionError)
    bound_relaxation = Setting(-10.0, 10.0, LimitDefinitionError)

    def __init__(
        self,
        model: mujoco.MjModel,
        geom_pairs: Iterable[Sequence[Sequence[int | str]]],
        gain: float = 0.85,
        minimum_distance_from_collisions: float = 0.005,
        collision_detection_distance: float = 0.01,
        bound_relaxation: float = 0.0,
        broadphase: bool = True,
    ) -> None:
        check_size(model)
        self.model, self.broadphase, self.bound_relaxation = model, broadphase, bound_relaxation
        self.minimum_distance_from_collisions = minimum_distance_from_collisions
        self.collision_detection_distance = collision_detection_distance
        chains, named = Chains(Joints(model)), set[GeomPair]()
        for groups in geom_pairs:
            if np.isscalar(groups) or len(groups) != 2 or any(map(np.isscalar, groups)):
                raise LimitDefinitionError(
                    f"each of geom_pairs must be two lists of geoms, not {groups!r}"
                )
            first, second = ([_geom_id(model, geom) for geom in group] for group in groups)
            named.update((min(pair), max(pair)) for pair in product(first, second))
        require_few(geoms := [*{geom for pair in named for geom in pair}])
        require_meshes(model, model.geom_bodyid[geoms].tolist())
        kept = [pair for pair in sorted(named) if may_collide(chains, *pair)]
        hulls = GeomCache(chains)
        gaps = usual_gaps(hulls, measure(hulls, kept), stacklevel=3)
        self.geom_id_pairs = sorted(gaps)
        self.max_num_contacts = len(gaps)
        super().__init__(SceneTables(Robot(hulls, gaps)), gain)

    def _distances(self) -> tuple[Scalar, Scalar, Scalar]:
        margin = jit.maximum(self.minimum_distance_from_collisions, LEAST_MARGIN)
        within = jit.maximum(self.collision_detection_distance - margin, LEAST_MARGIN)
        return margin, within, self.bound_relaxation


def _geom_id(model: mujoco.MjModel, geom: Any) -> int:
    find_frame(model, geom, "geom")  # raises, with the valid names
    return model.geom(geom).id
