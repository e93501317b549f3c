"""Batched inverse kinematics for ROS 2 and Python. Importing this never imports rclpy."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from glass_kernels.jit import get_num_threads, set_num_threads

from .collision import CollisionAvoidanceLimit, CollisionScene, VoxelMap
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
    MissingMeshes,
    ModelError,
    ModelWarning,
    NoCollisionShapes,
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
from .planning import CellPlanner, CellResult, MotionPlanner, MotionResult, PathResult, PlanStatus
from .planning.sequence.segments import Arc, Attach, Detach, Grip, Line, ToJoints, ToPose, Wait
from .pose import PoseResult, PoseSolver
from .runtime.inputs import Setting, to_wp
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

if TYPE_CHECKING:
    from .viewer import show
else:

    def __getattr__(name: str) -> Any:
        """Imports the viewer only when `show` is asked for."""
        if name == "show":
            return importlib.import_module(".viewer", __name__).show
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.1.0"

# Lets a source tree find the generated msg and srv packages of an installed one.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AccelerationLimit",
    "Arc",
    "Attach",
    "AxisAlignTask",
    "CellPlanner",
    "CellResult",
    "CollisionAvoidanceLimit",
    "CollisionScene",
    "ComTask",
    "Configuration",
    "ConfigurationLimit",
    "ConfigurationLimitTask",
    "ConstrainedSolver",
    "DLSSolver",
    "DampingTask",
    "Detach",
    "DeviceError",
    "EqualityConstraintTask",
    "FRAME_TO_ENUM",
    "FRAME_TO_POS_ATTR",
    "FRAME_TO_XMAT_ATTR",
    "FrameTask",
    "FreeJointVelocityLimit",
    "Grip",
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
    "Line",
    "LinearInequalityLimit",
    "LookAtTask",
    "MinkWarpError",
    "MissingMeshes",
    "ModelError",
    "ModelWarning",
    "MotionPlanner",
    "MotionResult",
    "NoCollisionShapes",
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
    "ToJoints",
    "ToPose",
    "Trajectory",
    "UnsupportedFrame",
    "VelocityLimit",
    "VoxelMap",
    "Wait",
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
    "show",
    "solve_ik",
    "solve_ik_iterations",
    "to_wp",
]
