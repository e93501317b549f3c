"""Lines and arcs in a row, and the polyline that follows them and rounds their corners.

A corner of radius r is rounded by adding the two curves' displacements from it. While u goes from
0 to 1, the first has r (1 − u)² left to go, and the second has gone r u². Between two lines that is
a parabola. It is tangent to both curves, and no further than r from the corner.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...model.goal import FrameGoal
from .pose_arrays import angles, conjugate, lengths, product, slerp
from .segments import METRES_PER_RADIAN, STEP, without_free_turns

_THIN, _THIN_SHARE = 2e-4, 2e-3  # a triangle is a line below these metres and share of its length


class Circles(NamedTuple):
    """Arcs: ``start + outward (cos θ − 1) + onward sin θ``, for θ from 0 to `sweep`."""

    outward: np.ndarray  # (..., 3), from the centre to the start
    onward: np.ndarray  # (..., 3), as long, along the tangent at the start
    sweep: np.ndarray  # rad. It is 0 where three points make no arc, and the rest is then 0 too.
    via: np.ndarray  # the share of the sweep at which the second point lies

    @staticmethod
    def through(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> "Circles":
        """Returns the arcs from a through b to c."""
        u, v = b - a, c - a
        normal, sides = np.cross(u, v), lengths(np.stack([u, v, c - b]))
        area, longest = lengths(normal), sides.max(axis=0)
        is_arc = area > longest * np.minimum(_THIN, _THIN_SHARE * longest)
        is_arc &= sides.min(axis=0) > _THIN
        area = np.where(is_arc, area, math.inf)[..., None]
        spanned = sides[0, ..., None] ** 2 * v - sides[1, ..., None] ** 2 * u
        outward = np.cross(normal, spanned) / (2.0 * area**2)
        onward = np.cross(normal / area, outward)
        via, sweep = (_angle(outward, onward, way) % math.tau * is_arc for way in (u, v))
        return Circles(outward, onward, sweep, via / np.maximum(sweep, 1e-300))


def _angle(outward: np.ndarray, onward: np.ndarray, way: np.ndarray) -> np.ndarray:
    """Returns the θ of the point that lies `way` from an arc's start."""
    return np.arctan2(*((axis * (outward + way)).sum(axis=-1) for axis in (onward, outward)))


class Polyline(NamedTuple):
    """(k, frames, 7) poses, and for each curve three of their indices."""

    poses: np.ndarray
    leaves: np.ndarray  # where it leaves the curve, to round the corner at its end
    ends: np.ndarray  # the middle of that corner
    joins: np.ndarray  # where it joins the next curve


