"""Registers and spills of each solver kernel at sm_90: ``python -m benchmarks.registers``.

It needs no GPU. Warp compiles to PTX, and NVIDIA's assembler reports on that.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mink_warp_ros as mw

from . import environments, page, robots
from .players.steps import Steps
from .sections.steps import BACKENDS, OURS, cases

ARCH = 90
_REPORTED = {
    "Registers": r"Used (\d+) registers",
    "Stack, B": r"(\d+) bytes stack frame",
    "Spill stores, B": r"(\d+) bytes spill stores",
    "Spill loads, B": r"(\d+) bytes spill loads",
}


def assemble(ptx: Path) -> dict[str, int]:
    """What ``ptxas -v`` says of the most demanding function in a file."""
    ptxas = next(environments.folder("ptxas").rglob("bin/ptxas"))
    command = [ptxas, "-v", f"-arch=sm_{ARCH}", ptx, "-o", ptx.with_suffix(".cubin")]
    status = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    report = status.stderr
    if status.returncode:
        raise RuntimeError(report)
    found = {name: re.findall(text, report) for name, text in _REPORTED.items()}
    return {name: max(map(int, numbers)) for name, numbers in found.items()}


def _row(name: str, compile_for_cuda: Callable[..., Path]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        used = assemble(compile_for_cuda(Path(folder), ARCH, ptx=True))
    return {"Kernel": name} | used


def registers() -> str:
    """A row for pose IK on the arm, and for each backend on the arm and the G1."""
    arm = robots.panda_arm()
    poses = mw.PoseSolver(mw.load_model(arm.urdf), [arm.tip], device="cpu")
    rows = [_row(f"{arm.name}, pose IK", poses.compile_for_cuda)]
    for robot in ("arm", "body"):
        for backend in BACKENDS:
            case = cases()[f"{robot} {backend}"].resized(1)
            player = Steps(**case.entry(OURS).arguments)
            compile_for_cuda = partial(player.solver.compile_for_cuda, player.tasks)
            rows.append(_row(case.name, compile_for_cuda))
    return page.tables(rows)


if __name__ == "__main__":
    print(registers())
