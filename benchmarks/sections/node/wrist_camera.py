"""Moves through clutter that only a wrist camera has seen: how many touch it, and how many arrive.

Run it as `python -m benchmarks.sections.node.wrist_camera`. The last line is the result, as JSON.
"""

import json
import sys

from evaluation.rigs.camera_rig import LATENCY, Watched
from evaluation.rigs.driver_rig import DriverRig
from evaluation.trials.wrist_camera import GOAL_CLEARANCE, run_scene

SCENES, MOVES = 20, 10


def main() -> None:
    rigs = [Watched(DriverRig(move_output=output)) for output in ("stream", "action")]
    runs = [run for seed in range(SCENES) for run in run_scene(rigs[seed % 2], seed, MOVES)]
    for run in runs:
        if not run.arrived or run.to_seen <= 0 or run.touched_anything or run.stops:
            print(run, file=sys.stderr)
    row = {
        "With a wrist camera": f"{len(runs)} moves",
        "Direct way blocked": sum(run.is_obstructed for run in runs),
        "Touched what was once seen": sum(bool(run.to_seen <= 0) for run in runs),
        "Least distance from that": f"{1e3 * min(run.to_seen for run in runs):.1f} mm",
        "Touched anything": sum(run.touched_anything for run in runs),
        "Goals reached": sum(run.arrived for run in runs),
        "Planned again": sum(run.plans > 1 for run in runs),
        "Stopped on the way": sum(run.stops > 0 for run in runs),
    }
    notes = (
        f"The built-in arm with default parameters, on a simulated clock, in {SCENES} scenes of a "
        "floor and six boxes, posts or balls that it is not told of. In each it looks from side to "
        f"side once, and then goes to poses at least {100 * GOAL_CLEARANCE:.0f} cm from them, as "
        "goals in half the scenes and as a stream in the rest. MuJoCo renders 160 × 120 pixels "
        f"over 70° at 15 Hz, which arrive {1e3 * LATENCY:.0f} ms late, with 2 mm of noise at 1 m, "
        "5% holes and flying pixels. The judge measures from the true place of each pixel that had "
        "a reading, from the moment it was taken."
    )
    print(json.dumps({"rows": [row], "notes": notes}))


if __name__ == "__main__":
    main()
