"""The part of a parameter file that is meant for `ik_node`. It needs no ROS."""

import os
import re
from typing import Any

from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.ros_parameters.files import Entry, read_entries

_NAMES = ("ik", "ik_node")  # The node's, and its executable's.
# Where no section has one of those names, these parameters show which is a renamed node's.
_ONLY_OURS = re.compile(r"obstacles|frames|avoid_collisions|(obstacle|frame)\..+\..+")
_WILD = ("*", "**")


def check(path: str | os.PathLike[str], node: str) -> None:
    """Refuses a file of which ROS would silently give the node of this full name only a part."""
    entries = read_entries(path)
    received = [entry for entry in entries if entry.applies_to(node)]
    _refuse_repeats(received)
    if any(entry.node_name not in _WILD for entry in received):
        return
    # Beside a section for all nodes, `/left/ik` may be what one of several nodes has in addition.
    ours = (entry for entry in entries if entry.node_name in _NAMES)
    lost = [entry for entry in ours if not received or entry.node.count("/") == 1]
    if lost:
        raise InvalidArgument(
            f"{path} has parameters for '{lost[0].node}', but this node is '{node}', and would "
            "not get them: change that heading to the node's name, or to /**"
        )


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns the node's parameters, by dotted name. The file's headings may be left out.

    The node's name is not known here. Sections for `/**` and for `ik` combine as in ROS, where the
    later value counts. Two values for nodes of other names are refused: either could be meant.
    """
    entries = own_entries(read_entries(path))
    _refuse_repeats(entries)
    values: dict[str, Any] = {}
    owners: dict[str, Entry] = {}  # The first entry of each name.
    for entry in entries:
        value = entry.value
        owner = owners.setdefault(entry.name, entry)
        combine = owner.node == entry.node or (owner.applies_to("/ik") and entry.applies_to("/ik"))
        if not combine and values[entry.name] != value:
            raise InvalidArgument(
                f"{path} gives '{entry.name}' two values: keep only the section of one node"
            )
        values[entry.name] = value
    return values


def own_entries(entries: list[Entry]) -> list[Entry]:
    """Returns those of a file's entries that are the node's, or that are for all nodes."""
    nodes = {entry.node for entry in entries if entry.node_name in _NAMES}
    nodes = nodes or {entry.node for entry in entries if _ONLY_OURS.fullmatch(entry.name)}
    return [entry for entry in entries if entry.node in nodes or entry.node_name in _WILD]


def _refuse_repeats(entries: list[Entry]) -> None:
    """Refuses two obstacles of one name, which ROS would merge into one."""
    first: dict[tuple[str, str], Entry] = {}
    for entry in (entry for entry in entries if entry.name.startswith("obstacle.")):
        earlier = first.setdefault((entry.node, entry.name), entry)
        if earlier is not entry and earlier.value != entry.value:
            name = entry.name.removeprefix("obstacle.").rpartition(".")[0]
            path, line = entry.path, entry.written.start_mark.line + 1
            raise InvalidArgument(f"{path}: the obstacle '{name}' is given twice (line {line})")
