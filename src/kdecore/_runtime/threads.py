"""Runs kernels on a thread pool.

Work is cut by the data alone, never by the thread count, so results do not depend on it.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from kdecore._runtime.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("kdecore_threads", default=None)


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use this many threads inside the block. None leaves the limit as it is."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The task's result for each item, in order. Calls made from inside a task run serially."""
    threads = min(_limit.get() or _cores(), len(items))
    if threads <= 1:
        return list(track(map(task, items), len(items)))
    # A pool per call leaves no threads behind, so a forked child can use the package.
    with ThreadPoolExecutor(threads, initializer=_limit.set, initargs=(1,)) as pool:
        return list(track(pool.map(task, items), len(items)))


def spans(count: int, length: int) -> list[slice]:
    """Consecutive slices of `length` items, the last one shorter, that cover range(count)."""
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def even_spans(count: int, parts: int = 16, at_least: int = 1) -> list[slice]:
    """Up to `parts` slices that cover range(count), each worth a task of its own."""
    return spans(count, max(-(-count // parts), at_least))
