"""MoveIt's `sensors_3d.yaml`, as the parameters `cameras` and `map.resolution`."""

from typing import Any

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.nodes.config.moveit.settings import read, section, sensors, topic_name
from mink_warp_ros.ros_parameters.specs import POSITIVE, TEXT, Values

# For each plugin: its parameter that names the topic, and ours.
_PLUGINS = {
    "occupancy_map_monitor/PointCloudOctomapUpdater": ("point_cloud_topic", "points_topic"),
    "occupancy_map_monitor/DepthImageOctomapUpdater": ("image_topic", "depth_topic"),
}


def cameras(given: Values) -> tuple[dict[str, Any], list[str]]:
    """Returns the parameters of the configured sensors, and a sentence for the log on each.

    None is required, since the Setup Assistant writes two that most robots do not have.
    """
    values: dict[str, Any] = {}
    notes = []
    for name in sensors(given):
        plugin = read(given, f"{name}.sensor_plugin", TEXT)
        if plugin == "" or (plugin and plugin.startswith("~")):  # How MoveIt switches one off.
            notes.append(f"The sensor {name} is switched off by its sensor_plugin.")
            continue
        if plugin not in _PLUGINS:
            raise InvalidArgument(f"'{name}.sensor_plugin' must be one of {choices(_PLUGINS)}")
        (theirs, ours), camera = _PLUGINS[plugin], topic_name(name)
        if not (topic := read(given, f"{name}.{theirs}", TEXT)):
            raise InvalidArgument(f"'{name}.{theirs}' must be set")
        values.setdefault("cameras", []).append(camera)
        values |= {f"camera.{camera}.{ours}": topic, f"camera.{camera}.required": False}
        unused = sorted(section(given, name).keys() - {"sensor_plugin", theirs})
        remark = f" The map filters in its own way, without {choices(unused)}." if unused else ""
        notes.append(f"The sensor {name} on {topic} feeds the map.{remark}")
    if values and (side := read(given, "octomap_resolution", POSITIVE)):
        values["map.resolution"] = side
    return values, notes
