"""Random tracking runs aimed through obstacles and through the robot itself, judged by MuJoCo.

Run it as `python -m benchmarks.sections.collision.safety`. The last line is the result, as JSON.
"""

import json
from typing import Any

import mujoco
import numpy as np

from evaluation.oracles.collisions import JUDGED_EVERY, ROBOTS, Trial


def main() -> None:
    safety: list[dict[str, Any]] = []
    fits: list[dict[str, Any]] = []
    for name in ROBOTS:
        trial, rng = Trial(name, 50), np.random.default_rng(0)
        free, roomy = trial.usable_share(rng, 4000)
        fits.append(
            {
                "Robot": name,
                "Capsules": len(trial.scene.shapes),
                "Loosest": f"{1e3 * max(trial.scene.looseness.values()):.0f} mm",
                "Free poses called free": f"{free:.2%}",
                "With the margin": f"{roomy:.2%}",
            }
        )
        for limited, scenes in ((True, 20), (False, 4)):
            least, pressed, travel = np.hstack([trial.run(rng, limited) for _ in range(scenes)])
            safety.append(
                {
                    "Tracking": f"{name}, {'full speed' if limited else 'no speed limit'}",
                    "Runs": len(least),
                    "Reached a margin": f"{pressed.mean():.0%}",
                    "Median travel": f"{np.median(travel):.1f} rad",
                    "Least distance": f"{1e3 * least.min():.1f} mm",
                    "Penetrations": int(np.sum(least < 0)),
                }
            )
    notes = (
        "The constrained solver at 100 Hz with a 10 mm margin, among a table and six random "
        f"obstacles. MuJoCo {mujoco.__version__} judges the hulls, and coal the triangles where "
        f"those are near, at every step and every {JUDGED_EVERY} rad within longer ones."
    )
    print(json.dumps({"rows": safety + fits, "notes": notes}))


if __name__ == "__main__":
    main()
