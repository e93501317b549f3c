"""Meshes, clouds and held parts on the verge of contact, judged by coal on the triangles.

Run it as `python -m benchmarks.sections.collision.cells`. The last line is the result, as JSON.
"""

import json
from importlib.metadata import version

import numpy as np

from evaluation.oracles.collisions import ROBOTS
from evaluation.trials.cells import JUDGED_WITHIN, KINDS, Cell

CASES = 5_600  # for each robot and kind


def main() -> None:
    cells, rng, rows = [Cell(robot) for robot in ROBOTS], np.random.default_rng(0), []
    for kind in KINDS:
        verdicts = [cell.judge(kind, rng, CASES) for cell in cells]
        truth, is_free, clearance = map(np.concatenate, zip(*verdicts))
        excess = (clearance - truth)[truth < JUDGED_WITHIN].max()
        rows.append(
            {
                "The arm against": kind,
                "Cases": len(truth),
                "Touching": int(np.sum(truth <= 0)),
                "Within 5 mm": int(np.sum((truth > 0) & (truth < 0.005))),
                "Touching, but called free": int(np.sum(is_free & (truth <= 0))),
                "Widest gap not called free": f"{1e3 * truth[~is_free].max():.3f} mm",
                "`clearance` too large by": f"{1e3 * max(excess, 0.0):.3f} mm",
            }
        )
    notes = (
        f"{' and '.join(ROBOTS)}, half of the cases each, with three new obstacles for every 100. "
        "Each case ends 0 to 15 bisections between a free configuration and one that is not. "
        f"coal {version('coal')} judges the original triangles, and a winding number their insides."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
