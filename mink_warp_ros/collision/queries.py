"""In a trace: the least distance, the most binding contacts, and how much of a step is free."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, scale, sub

from ..model.kinematics import ZERO, Kinematics, Vector
from .convex import Gap
from .distances import FOOTHOLDS, Distances, Pair, over
from .layout import Layout

_LOOKS = 32  # configurations examined along one step, at most
_RETREATS = 6
_LOOK_AHEAD = 0.05  # metres; a longer reach saves looks, and makes each dearer
_ROUNDING = 1e-6
_RESTING = 0.005  # metres beyond the margin
_DISTINCT = 0.005
_PARALLEL = 0.99999  # a cosine


class Contact(NamedTuple):
    """A signed distance, the margin of its pair, and its nv derivatives with respect to q."""

    distance: Scalar
    margin: Scalar
    gradient: Vector


def least_distance(distances: Distances, within: Scalar, margin: Scalar | None) -> Vector:
    """The least distance and its pair's slot, or `within` and -1.

    With `margin`, each distance is scaled by that over its pair's own margin.
    """

    def stretch(pair: Pair) -> Scalar:
        return 1.0 if margin is None else margin / pair.margin(margin)

    def enough(least: Vector, pair: Pair) -> Scalar:
        return least[0] / stretch(pair)

    def visit(least: Vector, pair: Pair, gap: Gap) -> Vector:
        found = gap.distance * stretch(pair), pair.slot
        return jit.choose(gap.distance < enough(least, pair), found, least)

    least = distances.fold((within + 0.0, -1.0), enough, visit)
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
) -> list[Contact]:
    """The `count` pairs that are least far beyond their margins, if that is under `within`.

    A part that lies flat on an obstacle would rock about a single contact. With `footholds`, slots
    that no pair at its margin needs go to more corners of such parts.
    """

    def enough(slots: list[_Slot], pair: Pair) -> Scalar:
        reach = pair.margin(margin) + jit.minimum(slots[-1].rank, within)
        return jit.minimum(reach, 0.9 * pair.usual_gap)  # Links that are as ever need no row.

    def offer(slots: list[_Slot], new: _Slot, real: Scalar) -> list[_Slot]:
        def inserted() -> list[_Slot]:
            moving, kept = new, []
            for slot in slots:
                ahead = moving.rank < slot.rank
                kept.append(jit.choose(ahead, moving, slot))
                moving = jit.choose(ahead, slot, moving)
            return kept

        return jit.branch(real, inserted, slots)

    def visit(slots: list[_Slot], pair: Pair, gap: Gap) -> list[_Slot]:
        new = _Slot(gap.distance - pair.margin(margin), gap, pair.margin(margin), pair.bodies)
        return offer(slots, new, gap.distance < enough(slots, pair))

    def follow_up(slots: list[_Slot], pair: Pair, gap: Gap, foothold: Callable) -> list[_Slot]:
        level = pair.margin(margin)

        def one(k: Scalar, slots: list[_Slot]) -> list[_Slot]:
            other = foothold(k)
            slack, apart = other.distance - level, sub(other.point, gap.point)
            rank = jit.maximum(slack, 0.0) + _RESTING
            same_face = dot(other.normal, gap.normal) > _PARALLEL
            real = same_face & (dot(apart, apart) > _DISTINCT**2) & (slack < _RESTING)
            return offer(slots, _Slot(rank, other, level, pair.bodies), real)

        resting = gap.distance < jit.minimum(level + _RESTING, enough(slots, pair))
        return jit.branch(resting, lambda: jit.loop(FOOTHOLDS, one, slots), slots)

    empty = _Slot(math.inf, Gap(math.inf, ZERO, ZERO), margin, (0.0, 0.0))
    slots = distances.fold([empty] * count, enough, visit, follow_up if footholds else None)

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
        contacts.append(Contact(gap.distance, own_margin, gradient))
    return contacts


def _subtree_ends(model: mujoco.MjModel) -> list[int]:
    """Bodies are numbered depth first, so each subtree is a range. Its end, for each root."""
    ends = list(range(1, model.nbody + 1))
    for body in range(model.nbody - 1, 0, -1):
        parent = model.body_parentid[body]
        ends[parent] = max(ends[parent], ends[body])
    return ends


class _Advance(NamedTuple):
    free: Scalar  # the fraction that is known to be free
    trial: Scalar  # the next to look at
    retreats: Scalar


def free_fraction(
    layout: Layout, kinematics: Kinematics, step: Sequence[Scalar], margin: Scalar
) -> Scalar:
    """How much of a step touches nothing on its way, and ends with no pair under its floor.

    A pair's floor f is half its margin, or its distance at the start if that is less. Over the
    step its distance changes by L at most (see `Routes.levers`). From a distance d, the fraction
    (d + f)/L is then free if its end is at f or more, since the two ends' reaches meet. Such
    stretches are joined, and one whose end is too near is halved.
    """
    sizes = jit.Scratch(len(step))
    for dof, x in enumerate(step):
        sizes[dof] = abs(x)
    travels, floors = jit.Scratch(len(layout.routes.rows)), jit.Scratch(layout.slots)

    def add_lever(i: Scalar, total: Scalar) -> Scalar:
        dof, lever = layout.levers[i]
        return total + lever * sizes[dof]

    def measure(route: Scalar, _: None) -> None:
        travels[route] = over(layout.routes[route], add_lever, 0.0)

    jit.loop(len(layout.routes.rows), measure, None)

    def look(index: Scalar, state: _Advance) -> _Advance:
        at = kinematics.at(layout.joints.integrate(kinematics.q, scale(state.trial, step)))
        distances, left = Distances(layout, at), 1.0 - state.trial

        def enough(_: tuple, pair: Pair) -> Scalar:
            half, travel = 0.5 * pair.margin(margin), travels[pair.route]
            ahead = jit.minimum(left * travel - half, _LOOK_AHEAD)
            ahead = jit.minimum(ahead, 0.7 * pair.usual_gap)
            return jit.select(travel > 0.0, jit.maximum(ahead, half + _ROUNDING), -math.inf)

        def visit(seen: tuple, pair: Pair, gap: Gap) -> tuple:
            half, travel = 0.5 * pair.margin(margin), travels[pair.route]

            def keep_floor() -> None:
                floors[pair.slot] = jit.minimum(gap.distance, half)

            jit.branch(index == 0, keep_floor, None)
            # Only real motion is forgiven its rounding, or tiny steps would creep inwards for ever.
            rounding = jit.minimum(1e-3 * state.trial * travel, _ROUNDING)
            clear = (gap.distance >= floors[pair.slot] - rounding) | (travel == 0.0)
            reach = (jit.maximum(gap.distance, 0.0) + half) / travel
            return seen[0] & clear, jit.minimum(reach, seen[1])

        clear, reach = distances.fold((True, 1.0), enough, visit)
        onwards = _Advance(state.trial, jit.minimum(state.trial + reach, 1.0), state.retreats)
        back = _Advance(state.free, 0.5 * (state.free + state.trial), state.retreats + 1.0)
        return jit.choose(distances.finite, jit.choose(clear, onwards, back), _FAILED)

    def finished(state: _Advance) -> Scalar:
        return (state.free >= 1.0) | (state.retreats >= _RETREATS)

    return jit.loop(_LOOKS, look, _Advance(0.0, 0.0, 0.0), finished).free


_FAILED = _Advance(math.nan, 0.0, math.inf)
