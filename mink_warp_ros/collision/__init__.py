"""Collision checking between a robot's links and obstacles, and the IK limits built on it."""

from .limit import CollisionAvoidanceLimit
from .scene import CollisionScene
from .voxels.voxel_map import VoxelMap

__all__ = ["CollisionAvoidanceLimit", "CollisionScene", "VoxelMap"]
