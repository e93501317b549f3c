"""Reads a controller's parameters, and turns off its blending of one trajectory into the next.

After ros2_controllers 6.9, `allow_trajectory_replacement` is on by default. Each new trajectory
then starts from the measured state, and a stamp in the past counts as now. No message can be made
to join the last one under those rules. With it off, the controller behaves as in Jazzy.
"""

import time
from functools import partial
from typing import Any

from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter

from mink_warp_ros.control.drivers.driver import Driver
from mink_warp_ros.nodes.context import Context

BLENDING = "allow_trajectory_replacement"

# Where a controller names the hardware's factor: the stock one, and UR's scaled one.
_HARDWARE_FACTORS = ("speed_scaling.state_interface", "speed_scaling_interface_name")
_ASK_PERIOD = 1.0  # Seconds. A controller that is loaded anew has its defaults again.
_RESTORE_TIME = 0.1  # Seconds that the last request gets to leave, before the node is gone.


class ControllerSettings:
    """The parameters of the node `controller`. What is changed is put back when ours exits."""

    def __init__(self, context: Context, driver: Driver, controller: str) -> None:
        self._context, self._driver, self._name = context, driver, controller
        self._get: Any = None  # The clients are made once there is such a node.
        self._set: Any = None
        self._asked_at = -_ASK_PERIOD
        self._is_checked = self._has_changed = False
        self._hardware_factors: dict[str, bool] = {}  # whether each of those parameters is set

    @property
    def has_own_factor(self) -> bool:
        """Whether it is known to read no speed scaling factor from its hardware."""
        return not any(self._hardware_factors.get(name, True) for name in _HARDWARE_FACTORS)

    def look(self) -> bool:
        """Returns whether the controller may be sent anything yet."""
        node, service = self._context.node, f"{self._name}/get_parameters"
        if not (self._name and node.count_services(service)):
            self._is_checked, self._asked_at = False, -_ASK_PERIOD
            self._hardware_factors.clear()
            return True
        if self._get is None:
            self._get = node.create_client(GetParameters, service)
            self._set = node.create_client(SetParameters, f"{self._name}/set_parameters")
        is_connected = self._get.service_is_ready() and self._set.service_is_ready()
        if is_connected and (now := time.monotonic()) > self._asked_at + _ASK_PERIOD:
            self._asked_at = now
            # One at a time: a node that lacks one of several answers with none.
            unknown = [name for name in _HARDWARE_FACTORS if name not in self._hardware_factors]
            asked: list[tuple[str, Any]] = [(n, partial(self._on_interface, n)) for n in unknown]
            asked += [("update_rate", self._on_rate), (BLENDING, self._on_blending)]
            for name, listener in asked:
                request = GetParameters.Request(names=[name])
                self._get.call_async(request).add_done_callback(listener)
        return self._is_checked

    def _on_interface(self, name: str, future: Any) -> None:
        self._hardware_factors[name] = any(value.string_value for value in future.result().values)

    def _on_rate(self, future: Any) -> None:
        rate = sum(value.integer_value for value in future.result().values)
        self._driver.describe(period=1 / rate if rate > 0 else 0.0)

    def _on_blending(self, future: Any) -> None:
        blends = any(value.bool_value for value in future.result().values)
        self._is_checked = not blends
        if blends:
            self._driver.describe(is_ready=False)
            self._request(False).add_done_callback(self._on_set)

    def _on_set(self, future: Any) -> None:
        (result,), context = future.result().results, self._context
        self._is_checked = result.successful
        cause = f"{self._name} refuses to turn {BLENDING} off, so its commands would jump"
        context.controller.halt(self._name, "" if result.successful else f"Stopped: {cause}.")
        if result.successful and not self._has_changed:
            self._has_changed = True
            context.cleanup.callback(self._restore)
            line = f"{BLENDING} of {self._name} is turned off until this node ends."
            context.node.get_logger().info(line)

    def _request(self, blends: bool) -> Any:
        parameter = Parameter(BLENDING, value=blends).to_parameter_msg()
        return self._set.call_async(SetParameters.Request(parameters=[parameter]))

    def _restore(self) -> None:
        self._request(True)
        time.sleep(_RESTORE_TIME)
