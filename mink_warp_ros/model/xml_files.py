"""Reads an XML file of ROS, such as a URDF or an SRDF, and expands it if it is xacro."""

import os
import re
import shlex
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import yaml

from mink_warp_ros.exceptions import InvalidArgument, ModelError
from mink_warp_ros.model import elements
from mink_warp_ros.model.packages import Packages, PathLike, absolute

_XACRO_LOCK = threading.Lock()  # xacro keeps its state in globals.

# Stands for the $ of "${" and "$(" in a value while xacro runs, so that xacro cannot evaluate it.
_INERT_DOLLAR = "\ue024"


class XacroArguments(dict[str, str]):
    """Arguments as text, by name.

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
    """Reads `name:=value` items. One string may hold several, as in a shell or as a YAML list."""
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
    try:
        if text.startswith("["):
            return list(yaml.load(text, yaml.BaseLoader))  # This loader leaves every value text.
        if re.search(r",\s*\w+:=", text):
            raise ValueError("separate them with spaces, not commas")
        return shlex.split(text)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise InvalidArgument(f"cannot read the xacro arguments {text}: {cause}") from None


def read_xml(
    path: PathLike,
    xacro_args: Mapping[str, object] | None = None,
    package_dirs: PathLike | Iterable[PathLike] = (),
) -> Element:
    """The root element of a file. xacro runs on it if the file's name has `.xacro` in it.

    Raises:
        ModelError: The file is missing or malformed. The message starts with its path.
    """
    file = absolute(path)
    try:
        return parse_xml(
            content(file, XacroArguments(xacro_args), Packages(file.parent, package_dirs))
        )
    except OSError as error:
        raise ModelError(f"{file}: {error.strerror}") from None
    except ModelError as error:
        raise ModelError(f"{file}: {' '.join(str(error).split())}") from None


def content(file: Path, arguments: XacroArguments, packages: Packages) -> str | bytes:
    """The XML in a file: as it is stored, or the text that xacro makes of it."""
    if ".xacro" not in file.name.lower():
        return file.read_bytes()
    file.stat()
    return _expand(file, arguments, packages).replace(_INERT_DOLLAR, "$")


def parse_xml(text: str | bytes) -> Element:
    """The root element. Refuses macros, since the parts that they stand for would be missing."""
    root = elements.parse(text)
    for element in root.iter():
        if element.tag.startswith("xacro:"):
            raise unexpanded(f"<{element.tag}>")
    return root


def unexpanded(found: str) -> ModelError:
    """The error for xacro in a file or a text on which xacro does not run."""
    return ModelError(
        f"{found} is unexpanded xacro; run xacro first, or give the path of a .xacro file"
    )


def _expand(file: Path, arguments: XacroArguments, packages: Packages) -> str:
    """Runs xacro, with `$(find)` searching where `package://` does."""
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
    """xacro's message, with what to do about an argument that has no value."""
    text = re.sub(r"<class '[\w.]+'>: (.*) \1", r"\1", str(error)).replace(_INERT_DOLLAR, "$")
    if missing := re.match(r"Undefined substitution argument (\S+)", text):
        name = missing[1]
        return f"'{name}' needs a value; give it in xacro_args, or by --xacro-arg {name}:=VALUE"
    return text
