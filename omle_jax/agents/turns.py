"""Whose turn it is among the policies of the learner for `states="auto"`, and how each has done."""

import math
from collections.abc import Callable
from typing import NamedTuple

from omle_jax.agents.records import Round

UNIFORM, OPTIMISTIC, CAUTIOUS, HIDDEN, WIDER = "uniform", "optimistic", "cautious", "hidden", "wider"
FORMER, PAST = "former", "past"  # for hidden turns of the plan that the latest must beat, and of any other

_MOST_IN_A_ROW = 4
_RECENT = 4  # rounds, by which the policies are compared


class Turns(NamedTuple):
    taken: tuple[str, ...]
    history: tuple[Round[int, float], ...]

    def next(self, is_new: Callable[[], bool], is_complete: bool, has_hidden: bool) -> str:
        """`is_new` tells if the optimistic policy would try something new, and then it keeps the turn."""
        # A model that is still changing never runs out of novelties.
        may_go_on = is_complete or set(self.taken[-_MOST_IN_A_ROW:]) != {OPTIMISTIC}
        if not self.taken or (self.taken[-1] == OPTIMISTIC and may_go_on and is_new()):
            return OPTIMISTIC
        order = [OPTIMISTIC, CAUTIOUS, *[HIDDEN] * has_hidden, *[WIDER] * (not is_complete)]
        return (
            order[(order.index(self.taken[-1]) + 1) % len(order)] if self.taken[-1] in order else OPTIMISTIC
        )

    def renamed(self, turn: str, name: str, first: int, last: int) -> "Turns":
        """From the round `first` to the one before `last`."""
        taken = (name if each == turn and first <= at < last else each for at, each in enumerate(self.taken))
        return self._replace(taken=tuple(taken))

    def is_behind(self, turn: str, has_hidden: bool) -> bool:
        rivals = OPTIMISTIC, CAUTIOUS, *[HIDDEN] * has_hidden
        return turn == WIDER or any(self.lead(each, turn) > 0 for each in rivals)

    def lead(self, turn: str, over: str) -> float:
        """In standard errors for returns of unit variance. NaN unless both have played."""
        (mean, episodes), (other, others) = self.recent(turn), self.recent(over)
        return (mean - other) / math.sqrt(1 / episodes + 1 / others)

    def recent(self, turn: str) -> tuple[float, float]:
        """The mean return of its latest rounds, and their episodes."""
        own = [each for each, its in zip(self.history, self.taken, strict=False) if its == turn][-_RECENT:]
        episodes = sum(each.episodes for each in own) or math.nan
        return sum(each.episodes * each.mean_return for each in own) / episodes, episodes
