"""The parameters of the shared parts of `ik_node`. A feature declares its own."""

import dataclasses
from collections.abc import Sequence

from mink_warp_ros.collision.from_parameters import OBSTACLE_SIZES
from mink_warp_ros.control.drivers.roster import MOVE_OUTPUTS
from mink_warp_ros.control.settings import (
    BACKEND_DEFAULTS,
    DELIVERY_WINDOW,
    STEP_DURATION,
    Costs,
    Settings,
)
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.model.group import DEFAULT_ACCELERATION, DEFAULT_VELOCITY
from mink_warp_ros.ros_parameters.specs import (
    BASE_POSE,
    COSTS,
    FILE,
    FLAG,
    NAMES,
    NUMBERS,
    POSE,
    POSITIVE,
    TEXT,
    TOOL_POSE,
    XACRO_ARGS,
    Spec,
    Values,
    number,
    one_of,
    whole,
)
from mink_warp_ros.solvers import SOLVERS
from mink_warp_ros.transforms import IDENTITY

_SHARE = number(0, 1, above=True)
_LM, _LBFGS = BACKEND_DEFAULTS["lm"], BACKEND_DEFAULTS["lbfgs"]
_LIMIT = number(1e-4, 1e4)
_HALF_TURN = 3.2  # rad, rounded up

POSITION_TOLERANCE = number(0, 0.99, above=True, unit="metres")
ORIENTATION_TOLERANCE = number(0, _HALF_TURN, above=True, unit="radians")

# fmt: off
MODEL = [
    Spec("model", "", TEXT, "A URDF, xacro or MJCF file. With no model at all: the built-in arm."),
    Spec("robot_description", "", TEXT, "The model as URDF or MJCF text."),
    Spec("robot_description_topic", "", TEXT, "A latched topic to wait on for that text."),
    Spec("package_dirs", None, NAMES, "Folders in which to look for package:// meshes."),
    Spec("xacro_args", None, XACRO_ARGS, "Arguments of a xacro model or SRDF, as name:=value."),
    Spec("floating_base", False, FLAG, "Let the base move, on a free joint."),
    Spec("joint_limits", "", FILE, "MoveIt's joint_limits.yaml."),
    Spec("frames", None, NAMES, "The links or sites that take targets. Unset: the only tip."),
    Spec("joints", None, NAMES, "The joints to command. Unset: those that move the frames."),
    Spec("groups", None, NAMES, "Parts of the model that move on their own, as in the SRDF."),
    Spec("robots", None, NAMES, "A namespace per robot. Unset: one robot, in the node's own."),
    Spec("world_frame", "world", TEXT, "The frame that base poses and markers are in."),
    Spec("base_pose", None, BASE_POSE, "The model's origin in the world frame."),
]

LOOP = [
    Spec("device", "auto", TEXT, "cpu, cuda, cuda:N, or auto to choose by the size of the fleet."),
    Spec("rate", 100.0, number(1, 2000), "Ticks per second."),
    Spec("step_duration", STEP_DURATION, number(0.002, 1), "How long a step lasts, at least."),
    Spec("delivery_window", DELIVERY_WINDOW, number(0.001, 0.25),
         "Seconds within which the controller takes a message up."),
    Spec("trajectory_stamp", "auto", one_of(["auto", "clock", "zero"]),
         "Stamp trajectories by the clock, or with 0. auto: 0 only where the clocks disagree."),
    Spec("output", "trajectory", one_of(["trajectory", "position", "joint_state"]),
         "The kind of command that is streamed."),
    Spec("move_output", "auto", one_of(MOVE_OUTPUTS),
         "Send a move as one goal, or stream it. auto: a goal wherever the controller takes one."),
    Spec("controllers", None, NAMES, "The robot's controllers. Unset: one, on joint_trajectory."),
    Spec("controller_manager", "", TEXT, "A node to ask for the active ones, if those are unset."),
    Spec("status_rate", 20.0, number(0.1, 1000), "How often an unchanged status is repeated."),
    Spec("switchable_solvers", True, FLAG, "Compile every backend, so that `solver` can change."),
    Spec("moves", True, FLAG, "Offer the move action and move_pose."),
    Spec("use_tf", True, FLAG, "Listen to TF, where tf2_ros is installed."),
]

