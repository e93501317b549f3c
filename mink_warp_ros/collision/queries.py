"""In a trace: the least distance, and the most binding contacts."""

import math
from collections.abc import Collection
from typing import NamedTuple

import mujoco

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, sub

from ..model.kinematics import ZERO, Kinematics, Vector
from .convex import Gap
from .distances import FOOTHOLDS, Distances
from .layout import Pair
from .obstacles import Solid

_RESTING = 0.005  # metres beyond the margin
_DISTINCT = 0.005
_PARALLEL = 0.99999  # a cosine


class Contact(NamedTuple):
    """A signed distance, the margin of its pair, and its nv derivatives with respect to q."""

    distance: Scalar
    margin: Scalar
    gradient: Vector
    with_world: Scalar  # whether the other side is an obstacle, or a geom of the world itself


def least_distance(
    distances: Distances,
    within: Scalar,
    margin: Scalar | None,
    moved_by: Collection[int] | None = None,
) -> Vector:
    """The least distance and its pair's slot, or `within` and -1.

    With `margin`, each distance is scaled by that over its pair's own margin.
    """

    def visit(least: Vector, pair: Pair) -> Vector:
        stretch = 1.0 if margin is None else margin / pair.margin(margin)
        distance = distances.gap(pair, least[0] / stretch).distance
        return jit.choose(distance < least[0] / stretch, (distance * stretch, pair.slot), least)

    least = distances.layout.fold((within + 0.0, -1.0), visit, moved_by)
    return jit.choose(distances.finite, least, (math.nan, -1.0))


class _Slot(NamedTuple):
    rank: Scalar
    gap: Gap
    margin: Scalar
    bodies: tuple[Scalar, Scalar]


def binding_contacts(
    distances: Distances,
    kinematics: Kinematics,
    count: int,
    margin: Scalar,
    within: Scalar,
    footholds: bool = False,
    known: jit.Scratch | None = None,
) -> list[Contact]:
    """The `count` pairs that are least far beyond their margins, if that is under `within`.

    A part that lies flat on an obstacle would rock about a single contact. With `footholds`, slots
    that no pair at its margin needs go to more corners of such parts.
    `known` gets a lower bound for each pair's slot, which is exact inside the margin.
    """

    def offer(slots: list[_Slot], new: _Slot, real: Scalar) -> list[_Slot]:
        def inserted() -> list[_Slot]:
            moving, kept = new, []
            for slot in slots:
                ahead = moving.rank < slot.rank
                kept.append(jit.choose(ahead, moving, slot))
                moving = jit.choose(ahead, slot, moving)
            return kept

        return jit.branch(real, inserted, slots)

    def visit(slots: list[_Slot], pair: Pair) -> list[_Slot]:
        level = pair.margin(margin)
        enough = level + jit.clip(slots[-1].rank, 0.0, within)
        enough = jit.minimum(enough, 0.9 * pair.usual_gap)  # Links that are as ever need no row.
        gap = distances.gap(pair, enough)
        if known is not None:
            known[pair.slot] = gap.distance
        near = gap.distance < enough
        slots = offer(slots, _Slot(gap.distance - level, gap, level, pair.bodies), near)
        if not footholds or not isinstance(solid := pair.other, Solid):
            return slots

        def one(k: Scalar, slots: list[_Slot]) -> list[_Slot]:
            other = distances.foothold(pair.part, solid, gap, k)
            slack, apart = other.distance - level, sub(other.point, gap.point)
            rank = jit.maximum(slack, 0.0) + _RESTING
            same_face = dot(other.normal, gap.normal) > _PARALLEL
            real = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            return offer(slots, _Slot(rank, other, level, pair.bodies), real)

        resting = near & (gap.distance < level + _RESTING)
        return jit.branch(resting, lambda: jit.loop(FOOTHOLDS, one, slots), slots)

    empty = _Slot(math.inf, Gap(math.inf, ZERO, ZERO), margin, (0.0, 0.0))
    slots = distances.layout.fold([empty] * count, visit)

    kinematics, model = kinematics.at(kinematics.q), kinematics.model
    axes = {}
    for part in distances.layout.parts:
        axes.update(kinematics.axes(part.body))
    ends = _subtree_ends(model)
    contacts = []
    for _, gap, own_margin, bodies in slots:
        gradient = [0.0] * model.nv
        for dof, axis in axes.items():
            root = int(model.dof_bodyid[dof])
            first, second = ((body >= root) & (body < ends[root]) for body in bodies)
            speed = dot(gap.normal, axis.velocity(gap.point))
            gradient[dof] = jit.select(first ^ second, jit.select(first, speed, -speed), 0.0)
        contacts.append(Contact(gap.distance, own_margin, gradient, bodies[1] == 0.0))
    return contacts


def _subtree_ends(model: mujoco.MjModel) -> list[int]:
    """Bodies are numbered depth first, so each subtree is a range. Its end, for each root."""
    ends = list(range(1, model.nbody + 1))
    for body in range(model.nbody - 1, 0, -1):
        parent = model.body_parentid[body]
        ends[parent] = max(ends[parent], ends[body])
    return ends
