"""How many episodes a round plays."""

import math

import equinox as eqx
from jaxtyping import Array

from omle_jax.agents.optimism import Choice
from omle_jax.agents.settings import Settings
from omle_jax.core.labels import Names
from omle_jax.core.policy import Policy
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Family, Params

_FIRST_VISITS = 4  # uniform play comes first, for about this many steps for each state and action
_TRIAL_SHARE = 0.1  # a gamble gets a short round first, since little may refute it
_HIGH_STAKE, _LEAST_STAKE = 0.25, 0.05  # as shares of the optimistic gain, and of the last value


def first_round(settings: Settings, actions: int) -> int:
    return max(1, round(_FIRST_VISITS * settings.states * actions / settings.horizon))


def later_round(growth: float, episodes: int, is_short: bool = False) -> int:
    return max(1, math.ceil(growth * episodes * (_TRIAL_SHARE if is_short else 1)))


def is_gamble(plausible: ConfidenceSet, choice: Choice, last: Policy) -> bool:
    """Whether, by the fit, the policy gives up much of the last one's value for what it hopes to gain."""
    before, now = (
        float(_value_at(plausible.problem.family, plausible.fit.params, policy))
        for policy in (last.named(Names()), choice.policy)
    )
    return before - now > max(_HIGH_STAKE * (float(choice.value) - now), _LEAST_STAKE * abs(before))


@eqx.filter_jit
def _value_at(family: Family, params: Params, policy: Policy) -> Array:
    return graph_value(family.tables(params), policy)
