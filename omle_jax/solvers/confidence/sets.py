"""A confidence set: the models whose gap from the fit is at most β."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.errors import InputError
from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static
from omle_jax.core.types import Scalar
from omle_jax.inference.tables import Model, System
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import graph_value
from omle_jax.solvers.confidence.posterior import Posterior
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.fitting.merging import Merged
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem


class Choice(NamedTuple):
    """A policy, and the model that it was chosen for. `ConfidenceSet.choice` makes one."""

    policy: Policy
    params: Params
    value: Array  # of the policy in that model
    gap: Array  # of that model
    multiplier: Array  # λ, where a Lagrangian found it


class Constraint(Protocol):
    """What the gap measures. It is a pytree, which may gather counts of its own."""

    @classmethod
    def empty(cls, system: System, learns_rewards: bool) -> Self:
        """Before any episode. It refuses a form of model that it cannot measure."""

    def updated(self, system: System, episodes: Episodes, played: Policy) -> Self: ...

    def gap(self, confidence: "ConfidenceSet", params: Params | None) -> Array:
        """Of a model, or for None of the fit."""

    def gap_and_gradient(
        self, confidence: "ConfidenceSet", preconditioner: Preconditioner, point: Array
    ) -> tuple[Array, Array]: ...


@static
class LikelihoodGap:
    """L* - L: the fit's log-likelihood minus the model's."""

    @classmethod
    def empty(cls, system: System, learns_rewards: bool) -> "LikelihoodGap":
        return cls()

    def updated(self, system: System, episodes: Episodes, played: Policy) -> "LikelihoodGap":
        return self

    def gap(self, confidence: "ConfidenceSet", params: Params | None) -> Array:
        problem, fit = confidence.problem, confidence.fit
        return problem.total(fit.log_probs - (fit if params is None else problem.evaluate(params)).log_probs)

    def gap_and_gradient(
        self, confidence: "ConfidenceSet", preconditioner: Preconditioner, point: Array
    ) -> tuple[Array, Array]:
        here, gradient = preconditioner.evaluate(point)
        return confidence.problem.total(confidence.fit.log_probs - here.log_probs), -gradient


class ConfidenceSet(NamedTuple):
    """What a selector chooses from. A model is one array of parameters, of which `model` makes a module.

    Attributes:
        problem: the episodes and the model class.
        fit: the likeliest model found, with its `params`.
        beta: the radius.
        merged: the fit with like states merged. Around it, the gap may pass `beta` by its `loss`.
        previous: the parameters that were chosen in the round before.
        constraint: what the gap measures.
    """

    problem: Problem
    fit: Candidate
    beta: Any
    merged: Merged
    previous: Params
    constraint: Constraint = LikelihoodGap()

    @classmethod
    def around(cls, problem: Problem, fit: Candidate, beta: Scalar) -> "ConfidenceSet":
        return cls(
            problem, fit, np.array(beta, problem.dtype), Merged(fit, np.zeros((), problem.dtype)), fit.params
        )

    def with_radius(self, beta: Scalar) -> "ConfidenceSet":
        return self._replace(beta=np.array(beta, self.problem.dtype))

    def model(self, params: Params | None = None) -> Model:
        """The model with these parameters, or else the fit."""
        return self.problem.family.model(self.fit.params if params is None else params)

    def system(self, params: Params | None = None) -> Any:
        """The same in the layout that planners read."""
        return self.problem.family.tables(self.fit.params if params is None else params)

    def standardised(self) -> Callable[..., System]:
        """`system`, with the rewards in the fit's `RewardUnits`."""
        units = RewardUnits.of(self.system())
        return lambda params=None: units.applied(self.system(params))

    def gap(self, params: Params | None = None) -> Array:
        """The model is in the set if this is at most `beta`."""
        return self.constraint.gap(self, params)

    def sample(self, key: PRNGKeyArray) -> Params:
        """A draw from the posterior around the fit, which may lie outside the set."""
        return Posterior()(self.problem, self.merged.fit, key)

    def revalued(self, choice: Choice) -> Choice:
        """A choice that was made in standardised rewards, in the true ones."""
        value = graph_value(self.system(choice.params), choice.policy)
        return choice._replace(value=value, multiplier=choice.multiplier * RewardUnits.of(self.system()).unit)

    def choice(self, policy: Policy, params: Params | None = None) -> Choice:
        """The record of choosing a policy for the model with these parameters, or else for the fit."""
        chosen = self.fit.params if params is None else params
        if not isinstance(policy, Policy) or not isinstance(chosen, Array | np.ndarray):
            raise InputError("choice takes a Policy, such as plan(...).policy, and an array of parameters")
        value = graph_value(self.system(params), policy)
        return Choice(policy, chosen, value, self.gap(params), jnp.zeros_like(value))
