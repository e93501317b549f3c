"""Two and four Pandas round one bin, on models of their controllers, judged by coal.

Run it as `python -m benchmarks.sections.shared_cell`. The last line is the result, as JSON.
"""

import argparse
import json
import sys

import numpy as np

import mink_warp_ros as mw
from evaluation.trials import shared_bin as trial

from .. import page


def measure(arms: int, runs: int) -> dict[str, str]:
    """One column of the table. Each goal that was missed is reported on stderr."""
    cell, results = trial.SharedBin(arms), []
    cell.run(runs)  # It loads the kernels.
    for seed in range(runs):
        results.append(result := cell.run(seed))
        for failure in result.failures:
            print(f"{arms} arms, seed {seed}, {failure}", file=sys.stderr, flush=True)
    distances, counted, reached, seconds, in_turns = np.array([each[:5] for each in results]).T
    planning, alone = (np.concatenate([each[i] for each in results]) for i in (5, 6))

    def share(rows: slice) -> str:
        is_whole = np.isfinite(seconds[rows])
        return f"{seconds[rows][is_whole].sum() / in_turns[rows][is_whole].sum():.2f}"

    middle = np.median(planning), np.median(alone)
    return {
        "Runs": f"{runs:,}",
        "Runs in which coal finds a contact": str((distances <= 0).sum()),
        "Least distance of two arms, up to the margin": f"{1e3 * distances.min():.1f} mm",
        "Goals reached, of those that are clear of the other arms' goals": (
            f"{reached.sum():,.0f} of {counted.sum():,.0f}, {reached.sum() / counted.sum():.1%}"
        ),
        "Runs in which every goal is reached": f"{np.isfinite(seconds).sum():,}",
        "Time to finish those, over the arms taking turns": share(slice(None)),
        "The same, as goals of the action; streamed": (
            f"{share(slice(0, None, 2))}; {share(slice(1, None, 2))}"
        ),
        "Planning while another arm moves, median, over planning alone": (
            f"{page.number(middle[0] / middle[1])}× its {page.duration(middle[1])}"
        ),
        "Planning while another arm moves, 95th percentile": page.duration(
            np.percentile(planning, 95)
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    mw.set_num_threads(1)
    runs = parser.parse_args().runs
    two, four = measure(2, runs), measure(4, runs)
    rows = [{"Pandas round one bin": key, "Two": two[key], "Four": four[key]} for key in two]
    notes = (
        f"The bases are {trial.RADIUS} m from the centre of a 600 × 400 mm bin. The limits are "
        f"Franka's, and the margin is {1e3 * trial.MARGIN:g} mm. Each arm has {trial.GOALS} poses "
        "to go to in turn. Those and its start are, with even odds, in the bin or over the table. "
        "The starts are clear of each other, and so are the last poses. "
        f"Its speed factor is {trial.FACTORS[0]} to {trial.FACTORS[1]}, and half the arms are "
        f"paused for {trial.PAUSES[0]} to {trial.PAUSES[1]} s by a factor of 0. Even seeds send "
        "goals to a model of the scaled trajectory controller. Odd ones stream to it, with the "
        "factor as the goal's `speed_scale`. Taking turns is the sum of the arms' times in the "
        "same run with nobody in the way. Those times are simulated, and a plan is ready at the "
        "next tick. Planning is a worker's CPU time for one request, on one thread. coal measures "
        "the meshes after each tick of 10 ms."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
