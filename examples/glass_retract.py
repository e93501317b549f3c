"""Floating bases that hold a body twist: many small retracts follow the exact screw motion."""

import numpy as np

import glass_kernels as glass

BASES, STEPS = 1000, 200


def main():
    rng = np.random.default_rng(0)
    retract, difference = glass.batched(glass.se3_retract), glass.batched(glass.se3_difference)
    orientation = glass.batched(glass.quat_normalize)(rng.normal(size=(BASES, 4))).numpy()
    start = np.hstack([rng.normal(size=(BASES, 3)), orientation])  # position, then xyzw
    linear, angular = rng.uniform(-1.5, 1.5, (2, BASES, 3))  # m/s and rad/s, in the body frame

    pose = start.copy()
    for _ in range(STEPS):  # one second in all
        retract(pose, linear / STEPS, angular / STEPS, out=pose)

    gap = glass.batched(glass.pose_error)(pose, retract(start, linear, angular)).numpy()
    rho, phi = difference(start, pose)
    twist_error = np.abs([rho.numpy() - linear, phi.numpy() - angular]).max()
    print(f"{STEPS} steps end {np.abs(gap).max():.1e} from one long step")
    print(f"se3_difference recovers the twists to {twist_error:.1e}")
    assert np.abs(gap).max() < 1e-12 and twist_error < 1e-12


if __name__ == "__main__":
    main()
