"""A model's geoms in the form that collision kernels read, each fitted when it is first needed."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit

from .. import geometry
from ..geometry import UNKNOWN, Geometry
from ..kernel.shape_distance import trace_form_distance
from ..snapshot import mesh_topology
from ..snapshot.mesh_shells import find_shells
from ..snapshot.schema import FORM
from .capsule_fit import bounding_capsule
from .distance_grids import relative_poses
from .link_shapes import CYLINDER, ELLIPSOID, MESH, SPHERE, Part, enclose, is_fixed, triangles
from .motion_bounds import Chains

FURTHEST = 2.0  # metres; a larger distance counts as this
_ROOM_SAMPLES = 32  # random configurations in which to look for a robot inside a fixed mesh
_ARM_JOINTS = 3  # a branch with fewer, beside a longer one, is a wheel or a lid and no robot


class Link(NamedTuple):
    """One geom of a link, in the frame of its body: its hull, packed geometry and capsules."""

    part: Part
    geometry: Geometry
    capsules: np.ndarray  # as from `enclose`
    looseness: np.ndarray  # of each capsule, from the concave mesh if there is one


class GeomCache:
    """The `Link` of each geom, by its id.

    A mesh that moves is filled: its openings are covered, so that whatever is inside it collides. A
    fixed one may be a room, a bin or a sheet, so it is taken as it is drawn.

    Args:
        moving: All of the model's moving collision geoms. Without them, every mesh counts as its
            convex hull, as in MuJoCo.
    """

    def __init__(self, chains: Chains, moving: Sequence[int] = ()) -> None:
        self.chains, self.model, self.moving = chains, chains.model, moving
        self._opened: frozenset[int] = frozenset()  # moving geoms that are not filled
        self._open: dict[int, bool] = {}
        self._built: dict[tuple[int, bool], Link] = {}

    def __getitem__(self, geom: int) -> Link:
        key = geom, geom in self._opened
        if key not in self._built:
            self._built[key] = self._build(geom)
        return self._built[key]

    def with_openings(self, geoms: Iterable[int]) -> "GeomCache":
        """Returns a view of this cache in which the open meshes among `geoms` are not filled."""
        other = copy.copy(self)
        other._opened |= {geom for geom in geoms if self.is_open(geom)}
        return other

    def oversize(self, geom: int) -> float:
        """Returns how far, in metres, a round geom's polyhedron may stand out from it."""
        kind, size = self.model.geom_type[geom], self.model.geom_size[geom]
        return {CYLINDER: 0.005 * size[0], ELLIPSOID: 0.05 * size.max()}.get(kind, 0.0)

    def refine(self, a: int, b: int, frames: np.ndarray, hulls: np.ndarray) -> np.ndarray:
        """Returns the distances that kernels would find, given MuJoCo's of two geoms' `hulls`.

        `frames` holds the `body_poses` in each configuration. Depths mean nothing.
        """
        if not self.moving or not all(SPHERE <= k <= MESH for k in self.model.geom_type[[a, b]]):
            return hulls
        first, second = self[a], self[b]
        is_concave = len(first.geometry.faces) or len(second.geometry.faces)
        if not (is_concave or np.median(hulls) > 0.0 and self.oversize(a) + self.oversize(b)):
            return hulls
        poses = relative_poses(frames[:, first.part.body], frames[:, second.part.body])
        return true_distances(first, second, poses)

    def is_open(self, geom: int) -> bool:
        """Returns whether a geom is a moving mesh that is not closed."""
        if geom not in self._open:
            is_mesh = geom in self.moving and self.model.geom_type[geom] == MESH
            self._open[geom] = is_mesh and len(find_shells(*triangles(self.model, geom)).rim) > 0
        return self._open[geom]

    def _build(self, geom: int) -> Link:
        part, capsules = enclose(self.model, geom)
        mesh, looseness = self._concave_mesh(geom, part), capsules[:, 7]
        if mesh:  # The capsules fit the hull, so their looseness must allow for the hollows.
            depths = np.array([mesh_topology.depth_of(mesh, x[:3], x[3:6]) for x in capsules])
            looseness = np.where(depths > 0.0, capsules[:, 6] - depths, UNKNOWN)
        # A large fixed mesh is measured like an obstacle: by its triangles at any distance.
        radii = self.model.geom_rbound
        scenery = mesh and is_fixed(self.model, part.body) and radii[geom] > max(radii[self.moving])
        shape = mesh or geometry.hull(part.corners, part.radius)
        row = FORM.write(
            shape.row.copy(),
            body=part.body,
            bound=[*bounding_capsule(capsules[:, :6], capsules[:, 6]), UNKNOWN],
            capsule_count=len(capsules),
            is_capsule=part.radius > 0.0,
            is_link=not scenery,
        )
        return Link(part, replace(shape, row=row), capsules, looseness)

    def _concave_mesh(self, geom: int, part: Part) -> Geometry | None:
        """Returns a geom's triangles, or None if its hull stands for it."""
        if not self.moving or self.model.geom_type[geom] != MESH:
            return None
        mesh, rest = (*triangles(self.model, geom), part.corners), self.chains.rest
        if not is_fixed(self.model, part.body):
            return (mesh_topology.as_drawn if geom in self._opened else mesh_topology.filled)(*mesh)
        rotation, position = rest.xmat[part.body].reshape(3, 3), rest.xpos[part.body]
        return mesh_topology.as_drawn(*mesh, [(x - position) @ rotation for x in self._robots])

    @cached_property
    def _robots(self) -> list[np.ndarray]:
        """The centres of each robot's geoms in some configurations, as `as_drawn` takes them."""
        branches: dict[int, list[int]] = {}
        depths: dict[int, int] = {}
        for geom in self.moving:
            joints = self.chains.between(self.model.geom_bodyid[geom], 0)[0]
            branches.setdefault(joints[0].id, []).append(geom)
            depths[joints[0].id] = max(depths.get(joints[0].id, 0), len(joints))
        states = self.chains.random_states(_ROOM_SAMPLES)
        centres = np.array([self.chains.rest.geom_xpos, *(x.geom_xpos.copy() for x in states)])
        least = min(_ARM_JOINTS, max(depths.values()))
        return [centres[:, geoms] for root, geoms in branches.items() if depths[root] >= least]


