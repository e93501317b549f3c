"""`VoxelMap`, which remembers what depth sensors have seen, and its kernels."""
