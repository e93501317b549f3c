"""`Configuration`: the joint positions of a batch of robots that share one model."""

import logging
import math
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any
from weakref import WeakSet

import mujoco
import numpy as np
import warp as wp

from glass_kernels import jit

from .exceptions import InvalidArgument, ModelError, NotWithinConfigurationLimits
from .lie import SE3
from .lie.se3 import pose_values
from .model.frames import find_frame
from .model.joints import BALL, Joints, check_counts
from .model.kinematics import Kinematics
from .model.queries import keyframe, mocap_id
from .runtime.arrays import quick_to_read
from .runtime.devices import resolve_device
from .runtime.inputs import PerWorld, Setting, numbers, scalars, to_numpy
from .runtime.kernels import Recent, traced


def check_size(model: mujoco.MjModel) -> None:
    """Raise `ModelError` unless `model` is an `MjModel` within the limits on dofs and bodies."""
    if not isinstance(model, mujoco.MjModel):
        raise ModelError(
            f"expected a mujoco.MjModel, as from load_model, not {type(model).__name__}"
        )
    check_counts(model.nv, model.nbody)


class Configuration:
    """The joint positions q of `nworld` copies of a model, or *worlds*. q is `qpos0` by default.

    Any q, velocity or pose may be one row or a row per world, as NumPy, Warp, PyTorch or JAX data.
    Getters compute from the live `q`, and return buffers that the same call overwrites next time.
    The model's geometry is baked into kernels, so change it before building a configuration.
    `device` is "cpu", "cuda:N" or "auto", and by default Warp's current device.
    """

    _dt = Setting()

    def __init__(
        self, model: mujoco.MjModel, q: Any = None, nworld: int = 1, device: Any = None
    ) -> None:
        check_size(model)
        if not isinstance(nworld, int | np.integer) or nworld < 1:
            raise InvalidArgument(f"nworld must be a whole number from 1, not {nworld!r}")
        self.model, self.nworld, self.nq, self.nv = model, int(nworld), model.nq, model.nv
        self.joints = Joints(model)
        self.device: str = resolve_device(device, nworld).alias
        self._mocap: dict[int, PerWorld] = {}
        for body in np.flatnonzero(model.body_mocapid >= 0):
            pose = self._mocap[int(model.body_mocapid[body])] = PerWorld(7, "a mocap pose")
            pose.set(np.r_[model.body_quat[body], model.body_pos[body]])
        self._inherited_limits: list[Any] = []  # see `__getstate__`
        self._attach()
        self.update(q)

    def _attach(self) -> None:
        """Create what a pickle leaves out: the arrays on the device, and the cache of programs."""
        self._device = resolve_device(self.device, self.nworld)
        self.cache = Recent()
        """Kernels and solvers that were built for these worlds."""
        self.solvers = WeakSet[Any]()
        """Every solver of these worlds, for `reset`."""
        self._host_copies: list[tuple[Any, Any]] = []
        self._velocity = PerWorld(self.nv, "velocity")
        self._chosen, self._fresh_q = PerWorld(1, "the mask"), PerWorld(self.nq, "q")  # of `reset`
        self._q = PerWorld(self.nq, "q")
        self._q.set(self.model.qpos0)
        self._q_array = quick_to_read(self.array(self._q))

    def __getstate__(self) -> tuple[dict[str, Any], np.ndarray]:
        """A copy lacks the solvers that `solve_ik` kept, so it resets their limits itself."""
        kept = [solver for solver in self.cache.values() if solver in self.solvers]
        limits = [limit for solver in kept for limit in solver.limits if limit.has_memory]
        attached = {"_device", "cache", "solvers", "_host_copies", "_q_array"}
        attached |= {"_velocity", "_chosen", "_fresh_q", "_q"}
        state = {k: v for k, v in vars(self).items() if k not in attached}
        state["_inherited_limits"] = list(dict.fromkeys(self._inherited_limits + limits))
        return state, to_numpy(self.q)

    def __fingerprint__(self) -> dict[str, Any]:
        """A kernel does not depend on which other solvers there are."""
        return vars(self) | dict.fromkeys(("solvers", "_host_copies"))

    def __setstate__(self, state: tuple[dict[str, Any], np.ndarray]) -> None:
        vars(self).update(state[0])
        self._attach()
        self.update(state[1])

    q: Any = property(attrgetter("_q_array"), doc="The live (nworld, nq) Warp array.")

    def update(self, q: Any = None) -> None:
        """Set q. Without an argument it does nothing, since nothing derived from q is cached."""
        if q is not None:
            self._q.set(q, self.nworld)

    def update_from_keyframe(self, key_name: str) -> None:
        """Set every world's q from a keyframe."""
        self.update(keyframe(self.model, key_name))

    def reset(self, mask: Any, q: Any = None) -> None:
        """Start some worlds afresh: set their q, and clear what solvers and limits remember.

        Inputs, such as targets, costs and held joints, stay as they are.

        Args:
            mask: (nworld,), true for the worlds to reset.
            q: One row, or a row per world, of which the chosen are read. On the host it may also
                be a row per chosen world. By default `qpos0`.
        """
        mask, q = self._read_mask(mask), scalars(self.model.qpos0 if q is None else q)
        if isinstance(mask, np.ndarray) and not isinstance(q, wp.array):
            q = numbers(q, "q", InvalidArgument)
            q = q.reshape(0, self.nq) if q.shape == (0,) and not mask.any() else q
            if q.shape == (np.count_nonzero(mask), self.nq):
                rows, q = q, np.zeros((self.nworld, self.nq))
                q[mask[:, 0]] = rows
        self._fresh_q.set(q, self.nworld)
        self._chosen.set(mask, self.nworld)

        def trace() -> None:
            chosen = self._chosen.load()[0] != 0.0
            self._q.store(jit.choose(chosen, self._fresh_q.load(), self._q.load()))
            for limit in self._inherited_limits:
                limit.forget(chosen)

        self.cache.find("reset", lambda: self.program(trace, {})).run()
        for solver in list(self.solvers):
            solver.forget(self._chosen)

    def _read_mask(self, mask: Any) -> Any:
        """The mask as one column: booleans on the host, or a Warp array on a GPU."""
        if not isinstance(mask := scalars(mask), wp.array):
            mask = numbers(mask, "the mask", InvalidArgument)
        on_host = isinstance(mask, np.ndarray)
        if mask.shape not in ((self.nworld,), (self.nworld, 1)):
            raise InvalidArgument(
                f"the mask must be true or false for each world, with shape ({self.nworld},), "
                f"not {mask.shape}"
            )
        if on_host and ((mask != 0) & (mask != 1)).any():
            raise InvalidArgument("the mask must be true or false for each world, and not indices")
        return (mask != 0 if on_host else mask.contiguous()).reshape((self.nworld, 1))

    def check_limits(self, tol: float = 1e-6, safety_break: bool = True) -> None:
        """Raise `NotWithinConfigurationLimits` if a joint of any world is out of range, or NaN.

        `tol` is in radians or metres. Without `safety_break` it logs a warning instead.
        """
        q = to_numpy(self.q)
        for joint in self.joints:
            if not joint.limited:
                continue
            value = q[:, joint.qpos]
            lower, upper = np.array([joint.lower, joint.upper], np.float32).tolist()
            if joint.type == BALL:
                w, *xyz = q[:, joint.quaternion].T
                value, lower = 2.0 * np.arctan2(np.linalg.norm(xyz, axis=0), abs(w)), 0.0
            outside = np.flatnonzero(~((lower - value <= tol) & (value - upper <= tol)))
            if len(outside):
                message = (
                    f"joint {joint.name or joint.id!r} is at {value[outside[0]]:.7g} in world "
                    f"{outside[0]}, outside its limits [{lower:.7g}, {upper:.7g}]; "
                    f"it is outside in {len(outside)} of {self.nworld} worlds"
                )
                if safety_break:
                    raise NotWithinConfigurationLimits(message)
                logging.getLogger(__package__).warning(message)

    def set_mocap_pose(self, body_name: str, wxyz_xyz: Any) -> None:
        """Place a mocap body at a pose in the world frame, or at one for each world."""
        self._mocap[mocap_id(self.model, body_name)].set(pose_values(wxyz_xyz), self.nworld)

    def get_transform_frame_to_world(self, frame_name: str | int, frame_type: str) -> Any:
        """(nworld, 7): the pose of a frame, as wxyz_xyz."""
        return self.get_transform(frame_name, frame_type, 0, "body")

    def get_transform_frame_to_world_se3(self, frame_name: str | int, frame_type: str) -> SE3:
        """The pose of a frame in the batch's first world, as an `SE3` on the host."""
        pose = self.get_transform_frame_to_world(frame_name, frame_type)
        return SE3(to_numpy(pose)[0].astype(np.float64))

    def get_transform(
        self, frame_name: str | int, frame_type: str, root_name: str | int, root_type: str
    ) -> Any:
        """(nworld, 7): the pose of a frame in another, ``T_root⁻¹ T_frame``."""

        def pose(kinematics: Kinematics) -> Any:
            frame = kinematics.pose(find_frame(self.model, frame_name, frame_type))
            root = kinematics.pose(find_frame(self.model, root_name, root_type))
            return frame.relative_to(root).wxyz_xyz()

        return self.evaluate((frame_name, frame_type, root_name, root_type), [(7,)], pose)[0]

    def get_frame_jacobian(self, frame_name: str | int, frame_type: str) -> Any:
        """(nworld, 6, nv): a frame's linear, then angular velocity per dof, in its own axes."""

        def jacobian(kinematics: Kinematics) -> Any:
            return kinematics.jacobian(find_frame(self.model, frame_name, frame_type))

        return self.evaluate((frame_name, frame_type), [(6, self.nv)], jacobian)[0]

    def get_center_of_mass(self) -> Any:
        """(nworld, 3): the centre of mass of body 1 and its descendants, in metres."""
        return self.evaluate("com", [(3,)], Kinematics.center_of_mass)[0]

    def set_integration_dt(self, dt: float) -> None:
        """Store the dt, in seconds, that `integrate_inplace` uses when it is given none."""
        if not math.isfinite(dt):
            raise InvalidArgument(f"dt must be finite, not {dt}")
        self._dt = dt

    def integrate(self, velocity: Any, dt: float | None) -> Any:
        """(nworld, nq): q after `dt` seconds at `velocity`. The configuration stays as it is."""
        if dt is not None:
            self.set_integration_dt(dt)
        elif not hasattr(self, "_dt"):
            raise InvalidArgument("no dt is stored yet: pass one, or call set_integration_dt")
        self._velocity.set(velocity, self.nworld)

        def advanced(kinematics: Kinematics) -> Any:
            step = [self._dt * v for v in self._velocity.load()]
            return self.joints.integrate(kinematics.q, step)

        return self.evaluate("integrate", [(self.nq,)], advanced)[0]

    def integrate_inplace(self, velocity: Any, dt: float | None = None) -> None:
        """Advance q by `dt` seconds at `velocity`; by default, by the last dt."""
        self.update(self.integrate(velocity, dt))

    def array(self, values: PerWorld) -> Any:
        """The live Warp array of a per-world input, such as a task's `target`, for these worlds."""
        return values.array_for(self._device, self.nworld)

    def host_view(self, array: Any) -> np.ndarray:
        """A live Warp array as writable NumPy. On a GPU this is a copy, which `upload` sends."""
        if not array.device.is_cpu:
            self._host_copies.append((array, copy := array.to("cpu")))
            return copy.numpy()
        return array.numpy()

    def upload(self) -> None:
        """Send what was written to every `host_view` to the device."""
        for array, copy in self._host_copies:
            wp.copy(array, copy)

    def trace_kinematics(self) -> Kinematics:
        """One world's traced kinematics at its present q, for use in a `program`."""
        return Kinematics(self.joints, self._q.load(), lambda i: self._mocap[i].load())

    def trace_update(self, q: list[jit.Scalar]) -> None:
        """Store one world's traced q, for use in a `program`."""
        self._q.store(q)

    def program(
        self, trace: Callable[[], object], arrays: dict[Any, Any], name: str | None = None
    ) -> jit.Program:
        """Return the function `trace` as a program that runs once for each of these worlds."""
        arrays = {self._q: self._q_array, **arrays}  # q stays in place, so no launch need check it
        return jit.Program(traced(trace, name), arrays, self.nworld, self._device)

    def evaluate(
        self, key: Hashable, shapes: Sequence[tuple[int, ...]], formula: Callable[[Kinematics], Any]
    ) -> list[Any]:
        """Run `formula` in every world, and return its scalars in arrays of (nworld, *shape).

        It is traced once for each `key`.
        """

        def build() -> jit.Program:
            def trace() -> None:
                values = iter(jit.flatten(formula(self.trace_kinematics())))
                for i, width in enumerate(map(math.prod, shapes)):
                    jit.rows(i, width).store([next(values) for _ in range(width)])

            outputs = [wp.zeros((self.nworld, *shape), float, self.device) for shape in shapes]
            return self.program(trace, dict(enumerate(outputs)))

        program = self.cache.find(key, build)
        program()
        return [program.arrays[i] for i in range(len(shapes))]
