"""The other arms of a cell as one arm's planner sees them: in private snapshots of its scene."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ...collision import CollisionScene
from ...collision.geometry import solid
from ...collision.snapshot.contents import Contents
from ...collision.snapshot.items import Item
from ...collision.snapshot.rules import ALLOWED
from ...collision.snapshot.snapshot import Snapshot
from ...transforms import WxyzXyz, compose, inverse, transform_points
from . import pairs
from .kernel.capsules import RADIUS
from .outline import Outline, Owner
from .sweep import SPACING, Sweep

_THINNED = 0.08  # m between two of the obstacles that stand for a link on its way
# Metres by which those are widened. It covers the gaps between them, the planned arm's padding, and
# about what its own coarse capsules stand out.
_ROUND_BY = 0.5 * SPACING + 0.045


class Neighbour(NamedTuple):
    """Another arm, at the moment when a plan is asked for."""

    name: str
    rest: Sweep  # its shape where it stands, or will come to rest
    way: Sweep | None = None  # its plan
    first: int = 0  # the first sample of `way` that it has not passed
    leaves: np.ndarray = np.zeros(0)  # for each sample, the seconds until it should have passed it
    is_mate: bool = False  # It is a part of the same model, in the same scene.
    exempt: pairs.Pairs = pairs.NONE  # the pairs that are not kept apart
    touches: Mapping[str, Collection[int]] = {}  # for some parts, its bodies that may touch them


class Surroundings(NamedTuple):
    """An arm and its neighbours. It is immutable, so a worker may read it."""

    scene: CollisionScene
    outline: Outline
    base: WxyzXyz
    neighbours: Sequence[Neighbour]

    def at_rest(self) -> AbstractContextManager[Any]:
        """Opens a block in which this thread sees every neighbour where it will come to rest."""
        return self.scene.as_in(self.snapshot(self.scene.snapshot, range(len(self.neighbours))))

    def with_mates_at_rest(self, q: np.ndarray) -> np.ndarray:
        """Returns a configuration with the joints of each mate where it will come to rest."""
        q = q.copy()
        for each in self.neighbours:
            if each.is_mate:
                entries = np.setdiff1d(each.rest.outline.group.entries, self.outline.group.entries)
                q[entries] = each.rest.q[0, entries]
        return q

    def snapshot(
        self, scene: Snapshot, present: Collection[int], parts: Collection[str] = ()
    ) -> Snapshot:
        """Returns the scene with the neighbours of these indices at rest, and without the others.

        The `parts` are put where their holders rest in any case.
        """
        draft, world = scene.draft(), scene.view[1] if scene.view else 0
        for index, each in enumerate(self.neighbours):
            if each.is_mate and index not in present:
                self._ignore(draft, each.rest.outline)
            elif not each.is_mate and (index in present or each.rest.outline.parts.keys() & parts):
                self._enter(draft, world, each, None if index in present else parts)
        return scene.after(draft).seen_from(world) if draft.is_edited else scene

    def with_ways(self, scene: Snapshot, indices: Iterable[int]) -> Snapshot:
        """Returns a snapshot that also has obstacles all along those neighbours' plans.

        They are only about as large as the plans, so they guide a search and prove nothing.
        """
        draft = scene.draft()
        for each in map(self.neighbours.__getitem__, indices):
            for number, item in enumerate(self._along(each)):
                draft.replace(f"{each.name}/on its way/{number}", None, item)
        return scene.after(draft).seen_from(scene.view[1] if scene.view else 0)

    def delays(self, sweep: Sweep, waits_at_start: bool) -> np.ndarray:
        """Returns (neighbours, samples): the seconds by which each would hold up each sample."""
        margin = self.scene.margin
        delays = np.full((len(self.neighbours), len(sweep)), -math.inf)
        for row, each in zip(delays, self.neighbours):
            if each.way:
                mask = pairs.checked(sweep.capsules, each.way.capsules, each.exempt, False)
                last = sweep.conflicts(each.way, mask, margin, theirs=slice(each.first, None))
                wait = each.leaves[last] - (0.0 if waits_at_start else sweep.times)
                np.copyto(row, wait, where=last >= 0)
        return delays

    def _enter(
        self, draft: Contents, world: int, neighbour: Neighbour, only: Collection[str] | None
    ) -> None:
        """Adds a neighbour's shapes as obstacles: all, or `only` these parts."""
        rest, names = neighbour.rest, dict[Owner, list[str]]()
        outline = rest.outline
        for owner, item in outline.solids(rest.q[0], compose(inverse(self.base), rest.base)):
            if only is not None and owner not in only:
                continue
            own = draft.items.find(owner) if isinstance(owner, str) else None
            if own and not own.hold_in(world) and pairs.is_away(own.pose_in(world)):
                draft.replace(str(owner), own, item)  # Rules and segments know it by this name.
                continue
            label = owner if isinstance(owner, str) else outline.robot.model.body(owner).name
            name = f"{neighbour.name}/{label}"
            while draft.items.find(name):  # A link may have several geoms.
                name += "'"
            draft.replace(name, None, item)
            names.setdefault(owner, []).append(name)
        for part, bodies in neighbour.touches.items():
            for name in (name for body in bodies for name in names.get(body, ())):
                draft.set_rule(frozenset((part, name)), ALLOWED)

    def _ignore(self, draft: Contents, mate: Outline) -> None:
        for a in set(self.outline.coarse.owners):
            for b in set(mate.coarse.owners) - {a}:
                draft.set_rule(frozenset((a, b)), ALLOWED)

    def _along(self, neighbour: Neighbour) -> Iterator[Item]:
        """Yields capsules in the arm's own coordinates, along what is left of a plan."""
        way = neighbour.way
        assert way
        placed = way.placed[neighbour.first :, ~way.capsules.is_fixed].swapaxes(0, 1)
        ends = transform_points(inverse(self.base), placed[..., :RADIUS].reshape(-1, 3))
        ends = ends.reshape(*placed.shape[:2], 2, 3).astype(float)
        steps = np.linalg.norm(np.diff(ends, axis=1), axis=3).max(axis=2)
        is_kept = np.diff(steps.cumsum(axis=1) // _THINNED, prepend=-1.0, axis=1) > 0
        radii = np.broadcast_to(placed[:, :1, RADIUS] + _ROUND_BY, is_kept.shape)[is_kept]
        for (start, end), radius in zip(ends[:, :-1][is_kept].tolist(), radii.tolist()):
            x, y, z = (b - a for a, b in zip(start, end))
            length = math.hypot(x, y, z)
            # The turn from the z axis to the capsule's, whichever way up is nearer.
            w = math.copysign(length + 1e-9, z) + z
            norm, centre = math.hypot(w, x, y), (0.5 * (a + b) for a, b in zip(start, end))
            shape = solid((0.0, 0.0, round(0.5 * length, 3)), radius)
            yield Item("capsule", (), shape, (w / norm, -y / norm, x / norm, 0.0, *centre))
