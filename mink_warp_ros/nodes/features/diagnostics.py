"""`/diagnostics`: how well the loop keeps its rate, and which robots are in trouble."""

import time
from collections import Counter

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from mink_warp_ros.control.status import Code
from mink_warp_ros.nodes.context import Context

_OVERRUN = 1.5  # Periods between two ticks, beyond which the second counts as late.


class Diagnostics:
    """Collects figures after each tick, and publishes them once a second."""

    ONCE = True

    def __init__(self, context: Context) -> None:
        node = self._node = context.node
        self._context = context
        context.loop.after_tick.append(self._record)
        self._overruns = self._reported_overruns = 0
        self._restart()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_timer(1.0, self._publish, clock=context.steady_clock)

    def _restart(self) -> None:
        self._since = time.monotonic()
        self._ticks = 0
        self._solving = self._slowest = 0.0  # Seconds: in all ticks, and in the longest.
        self._counted = dict(self._context.counts)

    def _record(self) -> None:
        controller = self._context.controller
        self._ticks += 1
        self._overruns += controller.elapsed > _OVERRUN * self._context.loop.period
        solve_time = sum(each.controller.solve_time for each in self._context.groups)
        self._solving += solve_time
        self._slowest = max(self._slowest, solve_time)

    def _publish(self) -> None:
        groups = self._context.groups
        codes = Counter(code for each in groups for code in each.statuses.codes())
        warnings = (found for each in groups for found in each.warnings)
        seconds = time.monotonic() - self._since
        counts = {name: n - self._counted.get(name, 0) for name, n in self._context.counts.items()}
        values = {
            "loop_rate": f"{self._ticks / seconds:.1f}",
            **{f"{name}_rate": f"{count / seconds:.1f}" for name, count in counts.items()},
            **self._context.figures,
            "overruns": str(self._overruns),
            "solve_time": f"{self._solving / max(self._ticks, 1):.6f}",
            "solve_time_max": f"{self._slowest:.6f}",
            **{f"robots_{code.name.lower()}": str(count) for code, count in codes.items()},
        }
        checks = {
            "The clock stands still.": not self._ticks,
            "The loop missed its rate.": self._overruns > self._reported_overruns,
            "A robot is stopped on stale input.": codes[Code.STALE],
            **{sentence: True for found in warnings for sentence in found.values()},
        }
        troubles = " ".join(sentence for sentence, found in checks.items() if found)
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if troubles else DiagnosticStatus.OK,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: control loop",
            message=troubles or "Running.",
            hardware_id=self._node.get_fully_qualified_name(),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        self._reported_overruns = self._overruns
        self._restart()
