"""Plots a motion against its limits, for `plan --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.trajectory import Trajectory

_FORMATS = ("png", "svg", "pdf")
_SAMPLES = 2000  # besides the knots


def check_format(path: str) -> None:
    """Raises unless the file's name ends in a format that can be written."""
    if Path(path).suffix[1:].lower() not in _FORMATS:
        raise InvalidArgument(f"--plot must end in one of {choices(_FORMATS)}, not {path!r}")


def draw(planner: MotionPlanner, motion: Trajectory, path: str) -> None:
    """Save four panels over time. Each curve is scaled so that its joint's limits are at ±100%."""
    group = planner.group
    times = np.union1d(np.linspace(0.0, motion.duration, _SAMPLES), motion.times)
    q, velocity, acceleration = (part[:, group.entries] for part in motion.at(times))
    jerk = np.diff(motion.knots[:, 2, group.entries], axis=0) / np.diff(motion.times)[:, None]
    lower, upper = np.array([(r.lower, r.upper) for r in group.ranges]).T
    lower = np.where(np.isfinite(lower), lower, np.minimum(q.min(axis=0), q[0] - np.pi))
    upper = np.where(np.isfinite(upper), upper, np.maximum(q.max(axis=0), q[0] + np.pi))
    panels = {
        "Position": (times, (2.0 * q - lower - upper) / np.maximum(upper - lower, 1e-9)),
        "Velocity": (times, velocity / planner.max_velocity),
        "Acceleration": (times, acceleration / planner.max_acceleration),
        "Jerk": (motion.times.repeat(2)[1:-1], jerk.repeat(2, axis=0) / planner.max_jerk),
    }
    figure = Figure(figsize=(10, 9), layout="constrained")
    for axes, (title, (t, shares)) in zip(figure.subplots(4, sharex=True), panels.items()):
        lines = axes.plot(t, 100.0 * shares, linewidth=1.2)
        for limit in (-100.0, 100.0):
            axes.axhline(limit, color="black", linestyle="--", linewidth=0.8)
        axes.set(ylabel=f"{title}, % of limit", ylim=(-112.0, 112.0))
        axes.grid(alpha=0.25)
    axes.set_xlabel("Time (s)")
    names = [name.replace("$", r"\$") for name in planner.joints]
    figure.legend(lines, names, loc="upper center", ncols=4, frameon=False)
    figure.suptitle("\n" * ((len(names) - 1) // 4) + " ")  # It makes room for the legend.
    figure.savefig(path)
