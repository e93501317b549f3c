"""Moves the poses and vectors of a segment from one frame to another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...transforms import WxyzXyz, compose, rotate


def relocated(segment: Any, change: WxyzXyz) -> Any:
    """Returns a segment whose poses, points and shifts are transformed by `change`."""

    def moved(value: Any, is_vector: bool) -> Any:
        if isinstance(value, Mapping):
            return {frame: moved(each, is_vector) for frame, each in value.items()}
        if np.ndim(value) > 1:
            return [moved(row, is_vector) for row in value]
        if is_vector:
            return rotate(change, value)
        return (
            compose(change, value) if len(value) == 7 else np.add(change[4:], rotate(change, value))
        )

    values = {field: getattr(segment, field, None) for field in ("poses", "pose", "via", "shift")}
    return replace(
        segment, **{k: moved(v, k == "shift") for k, v in values.items() if v is not None}
    )
