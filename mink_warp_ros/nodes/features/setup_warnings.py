"""Warns of what can move a robot wrongly, but is for the user to put right."""

from collections.abc import Iterator

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import choices
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.nodes.config.scene import link_frame
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.status_publisher import visit_robots
from mink_warp_ros.nodes.messages.geometry import topic

_PERIOD = 0.5  # Seconds in which every robot is looked at once.


class SetupWarnings:
    """Logs each warning when it first applies. `Context.warnings` holds those that apply now."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # The robots whose first joint states have yet to be checked for self-collision.
        is_first = context is context.groups[0]  # It speaks for the node, and for the whole model.
        self._unchecked = set(range(len(context.robots)) if context.scene and is_first else ())
        visit_robots(context.node, context.steady_clock, _PERIOD, len(context.robots), self._look)
        for sentence in self._parameter_warnings() if is_first else ():
            context.node.get_logger().warning(sentence)

    def _parameter_warnings(self) -> Iterator[str]:
        context, values = self._context, self._context.parameters
        if context.no_scene:
            yield f"{context.no_scene}."
        if values["output"] == "position":
            yield (
                f"output: position sends {values['rate']:g} steps a second, and the controller "
                "does not interpolate. If it runs faster, the arm moves in a staircase: set "
                "'rate' to its update_rate, or use output: trajectory."
            )
        model = context.robot_model.model
        links = [values[f"obstacle.{name}.link"] for name in values["obstacles"] or ()]
        # The rigid bodies that carry an obstacle as a tool.
        tooled = {model.body_weldid[link_frame(model, link).body] for link in links if link}
        frames = dict.fromkeys(frame for each in context.groups for frame in each.frames)
        for frame in frames if context.scene else ():
            has_shape = model.body_weldid[find_frame(model, frame).body] in tooled
            if values[f"frame.{frame}.offset"] is not None and not has_shape:
                yield (
                    f"The tool at 'frame.{frame}.offset' has no shape, so it is not kept from "
                    "collisions. If the model lacks it, describe it with 'obstacle.<name>.link'."
                )

    def _look(self, robot: int) -> None:
        context, found = self._context, self._robot_warnings(robot)
        for kind in found.keys() - context.warnings[robot].keys():
            self._warn(robot, found[kind])
        context.warnings[robot] = found
        if robot in self._unchecked and (q := context.controller.measured_qpos(robot)) is not None:
            self._unchecked.remove(robot)
            context.workers.submit(self._check_first_state, context.scene, robot, q)

    def _warn(self, robot: int, sentence: str) -> None:
        line = f"{self._context.robots[robot]}: {sentence}".lstrip(": ")
        self._context.node.get_logger().warning(line)

    def _robot_warnings(self, robot: int) -> dict[str, str]:
        """Returns the warnings that apply to a robot now, by their kind."""
        context, node = self._context, self._context.node
        found = {}
        for name in context.commands.topics[robot]:
            own = sum(name in each.commands.topics[robot] for each in context.groups)
            if node.count_publishers(name) > own:
                found[name] = (
                    f"{name} has a second publisher, and their commands replace one another: "
                    f"{self._publishers(name)}."
                )
        if context.controller.is_disputed(robot):
            name = node.resolve_topic_name(topic(context.locator.robots[robot], "joint_states"))
            found["states"] = f"The publishers of {name} disagree: {self._publishers(name)}."
        if offset := context.controller.clock_offsets[robot]:
            effect = " Trajectories go out with stamp 0, which a controller follows less smoothly."
            found["clocks"] = (
                f"The clocks disagree: the stamps of joint_states are {abs(offset):.3f} s "
                f"{'behind' if offset > 0 else 'ahead of'} this node's clock."
                f"{effect * context.commands.falls_back(robot)} "
                "Synchronise the machines, and check use_sim_time."
            )
        return found

    def _check_first_state(self, scene: CollisionScene, robot: int, q: np.ndarray) -> None:
        touching = scene.touching(q)
        for state, remedy in (
            ("checked", "They will not go deeper. If they may touch, list them in an SRDF."),
            ("always", "They touch in every pose, so they are not checked."),
        ):
            if pairs := [f"{t.link} and {t.other}" for t in touching if t.state == state]:
                self._warn(robot, f"The robot starts in self-collision: {choices(pairs)}. {remedy}")

    def _publishers(self, name: str) -> str:
        found = self._context.node.get_publishers_info_by_topic(name)
        return choices([f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in found])
