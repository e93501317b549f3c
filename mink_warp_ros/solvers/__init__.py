"""The differential IK solvers, and the functions that choose one."""

from .base import Solver
from .constrained import ConstrainedSolver
from .dls import DLSSolver, IKSolver
from .lbfgs import LBFGSSolver
from .lm import LMSolver
from .shortcuts import SOLVERS, make_solver, solve_ik, solve_ik_iterations

__all__ = [
    "SOLVERS",
    "ConstrainedSolver",
    "DLSSolver",
    "IKSolver",
    "LBFGSSolver",
    "LMSolver",
    "Solver",
    "make_solver",
    "solve_ik",
    "solve_ik_iterations",
]
