"""Ctrl-C and SIGTERM, put off until the run is saved."""

import signal
import threading
from types import FrameType
from typing import Any, NoReturn


class Interruption:
    """A context in which these signals are only noted, in `signal`."""

    def __init__(self) -> None:
        self.signal = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interruption":
        if threading.current_thread() is threading.main_thread():  # the only one that receives signals
            watched = [
                number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN
            ]
            self._previous = {number: signal.signal(number, self._note) for number in watched}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.signal == number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self.signal = number


def end_by(number: int) -> NoReturn:
    """End the program as the signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
