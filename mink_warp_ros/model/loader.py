"""`load_model`: a robot file or its text in, a plain `mujoco.MjModel` out."""

import os
from collections.abc import Iterable
from pathlib import Path

import mujoco

BUILT_IN_ARM = Path(__file__).with_name("arm.xml")


def load_model(
    source: str | os.PathLike[str] | None = None,
    *,
    floating_base: bool = False,
    package_dirs: Iterable[str | os.PathLike[str]] = (),
) -> mujoco.MjModel:
    """Reads a robot from MJCF."""
    return mujoco.MjModel.from_xml_path(str(source or BUILT_IN_ARM))
