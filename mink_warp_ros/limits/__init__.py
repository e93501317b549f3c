"""What a step of the constrained solver may not do."""

from .acceleration_limit import AccelerationLimit
from .configuration_limit import ConfigurationLimit
from .limit import Limit
from .linear_limits import LinearInequalityLimit, StepBounds
from .velocity_limit import FreeJointVelocityLimit, VelocityLimit

__all__ = [
    "AccelerationLimit",
    "ConfigurationLimit",
    "FreeJointVelocityLimit",
    "Limit",
    "LinearInequalityLimit",
    "StepBounds",
    "VelocityLimit",
]
