"""The space of a gripper's stroke, which its arm holds from before the goal leaves to its answer.

The fingers keep half a margin from all that a neighbour has been granted. Beside a neighbour that
stands they need only not touch it, by its true shapes, since a hand-over brings two hands close.
"""

from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np

from mink_warp_ros.collision.snapshot.rules import ALLOWED, FORBIDDEN
from mink_warp_ros.control.cell.claims import Claim
from mink_warp_ros.control.cell.member import TOO_NEAR, Member
from mink_warp_ros.control.cell.right_of_way import IDLE_WAIT
from mink_warp_ros.control.drivers.run import ANSWER_TIME
from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.planning.cell import pairs
from mink_warp_ros.planning.cell.outline import Owner
from mink_warp_ros.planning.cell.surroundings import Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep

_OPENINGS = 9  # at which the fingers' capsules are placed
_LEAST_GAP = 2e-3  # m from a neighbour that stands. It covers the way between two samples.
_ROUNDING = 1e-4  # m


class Stroke:
    """The way of a member's grippers to some positions, which are given by joint name."""

    def __init__(self, member: Member, positions: Mapping[str, float]) -> None:
        self._member, self._positions = member, positions
        self._tree = tree = member.robot_model.tree
        self._fingers = {
            body
            for body in member.outline.fine.owners
            if isinstance(body, int)
            and any((joint.leader or joint).name in positions for joint in tree.above(body))
        }
        self._sweep: Sweep | None = None  # None while it holds nothing
        self._covered: list[Claim] = []  # the arm's own claims, along which `_sweep` lies
        self._near: dict[Member, Sweep] = {}  # shapes that the capsules do not show it clear of
        self._around: Surroundings | None = None  # those neighbours, for `touched`
        self._refusal = ""  # what `touched` has found among them

    @property
    def patience(self) -> float:
        """The seconds for which it may wait."""
        others = self._near.keys() - {self._member}
        is_hopeless = self._refusal and all(other.is_idle for other in others)
        return IDLE_WAIT if is_hopeless else LONGEST_WAIT

    @property
    def is_beside_neighbour(self) -> bool:
        """Whether it has taken space close to an arm that stands, which may yet make way."""
        return self._around is not None

    def reserve(self, will_check: bool) -> str:
        """Takes or keeps the space, or else returns a clause on why not. Call it on each tick.

        Space close to a neighbour is taken only at rest, and if the caller `will_check` `touched`.
        """
        member = self._member
        if not member.neighbours:
            self.release()
            return ""
        if self._sweep and all(claim in self._covered for claim in member.claims):
            member.strokes[self._sweep] = member.now + ANSWER_TIME
            return ""
        if standstill := member.standstill(moves_arm=False):
            return standstill[1]
        if not (member.shape and member.is_known):
            return f"it is not known where '{member.name}' is"
        if self._refusal and all(self._is_at(*each) for each in self._near.items()):
            return self._refusal
        sweep, near, self._refusal = self._swept(), {}, ""
        for other in member.neighbours:
            shape, *granted = other.held()
            if self._meets(sweep, other, *shape):
                near[other] = shape[0]
            is_unproved = other in near and (member.claims or not will_check)
            if is_unproved or any(self._meets(sweep, other, *each) for each in granted):
                return f"'{other.name}' is in the way of the gripper"
        self.release()
        self._sweep, self._covered, self._near = sweep, member.claims.copy(), near
        self._around = self._as_they_stand() if near else None
        member.strokes[sweep] = member.now + ANSWER_TIME
        return ""

    def release(self, is_running: bool = False) -> None:
        """Gives up the space. If the gripper may still be running, that takes `ANSWER_TIME`."""
        if self._sweep and not is_running:
            self._member.strokes.pop(self._sweep, None)
        self._sweep = self._around = None

    def refuse(self, clause: str) -> None:
        """Notes what `touched` has found. That stands until one of the arms has moved."""
        member, self._refusal = self._member, clause
        if member.shape:
            self._near[member] = member.shape
        self.release()

    def touched(self, way: np.ndarray, joint: str, closes: bool) -> str:
        """Returns a clause on which other arm the fingers would touch along (k, nq) samples, or "".

        Fingers that close stall on a part that is being handed over. It is for a worker.
        """
        member, around = self._member, self._around
        if not (around or (closes and member.coupled)):
            return ""
        scene, foreign = member.scene, self._foreign_links()
        ignored = {*scene.obstacles, *member.outline.fine.owners} - foreign
        shared = {name for each in around.neighbours for name in each.touches} if around else set()
        for name, item in scene.snapshot.contents.held.items():
            if (hold := item.hold_in(member.world)) and foreign & {hold.frame.body, *hold.touching}:
                shared.add(name)
        with around.seeing() if around else nullcontext():
            draft = scene.snapshot.draft()
            for finger in self._fingers:
                for other in ignored - shared - {finger}:
                    draft.set_rule(frozenset((finger, other)), ALLOWED)
                for part in shared & ignored if closes else ():
                    draft.set_rule(frozenset((finger, part)), FORBIDDEN)
            with scene.as_in(scene.snapshot.after(draft).seen_from(member.world)):
                found = [scene.nearest(row, joints=[joint]) for row in way]
        for distance, *names in found:
            if closes and not shared.isdisjoint(names):
                if distance <= 0.0:
                    break
            elif distance < min(found[0][0], _LEAST_GAP) - _ROUNDING:
                return f"'{names[0]}' would hit '{names[1].rstrip()}'"
        return ""

    def _foreign_links(self) -> set[Owner]:
        """Returns the links of its own model that other groups move, and not with the fingers."""
        member, above = self._member, self._tree.above
        mates = [*member.coupled, *filter(member.is_mate, member.neighbours)]
        joints = {name for mate in mates for name in mate.robot_model.joints}
        joints -= {joint.name for body in self._fingers for joint in above(body)}
        bodies = range(self._tree.model.nbody)
        return {body for body in bodies if any(joint.name in joints for joint in above(body))}

    def _swept(self) -> Sweep:
        """Returns the arm at each opening, where it stands and all along its own claims."""
        member, tree = self._member, self._tree
        assert member.shape
        start = member.shape.q[0]
        ways = [
            claim.sweep.q[slice(claim.first, None) if claim is member.open_booking else claim.held]
            for claim in member.claims
        ]
        end = start.copy()
        end[[tree.named(name).qpos for name in self._positions]] = [*self._positions.values()]
        openings = [tree.couple(row) for row in np.linspace(start, end, _OPENINGS).tolist()]
        rows = np.vstack([start, *ways])[:, None] + (openings - start)
        step = max((claim.sweep.step for claim in member.claims), default=0.0)
        return Sweep(member.outline, rows.reshape(-1, len(start)), member.base, step)

    def _meets(self, sweep: Sweep, other: Member, theirs: Sweep, samples: slice) -> bool:
        """Returns whether the fingers' capsules come too near to some samples of a neighbour's."""
        member = self._member
        if sweep.is_apart(theirs, within := TOO_NEAR * member.scene.margin + _LEAST_GAP):
            return False
        moved = set[Owner](self._fingers)
        moved |= {n for n, part in member.outline.parts.items() if part.hold.frame.body in moved}
        others = set(theirs.capsules.owners)
        exempt = member.exempt(other) | {
            (a, b) for a in set(sweep.capsules.owners) - moved for b in others
        }
        return pairs.first_conflict(sweep, theirs, exempt, True, within, theirs=samples) is not None

    def _as_they_stand(self) -> Surroundings:
        member = self._member
        around = member.surroundings(0.0)
        standing = [
            each._replace(rest=other.shape or each.rest)
            for each, other in zip(around.neighbours, member.neighbours)
        ]
        return around._replace(neighbours=standing)

    def _is_at(self, member: Member, shape: Sweep) -> bool:
        return bool(member.shape and member.shape.matches(shape, _LEAST_GAP))
