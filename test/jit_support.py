import operator
import random

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit.run import compiler, machine_code

DTYPES = {jit.FLOAT32: np.float32, jit.FLOAT64: np.float64}
CONSTANTS = [0.0, 1.0, -1.0, 2.0, -0.5, 0, 1, 3]
EXACT = [
    operator.add,
    operator.sub,
    lambda a, b: -a,
    lambda a, b: abs(a) - b,
    lambda a, b: jit.clip(a, -3.0, 3.0) * jit.rint(jit.clip(b, -2.0, 2.0)),
    lambda a, b: jit.floor(a / 4.0) - b,
    lambda a, b: jit.copysign(a, b + 1 / 1024),
    lambda a, b: jit.select((a < b) ^ (a >= 1.0) | (b == 0.0), a, -b),
    lambda a, b: jit.select(jit.logical_not(a <= b) & (a != 2.0), 1.0, b),
    jit.minimum,
    jit.maximum,
]


def random_program(rng, values, depth):
    """Arithmetic that is exact on small dyadic numbers, under nested loops and branches."""
    values = list(values)
    for _ in range(8):
        a, b, c = (rng.choice(values + CONSTANTS) * 1.0 for _ in range(3))
        seed, kind = rng.random(), rng.randrange(8) if depth else 7

        def inner(*state, seed=seed, outer=values[:2]):
            return random_program(random.Random(seed), [*outer, *state], depth - 1)[-2:]

        if kind == 0:
            values += jit.branch(a > b, lambda a=a, c=c: inner(a, c), [b, c])
        elif kind == 1:
            values += jit.loop(3, lambda i, s: inner(i * 1.0, *s), [a, b], lambda s, c=c: s[0] > c)
        else:
            values.append(jit.clip(rng.choice(EXACT)(a, b), -64.0, 64.0))
    return values


def run_compiled(formula, inputs, device="cpu", precision=jit.FLOAT64, lanes=None):
    """`formula`, a list of scalars to a list of scalars, compiled and run on each row."""
    inputs = np.asarray(inputs, DTYPES[precision])

    def trace():
        outputs = jit.flatten(formula(jit.rows("in", inputs.shape[1]).load()))
        jit.rows("out", len(outputs)).store(outputs)

    kernel = jit.Kernel(trace, precision, lanes=lanes)
    shape, dtype = (
        (len(inputs), kernel.arrays["out"].width),
        wp.dtype_from_numpy(inputs.dtype),
    )
    arrays = {"in": wp.array(inputs, dtype, device=jit.get_device(device))}
    arrays["out"] = wp.zeros(shape, dtype, device)
    jit.Program(kernel, arrays, len(inputs), device)()
    return arrays["out"].numpy()


def count_kernels():
    """How many different kernels this process has compiled or loaded, for any device."""
    return len(machine_code._loaded) + compiler.define.cache_info().currsize


def run_plain(formula, inputs):
    return np.array([jit.flatten(formula(row)) for row in np.asarray(inputs).tolist()], float)
