"""The unknowns of a solve: the dofs that may move, with mimic joints eliminated."""

from collections.abc import Iterable, Sequence

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import InvalidJoint
from ..model.joints import Joints


class Coordinates:
    """Maps between nv-vectors and vectors over the independent dofs of the joints in `names`."""

    def __init__(self, joints: Joints, names: Iterable[str | int] | None) -> None:
        if isinstance(names, str):
            raise InvalidJoint(f"joints must be a list of names, not the text {names!r}")
        chosen = joints if names is None else [joints.named(name) for name in names]
        self.joints = joints
        self.dofs = sorted({dof for joint in chosen for dof in (joint.leader or joint).dofs})
        if not self.dofs:
            raise InvalidJoint("joints must name at least one joint")
        self.source = {dof: (i, 1.0) for i, dof in enumerate(self.dofs)}
        """For each dof that moves: the unknown that drives it, and in what ratio."""
        for joint in joints:
            if joint.leader and joint.leader.dof in self.dofs:
                self.source[joint.dof] = self.dofs.index(joint.leader.dof), joint.ratio

    def __len__(self) -> int:
        return len(self.dofs)

    def reduce(self, row: Sequence[Scalar]) -> list[Scalar]:
        """A Jacobian row over the unknowns: a follower's column adds to its leader's."""
        reduced: list[Scalar] = [0.0] * len(self)
        for dof, (i, ratio) in self.source.items():
            reduced[i] = reduced[i] + ratio * row[dof]
        return reduced

    def expand(self, x: Sequence[Scalar]) -> list[Scalar]:
        """The Δq of the unknowns x."""
        step: list[Scalar] = [0.0] * self.joints.model.nv
        for dof, (i, ratio) in self.source.items():
            step[dof] = ratio * x[i]
        return step

    def catch_up(self, q: Sequence[Scalar], held: Sequence[Scalar]) -> list[Scalar]:
        """The Δq that puts each follower where its leader says, unless that is `held`."""
        step: list[Scalar] = [0.0] * self.joints.model.nv
        coupled = self.joints.couple(q)
        for joint in self.joints.followers:
            if joint.dof in self.source:
                gap = coupled[joint.qpos] - q[joint.qpos]
                step[joint.dof] = jit.select(held[self.source[joint.dof][0]], 0.0, gap)
        return step
