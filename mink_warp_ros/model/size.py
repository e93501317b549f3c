"""The limits on the size of a model, which exist because its kernels grow with it."""

from mink_warp_ros.exceptions import ModelError

MAX_DOFS = 128
MAX_BODIES = 512


def check_counts(dofs: int, bodies: int) -> None:
    """Refuses a model that cannot move, or is too large to solve."""
    if not 0 < dofs <= MAX_DOFS or bodies > MAX_BODIES:
        raise ModelError(
            f"the model has {dofs} degrees of freedom and {bodies} bodies; "
            f"the limits are 1 to {MAX_DOFS} and {MAX_BODIES}"
        )
