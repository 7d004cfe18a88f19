"""Counts cores, maps in threads, and changes global settings for a while."""

import gc
import math
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from lookonce.support.pool import ThreadPool

CGROUPS = Path("/sys/fs/cgroup")

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    """Count the cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota(CGROUPS) or cores)


@cache
def _quota(folder: Path) -> int | None:
    """Read the cgroup's CPU quota, rounded up to whole cores, or None if there is none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # of cgroups 2 and 1
        with suppress(OSError, ValueError):  # no such file, or "max" for no quota
            text = " ".join((folder / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def map_ahead(
    function: Callable[[Item], Outcome], items: Iterable[Item], workers: int, spare: int = 1
) -> Generator[Outcome]:
    """Map `function` over `items` in threads, and yield the outcomes in order.

    At most `workers + spare` items are in progress at once. With no workers, it runs in the caller's thread.
    """
    if workers == 0:
        yield from map(function, items)
        return
    pool = ThreadPool(workers)
    pending: deque[Future[Outcome]] = deque()
    try:
        failure = None
        iterator = iter(items)
        while True:
            try:
                pending.append(pool.submit(copy_context().run, function, next(iterator)))
            except StopIteration:
                break
            except Exception as error:  # as with `map`, it comes after the outcomes of the items before it
                failure = error
                break
            if len(pending) >= workers + spare:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if failure:
            raise failure
    finally:
        for future in pending:
            future.cancel()
        pool.close()


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of `size` items. The last may be shorter."""
    iterator = iter(items)
    while group := list(islice(iterator, size)):
        yield group


@contextmanager
def on_sigterm(handler: Callable[[], object]) -> Iterator[None]:
    """Handle SIGTERM during a block. Outside the main thread, which alone gets signals, it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class GlobalSetting(Generic[Item]):
    """A process-wide setting of another library, which can be changed temporarily from several threads."""

    def __init__(self, read: Callable[[], Item], write: Callable[[Item], object]) -> None:
        self._read, self._write = read, write
        self._lock = threading.Lock()
        self._borrowers = 0

    @contextmanager
    def borrowed(self, value: Item) -> Iterator[None]:
        """Set the value for the block. The original is restored when the last such block ends."""
        with self._lock:
            if self._borrowers == 0:
                self._original = self._read()
            self._borrowers += 1
            self._write(value)
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
                if self._borrowers == 0:
                    self._write(self._original)


def environment_variable(name: str) -> GlobalSetting[str | None]:
    """Wrap an environment variable as a `GlobalSetting`, in which None means unset."""

    def write(value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    return GlobalSetting(lambda: os.environ.get(name), write)


_COLLECTS_GARBAGE = GlobalSetting(gc.isenabled, lambda is_on: gc.enable() if is_on else gc.disable())


def without_collections() -> AbstractContextManager[None]:
    """Pause the search for cycles, which takes a tenth of the time while a million labels are made."""
    return _COLLECTS_GARBAGE.borrowed(False)
