"""The nearest of a body's spheres to a box: a warp per pose, with a sphere in each lane."""

import numpy as np
import warp as wp

import glass_kernels as glass

POSES, SPHERES = 100, 20
HALF_EXTENTS = wp.vec3(0.4, 0.3, 0.1)

place = glass.thread(glass.transform_sphere)
box_distance = glass.thread(glass.sphere_box_dist, gradient=True)
argmin_pair = glass.warp(glass.argmin_pair, with_value=True)


@wp.kernel(enable_backward=False)
def nearest(
    q: wp.array(dtype=wp.quat),
    p: wp.array(dtype=wp.vec3),
    spheres: wp.array(dtype=wp.vec4),  # centre in the body, and radius
    clearance: wp.array(dtype=float),
    away: wp.array(dtype=wp.vec3),
):
    pose, lane = wp.tid()
    sphere = place(q[pose], p[pose], spheres[lane % SPHERES])
    centre = wp.vec3(sphere[0], sphere[1], sphere[2])
    distance, gradient = box_distance(centre, sphere[3], HALF_EXTENTS)
    winner, least = argmin_pair(distance, wp.where(lane < SPHERES, lane, -1))  # -1 is empty
    if lane == int(winner):
        clearance[pose] = least
        away[pose] = gradient


def brute_force(q, p, spheres):
    rotations = np.array([glass.quat_to_rot(one) for one in q])
    centres = spheres[:, :3] @ rotations.transpose(0, 2, 1) + p[:, None]
    excess = np.abs(centres) - list(HALF_EXTENTS)
    signed = np.linalg.norm(np.maximum(excess, 0), axis=2) + np.minimum(excess.max(axis=2), 0)
    return (signed - spheres[:, 3]).min(axis=1)


def main():
    wp.config.enable_cpu_blocks = True  # the CPU then has lanes too
    rng = np.random.default_rng(0)
    q, p = rng.normal(size=(POSES, 4)), rng.uniform(-0.7, 0.7, (POSES, 3))
    q /= np.linalg.norm(q, axis=1, keepdims=True)
    spheres = np.c_[rng.uniform(-0.2, 0.2, (SPHERES, 3)), rng.uniform(0.02, 0.06, SPHERES)]
    inputs = [wp.array(q, wp.quat), wp.array(p, wp.vec3), wp.array(spheres, wp.vec4)]
    clearance, away = wp.empty(POSES, dtype=float), wp.empty(POSES, dtype=wp.vec3)
    wp.launch_tiled(nearest, dim=[POSES], inputs=inputs, outputs=[clearance, away], block_dim=32)

    expected = brute_force(q, p, spheres)
    error = np.abs(clearance.numpy() - expected).max()
    rate = (brute_force(q, p + 1e-6 * away.numpy().astype(float), spheres) - expected) / 1e-6
    print(f"{(expected < 0).sum()} of {POSES} poses collide; clearances are within {error:.1e} m")
    assert error < 1e-6 and np.abs(rate - 1).max() < 1e-3


if __name__ == "__main__":
    main()
