"""The part of a scene that is built once: the links' shapes, and the pairs that are checked."""
