"""Tells a misspelt parameter from one of another node, which a shared file may also hold."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.ros_parameters.specs import ParameterValues, Spec
from mink_warp_ros.spelling import meant

_SHORT = 7  # Letters. Another node may well have a shorter name that is one letter from ours.
_OTHER_WORDS = ("mode", "modes", "sdf", "use_ft")  # Like ours, and common in drivers.


def refuse_typos(given: Collection[str], known: Collection[str]) -> None:
    """Raises `InvalidArgument` if a name in `given` is a misspelling of one that is `known`.

    A known name may have `*` for a part that the user chooses, as in `obstacle.*.size`.
    """
    for name in given:
        candidates = [each for pattern in known if (each := _filled(pattern, name))]
        if name in candidates or name in _OTHER_WORDS:
            continue
        # Beside `frames`, a `frame` is not meant to set it again.
        rivals = (c for c in candidates if c not in given or len(c.rpartition(".")[2]) >= _SHORT)
        if right := meant(name, rivals):
            raise InvalidArgument(
                f"there is no parameter '{name}': did you mean '{right}'? "
                "If it is another node's, put it under that node's name"
            )


def _filled(pattern: str, name: str) -> str:
    """Returns the pattern with its `*` replaced by that part of `name`, or "" if it has none."""
    if "*" not in pattern:
        return pattern
    chosen = name.partition(".")[2]
    chosen = chosen if pattern.endswith("*") else chosen.rpartition(".")[0]
    return chosen and pattern.replace("*", chosen)


def described(
    given: Iterable[str], family: Sequence[Spec], listed: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yields each parameter that describes a thing which is not `listed`, with that thing's name.

    Args:
        family: The parameters of such a thing, as in `obstacle.*.size`.

    Raises:
        InvalidArgument: A listed thing is given a field that the family lacks.
    """
    head = family[0].name.partition("*")[0]
    fields = [spec.name.rpartition(".")[2] for spec in family]
    for name in given:
        if not name.startswith(head):
            continue
        rest = name.removeprefix(head)
        thing, _, field = rest.rpartition(".")
        if thing in listed and field in fields:
            continue
        if field in fields and thing:
            yield name, thing
        elif field in fields or any(f"{rest}.".startswith(f"{each}.") for each in listed):
            right = meant(field, fields) if thing in listed else None
            hint = f"did you mean '{head}{thing}.{right}'?"
            form = f"write {head}<name>.<field>, where the fields are {choices(fields)}"
            raise InvalidArgument(f"there is no parameter '{name}': {hint if right else form}")


def declare_listed(values: ParameterValues, key: str, family: Callable[[str], list[Spec]]) -> None:
    """Declares the parameters of each thing that `key` lists. Refuses those of any other."""
    listed = values[key] or ()
    for name, thing in described(values.given, family("*"), listed):
        raise InvalidArgument(
            f"'{name}' describes '{thing}', which '{key}' does not list: "
            "add it there, or delete its description"
        )
    for name in listed:
        values.declare(*family(name))
