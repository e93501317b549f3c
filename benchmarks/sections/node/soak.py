"""Targets at 1 kHz, one in ten malformed: no crash, no limit broken, flat memory.

Run it as `python -m benchmarks.sections.node.soak [--seconds 600]`. The last line is the result, as
JSON.
"""

import argparse
import json

from evaluation.trials.soak import soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600.0)
    seconds = parser.parse_args().seconds
    outcome = soak(seconds)
    row = {
        "Soak": f"{seconds:g} s",
        "Targets": f"{outcome.targets:,}",
        "Rejections reported": f"{outcome.rejections:,}",
        "Trajectories": f"{outcome.trajectories:,}",
        "Limits broken": outcome.broken,
        "Dropped": outcome.dropped,
        "Memory growth": f"{outcome.growth:.2f} MiB",
        "Exit code": outcome.exit_code,
    }
    notes = (
        "ik_node and sim_node with the built-in arm. Every trajectory is held to the position, "
        "velocity and acceleration limits along its splines. Growth is that of private resident "
        "memory over the last four fifths."
    )
    print(json.dumps({"rows": [row], "notes": notes}))


if __name__ == "__main__":
    main()
