"""Run the comparisons and write their results into docs/performance.md."""

import argparse
import datetime
import os
import platform
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

from glass_kernels import jit
from glass_kernels.jit.run.cpu import native_lanes

from . import environments, page, registers
from .race import Workers
from .sections import gpu, poses, scaling, scripts, simd, single, steps
from .sections.collision import tracking

PAGE = environments.ROOT / "docs" / "performance.md"
WITH_PROBLEMS = ("planning", "vamp")
ON_REQUEST = ("soak", "gpu", *WITH_PROBLEMS)


def sections(
    workers: Workers, folder: Path, problems: Path | None = None
) -> dict[str, Callable[[], str]]:
    """What fills each block of the page. Pictures go under `folder`."""
    return {
        "steps": partial(steps.steps, workers),
        "single": partial(single.single, workers),
        "batches": partial(scaling.batches, workers, folder),
        "poses": partial(poses.poses, workers),
        "rates": partial(scripts.run, "pose_rates"),
        "collisions": partial(tracking.collisions, workers),
        "safety": partial(scripts.run, "collision.safety"),
        "margins": partial(scripts.run, "collision.margins"),
        "cells": partial(scripts.run, "collision.cells"),
        "scenes": partial(scripts.run, "collision.speed"),
        "edits": partial(scripts.run, "collision.edits"),
        "map": partial(scripts.run, "collision.voxel_map"),
        "vamp": partial(scripts.run, "plan_speed", arguments=[str(problems)]),
        "planning": partial(scripts.run, "planning", arguments=[str(problems)]),
        "sequences": partial(scripts.run, "sequences"),
        "shared": partial(scripts.run, "shared_cell"),
        "threads": partial(scaling.threads, workers),
        "lanes": partial(simd.lanes, workers),
        "arithmetic": partial(simd.arithmetic, workers),
        "memory": partial(scaling.memory, workers),
        "startup": partial(scaling.startup, workers),
        "operators": partial(scripts.run, "operators"),
        "node": partial(scripts.run, "node.avoidance", "node.cloud", "node.fleet"),
        "cameras": partial(scripts.run, "node.cameras", "node.wrist_camera"),
        "latency": partial(scripts.run, "node.latency"),
        "launch": partial(scripts.run, "node.start"),
        "moves": partial(scripts.run, "node.move_latency", "node.replanning"),
        "moveit": partial(scripts.run, "node.move_group"),
        "teleoperation": partial(scripts.run, "node.teleoperation"),
        "soak": partial(scripts.run, "node.soak"),
        "registers": registers.registers,
        "gpu": partial(gpu.gpu, workers),
    }


def provenance(section: str) -> str:
    """When, at which commit and on what a block was measured. Each can be run alone."""
    # A virtual machine may give several generations one name. The numbers tell them apart.
    fields = r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)"
    cpu = re.search(fields, Path("/proc/cpuinfo").read_text())
    machine = [
        f"{cpu[3]} (family {cpu[1]}, model {cpu[2]})" if cpu else platform.machine(),
        f"{len(os.sched_getaffinity(0))} cores",
        f"{native_lanes()} lanes",
        f"load average {os.getloadavg()[0]:.1f}",
        *([jit.get_device("cuda:0").name] if section == "gpu" else []),
        f"Python {platform.python_version()}",
        f"Warp {metadata.version('warp-lang')}",
    ]
    git = ["git", "rev-parse", "--short", "HEAD"]
    commit = subprocess.run(git, cwd=environments.ROOT, capture_output=True, text=True).stdout
    when = f"{commit.strip() or 'no commit'}, {datetime.date.today()}"
    return f"<sub>`--only {section}` at {when}: {', '.join(machine)}.</sub>"


def parse(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    add, listed = parser.add_argument, {"nargs": "+", "choices": names, "metavar": "SECTION"}
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda runs the section gpu")
    add("--only", **listed, help=f"of {', '.join(names)}; by default not {', '.join(ON_REQUEST)}")
    add("--skip", **listed, default=[], help="sections to leave as they are")
    add("--page", type=Path, default=PAGE, help="write into this copy of the page")
    add("--robots", type=Path, metavar="DIR", help="print the step rows for its MJCF files instead")
    add("--problems", type=Path, metavar="DIR", help="for the sections planning and vamp")
    options = parser.parse_args()
    usual = ["gpu"] if options.device == "cuda" else [n for n in names if n not in ON_REQUEST]
    options.only = [name for name in options.only or usual if name not in options.skip]
    if (options.device == "cuda" or "gpu" in options.only) and "cuda:0" not in jit.devices():
        parser.error("there is no CUDA device here; valid devices: cpu")
    if options.robots and not any(options.robots.glob("*.xml")):
        parser.error(f"there is no .xml file in {options.robots}")
    if set(WITH_PROBLEMS) & set(options.only) and not options.problems:
        parser.error("the sections planning and vamp need --problems")
    if "vamp" in options.only and "VAMP_PYTHON" not in os.environ:
        parser.error("the section vamp needs VAMP_PYTHON: an interpreter that can import vamp")
    options.problems = options.problems and options.problems.resolve()
    if not options.page.is_file():
        parser.error(f"{options.page} is not a file; make it a copy of {PAGE}")
    return options


def main() -> int:
    """Exits with 1 if a section cannot run."""
    failed = []
    with Workers() as workers:
        options = parse(list(sections(workers, PAGE.parent)))
        if options.robots:
            device = "cuda:0" if options.device == "cuda" else "cpu"
            print(steps.steps_of_files(workers, sorted(options.robots.glob("*.xml")), device))
            return 0
        for name in options.only:
            print(f"== {name}", flush=True)
            start = time.monotonic()
            try:
                text = sections(workers, options.page.resolve().parent, options.problems)[name]()
            except scripts.Skipped as reason:
                print(f"Skipped, and it keeps its figures: {reason}.\n", flush=True)
                continue
            except Exception:  # One broken peer must not cost the rest of a long run.
                traceback.print_exc()
                failed.append(name)
                continue
            page.write(options.page, name, f"{text}\n\n{provenance(name)}")
            print(f"{text}\n({time.monotonic() - start:.0f} s)\n", flush=True)
    if failed:
        print(f"These sections failed, and keep their figures: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
