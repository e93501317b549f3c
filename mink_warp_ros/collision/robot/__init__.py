"""The robot's side of a scene, built once: its shapes, and the pairs that are checked."""