COLLISIONS = [
    Spec("avoid_collisions", True, FLAG, "Avoid the robot itself and obstacles."),
    Spec("avoid_each_other", True, FLAG, "Robots whose bases differ share one cell."),
    Spec("srdf", "", FILE, "An SRDF file, for its collision rules and passive joints."),
    Spec("collision_margin", 0.02, number(0.002, 0.5, unit="metres"),
         "The distance to keep.", True),
    Spec("obstacles", None, NAMES, "Names of fixed obstacles. Any turns avoid_collisions on."),
]

# Each of these has a field of the same name in `Settings`, but for the two frame costs.
TUNING = [
    Spec(name, default, kind, description, live=True)
    for name, default, kind, description in [
        ("solver", Settings.solver, one_of(SOLVERS), "The backend."),
        ("position_cost", Costs.position[0], COSTS, "Weight of position, per axis of the frame."),
        ("orientation_cost", Costs.orientation[0], COSTS, "Weight of orientation, likewise."),
        ("position_first", Settings.position_first, FLAG,
            "With fewer than six joints, give up orientation and not position."),
        ("posture_cost", Settings.posture_cost, number(0, 1e3), "Weight of the posture task."),
        ("posture", None, NUMBERS, "Its target, a value per joint. Unset: the first state."),
        ("com_cost", Settings.com_cost[0], COSTS, "Weight of the centre of mass, per world axis."),
        ("gain", Settings.gain, _SHARE, "Below 1, targets are approached more softly."),
        ("speed_scale", None, _SHARE,
            "The share of the velocity limits to use. Unset: 1, and for moves joint_limits' own."),
        ("acceleration_scale", None, _SHARE, "The same, for the acceleration limits."),
        ("max_velocity", None, _LIMIT,
            f"Caps every joint. Unset, a joint that states no limit gets {DEFAULT_VELOCITY:g}."),
        ("max_acceleration", None, _LIMIT,
            f"Caps every joint. Unset, one that states no limit gets {DEFAULT_ACCELERATION:g}."),
        ("max_jerk", None, number(0.1, 1e9),
            "Caps every joint, and changes only at rest. Unset, only stated limits hold."),
        ("max_base_linear_velocity", Settings.max_base_linear_velocity,
            number(1e-4, 30, unit="m/s"), "Of a floating base, per axis."),
        ("max_base_angular_velocity", Settings.max_base_angular_velocity,
            number(1e-4, 15, unit="rad/s"), "Of a floating base, per axis."),
        ("position_tolerance", Settings.position_tolerance, POSITION_TOLERANCE,
            "The distance that counts as reached."),
        ("orientation_tolerance", Settings.orientation_tolerance, ORIENTATION_TOLERANCE,
            "The angle that counts as reached."),
        ("feed_forward", Settings.feed_forward, FLAG,
            "Use the velocity of a streamed target, and so trail it less."),
        ("target_noise", Settings.target_noise, number(0, 0.1, unit="metres"),
            "The noise of streamed poses per axis, in m, to filter out. 0: no filter."),
        ("max_target_speed", Settings.max_target_speed, number(0, 100, unit="m/s"),
            "A streamed pose that jumps faster than this, in m/s, is ignored. 0: none is."),
        ("planning_timeout", Settings.planning_timeout, number(0.001, 60),
            "Seconds in which a move must be planned."),
        ("pose_timeout", Settings.pose_timeout, number(), "Seconds a pose lasts. 0: for ever."),
        ("twist_timeout", Settings.twist_timeout, POSITIVE, "Seconds a twist lasts."),
        ("joint_state_timeout", Settings.joint_state_timeout, number(),
            "Seconds after which joint states are stale. 0: never."),
        ("max_tracking_error", Settings.max_tracking_error, number(0, _HALF_TURN, unit="rad or m"),
            "How far a joint may stray from its recent commands, in rad or m. 0: any distance."),
    ]
]

