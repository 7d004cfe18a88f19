"""A pool of threads that still works once the main thread has ended.

`ThreadPoolExecutor` refuses all work from then on, and a script may well start a thread that predicts, and not join it.
"""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

Outcome = TypeVar("Outcome")
_Jobs: TypeAlias = SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]] | None]


class ThreadPool:
    """Starts a thread for each of its first `size` jobs. At the latest, they end with the program."""

    def __init__(self, size: int, name: str = "lookonce") -> None:
        self._size, self._name = size, name
        self._jobs: _Jobs = SimpleQueue()
        self._threads: list[threading.Thread] = []
        weakref.finalize(self, _end, self._jobs, self._threads)

    def submit(self, function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
        if len(self._threads) < self._size:
            thread = threading.Thread(target=_work, args=[self._jobs], name=self._name, daemon=True)
            thread.start()
            self._threads.append(thread)
        future: Future[Outcome] = Future()
        self._jobs.put((future, function, arguments))
        return future

    def close(self) -> None:
        """Wait for the jobs that have not been cancelled."""
        _end(self._jobs, self._threads)


def _work(jobs: _Jobs) -> None:
    for future, function, arguments in iter(jobs.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)
        del future, function, arguments  # an idle thread must not keep an image alive


def _end(jobs: _Jobs, threads: list[threading.Thread]) -> None:
    for _ in threads:
        jobs.put(None)
    for thread in threads:
        if thread is not threading.current_thread():  # the collector may run in any thread
            thread.join()
    threads.clear()
