"""A player's optimism in a POMG: the search of one agent, in the process that the others' policies make."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from omle_jax.agents.selectors.optimism import ValueSearch
from omle_jax.agents.selectors.selector import PBVI, Task
from omle_jax.core.batching import capacity_for
from omle_jax.core.labels import Names
from omle_jax.core.termination import Termination
from omle_jax.core.types import AnyArray
from omle_jax.games.forms.controllers import Controller, of_the_others
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.rules import Rules
from omle_jax.games.solving.facing import Facing
from omle_jax.inference.operators import Operators
from omle_jax.inference.rewards import Rewards
from omle_jax.inference.tables import EXACT, Distributions
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet
from omle_jax.solvers.families.family import Params

_PLANNER = PBVI(beliefs=8)
_KEPT = 3  # models, of those that a search finds
_OTHERS_WIDTH = 8  # each width costs a compilation, so a mixture is cut to fit this one
_SLIP = 0.05  # the others' probability of a random action, so a player can count on what needs them too


class Payouts(NamedTuple):
    """What turns the tables of a joint POMDP into a game."""

    shown: Float[AnyArray, "steps O P"]  # 1 step, or K + 1
    by_level: Float[AnyArray, "A R P"] | None  # None where all rewards come with observations

    def hidden(self, probs: Distributions) -> Float[Any, "K A S P"]:
        if self.by_level is None:
            return np.zeros((*probs.transition.shape[:3], self.shown.shape[-1]), probs.start.dtype)
        if isinstance(probs.reward, np.ndarray):
            return probs.reward @ self.by_level
        return jnp.matmul(probs.reward, self.by_level, precision=EXACT)

    def standardised(self) -> "Payouts":
        """A step pays each player from 0 to 1, so that a search in float32 does not depend on the units."""
        shown = self.shown - self.shown.min(1, keepdims=True)
        hidden = None if self.by_level is None else self.by_level - self.by_level.min((0, 1))
        span = shown.max((0, 1)) + (0 if hidden is None else hidden.max((0, 1)))
        unit = np.where(span > 0, span, 1)
        return Payouts(shown / unit, None if hidden is None else hidden / unit)

    def rules(self, probs: Distributions) -> Rules:
        return Rules.of(probs, self.shown, self.hidden(probs))


def rivals(joint: JointPolicy, player: int, rng: np.random.Generator) -> Controller:
    """The others in as many of the profiles as fit the width, drawn by their weights."""
    order = np.argsort(rng.exponential(size=len(joint.weights)) / joint.weights)

    def in_first(count: int) -> Controller:
        return of_the_others(
            joint.used(joint.weights * np.isin(np.arange(len(order)), order[:count])), player
        )

    others = in_first(count := 1)
    width = capacity_for(max(others.width, _OTHERS_WIDTH))
    while count < len(order) and (more := in_first(count := 2 * count)).width <= width:
        others = more
    probs = (1 - _SLIP) * others.probs + _SLIP / others.probs.shape[-1]
    return others._replace(probs=probs).widened(width)


@eqx.filter_jit
def optimistic_models(
    confidence: ConfidenceSet, payouts: Payouts, facing: Facing, task: Task, key: PRNGKeyArray
) -> tuple[Params, Distributions]:
    """The models of the set in which the player's best response earns most, the best first."""

    def system_of(params: Params) -> Operators:
        tables: Any = confidence.system(params)
        opening, kernel, reward = jax.tree.map(
            lambda x: x.astype(tables.dtype), facing.process(payouts.rules(tables.probs))
        )
        horizon, _, observations, states, _ = kernel.shape
        nothing = jnp.zeros((horizon, observations), tables.dtype)
        return Operators(
            rewards=Rewards.of(nothing[0], nothing, reward),
            horizon=horizon,
            names=Names(),
            termination=Termination(),
            opening=opening,
            matrices=kernel[:, :, None],
            totals=jnp.ones((horizon + 1, states), tables.dtype),
            highest_reward=reward.max((1, 2)),
            shows_first_observation=tables.shows_first_observation,
            has_linear_rewards=True,
        )

    graph = _PLANNER(system_of(confidence.fit.params), task)
    zero, value = confidence.gap(), graph_value(system_of(confidence.fit.params), graph.policy)
    fallback = Choice(graph.policy, confidence.fit.params, value, zero, zero)
    best = ValueSearch().ranked(confidence, system_of, graph, fallback, key).params[:_KEPT]
    return best[0], jax.vmap(confidence.system)(best).probs
