"""The signed distance of two convex sets A and B by GJK, on floats or on traced scalars.

For any unit n, the separation ``s(n) = min n·(a − b)`` over a in A and b in B is a lower bound of
the signed distance, and the best n attains it. Every result here is such an s(n), so rounding or
an early stop can make a distance too small, never too large.

Apart, the best n is found by the Gilbert-Johnson-Keerthi iteration. In penetration, A is moved
along the best n so far until it is just clear, and the iteration there gives a better one.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, dot, scale, sub

from ...model.kinematics import Vector

UP = (0.0, 0.0, 1.0)
_ITERATIONS = 24
_CONVERGED = 2e-6  # metres; an iteration that gains less is the last
_APART = 2e-4  # metres; nearer than this, the nearest point gives no reliable direction
_LIFT = 1e-3  # metres; how far clear a penetrating set is moved
_TINY = 1e-30


class Corner(NamedTuple):
    """A point ``a − b`` of the Minkowski difference of the sets, and the point a."""

    difference: Vector
    point: Vector


class Gap(NamedTuple):
    """A signed distance, the unit normal from B to A, and the point of A where it is measured."""

    distance: Scalar
    normal: Vector
    point: Vector
    level: Scalar = 0.0  # from `separation`: the least ``normal · a`` over A


Support = Callable[[Vector], Corner]
"""The support function: returns the corner that is lowest along a direction."""


class _Search(NamedTuple):
    simplex: tuple[Corner, ...]  # three corners, which may repeat
    nearest: Vector  # the simplex's nearest point to the origin
    best: Gap
    done: Scalar


def separation(
    support: Support, guess: Vector, cutoff: Scalar, rounds: Scalar, enough: Scalar = 0.0
) -> Gap:
    """Returns the gap of two sets. It is exact below `cutoff`, and a lower bound from there on.

    Args:
        guess: The unit normal to try first.
        rounds: 0 keeps the guess, 1 finds the distance of sets that are apart, and more find a
            penetration depth.
        enough: If positive, a distance that is known to be below this is only a lower bound.
    """
    first = support(guess)
    start = Gap(dot(guess, first.difference), guess, first.point, dot(guess, first.point))

    def done(search: _Search) -> Scalar:
        is_nearer = (enough > 0.0) & (dot(search.nearest, search.nearest) < enough * enough)
        return search.done | is_nearer

    def one_round(index: Scalar, state: tuple[Gap, Corner, Scalar]) -> tuple[Gap, Corner, Scalar]:
        old, corner, _ = state
        shift = scale(jit.select(index > 0, _LIFT - old.distance, 0.0), old.normal)
        search = _Search((corner,) * 3, add(corner.difference, shift), old, False)
        iterate = partial(_iterate, support, shift, cutoff)
        search = jit.loop(_ITERATIONS, lambda _, search: iterate(search), search, done)
        new = search.best.distance
        settled = jit.select(index > 0, new < old.distance + _CONVERGED, new > _APART)
        return search.best, search.simplex[0], settled | (new >= cutoff)

    return jit.loop(rounds, one_round, (start, first, start.distance >= cutoff), lambda s: s[2])[0]


def _iterate(support: Support, shift: Vector, cutoff: Scalar, search: _Search) -> _Search:
    """Returns the state after one GJK step, with A moved by `shift`."""
    squared = dot(search.nearest, search.nearest)
    usable = squared > 1e-14
    normal = scale(1.0 / jit.sqrt(squared + _TINY), search.nearest)
    corner = support(normal)
    height = dot(normal, corner.difference)
    better = usable & (height > search.best.distance)
    found = Gap(height, normal, search.best.point, dot(normal, corner.point))
    best = jit.choose(better, found, search.best)

    a, b, c = (dot(normal, old.difference) for old in search.simplex)
    advanced = usable & (height < jit.minimum(a, jit.minimum(b, c)) - _CONVERGED)
    going = advanced & (height < cutoff)
    finished = search._replace(best=best, done=True)
    return jit.branch(going, lambda: _reduced(corner, search.simplex, shift, best), finished)


def _reduced(new: Corner, old: tuple[Corner, ...], shift: Vector, best: Gap) -> _Search:
    """Adds a corner to the simplex, and keeps the edge or face at it that is nearest the origin.

    The search is done if the tetrahedron of the four corners holds the origin.
    """
    w = add(new.difference, shift)
    edges = [sub(corner.difference, new.difference) for corner in old]
    candidates = []  # squared distance, nearest point, two more corners and their weights
    for edge, corner in zip(edges, old):
        t = jit.clip(-dot(w, edge) / (dot(edge, edge) + _TINY), 0.0, 1.0)
        nearest = add(w, scale(t, edge))
        # Rounding must not prefer an edge to a face that it borders.
        candidates.append((1.0001 * dot(nearest, nearest), nearest, corner, corner, t, 0.0))
    heights = []
    for i, j in ((0, 1), (1, 2), (2, 0)):
        normal = cross(edges[i], edges[j])
        area = dot(normal, normal)
        inverse, across = 1.0 / (area + _TINY), cross(normal, w)
        s, t = -dot(across, edges[j]) * inverse, dot(across, edges[i]) * inverse
        flat = area <= 1e-10 * dot(edges[i], edges[i]) * dot(edges[j], edges[j])
        within = (s >= 0.0) & (t >= 0.0) & (s + t <= 1.0) & jit.logical_not(flat)
        heights.append(dot(normal, w))
        nearest = scale(heights[-1] * inverse, normal)
        squared = jit.select(within, dot(nearest, nearest), 1e30)
        candidates.append((squared, nearest, old[i], old[j], s, t))

    chosen = candidates[0]
    for candidate in candidates[1:]:
        chosen = jit.choose(candidate[0] < chosen[0], candidate, chosen)
    _, nearest, b, c, s, t = chosen
    point = add(scale(1.0 - s - t, new.point), add(scale(s, b.point), scale(t, c.point)))

    volume = dot(cross(edges[0], edges[1]), edges[2])
    a2, b2, c2 = (dot(edge, edge) for edge in edges)
    solid = volume * volume > 1e-10 * a2 * b2 * c2
    x, y, z = (height * volume < 0.0 for height in heights)
    return _Search((new, b, c), nearest, best._replace(point=point), solid & x & y & z)
