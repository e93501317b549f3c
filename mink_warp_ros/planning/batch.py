"""Batches of motions: cuts the arguments into rows, and plans those on all threads.

Row i is an ordinary call in world i of the scene, so it equals that call.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

from glass_kernels import jit

from ..collision import CollisionScene
from ..exceptions import InvalidArgument, MinkWarpError
from ..lie.se3 import pose_values
from ..runtime.cancel import is_stopped, run_stoppably
from ..runtime.inputs import numbers
from .result import MotionResult, PlanStatus

Shape = tuple[int, ...]


class Rows(list[Any]):
    """An argument that has a value for each row. Any other serves all rows."""


def read_rows(value: Any, name: str, shapes: Sequence[Shape]) -> Any:
    """Returns an array as `Rows`, unless it is one row: one of the `shapes` with fewest axes."""
    array = numbers(pose_values(value), name, InvalidArgument)
    if array.shape in shapes and array.ndim == min(map(len, shapes)):
        return array
    if array.ndim and (array.shape[1:] in shapes or array.shape == (0,)):
        return Rows(array)
    valid = " or ".join(f"({', '.join(['n', *map(str, shape)])})" for shape in shapes)
    raise InvalidArgument(f"{name} must have shape {valid}, not {array.shape}")


def read_goals(goals: Any, name: str, shapes: Sequence[Shape], named: Sequence[Shape]) -> Any:
    """Like `read_rows`, but also takes a dict for each row, or one whose values have rows.

    `named` holds the shapes that a dict's value may have in one row.
    """
    if isinstance(goals, list | tuple) and any(isinstance(goal, Mapping) for goal in goals):
        return Rows(goals)
    if not isinstance(goals, Mapping):
        return read_rows(goals, name, shapes)
    columns = {key: read_rows(each, f"the goal of {key!r}", named) for key, each in goals.items()}
    count = row_count(columns)
    return Rows(_row(columns, i) for i in range(count))


def row_count(arguments: Mapping[str, Any]) -> int:
    """Returns the number of rows on which the arguments agree, or 1 if none has rows."""
    counts = {name: len(value) for name, value in arguments.items() if isinstance(value, Rows)}
    if len(different := set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{count} for {name}" for name, count in counts.items())
        raise InvalidArgument(f"all must have the same number of rows, or one, not {listed}")
    return different.pop() if different else 1


def _row(arguments: Mapping[str, Any], i: int) -> dict[str, Any]:
    return {
        name: value[i if len(value) > 1 else 0] if type(value) is Rows else value
        for name, value in arguments.items()
    }


def plan_rows(
    plan: Callable[..., MotionResult], arguments: Mapping[str, Any], scene: CollisionScene | None
) -> list[MotionResult]:
    """Returns `plan(**row)` for each row of the arguments, all in the scene as it is now."""
    count, snapshot = row_count(arguments), scene.snapshot if scene else None
    stopped = MotionResult(False, "the batch was stopped", None, PlanStatus.NO_WAY_FOUND)
    results, unclaimed = [stopped] * count, iter(range(count))

    def plan_row(i: int) -> MotionResult:
        # Inside `scene.frozen(world)`, all rows see that world.
        seen = snapshot and (snapshot if snapshot.view else snapshot.seen_from(i))
        try:
            with scene.as_in(seen) if scene and seen else nullcontext():
                return plan(**_row(arguments, i))
        except MinkWarpError as error:
            return MotionResult(False, str(error), None, PlanStatus.BAD_ARGUMENT)

    def work() -> None:
        for i in unclaimed:
            if is_stopped():
                return
            results[i] = plan_row(i)

    def on_all_threads() -> None:
        context = copy_context()  # It holds the stop flag.
        threads = min(jit.get_num_threads(), count)
        jit.run_together([lambda: context.copy().run(work)] * threads, 0)

    if count:
        run_stoppably(on_all_threads)
    return results
