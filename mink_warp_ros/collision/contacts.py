"""In a trace: the contacts that bound a step most, and their gradients."""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, sub

from ..model.kinematics import ZERO, Vector
from ..model.queries import get_subtree_body_ids
from .convex import Gap
from .distances import TILTS, Distances
from .tables import Pair

_RESTING = 0.005  # metres beyond the margin, within which a part rests on an obstacle
_DISTINCT = 0.005  # metres between two contact points of one part
_PARALLEL = 0.99999  # the cosine between two normals of one face


class Contact(NamedTuple):
    """A signed distance, its margin, and its nv derivatives. An unused one is infinitely far."""

    distance: Scalar
    margin: Scalar
    gradient: Vector
    with_world: Scalar  # whether the other side is an obstacle, or a geom of the world itself


class _Slot(NamedTuple):
    rank: Scalar  # the lowest is the most binding
    gap: Gap
    margin: Scalar
    bodies: tuple[Scalar, Scalar]  # the normal points to the first; an obstacle's is 0


def binding_contacts(
    distances: Distances, count: int, margin: Scalar, within: Scalar, known: jit.Scratch
) -> list[Contact]:
    """See `CollisionQuery.contacts`. Lowers each pair's slot in `known` to its distance.

    A part that lies flat on an obstacle would rock about a single contact. So its other corners
    get the slots that no pair at its margin needs.
    """
    tables = distances.tables

    def insert(slots: list[_Slot], new: _Slot) -> list[_Slot]:
        kept = []
        for slot in slots:
            ahead = new.rank < slot.rank
            kept.append(jit.choose(ahead, new, slot))
            new = jit.choose(ahead, slot, new)
        return kept

    def visit(slots: list[_Slot], pair: Pair) -> list[_Slot]:
        check, solid, level = pair.check, pair.solid, pair.check.margin(margin)
        bodies = tables.part(check.part).body, 0.0 if solid else tables.part(check.other).body
        cutoff = level + jit.clip(slots[-1].rank, 0.0, within)
        cutoff = jit.minimum(cutoff, 0.9 * check.usual_gap)  # Skip pairs at their usual distance.
        gap = distances.gap(pair, cutoff)
        known[pair.slot] = jit.minimum(known[pair.slot], gap.distance)
        near, nearest = gap.distance < cutoff, _Slot(gap.distance - level, gap, level, bodies)
        kept = jit.branch(near, lambda: insert(slots, nearest), slots)
        if solid is None:
            return kept

        def corner(k: Scalar, slots: list[_Slot]) -> list[_Slot]:
            other = distances.tilted_gap(check.part, solid, gap, k)
            slack, apart = other.distance - level, sub(other.point, gap.point)
            new = _Slot(jit.maximum(slack, 0.0) + _RESTING, other, level, bodies)
            same_face = dot(other.normal, gap.normal) > _PARALLEL
            useful = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            return jit.branch(useful, lambda: insert(slots, new), slots)

        resting = near & (gap.distance < level + _RESTING)
        return jit.branch(resting, lambda: jit.loop(TILTS, corner, kept), kept)

    empty = _Slot(math.inf, Gap(math.inf, ZERO, ZERO), margin, (0.0, 0.0))
    slots = distances.fold([empty] * count, visit)

    at, model = distances.kinematics.at(distances.kinematics.q), tables.joints.model
    axes = {dof: axis for part in tables.parts for dof, axis in at.axes(part.body).items()}
    # Bodies are numbered depth first, so the subtree that a dof moves is a range of them.
    subtrees = {dof: get_subtree_body_ids(model, model.dof_bodyid[dof]) for dof in axes}
    contacts = []
    for _, gap, own_margin, bodies in slots:
        gradient = [0.0] * model.nv
        for dof, axis in axes.items():
            root, end = subtrees[dof][0], subtrees[dof][-1] + 1
            first, second = ((body >= root) & (body < end) for body in bodies)
            speed = dot(gap.normal, axis.velocity(gap.point))
            gradient[dof] = jit.select(first ^ second, jit.select(first, speed, -speed), 0.0)
        contacts.append(Contact(gap.distance, own_margin, gradient, bodies[1] == 0.0))
    return contacts
