"""When an anytime search stops, and whom it tells of its bounds."""

import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

OnProgress = Callable[[float, float], None]  # takes the lower and the upper bound


@dataclass
class Budget:
    seconds: float = math.inf
    sweeps: int | None = None
    precision: float | None = None  # the gap that is small enough; None leaves it to the search
    on_progress: OnProgress | None = None
    began: float = field(default_factory=time.monotonic, init=False)
    is_interrupted: bool = field(default=False, init=False)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def has_time(self) -> bool:
        return not self.is_interrupted and self.elapsed < self.seconds

    def each_sweep(self) -> Iterator[int]:
        numbers = itertools.count() if self.sweeps is None else range(self.sweeps)
        return itertools.takewhile(lambda _: self.has_time(), numbers)

    def report(self, lower: float, upper: float) -> None:
        try:
            if self.on_progress:
                self.on_progress(lower, max(lower, upper))
        except KeyboardInterrupt:
            self.is_interrupted = True

    @contextmanager
    def ended_by_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C uses up the time, so the search stops where its bounds are sound."""
        is_ours = threading.current_thread() is threading.main_thread()
        if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def interrupt(*_: object) -> None:
            self.is_interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
