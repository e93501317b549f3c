"""Registers and spills of each solver kernel at sm_90: ``python -m benchmarks.registers``.

It needs no GPU. Warp compiles to PTX, and NVIDIA's assembler reports on that.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from . import environments, page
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
    return {name: max(map(int, re.findall(text, report))) for name, text in _REPORTED.items()}


def registers() -> str:
    """A row for each backend, on the arm and on the humanoid."""
    rows = []
    for robot in ("arm", "body"):
        for backend in BACKENDS:
            case = cases()[f"{robot} {backend}"].resized(1)
            player = Steps(**case.entry(OURS).arguments)
            with tempfile.TemporaryDirectory() as folder:
                used = assemble(
                    player.solver.compile_for_cuda(player.tasks, Path(folder), ARCH, True)
                )
            target = {"Target": "no spills", "Result": used["Spill stores, B"] == 0}
            rows.append(
                {"Kernel": case.name} | used | (target if robot == "arm" else dict.fromkeys(target))
            )
    return page.tables(rows)


if __name__ == "__main__":
    print(registers())
