"""What a selector is, and those that need no search."""

from typing import NamedTuple, Protocol

from jaxtyping import PRNGKeyArray

from omle_jax.core.policy import Policy
from omle_jax.core.tracing import static
from omle_jax.inference.tables import System
from omle_jax.planning.point_based import Graph, plan_graph
from omle_jax.solvers.confidence.posterior import Posterior
from omle_jax.solvers.confidence.sets import Choice, ConfidenceSet


class Task(NamedTuple):
    """What a policy is for: this many actions, with each reward weighted by `discount` against the last."""

    horizon: int
    discount: float


class Selector(Protocol):
    """A pure function that picks a `Policy`, of the same shapes in every round. It runs under `jit`."""

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice: ...


@static
class PBVI:
    """Point-based value iteration (Pineau, Gordon and Thrun 2003), on `beliefs` a step, in `passes`."""

    beliefs: int = 16
    passes: int = 3

    def __call__(self, system: System, task: Task) -> Graph:
        return plan_graph(system, *task, self.beliefs, self.passes)


@static
class Greedy:
    """The best policy for the fit."""

    planner: PBVI = PBVI()

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        return confidence.choice(self.planner(confidence.standardised()(), task).policy)


@static
class Uniform:
    """Random actions, whatever the data say."""

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        return confidence.choice(
            Policy.uniform(confidence.system().actions, task.horizon, discount=task.discount)
        )


@static
class PosteriorSampling:
    """The best policy for a model drawn from the posterior (Osband, Russo and Van Roy 2013)."""

    posterior: Posterior = Posterior()
    planner: PBVI = PBVI()

    def __call__(self, confidence: ConfidenceSet, task: Task, key: PRNGKeyArray) -> Choice:
        drawn = self.posterior(confidence.problem, confidence.merged.fit, key)
        return confidence.choice(self.planner(confidence.standardised()(drawn), task).policy, drawn)
