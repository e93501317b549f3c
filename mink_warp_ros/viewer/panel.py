"""`Panel`: the controls and the figures, and what each control does to the session."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import viser

from ..planning.result import named
from .cell import NEW_SIZES, Cell, full_size
from .cell_file import CellFile
from .motion import Motion
from .robot import Rgba
from .session import Session
from .stage import GHOSTS
from .widgets import Field, PoseControl, Post, Text, posting

_FAULT: Rgba = (0.8, 0.05, 0.05)
_PLAIN: Rgba = (0.1, 0.1, 0.1)
_NOTHING_NEAR = 1e3  # metres; a larger distance means that no pair is checked
_NONE = ""  # in the list of obstacles; no obstacle has that name


class Panel:
    """The 2D half of the page, and the handles. Only the viewer's thread may call its methods.

    Args:
        size: The robot's, in metres.

    Attributes:
        selected: The name of the obstacle that is being edited, or "".
    """

    def __init__(
        self, server: viser.ViserServer, session: Session, file: CellFile, post: Post, size: float
    ) -> None:
        self._session, self._file, self._post, self._gui = session, file, post, server.gui
        self.selected = _NONE
        gui = server.gui
        self._verdict, self._sentence = Text(gui, 1), Text(gui, 2)
        self._figures = Text(gui, 4)
        self._button("Plan", session.plan, viser.Icon.ROUTE)
        self._play = self._button("Play", session.toggle_playing, viser.Icon.PLAYER_PLAY)
        self._time_shown = 0.0
        self._time: Field = gui.add_slider("Time, s", 0.0, 1.0, 0.01, 0.0)
        self._time.on_update(posting(post, self._scrub))
        live = gui.add_checkbox("Replan live", session.is_live)
        live.on_update(posting(post, partial(setattr, session, "is_live")))

        self._tools = []
        for index, frame in enumerate(session.planner.frames):
            with gui.add_folder(f"Goal of {frame}"):
                move = partial(session.set_target, index)
                self._tools.append(PoseControl(server, f"/tools/{index}", 0.14 * size, post, move))
        self._button("Start from the ghost", session.start_at_ghost, viser.Icon.FLAG)
        if session.cell:
            with gui.add_folder("Obstacles"):
                self._add_obstacle_controls(server, session.cell, 0.18 * size)
            self._button("Save the cell", self._save, viser.Icon.DEVICE_FLOPPY)
        self._notice = Text(gui)

    def say(self, text: str, is_fault: bool = False) -> None:
        """Shows the answer to the user's last input."""
        self._notice.show(text, _FAULT if is_fault else _PLAIN)

    def select(self, name: str) -> None:
        self.selected = name

    def draw(self) -> None:
        """Brings the page up to date. viser sends only what changes."""
        session = self._session
        self._draw_texts()
        duration = session.motion.duration if session.motion else 0.0
        self._play.label = "Pause" if session.is_playing else "Play"
        self._play.icon = viser.Icon.PLAYER_PAUSE if session.is_playing else viser.Icon.PLAYER_PLAY
        self._play.disabled = self._time.disabled = not duration
        if duration:
            self._time.max = np.ceil(100 * duration).item() / 100
        if self._time_shown != session.time:  # The slider is not sent what the user gave it.
            self._time_shown, is_over = session.time, session.time >= duration > 0
            self._time.value = self._time.max if is_over else round(session.time, 2)
        for control, pose in zip(self._tools, session.targets):
            control.show(pose)
        if session.cell:
            self._draw_obstacle(session.cell)

    def _button(
        self, label: str, action: Callable[[], object], icon: viser.IconName
    ) -> viser.GuiButtonHandle:
        button = self._gui.add_button(label, icon=icon)
        button.on_click(posting(self._post, lambda _: action()))
        return button

    def _scrub(self, time: float) -> None:
        self._time_shown = time
        self._session.scrub(max(time, 0.0))

    def _draw_texts(self) -> None:
        session, motion, ghost = self._session, self._session.motion, self._session.ghost
        if ghost:
            darker = tuple(0.75 * x for x in GHOSTS[ghost.verdict])
            self._verdict.show(f"The goal is {ghost.verdict.value}.", darker)
        else:
            self._verdict.show("")
        told = motion if motion and (motion.has_failed or motion.duration) else None
        if told:
            self._sentence.show(told.sentence, _FAULT if told.has_failed else _PLAIN)
        elif motion:
            self._sentence.show("Drag the tool's handle to choose a goal.")
        elif ghost and ghost.pair:
            self._sentence.show(f"{named(ghost.pair)} touch.", _FAULT)
        else:
            self._sentence.show("Planning…" if session.is_planning else "Press Plan.")
        self._figures.show(_figures(told or Motion(""), bool(session.scene)))

    def _add_obstacle_controls(self, server: viser.ViserServer, cell: Cell, scale: float) -> None:
        gui, post = server.gui, self._post
        add = gui.add_button_group("Add", list(NEW_SIZES))
        add.on_click(posting(post, partial(self._add, cell)))
        self._names: Field = gui.add_dropdown("Selected", [_NONE], hint="Or click an obstacle")
        self._names.on_update(posting(post, self.select))
        move = partial(self._edit, cell.move)
        self._pose = PoseControl(server, "/obstacle_handle", scale, post, move)
        self._sizes: dict[int, Field] = {  # by the number of lengths
            1: gui.add_number("Radius, m", 0.1, step=0.001),
            2: gui.add_vector2("Radius, length", (0.1, 0.1), step=0.001),
            3: gui.add_vector3("Size, m", (0.1, 0.1, 0.1), step=0.001),
        }
        self._size_shown: tuple = ()
        for field in self._sizes.values():
            field.on_update(posting(post, partial(self._resize, cell)))
        self._remove = self._button(
            "Remove", lambda: cell.scene.remove(self.selected), viser.Icon.TRASH
        )

    def _draw_obstacle(self, cell: Cell) -> None:
        """Shows the selected obstacle's controls. One that a link carries cannot be moved."""
        obstacles = cell.scene.obstacles
        if self.selected not in obstacles:
            self.selected = _NONE
        if self._names.options != (names := (_NONE, *obstacles)):
            self._names.options = names
        self._names.value = self.selected
        obstacle = obstacles.get(self.selected)
        self._remove.visible = bool(obstacle)
        self._pose.show(obstacle.pose if obstacle and not obstacle.link else None)
        size = full_size(obstacle) if obstacle else ()
        for count, field in self._sizes.items():
            field.visible = count == len(size)
        if size and self._size_shown != (self.selected, size):
            self._size_shown = self.selected, size
            self._sizes[len(size)].value = size if size[1:] else size[0]

    def _add(self, cell: Cell, shape: str) -> None:
        session = self._session
        ends = [session.start, *([session.ghost.q] if session.ghost else [])]
        bodies = np.vstack([session.bodies(q)[:, 4:] for q in ends])
        self.selected = cell.add(shape, session.targets[0, 4:], bodies)

    def _edit(self, change: Callable[[str, Sequence[float]], None], value: Sequence[float]) -> None:
        if self.selected:
            change(self.selected, value)

    def _resize(self, cell: Cell, size: float | Sequence[float]) -> None:
        lengths = tuple(np.atleast_1d(size).tolist())
        self._edit(cell.resize, lengths)
        self._size_shown = self.selected, lengths

    def _save(self) -> None:
        assert self._session.scene
        path, remarks = self._file.save(self._session.scene)
        self.say(" ".join([f"Saved as {path}. Give it to ik_node with --params-file.", *remarks]))


def _figures(motion: Motion, is_checked: bool) -> str:
    def millimetres(distance: float | None) -> str:
        if distance is None or distance > _NOTHING_NEAR:
            return "–" if is_checked else "not checked"
        return f"{1e3 * distance:.0f} mm" + ", at samples" * (motion.seconds is None)

    planning = "–" if motion.seconds is None else f"{1e3 * motion.seconds:.1f} ms"
    duration = f"{motion.duration:.2f} s" if motion.trajectory else "–"
    return (
        f"Planning time: {planning}\nDuration: {duration}\n"
        f"Clearance: {millimetres(motion.clearance)}\n"
        f"From obstacles: {millimetres(motion.from_obstacles)}"
    )
