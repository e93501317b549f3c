"""Plans the steps of a job, and turns what comes of that into a `MotionResult`."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress, takewhile

from ...collision import CollisionScene
from ...collision.snapshot.snapshot import Snapshot
from ...exceptions import choices
from ..assumptions import Placed, Scenes
from ..clearance import least_distance
from ..result import FOUND, MotionResult, NotPlanned, PlanStatus
from ..stretches import Planned, alike
from .bridges import Bridge, bridges
from .job import Job, Step
from .legs import Leg
from .pieces import Piece, State
from .search import solve
from .timeline import Timeline

_REMARKS = 3  # the most in one message


def outcome(
    job: Job, steps: Sequence[Step], start: State, done: Sequence[int] = ()
) -> MotionResult:
    """Returns the result of some steps. `done` is as in `Timeline`."""
    is_alone = steps[-1].legs[-1].index == 0
    if (pieces := solve(job, steps, start)) is None:
        timeout = NotPlanned(PlanStatus.NO_WAY_FOUND, "no way was found within the timeout")
        failure, leg = job.failure or (timeout, steps[0].legs[0])
        hint = _held_joints_hint(job, leg) + _touching_hint(job, failure, leg, steps)
        failure.args = (f"{failure}{hint}",)
        return _failed(job, failure, leg, is_alone)
    found: list[Bridge | None] = []
    if len(pieces) == 1 and not done:  # It is the whole motion, and its timeline can wait.
        motion, remark = pieces[0].motion, pieces[0].remark
        timeline: Callable[[], Timeline] = partial(Timeline, job.toolbox, pieces, found)
        motion = motion if motion.stretches else timeline().motion
    else:
        for piece, bridge in zip(pieces, bridges(job, pieces)):
            if not bridge and piece.legs[-1].blend and job.is_late():
                late = "its blend was not found within the timeout"
                return _failed(
                    job, NotPlanned(PlanStatus.NO_WAY_FOUND, late), piece.legs[-1], False
                )
            found.append(bridge)
        timeline = cache(partial(Timeline, job.toolbox, pieces, found, done))
        motion, remark = timeline().motion, _remark(pieces, found)
    message = f"{FOUND}, but {remark}" if remark else FOUND
    result = MotionResult(True, message, motion, PlanStatus.SUCCESS)
    result._timeline = timeline
    if scene := job.launcher.scene:
        result._measure = partial(clearance_of, scene, scene.snapshot, start.parts, motion)
    return result


def _remark(pieces: Sequence[Piece], found: Sequence[Bridge | None]) -> str:
    """Returns the first few clauses on what falls short of what was asked."""
    remarks = []
    for piece, bridge in zip(pieces, [*found, None]):
        leg = piece.legs[-1]
        if piece.remark:
            remarks.append(f"in {leg.label}, {piece.remark}" if leg.is_free else piece.remark)
        if leg.blend and not bridge and piece.motion.duration:
            remarks.append(f"the blend of segment {leg.index} became a stop")
    if len(remarks) > _REMARKS:
        remarks[_REMARKS:] = [f"there are {len(remarks) - _REMARKS} more such places"]
    return ", and ".join(remarks)


def _failed(job: Job, failure: NotPlanned, leg: Leg, is_alone: bool) -> MotionResult:
    message = str(failure)
    if not is_alone:
        message = f"{leg.label}: {message}"
        if job.is_late() and failure.status is not PlanStatus.NO_WAY_FOUND:
            message += ". The timeout passed before all other choices were tried"
    result = MotionResult(False, message, None, failure.status)
    result.failed_segment, result.pair = leg.index, failure.pair
    result.failure = failure.with_traceback(None)
    return result


def _held_joints_hint(job: Job, leg: Leg) -> str:
    """Returns a hint for a failure's message, if joints that could help were held still."""
    if leg.given is None:
        return ""
    drives, frames = job.space.limbs.drives, job.toolbox.usual.solver.frames
    shared = drives[leg.given].any(axis=0) & drives[~leg.given].any(axis=0)
    if not shared.any():
        return ""
    return (
        f". These joints were held still: {choices(compress(job.space.group.names, shared))}. To "
        f"use them, also give a pose for {choices(compress(frames, ~leg.given))}"
    )


def _touching_hint(job: Job, failure: NotPlanned, leg: Leg, steps: Sequence[Step]) -> str:
    """Returns a hint, if a link meets a part just before an `Attach` that lets no link touch it."""
    later = (each for step in steps for each in step.legs if each.index > leg.index)
    for stop in takewhile(lambda each: each.is_stop, later):
        if stop.hold and not stop.hold.touching and stop.part in failure.pair:
            link = failure.pair[failure.pair[0] == stop.part]
            if link not in job.scenes.base.items:
                return f". If {link!r} is to grasp it, name that link in the Attach's touching"
    return ""


def clearance_of(
    scene: CollisionScene, snapshot: Snapshot, past: Sequence[Placed], motion: Planned
) -> float:
    """Returns the least distance along a motion. A part and what it rests on do not count."""
    distances, scenes = [], Scenes(snapshot, past)
    for part, span in alike(motion, motion.stretches, (0.0, motion.duration)):
        if assumed := part.stretches[0].assumed:
            resting = tuple(each._replace(shift=None) for each in assumed.resting)
            assumed = assumed._replace(resting=resting)
        distances.append(least_distance(scene, scenes.snapshot(assumed), part, span))
    return min(distances)
