"""Fits a few capsules around a convex hull, with a known bound on how far they stand out.

A segment inside the hull, with the depth of its shallower end as radius, is a capsule inside the
hull. Such capsules are added and moved until no point of the hull is further than δ from one. Grown
by δ they enclose the hull, and no point of theirs is further than δ, their *looseness*, from it.

The search uses sample points, but the final radii are exact: the hull is cut into tetrahedra, and
the four corners of each are put inside one capsule. As that is convex, it holds the tetrahedron.
Lengths are in metres.
"""

from functools import lru_cache
from itertools import combinations

import numpy as np

_SURFACE_SAMPLES, _INNER_SAMPLES = 700, 150
_CANDIDATES = 48  # random segments that are tried for each new capsule
_DESCENT_STEPS = 30
_EDGES = np.array(list(combinations(range(4), 2)))  # the corners of each edge of a tetrahedron
_ROUNDING = 1e-6  # metres; covers float32 in the kernels


class _Hull:
    """The convex hull of `points`, moved so that a point inside it is the origin."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial import ConvexHull  # slow to import, and most programs fit nothing

        hull = ConvexHull(points)
        self.centre = points[hull.vertices].mean(axis=0)
        self.vertices = points[hull.vertices] - self.centre
        self.triangles = points[hull.simplices] - self.centre
        self.normals = hull.equations[:, :3]
        self.offsets = -hull.equations[:, 3] - self.normals @ self.centre

    def depths(self, points: np.ndarray) -> np.ndarray:
        """Returns (..., faces): how far each point is below each face."""
        return self.offsets - points @ self.normals.T

    def radii(self, segments: np.ndarray) -> np.ndarray:
        """Returns the largest radius that keeps a capsule on each (2, 3) segment inside."""
        return self.depths(segments).min(axis=(1, 2))

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Returns the points, with those outside drawn towards the origin onto the surface."""
        gauge = (points @ self.normals.T / self.offsets).max(axis=-1, keepdims=True)
        return points / np.maximum(gauge, 1.0)

    def samples(self, rng: "np.random.Generator") -> np.ndarray:
        """Returns some vertices, points on the faces (many near an edge), and inner points."""
        a, b, c = self.triangles.transpose(1, 0, 2)
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        count = _SURFACE_SAMPLES + _INNER_SAMPLES
        faces = self.triangles[rng.choice(len(areas), count, p=areas / areas.sum())]
        points = np.einsum("nc,ncx->nx", rng.dirichlet([0.5] * 3, count), faces)
        points[:_INNER_SAMPLES] *= rng.random((_INNER_SAMPLES, 1)) ** (1 / 3)
        return np.vstack([rng.permutation(self.vertices)[:300], points])


