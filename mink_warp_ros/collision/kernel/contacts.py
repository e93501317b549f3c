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


class _Slots:
    """The best candidates so far, sorted by rank. They stay in memory, outside the loops' state."""

    def __init__(self, count: int, empty: _Slot) -> None:
        self._count, self._width = count, len(jit.flatten(empty))
        self._values = jit.Scratch(count * self._width)
        jit.loop(count, lambda i, _: self._put(i, empty), None)

    def __getitem__(self, i: Scalar) -> _Slot:
        x = [self._values[i * self._width + j] for j in range(self._width)]
        return _Slot(x[0], Gap(x[1], x[2:5], x[5:8]), x[9], (x[10], x[11]))

    def insert(self, new: _Slot) -> None:
        """Puts `new` in its place, and drops the last."""

        def sink(i: Scalar, new: _Slot) -> tuple[Scalar, _Slot]:
            old = self[i]
            ahead, behind = jit.choose(new.rank < old.rank, (new, old), (old, new))
            self._put(i, ahead)
            return jit.select(jit.any_lane(behind.rank < math.inf), i + 1, self._count), behind

        jit.walk(0, self._count, sink, new)

    def _put(self, i: Scalar, slot: _Slot) -> None:
        for j, value in enumerate(jit.flatten(slot)):
            self._values[i * self._width + j] = value


def binding_contacts(
    placed: BroadPhase, count: int, within: Scalar, known: CheckBounds
) -> list[Contact]:
    """Returns the `count` tightest contacts that are less than `within` beyond their margins.

    Each check's distance is recorded in `known`. A link that lies flat on an obstacle would rock
    about a single contact, so its other corners get the slots that no pair at its margin needs.
    """
    slots = _Slots(count, _Slot(math.inf, Gap(math.inf, ZERO, ZERO), placed.margin, (0.0, 0.0)))

    def cutoff(check: Row, margin: Scalar) -> Scalar:
        """Returns the distance from which a pair of this check would get no slot."""
        wanted = margin + jit.clip(slots[count - 1].rank, 0.0, within)
        # Skip pairs at their usual distance, unless they were given a margin near that.
        return jit.minimum(wanted, jit.maximum(0.9 * check.usual_gap, 1.8 * margin))

    def add(pair: Pair, margin: Scalar, found: Gap) -> None:
        """Inserts a contact and, if the link rests on an obstacle, its corners on the same face."""
        bodies = placed.form(pair.check.moving).body, placed.form(pair.other).body

        def corner(k: Scalar, _: None) -> None:
            other = tilted_gap(placed, pair, found.normal, k, margin + _RESTING)
            slack, apart = other.distance - margin, sub(other.point, found.point)
            new = _Slot(jit.maximum(slack, 0.0) + _RESTING, other, margin, bodies)
            same_face = dot(other.normal, found.normal) > _PARALLEL
            same_face &= other.distance > found.distance - _BEHIND
            useful = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            jit.branch(useful, lambda: slots.insert(new), None)

        slots.insert(_Slot(found.distance - margin, found, margin, bodies))
        resting = (pair.check.other < 0) & (found.distance < margin + _RESTING)
        jit.branch(resting, lambda: jit.loop(TILTS, corner, None), None)

    def visit(_: None, pair: Pair) -> None:
        """Adds a pair's contacts: one, or up to `_FACES` for a mesh or a cloud."""
        other, margin = placed.form(pair.other), placed.margin_of(pair)

        def face(_: Scalar, state: tuple) -> tuple:
            planes = state[0]
            wanted = GapRequest(cutoff(pair.check, margin), margin + HOLLOWS, ignored=planes)
            found = gap(placed, pair, wanted)
            known.lower(pair.check, found.distance)
            is_near = found.distance < wanted.cutoff
            jit.branch(is_near, lambda: add(pair, margin, found), None)
            # The next search leaves out the face that was found, and what lies just above it.
            radii = other.radius + placed.form(pair.check.moving).radius
            level = dot(found.normal, found.point) - found.distance - radii + _DISTINCT
            is_done = jit.logical_not(is_near & (found.distance > 0.0))
            return [Plane(found.normal, level), *planes[:-1]], is_done

        faces = jit.select(other.is_concave & jit.logical_not(other.is_link), _FACES, 1)
        jit.loop(faces, face, ([Plane()] * (_FACES - 1), False), lambda state: state[1])

    def visit_check(_: None, check: Row) -> None:
        widest = placed.widest_margin(check)
        known.lower(check, placed.near(check, None, lambda _: cutoff(check, widest), visit)[1])

    placed.each_check(None, visit_check)

    at, model = placed.kinematics.at(placed.kinematics.q), placed.kinematics.model
    moved = [*placed.tables.bodies, *placed.tables.anchors]
    axes = {dof: axis for body in moved for dof, axis in at.axes(body).items()}
    # Bodies are numbered depth first, so the subtree that a dof moves is a range of them.
    subtrees = {dof: get_subtree_body_ids(model, model.dof_bodyid[dof]) for dof in axes}
    gradients = jit.Scratch(count * model.nv)

    def differentiate(i: Scalar, _: None) -> None:
        found, bodies = slots[i].gap, slots[i].bodies

        def gradient() -> list[Scalar]:
            entries = []
            for dof, axis in axes.items():
                root, end = subtrees[dof][0], subtrees[dof][-1] + 1
                first, second = ((body >= root) & (body < end) for body in bodies)
                speed = dot(found.normal, axis.velocity(found.point))
                entries.append(jit.select(first ^ second, jit.select(first, speed, -speed), 0.0))
            return entries

        entries = jit.branch(slots[i].rank < math.inf, gradient, [0.0] * len(axes))
        for dof, entry in zip(axes, entries):
            gradients[i * model.nv + dof] = entry

    def contact(i: int) -> Contact:
        _, found, margin, bodies = slots[i]
        row = [gradients[i * model.nv + dof] if dof in axes else 0.0 for dof in range(model.nv)]
        return Contact(found.distance, margin, row, bodies[1] == 0.0)

    jit.loop(count, differentiate, None)
    return [contact(i) for i in range(count)]
