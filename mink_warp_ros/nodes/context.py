"""What the features of `ik_node` share."""

from collections.abc import Sequence
from functools import partial

from rclpy.clock import Clock, ClockType

from mink_warp_ros.control.moves.manager import PREVIEW_THREADS, Moves
from mink_warp_ros.control.scene.holding import change_hold
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.nodes.core.command_publisher import CommandPublisher
from mink_warp_ros.nodes.core.commons import Commons
from mink_warp_ros.nodes.core.loop import Loop
from mink_warp_ros.nodes.core.pausing import offer_pause_and_stop
from mink_warp_ros.nodes.core.status_publisher import StatusPublisher
from mink_warp_ros.trajectory import Trajectory

_MOST_PLANNERS = 16  # Threads. Up to that, one robot's hard plan delays no other's.


class Context:
    """One controller, and the parts of the node around it. With `groups`, each group has its own.

    Attributes:
        group: The group's name; "" in a node without groups.
        groups: Every context of the node, this one included.
        robots: The namespace of each robot; "" for a lone one. A group's is its name.
        frames: The frames that take targets.
        reach: A bound on how far the robot gets from its model's origin, in metres.
        joint_limits: What the file of that parameter states, if one is given.
        scene: None where collisions are not checked. `no_scene` then gives the cause and remedy.
        cell: Keeps robots or groups apart. None for one robot, and where that is not checked.
        placement: Puts obstacles into the scene, through its `editor`. None without a scene.
        hands: What a group takes and leaves parts with. None without groups, or without a scene.
        moves: None where no move can be made.
        workers: One thread for work that would delay a tick. Submit long work in slices.
        builder: Compiles kernels in the background, once the node spins.
        warnings: Per robot, the sentences that apply now, by their kind.
        counts: Events so far, by name. `/diagnostics` reports their rates.
        figures: Further values for `/diagnostics`, by name.
        previews: Per robot, the plan of the last `plan_only` goal.
        cleanup: What is to be done when the node is destroyed.
        ros_time: Returns the time that messages are stamped with, in seconds.
    """

    def __init__(self, commons: Commons, index: int, groups: Sequence["Context"]) -> None:
        self.node = node = commons.node
        self.parameters = parameters = commons.parameters
        self.joint_limits = commons.joint_limits
        self.cleanup = commons.cleanup
        self.simulated = commons.simulated
        self.ros_time = commons.ros_time
        # One for each group: rclpy's `EventsExecutor` falls behind with many timers on one clock.
        self.steady_clock = clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.workers, self.builder = commons.workers, commons.builder
        self.scene, self.no_scene = commons.scene, commons.no_scene
        self.cell = commons.cell
        self.locator = locator = commons.locator
        self.history, self.placement = commons.history, commons.placement

        self.group, self.groups = commons.parts[index].group.name, groups
        self.hands = commons.team.hands.get(self.group) if commons.team else None
        self.controller = controller = commons.controllers[index]
        self.robot_model = robot_model = controller.robot_model
        self.robots = robots = [self.group] if self.group else locator.robots
        self.frames = robot_model.frames
        self.reach = units.reach(robot_model.tree, range(robot_model.model.nbody))
        self.warnings: list[dict[str, str]] = [{} for _ in robots]
        self.counts: dict[str, int] = {}
        self.figures: dict[str, str] = {}
        self.previews: dict[int, Trajectory] = {}
        self.commands = CommandPublisher(node, controller, robots, locator, parameters)
        self.statuses = StatusPublisher(node, controller, robots, parameters["status_rate"], clock)
        is_alone = len(commons.parts) == len(robots) == 1
        period = 1 / parameters["rate"]
        self.loop = Loop(node, controller, self.commands, self.statuses, period, clock, is_alone)
        self.loop.after_tick += commons.after_tick(index)
        self._no_moves = commons.no_moves
        wants_moves = parameters["moves"] and not self._no_moves
        self.moves = self._enable_moves(commons) if wants_moves else None

    def require_moves(self) -> Moves:
        """Raises `MinkWarpError`, with the cause, where no move can be made."""
        if self.moves is None:
            raise MinkWarpError(self._no_moves or "'moves' is off")
        if self.loop.is_leaving:
            raise MinkWarpError("the node is shutting down")
        return self.moves

    def _enable_moves(self, commons: Commons) -> Moves | None:
        count = min(3 + len(self.robots), _MOST_PLANNERS) + PREVIEW_THREADS
        planners = commons.threads(count, "planner")
        try:
            moves = self.controller.enable_moves(planners, self.loop.wake)
        except MinkWarpError as error:
            self._no_moves = str(error)
            return None
        if self.placement:
            moves.edit_scene = partial(change_hold, self.placement, hands=self.hands)
        return moves


def create_contexts(commons: Commons) -> list[Context]:
    """Returns the context of each group, or the only one of a node without groups."""
    contexts: list[Context] = []
    for index in range(len(commons.parts)):
        contexts.append(Context(commons, index, contexts))
    offer_pause_and_stop(commons.node, "~", [context.loop for context in contexts])
    for context in contexts:
        if context.group:
            offer_pause_and_stop(commons.node, context.group, [context.loop])
    return contexts
