"""Functions that build a solver by name, or solve in one call as mink's do."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

from ..configuration import Configuration
from ..exceptions import InvalidArgument, choices
from ..limits import Limit
from ..tasks import Task
from .base import Solver, check_configuration
from .constrained import ConstrainedSolver
from .dls import DLSSolver
from .lbfgs import LBFGSSolver
from .lm import LMSolver

SOLVERS: dict[str, type[Solver]] = {
    "dls": DLSSolver,
    "lm": LMSolver,
    "lbfgs": LBFGSSolver,
    "constrained": ConstrainedSolver,
}

_OMITTED: Any = object()

_QP_NAMES = (  # the backends of `qpsolvers`, by which a call written for mink names its solver
    "clarabel copt cvxopt daqp ecos gurobi highs hpipm jaxopt_osqp kvxopt mosek nppro osqp pdhcg "
    "piqp proxqp pyqpmad qpalm qpax qpoases qpswift qtqp quadprog scs sip"
)
_QP_SOLVERS = _QP_NAMES.split()
_MINKS_ORDER = ("solver", "damping", "safety_break", "limits")


def make_solver(configuration: Configuration, kind: str = "dls", **kwargs: Any) -> Solver:
    """Return a new solver of a `kind` in `SOLVERS`: "dls", "lm", "lbfgs" or "constrained"."""
    if kind not in SOLVERS:
        raise InvalidArgument(f"unknown solver {kind!r}; valid solvers: {choices(SOLVERS)}")
    return SOLVERS[kind](configuration, **kwargs)


def _also_in_minks_order(solve: Callable[..., Any]) -> Callable[..., Any]:
    """Accept mink's order of positional arguments too, in which a solver's name follows dt."""

    @wraps(solve)
    def call(*given: Any, **named: Any) -> Any:
        if 3 < len(given) <= 3 + len(_MINKS_ORDER) and isinstance(given[3], str):
            return solve(*given[:3], **dict(zip(_MINKS_ORDER, given[3:])), **named)
        return solve(*given, **named)

    return call


@_also_in_minks_order
def solve_ik(
    configuration: Configuration,
    tasks: Sequence[Task],
    dt: float,
    damping: float | None = None,
    *,
    solver: Solver | str | None = None,
    limits: Iterable[Limit] | None = _OMITTED,
    safety_break: bool = False,
) -> Any:
    """Return the (nworld, nv) velocities of one IK step of `dt` seconds. q stays as it is.

    Without `solver` it uses DLS, or the constrained solver if `limits` is passed at all. Those
    are kept with the configuration, so a loop that passes the same tasks and limits is fast.

    ``solve_ik(configuration, tasks, dt, "daqp", damping, safety_break, limits)`` is mink's form.
    Every QP solver's name means the constrained solver, and joint limits are on by default.
    `safety_break` calls `Configuration.check_limits` first.
    """
    check_configuration(configuration)
    if isinstance(solver, str):
        if solver not in _QP_SOLVERS:
            raise InvalidArgument(
                f"unknown QP solver {solver!r}: pass a solver from make_solver, or one of "
                f"{choices(_QP_SOLVERS)}"
            )
        solver, limits = None, None if limits is _OMITTED else limits
    if safety_break:
        configuration.check_limits()
    return _solver_for(configuration, solver, limits).solve(tasks, dt, damping)


def solve_ik_iterations(
    configuration: Configuration,
    tasks: Sequence[Task],
    dt: float,
    iterations: int = 10,
    damping: float = 1e-2,
    *,
    solver: Solver | None = None,
) -> Any:
    """Advance the configuration by up to `iterations` steps, and return its q."""
    solver = _solver_for(configuration, solver, _OMITTED)
    solver.solve_and_integrate(tasks, dt, iterations=iterations, damping=damping)
    return configuration.q


def _solver_for(configuration: Configuration, solver: Solver | None, limits: Any) -> Solver:
    if solver is None and limits is _OMITTED:
        return configuration.cache.find(DLSSolver, lambda: DLSSolver(configuration))
    if solver is None:
        limits = [limits] if isinstance(limits, Limit) else limits
        limits = None if limits is None else tuple(limits)
        key = (ConstrainedSolver, limits)
        return configuration.cache.find(key, lambda: ConstrainedSolver(configuration, limits))
    if solver.configuration is not configuration:
        raise InvalidArgument("the solver was built for another Configuration")
    if limits is not _OMITTED:
        raise InvalidArgument("pass `solver` or `limits`, not both: a solver has its own limits")
    return solver
