"""Reads the planning groups of an SRDF file: the joints of each, and the links at its tips."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco

from ...exceptions import InvalidFrame, ModelError
from ..frames import find_frame
from ..joints import Joints
from . import elements
from .notes import errors_in
from .packages import PathLike
from .srdf_states import Srdf, read_srdf


class SrdfGroup(NamedTuple):
    """A `<group>`, as far as the model has it.

    Attributes:
        joints: Its hinges and slides that mimic no other and are not passive, in the model's order.
        tips: The links at its ends. It is empty if the file does not show which those are.
        variables: All its hinges and slides, in the model's order.
        links: All its links, likewise.
    """

    joints: tuple[str, ...]
    tips: tuple[str, ...]
    variables: tuple[str, ...] = ()
    links: tuple[str, ...] = ()


class SrdfGroups:
    """The groups of an SRDF file, which may be a xacro file. Each is read only when asked for.

    Args:
        child_links: The link below each joint of the URDF, for groups that list fixed joints.

    Attributes:
        names: Those of its groups, in the file's order.
        root: The file's root element.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        srdf: Srdf,
        xacro_args: Mapping[str, object] | None = None,
        package_dirs: Iterable[PathLike] = (),
        child_links: Mapping[str, str] | None = None,
    ) -> None:
        self._child_links = child_links or {}
        self._model, self._tree, self._srdf = model, Joints(model), srdf
        self._joints = {joint.name: joint for joint in self._tree}
        with errors_in(f"cannot read the SRDF {srdf}"):
            self.root = root = read_srdf(srdf, xacro_args, package_dirs)
            self._groups = {_name(group): group for group in root.findall("group")}
            self._passive = {_name(entry) for entry in root.iter("passive_joint")}
            self._virtual = {_name(entry) for entry in root.findall("virtual_joint")}
        self.names = list(self._groups)

    def read(self, name: str) -> SrdfGroup:
        """Returns one of the groups in `names`. Raises `ModelError` if it names an unknown link."""
        with errors_in(f"cannot read the group '{name}' of {self._srdf}", InvalidFrame):
            entries = list(self._entries(name, ()))
            listed = {_name(entry) for entry in entries if entry.tag == "joint"}
            chained = {b for entry in entries if entry.tag != "joint" for b in self._links(entry)}
            below = (self._child_links[joint] for joint in listed & self._child_links.keys())
            chained |= {find_frame(self._model, link, "body").body for link in below}
            joints = [j for j in self._tree if j.name in listed or j.body in chained]
            ends = [
                self._body(entry, "parent_link")
                for entry in self.root.findall("end_effector")
                if entry.get("parent_group", "").strip() == name
            ]
        links = own = chained | {joint.body for joint in joints}
        if ends and not any(entry.tag == "chain" for entry in entries):
            links = set(ends)
        elif listed - self._joints.keys() - self._child_links.keys() - self._virtual:
            links = set()  # The model keeps no fixed joints, and the tip may lie behind one.
        inner = {above for body in links for above in self._path(body)[1:]}
        active = (j for j in joints if j.is_scalar and not j.leader and j.name not in self._passive)
        return SrdfGroup(
            tuple(joint.name for joint in active),
            tuple(self._model.body(body).name for body in sorted(links - inner)),
            tuple(joint.name for joint in joints if joint.is_scalar),
            tuple(self._model.body(body).name for body in sorted(own)),
        )

    def states(self, name: str) -> dict[str, dict[str, float]]:
        """Returns the positions of the model's joints in each named state of a group."""
        with errors_in(f"cannot read the states of the group '{name}' of {self._srdf}"):
            return {
                _name(state): {
                    _name(entry): elements.number(entry, "value")
                    for entry in state.findall("joint")
                    if _name(entry) in self._joints and self._joints[_name(entry)].is_scalar
                }
                for state in self.root.findall("group_state")
                if state.get("group", "").strip() == name
            }

    def _entries(self, name: str, within: tuple[str, ...]) -> Iterator[Element]:
        """Yields the chains, links and joints of a group and of its subgroups."""
        if name in within or name not in self._groups:
            fault = "includes itself" if name in within else "is not defined"
            raise ModelError(f"the subgroup '{name}' {fault}")
        for entry in self._groups[name]:
            if entry.tag == "group":
                yield from self._entries(_name(entry), (*within, name))
            elif entry.tag in ("chain", "link", "joint"):
                yield entry

    def _links(self, entry: Element) -> set[int]:
        """Returns the bodies whose joints a `<link>` or a `<chain>` brings into its group."""
        if entry.tag == "link":
            return {self._body(entry, "name")}
        base, tip = (self._path(self._body(entry, end)) for end in ("base_link", "tip_link"))
        return set(tip).difference(base)

    def _body(self, entry: Element, attribute: str) -> int:
        return find_frame(self._model, elements.attribute(entry, attribute).strip(), "body").body

    def _path(self, body: int) -> list[int]:
        """Returns a body, and then those between it and the world."""
        return [body, *self._path(int(self._model.body_parentid[body]))] if body else []


def _name(entry: Element) -> str:
    return elements.attribute(entry, "name").strip()
