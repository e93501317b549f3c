"""Warnings about how a file was read."""

import warnings
from collections import defaultdict

from mink_warp_ros.exceptions import ModelWarning, choices


class Notes:
    """Collects warnings, so that a remark that holds for many joints or links is made once."""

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