class Curves(NamedTuple):
    """m curves, each for all frames. A length counts a turn too, as that of `Segments` does."""

    starts: np.ndarray  # (m, frames, 7)
    ends: np.ndarray
    turns: np.ndarray  # (m, frames, 4): an orientation on the way, ...
    splits: np.ndarray  # (m, frames): ... at this share of the curve
    outward: np.ndarray  # these three as in `Circles`; 0 for a line
    onward: np.ndarray
    sweeps: np.ndarray
    shifts: np.ndarray  # (m, frames) metres that each tool travels
    lengths: np.ndarray  # (m,)

    @staticmethod
    def through(
        poses: np.ndarray, vias: Mapping[int, np.ndarray], goals: Sequence[FrameGoal]
    ) -> "Curves":
        """Returns the curves between (m + 1, frames, 7) poses.

        Those in `vias` are arcs through its (frames, 7) poses, whose quaternions may be zero.
        """
        keys, splits = poses.repeat(2, axis=0)[1:], np.ones(poses[1:].shape[:2])
        outward, onward = np.zeros((2, *splits.shape, 3))
        sweeps, shifts = np.zeros_like(splits), lengths(poses[1:, :, 4:] - poses[:-1, :, 4:])
        if arcs := list(vias):
            via = np.array([*vias.values()])
            circles = Circles.through(poses[arcs, :, 4:], via[..., 4:], poses[1:][arcs, :, 4:])
            outward[arcs], onward[arcs], sweeps[arcs] = circles[:3]
            shifts = np.where(sweeps > 0.0, sweeps * lengths(outward), shifts)
            is_turned = via[..., :4].any(axis=-1) & (circles.sweep > 0.0)
            splits[arcs] = np.where(is_turned, circles.via, 1.0)
            keys[1::2][arcs] = np.where(is_turned[..., None], via, keys[1::2][arcs])
        for i, goal in enumerate(goals):
            keys[:, i, :4] = without_free_turns(goal, keys[:, i, :4])
        turned = angles(keys[:-1, :, :4], keys[1:, :, :4])
        whole = np.maximum(shifts, METRES_PER_RADIAN * (turned[::2] + turned[1::2])).max(axis=1)
        poses, turns = keys[::2], keys[1::2, :, :4]
        return Curves(poses[:-1], poses[1:], turns, splits, outward, onward, sweeps, shifts, whole)

    def take(self, which: np.ndarray | slice) -> "Curves":
        return Curves(*(column[which] for column in self))

    def at(self, curve: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Returns the (k, frames, 7) poses at shares of some of the curves."""
        start, end, turn, split, outward, onward, sweep, *_ = self.take(curve)
        share, poses = share[:, None], start.copy()
        angle = (share * sweep)[..., None]
        poses[..., 4:] += (share * (sweep == 0.0))[..., None] * (end - start)[..., 4:]
        poses[..., 4:] += outward * (np.cos(angle) - 1.0) + onward * np.sin(angle)
        is_early = share <= split
        part = np.where(is_early, share / split, (share - split) / (1.0 - split + 1e-300))
        other = np.where(is_early[..., None], start[..., :4], end[..., :4])
        poses[..., :4] = slerp(turn, other, np.where(is_early, 1.0 - part, part))
        return poses

    def rounded(self, radii: np.ndarray) -> Polyline:
        """Returns the polyline with m − 1 corners rounded. Their radii must not overlap."""
        count, whole = len(self.lengths), self.lengths
        if count == 1 and not self.sweeps.any():
            return Polyline(np.concatenate([self.starts, self.ends]), *np.ones((3, 1), int))
        before, after = np.append(0.0, radii), np.append(radii, 0.0)
        straight = np.maximum(whole - before - after, 0.0)
        steps = np.where(self.sweeps.any(axis=1), np.ceil(straight / STEP), straight > 0.0)
        counts = np.column_stack([steps, 2.0 * np.ceil(after / STEP)]).astype(int).ravel()
        last, part = np.cumsum(counts), np.arange(2 * count).repeat(counts)
        u = 1.0 - (last[part] - 1 - np.arange(len(part))) / counts[part]
        curve, rounds = part // 2, part % 2 == 1
        left = np.where(rounds, after[curve] * (1.0 - u) ** 2, 0.0)
        left = np.where(rounds, left, after[curve] + (1.0 - u) * straight[curve])
        poses = self.at(curve, 1.0 - left / whole[curve])

        curve = curve[rounds]
        corner = self.ends[curve]
        onward = self.at(curve + 1, after[curve] * u[rounds] ** 2 / whole[curve + 1])
        turn = product(conjugate(corner[..., :4]), onward[..., :4])
        poses[rounds, :, :4] = product(poses[rounds, :, :4], turn)
        poses[rounds, :, 4:] += onward[..., 4:] - corner[..., 4:]
        leaves, joins = last[::2], last[1::2]
        poses = np.concatenate([self.starts[:1], poses])
        return Polyline(poses, leaves, (leaves + joins) // 2, joins)

    def metres_along(self, curve: int, positions: np.ndarray) -> float:
        """Returns how far along a curve the tool that travels most is, at (frames, 3) positions."""
        at = curve, int(self.shifts[curve].argmax())
        way, whole, sweep = positions[at[1]] - self.starts[at][4:], self.shifts[at], self.sweeps[at]
        if sweep:
            angle = _angle(self.outward[at], self.onward[at], way) - 0.5 * sweep
            share = 0.5 + math.remainder(angle, math.tau) / sweep
        else:
            share = way @ (self.ends[at] - self.starts[at])[4:] / max(whole * whole, 1e-300)
        return float(whole * min(max(share, 0.0), 1.0))


def fitted_radii(wanted: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Returns radii for the m + 1 ends of curves, shrunk so that no two on one curve overlap.

    Each may use half of the curve's length `whole`, and whatever the other leaves.
    """
    radii = wanted.copy()
    radii[:-1] = np.minimum(radii[:-1], np.maximum(0.5 * whole, whole - wanted[1:]))
    radii[1:] = np.minimum(radii[1:], np.maximum(0.5 * whole, whole - wanted[:-1]))
    return radii