# Named <backend>.<argument>, after the arguments of the solver's constructor.
BACKENDS = [
    Spec("dls.damping", 1e-12, number(0, 1e3), "Added to the diagonal."),
    Spec("lm.iterations", _LM["iterations"], whole(1, 1000), "The most in a tick."),
    Spec("lm.lambda0", _LM["lambda0"], POSITIVE, "The first damping."),
    Spec("lm.lambda_min", 1e-9, POSITIVE, "The least damping."),
    Spec("lm.lambda_max", 1e9, POSITIVE, "The most damping."),
    Spec("lm.eps", _LM["eps"], number(), "Guards the ratio of gains."),
    Spec("lbfgs.iterations", _LBFGS["iterations"], whole(1, 1000), "The most in a tick."),
    Spec("lbfgs.history", 6, whole(1, 32), "Pairs remembered."),
    Spec("lbfgs.line_search", [1.0, 0.5, 0.25, 0.1, 0.05], NUMBERS, "Step sizes to try."),
    Spec("lbfgs.eps", 1e-16, number(), "The least decrease that counts."),
    Spec("lbfgs.curvature_eps", 1e-8, number(), "The least curvature that is remembered."),
    Spec("constrained.admm_iters", 30, whole(1, 1000), "The most ADMM rounds."),
    Spec("constrained.rho_scale", 1.0, POSITIVE, "Scales ADMM's penalty."),
    Spec("constrained.rho_min", 1e-6, POSITIVE, "The least penalty."),
    Spec("constrained.rho_max", 1e6, POSITIVE, "The most penalty."),
    Spec("constrained.alpha", 1.6, number(0, 2, above=True), "Over-relaxation."),
    Spec("constrained.damping", 1e-12, number(0, 1e3), "Added to the diagonal."),
    Spec("constrained.sigma", 1e-6, number(), "Regularises the row form."),
    Spec("constrained.use_inequalities", False, FLAG, "Treat joint limits as general rows."),
]
# fmt: on

# Those that a group may have its own value of.
GROUP_TUNING = [spec for spec in TUNING if spec.name != "com_cost"]
SHARED = [*MODEL, *LOOP, *COLLISIONS, *TUNING, *BACKENDS]


def of_frame(name: str) -> list[Spec]:
    """Returns the parameters of one frame. The next five functions do likewise."""
    return [
        Spec(f"frame.{name}.offset", None, TOOL_POSE, "The tool's pose in this frame.", True),
        Spec(f"frame.{name}.position_cost", None, COSTS, "Replaces position_cost.", True),
        Spec(f"frame.{name}.orientation_cost", None, COSTS, "Replaces orientation_cost.", True),
    ]


def of_group(name: str) -> list[Spec]:
    return [
        Spec(
            f"group.{name}.frames", None, NAMES, "Those that take targets. Unset: the SRDF's tip."
        ),
        Spec(f"group.{name}.joints", None, NAMES, "Unset: the SRDF's, or those that move them."),
        *(
            Spec(f"group.{name}.{spec.name}", None, spec.kind, f"Replaces {spec.name}.", True)
            for spec in GROUP_TUNING
        ),
    ]


def of_robot(name: str) -> list[Spec]:
    return [Spec(f"base_poses.{name}", None, BASE_POSE, "Replaces base_pose for this robot.")]


