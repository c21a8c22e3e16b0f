"""Letting go of compiled programs. Each holds thousands of memory mappings, of which Linux allows 65,530."""

import gc
import time
from dataclasses import dataclass
from pathlib import Path

import jax

from omle_jax.agents.kept import release_programs

_MAPPINGS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_USUAL_LIMIT = 65_530  # a higher one is not used, as the programs hold memory too
_MOST_SHAPES = 6  # where mappings cannot be counted


@dataclass
class Programs:
    """Only a program that is needed again is then traced again, and it comes from the compilation cache."""

    seconds: float = 1.0  # between counts, each of which takes tens of milliseconds
    shapes: int = 0
    counted_at: float = -float("inf")

    def make_room(self) -> None:
        """Between any two rounds, since a learner that grows compiles as it goes."""
        if time.monotonic() < self.counted_at + self.seconds or not _LIMIT.exists():
            return
        if mappings() > min(int(_LIMIT.read_text()), _USUAL_LIMIT) // 2:
            _release()
        self.counted_at = time.monotonic()

    def end_shape(self) -> None:
        self.shapes += 1
        if not _LIMIT.exists() and self.shapes % _MOST_SHAPES == 0:
            _release()


def mappings() -> int:
    return _MAPPINGS.read_bytes().count(b"\n")


def _release() -> None:
    release_programs()
    jax.clear_caches()
    gc.collect()
