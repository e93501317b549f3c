"""The nearest force inside a friction cone and below a normal limit, by augmented Lagrangian.

Minimise ``|f - wanted|² / 2`` subject to ``(μ f_n, f_x, f_y)`` in the cone and ``f_n ≤ limit``.
Each problem is solved whole by one thread.
"""

import numpy as np
import warp as wp

import glass_kernels as glass

MU, LIMIT, RHO = 0.6, 1.5, 2.0

project = glass.thread(glass.soc_project, m=3)  # a fixed length keeps the cone in registers
bound = glass.thread(glass.al_interval_grad_hess)


@wp.kernel(enable_backward=False)
def solve(wanted: wp.array(dtype=wp.vec3), force: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    to_cone = wp.vec3(MU, 1.0, 1.0)
    f = wp.vec3()
    lam = wp.vec4()  # the multipliers of the cone, and of the limit
    for step in range(1000):
        pull = project(wp.vec3(lam[0], lam[1], lam[2]) - RHO * wp.cw_mul(to_cone, f))
        push, _ = bound(f[0], -wp.inf, LIMIT, lam[3], 0.0, RHO)
        if step % 20 == 19:  # the inner problem is solved, so the multipliers move
            lam = wp.vec4(pull[0], pull[1], pull[2], push)
        else:
            gradient = f - wanted[i] - wp.cw_mul(to_cone, pull) + wp.vec3(push, 0.0, 0.0)
            f -= gradient / (1.0 + 2.0 * RHO)
    force[i] = f


def closed_form(wanted):
    """For a given normal force the best tangential one is clipped, which leaves a 1-D problem."""
    normal, tangential = wanted[:, 0], np.linalg.norm(wanted[:, 1:], axis=1)
    on_surface = (normal + MU * tangential) / (1 + MU**2)
    normal = np.clip(np.maximum(normal, on_surface), 0, LIMIT)
    return np.c_[normal, wanted[:, 1:] * np.minimum(1, MU * normal / tangential)[:, None]]


def main():
    wanted = np.random.default_rng(0).normal(size=(1000, 3)) + [1, 0, 0]
    force = wp.empty(len(wanted), dtype=wp.vec3)
    wp.launch(solve, len(wanted), [wp.array(wanted, dtype=wp.vec3), force])

    error = np.abs(force.numpy() - closed_form(wanted)).max()
    violation = glass.batched(glass.soc_violation)(force.numpy() * [MU, 1, 1]).numpy().max()
    print(f"Forces are within {error:.1e} of the closed form and {violation:.1e} of the cone")
    assert error < 1e-5 and violation < 1e-5


if __name__ == "__main__":
    main()
