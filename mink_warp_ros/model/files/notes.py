"""Turns the faults of a file that is being read into one-line errors and merged warnings."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mink_warp_ros.exceptions import ModelError, ModelWarning, choices


@dataclass(frozen=True)
class Inline:
    """What a file would hold, given in its place. Messages call it by `name`."""

    name: str
    content: Any

    def __str__(self) -> str:
        return self.name


@contextmanager
def errors_in(place: object, *kinds: type[Exception]) -> Iterator[None]:
    """Re-raises a `ModelError`, `OSError` or one of `kinds` as a `ModelError` at `place`."""
    caught: tuple[type[Exception], ...] = (ModelError, OSError, *kinds)
    try:
        yield
    except caught as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ModelError(f"{place}: {cause}") from None


class Notes:
    """The warnings about one file. A remark that holds for many joints or links is made once."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, remark: str) -> None:
        """Notes a remark about the joint or link `name`."""
        if name not in self._names[remark]:
            self._names[remark].append(name)

    def warn(self, file: object, stacklevel: int) -> None:
        """Issues one `ModelWarning` for each remark. `stacklevel` counts from the caller."""
        for remark, names in self._names.items():
            warnings.warn(f"{file}: {choices(names)}: {remark}", ModelWarning, stacklevel + 1)
