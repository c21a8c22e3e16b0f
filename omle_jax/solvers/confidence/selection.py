"""The winner's curse: a policy that was chosen for looking best on a log looks better there than it is.

A parametric bootstrap measures by how much. It plans in models scattered around the fit, and notes how many
standard errors each model's scatter adds to the value of its own plan. Where one policy always wins, that is
a standard normal, and nothing changes. With many rivals it is the largest of many. A choice by the lower
end is luckier still, as `blends` measures.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static
from omle_jax.core.types import AnyArray
from omle_jax.planning.point_based import plan_graph
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.blends import luckiest_blend, widened
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.preconditioner import Preconditioner


class Selection(NamedTuple):
    beta: Array  # the radius at which a chosen policy's lower end has its level
    could_be_chosen: Array  # whether no rival is better both by the fit and by its lower end


class _Rivals(NamedTuple):
    """The bootstrap's plans, with values in units of the largest standard error."""

    noise: Float[Array, "plans P"]
    gradients: Float[Array, "plans P"]
    behind: Float[Array, " plans"]  # the best of them, by the fit
    deviation: Array  # of the luck of a fixed policy, which would be 1 in a larger bootstrap
    step: Array  # of one standard error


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
        blended: the most plans over which a cautious choice is taken to spread its decisions.
        sacrifice: in standard errors. A policy that gives up more of the best value, for a smaller standard
            error, counts as a cautious choice.
    """

    pairs: int = 96
    scatter: float = 3.0
    most_inflation: float = 3.0
    beliefs: int = 16
    skew: float = 1 / 6
    tie: float = 0.25
    lookahead: int = 32
    blended: int = 8
    sacrifice: float = 0.05

    def __call__(
        self,
        confidence: ConfidenceSet,
        policy: Policy,
        worst: Params,
        quantile: AnyArray,
        cautious: bool = False,
    ) -> Selection:
        """`worst` is the set's worst model for the policy, and `quantile` the normal one of its level.

        `cautious` says that the choice is by the lower end, whatever this policy looks like.
        """
        found, rivals, looks_cautious = self._by_value(confidence, policy, worst, quantile)
        system = jax.eval_shape(confidence.system)
        contexts = system.observations if system.shows_first_observation else 1
        decisions = (policy.horizon or self.lookahead) * contexts
        most = min(decisions, self.blended) if cautious or looks_cautious else 1
        if most == 1 and system.states == 1:
            return found
        beta = self._among_blends(confidence, rivals, quantile, most, system.states > 1)
        return found._replace(beta=max(found.beta, beta))

    @eqx.filter_jit
    def _by_value(
        self, confidence: ConfidenceSet, policy: Policy, worst: Params, quantile: AnyArray
    ) -> tuple[Selection, _Rivals, Array]:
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
            # Unclipped, a scatter this wide would wrap around in a thin row, and turn good luck into bad.
            point = confidence.problem.family.clipped(centre + self.scatter * inflation * step * noise)
            system = system_of(round_at.params(point))
            planned = plan_graph(system, horizon, policy.discount_or(system.discount), self.beliefs, 2)
            return measured(planned.policy)

        noise = jax.random.normal(jax.random.key(0), (self.pairs, *centre.shape), centre.dtype)
        values, directions, errors = jax.lax.map(rival, noise := jnp.concatenate([noise, -noise]))
        caution = 1.5 * quantile * jax.nn.relu(errors - error)
        is_better = values - value > inflation * (self.tie * error + caution)
        looks_cautious = (values.max() - value > self.sacrifice * error) & (error < errors[values.argmax()])

        noise, directions = noise.reshape(len(noise), -1), directions.reshape(len(noise), -1)
        gradients, behind = directions * errors[:, None], values.max() - values
        deviation = jnp.sum(direction.ravel() * noise, 1).std()
        rivals = _Rivals(noise, gradients / errors.max(), behind / errors.max(), deviation, step)
        beta = self._radius(jnp.sum(directions * noise, 1), rivals, quantile)
        return Selection(beta, ~is_better.any()), rivals, looks_cautious

    @eqx.filter_jit
    def _among_blends(
        self, confidence: ConfidenceSet, rivals: _Rivals, quantile: AnyArray, most: int, hides_states: bool
    ) -> Array:
        """The radius for the luckiest blend of at most so many plans, by their errors with states hidden."""
        gradients = rivals.gradients
        if hides_states:
            round_at = Preconditioner.around(confidence.problem, confidence.fit)
            centre = round_at.point(confidence.fit.params)
            gradients = widened(gradients, round_at, centre, rivals.step, self.most_inflation)
        luck = luckiest_blend(gradients, rivals.behind / self.scatter, rivals.noise, most)
        return self._radius(luck, rivals, quantile)

    def _radius(self, luck: Array, rivals: _Rivals, quantile: AnyArray) -> Array:
        spread = jnp.minimum(luck.std() / jnp.where(rivals.deviation > 0.5, rivals.deviation, 1), 1)
        needed = jnp.maximum(luck.mean() + quantile * (spread + self.skew * (1 - spread)), quantile)
        return (rivals.step * needed) ** 2 / 2
