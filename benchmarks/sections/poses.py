"""Pose IK beside cartan, OptIK, TRAC-IK and Newton."""

import numpy as np

from evaluation.oracles import judge

from .. import environments, page, robots
from ..race import Entry, Result, Seat, Workers
from ..robots import Arm

TARGETS = 10_000
PEERS = {"cartan": "Cartan", "optik": "Optik", "tracik": "TracIk", "newton": "Newton"}
SOLVE_RATE = 0.9995


class Queries:
    """The tip's poses at uniform random joints, to be solved from the middle of the ranges."""

    def __init__(self, arm: Arm, count: int = TARGETS) -> None:
        self.arm, self.model = arm, arm.model()
        q = np.random.default_rng(0).uniform(*self.model.jnt_range.T, (count, self.model.nq))
        self.targets = judge.locate(self.model, q, (arm.tip, "body"))

    def entry(self, seat: Seat, player: str, device: str = "cpu") -> Entry:
        arguments = {
            "urdf": str(self.arm.file()),
            "base": self.arm.base,
            "tip": self.arm.tip,
            "targets": self.targets,
            "seed": self.model.jnt_range.mean(axis=1),
            "tolerances": (judge.POSITION_TOLERANCE, judge.ORIENTATION_TOLERANCE),
            "device": device,
        }
        return Entry(seat, f"poses.{player}", arguments)

    def rate(self, result: Result) -> float:
        """The share of the answers that the judge accepts."""
        q = np.concatenate(result.answers)
        return float(judge.solved(self.model, self.arm.tip, q, self.targets).mean())

    def per_target(self, result: Result) -> str:
        return page.duration(result.seconds / len(self.targets))

    def ratio(self, ours: Result, theirs: Result) -> dict[str, str]:
        fault = "" if self.rate(ours) >= SOLVE_RATE else f"under {SOLVE_RATE:.2%} solved"
        return page.ratio(theirs.seconds / ours.seconds, fault)


def poses(workers: Workers) -> str:
    """A batch of targets, and the same targets one per call."""
    rows, ours = [], {"Ours": "all at once", "OursOneByOne": "one per call"}
    for arm in (robots.panda_arm(), robots.ur5_arm()):
        queries = Queries(arm)
        entries = {player: queries.entry(Seat("ours"), player) for player in ours}
        entries |= {peer: queries.entry(Seat(peer), player) for peer, player in PEERS.items()}
        results = workers.race(entries)
        fastest = min((results[peer] for peer in PEERS), key=lambda result: result.seconds)
        for name, result in results.items():
            row = {
                "Arm": arm.name,
                "Solver": f"ours, {ours[name]}" if name in ours else environments.title(name),
                "Per target": queries.per_target(result),
                "Solved": f"{queries.rate(result):.2%}",
            }
            rows.append(row | (queries.ratio(result, fastest) if name in ours else {"Ratio": None}))
    settings = [f"- {environments.title(peer)}: {results[peer].settings}." for peer in PEERS]
    return "\n".join([page.tables(rows), "", f"- Ours: {results['Ours'].settings}.", *settings])
