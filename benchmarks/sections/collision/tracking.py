"""Tracking with collision avoidance, beside mink-warp."""

import itertools
from dataclasses import replace

import mujoco
import numpy as np

from evaluation.oracles import judge

from ... import page, robots
from ...players.steps import MARGIN
from ...race import Workers
from ...workloads import Tracking, swaying
from ..steps import Case, row

WORLDS = 1024
BOX, SPHERE = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_SPHERE
OBSTACLES = [
    (BOX, (0.55, 0.0, 0.2), (0.25, 0.5, 0.1)),
    (SPHERE, (0.45, 0.25, 0.5), (0.1, 0.0, 0.0)),
    (SPHERE, (0.45, -0.25, 0.5), (0.1, 0.0, 0.0)),
]


def among_obstacles() -> dict[str, Tracking]:
    """The built-in arm sways between a table and two balls, from any start or from tight ones.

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
    work, room = replace(work, pairs=pairs), judge.clearances(model, work.start, pairs)
    clear = np.flatnonzero(room > 2.0 * MARGIN)
    tight = np.sort(clear[np.argsort(room[clear])[:WORLDS]])
    return {
        "any start": work.of_worlds(clear[:WORLDS]),
        f"starts within {1e3 * room[tight].max():.0f} mm": work.of_worlds(tight),
    }


def collisions(workers: Workers) -> str:
    """The usual row, and how near each library came to touching."""
    times, distances = [], []
    for starts, work in among_obstacles().items():
        case = Case(f"{len(work.pairs)} pairs, {starts}", work, "constrained")
        results = case.race(workers)
        ours, theirs = (
            judge.clearances(work.model(), np.concatenate(result.answers), work.pairs)
            for result in results
        )
        times.append(row(case, *results, "" if ours.min() >= 0 else "a collision"))
        distances.append(
            {
                "Work": case.title,
                "Our steps within two margins": f"{np.mean(ours < 2.0 * MARGIN):.0%}",
                "Least distance: ours": f"{1e3 * ours.min():.3f} mm",
                "mink-warp": f"{1e3 * theirs.min():.3f} mm",
            }
        )
    return page.tables(times + distances)
