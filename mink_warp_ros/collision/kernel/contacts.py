"""In a trace: the contacts that bound a step most, and their gradients."""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, sub

from ...model.kinematics import ZERO, Vector
from ...model.queries import get_subtree_body_ids
from .broad_phase import BroadPhase, Known, Pair
from .gjk import Gap
from .mesh_distance import Plane
from .narrow_phase import HOLLOWS, TILTS, Wanted, gap, tilted_gap
from .rows import Row

_FACES = 3  # contacts of one part with one mesh or cloud, as in the corner of a bin
_RESTING = 0.005  # metres beyond the margin, within which a part rests on an obstacle
_DISTINCT = 0.005  # metres between two contact points of one part
_BEHIND = 1e-4  # metres; a corner that is this much nearer than the part is only one of its hull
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


def binding_contacts(placed: BroadPhase, count: int, within: Scalar, known: Known) -> list[Contact]:
    """See `CollisionQuery.contacts`. Notes each check's distance in `known`.

    A part that lies flat on an obstacle would rock about a single contact. So its other corners
    get the slots that no pair at its margin needs.
    """
    robot = placed.tables.robot

    def insert(slots: list[_Slot], new: _Slot) -> list[_Slot]:
        kept = []
        for slot in slots:
            ahead = new.rank < slot.rank
            kept.append(jit.choose(ahead, new, slot))
            new = jit.choose(ahead, slot, new)
        return kept

    def cutoff(slots: list[_Slot], check: Row, level: Scalar) -> Scalar:
        wanted = level + jit.clip(slots[-1].rank, 0.0, within)
        # Skip pairs at their usual distance, unless they were given a margin near that.
        return jit.minimum(wanted, jit.maximum(0.9 * check.usual_gap, 1.8 * level))

    def add(slots: list[_Slot], pair: Pair, level: Scalar, found: Gap) -> list[_Slot]:
        bodies = placed.form(pair.check.moving).body, placed.form(pair.other).body

        def corner(k: Scalar, slots: list[_Slot]) -> list[_Slot]:
            other = tilted_gap(placed, pair, found.normal, k, level + _RESTING)
            slack, apart = other.distance - level, sub(other.point, found.point)
            new = _Slot(jit.maximum(slack, 0.0) + _RESTING, other, level, bodies)
            same_face = dot(other.normal, found.normal) > _PARALLEL
            same_face &= other.distance > found.distance - _BEHIND
            useful = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            return jit.branch(useful, lambda: insert(slots, new), slots)

        kept = insert(slots, _Slot(found.distance - level, found, level, bodies))
        resting = (pair.check.other < 0) & (found.distance < level + _RESTING)
        return jit.branch(resting, lambda: jit.loop(TILTS, corner, kept), kept)

    def visit(slots: list[_Slot], pair: Pair) -> list[_Slot]:
        other, level = placed.form(pair.other), placed.margin_of(pair)

        def face(_: Scalar, state: tuple) -> tuple:
            slots, planes, _ = state
            wanted = Wanted(cutoff(slots, pair.check, level), level + HOLLOWS, ignored=planes)
            found = gap(placed, pair, wanted)
            known.lower(pair.check, found.distance)
            is_near, radii = (
                found.distance < wanted.cutoff,
                other.radius + placed.form(pair.check.moving).radius,
            )
            # The next search leaves out the face that was found, and what lies just above it.
            plane = Plane(
                found.normal, dot(found.normal, found.point) - found.distance - radii + _DISTINCT
            )
            slots = jit.branch(is_near, lambda: add(slots, pair, level, found), slots)
            return slots, [plane, *planes[:-1]], jit.logical_not(is_near & (found.distance > 0.0))

        faces = jit.select(other.is_concave & jit.logical_not(other.is_link), _FACES, 1)
        return jit.loop(faces, face, (slots, [Plane()] * (_FACES - 1), False), lambda x: x[2])[0]

    def of_check(slots: list[_Slot], check: Row) -> list[_Slot]:
        widest = placed.widest_margin(check)
        slots, beyond = placed.near(check, slots, lambda slots: cutoff(slots, check, widest), visit)
        known.lower(check, beyond)
        return slots

    empty = _Slot(math.inf, Gap(math.inf, ZERO, ZERO), placed.margin, (0.0, 0.0))
    slots = placed.each_check([empty] * count, of_check)

    at, model = placed.kinematics.at(placed.kinematics.q), robot.model
    moved = [*(part.body for part in robot.parts), *robot.anchors]
    axes = {dof: axis for body in moved for dof, axis in at.axes(body).items()}
    # Bodies are numbered depth first, so the subtree that a dof moves is a range of them.
    subtrees = {dof: get_subtree_body_ids(model, model.dof_bodyid[dof]) for dof in axes}
    contacts = []
    for _, found, level, bodies in slots:
        gradient = [0.0] * model.nv
        for dof, axis in axes.items():
            root, end = subtrees[dof][0], subtrees[dof][-1] + 1
            first, second = ((body >= root) & (body < end) for body in bodies)
            speed = dot(found.normal, axis.velocity(found.point))
            gradient[dof] = jit.select(first ^ second, jit.select(first, speed, -speed), 0.0)
        contacts.append(Contact(found.distance, level, gradient, bodies[1] == 0.0))
    return contacts
