"""Runs of the node's controller through obstacles and through the robot, with braking tails.

Run it as `python -m benchmarks.sections.node.avoidance [--runs N]`. The last line is the result, as
JSON.
"""

import argparse
import json

import numpy as np

from evaluation.oracles.collisions import ROBOTS
from evaluation.trials.control_trial import ACCELERATION, TAIL_EVERY, Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="shared between the two arms")
    scenes, rows = max(parser.parse_args().runs // (50 * len(ROBOTS)), 1), []
    for name in ROBOTS:
        trial, rng = Trial(name, 50), np.random.default_rng(0)
        least, pressed, speed, _ = np.hstack([trial.run(rng) for _ in range(scenes)])
        if np.mean(speed > 0) < 0.9:
            raise RuntimeError(f"most of the {name}'s runs did not move")
        rows.append(
            {
                "Trajectories": name,
                "Runs": len(least),
                "Reached a margin": f"{pressed.mean():.0%}",
                "Reached a speed limit": f"{np.mean(speed > 0.99):.0%}",
                "Least distance": f"{1e3 * least.min():.1f} mm",
                "Penetrations": int(np.sum(least < 0)),
            }
        )
    notes = (
        f"ik_node's controller at about 100 Hz, {ACCELERATION:g} rad/s² and a 10 mm margin. "
        "MuJoCo and coal judge the original meshes along the commanded path, and along the whole "
        f"of every {TAIL_EVERY}th message, braking tail included."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
