import numpy as np
import warp as wp

from glass_kernels import jit

DTYPES = {jit.FLOAT32: np.float32, jit.FLOAT64: np.float64}


def run_compiled(formula, inputs, device="cpu", precision=jit.FLOAT64, lanes=None):
    """`formula`, a list of scalars to a list of scalars, compiled and run on each row."""
    inputs = np.asarray(inputs, DTYPES[precision])

    def trace():
        outputs = jit.flatten(formula(jit.rows("in", inputs.shape[1]).load()))
        jit.rows("out", len(outputs)).store(outputs)

    kernel = jit.Kernel(trace, precision, lanes=lanes)
    shape, dtype = (
        (len(inputs), kernel.graph.arrays["out"].width),
        wp.dtype_from_numpy(inputs.dtype),
    )
    arrays = {"in": wp.array(inputs, dtype, device=jit.get_device(device))}
    arrays["out"] = wp.zeros(shape, dtype, device)
    kernel.bind(arrays, len(inputs), device)()
    return arrays["out"].numpy()


def run_plain(formula, inputs):
    return np.array([jit.flatten(formula(row)) for row in np.asarray(inputs).tolist()], float)
