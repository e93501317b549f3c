"""Tracking with collision avoidance, beside mink-warp."""

import itertools
from dataclasses import replace

import mujoco
import numpy as np

from .. import judge, page, robots
from ..players.steps import MARGIN
from ..race import Workers
from ..workloads import Tracking, swaying
from .steps import Case, row

WORLDS = 1024
BOX, SPHERE = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_SPHERE
OBSTACLES = [
    (BOX, (0.55, 0.0, 0.2), (0.25, 0.5, 0.1)),
    (SPHERE, (0.45, 0.25, 0.5), (0.1, 0.0, 0.0)),
    (SPHERE, (0.45, -0.25, 0.5), (0.1, 0.0, 0.0)),
]


def among_obstacles() -> Tracking:
    """The built-in arm sways between a table and two balls, from the starts that are clear.

    The pairs are each moving capsule with each obstacle, and capsules four or more links apart.
    """
    robot = robots.capsule_arm()
    spec = mujoco.MjSpec.from_string(robot.mjcf)
    for shape, position, size in OBSTACLES:
        spec.worldbody.add_geom(type=shape, pos=position, size=size)
    model = spec.compile()
    body = model.geom_bodyid
    pairs = [
        (a, b)
        for a, b in itertools.combinations(range(model.ngeom), 2)
        if body[b] - body[a] >= (4 if body[a] else 3)
    ]
    work = swaying(robot._replace(mjcf=spec.to_xml()), robot.tips, 8 * WORLDS, speed=1.0)
    clear = np.flatnonzero(judge.clearances(model, work.start, pairs) > 2.0 * MARGIN)
    return replace(work.of_worlds(clear[:WORLDS]), pairs=pairs)


def collisions(workers: Workers) -> str:
    """The usual row, and how near each library came to touching."""
    work = among_obstacles()
    case = Case(f"Built-in arm, {len(work.pairs)} pairs", work, "constrained", (30,))
    ours, theirs = case.race(workers)
    distances, least = [], {}
    for name, result in (("ours", ours), ("mink-warp", theirs)):
        clearances = judge.clearances(work.model(), np.concatenate(result.answers), work.pairs)
        least[name] = clearances.min()
        distances.append(
            {
                "Solver": name,
                "Steps that end within two margins": f"{np.mean(clearances < 2.0 * MARGIN):.1%}",
                "Least distance, mm": 1e3 * float(least[name]),
            }
        )
    return page.tables(
        [row(case, ours, theirs, "" if least["ours"] >= 0 else "a collision"), *distances]
    )
