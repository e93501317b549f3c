"""MPPI for point masses, a block per controller: score samples, weigh them, average them."""

import numpy as np
import warp as wp

import glass_kernels as glass

CONTROLLERS, SAMPLES, HORIZON, THREADS = 8, 500, 10, 64
DT, TEMPERATURE = 0.1, 0.02

softmax = glass.block(glass.softmax)
argmax = glass.block(glass.argmax)


@wp.kernel(enable_backward=False)
def score(
    goal: wp.array(dtype=float),
    thrust: wp.array3d(dtype=float),  # by controller, sample and step
    cost: wp.array2d(dtype=float),
):
    c, k = wp.tid()
    state = wp.vec2()  # position and velocity
    for t in range(HORIZON):
        state[1] += DT * thrust[c, k, t]
        state[0] += DT * state[1]
    cost[c, k] = (state[0] - goal[c]) * (state[0] - goal[c])


@wp.kernel(enable_backward=False)
def average(
    thrust: wp.array3d(dtype=float),
    cost: wp.array2d(dtype=float),
    weight: wp.array2d(dtype=float),
    plan: wp.array2d(dtype=float),
    best: wp.array(dtype=int),
):
    c, lane = wp.tid()
    softmax(SAMPLES, -1.0 / TEMPERATURE, cost[c], weight[c])  # ends with a barrier
    winner = argmax(SAMPLES, weight[c])  # every thread gets it

    if lane == 0:
        best[c] = winner
    for t in range(lane, HORIZON, wp.block_dim()):
        plan[c, t] = 0.0
        for k in range(SAMPLES):
            plan[c, t] += weight[c, k] * thrust[c, k, t]


def main():
    wp.config.enable_cpu_blocks = True  # or a block on the CPU is one thread
    goal = np.linspace(-1, 1, CONTROLLERS)
    thrust = np.random.default_rng(0).normal(scale=4.0, size=(CONTROLLERS, SAMPLES, HORIZON))
    cost, weight = (wp.empty((CONTROLLERS, SAMPLES), dtype=float) for _ in range(2))
    plan, best = wp.empty((CONTROLLERS, HORIZON), dtype=float), wp.empty(CONTROLLERS, dtype=int)
    samples = wp.array(thrust, dtype=float)
    wp.launch(score, cost.shape, [wp.array(goal, dtype=float), samples, cost], block_dim=THREADS)
    arrays = [samples, cost, weight, plan, best]
    wp.launch_tiled(average, dim=[CONTROLLERS], inputs=arrays, block_dim=THREADS)

    expected = np.exp(-cost.numpy().astype(float) / TEMPERATURE)
    error = np.abs(weight.numpy() - expected / expected.sum(axis=1, keepdims=True)).max()
    miss = np.abs(DT * DT * plan.numpy().cumsum(axis=1).sum(axis=1) - goal).max()
    print(f"Weights differ from NumPy's by {error:.1e}; plans end within {miss:.3f} m of the goals")
    assert error < 1e-6 and miss < 0.05
    assert (best.numpy() == cost.numpy().argmin(axis=1)).all()


if __name__ == "__main__":
    main()
