"""Retarget many recorded clips at once, one in each world, from an actor onto a smaller arm.

The clips are made up here. Each has the positions of an elbow and a wrist, and a confidence for
every marker in every frame, which becomes that world's cost. A hidden marker holds nonsense.
"""

import numpy as np

import mink_warp_ros as mw

CLIPS, FRAMES, DT = 256, 120, 1 / 60
SCALE = 0.75  # the robot's size over the actor's

model = mw.load_model("""<mujoco><default><geom size="0.03"/></default><worldbody>
  <body name="shoulder">
    <joint name="yaw" axis="0 0 1"/><joint name="pitch" axis="0 1 0"/>
    <joint name="roll" axis="1 0 0"/><geom/>
    <body name="elbow" pos="0.24 0 0"><joint name="bend" axis="0 0 1" range="10 150"/><geom/>
      <body name="wrist" pos="0.21 0 0"><geom/></body>
    </body>
  </body></worldbody></mujoco>""")

random = np.random.default_rng(0)
times = DT * np.arange(FRAMES)[:, None]
yaw, pitch, bend = 0.5 * np.sin(3 * times + random.uniform(0, 2 * np.pi, (3, 1, CLIPS)))


def direction(yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)], -1)


elbow = 0.32 * direction(yaw, pitch)  # (frames, clips, 3), from the actor's shoulder
markers = {"elbow": elbow, "wrist": elbow + 0.28 * direction(yaw + 1.2 + bend, -pitch)}
confidence = {"elbow": random.random((FRAMES, CLIPS)) > 0.2, "wrist": np.ones((FRAMES, CLIPS))}
confidence["elbow"][0] = True
markers["elbow"] = np.where(confidence["elbow"][..., None], elbow, 9.0)

configuration = mw.Configuration(model, [0.0, 0.0, 0.0, 1.2], nworld=CLIPS, device="auto")
tracked = {name: mw.FrameTask(name, "body", 1.0, orientation_cost=0.0) for name in markers}
tasks = [*tracked.values(), mw.DampingTask(model, cost=1e-2)]
solver = mw.make_solver(configuration, "constrained")

poses, motion, worst = np.eye(1, 7).repeat(CLIPS, axis=0), [], 0.0
for frame in range(FRAMES):
    for name, task in tracked.items():
        poses[:, 4:] = SCALE * markers[name][frame]
        task.set_target(poses)
        task.set_position_cost(confidence[name][frame][:, None])  # (clips, 1)
    solver.solve_and_integrate(tasks, DT, iterations=5 if frame else 50)
    motion.append(configuration.q.numpy().copy())
    wrist = configuration.get_transform_frame_to_world("wrist", "body").numpy()[:, 4:]
    worst = max(worst, np.linalg.norm(wrist - SCALE * markers["wrist"][frame], axis=1).max())

print(f"joint angles of shape {np.shape(motion)}; the wrist is at most {worst:.1e} m off")
assert worst < 1e-3
