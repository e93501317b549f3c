"""One tick of a fleet: the stages in their order, compiled into three kernels around the solver."""

from glass_kernels import jit
from glass_kernels.vectors import sub
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.aiming import aim, lead
from mink_warp_ros.control.assessment import assess
from mink_warp_ros.control.backends import Backends
from mink_warp_ros.control.escaping import escape
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.guard import Guard
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.profile import largest
from mink_warp_ros.control.records import (
    Aiming,
    Assessment,
    Command,
    Escape,
    Guarded,
    Jog,
    Measured,
    Progress,
    Report,
    Setup,
    Start,
    Supervision,
    Targets,
    Tick,
    Trust,
)
from mink_warp_ros.control.settling import watch_progress
from mink_warp_ros.control.steering import steer
from mink_warp_ros.control.supervisor import advance, expire, scaled, supervise


class Stages:
    """`command()` gives every robot its next `Command`, and `assess()` its `Assessment`."""

    def __init__(
        self,
        mechanism: Mechanism,
        fleet: Fleet,
        backends: Backends,
        scene: CollisionScene | None,
        follows_tail: bool,
    ) -> None:
        self._mechanism, self._backends, self._follows_tail = mechanism, backends, follows_tail
        self._prepare = fleet.compile(self._before_solving, backends.arrays)
        self._steer = fleet.compile(self._after_solving, backends.arrays)
        self._guard = scene and Guard(mechanism, fleet, scene)
        self.assess = fleet.compile(self._after_sending)

    def command(self) -> None:
        self._prepare.run()
        self._backends.solve()
        if self._guard:
            self._guard.steer(self._steer)
        else:
            self._steer.run()

    def _before_solving(
        self,
        tick: Tick,
        setup: Setup,
        measured: Measured,
        report: Report,
        targets: Targets,
        trust: Trust,
        supervision: Supervision,
        start: Start,
        aimed: Aiming,
        line: Jog,
        progress: Progress,
        way_out: Escape,
        guarded: Guarded,
        command: Command,
    ) -> tuple[Targets, Trust, Supervision, Start, Aiming, Jog, Progress, Escape]:
        mechanism, setup = self._mechanism, scaled(setup, report)
        targets = expire(tick, setup, targets)
        start = Start(start.q, advance(tick, setup, command.profile, self._follows_tail))
        inputs = tick, setup, measured, report, targets
        trust, supervision, start = supervise(
            mechanism, self._follows_tail, *inputs, trust, supervision, start
        )
        aiming, line = aim(mechanism, tick, setup, targets, supervision, start, aimed, line)
        leads = lead(mechanism, setup, aiming)
        change = largest(sub(jit.flatten(aiming.targets), jit.flatten(aimed.targets)))
        progress = watch_progress(
            tick, setup, supervision, command, guarded, progress, leads, change, way_out.attempt > 0
        )
        situation = supervision, start, aiming, leads, progress
        way_out = escape(mechanism, tick, setup, *situation, aimed, guarded, command, way_out)
        self._backends.store_problem(setup, *situation, way_out)
        return targets, trust, supervision, start, aiming, line, progress, way_out

    def _after_solving(
        self,
        setup: Setup,
        report: Report,
        supervision: Supervision,
        start: Start,
        progress: Progress,
        guarded: Guarded,
    ) -> tuple[Command]:
        setup, step = scaled(setup, report), self._backends.load_step()
        return (steer(setup, supervision, start, progress, guarded, step),)

    def _after_sending(
        self,
        setup: Setup,
        measured: Measured,
        targets: Targets,
        supervision: Supervision,
        start: Start,
        aiming: Aiming,
        guarded: Guarded,
        command: Command,
    ) -> tuple[Assessment]:
        records = setup, measured, targets, supervision, start, aiming, guarded, command
        return (assess(self._mechanism, *records),)
