"""Plans the steps of a job, and turns what comes of that into a `MotionResult`."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

from ...collision import CollisionScene
from ...exceptions import choices
from ..assumptions import Scenes
from ..clearance import least_distance
from ..point_to_point import check_ranges
from ..result import FOUND, MotionResult, NotPlanned, PlanStatus
from ..stretches import Planned, alike
from .bridges import bridges
from .job import Job, State, Step
from .legs import Leg
from .search import solve
from .timeline import Timeline

_REMARKS = 3  # the most in one message


def outcome(
    job: Job, steps: Sequence[Step], start: State, done: Sequence[int] = ()
) -> MotionResult:
    """Returns the result of some steps. `done` is as in `Timeline`."""
    x0, is_alone = start.q[job.space.entries], steps[-1].legs[-1].index == 0
    try:
        check_ranges(job.space.group, x0, x0)
    except NotPlanned as failure:
        return _failed(job, failure, steps[0].legs[0], is_alone)
    if (pieces := solve(job, steps, start)) is None:
        timeout = NotPlanned(PlanStatus.NO_WAY_FOUND, "no way was found within the timeout")
        return _failed(job, *job.failure or (timeout, steps[0].legs[0]), is_alone)

    remarks, found = list[str](), []
    for piece, bridge in zip(pieces, bridges(job, pieces) if len(pieces) > 1 else ()):
        leg = piece.legs[-1]
        if not bridge and leg.blend and job.is_late():
            late = NotPlanned(PlanStatus.NO_WAY_FOUND, "its blend was not found within the timeout")
            return _failed(job, late, leg, is_alone)
        found.append(bridge)
    for piece, bridge in zip(pieces, [*found, None]):
        if piece.remark:
            is_named = is_alone or not piece.legs[0].is_free
            remarks.append(
                piece.remark if is_named else f"in {piece.legs[0].label}, {piece.remark}"
            )
        if piece.legs[-1].blend and not bridge and piece.motion.duration:
            remarks.append(f"the blend of segment {piece.legs[-1].index} became a stop")
    if len(remarks) > _REMARKS:
        remarks[_REMARKS:] = [f"{len(remarks) - _REMARKS} more of the kind"]

    timeline = Timeline(job.toolbox, pieces, found, done)
    message = f"{FOUND}, but {', and '.join(remarks)}" if remarks else FOUND
    result = MotionResult(True, message, timeline.motion, PlanStatus.SUCCESS)
    result.choices, result.times = tuple(timeline.choices), tuple(timeline.times)
    result.stops, result._timeline = tuple(timeline.stops), timeline
    if scene := job.launcher.scene:
        result._measure = partial(_clearance, scene, job.scenes, timeline.motion)
    return result


def _failed(job: Job, failure: NotPlanned, leg: Leg, is_alone: bool) -> MotionResult:
    message = f"{failure}{_held_joints_hint(job, leg)}"
    if not is_alone:
        message = f"{leg.label}: {message}"
        if job.is_late() and failure.status is not PlanStatus.NO_WAY_FOUND:
            message += ". The timeout passed before all other choices were tried"
    result = MotionResult(False, message, None, failure.status)
    result.failed_segment = leg.index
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


def _clearance(scene: CollisionScene, scenes: Scenes, motion: Planned) -> float:
    """Returns the least distance along a motion. A part and what it rests on do not count."""
    distances = []
    for part, span in alike(motion, motion.stretches, (0.0, motion.duration)):
        if assumed := part.stretches[0].assumed:
            resting = tuple(each._replace(shift=None) for each in assumed.resting)
            assumed = assumed._replace(resting=resting)
        distances.append(least_distance(scene, scenes.snapshot(assumed), part, span))
    return min(distances)