def _segment_distances(segments: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two (k, n) arrays: each point's distance from each segment, and where (0 to 1)."""
    start, way = segments[:, 0], segments[:, 1] - segments[:, 0]
    length = (way * way).sum(axis=1)[:, None]
    along = way @ points.T - (way * start).sum(axis=1)[:, None]
    t = np.clip(along / (length + 1e-18), 0.0, 1.0)
    squared = (points * points) @ np.ones(3) - 2 * start @ points.T
    squared += (start * start).sum(axis=1)[:, None] + t * (t * length - 2 * along)
    return np.sqrt(np.maximum(squared, 0.0)), t


def _excess(hull: _Hull, segments: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns (k, n): how far each point is outside each inner capsule."""
    return _segment_distances(segments, points)[0] - hull.radii(segments)[:, None]


def _next_segment(
    hull: _Hull, points: np.ndarray, miss: np.ndarray, rng: "np.random.Generator"
) -> np.ndarray:
    """Returns the best of random segments between poorly covered points, moved inwards.

    `miss` is how far each point is outside the capsules so far.
    """
    weights = np.maximum(miss / miss.max(), 1e-3) ** 4
    ends = points[rng.choice(len(points), (_CANDIDATES, 2), p=weights / weights.sum())]
    faces = np.exp(-hull.depths(ends) / (0.3 * min(miss.max(), hull.offsets.min())))
    outward = faces @ hull.normals / faces.sum(axis=-1, keepdims=True)
    depth = rng.uniform(0.1, 1.5, (_CANDIDATES, 1, 1)) * hull.offsets.min()
    candidates = hull.inside(ends - depth * outward)
    left = np.clip(_excess(hull, candidates, points), 0.0, np.maximum(miss, 0.0))
    return candidates[np.argmin(np.square(left * left).sum(axis=1))]


def _descend(hull: _Hull, segments: np.ndarray, points: np.ndarray, steps: int) -> np.ndarray:
    """Returns the best segments of a gradient descent on a soft maximum of `_excess`."""
    best, least = segments, np.inf
    every, velocity = np.arange(len(points)), np.zeros_like(segments)
    for step in range(steps):
        depths = hull.depths(segments)
        radii = depths.min(axis=(1, 2))
        reach, t = _segment_distances(segments, points)
        owner = (reach - radii[:, None]).argmin(axis=0)
        reach, t = reach[owner, every], t[owner, every]
        miss = reach - radii[owner]
        worst = max(miss.max(), 1e-9)
        if worst < least:
            best, least = segments, worst
        weight = np.zeros((len(segments), len(points)))
        weight[owner, every] = np.exp(np.maximum(8 * (miss / worst - 1), -50))
        weight /= weight.sum(axis=1, keepdims=True) + 1e-30

        # Each end is pulled along the weighted sum of the unit vectors from its axis to its points.
        shares = np.stack([1 - t, t])
        pulls = weight[:, None] * (shares / (reach + 1e-12))
        towards = pulls @ points - pulls @ shares.T @ segments
        faces = np.exp(np.maximum((radii[:, None, None] - depths) * (12 / worst), -50))
        outward = faces @ hull.normals / faces.sum(axis=(1, 2), keepdims=True)
        velocity = 0.7 * velocity + towards - outward
        segments = hull.inside(segments + 0.4 * worst * (1 - step / steps) * velocity)
    return best


def _enclose(hull: _Hull, segments: np.ndarray, slack: float) -> np.ndarray:
    """Returns radii with which the capsules hold the hull, within `slack` of the least growth."""
    inner, growth = hull.radii(segments), np.full(len(segments), -np.inf)
    cells = np.concatenate([hull.triangles, np.zeros((len(hull.triangles), 1, 3))], axis=1)
    needed = 0.0
    while len(cells):
        corners = cells.transpose(1, 0, 2).reshape(-1, 3)
        miss = _segment_distances(segments, corners)[0] - inner[:, None]
        needed = max(needed, miss.min(axis=0).max())
        whole = miss.reshape(len(segments), 4, -1).max(axis=1)
        owner, bound = whole.argmin(axis=0), whole.min(axis=0)
        settled = bound <= needed + slack
        np.maximum.at(growth, owner[settled], bound[settled])

        cells = cells[~settled]  # These are halved across their longest edge.
        edges = cells[:, _EDGES[:, 0]] - cells[:, _EDGES[:, 1]]
        i, j = _EDGES[np.einsum("nex,nex->ne", edges, edges).argmax(axis=1)].T
        rows, other = np.arange(len(cells)), cells.copy()
        cells[rows, i] = other[rows, j] = 0.5 * (cells[rows, i] + cells[rows, j])
        cells = np.concatenate([cells, other])
    return inner + growth + _ROUNDING


@lru_cache(maxsize=1024)
def fit_capsules(data: bytes, tolerance: float, most: int) -> np.ndarray:
    """Returns (k, 8): start, end, radius and looseness of capsules around a hull.

    `data` holds its (n, 3) float64 corners. Capsules are added until the looseness is about
    `tolerance`, or there are `most` of them.
    """
    hull, rng = _Hull(np.frombuffer(data).reshape(-1, 3)), np.random.default_rng(0)
    points = hull.samples(rng)
    axis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    ends = np.array([(points @ axis).min(), (points @ axis).max()])
    segments = hull.inside(0.7 * ends[None, :, None] * axis)
    while True:
        segments = _descend(hull, segments, points, _DESCENT_STEPS)
        miss = _excess(hull, segments, points).min(axis=0)
        if miss.max() <= 0.9 * tolerance or len(segments) >= most:
            break
        more = 1 + (len(segments) // 3 if miss.max() > 1.2 * tolerance else len(segments) // 8)
        for _ in range(min(more, most - len(segments))):
            segments = np.concatenate([segments, _next_segment(hull, points, miss, rng)[None]])
            miss = np.minimum(miss, _excess(hull, segments[-1:], points)[0])

    radii = _enclose(hull, segments, 0.05 * max(tolerance, miss.max()))
    ends = (segments + hull.centre).reshape(-1, 6)
    return np.column_stack([ends, radii, np.maximum(radii - hull.radii(segments), 0.0)])[radii > 0]


def hull_corners(points: np.ndarray, most: int) -> np.ndarray:
    """Returns at most `most` points whose convex hull holds `points`.

    They are the hull's own corners, if it has that few. Otherwise the corners that stand out most
    are chosen, and their hull is scaled to hold the rest.
    """
    whole = _Hull(np.asarray(points, np.float64))
    corners = whole.vertices
    if len(corners) <= most:
        return corners + whole.centre
    sphered = np.linalg.svd(corners, full_matrices=False)[0]
    directions = np.random.default_rng(0).normal(size=(3, most // 4))
    chosen = np.unique((sphered @ directions).argmax(axis=0))
    while True:
        hull = _Hull(corners[chosen])
        gauges = (corners - hull.centre) @ hull.normals.T / hull.offsets
        if len(chosen) >= most or gauges.max() < 1 + 1e-9:
            return whole.centre + hull.centre + gauges.max() * hull.vertices
        furthest = gauges.argmax(axis=0)[np.argsort(-gauges.max(axis=0))]
        chosen = np.union1d(chosen, furthest[: min(most - len(chosen), len(chosen) // 4 + 1)])


def bounding_capsule(segments: np.ndarray, radii: np.ndarray) -> list[float]:
    """Returns the start, end and radius of one capsule around those with (k, 6) `segments`."""
    if len(radii) == 1:
        return [*segments.ravel(), radii[0]]
    centres, radii = segments.reshape(-1, 3), radii.repeat(2)
    axes = np.linalg.svd(centres - centres.mean(axis=0))[2]
    local = centres @ axes.T
    middle = 0.5 * ((local + radii[:, None]).max(axis=0) + (local - radii[:, None]).min(axis=0))
    local -= middle
    aside = np.hypot(local[:, 1], local[:, 2])
    radius = (aside + radii).max()
    play = np.sqrt(np.maximum((radius - radii) ** 2 - aside**2, 0.0))
    ends = (local[:, 0] + play).min(), (local[:, 0] - play).max()
    start, end = (middle @ axes + x * axes[0] for x in ends)
    return [*start, *end, radius + _ROUNDING]
