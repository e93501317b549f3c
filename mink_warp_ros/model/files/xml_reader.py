"""Reads an XML file of ROS, such as a URDF or an SRDF, and expands it if it is xacro."""

import os
import re
import shlex
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from mink_warp_ros.exceptions import InvalidArgument, ModelError
from mink_warp_ros.model.files import elements
from mink_warp_ros.model.files.packages import Packages

_XACRO_LOCK = threading.Lock()  # xacro keeps its state in globals.

# Stands for the $ of "${" and "$(" in a value while xacro runs, so that xacro cannot evaluate it.
_INERT_DOLLAR = "\ue024"


class XacroArguments(dict[str, str]):
    """The arguments for xacro, as text by name. They record which of them xacro looks up.

    Attributes:
        unused: The names that no file has declared or read so far.
    """

    def __init__(self, given: Mapping[str, object] | None) -> None:
        super().__init__()
        if not isinstance(given, Mapping | None):
            raise InvalidArgument("xacro_args must map names to values, as in {'prefix': 'left_'}")
        for name, value in (given or {}).items():
            if not isinstance(value, str | int | float | os.PathLike):
                raise InvalidArgument(
                    f"the xacro argument '{name}' must be text, not {value!r:.80}"
                )
            text = str(value).lower() if isinstance(value, bool) else str(value)
            self[name] = re.sub(r"\$(?=[{(])", _INERT_DOLLAR, text)
        self.unused = set(self)

    def __getitem__(self, name: str) -> str:
        self.unused.discard(name)
        return super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        self.unused -= {name}
        return super().__contains__(name)


def parse_xacro_args(given: str | Sequence[str]) -> dict[str, str]:
    """Returns the `name:=value` items in a list, or in one string of shell words or YAML."""
    items = _split(given.strip()) if isinstance(given, str) else given
    arguments: dict[str, str] = {}
    for item in filter(None, items):
        match = re.fullmatch(r"\s*([^\s:=]+):=(.*)", str(item), re.DOTALL)
        if not match:
            raise InvalidArgument(
                f"the xacro argument '{item}' must be name:=value, in quotes if it has spaces"
            )
        name, value = match.groups()
        if arguments.setdefault(name, value) != value:
            raise InvalidArgument(f"the xacro argument '{name}' is given twice")
    return arguments


def _split(text: str) -> list[str]:
    import yaml  # slow to import

    try:
        if text.startswith("["):
            return list(yaml.load(text, yaml.BaseLoader))  # This loader leaves every value text.
        if re.search(r",\s*\w+:=", text):
            raise ValueError("separate them with spaces, not commas")
        return shlex.split(text)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise InvalidArgument(f"cannot read the xacro arguments {text}: {cause}") from None


def content(file: Path, arguments: XacroArguments, packages: Packages) -> str | bytes:
    """Returns the XML in a file: the stored bytes, or the text that xacro makes of them."""
    if ".xacro" not in file.name.lower():
        return file.read_bytes()
    return expanded(file, arguments, packages)


def expanded(file: Path, arguments: XacroArguments, packages: Packages) -> str:
    """Returns the text that xacro makes of a file, whatever its name."""
    file.stat()  # A missing file gets the system's message, and not xacro's.
    return _expand(file, arguments, packages).replace(_INERT_DOLLAR, "$")


def parse_xml(text: str | bytes, expanded: bool = True) -> Element:
    """Returns the root element. Refuses xacro macros, since their parts would be missing.

    A ``${`` in a URDF's link or joint is refused too, unless xacro has `expanded` the text.
    """
    root = elements.parse(text)
    left = [f"<{element.tag}>" for element in root.iter() if element.tag.startswith("xacro:")]
    if root.tag == "robot" and not expanded:
        for part in root.findall("link") + root.findall("joint"):
            left += [
                text for inner in part.iter() for text in inner.attrib.values() if "${" in text
            ]
    if left:
        raise ModelError(
            f"{left[0]} is unexpanded xacro; run xacro first, or give the path of a .xacro file"
        )
    return root


def _expand(file: Path, arguments: XacroArguments, packages: Packages) -> str:
    """Returns xacro's output for a file, with `$(find)` searching where `package://` does."""
    import xacro
    from xacro import substitution_args

    def find(name: str) -> str:
        for folder in packages.folders(name):
            return str(folder)
        raise ModelError(f"package '{name}' not found; source its workspace or give its folder")

    with _XACRO_LOCK:
        original, substitution_args._eval_find = substitution_args._eval_find, find
        try:
            substitution_args._eval_dict["find"] = find  # For $(eval find(...)).
            return str(xacro.process_file(str(file), mappings=arguments).toxml())
        except Exception as error:  # Its expressions can raise anything.
            raise ModelError(f"xacro: {_explain(error)}") from None
        finally:
            substitution_args._eval_find = substitution_args._eval_dict["find"] = original


def _explain(error: Exception) -> str:
    """Returns xacro's message, or what to do about an argument that has no value."""
    text = re.sub(r"<class '[\w.]+'>: (.*) \1", r"\1", str(error)).replace(_INERT_DOLLAR, "$")
    if missing := re.match(r"Undefined substitution argument (\S+)", text):
        name = missing[1]
        return f"'{name}' needs a value; give it in xacro_args, or by --xacro-arg {name}:=VALUE"
    return text
