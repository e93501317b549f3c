"""The shapes of a scene's links, whose meshes keep their hollows, and the distance of two."""

import copy
from collections.abc import Iterable
from functools import cache, cached_property, partial
from types import SimpleNamespace

import numpy as np

from glass_kernels import jit

from ..kernel.link_distance import trace_form_distance
from ..snapshot import mesh_topology
from ..snapshot.mesh_shells import find_shells
from ..snapshot.packing import Store
from .distance_grids import relative_poses
from .gap_sampling import FURTHEST, random_states
from .geom_cache import GeomCache, Link, is_scenery, joined
from .link_shapes import CYLINDER, ELLIPSOID, MESH, SPHERE, enclose, is_fixed, triangles
from .motion_bounds import Chains
from .pairs import colliding_geoms

_ROOM_SAMPLES = 32  # random configurations in which to look for a robot inside a fixed mesh
_ARM_JOINTS = 3  # a branch with fewer, beside a longer one, is a wheel or a lid and no robot


class ConcaveGeomCache(GeomCache):
    """A `GeomCache` in which a concave mesh is its own triangles, and not its hull.

    A mesh that moves is filled: its openings are covered, so that whatever is inside it collides. A
    fixed one may be a room, a bin or a sheet, so it is taken as it is drawn.
    """

    def __init__(self, chains: Chains) -> None:
        super().__init__(chains)
        self._opened: frozenset[int] = frozenset()  # moving geoms that are not filled
        self._open: dict[int, bool] = {}
        bodies = self.model.geom_bodyid
        self._moving = [
            geom for geom in colliding_geoms(self.model) if chains.between(bodies[geom], 0)[0]
        ]

    def __fingerprint__(self) -> object:
        return self.chains, self._opened

    def __getitem__(self, geom: int) -> Link:
        key = geom, geom in self._opened
        if key not in self._built:
            self._built[key] = self._build(geom)
        return self._built[key]

    def with_openings(self, geoms: Iterable[int]) -> "ConcaveGeomCache":
        """Returns a view of this cache in which the open meshes among `geoms` are not filled."""
        other = copy.copy(self)
        other._opened |= {geom for geom in geoms if self.is_open(geom)}
        return other

    def oversize(self, geom: int) -> float:
        """Returns how far, in metres, a round geom's polyhedron may stand out from it."""
        kind, size = self.model.geom_type[geom], self.model.geom_size[geom]
        return {CYLINDER: 0.005 * size[0], ELLIPSOID: 0.05 * size.max()}.get(kind, 0.0)

    def refine(self, a: int, b: int, frames: np.ndarray, hulls: np.ndarray) -> np.ndarray:
        """Returns the distances that the scene's kernels would find. Depths mean nothing."""
        if not all(SPHERE <= kind <= MESH for kind in self.model.geom_type[[a, b]]):
            return hulls
        first, second = self[a], self[b]
        is_concave = len(first.geometry.faces) or len(second.geometry.faces)
        if not (is_concave or np.median(hulls) > 0.0 and self.oversize(a) + self.oversize(b)):
            return hulls
        if is_scenery(first.geometry):
            first, second = second, first
        return _distances(first, second, frames[:, first.part.body], frames[:, second.part.body])

    def is_open(self, geom: int) -> bool:
        """Returns whether a geom is a moving mesh that is not closed."""
        if geom not in self._open:
            is_mesh = geom in self._moving and self.model.geom_type[geom] == MESH
            self._open[geom] = is_mesh and len(find_shells(*triangles(self.model, geom)).rim) > 0
        return self._open[geom]

    def _build(self, geom: int) -> Link:
        model, part = self.model, enclose(self.model, geom)
        if model.geom_type[geom] != MESH:
            return Link.of(part)
        mesh = *triangles(model, geom), part.corners
        if not is_fixed(model, part.body):
            read = mesh_topology.as_drawn if geom in self._opened else mesh_topology.filled
            return Link.of(part, read(*mesh))
        rest = self.chains.rest
        rotation, position = rest.xmat[part.body].reshape(3, 3), rest.xpos[part.body]
        robots = [(centres - position) @ rotation for centres in self._robots]
        scenery = model.geom_rbound[geom] > model.geom_rbound[self._moving].max()
        return Link.of(part, mesh_topology.as_drawn(*mesh, robots), scenery)

    @cached_property
    def _robots(self) -> list[np.ndarray]:
        """The centres of each robot's geoms in some configurations, as `as_drawn` takes them."""
        branches: dict[int, list[int]] = {}
        depths: dict[int, int] = {}
        for geom in self._moving:
            joints = self.chains.between(self.model.geom_bodyid[geom], 0)[0]
            branches.setdefault(joints[0].id, []).append(geom)
            depths[joints[0].id] = max(depths.get(joints[0].id, 0), len(joints))
        states = random_states(self.chains, _ROOM_SAMPLES)
        centres = np.array([self.chains.rest.geom_xpos, *(x.geom_xpos.copy() for x in states)])
        least = min(_ARM_JOINTS, max(depths.values()))
        return [centres[:, geoms] for root, geoms in branches.items() if depths[root] >= least]


def _distances(a: Link, b: Link, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the distance of two links at their (n, 3, 4) poses. It is negative if they touch."""
    shapes, capsules = joined([a, b])
    forms, table = Store().forms(shapes)
    snapshot = SimpleNamespace(
        forms=forms, forms_integers=forms.view(np.int32), capsules=capsules, geometry=table
    )
    tables, program = _program()
    out = np.empty(len(first), np.float32)
    with tables.pinned(snapshot):
        program.run({"poses": relative_poses(first, second), "out": out}, len(out))
    return out


@cache
def _program() -> tuple[jit.Tables, jit.Program]:
    """Returns the program that measures two shapes, and its tables. It serves every robot."""
    tables = jit.Tables(None)
    trace = partial(trace_form_distance, tables, FURTHEST)
    return tables, jit.Program(jit.Kernel(trace, name="the distance of two concave links"))
