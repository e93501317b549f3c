"""MoveIt's planning scene, kept in the node's one collision scene."""
