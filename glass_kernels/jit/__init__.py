"""The kernel builder: a formula over generic scalars becomes SIMD lanes or CUDA threads.

>>> def trace():
...     x, y = jit.rows("points", 2).load()
...     jit.rows("angles", 1).store([jit.table("scale")[0] * jit.atan2(y, x)])
>>> program = jit.Program(jit.Kernel(trace), {"scale": s})
>>> program({"points": p, "angles": a}, count=len(p))
"""

from .run.cache import remembered
from .run.compiler import devices, get_device
from .run.cpu import default_lanes, get_num_threads, run_together, set_num_threads
from .run.fingerprint import describe, track_package
from .run.gpu import passes_per_launch, resident_threads
from .run.kernel import Kernel
from .run.machine_code import compiling_together
from .run.program import Program
from .run.tables import Tables
from .run.workspace import Points, Workspace
from .trace.control import Scratch, any_lane, branch, choose, flatten, loop, walk, zeros_like
from .trace.derivatives import tangents, watch
from .trace.elementary import (
    acos,
    asin,
    atan2,
    cos,
    exp,
    expm1,
    log,
    log1p,
    polynomial,
    sin,
    sincos,
    tanh,
)
from .trace.graph import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    Expr,
    Kind,
    Scalar,
    TraceError,
    cast,
    is_tracing,
    is_zero,
)
from .trace.memory import (
    NO_ROW,
    Constants,
    Rows,
    Table,
    lane_count,
    lane_index,
    lane_minimum,
    rows,
    table,
    take_row,
    world_row,
)
from .trace.pools import Pool, Worklist, count_lanes, take_ticket
from .trace.primitives import (
    clip,
    copysign,
    epsilon,
    floor,
    is_finite,
    logical_not,
    maximum,
    minimum,
    precision,
    rint,
    select,
    sqrt,
)
from .trace.random import Rng, random_bits, random_uniform
from .trace.sequential import Array, Variable, clock, leave_if, span, subroutine, varying, when

__all__ = [
    "Array",
    "BOOL",
    "Constants",
    "Expr",
    "FLOAT32",
    "FLOAT64",
    "INT",
    "Kernel",
    "Kind",
    "NO_ROW",
    "Points",
    "Pool",
    "Program",
    "Rng",
    "Rows",
    "Scalar",
    "Scratch",
    "Table",
    "Tables",
    "TraceError",
    "Variable",
    "Worklist",
    "Workspace",
    "acos",
    "any_lane",
    "asin",
    "atan2",
    "branch",
    "cast",
    "choose",
    "clip",
    "clock",
    "compiling_together",
    "copysign",
    "cos",
    "count_lanes",
    "default_lanes",
    "describe",
    "devices",
    "epsilon",
    "exp",
    "expm1",
    "flatten",
    "floor",
    "get_device",
    "get_num_threads",
    "is_finite",
    "is_tracing",
    "is_zero",
    "lane_count",
    "lane_index",
    "lane_minimum",
    "leave_if",
    "log",
    "log1p",
    "logical_not",
    "loop",
    "maximum",
    "minimum",
    "passes_per_launch",
    "polynomial",
    "precision",
    "random_bits",
    "random_uniform",
    "remembered",
    "resident_threads",
    "rint",
    "rows",
    "run_together",
    "select",
    "set_num_threads",
    "sin",
    "sincos",
    "span",
    "sqrt",
    "subroutine",
    "table",
    "take_row",
    "take_ticket",
    "tangents",
    "tanh",
    "track_package",
    "varying",
    "walk",
    "watch",
    "when",
    "world_row",
    "zeros_like",
]
