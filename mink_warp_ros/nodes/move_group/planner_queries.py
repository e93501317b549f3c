"""The services by which rviz and `MoveGroupInterface` list planners and their options."""

from moveit_msgs.msg import PlannerInterfaceDescription
from moveit_msgs.srv import GetPlannerParams, QueryPlannerInterfaces, SetPlannerParams

from mink_warp_ros.exceptions import choices
from mink_warp_ros.nodes.config.moveit.settings import PILZ, pipelines
from mink_warp_ros.nodes.move_group.context import MoveGroupContext


class PlannerQueries:
    """Every pipeline of the configuration but Pilz's is the one planner, which has no options."""

    def __init__(self, context: MoveGroupContext) -> None:
        self._node = node = context.node
        searching = [name for name in pipelines(context.given) if name != PILZ] or ["ompl"]
        planners = {**dict.fromkeys(searching, ["RRTConnect"]), PILZ: ["PTP", "LIN", "CIRC"]}
        self._interfaces = [
            PlannerInterfaceDescription(name="mink_warp_ros", pipeline_id=name, planner_ids=ids)
            for name, ids in planners.items()
        ]
        node.create_service(QueryPlannerInterfaces, "query_planner_interface", self._query)
        node.create_service(GetPlannerParams, "get_planner_params", lambda _, response: response)
        node.create_service(SetPlannerParams, "set_planner_params", self._refuse)

    def _query(
        self, _: object, response: QueryPlannerInterfaces.Response
    ) -> QueryPlannerInterfaces.Response:
        response.planner_interfaces = self._interfaces
        return response

    def _refuse(
        self, request: SetPlannerParams.Request, response: SetPlannerParams.Response
    ) -> SetPlannerParams.Response:
        """The response has no field, so only the log can say this."""
        if keys := request.params.keys:
            refused = f"{choices(keys):.200} is refused"
            self._node.get_logger().warning(f"set_planner_params: {refused}: there are no options.")
        return response
