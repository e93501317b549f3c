"""The search over a sequence's choices: depth first, and back to the choice that can help.

Each step yields its ways, the best first. When one has none left, it says what an earlier step must
change. A planned way can start anywhere, so only a part's grasp or place can make its goal usable.
The steps between are then passed over.
"""

from collections.abc import Sequence
from typing import Any

from ..point_to_point import check_start_range
from ..result import NotPlanned
from .job import Job, Step, Ways
from .legs import Leg
from .pieces import Piece, State
from .segments import ToPose
from .steps.moves import Choice, Move
from .steps.paths import Path, path_options
from .steps.stops import Stop

_SEED_STEP = 104_729  # between passes


def steps_of(legs: Sequence[Leg], entry: float = 0.0) -> list[Step]:
    """Returns the steps that plan some legs. `entry` is the blend that leads into the first."""
    steps, first, has_choice = list[Step](), 0, False
    for i, leg in enumerate(legs):
        after = legs[i + 1] if i + 1 < len(legs) else None
        if leg.is_stop:
            steps.append(Stop(leg))
        elif leg.kind is ToPose and (after or len(leg.goal) > 1):
            steps.append(Choice(legs, i, has_choice))
            has_choice = True
        elif leg.is_free:
            steps.append(Move(leg, has_choice))
        elif after and after.is_dictated and leg.blend and path_options(leg) == path_options(after):
            continue
        else:
            steps.append(Path(legs[first : i + 1], legs[first - 1].blend if first else entry))
        first = i + 1
    return steps


def solve(job: Job, steps: Sequence[Step], start: State) -> list[Piece] | None:
    """Returns the pieces of all steps, or None. `job.failure` then says why."""
    try:
        check_start_range(job.space.group, start.q[job.space.entries])
    except NotPlanned as failure:
        job.note(failure, steps[0].legs[0], start)
        return None
    trail: list[tuple[Ways, list[Piece]]] = []
    ways = steps[0].ways(job, start)
    change: Any = None  # A generator is begun with None.
    while True:
        try:
            pieces = ways.send(change)
        except StopIteration as spent:
            change = spent.value
            if job.is_late() or not (trail or job.was_cut_short):
                return None
            if trail:
                ways = trail.pop()[0]
                continue
            job.was_cut_short, job.base = False, job.base._replace(seed=job.base.seed + _SEED_STEP)
            ways, change = steps[0].ways(job, start), None
            continue
        trail.append((ways, pieces))
        if len(trail) == len(steps):
            return [piece for _, pieces in trail for piece in pieces]
        step = steps[len(trail)]
        job.reach(step.legs[0].index)
        ways, change = step.ways(job, pieces[-1].after), None
