"""Batched inverse kinematics for ROS 2 and Python. Importing this never imports rclpy."""

import pkgutil

from glass_kernels.jit import get_num_threads, set_num_threads

from .collision import CollisionAvoidanceLimit, CollisionScene
from .configuration import Configuration
from .exceptions import (
    DeviceError,
    InvalidArgument,
    InvalidConstraint,
    InvalidDamping,
    InvalidFrame,
    InvalidGain,
    InvalidJoint,
    InvalidKeyframe,
    InvalidMocapBody,
    InvalidTarget,
    LimitDefinitionError,
    MinkWarpError,
    ModelError,
    ModelWarning,
    NotWithinConfigurationLimits,
    TargetNotSet,
    TaskDefinitionError,
    UnsupportedFrame,
)
from .lie import SE3, SO3
from .limits import (
    AccelerationLimit,
    ConfigurationLimit,
    FreeJointVelocityLimit,
    Limit,
    LinearInequalityLimit,
    StepBounds,
    VelocityLimit,
)
from .model.frames import FRAME_TO_ENUM, FRAME_TO_POS_ATTR, FRAME_TO_XMAT_ATTR, SUPPORTED_FRAMES
from .model.loader import load_model
from .model.queries import (
    custom_configuration_vector,
    get_body_body_ids,
    get_body_geom_ids,
    get_body_joint_ids,
    get_freejoint_dims,
    get_subtree_body_ids,
    get_subtree_geom_ids,
    get_subtree_joint_ids,
    move_mocap_to_frame,
)
from .parameter import Setting, to_wp
from .planning import MotionPlanner, MotionResult, PathResult, PlanStatus
from .pose import PoseResult, PoseSolver
from .solvers import (
    SOLVERS,
    ConstrainedSolver,
    DLSSolver,
    IKSolver,
    LBFGSSolver,
    LMSolver,
    Solver,
    make_solver,
    solve_ik,
    solve_ik_iterations,
)
from .tasks import (
    AxisAlignTask,
    ComTask,
    ConfigurationLimitTask,
    DampingTask,
    EqualityConstraintTask,
    FrameTask,
    JointLimitTask,
    LookAtTask,
    PostureTask,
    RelativeFrameTask,
    Robot,
    TargetedTask,
    Task,
)
from .trajectory import Trajectory

__version__ = "0.1.0"

# Lets a source tree find the generated msg and srv packages of an installed one.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AccelerationLimit",
    "AxisAlignTask",
    "CollisionAvoidanceLimit",
    "CollisionScene",
    "ComTask",
    "Configuration",
    "ConfigurationLimit",
    "ConfigurationLimitTask",
    "ConstrainedSolver",
    "DLSSolver",
    "DampingTask",
    "DeviceError",
    "EqualityConstraintTask",
    "FRAME_TO_ENUM",
    "FRAME_TO_POS_ATTR",
    "FRAME_TO_XMAT_ATTR",
    "FrameTask",
    "FreeJointVelocityLimit",
    "IKSolver",
    "InvalidArgument",
    "InvalidConstraint",
    "InvalidDamping",
    "InvalidFrame",
    "InvalidGain",
    "InvalidJoint",
    "InvalidKeyframe",
    "InvalidMocapBody",
    "InvalidTarget",
    "JointLimitTask",
    "LBFGSSolver",
    "LMSolver",
    "Limit",
    "LimitDefinitionError",
    "LinearInequalityLimit",
    "LookAtTask",
    "MinkWarpError",
    "ModelError",
    "ModelWarning",
    "MotionPlanner",
    "MotionResult",
    "NotWithinConfigurationLimits",
    "PathResult",
    "PlanStatus",
    "PoseResult",
    "PoseSolver",
    "PostureTask",
    "RelativeFrameTask",
    "Robot",
    "SE3",
    "SO3",
    "SOLVERS",
    "SUPPORTED_FRAMES",
    "Setting",
    "Solver",
    "StepBounds",
    "TargetNotSet",
    "TargetedTask",
    "Task",
    "TaskDefinitionError",
    "Trajectory",
    "UnsupportedFrame",
    "VelocityLimit",
    "custom_configuration_vector",
    "get_body_body_ids",
    "get_body_geom_ids",
    "get_body_joint_ids",
    "get_freejoint_dims",
    "get_num_threads",
    "get_subtree_body_ids",
    "get_subtree_geom_ids",
    "get_subtree_joint_ids",
    "load_model",
    "make_solver",
    "move_mocap_to_frame",
    "set_num_threads",
    "solve_ik",
    "solve_ik_iterations",
    "to_wp",
]
