"""`Motion`: what the viewer shows of a plan, of its failure, or of a given trajectory."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ..collision import CollisionScene
from ..collision.snapshot.rules import ALLOWED
from ..collision.snapshot.snapshot import Snapshot
from ..exceptions import MinkWarpError
from ..planning.assumptions import Assumed, Scenes
from ..planning.point_to_point import joined
from ..planning.result import FOUND, MotionResult, PlanStatus, named
from ..planning.sequence.outcome import clearance_of
from ..planning.stretches import Planned, under_way
from ..trajectory import Trajectory

_SAMPLES = 2000  # of a given trajectory, beside its knots


class Step(NamedTuple):
    """One result of a job.

    Attributes:
        where: Goes before its message, as in "at pose 3, ".
        goal: The (frames, 7) poses that it was to end at, if those are known.
    """

    result: MotionResult
    where: str = ""
    goal: np.ndarray | None = None


Job = Callable[[], Sequence[Step]]
"""Plans moves that follow one another, up to the first that fails."""


class Motion(NamedTuple):
    """A trajectory with its figures, or the reason why there is none.

    Attributes:
        sentence: What to tell the user.
        pair: The links or obstacles that a failure blames.
        seconds: How long planning took. None for a trajectory that was given.
        clearance: The least distance in metres, or None if nothing is checked.
        from_obstacles: The same without the pairs of two links, or None if there is no obstacle.
        goal: The (frames, 7) poses that a failed move was to end at, if those are known.
    """

    sentence: str
    trajectory: Trajectory | None = None
    status: PlanStatus = PlanStatus.SUCCESS
    pair: tuple[str, ...] = ()
    seconds: float | None = None
    clearance: float | None = None
    from_obstacles: float | None = None
    goal: np.ndarray | None = None

    @property
    def duration(self) -> float:
        return self.trajectory.duration if self.trajectory else 0.0

    @property
    def has_failed(self) -> bool:
        return self.status is not PlanStatus.SUCCESS

    def assumed(self, time: float) -> Assumed | None:
        """Returns how a sequence has changed the scene by this time, as by taking a part."""
        if not isinstance(self.trajectory, Planned) or not self.trajectory.stretches:
            return None
        return self.trajectory.stretches[under_way(self.trajectory.stretches, time)].assumed


def planned(job: Job, scene: CollisionScene | None) -> Motion:
    """Runs a job, and returns its motion or its failure. The scene must be frozen."""
    began = perf_counter()
    try:
        steps = job()
    except MinkWarpError as error:  # A sequence's part may have been removed.
        return Motion(sentence(str(error)), status=PlanStatus.BAD_ARGUMENT)
    seconds = perf_counter() - began
    last, where, goal = steps[-1]
    if not last.success:
        text = sentence(where + last.message)
        return Motion(text, None, last.status, last.pair, seconds, goal=goal)
    results = [step.result for step in steps]
    remarks = [where + each.message for each, where, _ in steps if each.message != FOUND]
    distances = [each.clearance for each in results if each.clearance is not None]
    trajectory = joined([each.trajectory for each in results if each.trajectory])
    from_obstacles = None
    if scene and scene.obstacles:
        from_obstacles = clearance_of(scene, _obstacles_only(scene), (), trajectory)
    return Motion(
        " ".join(map(sentence, remarks or [FOUND])),
        trajectory,
        seconds=seconds,
        clearance=min(distances, default=None),
        from_obstacles=from_obstacles,
    )


def given(trajectory: Trajectory, scene: CollisionScene | None) -> Motion:
    """Returns a caller's trajectory, which starts at time 0, with its clearance at samples.

    It may come from anywhere, so it is not taken to be clear.
    """
    motion = Motion("This is the given motion.", trajectory)
    if not scene:
        return motion
    times = np.union1d(np.linspace(0.0, motion.duration, _SAMPLES), trajectory.times)
    rows, scenes = trajectory.at(times)[0], Scenes(scene.snapshot.seen_from(0))
    groups = dict[Assumed | None, list[int]]()
    for row, time in enumerate(times.tolist()):
        groups.setdefault(motion.assumed(time), []).append(row)
    nearest = []
    for assumed, some in groups.items():
        if assumed:  # A part and what it rests on do not count.
            resting = tuple(each._replace(shift=None) for each in assumed.resting)
            assumed = assumed._replace(resting=resting)
        with scene.as_in(scenes.snapshot(assumed)):
            distances = scene.clearance(rows[some], exact=True)
            row = some[distances.argmin()]
            nearest.append((float(distances.min()), times.item(row), scene.nearest(rows[row])[1:]))
    least, time, pair = min(nearest)
    if least > 0.0:
        return motion._replace(clearance=least)
    text = f"The given motion collides at {time:.2f} s: {named(pair)} touch."
    return Motion(text, trajectory, PlanStatus.CANNOT_FOLLOW, pair, clearance=least)


def _obstacles_only(scene: CollisionScene) -> Snapshot:
    """Returns a snapshot in which links may touch. Two that are built close hide every obstacle."""
    draft, body = scene.snapshot.draft(), scene.model.geom_bodyid.tolist()
    for pair in {frozenset((body[a], body[b])) for a, b in scene.geom_pairs}:
        draft.set_rule(pair, ALLOWED)
    return scene.snapshot.after(draft).seen_from(0)


def sentence(message: str) -> str:
    """Returns one of the package's messages with a capital and a full stop."""
    return f"{message[:1].upper()}{message[1:].removesuffix('.')}."