def true_distances(a: Link, b: Link, poses: np.ndarray) -> np.ndarray:
    """Returns two links' distances by their triangles, at (n, 12) poses of a in the frame of b."""
    if is_scenery(a.geometry):  # Only the second is searched at any distance.
        matrices = np.dstack([poses[:, :9].reshape(-1, 3, 3), poses[:, 9:]])
        a, b, poses = b, a, relative_poses(np.eye(4), matrices)
    shapes, capsules = joined([a, b])
    forms, table = geometry.Store(shapes).forms(shapes)
    snapshot = SimpleNamespace(
        forms=forms, forms_integers=forms.view(np.int32), capsules=capsules, geometry=table
    )
    (tables, program), out = _program(), np.empty(len(poses), np.float32)
    with tables.pinned(snapshot):
        program.run({"poses": poses, "out": out}, len(out))
    return out


def body_poses(data: mujoco.MjData) -> np.ndarray:
    """Returns the (nbody, 3, 4) poses of the bodies."""
    return np.concatenate([data.xmat.reshape(-1, 3, 3), data.xpos[..., None]], axis=2)


def is_scenery(shape: Geometry) -> bool:
    """Returns whether a link's geometry is a large fixed mesh, such as a whole cell."""
    return not FORM.read(shape.row, "is_link")[0]


def joined(links: Sequence[Link]) -> tuple[list[Geometry], np.ndarray]:
    """Returns the links' geometries, and one table of capsules that their rows point into."""
    firsts = np.cumsum([0, *(len(link.capsules) for link in links)])
    geometries = [
        replace(link.geometry, row=FORM.write(link.geometry.row.copy(), first_capsule=first))
        for link, first in zip(links, firsts)
    ]
    rows = [np.column_stack([link.capsules[:, :7], link.looseness]) for link in links]
    return geometries, np.vstack([np.zeros((0, 8)), *rows]).astype(np.float32)


@cache
def _program() -> tuple[jit.Tables, jit.Program]:
    """Returns the program that measures two shapes, and its tables. It serves every robot."""
    tables = jit.Tables(None)
    trace = partial(trace_form_distance, tables, FURTHEST)
    return tables, jit.Program(jit.Kernel(trace, name="the distance of two concave links"))
