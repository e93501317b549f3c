"""Finds the contacts that restrict an IK step most, and the gradients of their distances.

A *check* sets one moving shape against another, or against the obstacles. A *form* is a shape's row
in the scene's tables. Lengths are in metres.
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, sub

from ...model.kinematics import ZERO, Vector
from ...model.queries import get_subtree_body_ids
from .broad_phase import BroadPhase, CheckBounds, Pair
from .gjk import Gap
from .mesh_distance import Plane
from .narrow_phase import HOLLOWS, TILTS, GapRequest, gap, tilted_gap
from .rows import Row

_FACES = 3  # contacts of one link with one mesh or cloud: enough for the corner of a bin
_RESTING = 0.005  # A link that is within this distance beyond its margin rests on the obstacle.
_DISTINCT = 0.005  # Two contact points of one link count as different if they are this far apart.
_BEHIND = 1e-4  # A corner that is this much nearer than the link itself belongs only to its hull.
_PARALLEL = 0.99999  # Two normals with at least this cosine belong to the same face.


class Contact(NamedTuple):
    """A pair's signed distance, its margin, and the distance's derivative along each dof.

    An unused contact has an infinite distance.
    """

    distance: Scalar
    margin: Scalar
    gradient: Vector
    with_world: Scalar  # whether the other shape is an obstacle, or a geom of the world body


class _Slot(NamedTuple):
    """A candidate for a contact."""

    rank: Scalar  # the distance beyond the margin; the lowest restricts the step most
    gap: Gap
    margin: Scalar
    bodies: tuple[Scalar, Scalar]  # the normal points to the first; an obstacle's is 0


def binding_contacts(
    placed: BroadPhase, count: int, within: Scalar, known: CheckBounds
) -> list[Contact]:
    """Returns the `count` tightest contacts that are less than `within` beyond their margins.

    Each check's distance is recorded in `known`. A link that lies flat on an obstacle would rock
    about a single contact, so its other corners get the slots that no pair at its margin needs.
    """
    robot = placed.tables.robot

    def insert(slots: list[_Slot], new: _Slot) -> list[_Slot]:
        """Returns the slots, sorted by rank, with `new` among them and the last one dropped."""
        kept = []
        for slot in slots:
            ahead = new.rank < slot.rank
            kept.append(jit.choose(ahead, new, slot))
            new = jit.choose(ahead, slot, new)
        return kept

    def cutoff(slots: list[_Slot], check: Row, margin: Scalar) -> Scalar:
        """Returns the distance from which a pair of this check would get no slot."""
        wanted = margin + jit.clip(slots[-1].rank, 0.0, within)
        # Skip pairs at their usual distance, unless they were given a margin near that.
        return jit.minimum(wanted, jit.maximum(0.9 * check.usual_gap, 1.8 * margin))

    def add(slots: list[_Slot], pair: Pair, margin: Scalar, found: Gap) -> list[_Slot]:
        """Inserts a contact and, if the link rests on an obstacle, its corners on the same face."""
        bodies = placed.form(pair.check.moving).body, placed.form(pair.other).body

        def corner(k: Scalar, slots: list[_Slot]) -> list[_Slot]:
            other = tilted_gap(placed, pair, found.normal, k, margin + _RESTING)
            slack, apart = other.distance - margin, sub(other.point, found.point)
            new = _Slot(jit.maximum(slack, 0.0) + _RESTING, other, margin, bodies)
            same_face = dot(other.normal, found.normal) > _PARALLEL
            same_face &= other.distance > found.distance - _BEHIND
            useful = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            return jit.branch(useful, lambda: insert(slots, new), slots)

        kept = insert(slots, _Slot(found.distance - margin, found, margin, bodies))
        resting = (pair.check.other < 0) & (found.distance < margin + _RESTING)
        return jit.branch(resting, lambda: jit.loop(TILTS, corner, kept), kept)

    def visit(slots: list[_Slot], pair: Pair) -> list[_Slot]:
        """Adds a pair's contacts: one, or up to `_FACES` for a mesh or a cloud."""
        other, margin = placed.form(pair.other), placed.margin_of(pair)

        def face(_: Scalar, state: tuple) -> tuple:
            slots, planes, _ = state
            wanted = GapRequest(cutoff(slots, pair.check, margin), margin + HOLLOWS, ignored=planes)
            found = gap(placed, pair, wanted)
            known.lower(pair.check, found.distance)
            is_near = found.distance < wanted.cutoff
            radii = other.radius + placed.form(pair.check.moving).radius
            # The next search leaves out the face that was found, and what lies just above it.
            level = dot(found.normal, found.point) - found.distance - radii + _DISTINCT
            plane = Plane(found.normal, level)
            slots = jit.branch(is_near, lambda: add(slots, pair, margin, found), slots)
            return slots, [plane, *planes[:-1]], jit.logical_not(is_near & (found.distance > 0.0))

        faces = jit.select(other.is_concave & jit.logical_not(other.is_link), _FACES, 1)
        return jit.loop(faces, face, (slots, [Plane()] * (_FACES - 1), False), lambda x: x[2])[0]

    def visit_check(slots: list[_Slot], check: Row) -> list[_Slot]:
        widest = placed.widest_margin(check)
        slots, beyond = placed.near(check, slots, lambda slots: cutoff(slots, check, widest), visit)
        known.lower(check, beyond)
        return slots

    empty = _Slot(math.inf, Gap(math.inf, ZERO, ZERO), placed.margin, (0.0, 0.0))
    slots = placed.each_check([empty] * count, visit_check)

    at, model = placed.kinematics.at(placed.kinematics.q), robot.model
    moved = [*(part.body for part in robot.parts), *robot.anchors]
    axes = {dof: axis for body in moved for dof, axis in at.axes(body).items()}
    # Bodies are numbered depth first, so the subtree that a dof moves is a range of them.
    subtrees = {dof: get_subtree_body_ids(model, model.dof_bodyid[dof]) for dof in axes}
    contacts = []
    for _, found, margin, bodies in slots:
        gradient = [0.0] * model.nv
        for dof, axis in axes.items():
            root, end = subtrees[dof][0], subtrees[dof][-1] + 1
            first, second = ((body >= root) & (body < end) for body in bodies)
            speed = dot(found.normal, axis.velocity(found.point))
            gradient[dof] = jit.select(first ^ second, jit.select(first, speed, -speed), 0.0)
        contacts.append(Contact(found.distance, margin, gradient, bodies[1] == 0.0))
    return contacts
