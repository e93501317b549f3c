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
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evaluation.oracles.collisions import ROBOTS, example_robots
from evaluation.rigs.ros_graph import Graph

from ... import page
from ...environments import ROOT

TITLES = {
    "arm": "Built-in arm",
    "panda": "Panda",
    "unchecked": "Panda, with `avoid_collisions` off",
}
WARM_STARTS = 3  # after each cold one


class Start(NamedTuple):
    """Seconds up to `Ready`."""

    wall: float
    cpu: float  # of all threads


def cases() -> dict[str, list[str]]:
    """The parameters of each node. All others have their defaults."""
    folder, (file, frame) = example_robots(), ROBOTS["Panda"]
    panda = [f"model:={folder / file}", f"frames:=[{frame}]"]
    panda.append(f"package_dirs:=[{folder.parents[1]}]")
    checked = "avoid_collisions:=true"  # stated, since a checkout beside ours may default to false
    unchecked = [*panda, "avoid_collisions:=false"]
    return {"arm": [checked], "panda": [*panda, checked], "unchecked": unchecked}


def start(graph: Graph, checkout: Path, parameters: Sequence[str], cache: str) -> Start:
    graph.env |= {"PYTHONPATH": str(checkout), "WARP_CACHE_PATH": cache}
    arguments = [word for parameter in parameters for word in ("-p", parameter)]
    began = time.monotonic()
    node = graph.run("sh", checkout / "scripts" / "ik_node", "--ros-args", *arguments)
    while "Ready" not in node.output:
        if node.poll() is not None:
            raise RuntimeError(node.output)
        time.sleep(0.005)
    wall = time.monotonic() - began
    ticks = Path(f"/proc/{node.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    node.stop()
    return Start(wall, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"))


def measure(graph: Graph, checkouts: list[Path], case: str, rounds: int) -> list[page.Row]:
    starts: dict[str, list[list[Start]]] = defaultdict(lambda: [[] for _ in checkouts])
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as caches:
            for state in ["empty", *["full"] * WARM_STARTS]:
                for i, checkout in enumerate(checkouts):
                    starts[state][i].append(start(graph, checkout, cases()[case], f"{caches}/{i}"))
    rows = []
    for state, each in starts.items():
        medians = [Start(*map(statistics.median, zip(*times))) for times in each]
        row = {"Node": TITLES[case], "Kernel cache": state}
        for who, median in zip(("Ready after", "The other's"), medians):
            row[who] = f"{page.duration(median.wall)} ({page.duration(median.cpu)} of CPU)"
        if len(medians) > 1:
            row["Share of the other's time"] = f"{medians[0].wall / medians[1].wall:.0%}"
        print(*row.values(), sep=" | ", file=sys.stderr)
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="such as a release")
    parser.add_argument("--only", nargs="+", choices=TITLES, default=["panda", "unchecked"])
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
        "From launch to `Ready`. Every kernel is compiled by then, the planner's too. "
        f"Medians of {options.rounds} and {options.rounds * WARM_STARTS} starts."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