def of_controller(name: str) -> list[Spec]:
    return [
        Spec(f"controller.{name}.{field}", default, kind, description)
        for field, default, kind, description in [
            ("joints", None, NAMES, "Those that it runs. Unset: all that are commanded."),
            ("type", "trajectory", one_of(["trajectory", "gripper"]), "The kind of its action."),
            ("action", "", TEXT, "The name of that action, if it is not the usual one."),
            ("max_points", None, whole(20, 20_000), "The most that it takes in one goal."),
            ("max_effort", 0.0, number(), "Of a gripper, in N or N m. 0: its own default."),
            ("max_velocity", 0.0, number(), "Of a ParallelGripperCommand. 0: its own default."),
            ("command_joints", None, NAMES, "Those that a gripper's goal names. Unset: its own."),
        ]
    ]


def of_obstacle(name: str) -> list[Spec]:
    return [
        Spec(f"obstacle.{name}.{field}", default, kind, description)
        for field, default, kind, description in [
            ("shape", "box", one_of(OBSTACLE_SIZES), "Round ones lie along z; a plane faces z."),
            ("size", None, NUMBERS, "[radius], [radius, length], [x, y, z], or a mesh's scale."),
            ("pose", [0.0] * 3, POSE, "Of its centre, in the axes of the model or of its link."),
            ("mesh", "", TEXT, "A mesh's file, or its package:// URI."),
            ("link", "", TEXT, "A link that carries it, as a tool."),
            ("touching", None, NAMES, "More links that may touch it there."),
        ]
    ]


def of_camera(name: str) -> list[Spec]:
    return [
        Spec(f"camera.{name}.frame", "", TEXT, "Replaces the frame_id of its messages."),
        Spec(f"camera.{name}.pose", None, POSE, "Of the sensor's axes, in that frame."),
        Spec(f"camera.{name}.depth_topic", "", TEXT, "Replaces ~/cameras/<name>/depth."),
        Spec(f"camera.{name}.points_topic", "", TEXT, "Replaces ~/cameras/<name>/points."),
        Spec(f"camera.{name}.required", True, FLAG, "Wait for it even while it has no publisher."),
    ]


def names() -> list[str]:
    """Returns the names of all these parameters, with `*` for a part that the user chooses."""
    kinds = of_frame, of_group, of_robot, of_controller, of_obstacle, of_camera
    families = (of("*") for of in kinds)
    return [spec.name for specs in (SHARED, *families) for spec in specs]


def settings(values: Values, frames: Sequence[str], stated: JointLimits | None = None) -> Settings:
    """Returns the controller's settings, from the parameters and the factors in `stated`."""
    costs = tuple(
        Costs(
            values[f"frame.{name}.position_cost"] or values["position_cost"],
            values[f"frame.{name}.orientation_cost"] or values["orientation_cost"],
        )
        for name in frames
    )
    given = (values[f"frame.{name}.offset"] for name in frames)
    offsets = tuple(IDENTITY if pose is None else tuple(pose.tolist()) for pose in given)
    fields = (field.name for field in dataclasses.fields(Settings))
    chosen = {name: values[name] for name in fields if values.get(name) is not None}
    for name, factor in default_scales(stated).items():
        if values[name] is None:
            chosen[f"move_{name}"] = factor
    return Settings(costs=costs, offsets=offsets, **chosen)


def default_scales(stated: JointLimits | None) -> dict[str, float]:
    """Returns the scaling factors of joint_limits.yaml, by the parameter that replaces each."""
    stated = stated or JointLimits()
    factors = {
        "speed_scale": stated.velocity_scale,
        "acceleration_scale": stated.acceleration_scale,
    }
    return {name: factor for name, factor in factors.items() if factor is not None}


def backend_options(values: Values) -> dict[str, dict[str, object]]:
    """Returns the options of each backend that is to be compiled, by its name."""
    names = SOLVERS if values["switchable_solvers"] else [values["solver"]]
    options: dict[str, dict[str, object]] = {name: {} for name in names}
    for spec in BACKENDS:
        backend, option = spec.name.split(".")
        options.get(backend, {})[option] = values[spec.name]
    return options
