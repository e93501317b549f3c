"""Writes a graph as C, for SIMD lanes or CUDA threads."""
