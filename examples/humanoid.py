"""A floating humanoid crouches and reaches out, with its feet and its balance kept."""

import numpy as np

import mink_warp_ros as mw


def limb(name: str, root: str, joints: list[tuple[str, float]]) -> str:
    """MJCF of a chain of hinges, each given by its axis and the length of the link below it."""
    xml, position = "", root
    for i, (axis, length) in enumerate(joints):
        xml += f'<body pos="{position}"><joint name="{name}{i}" axis="{axis}" range="-150 150"/>'
        xml += f'<geom size="0.05" pos="0 0 {-length / 2}"/>'
        position = f"0 0 {-length}"
    return xml + f'<site name="{name}" pos="{position}"/>' + "</body>" * len(joints)


X, Y, Z = "1 0 0", "0 1 0", "0 0 1"
LEG = [(Z, 0.0), (X, 0.0), (Y, 0.4), (Y, 0.4), (Y, 0.0), (X, 0.05)]
ARM = [(Y, 0.0), (X, 0.3), (Y, 0.3)]
model = mw.load_model(f"""<mujoco><worldbody>
  <body name="trunk" pos="0 0 0.85"><freejoint/><geom size="0.13" pos="0 0 0.25"/>
    {limb("left_foot", "0 0.1 0", LEG)}{limb("right_foot", "0 -0.1 0", LEG)}
    {limb("left_hand", "0 0.2 0.5", ARM)}{limb("right_hand", "0 -0.2 0.5", ARM)}
  </body></worldbody></mujoco>""")

bent = {
    f"{side}_foot{i}": a for side in ("left", "right") for i, a in ((2, -0.2), (3, 0.4), (4, -0.2))
}
configuration = mw.Configuration(model, mw.custom_configuration_vector(model, **bent), nworld=64)

feet = [mw.FrameTask(name, "site", 5.0, 2.0) for name in ("left_foot", "right_foot")]
hand = mw.FrameTask("right_hand", "site", position_cost=1.0, orientation_cost=0.0)
balance, posture = mw.ComTask(cost=2.0), mw.PostureTask(model, cost=0.02)
tasks = [*feet, hand, balance, posture]
for task in tasks:
    task.set_target_from_configuration(configuration)

depths = np.linspace(0.0, 0.15, 64)
balance.set_target(configuration.get_center_of_mass().numpy() - np.outer(depths, [0, 0, 1]))
hand.set_target([1, 0, 0, 0, 0.4, -0.2, 1.0])

solver = mw.make_solver(configuration, "lm", tolerance=1e-4)
solver.solve_and_integrate(tasks, dt=1.0, iterations=100)

slip = max(np.abs(foot.compute_error(configuration).numpy()).max() for foot in feet)
reach = np.abs(hand.compute_error(configuration).numpy()[:, :3]).max()
print(f"{solver.converged.numpy().sum()} of 64 converged; feet off by {slip:.1e}, hand {reach:.1e}")
assert slip < 1e-3 and reach < 5e-3
