"""`ik_node`: targets and joint states in, joint commands out. docs/ros.md is its reference."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import mujoco
from rclpy.exceptions import NameValidationException
from rclpy.node import Node

from glass_kernels import jit
from mink_warp_ros.exceptions import InvalidArgument, ModelWarning, choices
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import parameter_file
from mink_warp_ros.nodes.context import Context, create_contexts
from mink_warp_ros.nodes.core.commons import Commons
from mink_warp_ros.nodes.core.process import run
from mink_warp_ros.nodes.core.robot_description import describe, source_name
from mink_warp_ros.nodes.drivers.feature import DriverLinks
from mink_warp_ros.nodes.features.attach import AttachServices
from mink_warp_ros.nodes.features.cameras import CameraTopics
from mink_warp_ros.nodes.features.diagnostics import Diagnostics
from mink_warp_ros.nodes.features.get_scene import GetSceneService
from mink_warp_ros.nodes.features.joint_states import JointStateTopics
from mink_warp_ros.nodes.features.move_action import MoveAction
from mink_warp_ros.nodes.features.move_hint import MoveHint
from mink_warp_ros.nodes.features.obstacle_markers import ObstacleMarkers
from mink_warp_ros.nodes.features.sequence_action import SequenceAction
from mink_warp_ros.nodes.features.setup_warnings import SetupWarnings
from mink_warp_ros.nodes.features.solve_service import SolveService
from mink_warp_ros.nodes.features.targets import TargetTopics
from mink_warp_ros.nodes.parameters import Parameters
from mink_warp_ros.nodes.rviz.feature import RvizFeature
from mink_warp_ros.nodes.rviz.start_view import drawing_robots
from mink_warp_ros.ros_parameters.typos import refuse_typos

# Each is built from a `Context` alone, in any order, and creates its own topics and services. It is
# built for each group, unless it sets `ONCE`: it then gets the first of `Context.groups`.
FEATURES = (
    MoveAction,
    SequenceAction,
    TargetTopics,
    JointStateTopics,
    DriverLinks,
    SetupWarnings,
    ObstacleMarkers,
    CameraTopics,
    AttachServices,
    GetSceneService,
    MoveHint,
    SolveService,
    RvizFeature,
    Diagnostics,
)
PARAMETERS = [*ik_parameters.SHARED, *(s for f in FEATURES for s in getattr(f, "PARAMETERS", ()))]


class IKNode(Node):
    """The IK node. Spin it on a single-threaded executor.

    Constructing it compiles what tracking needs. The other kernels are compiled in the background
    once it spins, and whatever needs one of them sooner waits for it.

    Args:
        files: The parameter files that ROS was given. They are checked for what ROS drops.
    """

    NAME = "ik"

    def __init__(self, files: Sequence[str] = (), **options: Any) -> None:
        self._cleanup = ExitStack()
        super().__init__(self.NAME, **options)
        for path in files:
            parameter_file.check(path, self.get_fully_qualified_name())
        with warnings.catch_warnings(record=True, action="always", category=ModelWarning) as caught:
            try:
                values, model = self._configure()
                values.declare(*PARAMETERS)
                refuse_typos(values.given, [*values, *ik_parameters.names(), "use_sim_time"])
                parts, limits = describe(self, values, model)
                with drawing_robots(self, values, parts[0].robot_model), jit.compiling_together():
                    commons = Commons(self, values, parts, limits, self._cleanup)
                    self._contexts = contexts = create_contexts(commons)
                    self._features = self._create_features(contexts)
            except NameValidationException as error:
                raise InvalidArgument(" ".join(str(error).replace("^", "").split())) from None

        notes = list(dict.fromkeys(str(warning.message) for warning in caught or ()))
        if unknown := values.unknown():
            notes.append(f"Unknown parameters are ignored: {choices(unknown)}")
        for note in notes:
            self.get_logger().warning(note)
        context = contexts[0]
        for note in _scaling_notes(context):
            self.get_logger().info(note)
        self.get_logger().info(
            f"Ready: {len(context.robots)} x {source_name(values)}; "
            f"{'; '.join(map(_summary, contexts))}; "
            f"{values['solver']} on {context.controller.device}."
        )
        self.builder = context.builder
        self._build_timer = self.create_timer(0.01, self._start_builds, clock=context.steady_clock)

    def _configure(self) -> tuple[Parameters, mujoco.MjModel | None]:
        """Returns the parameters, yet to be declared, and the model if that is loaded."""
        return Parameters(self), None

    def _create_features(self, contexts: Sequence[Context]) -> list[object]:
        return [
            feature(context)
            for feature in FEATURES
            for context in (contexts[:1] if getattr(feature, "ONCE", False) else contexts)
        ]

    def wind_down(self) -> bool:
        """Brakes every robot. Call it between spins until it returns true: all are at rest."""
        at_rest = [context.loop.wind_down() for context in self._contexts]
        return all(at_rest)

    def _start_builds(self) -> None:
        """Runs once, when the node first spins."""
        self._build_timer.cancel()
        self.builder.start(lambda: self.get_logger().info("Every kernel is compiled."))

    def destroy_node(self) -> None:
        self._cleanup.close()
        super().destroy_node()


def _summary(context: Context) -> str:
    group = f"group {context.group}: " if context.group else ""
    return f"{group}frames {choices(context.frames)}; joints {choices(context.robot_model.joints)}"


def _scaling_notes(context: Context) -> Iterator[str]:
    """Yields a log line for each default scaling factor that `joint_limits` states."""
    values = context.parameters
    for name, factor in ik_parameters.default_scales(context.joint_limits).items():
        kind = "velocity" if name == "speed_scale" else "acceleration"
        source = f"default_{kind}_scaling_factor in {values['joint_limits']}"
        if values[name] is None:
            yield f"Moves use {factor:g} of the {kind} limits, by {source}. '{name}' replaces that."
        else:
            yield f"'{name}' is {values[name]:g}, in place of the {factor:g} of {source}."


def main(args: Sequence[str] | None = None, node: type[IKNode] = IKNode) -> int:
    words = sys.argv if args is None else args
    files = [path for flag, path in pairwise(words) if flag == "--params-file"]
    return run(partial(node, files), args)
