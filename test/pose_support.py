"""Solvers that the pose tests share, and MuJoCo's verdict on their answers."""

import copy
from functools import cache

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles import collisions, judge
from evaluation.oracles.poses import poses, solves, uniform_q


@cache
def _built(name):
    if name == "arm":
        return mw.PoseSolver(mw.load_model(), ["tool"])
    return mw.PoseSolver(collisions.load("UR5"), ["tool0"])


def solver_for(name, **settings):
    """ "arm" or "ur5", with settings of its own and kernels that are already compiled."""
    solver = copy.copy(_built(name))
    for setting, value in settings.items():
        setattr(solver, setting, value)
    return solver


def reachable(solver, count, seed=0):
    """Random joints, and the (count, frames, 7) poses that they give."""
    q = uniform_q(solver.model, np.random.default_rng(seed), count)
    return q, poses(solver.model, solver.frames, q)


def errors(solver, q, targets):
    """The distance and the angle of each row's worst frame."""
    reached = poses(solver.model, solver.frames, q)
    both = judge.pose_errors(reached.reshape(-1, 7), targets.reshape(-1, 7))
    return [error.reshape(len(q), -1).max(axis=1) for error in both]


def check(solver, targets, result, least=1.0):
    """Every success is one, and there are enough."""
    assert solves(solver, result.q, targets)[result.success].all()
    assert result.success.mean() >= least


def same(a, b):
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(a, b, strict=True))
