"""The rotations that best map point clouds onto their noisy, turned copies (Kabsch's problem)."""

import numpy as np

import glass_kernels as glass

CLOUDS, POINTS, NOISE = 10_000, 30, 1e-3


def main():
    rng = np.random.default_rng(0)
    turns = rng.normal(size=(CLOUDS, 3)).astype(np.float32)
    truth = glass.batched(glass.so3_exp)(turns).numpy()
    before = rng.normal(size=(CLOUDS, POINTS, 3))
    before[::2, :, 2] = 0  # flat clouds, for which a plain U Vᵀ is often a reflection
    after = before @ truth.transpose(0, 2, 1) + NOISE * rng.normal(size=before.shape)

    covariance = (after.transpose(0, 2, 1) @ before).astype(np.float32)
    fitted = glass.batched(glass.closest_rotation)(covariance).numpy()

    residual = glass.batched(glass.so3_log)(truth.transpose(0, 2, 1) @ fitted).numpy()
    angle = np.linalg.norm(residual, axis=1).max()
    print(f"The worst of {CLOUDS} fits is {angle:.1e} rad from the true rotation")
    assert angle < 2 * NOISE and np.abs(np.linalg.det(fitted) - 1).max() < 1e-5


if __name__ == "__main__":
    main()
