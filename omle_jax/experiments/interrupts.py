"""Ctrl-C that is heard at once. Python would act on it only when a compilation or a program had ended."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

INTERRUPTED = 130  # the exit status
_PATIENCE_SECONDS = 0.5


@contextmanager
def raising_on_ctrl_c() -> Iterator[bool]:
    """Also in a planner, which would otherwise stop early and give the scoring a false optimum.

    Gives whether Ctrl-C is ours to handle.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield False
        return

    def interrupt(*_: object) -> None:
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield True
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def stopping_on_ctrl_c(tidy: Callable[[], None]) -> Iterator[None]:
    """If Ctrl-C has not ended the block in half a second, another thread calls `tidy` and ends the process.

    Nothing is left half written by that, since files get their names only when they are whole.
    """
    (signals, wakeup), has_left = socket.socketpair(), threading.Event()

    def watch() -> None:
        while heard := signals.recv(64):
            if signal.SIGINT in heard and not has_left.wait(_PATIENCE_SECONDS):
                try:
                    tidy()
                finally:
                    exit_at_once()

    with raising_on_ctrl_c() as is_ours, signals, wakeup:
        if not is_ours:
            yield
            return
        wakeup.setblocking(False)
        before, watcher = signal.set_wakeup_fd(wakeup.fileno()), threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            has_left.set()
            signal.set_wakeup_fd(before)
            wakeup.shutdown(socket.SHUT_WR)
            watcher.join()


def exit_at_once() -> NoReturn:
    """An orderly exit would wait for the programs that the devices are running."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(INTERRUPTED)
