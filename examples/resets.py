"""A training loop: each arm reaches for its own goal, and starts again when it arrives."""

import numpy as np

import mink_warp_ros as mw

WORLDS, DT, LONGEST = 256, 0.02, 150

model, random = mw.load_model(), np.random.default_rng(0)
configuration, goals = (
    mw.Configuration(model, nworld=WORLDS),
    mw.Configuration(model, nworld=WORLDS),
)


def near_home() -> np.ndarray:
    return model.key("home").qpos + random.uniform(-0.3, 0.3, (WORLDS, model.nq))


tool = mw.FrameTask("tool", "site", position_cost=1.0, orientation_cost=1.0)
tasks = [tool, mw.DampingTask(model, cost=1e-2)]
accelerations = {model.joint(i).name: 5.0 for i in range(model.njnt)}
limits = [mw.VelocityLimit(model), mw.AccelerationLimit(model, accelerations)]
solver = mw.make_solver(configuration, "constrained", limits=limits)

done, age, gains = np.ones(WORLDS, bool), np.zeros(WORLDS, int), np.ones(WORLDS)
arrived = timed_out = 0
for _ in range(300):
    solver.reset(done, near_home())  # These worlds also forget their velocity.
    goals.reset(done, near_home())
    tool.set_target_from_configuration(goals)
    gains[done], age[done] = random.uniform(0.2, 1.0, done.sum()), 0
    tool.gain = gains  # one for each world

    solver.step(tasks, DT)
    age += 1
    reached = solver.error.numpy() < 1e-3
    done = reached | (age >= LONGEST)
    arrived, timed_out = arrived + reached.sum(), timed_out + (done & ~reached).sum()

print(f"{arrived} episodes arrived, and {timed_out} timed out")
assert arrived > 4 * WORLDS and timed_out == 0
