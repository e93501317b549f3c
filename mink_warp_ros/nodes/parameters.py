"""A node's parameters. A value is checked by the same code at the start and when it is set."""

from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.ros_parameters.specs import FLAG, ParameterValues, Spec, Values, number

# What a feature usually needs to describe its parameters. `specs` has more kinds of value.
__all__ = ["FLAG", "Parameters", "Spec", "Values", "number"]


def overrides(node: Node) -> dict[str, Any]:
    """Returns what the node was started with, by dotted name."""
    return {name: each.value for name, each in node._parameter_overrides.items()}


class Parameters(ParameterValues):
    """The parsed values of a node's parameters, each of which is also declared to ROS.

    Args:
        written: What to take as the user's parameters, in place of the node's `overrides`.
    """

    def __init__(self, node: Node, written: Values | None = None) -> None:
        super().__init__(overrides(node) if written is None else written)
        self._node = node
        self._specs: dict[str, Spec] = {}

    def declare(self, *specs: Spec) -> None:
        super().declare(*specs)
        for spec in specs:
            descriptor = ParameterDescriptor(
                description=spec.description,
                additional_constraints=spec.kind.expected,
                read_only=not spec.live,
                dynamic_typing=True,
            )
            shown = self.written.get(spec.name)
            shown = spec.default if shown is None or isinstance(shown, Inline) else shown
            self._node.declare_parameter(spec.name, shown, descriptor, ignore_override=True)
            self._specs[spec.name] = spec

    def unknown(self) -> list[str]:
        """Returns the names that were given but never declared."""
        return sorted(name for name in self.given if not self._node.has_parameter(name))

    def watch(self, prepare: Callable[[Values], Callable[[], None] | None]) -> None:
        """Checks the values now, and follows changes of live ones. There may be several watchers.

        `prepare(values)` raises a `MinkWarpError` to refuse. It may return what applies a change.
        """
        prepare(self)

        def changed(changes: list[Parameter]) -> dict[str, Any]:
            if any(change.name == "use_sim_time" for change in changes):
                raise InvalidArgument("'use_sim_time' can only be set at the start")
            known = (change for change in changes if change.name in self._specs)
            return {c.name: self._specs[c.name].read(c.value) for c in known}

        def check(changes: list[Parameter]) -> SetParametersResult:
            try:
                prepare(self | changed(changes))
            except MinkWarpError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        def commit(changes: list[Parameter]) -> None:
            self.update(changed(changes))
            if apply := prepare(self):
                apply()

        self._node.add_on_set_parameters_callback(check)
        self._node.add_post_set_parameters_callback(commit)
