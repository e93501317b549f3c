"""Reads which links may touch, from an SRDF file and from the caller's `ignore`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from ...exceptions import InvalidArgument, ModelWarning, choices
from ...model.files import elements
from ...model.files.notes import errors_in
from ...model.files.packages import PathLike
from ...model.files.srdf_states import Srdf, read_srdf
from ...model.frames import find_frame, frame_names

_PAIR = ("link1", "link2")
_RULES = {
    "disable_collisions": _PAIR,
    "enable_collisions": _PAIR,
    "disable_default_collisions": ("link",),
}
_UNRELATED = {"group", "group_state", "end_effector", "passive_joint", "joint_property"}


class ContactRules(NamedTuple):
    """The links that may or may not touch, as sets of body ids.

    As in MoveIt, `disabled` overrides `enabled`, which overrides `exempt`.
    """

    disabled: set[frozenset[int]]  # pairs that may touch
    enabled: set[frozenset[int]]  # pairs that are checked, even if they are adjacent
    exempt: set[int]  # links that may touch every link and obstacle
    srdf: Element  # the root of the file, or an empty one

    def allows(self, a: int, b: int) -> bool:
        pair = frozenset((a, b))
        return pair in self.disabled or (pair not in self.enabled and bool(pair & self.exempt))


def read_rules(
    model: mujoco.MjModel,
    ignore: Iterable[Sequence[str]],
    srdf: Srdf | None,
    xacro_args: Mapping[str, object] | None,
    package_dirs: Iterable[PathLike],
) -> ContactRules:
    """Returns the rules of `ignore` and of the SRDF, if there is one.

    Warns of every part of the file that concerns collisions and is not applied.
    """
    found: dict[str, set[frozenset[int]]] = {tag: set() for tag in _RULES}
    for pair in ignore:
        if np.isscalar(pair) or len(pair) != 2:
            raise InvalidArgument(f"each entry of ignore must be two link names, not {pair!r}")
        found["disable_collisions"].add(frozenset(find_frame(model, n, "body").body for n in pair))
    root = Element("robot")
    if srdf is not None:
        with errors_in(f"cannot read the SRDF {srdf}"):
            root = read_srdf(srdf, xacro_args, package_dirs)
            entries = [
                (rule.tag, {elements.attribute(rule, key).strip() for key in _RULES[rule.tag]})
                for rule in root
                if rule.tag in _RULES
            ]
        ids = {name: body for body, name in enumerate(frame_names(model, "body"))}
        for tag, names in entries:
            if names <= ids.keys():
                found[tag].add(frozenset(ids[name] for name in names))
        notes = _not_applied(model, root)
        if unknown := {name for _, names in entries for name in names} - ids.keys():
            notes.append(f"it names links that the model does not have: {choices(sorted(unknown))}")
        if notes:
            warnings.warn(f"{srdf}: {'; '.join(notes)}", ModelWarning, stacklevel=4)
    disabled, enabled, exempt = found.values()
    return ContactRules(disabled, enabled, {body for (body,) in exempt}, root)


def _not_applied(model: mujoco.MjModel, root: Element) -> list[str]:
    """Returns a sentence for each kind of element that concerns collisions and is ignored."""
    notes = []
    for entry in root:
        if entry.tag == "virtual_joint":
            child = entry.get("child_link", "").strip()
            body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, child)
            moves = entry.get("type", "").strip().lower() in ("planar", "floating")
            if moves and body >= 0 and model.body_weldid[body] == 0:
                notes.append(
                    f"its <virtual_joint> is not applied, so {child} is fixed to the world and is "
                    "not checked against obstacles (load the model with floating_base=True)"
                )
        elif entry.tag == "link_sphere_approximation":
            notes.append(f"<{entry.tag}> is ignored, as the model's collision shapes are used")
        elif entry.tag not in _UNRELATED and entry.tag not in _RULES:
            notes.append(f"<{entry.tag}> is not an SRDF element, and is ignored")
        notes += [
            f"<{inner.tag}> is ignored inside <{entry.tag}>: put it directly in <robot>"
            for inner in entry.iterfind(".//*")
            if inner.tag in _RULES
        ]
    return list(dict.fromkeys(notes))
