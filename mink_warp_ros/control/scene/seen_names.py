"""The names of the obstacles that hold what sensors have seen."""

POINTS = "~/points"  # The source that every node has, and its cloud's name as an obstacle.
MAP = "~/map"  # The map's name as an obstacle. A cloud has that of its source.


def is_seen(name: str) -> bool:
    """Returns whether an obstacle of this name holds what sensors have seen."""
    return name in (POINTS, MAP) or name.startswith("~/cameras/")
