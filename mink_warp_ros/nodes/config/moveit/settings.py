"""Which parameters are MoveIt's own, and which of those ask for what this node cannot do."""

import re
from collections.abc import Iterator
from typing import Any

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.ros_parameters.specs import FLAG, NAMES, TEXT, Values, ValueType
from mink_warp_ros.spelling import meant

URDF = "robot_description"
SEMANTIC = "robot_description_semantic"
PLANNING = "robot_description_planning"
PILZ = "pilz_industrial_motion_planner"

# The first part of each name that MoveIt reads, or that makers' launch files pass to it.
_PREFIXES = ("robot_description_", "moveit_", "publish_", "octomap", "warehouse", "planning_scene")
_NAMES = {
    *("allow_trajectory_execution", "trajectory_execution", "plan_execution", "monitor_dynamics"),
    *("capabilities", "disable_capabilities", "collision_detector", "constraint_samplers"),
    *("planning_pipelines", "default_planning_pipeline", "plan_request_params", "move_group"),
    *("ros_control_namespace", "controller_service_call_timeout", "controller_manager_timeout"),
    *("sensors", "max_range", "ompl", "chomp", "stomp", PILZ),
}
_OURS = ("robot_description_topic", "moveit_config", "moveit_controllers")

_SERVED = {
    *(f"{PILZ}/MoveGroupSequence{kind}" for kind in ("Action", "Service")),
    *(f"move_group/{name}Service" for name in ("GetUrdf", "ApplyPlanningScene", "ClearOctomap")),
    *(f"move_group/MoveGroup{name}Action" for name in ("Move", "ExecuteTrajectory")),
    *(
        f"move_group/MoveGroup{name}Service"
        for name in (
            *("CartesianPath", "Kinematics", "Plan", "QueryPlanners"),
            *("StateValidation", "GetPlanningScene"),
        )
    ),
}
_LIMITS = "joint_limits", "cartesian_limits"
_MARGIN = "links and objects keep their own size. Delete it, and set 'collision_margin'"
_OPTIONS = "planning_scene_monitor_options"
# Parameters that must have MoveIt's default: that value, and why.
_FIXED: dict[str, tuple[Any, str]] = {
    **{
        f"{PLANNING}.default_{kind}_padding": (0, _MARGIN)
        for kind in ("robot", "object", "attached")
    },
    f"{PLANNING}.default_robot_scale": (1, _MARGIN),
    "trajectory_execution.control_multi_dof_joint_variables": (False, "no virtual joint is moved"),
    f"{_OPTIONS}.robot_description": (URDF, "the model is read only under that name"),
    **{
        f"{_OPTIONS}.{key}_topic": (topic, f"delete it, and remap {topic}")
        for key, topic in {
            "joint_state": "joint_states",
            "attached_collision_object": "attached_collision_object",
            "monitored_planning_scene": "monitored_planning_scene",
            "publish_planning_scene": "planning_scene",
        }.items()
    },
}


def split(written: Values) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns MoveIt's parameters, and all others."""
    named = {*_NAMES, *pipelines(written), *sensors(written)}

    def is_moveits(name: str) -> bool:
        head = name.partition(".")[0]
        return head not in _OURS and (head in named or head.startswith(_PREFIXES))

    moveits = {name: value for name, value in written.items() if is_moveits(name)}
    others = {name: value for name, value in written.items() if name not in moveits}
    return {name: value for name, value in moveits.items() if value is not None}, others


def read(given: Values, name: str, kind: ValueType, default: Any = None) -> Any:
    """Returns a parsed value, or `default` if it is not given."""
    return default if given.get(name) is None else kind.read(f"'{name}'", given[name])


def section(given: Values, name: str) -> dict[str, Any]:
    """Returns the parameters below `name`, by the rest of their dotted names."""
    head = f"{name}."
    return {key.removeprefix(head): value for key, value in given.items() if key.startswith(head)}


def pipelines(given: Values) -> tuple[str, ...]:
    """Returns the names of the planning pipelines."""
    listed = (f"planning_pipelines{tail}" for tail in ("", ".pipeline_names"))
    return tuple(name for key in listed for name in read(given, key, NAMES, ()))


def sensors(given: Values) -> tuple[str, ...]:
    """Returns the names of the sensors. Older packages have a list of one empty entry for none."""
    return () if given.get("sensors") in ([{}], [None]) else read(given, "sensors", NAMES, ())


def topic_name(name: str) -> str:
    """Returns the name of a group or a sensor, made fit to be a part of a topic's."""
    return re.sub(r"^(?=\d)|[^A-Za-z0-9]+", "_", name)


def executes(given: Values) -> bool:
    return bool(read(given, "allow_trajectory_execution", FLAG, True))


def joint_limits(given: Values) -> dict[str, Any]:
    """Returns `robot_description_planning` as joint_limits.yaml would hold it."""
    document = section(given, PLANNING)
    joints: dict[str, dict[str, Any]] = {}
    for key, value in section(document, "joint_limits").items():
        joint, _, field = key.rpartition(".")
        if not joint:
            raise InvalidArgument(f"'{PLANNING}.joint_limits.{key}' must be below a joint's name")
        joints.setdefault(joint, {})[field] = value
    return {**{k: v for k, v in document.items() if "." not in k}, "joint_limits": joints}


def check(given: Values) -> None:
    """Raises `InvalidArgument` for the first parameter that cannot be honoured."""
    for name, cause in _refusals(given):
        raise InvalidArgument(f"'{name}' cannot be honoured: {cause}")


def _refusals(given: Values) -> Iterator[tuple[str, str]]:
    for name, (usual, cause) in _FIXED.items():
        value = given.get(name, usual)
        if (value.lstrip("/") if isinstance(value, str) else value) != usual:
            yield name, cause
    for head in {name.partition(".")[0] for name in given} - {PLANNING}:
        if meant(head, [PLANNING]):
            yield head, f"did you mean '{PLANNING}'?"
    for key in section(given, PLANNING):
        if "max_" in key and key.partition(".")[0] not in _LIMITS:
            yield f"{PLANNING}.{key}", f"limits are read only directly below {choices(_LIMITS)}"
    for name in ("capabilities", *(f"{each}.capabilities" for each in pipelines(given))):
        if unknown := sorted(set(read(given, name, TEXT, "").split()) - _SERVED):
            yield name, f"no plugin is loaded, so remove {choices(unknown)}"
    if served := sorted(
        _SERVED.intersection(read(given, "disable_capabilities", TEXT, "").split())
    ):
        remedy = "'allow_trajectory_execution: false' keeps MoveIt's clients from moving the robot"
        yield "disable_capabilities", f"{choices(served)} is always served. {remedy}"
