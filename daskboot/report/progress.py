"""The progress bar, on standard error or in a notebook."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from daskboot import jit

if TYPE_CHECKING:
    from rich.progress import Progress, Task

DELAY_SECONDS = 0.3  # A job that is over by then shows nothing, unless a bar was asked for.
REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar(wanted: bool | str) -> Iterator[Callable[[float, int, str | None], None]]:
    in_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    is_watched = in_notebook or (sys.stderr and sys.stderr.isatty())
    if not (is_watched if wanted == "auto" else wanted):
        yield lambda done, total, link: None
        return
    with ExitStack() as stack:
        note = cache(lambda: print("Compiling a fast engine. Later runs will not need to.", file=sys.stderr))
        jit.on_compile.append(note)
        stack.callback(jit.on_compile.remove, note)
        yield _Bar(stack, DELAY_SECONDS if wanted == "auto" else 0, in_notebook).show


class _Bar:
    def __init__(self, stack: ExitStack, delay: float, in_notebook: bool) -> None:
        self._stack = stack
        self._in_notebook = in_notebook
        self._began = time.monotonic()
        self._next = self._began + delay
        self._progress: Progress | None = None
        self._link: str | None = None

    def show(self, done: float, total: int, link: str | None) -> None:
        if time.monotonic() < self._next and (self._progress is None or done < total):
            return
        self._next = time.monotonic() + REDRAW_SECONDS
        progress = self._progress = self._progress or self._start(done, total)
        if link and link != self._link:
            self._link = link
            progress.console.print(f"Dashboard: {link}", markup=False, highlight=False, soft_wrap=True)
        (task,) = progress.tasks
        progress.update(task.id, completed=done, total=total)
        pace = f"in {_clock(time.monotonic() - self._began)}" if done >= total else _pace(task)
        progress.update(task.id, status=f"{int(done):,}/{total:,}  {pace}", refresh=True)

    def _start(self, done: float, total: int) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        # A notebook's streams understand a redrawn line, which spares it the widget extension.
        terminal: dict[str, Any] = {"force_jupyter": False, "force_terminal": True} if self._in_notebook else {}
        console = Console(stderr=not self._in_notebook, **terminal)
        progress = Progress(
            "Resampling",
            BarColumn(30, complete_style="blue", finished_style="blue"),
            "{task.fields[status]}",
            console=console,
            transient=console.is_terminal and not self._in_notebook,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        progress.add_task("", total=total, completed=int(done), status="")
        return self._stack.enter_context(progress)


def _pace(task: "Task") -> str:
    """The rate and the time left, once they are known."""
    if not task.speed or task.remaining is None:
        return ""
    digits = ",.0f" if task.speed >= 10 else ".2g"
    return f"{task.speed:{digits}}/s  {_clock(task.remaining / task.speed)} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=math.ceil(seconds))).removeprefix("0:")
