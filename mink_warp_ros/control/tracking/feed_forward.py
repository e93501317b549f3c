"""Feed-forward: the velocity of a streamed target, so that the robot need not trail it.

The solver's goals for successive samples give that velocity in joint space. It is limited, as a
slope is in a finite-volume scheme, to twice the smaller of the last two differences. So a step has
none, and a hand that stops has none from its first sample at rest.

The robot follows the stream a little more than one sample period late. It is therefore still short
of the last sample when it learns that no further one comes, and never heads for a guessed pose.
"""

from glass_kernels import jit
from glass_kernels.jit import select
from glass_kernels.vectors import norm, sub
from mink_warp_ros.control.output.kernel.profile import TINY, Vector, largest
from mink_warp_ros.control.records import JOINTS, POSE, Feed, Records, Sampling
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.model.goal import pose_error

LONGEST_PERIOD = 0.12  # s between samples that count as a stream
PERIOD_SHARE = 0.2  # weight of a new interval in the mean period
JITTER = 0.003  # s beyond a period, after which a sample is overdue
SMOOTHING = 0.015  # s: the time constant that evens out the jitter of the arrival times
MOST_RATIO = 8.0  # of a joint's speed to the target's; more comes from a singularity
FAR = 0.25  # arm lengths or rad from the target, beyond which nothing is fed forward
FADING = 0.1  # the distance before that, over which the velocity fades out


def feed(robot: RobotModel, now: Records, goal: Vector) -> Feed:
    """Returns the estimate after any new samples. Running it twice in a tick changes nothing."""
    setup, targets, active, last = now.setup, now.targets, now.active, now.feed
    goes_on = setup.feed_forward & now.supervision.driving & now.supervision.was_driving
    samplings, fresh = [], []
    for frame, (before, chain) in enumerate(zip(last.samplings, robot.chains)):
        interval, mode = targets.heard_at[frame] - before.heard_at, targets.modes[frame]
        shift, turn = pose_error(before.pose, active.targets[frame], setup.costs[frame])
        change = largest([norm(shift) / chain.length, norm(turn)])
        change = select(is_in_joints(targets.modes), largest(sub(goal, last.goal)), change)
        streams = goes_on & (interval < LONGEST_PERIOD) & ((mode == POSE) | (mode == JOINTS))
        speed = select(streams, change / (interval + TINY), 0.0)
        period = before.period + PERIOD_SHARE * (interval - before.period)
        period = select(streams, select(before.period > 0, period, interval), 0.0)
        most = MOST_RATIO * jit.minimum(speed, before.speed)
        after = Sampling(targets.heard_at[frame], period, speed, most, active.targets[frame])
        fresh.append(interval > 0)
        samplings.append(jit.choose(fresh[-1], after, before))

    # Far from its target, the goal moves with the robot, and says nothing of the target.
    near = jit.clip((FAR - now.progress.error) / FADING, 0.0, 1.0)
    joints = []
    for i, frame in enumerate(_owners(robot)):
        interval = jit.maximum(samplings[frame].heard_at - last.samplings[frame].heard_at, 1e-6)
        slope = robot.difference(i, goal[i], last.goal[i]) / interval
        share = interval / (interval + SMOOTHING)
        mean = last.velocity[i] + share * (slope - last.velocity[i])
        most = near * samplings[frame].most
        low = jit.clip(2 * jit.maximum(slope, last.slope[i]), -most, 0.0)
        high = jit.clip(2 * jit.minimum(slope, last.slope[i]), 0.0, most)
        new = goal[i], slope, jit.clip(mean, low, high) if i < len(robot.joints) else 0.0
        joints.append(
            jit.choose(fresh[frame], new, (last.goal[i], last.slope[i], last.velocity[i]))
        )
    return Feed(samplings, *map(list, zip(*joints)))


def reference(robot: RobotModel, now: Records, goal: Vector) -> tuple[Vector, Vector]:
    """Returns the setpoint for now, and its velocity. Without a stream, it is the goal at rest."""
    positions, velocities = [], []
    for frame, g, v in zip(_owners(robot), goal, now.feed.velocity):
        sampling, mode = now.feed.samplings[frame], now.active.modes[frame]
        early = sampling.heard_at + (sampling.period + JITTER) - now.tick.now
        v = select((early > 0) & ((mode == POSE) | (mode == JOINTS)), v, 0.0)
        positions.append(g - v * jit.maximum(early, 0.0))
        velocities.append(v)
    return positions, velocities


def _owners(robot: RobotModel) -> list[int]:
    """Returns each coordinate's first target frame, whose samples time that coordinate."""
    chains = [each.coordinates for each in robot.chains]
    return [
        next((frame for frame, chain in enumerate(chains) if i in chain), 0)
        for i in range(len(robot.dofs))
    ]
