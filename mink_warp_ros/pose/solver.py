"""`PoseSolver`: joint positions for target poses, one at a time or in batches."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import warp as wp

from glass_kernels.jit import FLOAT32, FLOAT64, flatten

from ..collision import CollisionScene
from ..configuration import check_size
from ..exceptions import InvalidArgument, InvalidFrame, InvalidJoint
from ..model.constraints import with_tied_joints
from ..model.frames import find_frame
from ..model.goal import FrameGoal
from ..model.group import JointGroup
from ..model.joints import Joints
from ..model.kinematics import Pose
from ..model.ranges import clip
from ..runtime.devices import GPU_FROM, resolve_device
from ..runtime.inputs import to_numpy, to_wp
from . import inputs
from .descent import Descent
from .distinct import pick_distinct
from .launcher import Launcher, Options, PoseResult
from .on_gpu import each_row_in_launches
from .search import Counts

MAX_ATTEMPTS = 100_000
MAX_SOLUTIONS = 256
_SEARCHES_PER_SOLUTION = 16  # in `solve_distinct`, where many fail or find the same solution
_SEARCHES_PER_LAUNCH = 1 << 16  # bounds the memory that `solve_distinct` needs for them
_UINT32_MAX = 2**32 - 1
_TINY = 1e-30  # the least tolerance or separation: in effect, any positive number
_USUAL_RATIO = 0.1  # m/rad: the default position tolerance over the orientation tolerance
_MOST_SLACK = 100.0  # caps the ratio of position and angle weights, or float32 loses the lighter

# For `__setattr__`: integer settings with their ranges, positive ones, and read-only ones.
_WHOLE = {"attempts": (1, MAX_ATTEMPTS), "candidates": (1, MAX_ATTEMPTS), "seed": (0, _UINT32_MAX)}
_POSITIVE = ("position_tolerance", "orientation_tolerance")
_FIXED = ("model", "frames", "position_axes", "orientation_axes", "joints", "collisions", "device")


class PoseSolver:
    """Finds joints, within their limits, that put `frames` at target poses.

    The tolerances, `offset`, `attempts`, `candidates` and `seed` can be assigned later. Calls
    release the GIL and may overlap. The model's geometry and limits are read once.

    Args:
        frames: Names, each of a site, else a body, else a geom.
        offset: A tool's pose in the frame, as xyz or wxyz_xyz, or a list with one per frame.
            Targets, tolerances and errors are then the tool's.
        position_tolerance: Metres.
        orientation_tolerance: Radians.
        position_axes: The target's own axes along which a frame must match it: letters of "xyz",
            or a list with a string per frame.
        orientation_axes: The target's axes about which a frame must match it. "" frees the
            orientation; "xy" frees the spin about z.
        joints: Names or ids of the joints that may move. By default, all that move the frames
            or close a loop with those. A `JointGroup` also brings its limits.
        collisions: A scene that solutions must be clear of, as it is at each call.
        attempts: The most starting configurations that are tried for one target.
        candidates: With q0, how many starts are compared to find the solution nearest to it.
        seed: The seed of the random starts.
        device: Where targets from the host are solved: "cpu" (None), "cuda:0" or "auto".

    Attributes:
        joints: The names of the independent joints that move. `group` has them with their limits.
        descent: The formulas of one attempt, for a kernel that makes its own attempts.
        options: The precision and the tolerances that go with `descent`.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        frames: str | Sequence[str],
        *,
        offset: Any = None,
        position_tolerance: float = 1e-4,
        orientation_tolerance: float = 1e-3,
        position_axes: str | Sequence[str] = "xyz",
        orientation_axes: str | Sequence[str] = "xyz",
        joints: Iterable[str | int] | JointGroup | None = None,
        collisions: CollisionScene | None = None,
        attempts: int = 256,
        candidates: int = 32,
        seed: int = 0,
        device: Any = None,
    ) -> None:
        check_size(model)
        self.model, self.frames = model, [frames] if isinstance(frames, str) else list(frames)
        if not self.frames:
            raise InvalidFrame("frames must name at least one frame")
        along = inputs.read_axes(position_axes, len(self.frames), "position_axes")
        about = inputs.read_axes(orientation_axes, len(self.frames), "orientation_axes")
        goals = list(map(FrameGoal, [find_frame(model, f) for f in self.frames], along, about))
        if not any(along + about):
            raise InvalidArgument("position_axes and orientation_axes leave nothing to solve for")
        is_scene = isinstance(collisions, CollisionScene) and collisions.model is model
        if collisions is not None and not is_scene:
            raise InvalidArgument("collisions must be a CollisionScene of this same model")
        self.group = _moving(model, goals, joints)
        self.joints = self.group.names
        self.descent = Descent(self.group, goals)
        self._scene = collisions
        self._launcher = Launcher(self.descent, collisions)
        device = "cpu" if device is None else device  # kept as a name, which can be pickled
        self._device = device if isinstance(device, str) else resolve_device(device, 1).alias
        self._default = _mid_range(self.group)[None]
        self._default_on: dict[str, Any] = {}  # its copies, by device

        # Arrays of these shapes skip the general reading of arguments, for speed.
        shapes = inputs.target_shapes(len(goals), self.descent.pose_width)
        shapes = [shape for shape in shapes if shape[-1] == self.descent.pose_width]
        is_cpu = resolve_device(self._device, 1).is_cpu
        self._one_target = {*shapes, *((1, *shape) for shape in shapes)} if is_cpu else set()
        self._one_q0 = {(model.nq,), (1, model.nq)}

        self.offset = offset
        self.position_tolerance = position_tolerance
        self.orientation_tolerance = orientation_tolerance
        self.attempts, self.candidates = attempts, candidates
        self.seed = seed  # Last: from here on, `_FIXED` attributes cannot be assigned.

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "seed"):
            raise InvalidArgument(f"{name} cannot be assigned: pass it to a new PoseSolver")
        if name in _WHOLE:
            value = inputs.read_whole(value, name, *_WHOLE[name])
        elif name in _POSITIVE:
            value = inputs.read_number(value, name, _TINY)
        elif name == "offset" and value is not None:
            value = inputs.read_offsets(value, len(self.frames))
        super().__setattr__(name, value)
        if name in (*_WHOLE, *_POSITIVE, "offset") and hasattr(self, "seed"):
            self.options = self._options(candidates=0)
            self._near = self._options(self.candidates)  # for a call with q0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_default_on": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.offset is not None:
            self.offset.flags.writeable = False  # An edit in place would not update `options`.

    def compile(self) -> None:
        """Compile the kernels for targets on the host now, and not in the first calls.

        With ``device="auto"`` that includes the GPU's, if there is one.
        """
        large = [GPU_FROM] if self._device == "auto" else []
        for n in (1, 2, *large):  # One target and a batch have separate kernels. NaN fails at once.
            self.solve(np.full((n, len(self.frames), 7), np.nan))

    def compile_for_cuda(self, directory: Path, arch: int = 90, ptx: bool = False) -> Path:
        """Compile the search for ``sm_<arch>`` into `directory`, without a GPU. Gives the file."""
        form = self.options.precision, (), self.offset is not None  # `()`: float64 targets and q0
        kernel = self._launcher.kernel(each_row_in_launches, *form)
        return kernel.compile_for_cuda(directory, arch, ptx)

    def solve(self, targets: Any, q0: Any = None, *, first_row: int = 0) -> PoseResult:
        """Returns joints for each target. A row that is out of reach or not finite fails alone.

        Args:
            targets: (n, frames, 7) poses as wxyz_xyz in the model's world; for one frame also
                (n, 7). One target alone counts as n = 1. Position-only goals also take xyz.
            q0: (nq,) or (n, nq). It is tried first, solutions near it are preferred, and joints
                that do not move keep its values. Without it, the search starts mid-range.
            first_row: The index of the first target, on which random starts depend. Slices of a
                long job then give what one call would.
        """
        options = self.options if q0 is None else self._near
        if first_row != 0:
            first_row = inputs.read_whole(first_row, "first_row", 0, _UINT32_MAX)
            options = options._replace(counts=options.counts._replace(first_row=first_row))
        start = self._default if q0 is None else q0
        if _fits(targets, self._one_target) and _fits(start, self._one_q0):
            return self._launcher.one(targets, start, options)
        return self._solve(*self._read(targets, q0), options)

    def solve_distinct(
        self, targets: Any, count: int, q0: Any = None, *, separation: float = 0.1
    ) -> PoseResult:
        """Returns up to `count` solutions per target, nearest q0 first, in NumPy (n, count, ...).

        Any two differ by more than `separation` (rad or m) in some joint, whole turns aside. Unused
        entries fail and hold NaN. With no solution, the first entry holds the closest pose found.
        """
        count = inputs.read_whole(count, "count", 1, MAX_SOLUTIONS)
        separation = inputs.read_number(separation, "separation", _TINY)
        rows, start = self._read(targets, q0)
        rows = inputs.on_host(rows)
        start = self._default if start is None else inputs.on_host(start)
        start = np.broadcast_to(start, (len(rows), self.model.nq))
        searches = _SEARCHES_PER_SOLUTION * count
        parts = []
        with self._scene.frozen() if self._scene else nullcontext():
            for first in range(0, max(len(rows), 1), _SEARCHES_PER_LAUNCH // searches):
                part = slice(first, first + _SEARCHES_PER_LAUNCH // searches)
                sliced = rows[part], np.ascontiguousarray(start[part])
                full = self.options if q0 is None else self._near
                full = full._replace(counts=full.counts._replace(first_row=first))
                # A short search skips attempt 0 (from q0), and takes the first success of the
                # random attempts 1 and 2. A full search replaces each target's first short one.
                counts = Counts(self.seed, first * searches & _UINT32_MAX, 1, 3, 0, searches)
                short = full._replace(counts=counts)
                repeated, starts = (array.repeat(searches, 0) for array in sliced)
                found = self._solve(repeated, starts, short)
                found = PoseResult(*(a.reshape(-1, searches, *a.shape[1:]) for a in found))
                for column, from_full in zip(found, self._solve(*sliced, full)):
                    column[:, 0] = from_full
                parts.append(pick_distinct(self.group, found, sliced[1], count, separation))
        return PoseResult(*map(np.concatenate, zip(*parts)))

    def _options(self, candidates: int) -> Options:
        """Returns a launch's options: float64 if float32 could round by over ¼ of a tolerance."""
        angle = self.orientation_tolerance
        # The kernel measures an angle by its chord, which is at most 2. So 3 accepts any angle.
        chord = 2.0 * math.sin(0.5 * angle) if angle < math.pi else 3.0
        tolerances = self.position_tolerance, chord
        goals, extent = self.descent.goals, self.descent.extent
        tools = [] if self.offset is None else list(map(Pose.from_wxyz_xyz, self.offset.tolist()))
        lever = max((math.hypot(*tool.position) for tool in tools), default=0.0)
        rounding = extent.expected_rounding(2.0**-23)  # [m, rad], at float32's epsilon
        rounding[0] += lever * rounding[1]
        has_lengths = self.descent.constraints or any(goal.along for goal in goals)
        matters = has_lengths, any(goal.about for goal in goals)
        is_tight = any(m and t < 4.0 * r for m, t, r in zip(matters, tolerances, rounding))
        counts = Counts(self.seed, 0, 0, self.attempts, min(candidates, self.attempts))
        # `slack` down-weights the looser of position and angle once it is met; see `descent.py`.
        ratio = self.position_tolerance / angle / _USUAL_RATIO
        ratio = min(max(ratio, 1.0 / _MOST_SLACK), _MOST_SLACK)
        slack = max(ratio, 1.0) ** 2, max(1.0 / ratio, 1.0) ** 2
        precision = FLOAT64 if is_tight or extent.endless else FLOAT32  # endless: unbounded reach
        # The kernel allows for rounding as far as the frame. This covers the tool's offset.
        # 2⁻²⁹ is float64's epsilon over float32's.
        at_tool = lever * rounding[1] * (1.0 if precision is FLOAT32 else 2.0**-29)
        tolerances = tolerances[0] - at_tool, tolerances[1]
        return Options(counts, tolerances, slack, precision, tuple(flatten(tools)))

    def _read(self, targets: Any, q0: Any) -> tuple[Any, Any]:
        rows = inputs.read_targets(targets, len(self.frames), self.descent.pose_width)
        return rows, None if q0 is None else inputs.read_q0(q0, rows.shape[0], self.model.nq)

    def _solve(self, rows: Any, q0: Any, options: Options) -> PoseResult:
        """Returns NumPy results for targets on the host, and Warp arrays for those on a GPU."""
        from_host = isinstance(rows, np.ndarray)
        device = resolve_device(self._device if from_host else rows.device, len(rows))
        if from_host and device.is_cpu:
            solve = self._launcher.one if len(rows) == 1 else self._launcher.batch
            return solve(rows, self._default if q0 is None else inputs.on_host(q0), options)
        there = partial(to_wp, dtype=wp.float64, device=device)
        if q0 is None and device.alias not in self._default_on:
            self._default_on[device.alias] = there(self._default)
        q0 = self._default_on[device.alias] if q0 is None else there(q0).to(device)
        result = self._launcher.batch(there(rows), q0, options, wait=from_host)
        return PoseResult(*map(to_numpy, result)) if from_host else result


def _moving(model: mujoco.MjModel, goals: list[FrameGoal], joints: Any) -> JointGroup:
    """Returns those of `joints` that move a frame, or that a constraint ties to one that does."""
    tree = Joints(model)
    chain = tree.moving(goal.frame.body for goal in goals)
    if not isinstance(joints, JointGroup):
        moving = with_tied_joints(tree, chain, tree.independent(joints))
        group = JointGroup(tree, moving, soft=False)
    elif joints.model is model:
        group = joints.subgroup(with_tied_joints(tree, chain, joints.joints))
    else:
        raise InvalidArgument("joints must be a JointGroup of this same model")
    if not group:
        raise InvalidJoint(f"no joint{'' if joints is None else ' in joints'} moves the frames")
    return group


def _mid_range(group: JointGroup) -> np.ndarray:
    """Returns the default q0: mid-range for the joints that move, else `qpos0` within range."""
    q = group.model.qpos0.tolist()
    for joint in group.tree:
        if joint.is_scalar:
            lower, upper = group.range_of(joint)
            centred = joint in group.joints and upper - lower < math.inf
            q[joint.qpos] = 0.5 * (lower + upper) if centred else clip(q[joint.qpos], lower, upper)
    return np.array(group.tree.couple(q))


def _fits(array: Any, shapes: set[tuple[int, ...]]) -> bool:
    return type(array) is np.ndarray and array.shape in shapes and array.dtype.kind == "f"
