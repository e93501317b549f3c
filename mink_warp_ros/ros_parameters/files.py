"""ROS parameter files: the sections of each node, and the parameters in them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.model.files.joint_limits_yaml import StrictLoader

_MARK = "ros__parameters"
_MOST_ENTRIES = 100_000  # YAML's aliases can make a short file endless


class Loader(yaml.CSafeLoader):
    """A YAML loader with the parser that ROS uses. Like ROS, it reads `1e-3` as a number."""

    yaml_constructors = StrictLoader.yaml_constructors


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"),
    "-+.0123456789",
)


class Entry(NamedTuple):
    """One parameter in a file.

    Attributes:
        node: Its section's heading, such as `/left/ik` or `/**`. A file with none has `/**`.
        name: With dots between its parts.
        written: Its value, not yet parsed: another node's may be anything.
    """

    path: str | os.PathLike[str]
    node: str
    name: str
    written: yaml.Node

    @property
    def value(self) -> Any:
        with reading(self.path):
            return Loader("").construct_object(self.written, deep=True)

    @property
    def node_name(self) -> str:
        """The heading without its namespace."""
        return self.node.rpartition("/")[2]

    def applies_to(self, node: str) -> bool:
        """Whether ROS gives it to the node of this full name."""
        pattern = re.escape(self.node).replace(r"/\*\*", "(/[^/]+)*").replace(r"/\*", "/[^/]+")
        return re.fullmatch(pattern, node) is not None


def read_entries(path: str | os.PathLike[str]) -> list[Entry]:
    """Returns the parameters of all nodes, in the file's order."""
    with reading(path), open(path, "rb") as file:
        documents = yaml.compose_all(file, Loader)
        found = (Entry(path, *leaf) for root in documents for leaf in _leaves(root, ()))
        entries = list(islice(found, _MOST_ENTRIES))
    if len(entries) == _MOST_ENTRIES:
        raise InvalidArgument(f"{path} has too many entries")
    return entries


@contextmanager
def reading(path: str | os.PathLike[str], text: str | None = None) -> Iterator[None]:
    """A block whose YAML errors become one `InvalidArgument` that quotes the line.

    `text` is the content, if `path` cannot be read again.
    """
    try:
        yield
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).split()).replace('in "<unicode string>",', "at")
        if isinstance(error, yaml.MarkedYAMLError) and (
            mark := error.context_mark or error.problem_mark
        ):
            # In its repr, a tab or a no-break space shows.
            lines = (text or Path(path).read_text(errors="replace")).splitlines()
            cause += "".join(f": {line!r:.80}" for line in lines[mark.line : mark.line + 1])
        raise InvalidArgument(f"{path} is not valid YAML: {cause}") from None


def _leaves(tree: yaml.Node, keys: tuple[str, ...]) -> Iterator[tuple[str, str, yaml.Node]]:
    """Yields the leaves below `keys`. Repeated keys are all kept, and `<<` merges as in YAML."""
    if not isinstance(tree, yaml.MappingNode):
        at = keys.index(_MARK) if _MARK in keys else -1
        heading = "/".join(key.strip("/") for key in keys[: max(at, 0)]) or "**"
        yield f"/{heading}", ".".join(keys[at + 1 :]), tree
        return
    own = [(str(key.value), value) for key, value in tree.value if key.value != "<<"]
    merged = yaml.MappingNode(tree.tag, [pair for pair in tree.value if pair[0].value == "<<"])
    Loader("").flatten_mapping(merged)
    inherited = {str(key.value): v for key, v in merged.value if str(key.value) not in dict(own)}
    for key, value in [*inherited.items(), *own]:
        yield from _leaves(value, (*keys, key))
