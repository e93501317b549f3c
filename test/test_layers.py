"""Each layer imports only those below it, and only the nodes import ROS."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["glass_kernels.jit"],
    ["glass_kernels"],
    [f"mink_warp_ros.{name}" for name in ("exceptions", "spelling", "transforms")],
    ["mink_warp_ros.model"],
    [f"mink_warp_ros.{name}" for name in ("runtime", "lie", "trajectory", "ros_parameters")],
    [
        f"mink_warp_ros.{name}"
        for name in ("configuration", "tasks", "limits", "solvers", "pose", "collision")
    ],
    ["mink_warp_ros.planning", "mink_warp_ros.drawing"],
    ["mink_warp_ros.control"],
    ["mink_warp_ros.nodes", "mink_warp_ros.msg", "mink_warp_ros.srv", "mink_warp_ros.action"],
    ["mink_warp_ros.viewer"],
    ["mink_warp_ros.cli"],
]
NODES = len(LAYERS) - 3
ON_DEMAND = {(Path("mink_warp_ros/__init__.py"), "mink_warp_ros.viewer.show")}
ROS = {"rclpy", "rmw", "tf2_ros", "interactive_markers", "launch", "launch_ros"}
SOURCES = [
    path.relative_to(ROOT)
    for package in ("glass_kernels", "mink_warp_ros")
    for path in sorted((ROOT / package).rglob("*.py"))
]


def layer_of(name):
    """The index of the layer that holds a module or a name. What the root exports is planning's."""
    for index, prefixes in enumerate(LAYERS):
        if any(f"{name}.".startswith(f"{prefix}.") for prefix in prefixes):
            return index
    return layer_of("mink_warp_ros.planning") if name.startswith("mink_warp_ros.") else -1


def imports(path):
    """Every name that a file imports, at any depth, in full."""
    package = ".".join(path.parent.parts)
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def module_of(path):
    return ".".join(path.with_suffix("").parts)


@pytest.mark.parametrize("layer", range(len(LAYERS)), ids=lambda index: LAYERS[index][0])
def test_a_layer_imports_only_those_below_it(layer):
    files = [path for path in SOURCES if layer_of(module_of(path)) == layer]
    assert files
    upward = {(path, name) for path in files for name in imports(path) if layer_of(name) > layer}
    assert upward <= ON_DEMAND


def test_every_module_has_a_layer():
    named = {prefix for prefixes in LAYERS for prefix in prefixes}
    tops = {".".join(path.with_suffix("").parts[:2]) for path in SOURCES}
    ours = {top for top in tops if top.startswith("mink_warp_ros.")}
    assert ours - named == {"mink_warp_ros.__init__"}


def test_only_the_viewers_drawing_imports_viser():
    importers = {p for p in SOURCES if any(n.partition(".")[0] == "viser" for n in imports(p))}
    drawing = "robot", "stage", "widgets", "panel", "server"
    assert importers == {Path(f"mink_warp_ros/viewer/{name}.py") for name in drawing}


def test_only_the_nodes_import_ros():
    def is_ros(name):
        package = name.partition(".")[0]
        return package in ROS or package.endswith(("_msgs", "_srvs", "_interfaces"))

    importers = {path for path in SOURCES if any(map(is_ros, imports(path)))}
    assert {layer_of(module_of(path)) for path in importers} == {NODES}
