"""Target to trajectory, and a batch's round trip, beside a bare rclpy echo in the same run.

Run it as `python -m benchmarks.sections.node.latency`. The last line is the result, as JSON.
"""

import json
import time

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

import mink_warp_ros as mw
from evaluation.oracles.judge import locate
from evaluation.rigs.ros_graph import ARM, Graph
from mink_warp_ros.msg import BatchSolutions, BatchTargets

from .ros_load import AT_HOME, HOME, start_echo, turned

TARGETS, BATCHES, ROWS = 800, 40, 4096


class Pendulum:
    """Sends targets left and right in turn, and times the trajectory that shows each.

    `ik_node` also publishes on every tick. Its answer to a target is told from those by the first
    joint's acceleration over the new step, which changes sign.
    """

    def __init__(self, graph: Graph, robot: str) -> None:
        client = graph.client
        self._graph, self._targets = graph, {sign: turned(sign) for sign in (1, -1)}
        self._sign, self._velocity, self._answered = 1, 0.0, None
        self._publisher = client.create_publisher(PoseStamped, f"{robot}/target_pose", 10)
        client.create_subscription(
            JointTrajectory, f"{robot}/joint_trajectory", self._on_answer, 10
        )
        states = client.create_publisher(JointState, f"{robot}/joint_states", 10)
        client.create_timer(0.01, lambda: states.publish(AT_HOME))
        graph.until(
            lambda: self._publisher.get_subscription_count() and states.get_subscription_count()
        )

    def _on_answer(self, message: JointTrajectory) -> None:
        now, velocity = time.perf_counter(), message.points[-3].velocities[0]
        if self._answered is None and (velocity - self._velocity) * self._sign > 0:
            self._answered = now
        self._velocity = velocity

    def swing(self) -> float:
        self._sign, self._answered = -self._sign, None
        start = time.perf_counter()
        self._publisher.publish(self._targets[self._sign])
        answered = self._graph.until(lambda: self._answered, 1.0)
        return self._answered - start if answered else np.inf


class Batches:
    def __init__(self, graph: Graph, node: str, poses: np.ndarray, kind: str = "") -> None:
        self._graph, self.replies = graph, []
        self._request = BatchTargets(quaternion_layout=BatchTargets.WXYZ)
        self._request.poses.frombytes(np.roll(poses, 3, axis=1).astype(np.float32).tobytes())
        self._publisher = graph.client.create_publisher(
            BatchTargets, f"{node}/batch_targets{kind}", 10
        )
        topic = f"{node}/batch_solutions"
        replies = graph.client.create_subscription(BatchSolutions, topic, self.replies.append, 10)
        graph.until(
            lambda: self._publisher.get_subscription_count() * replies.get_publisher_count()
        )
        graph.idle(0.3)

    def round_trip(self) -> float:
        self.replies.clear()
        start = time.perf_counter()
        self._publisher.publish(self._request)
        self._graph.until(lambda: self.replies)
        return time.perf_counter() - start


def row(work: str, ours: float, echo: float) -> dict:
    return {
        "Work": work,
        "ik_node": f"{1e6 * ours:,.0f} µs",
        "Echo": f"{1e6 * echo:,.0f} µs",
        "Ratio": f"{ours / echo:.2f}×",
    }


def latency(graph: Graph, rng: np.random.Generator) -> list[dict]:
    pendulums, times = [Pendulum(graph, robot) for robot in ("/ours", "/echo")], []
    graph.idle(1.0)
    for _ in range(TARGETS + 20):
        times.append([graph.idle(rng.uniform(0.006, 0.014)) or p.swing() for p in pendulums])
    (ours, echo), (ours_p99, echo_p99) = np.percentile(times[20:], [50, 99], axis=0)
    return [
        row("Target to trajectory, median", ours, echo),
        row("Target to trajectory, p99", ours_p99, echo_p99),
    ]


def batch(graph: Graph, rng: np.random.Generator) -> list[dict]:
    poses = locate(ARM, rng.uniform(*ARM.jnt_range.T, (ROWS, 7)), ("tool", "site"))
    solver = mw.PoseSolver(ARM, ["tool"])

    def solve() -> float:
        start = time.perf_counter()
        solver.solve(poses, q0=HOME)
        return time.perf_counter() - start

    ours, echo = (Batches(graph, node, poses) for node in ("/ours/ik", "/echo"))
    works = ours.round_trip, echo.round_trip, solve
    times = [[graph.idle(0.01) or work() for work in works] for _ in range(BATCHES + 2)]
    if np.mean(ours.replies[0].success) < 0.99:
        raise RuntimeError(f"the batch was not solved: {ours.replies[0].error}")
    trip, echoed, solving = np.median(times[2:], axis=0)
    work = f"{ROWS:,} batch targets, round trip, of which {1e6 * solving:,.0f} µs is solving"
    return [row(work, trip, echoed)]


def any_solution(graph: Graph, rng: np.random.Generator) -> list[dict]:
    """The solving time that the node reports, beside `PoseSolver` with no q0."""
    poses = locate(ARM, rng.uniform(*ARM.jnt_range.T, (ROWS, 7)), ("tool", "site"))
    solver, topics = mw.PoseSolver(ARM, ["tool"]), {"": "the nearest", "/any": "any"}
    senders = [Batches(graph, "/ours/ik", poses, kind) for kind in topics]

    def in_the_node(batches: Batches) -> float:
        graph.idle(0.01)  # Both senders hear each answer.
        batches.round_trip()
        if np.mean(batches.replies[0].success) < 0.999:
            raise RuntimeError(f"the batch was not solved: {batches.replies[0].error}")
        return batches.replies[0].solve_time

    def alone() -> float:
        graph.idle(0.01)
        start = time.perf_counter()
        solver.solve(poses)
        return time.perf_counter() - start

    times = [[*map(in_the_node, senders), alone()] for _ in range(BATCHES + 2)]
    *ours, library = np.median(times[2:], axis=0) / ROWS
    return [
        {
            "Solving time for a row": f"`~/batch_targets{kind}`: {which} solution",
            "ik_node": f"{1e6 * seconds:.2f} µs",
            "PoseSolver, any solution": f"{1e6 * library:.2f} µs",
            "Ratio": f"{seconds / library:.2f}×",
        }
        for (kind, which), seconds in zip(topics.items(), ours)
    ]


def main() -> None:
    rng = np.random.default_rng(0)
    with Graph() as graph:
        # At this acceleration the command never leaves the reported state by much.
        options = {"switchable_solvers": False, "avoid_collisions": False, "max_acceleration": 1e-4}
        ours = graph.start("ik_node", "-r", "__ns:=/ours", **options)
        for process in (ours, start_echo(graph, "/echo")):
            graph.ready(process)
        rows = latency(graph, rng) + batch(graph, rng) + any_solution(graph, rng)
    notes = (
        f"The built-in arm at 100 Hz, with `avoid_collisions` off, over shared memory, "
        f"with {TARGETS} targets at about 50 Hz "
        "sent to each node in turn. The echo is an rclpy node on the same executor that answers "
        "with ready-made messages. Solving is timed on PoseSolver itself, outside the node."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
