"""The operators against SciPy, NumPy and Warp's own: one thread, 100,000 problems, one run.

Every side takes NumPy arrays and makes a new result, except that Warp's built-ins get their arrays
ready-made, and SciPy its `Rotation` objects and leave to skip validation. SciPy computes in
float64 whatever it is given. Times are the thread's CPU time, the best of several rounds.
The last line printed is the result as JSON.
"""

import json
from typing import Any

import numpy as np
import scipy
import warp as wp
from scipy.spatial.transform import Rotation

import glass_kernels as glass
from glass_kernels import jit

from ..race import best_times

PROBLEMS = 100_000
ROUNDS = 3


@wp.kernel(enable_backward=False)
def warp_eig3(A: wp.array(dtype=Any), W: wp.array(dtype=Any), V: wp.array(dtype=Any)):
    i = wp.tid()
    vectors, values = wp.eig3(A[i])
    W[i] = values
    V[i] = vectors


@wp.kernel(enable_backward=False)
def warp_svd3(
    A: wp.array(dtype=Any), U: wp.array(dtype=Any), S: wp.array(dtype=Any), V: wp.array(dtype=Any)
):
    i = wp.tid()
    left, values, right = wp.svd3(A[i])
    U[i] = left
    S[i] = values
    V[i] = right


def warp_side(kernel, A, *widths):
    real = wp.dtype_from_numpy(A.dtype)
    types = {3: wp.types.vector(3, real), 9: wp.types.matrix((3, 3), real)}
    arrays = [wp.array(A, dtype=types[9], device="cpu")]
    arrays += [wp.empty(len(A), dtype=types[width], device="cpu") for width in widths]
    return lambda: wp.launch(kernel, len(A), arrays, device="cpu")


def compare(op, inputs, expected, peers):
    """Time `op` and its peers, having checked the result `expected` = (position, values)."""
    ours = glass.batched(op)
    outputs = ours(*inputs)
    outputs = [a.numpy() for a in (outputs if isinstance(outputs, tuple) else [outputs])]
    error = float(np.abs(outputs[expected[0]] - expected[1]).max())
    if not error < 100 * np.finfo(inputs[0].dtype).eps:
        raise SystemExit(f"{op.__name__} is off by {error:.1e}")
    if "SciPy" in peers:
        peers["copy"] = lambda: [a.copy() for a in (*inputs, *outputs)]
    times = best_times({"glass": lambda: ours(*inputs), **peers}, ROUNDS)
    speedup = {name: times[name] / times["glass"] for name in peers}
    return {
        "Operator": f"`{op.__name__}`, {inputs[0].dtype.name}",
        "Per problem": f"{1e9 * times['glass'] / PROBLEMS:.3g} ns",
        "Speed": ", ".join(f"{speedup[name]:.3g}× {name}" for name in peers),
    }


def measure(dtype):
    rng = np.random.default_rng(0)
    a, b = (Rotation.from_quat(rng.normal(size=(PROBLEMS, 4))) for _ in range(2))
    phi, R, qa, qb = (
        x.astype(dtype) for x in (a.as_rotvec(), a.as_matrix(), a.as_quat(), b.as_quat())
    )
    A = rng.normal(size=(PROBLEMS, 3, 3)).astype(dtype)
    S = 0.5 * (A + A.transpose(0, 2, 1))

    def exp():
        return Rotation.from_rotvec(phi).as_matrix()

    def log():
        return Rotation.from_matrix(R, assume_valid=True).as_rotvec()

    yield compare(glass.so3_exp, [phi], (0, exp()), {"SciPy": exp})
    yield compare(glass.so3_log, [R], (0, log()), {"SciPy": log})
    yield compare(glass.quat_mul, [qa, qb], (0, (a * b).as_quat()), {"SciPy": lambda: a * b})
    peers = {"NumPy": lambda: np.linalg.eigh(S), "Warp": warp_side(warp_eig3, S, 3, 9)}
    yield compare(glass.eig3, [S], (0, np.linalg.eigvalsh(S)), peers)
    peers = {"NumPy": lambda: np.linalg.svd(A), "Warp": warp_side(warp_svd3, A, 9, 3, 9)}
    yield compare(glass.svd3, [A], (1, np.linalg.svd(A, compute_uv=False)), peers)


def call_overhead():
    """Microseconds for a batch of one, with a new result and with `out`."""
    exp, calls = glass.batched(glass.so3_exp), range(1000)
    phi = wp.zeros((1, 3), device="cpu")
    out = exp(phi)
    sides = {
        "new_result": lambda: [exp(phi).ptr for _ in calls],
        "with_out": lambda: [exp(phi, out=out) for _ in calls],
    }
    return {name: round(1e6 * t / len(calls), 2) for name, t in best_times(sides, ROUNDS).items()}


def main():
    wp.config.log_level = wp.LOG_WARNING
    jit.set_num_threads(1)
    rows = []
    for dtype in (np.float32, np.float64):
        for row in measure(dtype):
            print(*row.values(), sep=" | ", flush=True)
            rows.append(row)
    overhead = call_overhead()
    notes = (
        f"{PROBLEMS:,} problems on one thread, best CPU time of {2 * ROUNDS} calls, against SciPy "
        f"{scipy.__version__} (always float64), NumPy {np.__version__} and Warp {wp.__version__}. "
        '"copy" copies the input and output arrays. '
        f"A call on one problem takes {overhead['new_result']:.1f} µs, "
        f"or {overhead['with_out']:.1f} µs with `out=`."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
