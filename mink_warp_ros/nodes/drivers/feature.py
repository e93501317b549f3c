"""Connects each `Driver` to its controller, and tells it what the ROS graph shows of that."""

from importlib.util import find_spec

from mink_warp_ros.control.drivers.driver import Driver
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes.config import controllers
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.status_publisher import visit_robots
from mink_warp_ros.nodes.drivers.goals import GoalClient
from mink_warp_ros.nodes.drivers.reports import FactorTopic, Reports, Slider
from mink_warp_ros.nodes.drivers.settings import ControllerSettings
from mink_warp_ros.nodes.parameters import FLAG, Spec

_LOOK_PERIOD = 0.1  # Seconds between two looks at a lone robot's controllers, ...
_LOOKS_PER_SECOND = 200  # ... and the most looks in a fleet.


class DriverLinks:
    """Makes a `_Link` for each controller, and sends the goals that are due after each tick."""

    PARAMETERS = (
        Spec("use_controller_state", True, FLAG, "Follow it, where control_msgs is installed."),
    )

    def __init__(self, context: Context) -> None:
        values, roster = context.parameters, context.controller.roster
        needs_goals = values["move_output"] == "action" or any(roster.grippers[0])
        if needs_goals and not find_spec("control_msgs"):
            raise InvalidArgument("a gripper, and 'move_output: action', need control_msgs")
        if values["move_output"] == "action" and values["output"] != "trajectory":
            raise InvalidArgument("'move_output: action' needs 'output: trajectory'")
        self._outbox = roster.outbox
        self._links: list[dict[Driver, _Link]] = []
        for robot, arms, grippers in zip(context.robots, roster.arms, roster.grippers):
            drivers = [*(arms if values["output"] == "trajectory" else ()), *grippers.values()]
            self._links.append({driver: _Link(context, robot, driver) for driver in drivers})
        self._clients = {d: link.goals for links in self._links for d, link in links.items()}
        context.loop.after_tick.insert(0, self._send)
        period = max(_LOOK_PERIOD, len(context.robots) / _LOOKS_PER_SECOND)
        visit_robots(context.node, context.steady_clock, period, len(context.robots), self._look)
        for index in range(len(context.robots)):
            self._look(index)

    def _look(self, robot: int) -> None:
        for link in self._links[robot].values():
            link.look()

    def _send(self) -> None:
        while self._outbox:
            ticket = self._outbox.popleft()
            self._clients[ticket.driver].send(ticket)


class _Link:
    """One controller's interfaces. They lie beside its `joint_trajectory`, unless remapped."""

    def __init__(self, context: Context, robot: str, driver: Driver) -> None:
        self._node = node = context.node
        self._driver, values, wiring = driver, context.parameters, driver.wiring
        resolve = node.resolve_topic_name
        self._topic = resolve(controllers.interface(values, robot, wiring, "joint_trajectory"))
        namespace = self._topic.rpartition("/")[0]

        def beside(name: str) -> str:
            is_remapped = resolve(name) != resolve(name, only_expand=True)
            is_given = is_remapped or bool(wiring.name)
            return resolve(name) if is_given else f"{namespace}/{name.rpartition('/')[2]}"

        self.goals = GoalClient(context, driver, beside(controllers.action(values, robot, wiring)))
        if wiring.is_gripper:
            return
        self._reports = None
        if values["use_controller_state"] and find_spec("control_msgs"):
            name = beside(controllers.interface(values, robot, wiring, "controller_state"))
            self._reports = Reports(context, driver, name)
        # With no reports, the stock controller's goal could only be canceled, which stops it dead.
        self._prefers_stream = not self._reports and values["move_output"] == "auto"
        self._factor = FactorTopic(context, driver, f"{namespace}/speed_scaling_input")
        self._slider = Slider(node, driver, namespace)
        self._settings = ControllerSettings(context, driver, namespace)

    def look(self) -> None:
        is_offered, is_connected = self.goals.look()
        if self._driver.wiring.is_gripper:
            self._driver.describe(takes_goals=is_connected)
            return
        reports = bool(self._reports and self._reports.has_publisher())
        listens = reports or self._node.count_subscribers(self._topic) > 0
        is_checked, refusal = self._settings.look(), ""
        if is_offered and not listens:
            remedy = "send it moves" if self.goals.is_usable else "install control_msgs"
            refusal = f"takes only whole trajectories: {remedy}"
        wants_goals = self.goals.is_usable and not (self._prefers_stream and listens)
        has_slider = listens and self._slider.look()
        is_own_factor = reports and self._settings.has_own_factor and not has_slider
        self._driver.describe(
            takes_goals=is_connected and wants_goals,
            reports=reports,
            is_ready=is_checked and not (is_offered and wants_goals and not is_connected),
            refusal=refusal,
            has_slider=has_slider,
            takes_factor=is_own_factor and self._factor.look(),
        )
