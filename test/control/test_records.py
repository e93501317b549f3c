"""Each record has one writer, and only what the first command needs is compiled at the start."""

from unittest.mock import Mock

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, shifted
from evaluation.rigs.cycle_rig import ARM, FAR, HOME, Workers, robot_model
from glass_kernels import jit
from mink_warp_ros.control.records import Command, Fleet, Measured, Records, Targets
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.runtime.workers import Build
from mink_warp_ros.solvers import LMSolver


def arrays_in(record):
    return [record] if isinstance(record, np.ndarray) else [*sum(map(arrays_in, record), [])]


class HeldBuilder:
    """A `Builder` whose builds, by name, run only when the test finishes them."""

    def __init__(self):
        self.builds = {}

    def add(self, name, build):
        self.builds[name] = Build(name, build)
        self.builds[name].start = Mock()
        return self.builds[name]

    def finish(self, name):
        Build.start(self.builds[name])
        return self.builds[name].exception()


@pytest.fixture(scope="module")
def scene():
    return mw.CollisionScene(ARM, margin=0.02)


def test_a_view_is_live_and_read_only():
    fleet = Fleet(robot_model(), 2)
    view = fleet.view(Measured)
    fleet.claim(Measured).q[1] = FAR
    assert view.q.tolist() == [HOME.tolist(), FAR.tolist()]
    for array in arrays_in([view, fleet.view(Command)]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1.0


def test_a_second_writer_is_refused_be_it_the_host_or_a_stage():
    def stage(_, now: Records) -> tuple[Targets]:
        return (now.targets,)

    fleet = Fleet(robot_model(), 1)
    fleet.claim(Targets)
    for second in (lambda: fleet.claim(Targets), lambda: fleet.compile(stage)):
        with pytest.raises(RuntimeError, match="Targets has a writer"):
            second()


def test_every_record_of_a_controller_has_its_writer(monkeypatch, scene):
    claimed, claim = [], Fleet.claim
    monkeypatch.setattr(Fleet, "claim", lambda *args: claimed.append(args) or claim(*args))
    rig = Rig(ARM, ["tool"], controller={"scene": scene})
    rig.controller.enable_moves(Workers())
    by_host = " ".join(sorted(kind.__name__ for _, kind in claimed))
    assert by_host == "Events Guarded Measured OnPath Report Setup Targets Tick"

    for kind in Records.__annotations__.values():
        with pytest.raises(RuntimeError, match="has a writer"):
            claim(claimed[0][0], kind)
    public = [rig.controller.q, rig.controller.tips, rig.controller.errors, rig.controller.limits]
    assert not any(array.flags.writeable for array in arrays_in(public))


def test_a_robot_moves_while_the_other_kernels_wait(monkeypatch, scene):
    builder, traced, trace = HeldBuilder(), [], jit.Kernel.__init__

    def counted(self, *args, **options):
        traced.append(options.get("name"))
        trace(self, *args, **options)

    monkeypatch.setattr(jit.Kernel, "__init__", counted)
    backends = dict.fromkeys(["constrained", "dls", "lm"], {})
    rig = Rig(ARM, ["tool"], controller={"scene": scene, "backends": backends, "builder": builder})
    assert list(builder.builds) == ["the clearance check", "the dls solver", "the lm solver"]
    assert set(filter(None, traced)) == {"the constrained solver", "the collision guard"}

    traced.clear()
    scene.add_box("table", [0.5, 0, 0.2], [0.3, 0.5, 0.1])
    rig.controller.check(dls := Settings(solver="dls"))
    rig.controller.configure(dls)
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0.15, 0, -0.45))
    rig.settle()
    assert rig.controller.status(0) == (Code.BLOCKED, "The way is blocked.") and not traced
    assert [name for name, b in builder.builds.items() if b.start.called] == ["the dls solver"]
    builder.finish("the clearance check")
    assert "'table'" in rig.controller.status(0)[1]
    scene.remove("table")

    monkeypatch.setattr(LMSolver, "compile", Mock(side_effect=RuntimeError("no compiler")))
    assert builder.finish("the lm solver")
    with pytest.raises(InvalidArgument, match="lm solver could not be compiled"):
        rig.controller.check(Settings(solver="lm"))


def test_a_backend_takes_over_when_it_is_compiled():
    """Its path is then that of a controller which had it from the start."""
    paths, builder = [], HeldBuilder()
    backends = dict.fromkeys(["constrained", "lm"], {})
    for first, is_ready in [("lm", False), ("constrained", True), ("constrained", False)]:
        rig = Rig(
            ARM, ["tool"], solver=first, controller={"backends": backends, "builder": builder}
        )
        rig.controller.configure(Settings(solver="lm"))
        if is_ready:
            builder.finish("the lm solver")
        rig.stand().controller.set_pose(0, 0, rig.pose(FAR))
        paths.append(rig.run(0.3)[:, 0])
    np.testing.assert_array_equal(paths[0], paths[1])
    assert (paths[2] != paths[0]).any() and abs(paths[2][-1] - HOME).max() > 0.1
