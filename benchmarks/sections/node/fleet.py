"""The largest fleet held at 100 Hz, beside a bare rclpy echo in the same run.

Run it as `python -m benchmarks.sections.node.fleet`. The last line is the result, as JSON.
"""

import json
import math
import time
from functools import partial
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from evaluation.rigs.ros_graph import Graph

from .ros_load import AT_HOME, start_echo, turned

RATE, SECONDS, SHARE = 100, 1.5, 0.95
WINDOWS = 3  # for either node, so that one stall of the machine does not decide a bisection
FEWEST, MOST, HALVINGS = 10, 320, 6


def processor_time(pid: int) -> float:
    """Seconds that a process has spent on a core, over all its threads."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return 1e-9 * sum(int(thread.read_text().split()[0]) for thread in threads)


def trial(ours: bool, count: int) -> tuple[bool, float]:
    """Whether every robot got its trajectories, and the node's processor time for each one."""
    robots, received = [f"r{index}" for index in range(count)], [0] * count

    def on_trajectory(index: int, _: bytes) -> None:
        received[index] += 1

    with Graph() as graph:
        options = {"switchable_solvers": False, "pose_services": False, "max_tracking_error": 0}
        options["avoid_collisions"] = False
        node = (
            graph.start("ik_node", robots=robots, **options) if ours else start_echo(graph, *robots)
        )
        client, states, targets = graph.client, [], []
        for index, robot in enumerate(robots):
            states.append(client.create_publisher(JointState, f"{robot}/joint_states", 10))
            targets.append(client.create_publisher(PoseStamped, f"{robot}/target_pose", 10))
            count_it = partial(on_trajectory, index)
            client.create_subscription(
                JointTrajectory, f"{robot}/joint_trajectory", count_it, 10, raw=True
            )
        graph.ready(node)
        graph.until(lambda: all(each.get_subscription_count() for each in states + targets))

        # The client sends and counts bytes, so that it stays lighter than either node.
        state, sent = serialize_message(AT_HOME), [0]
        sway = [serialize_message(turned(0.5 * math.sin(math.tau * k / 200))) for k in range(200)]

        def send() -> None:
            sent[0] += 1
            for joint_states, target in zip(states, targets):
                joint_states.publish(state)
                target.publish(sway[sent[0] % len(sway)])

        client.create_timer(1 / RATE, send)
        graph.until(lambda: all(received), 10.0)
        graph.idle(0.3)
        for _ in range(WINDOWS):
            start, spent = time.monotonic(), processor_time(node.pid)
            received[:], first = [0] * count, sent[0]
            graph.idle(SECONDS)
            due = SHARE * RATE * (time.monotonic() - start)
            spent = processor_time(node.pid) - spent
            if holds := min(*received, sent[0] - first) >= due:
                break
    return holds, spent / max(sum(received), 1)


def main() -> None:
    bounds = {ours: [FEWEST, MOST] for ours in (True, False)}
    held, cost = dict.fromkeys(bounds, 0), dict.fromkeys(bounds, math.nan)
    for _ in range(HALVINGS):
        for ours, ends in bounds.items():
            count = round(math.sqrt(ends[0] * ends[1]))
            holds, each = trial(ours, count)
            ends[not holds] = count
            if holds:
                held[ours], cost[ours] = count, each
            print(f"{'ik_node' if ours else 'echo'}, {count} robots: {holds=}, {1e6 * each:.0f} µs")
    rows = [
        {
            "Work": "Largest fleet at 100 Hz",
            "ik_node": f"{held[True]} robots, {1e6 * cost[True]:.0f} µs each",
            "Echo": f"{held[False]} robots, {1e6 * cost[False]:.0f} µs each",
            "Ratio": f"{held[True] / max(held[False], 1):.0%}",
        }
    ]
    notes = (
        "Each robot sends joint states and a moving target at 100 Hz, with `avoid_collisions` off. "
        "A fleet is held if every "
        f"robot gets {SHARE:.0%} of its trajectories in one of {WINDOWS} windows of {SECONDS} s; "
        "sizes are bisected to within 6%. The times "
        "are the node's processor time per trajectory. The client shares the machine. "
        "Once its core is full, ik_node keeps its rate and lets inputs queue and drop, which the "
        "echo cannot: so the last robots that it holds follow their targets with a delay."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
