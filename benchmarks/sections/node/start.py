"""Seconds from launching `scripts/ik_node` to its `Ready`, with an empty and a full kernel cache.

Run it as `python -m benchmarks.sections.node.start [--beside CHECKOUT]`. The last line is the
result, as JSON. With `--beside`, the other checkout's node takes turns with ours, in this same
environment.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evaluation.oracles.collisions import ROBOTS, example_robots
from evaluation.rigs.ros_graph import Graph
from evaluation.rigs.ros_support import COMPILED

from ... import page
from ...environments import ROOT

TITLES = {
    "arm": "Built-in arm",
    "ur5": "UR5",
    "panda": "Panda",
    "unchecked": "Panda, with `avoid_collisions` off",
}
WARM_STARTS = 5  # after each cold one
BARE = "import numpy, mujoco, warp, rclpy"


class Start(NamedTuple):
    """Seconds from the launch of a process."""

    ready: float
    compiled: float  # until no kernel is left to build


def cases() -> dict[str, list[str]]:
    """The parameters of each node. All others have their defaults."""
    folder = example_robots()
    checked = "avoid_collisions:=true"  # stated, since a checkout beside ours may default to false

    def robot(name: str) -> list[str]:
        file, frame = ROBOTS[name]
        return [
            f"model:={folder / file}",
            f"frames:=[{frame}]",
            f"package_dirs:=[{folder.parents[1]}]",
        ]

    return {
        "arm": [checked],
        "ur5": [*robot("UR5"), checked],
        "panda": [*robot("Panda"), checked],
        "unchecked": [*robot("Panda"), "avoid_collisions:=false"],
    }


def start(graph: Graph, checkout: Path, parameters: Sequence[str], cache: str) -> Start:
    """Another checkout's node is stopped at `Ready`, since it may never say any more."""
    graph.env |= {"PYTHONPATH": str(checkout), "WARP_CACHE_PATH": cache}
    arguments = [word for parameter in parameters for word in ("-p", parameter)]
    began = time.monotonic()
    node = graph.run("sh", checkout / "scripts" / "ik_node", "--ros-args", *arguments)

    def seconds_until(words: str) -> float:
        while words not in node.output:
            if node.poll() is not None:
                raise RuntimeError(node.output)
            time.sleep(0.005)
        return time.monotonic() - began

    times = Start(seconds_until("Ready"), seconds_until(COMPILED if checkout == ROOT else "Ready"))
    node.stop()
    return times


def bare_start() -> float:
    """Seconds until a new process has imported the libraries that any such node needs."""
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", f"{BARE}, os; os._exit(0)"], check=True)
    return time.monotonic() - began


def measure(graph: Graph, checkouts: list[Path], case: str, rounds: int) -> list[page.Row]:
    starts: dict[str, list[list[Start]]] = defaultdict(lambda: [[] for _ in checkouts])
    bare = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as caches:
            for state in ["empty", *["full"] * WARM_STARTS]:
                bare.append(bare_start())
                for i, checkout in enumerate(checkouts):
                    starts[state][i].append(start(graph, checkout, cases()[case], f"{caches}/{i}"))
    rows = []
    for state, each in starts.items():
        ours, *other = (Start(*map(statistics.median, zip(*times))) for times in each)
        row = {
            "Node": TITLES[case],
            "Kernel cache": state,
            "Ready after": page.duration(ours.ready),
            "Over a bare process": f"{ours.ready / statistics.median(bare):.2f}×",
            "Every kernel after": page.duration(ours.compiled),
        }
        if other:
            row["The other is ready after"] = page.duration(other[0].ready)
            row["Share of its time"] = f"{ours.ready / other[0].ready:.0%}"
        print(*row.values(), sep=" | ", file=sys.stderr)
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="such as a release")
    parser.add_argument("--only", nargs="+", choices=TITLES, default=["ur5", "panda", "unchecked"])
    parser.add_argument("--rounds", type=int, default=1, help="cold starts of each node")
    options = parser.parse_args()
    if options.beside and not (options.beside / "scripts" / "ik_node").is_file():
        parser.error(f"there is no scripts/ik_node in {options.beside}")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    checkouts = [ROOT, *([options.beside.resolve()] if options.beside else [])]

    for checkout in checkouts:  # An installed package has its bytecode.
        for package in ("glass_kernels", "mink_warp_ros"):
            compileall.compile_dir(checkout / package, quiet=1)
    with Graph() as graph:
        graph.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        rows = [r for case in options.only for r in measure(graph, checkouts, case, options.rounds)]
    notes = (
        "Wall-clock time from the launch. At `Ready` the node tracks targets; the planner and the "
        f"other kernels are built behind it. The bare process only runs `{BARE}`. "
        f"Medians of {options.rounds} and {options.rounds * WARM_STARTS} starts."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
