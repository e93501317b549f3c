"""Moves on whose path an obstacle appears: how many touch it, and how many have to stop.

Run it as `python -m benchmarks.sections.node.replanning`. The last line is the result, as JSON.
"""

import json

from evaluation.rigs.move_rig import MoveRig
from evaluation.trials.replanning import PLANNING_TIME, STOPPED, run_with_a_sudden_obstacle

RUNS = 200


def main() -> None:
    rig = MoveRig().reset()
    runs = [run_with_a_sudden_obstacle(rig, seed) for seed in range(RUNS)]
    row = {
        "Obstacle appears": f"{RUNS} runs",
        "Touched": sum(run.least_distance <= 0 for run in runs),
        "Arrived": sum(run.arrived for run in runs),
        "Without stopping": sum(run.arrived and not run.stopped for run in runs),
        "Largest share of a limit": f"{max(run.peak for run in runs):.3f}",
    }
    notes = (
        "The built-in arm with default limits, on a simulated clock, under a model of "
        "joint_trajectory_controller at 500 Hz. A ball of 3 to 8 cm radius appears on the tool's "
        "path, beyond the distance that 50 ms and a stop take, and clear of the goal. Each plan is "
        f"held back by {1e3 * PLANNING_TIME:.0f} ms or more. The arm has stopped if every joint "
        f"is ever slower than {STOPPED} rad/s on the way. MuJoCo judges the distances."
    )
    print(json.dumps({"rows": [row], "notes": notes}))


if __name__ == "__main__":
    main()
