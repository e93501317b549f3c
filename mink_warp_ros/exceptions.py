"""Every error that the package raises on purpose."""

from collections.abc import Iterable


def choices(names: Iterable[str]) -> str:
    """The valid names, as they are listed in a one-line message."""
    return ", ".join(name for name in names if name) or "(none)"


class MinkWarpError(Exception):
    """The base of this package's errors. Its message is one line that names the cause."""

    segment: int | None = None
    """The index of the segment at fault, if the error is about one of a sequence."""


class InvalidArgument(MinkWarpError, ValueError):
    """A shape, option or combination of arguments that cannot work."""


class ModelError(MinkWarpError, ValueError):
    """A model that is missing, malformed or not supported."""


class MissingMeshes(ModelError):
    """A model whose collisions cannot be checked, because some of its meshes were not read."""


class NoCollisionShapes(ModelError):
    """A model with nothing to check for collisions, such as one that only describes kinematics."""


class DeviceError(MinkWarpError, ValueError):
    """A device that this machine does not have, or a GPU that fails its self-test."""


class UnsupportedFrame(MinkWarpError, ValueError):
    """A frame type other than body, geom or site."""


class InvalidFrame(MinkWarpError, ValueError):
    """A frame that the model does not have."""


class InvalidJoint(MinkWarpError, ValueError):
    """A joint that the model does not have."""


class InvalidKeyframe(MinkWarpError, ValueError):
    """A keyframe that the model does not have."""


class InvalidMocapBody(MinkWarpError, ValueError):
    """A body that is not a mocap body."""


class TaskDefinitionError(MinkWarpError, ValueError):
    """A cost or another property that a task cannot have."""


class TargetNotSet(MinkWarpError):
    """A task that was used before it had a target."""


class InvalidTarget(MinkWarpError, ValueError):
    """A target of the wrong shape, or one that is no pose, such as a zero quaternion."""


class InvalidGain(MinkWarpError, ValueError):
    """A gain outside [0, 1]."""


class InvalidDamping(MinkWarpError, ValueError):
    """A damping that is negative, not finite or too large."""


class InvalidConstraint(MinkWarpError, ValueError):
    """An equality constraint that is unknown, inactive or not supported."""


class LimitDefinitionError(MinkWarpError, ValueError):
    """A limit that cannot be built from its arguments."""


class NotWithinConfigurationLimits(MinkWarpError):
    """A joint position that is outside its range, or NaN."""


class ModelWarning(UserWarning):
    """A model that loaded, but with a part left out or held still."""
