"""Distances between a robot's links and obstacles, inside kernels, and the limits built on them."""

from .limit import CollisionAvoidanceLimit
from .scene import CollisionScene

__all__ = ["CollisionAvoidanceLimit", "CollisionScene"]
