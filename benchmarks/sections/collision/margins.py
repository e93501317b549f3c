"""How much of each pair's margin the controller's commands keep, among thin obstacles.

Run it as `python -m benchmarks.sections.collision.margins [--runs N] [--robot NAME] [--kinds ...]`.
The last line is the result, as JSON. It exits with 1 if a run keeps less than 80%.
"""

import argparse
import itertools
import json
import sys

import numpy as np

from evaluation.oracles.collisions import ROBOTS
from evaluation.trials.margin_trial import (
    KEPT,
    KINDS,
    MARGIN,
    OWN_MARGINS,
    WHOLE_EVERY,
    MarginTrial,
)

FLEET = 25  # runs in each scene


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="of each kind and jerk setting")
    parser.add_argument("--robot", choices=ROBOTS, help="in place of the built-in arm")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments, rows = parser.parse_args(), []
    trial, seeds = MarginTrial(FLEET, arguments.robot), range(max(arguments.runs // FLEET, 1))
    for kind, jerk_limited in itertools.product(arguments.kinds, (False, True)):
        runs = [run for seed in seeds for run in trial.run(kind, jerk_limited, seed)]
        share, travel, arrived = np.transpose(runs)
        if np.mean(travel > 0) < 0.9:
            raise RuntimeError(f"many of the runs with {kind} did not move")
        rows.append(
            {
                "Commands": kind.capitalize(),
                "Jerk limit": "Yes" if jerk_limited else "No",
                "Runs": len(runs),
                "Inside a margin": f"{np.mean(share < 1):.0%}",
                "Arrived": f"{arrived.mean():.1%}" if kind.startswith("moves") else "",
                "Least share kept": f"{share.min():.1%}",
                "Under 80%": int(np.sum(share < KEPT)),
            }
        )
        print(rows[-1], file=sys.stderr, flush=True)
    small, large = (f"{1e3 * margin:g}" for margin in OWN_MARGINS)
    notes = (
        f"The {arguments.robot or 'built-in arm'} among 14 plates and rods, with each backend in "
        f"turn. The margin is {1e3 * MARGIN:g} mm, and {small} and {large} mm for two obstacles. "
        "A tight end is 0.5 to 5 mm from something, and its distances count as the margins of "
        "its pairs. MuJoCo and coal judge the commanded path, and the whole of every "
        f"{WHOLE_EVERY}th message, braking tail included."
    )
    print(json.dumps({"rows": rows, "notes": notes}))
    return int(any(row["Under 80%"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
