"""A progress bar on stderr that deep code can advance without being handed it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_bar: ContextVar["Progress | None"] = ContextVar("kdecore_progress", default=None)


@contextmanager
def progress_bar(shown: bool) -> Iterator[None]:
    """Show the stages of the work inside the block, if stderr is a terminal or a notebook."""
    if not shown or _bar.get() is not None:
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=hidden
    ) as bar:
        bar.add_task("Starting", total=None)
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def announce(stage: str) -> None:
    """Name the stage that begins now."""
    if bar := _bar.get():
        bar.update(bar.task_ids[0], description=stage, completed=0)


def advance(done: int, total: int) -> None:
    """Say how much of the current stage is done."""
    if total > 1 and (bar := _bar.get()):
        # A bar that reaches its total stops its clock, and more stages may follow.
        bar.update(bar.task_ids[0], completed=done, total=total * 1.01)
