"""When `ik_node` ticks, `~/pause` and `~/stop`."""

import math
import time
from collections.abc import Callable
from functools import partial

from rclpy.clock import Clock
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.nodes.core.command_publisher import CommandPublisher
from mink_warp_ros.nodes.core.status_publisher import StatusPublisher

_EARLY_TICK_GAP = 0.9  # periods between two ticks that targets bring forward
_CLOCK_STOPPED = 0.5  # s of wall time without a tick


class Loop:
    """Ticks the controller and sends its commands.

    A feature may add to `after_tick`, and to `unfinished`: tests that keep the node from exiting.
    """

    def __init__(
        self,
        node: Node,
        controller: Controller,
        commands: CommandPublisher,
        statuses: StatusPublisher,
        period: float,
        steady_clock: Clock,
    ) -> None:
        self.period, self.after_tick = period, list[Callable[[], None]]()
        self._controller, self._commands, self._statuses = controller, commands, statuses
        self._ticked_at = self._hurried_at = -math.inf
        self.unfinished, self._node = list[Callable[[], bool]](), node
        self._due, self.is_leaving = time.monotonic() + period, False
        self._simulated = node.get_parameter("use_sim_time").value
        self._alone = len(controller.q) == 1
        self._scheduled = not (self._alone or self._simulated)
        on_timer = partial(self._tick_if_due, 0.5 * period) if self._scheduled else self._tick
        clock = node.get_clock() if self._simulated else steady_clock
        self._timer = node.create_timer(period, on_timer, clock=clock)
        node.create_service(SetBool, "~/pause", self._on_pause)
        node.create_service(Trigger, "~/stop", self._on_stop)

    def accepted(self, robot: int, hurry: bool = True) -> None:
        """A robot has a new target. A lone robot's is served at once, if no other has just been."""
        self._statuses.accept(robot)
        now = self._controller.time
        if self._scheduled:
            self._tick_if_due()
        elif hurry and self._alone and now >= self._hurried_at + _EARLY_TICK_GAP * self.period:
            self._hurried_at = now
            self._tick()
            self._timer.reset()

    def wake(self) -> None:
        """A plan is ready. A lone robot starts on it at once. Any thread may call this."""
        if self._alone and (executor := self._node.executor):
            executor.create_task(self._tick)

    def wind_down(self) -> bool:
        """Brakes every robot. Call it between spins until it returns true: all are at rest."""
        if not self.is_leaving:
            self.is_leaving = True
            self._controller.stop()
            self._controller.pause(True)
            self._tick()
        silence = time.monotonic() - self._ticked_at
        stopped = self._simulated and silence > max(_CLOCK_STOPPED, 3 * self.period)
        busy = self._controller.is_moving() or self._controller.commands()
        if (busy or any(test() for test in self.unfinished)) and not stopped:
            return False
        self._commands.flush(0.5)
        return True

    def _tick(self) -> None:
        self._commands.follow_clock()
        self._controller.tick()
        self._commands.send()
        self._controller.assess()
        self._statuses.send_changes()
        for listener in self.after_tick:
            listener()
        self._ticked_at = time.monotonic()

    def _tick_if_due(self, early: float = 0.0) -> None:
        """A fleet's timer queues behind its inputs, so those look at the schedule too."""
        now = time.monotonic()
        if now + early >= self._due:
            self._due = max(self._due + self.period, now + 0.5 * self.period)
            self._tick()

    def _on_stop(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._controller.stop()
        self._tick()
        response.success, response.message = True, "Braking to rest. Every target is forgotten."
        return response

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        response.success = request.data or not self.is_leaving
        if response.success:
            self._controller.pause(request.data)
            self._tick()
        outcome = "Braking to rest." if request.data else "Resuming from the measured state."
        response.message = outcome if response.success else "The node is shutting down."
        return response
