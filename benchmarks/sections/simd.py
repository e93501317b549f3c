"""Narrower vectors, and the share of the core's arithmetic peak."""

import numpy as np

from glass_kernels.jit.run.cpu import native_lanes

from .. import page, robots
from ..players.arithmetic import MultiplyAdds
from ..race import Entry, Seat, Workers
from .poses import Queries
from .steps import MINK_WARP, OURS, cases


def lanes(workers: Workers) -> str:
    """The headline rows at each SIMD width that this CPU has."""
    widths = [width for width in (16, 8, 4) if width <= native_lanes()]
    seats = {width: Seat("ours", lanes=width) for width in widths} | {widths[0]: OURS}
    rows = []

    def add(name: str, peer: str, results: dict, items: int, agreement: str) -> None:
        row = {"Work": name, "Peer": f"{peer}, {page.duration(results['peer'].seconds / items)}"}
        for width in widths:
            seconds = results[width].seconds
            ratio = page.number(results["peer"].seconds / seconds)
            row[f"{width} lanes"] = f"{page.duration(seconds / items)}, {ratio}×"
        rows.append(row | {"Between widths": agreement})

    for key in ("arm dls", "arm constrained", "body dls"):
        case = cases()[key]
        results = workers.race({n: case.entry(s) for n, s in (seats | {"peer": MINK_WARP}).items()})
        spread = np.ptp([results[width].answers[-1] for width in widths], axis=0).max()
        items = case.work.steps * case.work.worlds
        add(
            case.name,
            "mink-warp",
            results,
            items,
            f"q within {spread:.1g}" if spread else "the same q",
        )

    queries = Queries(robots.panda_arm())
    entries = {width: queries.entry(seat, "Ours") for width, seat in seats.items()}
    results = workers.race(entries | {"peer": queries.entry(Seat("newton"), "Newton")})
    rate = min(queries.rate(results[width]) for width in widths)
    add("Panda, pose IK", "Newton", results, len(queries.targets), f"at least {rate:.2%} solved")
    return page.tables(rows)


def arithmetic(workers: Workers) -> str:
    """Operations a second in whole steps, with their copying and their calls from Python."""
    peak = Entry(OURS, "arithmetic.MultiplyAdds", {})
    rows = []
    for key in ("arm dls", "arm constrained", "arm lm", "trunk dls", "body dls", "loops dls"):
        case = cases()[key]
        step = case.entry(OURS)
        copying = step._replace(player="arithmetic.TargetsAlone")
        results = workers.race({"step": step, "copying": copying, "peak": peak})
        count = workers.at(OURS).ask("call", "arithmetic.operations", step.arguments)
        rate = count / case.per_world(results["step"])
        most = MultiplyAdds.OPERATIONS / results["peak"].seconds
        copied = results["copying"].seconds / results["step"].seconds
        rows.append(
            {
                "Work": case.name,
                "Time in `set_target`": f"{copied:.0%}",
                "Operations a step": count,
                "G operations/s": rate / 1e9,
                "Peak": most / 1e9,
                "Share": f"{rate / most:.0%}",
            }
        )
    return page.tables(rows)
