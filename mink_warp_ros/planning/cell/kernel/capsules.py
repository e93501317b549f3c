"""Places an arm's capsules in the cell's world, and measures them against another arm's.

A *placed* capsule is a row of `WIDTH` floats. A *track* is one capsule at each sample of a motion.
A box is its lower corner and its negated upper one, so that a minimum joins two. Lengths are in
metres.
"""

import math

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import INT, Scalar

from ....model.joints import Joints
from ....model.kinematics import Kinematics, Pose, Vector

LOCAL_WIDTH = 9  # in its body: the body's id, both ends, the radius, and its padding per step
START, END, RADIUS, NUMBER, BOX = slice(0, 3), slice(3, 6), 6, 7, slice(8, 14)
WIDTH = 14
BLOCK = 8  # samples of a track that share a box


def trace_body_poses(joints: Joints) -> None:
    """Writes the wxyz_xyz of every body, with the model's origin at the table "base"."""
    poses = [pose.wxyz_xyz() for pose in _bodies(joints)]
    jit.rows("out", 7 * len(poses)).store(jit.flatten(poses))


def trace_placement(joints: Joints) -> None:
    """Writes the placed capsules of each row of q. "base" ends with the step between samples."""
    numbers = jit.flatten(_bodies(joints))
    poses = jit.Scratch(len(numbers))
    for index, number in enumerate(numbers):
        poses[index] = number
    local, count, out = jit.table("local"), jit.table("count", INT)[0], jit.rows("out", WIDTH)
    step, first = jit.table("base")[7], jit.world_row() * count

    def place(number: Scalar, _: None) -> None:
        body, *ends, radius, padding = (local[number * LOCAL_WIDTH + i] for i in range(LOCAL_WIDTH))
        pose = Pose.from_rows([poses[12 * jit.cast(body, INT) + i] for i in range(12)])
        start, end, radius = pose.apply(ends[:3]), pose.apply(ends[3:]), radius + padding * step
        box = [
            jit.minimum(sign * a, sign * b) - radius for sign in (1, -1) for a, b in zip(start, end)
        ]
        out.store([*start, *end, radius, number, *box], first + number)

    jit.loop(count, place, None)


def trace_gaps() -> None:
    """Writes each capsule's least gap from a range of the other arm's samples, up to a bound.

    It also writes the last of those samples that is within the bound, or -1. Only one of the two is
    exact, as the caller chooses: the search skips what could change just the other.
    """
    own, options = jit.rows("own", WIDTH).load(), jit.table("options", INT)
    tracks, first, end, wants_gap = options[0], options[1], options[2], options[3] != 0
    theirs, checked, within = jit.table("theirs"), jit.table("checked"), jit.table("within")[0]
    last_block, row = (end - 1) // BLOCK, jit.cast(own[NUMBER], INT) * tracks
    Found = tuple[Scalar, Scalar]

    def may_change(found: Found, boxes: str, index: Scalar, latest: Scalar) -> Scalar:
        apart = _separation(own[BOX], [jit.table(boxes)[6 * index + i] for i in range(6)])
        return jit.select(wants_gap, apart < found[0], (apart < within) & (latest > found[1]))

    def along_track(track: Scalar, found: Found) -> Found:
        def in_block(back: Scalar, found: Found) -> Found:
            block = last_block - back
            low, high = jit.maximum(BLOCK * block, first), jit.minimum(BLOCK * (block + 1), end)

            def at_sample(offset: Scalar, found: Found) -> Found:
                other = [theirs[((low + offset) * tracks + track) * WIDTH + i] for i in range(7)]
                squared = glass.segment_segment_closest(
                    own[START], own[END], other[START], other[END]
                )[0]
                gap = jit.sqrt(squared) - own[RADIUS] - other[RADIUS]
                latest = jit.select(gap < within, jit.maximum(low + offset, found[1]), found[1])
                return jit.minimum(gap, found[0]), latest

            is_near = may_change(found, "blocks", block * tracks + track, high - 1)
            return jit.branch(is_near, lambda: jit.loop(high - low, at_sample, found), found)

        def search() -> Found:
            blocks = last_block - first // BLOCK + 1
            is_checked = checked[row + track] != 0.0
            return jit.branch(is_checked, lambda: jit.loop(blocks, in_block, found), found)

        return jit.branch(may_change(found, "tracks", track, end - 1), search, found)

    jit.rows("out", 2).store(jit.loop(tracks, along_track, (within, -1)))


def _bodies(joints: Joints) -> list[Pose]:
    base = Pose.from_wxyz_xyz([jit.table("base")[i] for i in range(7)])
    at = Kinematics(joints, joints.couple(jit.rows("q", joints.model.nq).load()))
    return [base.compose(at.body_pose(body)) for body in range(joints.model.nbody)]


def _separation(a: Vector, b: Vector) -> Scalar:
    """Returns a lower bound of the signed distance of whatever two boxes hold."""
    apart: Scalar = -math.inf
    for axis in range(3):
        apart = jit.maximum(jit.maximum(a[axis] + b[3 + axis], b[axis] + a[3 + axis]), apart)
    return apart
