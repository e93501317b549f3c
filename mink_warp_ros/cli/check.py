"""Compares each solver on each device with MuJoCo, and prints versions and rates."""

import argparse
import importlib.util
import platform
from collections.abc import Callable, Iterator

import mujoco
import numpy as np
import warp as wp

from glass_kernels import jit
from mink_warp_ros import __version__
from mink_warp_ros.cli.trials import ANGLE_TOLERANCE, DISTANCE_TOLERANCE, Outcome, Trials
from mink_warp_ros.exceptions import DeviceError, InvalidArgument
from mink_warp_ros.runtime.devices import find_device

MAX_WORLDS = 1_000_000
_ROW = "{:<8}{:<13}{:>10}{:>12}{:>14}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", action="append", help="cpu or cuda:N (repeatable); by default, every device")
    add("--worlds", type=int, default=4096, metavar="N", help="the batch size (default 4096)")
    add("--collisions", action="store_true", help="also avoid an obstacle (slower to compile)")


def run(arguments: argparse.Namespace) -> int:
    """Prints the report. Returns 1 if a solver is wrong, or cannot run."""
    if not 1 <= arguments.worlds <= MAX_WORLDS:
        raise InvalidArgument(f"--worlds must be 1 to {MAX_WORLDS:,}, not {arguments.worlds}")
    names = arguments.device or jit.devices()
    devices = dict.fromkeys(find_device(name).alias for name in names)
    for name, text in _setup():
        print(f"{name:<15}{text}")
    print(
        f"\nThe built-in arm, {arguments.worlds:,} worlds. By MuJoCo's kinematics, each must end "
        f"within {1e3 * DISTANCE_TOLERANCE:g} mm and {1e3 * ANGLE_TOLERANCE:g} mrad.\n"
    )
    print(_ROW.format("DEVICE", "SOLVER", "WORST mm", "WORST mrad", "PER SECOND", "RESULT"))
    passed = [
        _report(device, name, trial)
        for device in devices
        for name, trial in Trials(device, arguments.worlds).each(arguments.collisions)
    ]
    print(f"\n{sum(passed)} of {len(passed)} checks passed.")
    return 0 if all(passed) else 1


def _report(device: str, name: str, trial: Callable[[], Outcome]) -> bool:
    """Run a trial and print its row. Returns whether it passed."""
    try:
        distance, angle, rate, fault = trial()
        cells = ["-" if error is None else f"{1e3 * error:.4f}" for error in (distance, angle)]
        cells.append(f"{rate:,.0f}")
    except (DeviceError, RuntimeError) as error:  # The second is Warp's: compiler or driver.
        cells, fault = ["-"] * 3, " ".join(str(error).split()) or repr(error)
    print(_ROW.format(device, name, *cells, f"FAILED: {fault}" if fault else "ok"), flush=True)
    return not fault


def _setup() -> Iterator[tuple[str, str]]:
    """Yields a name and a text for each version, the cache's folder, and each device."""
    gpus = [jit.get_device(name) for name in jit.devices() if name != "cpu"]
    toolkit, driver = wp.get_cuda_toolkit_version(), wp.get_cuda_driver_version()
    has_ros = all(map(importlib.util.find_spec, ("rclpy", "mink_warp_ros.msg")))
    yield "mink_warp_ros", f"{__version__}, {'with' if has_ros else 'without'} the ROS nodes"
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    yield "Warp", f"{wp.__version__}, built for {_cuda(toolkit)}"
    yield "MuJoCo", mujoco.__version__
    yield "NumPy", np.__version__
    yield "Kernel cache", str(wp.config.kernel_cache_dir)
    yield "NVIDIA driver", f"supports {_cuda(driver)}" if driver else "none found"
    yield "cpu", f"{jit.default_lanes()} lanes, {jit.get_num_threads()} threads"
    for gpu in gpus:
        yield gpu.alias, f"{gpu.name}, sm_{gpu.arch}, {gpu.total_memory / 2**30:.0f} GiB"
    if driver and toolkit and driver[0] < toolkit[0]:
        advice = "update it or, for CUDA 12, install Warp's +cu12 wheel"
        yield "No GPU", f"the driver is too old for this build of Warp: {advice}"


def _cuda(version: tuple[int, int] | None) -> str:
    return "CUDA {}.{}".format(*version) if version else "the CPU only"
