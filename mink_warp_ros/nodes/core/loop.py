"""The control loop of `ik_node`: when it ticks, and how it pauses and winds down."""

import math
import time
from collections.abc import Callable
from functools import partial

from rclpy.clock import Clock
from rclpy.node import Node

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.nodes.core.command_publisher import CommandPublisher
from mink_warp_ros.nodes.core.status_publisher import StatusPublisher

_EARLY_TICK_GAP = 0.9  # Periods between two ticks that targets bring forward, at least.
_CLOCK_STOPPED = 0.5  # Seconds of wall time with no tick, after which a simulator counts as paused.
_FLUSH_TIME = 0.5  # Seconds that the last commands get to arrive, before the node exits.


class Loop:
    """Ticks the controller, and sends its commands and statuses.

    Args:
        alone: Whether the node drives one robot and no other. Only then do ticks come early.

    Attributes:
        period: Seconds between two ticks.
        after_tick: Listeners that are called after each tick. A feature may add to it.
        unfinished: Tests that keep the node from exiting while one is true. Likewise.
        is_leaving: Whether the node has been told to exit, and is braking.
        pauses: The names of the services that hold it paused.
    """

    def __init__(
        self,
        node: Node,
        controller: Controller,
        commands: CommandPublisher,
        statuses: StatusPublisher,
        period: float,
        steady_clock: Clock,
        alone: bool,
    ) -> None:
        self.period = period
        self.after_tick: list[Callable[[], object]] = []
        self.unfinished: list[Callable[[], bool]] = []
        self.is_leaving = False
        self.pauses: set[str] = set()
        self._node = node
        self._controller = controller
        self._commands = commands
        self._statuses = statuses
        self._ticked_at = self._hurried_at = -math.inf
        self._due = time.monotonic() + period
        self._simulated = node.get_parameter("use_sim_time").value
        self._alone = alone
        self._scheduled = not (self._alone or self._simulated)  # See `_tick_if_due`.
        on_timer = partial(self._tick_if_due, 0.5 * period) if self._scheduled else self._tick
        clock = node.get_clock() if self._simulated else steady_clock
        self._timer = node.create_timer(period, on_timer, clock=clock)

    def accepted(self, robot: int, hurry: bool = True) -> None:
        """Notes a robot's new target. With `hurry`, a lone robot gets its next tick at once."""
        self._statuses.accept(robot)
        now = self._controller.time
        if self._scheduled:
            self._tick_if_due()
        elif hurry and self._alone and now >= self._hurried_at + _EARLY_TICK_GAP * self.period:
            self._hurried_at = now
            self._tick()
            self._timer.reset()

    def wake(self) -> None:
        """Gives a lone robot a tick at once, as when its plan is ready. Any thread may call it."""
        if self._alone and (executor := self._node.executor):
            executor.create_task(self._tick)

    def pause(self, service: str, paused: bool) -> None:
        """Begins or ends one service's pause. The robots go on once no pause is left."""
        self.pauses = self.pauses | {service} if paused else self.pauses - {service}
        self._controller.pause(bool(self.pauses))
        self._tick()

    def stop(self) -> None:
        """Brakes every robot, and forgets every target and move."""
        self._controller.stop()
        self._tick()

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
        self._commands.flush(_FLUSH_TIME)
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
        """Ticks if the next tick is at most `early` seconds away.

        A fleet's timer waits in the executor's queue behind its targets, so those call this too.
        """
        now = time.monotonic()
        if now + early >= self._due:
            self._due = max(self._due + self.period, now + 0.5 * self.period)
            self._tick()
