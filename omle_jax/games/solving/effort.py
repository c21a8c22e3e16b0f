"""How long a solver may search."""

import math
import time
from typing import NamedTuple

ROUNDING = 1e-14  # of a value in float64, as a share of its size


class Effort(NamedTuple):
    """Without a deadline, the result is the same every time."""

    pool_rounds: int
    regret_passes: int
    enumerated: int  # a team's pure plans that are all tried
    restarts: int  # of a team's local search, where they are more
    tolerance: float  # a gap that is not worth closing, as a share of the range of values
    tries_both: bool  # pools and regret minimisation, where the first leaves a gap
    deadline: float = math.inf

    def within(self, seconds: float) -> "Effort":
        """Until the time is up, if no equilibrium is reached before."""
        endless = 2**62
        return self._replace(pool_rounds=endless, regret_passes=endless, deadline=time.monotonic() + seconds)

    def share(self, share: float) -> "Effort":
        now = time.monotonic()
        return self._replace(deadline=now + share * (self.deadline - now))

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline


EACH_ROUND = Effort(
    pool_rounds=20, regret_passes=200, enumerated=2**12, restarts=2**6, tolerance=1e-3, tries_both=False
)
AT_LENGTH = Effort(
    pool_rounds=60, regret_passes=2000, enumerated=2**17, restarts=2**12, tolerance=1e-7, tries_both=True
)
