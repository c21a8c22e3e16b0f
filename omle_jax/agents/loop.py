"""The one loop: fit, form the confidence set, select a policy, explore with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.calls import Work, alone
from omle_jax.core.errors import InputError, check_count
from omle_jax.core.limits import MAX_EPISODES


class Request(NamedTuple):
    """A policy to play, and for how many episodes before the learner would choose again."""

    policy: Any
    episodes: int


class Pending(NamedTuple):
    """A round that has been asked for and not yet told."""

    policy: Any
    record: Any
    chosen: Any  # the parameters of the model that the policy was chosen for, if there is one


@dataclass(eq=False, kw_only=True)
class Loop(ABC):
    """The rounds of any learner, for one agent or for several."""

    key_data: np.ndarray = field(repr=False)
    history: tuple[Any, ...] = field(default=(), repr=False)
    policies: tuple[Any, ...] = field(default=(), repr=False)
    pending: Pending | None = field(default=None, repr=False)
    episodes: int = 0  # told so far

    def ask(self) -> Request:
        """The policy to play next. Until `tell`, asking again gives the same."""
        return alone(self._asking())

    def tell(self, episodes: Any) -> None:
        """Learn from episodes, in any number. Told without `ask`, as an old log is, they make no round."""
        alone(self._telling(episodes))

    def result(self) -> Any:
        """The recommendation so far. Learning can go on afterwards."""
        if self.episodes == 0:
            raise InputError("the learner has no result before it is told some episodes")
        return alone(self._concluding())

    @abstractmethod
    def _choosing(self) -> Work[Pending]: ...

    @abstractmethod
    def _explored(self, policy: Any) -> Any:
        """The policy to play for the one chosen."""

    @abstractmethod
    def _absorbing(self, episodes: Any, key: PRNGKeyArray) -> Work[tuple[int, Any]]:
        """Fit again. Gives the number of these episodes, and their mean return."""

    @abstractmethod
    def _concluding(self) -> Work[Any]: ...

    def _asking(self) -> Work[Request]:
        if self.pending is None:
            self.pending = yield from self._choosing()
        return Request(self._explored(self.pending.policy), self.pending.record.episodes)

    def _telling(self, episodes: Any) -> Work[None]:
        _, fit_key, next_key = self._keys()
        count, mean_return = yield from self._absorbing(episodes, fit_key)
        self.key_data, self.episodes = np.asarray(jax.random.key_data(next_key)), self.episodes + count
        if self.pending is not None:
            self.history += (self.pending.record._replace(episodes=count, mean_return=mean_return),)
            self.policies, self.pending = (*self.policies, self.pending.policy), None

    def _keys(self) -> tuple[PRNGKeyArray, ...]:
        """For choosing, for fitting, and for the next round."""
        return _three_keys(self.key_data)


@jax.jit
def _three_keys(key_data: np.ndarray) -> tuple[PRNGKeyArray, ...]:
    return tuple(jax.random.split(jax.random.wrap_key_data(jnp.asarray(key_data)), 3))


def run(
    env: Any,
    learner: Loop,
    episodes: int,
    key: PRNGKeyArray,
    on_round: Callable[[Any], None] | None,
) -> Work[Any]:
    """Play exactly this many episodes, learning from nothing but them."""
    check_count("episodes", episodes, 1, MAX_EPISODES)
    while learner.episodes < episodes:
        policy, count = yield from learner._asking()
        play_key = jax.random.fold_in(key, learner.episodes)
        yield from learner._telling(env.play(policy, min(count, episodes - learner.episodes), play_key))
        if on_round is not None:
            on_round(learner.history[-1])
    return (yield from learner._concluding())
