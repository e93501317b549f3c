"""`Viewer`: the web server, and the thread that keeps its page up to date."""

import errno
import html
import logging
import os
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue

import rich
import viser

from ..exceptions import InvalidArgument, MinkWarpError
from .cell_file import CellFile
from .motion import sentence
from .panel import Panel
from .session import Session
from .stage import Stage

_PERIOD = 1 / 40  # s between two frames of a motion
_IDLE_PERIOD = 0.1  # s between two looks at the scene, which Python may edit too

_log = logging.getLogger("mink_warp_ros")


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Does nothing. viser would publish the page on the internet, if a client asked."""


class Viewer:
    """A running viewer. In a notebook it displays as its page. `with` closes it.

    Attributes:
        url: The address of the page.
    """

    def __init__(self, session: Session, file: CellFile, host: str, port: int) -> None:
        self._session = session
        self._inputs = SimpleQueue[Callable[[], object]]()
        self._closed = threading.Event()
        with _quietly():
            self._server = server = _Server(host, free_port(host, port), "mink_warp_ros", False)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{server.get_port()}"
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        self._stage = Stage(server, session, self._on_click)
        self._panel = Panel(server, session, file, self._inputs.put, self._stage.size)
        self._thread = threading.Thread(target=self._run, name="viewer", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Viewer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<iframe src="{html.escape(self.url)}" width="100%" height="720"></iframe>'

    def open_browser(self) -> None:
        """Opens the page, unless there is no screen: a text browser would take the terminal."""
        if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()

    def wait(self) -> None:
        """Serves until Ctrl-C, or until another thread calls `close`."""
        with self, suppress(KeyboardInterrupt):
            print(f"The viewer is at {self.url} (Ctrl-C ends it).", file=sys.stderr, flush=True)
            while not self._closed.wait(_IDLE_PERIOD):
                pass

    def close(self) -> None:
        """Stops the server, and frees its port."""
        if not self._closed.is_set():
            self._closed.set()
            self._thread.join()
            self._session.close()
            with _quietly():
                self._server.stop()

    def _on_click(self, name: str) -> None:
        self._inputs.put(partial(self._panel.select, name))

    def _run(self) -> None:
        session, last = self._session, time.monotonic()
        while not self._closed.is_set():
            was_playing = session.is_playing
            is_busy = was_playing or session.is_planning
            for call in self._take(_PERIOD if is_busy else _IDLE_PERIOD):
                self._panel.say("")
                with self._reporting():
                    call()
            now = time.monotonic()
            with self._reporting():
                session.update((now - last) * was_playing)
                with self._server.atomic():
                    self._panel.draw()
                    self._stage.draw(self._panel.selected)
            last = now

    def _take(self, patience: float) -> Iterator[Callable[[], object]]:
        """Yields the inputs that are there, after waiting this many seconds for the first."""
        with suppress(Empty):
            yield self._inputs.get(timeout=patience)
            while True:
                yield self._inputs.get_nowait()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A block whose error is shown on the page, and does not end the thread."""
        try:
            yield
        except MinkWarpError as error:
            self._panel.say(sentence(str(error)), is_fault=True)
        except OSError as error:
            self._panel.say(f"{error.filename or 'Not saved'}: {error.strerror}.", is_fault=True)
        except Exception as error:
            _log.exception("The viewer failed.")
            self._panel.say(f"The viewer failed: {error!r}", is_fault=True)


def free_port(host: str, port: int) -> int:
    """Returns `port`, or 0 for any other if it is taken. viser would hang on a bad address."""
    if not (isinstance(host, str) and host.strip()):
        raise InvalidArgument(f"the host must be an address of this machine, not {host!r}")
    if type(port) is not int or not 0 <= port <= 65535:
        raise InvalidArgument(f"the port must be a whole number from 0 to 65535, not {port!r}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, TypeError, ValueError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            return 0
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InvalidArgument(f"cannot listen on {host}, port {port}: {cause}") from None
    return port


@contextmanager
def _quietly() -> Iterator[None]:
    """A block in which viser prints nothing. Standard output may be holding a result."""
    console = rich.get_console()
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet
