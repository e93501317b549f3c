"""Chooses the device for a batch. A GPU is used only after it has agreed with the CPU on a test."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.least_squares import LeastSquares
from glass_kernels.vectors import add, sub

from ..exceptions import DeviceError
from ..model.frames import find_frame
from ..model.joints import Joints
from ..model.kinematics import Kinematics, Vector
from ..model.loader import load_model

GPU_FROM = 2048
"""The batch size from which ``device="auto"`` takes the first GPU. One core steps this many arms in
the time that an H100 needs for an upload, a launch and a read-back: see docs/performance.md."""

_TEST_WORLDS = 100  # more than one block of threads, and not a whole number of them
_TEST_STEPS = 4
_TEST_TOLERANCE = 1e-4  # rad; rounding makes the two devices differ by about 1e-6


def resolve_device(device: Any, nworld: int) -> Any:
    """The Warp device for a batch. None is Warp's default; ``"auto"`` goes by the batch size.

    A GPU that fails its self-test raises `DeviceError` if it was named. Otherwise it gives a
    warning, and the CPU is returned.
    """
    is_auto = isinstance(device, str) and device == "auto"
    if is_auto:
        gpus = [name for name in jit.devices() if name != "cpu"]
        device = gpus[0] if gpus and nworld >= GPU_FROM else "cpu"
    found = find_device(device)
    if fault := found.is_cuda and self_test(found.alias):
        message = f"{found.alias} ({found.name}) failed its self-test: {fault}"
        if not (is_auto or device is None):
            raise DeviceError(message)
        warnings.warn(f"{message}. Staying on the CPU.", RuntimeWarning, stacklevel=1)
        return find_device("cpu")
    return found


def find_device(device: Any) -> Any:
    """The Warp device of that name, untested. Raises `DeviceError` if there is none."""
    try:
        return jit.get_device(device)
    except ValueError as error:
        raise DeviceError(f"{error}, auto") from None


@cache
def self_test(gpu: str) -> str:
    """Solves a small batch on a GPU and on the CPU, once in a process. Returns the fault, or ""."""
    model = load_model()
    joints, tool, home = Joints(model), find_frame(model, "tool"), model.key("home").qpos
    target = Kinematics(joints, home.tolist()).pose(tool).position

    def step(_: jit.Scalar, q: Vector) -> Vector:
        kinematics = Kinematics(joints, q)
        tip = kinematics.pose(tool).position
        problem = LeastSquares([0.1] * model.nv, kinematics.world_jacobian(tool.body, tip)[:3])
        return add(q, problem.minimiser([0.0] * model.nv, sub(target, tip)))

    def trace() -> None:
        start = tuple(jit.rows("start", model.nq).load())
        jit.rows("end", model.nq).store(jit.loop(_TEST_STEPS, step, start))

    kernel = jit.Kernel(trace, name="the GPU's self-test")
    starts = home + np.random.default_rng(0).uniform(-0.3, 0.3, (_TEST_WORLDS, model.nq))

    def solve(device: str) -> np.ndarray:
        values = {"start": starts, "end": np.full_like(starts, np.nan)}
        arrays = {name: wp.array(rows, wp.float32, device=device) for name, rows in values.items()}
        jit.Program(kernel, arrays, device=device).run(count=_TEST_WORLDS)
        wp.synchronize_device(device)
        return arrays["end"].numpy()

    expected = solve("cpu")
    try:
        error = abs(solve(gpu) - expected).max()
    except Exception as cause:  # Warp raises several types, and a bare Exception for a failed build
        return " ".join(str(cause).split()) or repr(cause)
    return "" if error <= _TEST_TOLERANCE else f"its angles differ from the CPU's by {error:.3g}"
