"""Inverse dynamics of a chain by recursive Newton-Euler, a thread per state, against MuJoCo."""

import mujoco
import numpy as np
import warp as wp

import glass_kernels as glass

LINKS, STATES = 5, 256
Vec10 = wp.types.vector(10, wp.float32)

so3_exp = glass.thread(glass.so3_exp)
to_child = glass.thread(glass.motion_transform_mul)
add_to_parent = glass.thread(glass.force_transform_mul, inverse=True, has_beta=True)
add_cross_z = glass.thread(glass.motion_cross_mul, axis=2, has_beta=True)
add_force_cross = glass.thread(glass.force_cross_mul, has_beta=True)
inertia_mul = glass.thread(glass.spatial_inertia_mul)


@wp.kernel(enable_backward=False)
def rnea(
    mount: wp.array(dtype=wp.mat33),  # takes the parent's coordinates to the link's, at q = 0
    origin: wp.array(dtype=wp.vec3),
    inertia: wp.array(dtype=Vec10),
    q: wp.array2d(dtype=float),
    qd: wp.array2d(dtype=float),
    qdd: wp.array2d(dtype=float),
    E: wp.array2d(dtype=wp.mat33),
    f: wp.array2d(dtype=wp.spatial_vector),
    torque: wp.array2d(dtype=float),
):
    s = wp.tid()
    z = wp.spatial_vector(0.0, 0.0, 1.0, 0.0, 0.0, 0.0)  # every joint turns about its own z
    v = wp.spatial_vector()
    a = wp.spatial_vector(0.0, 0.0, 0.0, 0.0, 0.0, 9.81)  # gravity, as a rising base
    for i in range(q.shape[1]):
        E[s, i] = so3_exp(wp.vec3(0.0, 0.0, -q[s, i])) @ mount[i]
        v = to_child(1.0, E[s, i], origin[i], v) + qd[s, i] * z
        a = to_child(1.0, E[s, i], origin[i], a) + qdd[s, i] * z
        a = add_cross_z(qd[s, i], v, z, 1.0, a)
        momentum = inertia_mul(1.0, inertia[i], v)
        f[s, i] = add_force_cross(1.0, v, momentum, 1.0, inertia_mul(1.0, inertia[i], a))
    for i in range(q.shape[1] - 1, -1, -1):
        torque[s, i] = wp.dot(z, f[s, i])
        if i > 0:
            f[s, i - 1] = add_to_parent(1.0, E[s, i], origin[i], f[s, i], 1.0, f[s, i - 1])


def random_chain(rng):
    spec = mujoco.MjSpec()
    body = spec.worldbody
    for _ in range(LINKS):
        body = body.add_body(pos=rng.uniform(-0.3, 0.3, 3), quat=rng.normal(size=4))
        body.add_joint(axis=(0, 0, 1))
        box = {"size": rng.uniform(0.03, 0.1, 3), "pos": rng.uniform(-0.1, 0.1, 3)}
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, quat=rng.normal(size=4), **box)
    return spec.compile()


def rotation(wxyz):
    return np.array(glass.quat_to_rot(wxyz, layout=glass.QuatLayout.WXYZ))


def inertia_parameters(body):
    """Mass, first moment, and the inertia about the body's origin."""
    mass, axes, offset = body.mass[0], rotation(body.iquat), np.array(glass.skew(body.ipos))
    about_origin = axes * body.inertia @ axes.T - mass * offset @ offset
    return [mass, *mass * body.ipos, *about_origin[np.triu_indices(3)]]


def main():
    rng = np.random.default_rng(0)
    model = random_chain(rng)
    bodies = [model.body(i + 1) for i in range(LINKS)]
    states = rng.normal(size=(3, STATES, LINKS))
    torque = wp.empty((STATES, LINKS), dtype=float)
    arguments = [
        wp.array(np.array([rotation(body.quat).T for body in bodies]), dtype=wp.mat33),
        wp.array(model.body_pos[1:], dtype=wp.vec3),
        wp.array([inertia_parameters(body) for body in bodies], dtype=Vec10),
        *(wp.array(x, dtype=float) for x in states),
        wp.empty(torque.shape, dtype=wp.mat33),
        wp.empty(torque.shape, dtype=wp.spatial_vector),
    ]
    wp.launch(rnea, STATES, [*arguments, torque])

    data, expected = mujoco.MjData(model), np.empty(torque.shape)
    for s in range(STATES):
        data.qpos, data.qvel, data.qacc = states[:, s]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, expected[s])
    error = np.abs(torque.numpy() - expected).max()
    print(f"Torques of up to {np.abs(expected).max():.0f} N m differ from mj_rne by {error:.1e}")
    assert error < 1e-4


if __name__ == "__main__":
    main()
