"""What a learner of games needs of its episodes, whichever form the game has."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from jaxtyping import PRNGKeyArray

from omle_jax.agents.selectors.selector import Task
from omle_jax.games.forms.game import Game
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.solving.strategic import StrategicGame


class Outlook(NamedTuple):
    """The game to solve for a round."""

    strategic: StrategicGame
    beta: float
    log_likelihood: float


class Knowledge(Protocol):
    @property
    def task(self) -> Task: ...

    @property
    def first_round(self) -> int:
        """The episodes of uniform play that come first."""

    def later_round(self, policy: JointPolicy, planned: int) -> int:
        """How many of the planned episodes to play before choosing again."""

    def told(self, episodes: Any) -> "Knowledge": ...

    def fitted(self, trusting: bool = False) -> StrategicGame:
        """The game of the fit; before any episode, a guess. With `trusting`, an unseen reward is the top."""

    def outlook(
        self, optimists: Sequence[int], last: JointPolicy, episodes: int, key: PRNGKeyArray
    ) -> Outlook:
        """The game with these players' optimistic values. With none, the fit's."""

    def final_game(self) -> Game: ...

    def explored(self, policy: JointPolicy) -> JointPolicy:
        """The policy to play for the one chosen, with the game's labels."""
