"""The two arms of the example robot cross in front of it, with random pauses and speed factors."""

import numpy as np

SIDES = ("left", "right")


def _clear_state(rig, rng):
    """Both arms reach forwards and mostly inwards, and keep the margin."""
    for _ in range(1000):
        q = np.zeros(rig.model.nq)
        for first, sign in ((1, -1), (8, 1)):
            low, high = [-1.4, -0.3, -0.3, -1.8, -1, -1, -1], [0.0, 0.3, 1.3, -0.4, 1, 1, 1]
            q[first : first + 7] = rng.uniform(low, high) * [1, sign, sign, 1, 1, 1, 1]
        if rig.scene.clearance(q, stretched=True) > rig.scene.margin:
            return q
    raise AssertionError("no state keeps the margin")


def crossing_goals(rig, seeds, as_goals):
    """Returns the outcome of every move, and the least distance of the arms in metres."""
    outcomes, least = [], np.inf
    for seed in seeds:
        rng = np.random.default_rng(seed)
        start, end = _clear_state(rig, rng), _clear_state(rig, rng)
        rig.reset(start, as_goals)
        moves = [rig.start(side, end) for side in SIDES]
        for side in rng.choice(SIDES, 2):
            rig.run(rng.uniform(0.05, 0.5))
            if as_goals and rng.random() < 0.5:
                rig.drives[side].factor = rng.uniform(0.3, 1.0)
                continue
            rig.controllers[side].pause(True)
            rig.run(rng.uniform(0.1, 1.0))
            rig.controllers[side].pause(False)
        outcomes += rig.finish(*moves)
        least = min(least, rig.least_distance(*SIDES))
    return outcomes, least
