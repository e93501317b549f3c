"""The menu of a handle. An entry keeps its id, since a slow rviz may show an earlier menu."""

from collections.abc import Iterator, Sequence

from visualization_msgs.msg import MenuEntry

MOVE_HERE, PARK, FOLLOW, STOP, _SPEED_MENU, _STATE_MENU = range(1, 7)
SPEEDS = {10: None, 11: 0.1, 12: 0.25, 13: 0.5, 14: 1.0}  # By id: a share of the velocity limits.
FIRST_STATE = 100  # The id of the first named state.


def stop_entry() -> MenuEntry:
    return MenuEntry(id=STOP, title="Stop")


def move_entries(
    is_parked: bool, speed: float | None, states: Sequence[str]
) -> Iterator[MenuEntry]:
    """Yields the entries of a robot that can make moves. A submenu comes before its entries."""
    yield MenuEntry(id=MOVE_HERE, title="Move here by a planned path")
    if is_parked:
        yield MenuEntry(id=FOLLOW, title="Follow the handle again")
    else:
        yield MenuEntry(id=PARK, title="Preview: drag the handle without the robot")
    if states:
        yield MenuEntry(id=_STATE_MENU, title="Preview a named state")
    for number, name in enumerate(states, FIRST_STATE):
        # Qt takes a single & as the mark of a shortcut.
        yield MenuEntry(id=number, parent_id=_STATE_MENU, title=name.replace("&", "&&"))
    yield MenuEntry(id=_SPEED_MENU, title="Speed of a planned move")
    for number, share in SPEEDS.items():
        title = f"[{'x' if share == speed else ' '}] {f'{share:.0%}' if share else 'Default'}"
        yield MenuEntry(id=number, parent_id=_SPEED_MENU, title=title)
