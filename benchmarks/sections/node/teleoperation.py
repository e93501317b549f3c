"""A Panda that follows a hand: lag, noise, a dead stop and a jump, with and without each setting.

Run it as `python -m benchmarks.sections.node.teleoperation`. The last line is the result, as JSON.
"""

import json

import numpy as np

from evaluation.rigs.cycle_rig import CycleRig
from evaluation.trials.teleoperation import FRANKA, TELEOP, Hand, lag, panda, sine
from mink_warp_ros.control.settings import Settings

SETTINGS = {"Defaults": {}, "`feed_forward`": {"feed_forward": True}, "teleop.yaml": TELEOP}


def row(name: str) -> dict:
    (arm, start), rng = panda(), np.random.default_rng(0)
    rigs = (
        CycleRig(arm=arm, start=start, settings=Settings(**SETTINGS[name]), rate=1000)
        for _ in range(3)
    )
    moving, still, jumping = hands = list(map(Hand, rigs))
    behind = lag(*moving.stream(sine, 6.0))
    overshoot = moving.stream(None, 1.0)[1][:, 1].max() - moving.sent[1]
    still.stream(lambda _: 1e-3 * rng.standard_normal(3), 6.0)
    shaking = np.sqrt(np.mean(still.rig.arm.rates(2)[2000:] ** 2, axis=0)).max()
    lunge = jumping.stream(lambda t: [0.3 * (0.5 < t < 0.7), 0, 0], 2.0)[1][:, 0].max()
    shares = [hand.rig.arm.peaks(hand.rig.speed, *FRANKA) for hand in hands]
    return {
        "Settings": name,
        "Lag": f"{1e3 * behind:.0f} ms",
        "Past a dead stop": f"{1e3 * max(overshoot, 0):.0f} mm",
        "Still hand, RMS": f"{shaking:.2f} rad/s²",
        "Lunge at a jump": f"{1e3 * lunge:.0f} mm",
        "Largest share of a limit": f"{np.max(shares):.3f}",
    }


def main() -> None:
    notes = (
        "Franka's limits of velocity, acceleration and jerk, on a simulated clock, under a model "
        "of joint_trajectory_controller at 1 kHz. Poses are sent at 72 Hz, and they and the "
        "commands each take up to 2 ms to arrive. Lag is the command's, behind a sine of ±15 cm at "
        "0.5 Hz. That stream falls silent at its fastest, where braking takes 14 mm. The still "
        "hand has 1 mm of noise per axis; the figure is the worst joint's. The jump is 0.3 m for "
        "200 ms."
    )
    print(json.dumps({"rows": list(map(row, SETTINGS)), "notes": notes}))


if __name__ == "__main__":
    main()
