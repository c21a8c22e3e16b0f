"""The winner's curse: a policy that was chosen for looking best on a log looks better there than it is.

A parametric bootstrap measures by how much. It plans in models scattered around the fit, and notes how many
standard errors each model's scatter adds to the value of its own plan. Where one policy always wins, that is
a standard normal, and nothing changes. With many rivals it is the largest of many.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.preconditioner import Preconditioner


class Selection(NamedTuple):
    beta: Array  # the radius at which a chosen policy's lower end has its level
    could_be_chosen: Array  # whether no rival is better both by the fit and by its lower end


@static
class WinnersCurse:
    """The bootstrap.

    Attributes:
        pairs: of models, on opposite sides of the fit.
        scatter: in standard errors. It is wide, since rivals that tie in truth lie apart in the fit.
        most_inflation: the largest factor by which hidden states are taken to widen a standard error.
        beliefs: the planner's, at each step.
        skew: the share of its lost deviation that a maximum gets back for its long tail. This one matches
            Šidák's quantile for independent rivals.
        tie: in standard errors, by which a rival must be better.
        lookahead: the horizon of the rivals of a policy that has none.
    """

    pairs: int = 96
    scatter: float = 3.0
    most_inflation: float = 3.0
    beliefs: int = 16
    skew: float = 1 / 6
    tie: float = 0.25
    lookahead: int = 32

    @eqx.filter_jit
    def __call__(
        self, confidence: ConfidenceSet, policy: Policy, worst: Params, quantile: AnyArray
    ) -> Selection:
        """`worst` is the set's worst model for the policy, and `quantile` the normal one of its level."""
        fit, system_of = confidence.fit, confidence.standardised()
        round_at = Preconditioner.around(confidence.problem, fit)
        # A step of this length costs half a nat, even if the weights were scaled up for the search.
        centre, step = round_at.point(fit.params), jnp.sqrt(2 * confidence.beta) / quantile
        # At a probability of 0 or 1 a value has no gradient, however few the episodes behind it.
        inside = round_at.point(confidence.problem.family.loosened(fit.params, fit.counts, 1))

        def measured(policy: Policy) -> tuple[Array, Array, Array]:
            """Its value, the direction in which that grows, and its standard error if states were seen."""
            worth = jax.value_and_grad(lambda point: graph_value(system_of(round_at.params(point)), policy))
            values, gradients = jax.vmap(worth)(jnp.stack([centre, inside]))
            lengths = jnp.linalg.norm(gradients.reshape(2, -1), axis=1) + 1e-20
            return values[0], gradients[0] / lengths[0], step * lengths[1]

        horizon = policy.horizon or self.lookahead
        value, direction, error = measured(policy)
        lowest = graph_value(system_of(worst), policy)
        inflation = jnp.clip((value - lowest) / (quantile * error), 1, self.most_inflation)

        def rival(noise: Array) -> tuple[Array, Array, Array]:
            system = system_of(round_at.params(centre + self.scatter * inflation * step * noise))
            planned = plan_graph(system, horizon, policy.discount_or(system.discount), self.beliefs, 2)
            its_value, its_direction, its_error = measured(planned.policy)
            caution = 1.5 * quantile * jax.nn.relu(its_error - error)
            is_better = its_value - value > inflation * (self.tie * error + caution)
            return jnp.sum(its_direction * noise), jnp.sum(direction * noise), is_better

        noise = jax.random.normal(jax.random.key(0), (self.pairs, *centre.shape), centre.dtype)
        bias, own, is_better = jax.lax.map(rival, jnp.concatenate([noise, -noise]))
        spread = jnp.minimum(bias.std() / jnp.where(own.std() > 0.5, own.std(), 1), 1)
        needed = jnp.maximum(bias.mean() + quantile * (spread + self.skew * (1 - spread)), quantile)
        return Selection((step * needed) ** 2 / 2, ~is_better.any())
