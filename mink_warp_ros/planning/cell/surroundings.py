"""The other arms of a cell as one arm's planner sees them: in private snapshots of its scene."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ...collision import CollisionScene
from ...collision.geometry import solid, widened
from ...collision.snapshot.contents import Contents
from ...collision.snapshot.items import Item
from ...collision.snapshot.rules import ALLOWED
from ...collision.snapshot.snapshot import Snapshot
from ...transforms import WxyzXyz, compose, inverse, transform_points
from . import pairs
from .kernel.capsules import RADIUS
from .outline import Outline, Owner
from .sweep import SPACING, Sweep

IN_PLACE = 0.25  # margins by which an arm may be off a shape, and count as there: noise and sag
_FLOOR = 0.75  # margins: well over that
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
    is_busy: bool = False  # It is getting on with a move, so it may well not rest there for long.
    is_deciding: bool = False  # It is planning too, so it may be about to leave.
    is_mate: bool = False  # It is a part of the same model, in the same scene.
    exempt: pairs.Pairs = pairs.NONE  # the pairs that are not kept apart
    touches: Mapping[
        str, Collection[int]
    ] = {}  # for each shared part, its bodies that may touch them
    floor: float = 0.0  # m from what it moves that even a goal, which may be inside a margin, keeps


class _Entry(NamedTuple):
    """A neighbour in a private snapshot: all its shapes, or `only` these parts."""

    neighbour: Neighbour
    base: WxyzXyz  # of the arm that sees it
    only: frozenset[str] | None

    @property
    def layout(self) -> tuple:
        """All that decides which obstacles and rules it has."""
        each = self.neighbour
        return each.name, each.rest.outline, each.touches, self.only

    @property
    def place(self) -> tuple:
        """All that decides those obstacles' poses and sizes."""
        return self.neighbour.rest, self.neighbour.floor, self.base


class _Private(NamedTuple):
    """A private snapshot, and what it was made from."""

    snapshot: Snapshot
    layout: tuple
    entered: Mapping[str, _Entry]


class Surroundings(NamedTuple):
    """An arm and its neighbours. Any thread may use it."""

    scene: CollisionScene
    outline: Outline
    base: WxyzXyz
    neighbours: Sequence[Neighbour]
    recent: dict[Any, Any]  # A cache of the arm's private snapshots, for its next requests too.

    def seeing(
        self, present: Iterable[int] | None = None, parts: Collection[str] = ()
    ) -> AbstractContextManager[Any]:
        """Opens a block in which this thread sees some neighbours at rest, by default all.

        The `parts` are where their holders rest in any case. Call it in the arm's own scene.
        """
        indices = tuple(range(len(self.neighbours)) if present is None else present)
        return self.scene.as_in(self._snapshot(self.scene.snapshot, indices, parts))

    def with_floor(self, floor: float, indices: Collection[int]) -> "Surroundings":
        """Returns them with another `Neighbour.floor` for the neighbours of these indices."""
        changed = (
            each._replace(floor=floor) if index in indices else each
            for index, each in enumerate(self.neighbours)
        )
        return self._replace(neighbours=[*changed])

    def for_margin(self, margin: float) -> "Surroundings":
        """Returns them for a goal whose least margin is that many metres."""
        return self.with_floor(_FLOOR * margin, range(len(self.neighbours)))

    def with_mates_at_rest(self, q: np.ndarray) -> np.ndarray:
        """Returns a configuration with the joints of each mate where it will come to rest."""
        q = q.copy()
        for each in self.neighbours:
            if each.is_mate:
                entries = np.setdiff1d(each.rest.outline.group.entries, self.outline.group.entries)
                q[entries] = each.rest.q[0, entries]
        return q

    def resting_near(self, sweep: Sweep, samples: slice = slice(None)) -> list[int]:
        """Returns the neighbours whose rests may be within the margin of some samples."""
        near = []
        for index, each in enumerate(self.neighbours):
            mask = pairs.checked(sweep.capsules, each.rest.capsules, pairs.NONE, True)
            if (sweep.conflicts(each.rest, mask, self.scene.margin, samples) >= 0).any():
                near.append(index)
        return near

    def seeing_ways(self, indices: Iterable[int]) -> AbstractContextManager[Any]:
        """Opens a block in which the scene also has obstacles all along those neighbours' plans.

        They are only about as large as the plans, so they guide a search and prove nothing.
        """
        scene = self.scene.snapshot
        draft = scene.draft()
        for each in map(self.neighbours.__getitem__, indices):
            for number, item in enumerate(self._along(each)):
                draft.replace(f"{each.name}/on its way/{number}", None, item)
        return self.scene.as_in(scene.after(draft).seen_from(scene.view[1] if scene.view else 0))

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

    def _snapshot(
        self, scene: Snapshot, present: tuple[int, ...], parts: Collection[str]
    ) -> Snapshot:
        """Returns the scene for `seeing`. It edits the last one like it, which is quicker."""
        world, last = scene.view[1] if scene.view else 0, self.recent.get(present)
        entered = {
            each.name: _Entry(each, self.base, None if index in present else frozenset(parts))
            for index, each in enumerate(self.neighbours)
            if index in present or each.is_mate or each.rest.outline.parts.keys() & parts
        }
        layout = scene.contents, [entry.layout for entry in entered.values()]
        if not (last and last.layout == layout):
            last = _Private(scene, layout, {})
        draft = last.snapshot.draft()
        for name, entry in entered.items():
            if entry.neighbour.is_mate:
                if entry.only is not None and name not in last.entered:
                    self._ignore(draft, entry.neighbour.rest.outline)
            elif name not in last.entered or last.entered[name].place != entry.place:
                _enter(draft, scene, world, entry)
        if draft.is_edited:
            last = _Private(last.snapshot.after(draft).seen_from(world), layout, entered)
            self.recent[present] = last
        return last.snapshot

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


def _enter(draft: Contents, scene: Snapshot, world: int, entry: _Entry) -> None:
    """Puts a neighbour's shapes into a draft of the scene, or moves them there."""
    neighbour, names = entry.neighbour, dict[Owner, list[str]]()
    rest, robot = neighbour.rest, neighbour.rest.outline.robot
    borrowed = pairs.borrowed(scene, world, rest.outline)
    for owner, shape, pose in rest.outline.solids(
        rest.q[0], compose(inverse(entry.base), rest.base)
    ):
        if entry.only is not None and not (owner in entry.only and owner in borrowed):
            continue
        if owner in neighbour.touches and owner not in borrowed:
            continue  # Both arms hold it.
        if owner in borrowed:
            name = str(owner)  # Rules and segments know it so, and a grasp comes close to it.
        else:
            label = owner if isinstance(owner, str) else robot.model.body(owner).name or owner
            name, taken = f"{neighbour.name}/{label}", names.setdefault(owner, [])
            while name in taken or scene.items.find(name):  # A link may have several geoms.
                name += " "
            taken.append(name)
            if neighbour.floor and (isinstance(owner, str) or robot.anchor(owner)):
                shape = widened(shape, neighbour.floor)
        draft.replace(name, draft.items.find(name), Item("mesh", (), shape, pose))
    for part, bodies in neighbour.touches.items():
        for name in (name for body in bodies for name in names.get(body, ())):
            draft.set_rule(frozenset((part, name)), ALLOWED)
