"""A draw from the posterior over models, by a Markov chain that starts at a fit."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.core.episodes import Episodes
from omle_jax.core.tracing import static
from omle_jax.inference.paths import sampled_counts
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem

_AIMED_ACCEPTANCE = 0.57  # the best for Langevin proposals


@static
class Posterior:
    """Gibbs sampling for plain tables, and Metropolis-adjusted Langevin steps for any other class.

    Attributes:
        sweeps: of Gibbs sampling.
        row_prior: its Dirichlet's concentration in each cell. This one is Jeffreys's.
        steps: of the Langevin chain.
        tuning_steps: the first of those, in which their size is tuned.
    """

    sweeps: int = 60
    row_prior: float = 0.5
    steps: int = 120
    tuning_steps: int = 60

    def __call__(self, problem: Problem, fit: Candidate, key: PRNGKeyArray) -> Params:
        """The chain ignores the revealing condition. Its draw moves to the nearest model that meets it."""
        preconditioner = Preconditioner.around(problem, fit)
        if (family := problem.family.plain) is None:
            drawn = self._langevin(preconditioner, fit, key)
        else:
            drawn = preconditioner.point(self._gibbs(family, problem.data, fit.params, key))
        return preconditioner.params(preconditioner.repaired(drawn)[0])

    def _gibbs(self, family: Tabular, data: Episodes, start: Params, key: PRNGKeyArray) -> Params:
        """Draw the states given the tables, and then each row of the tables from its Dirichlet posterior."""

        def sweep(params: Params, key: PRNGKeyArray) -> tuple[Params, None]:
            path_key, table_key = jax.random.split(key)
            counts = family.gathered(sampled_counts(family.tables(params), data, path_key))
            return family.member(
                jax.random.gamma(table_key, counts + self.row_prior, dtype=counts.dtype)
            ), None

        return jax.lax.scan(sweep, start, jax.random.split(key, self.sweeps))[0]

    def _langevin(self, preconditioner: Preconditioner, fit: Candidate, key: PRNGKeyArray) -> Array:
        problem = preconditioner.problem
        prior_at = jax.value_and_grad(lambda point: problem.family.log_prior(preconditioner.params(point)))

        def measured(point: Array) -> tuple[Array, Array, Array]:
            (here, gradient), (log_prior, prior_gradient) = preconditioner.evaluate(point), prior_at(point)
            return point, problem.total(here.log_probs - fit.log_probs) + log_prior, gradient + prior_gradient

        def step(state: tuple[tuple[Array, ...], Array], inputs: tuple[Array, ...]) -> tuple[tuple, None]:
            ((point, height, gradient), size), (noise, draw, tuning) = state, inputs
            proposed = measured(point + size**2 / 2 * gradient + size * noise)
            back = noise + size / 2 * (gradient + proposed[2])
            odds = jnp.nan_to_num(jnp.exp(proposed[1] - height + jnp.sum(noise**2 - back**2) / 2)).clip(max=1)
            kept = optax.tree.where(draw < odds, proposed, (point, height, gradient))
            return (kept, size * jnp.exp(tuning * (odds - _AIMED_ACCEPTANCE))), None

        start, (noise_key, draw_key) = preconditioner.point(fit.params), jax.random.split(key)
        inputs = (
            jax.random.normal(noise_key, (self.steps, *start.shape), start.dtype),
            jax.random.uniform(draw_key, (self.steps,), start.dtype),
            jax.nn.relu(1 - jnp.arange(self.steps, dtype=start.dtype) / self.tuning_steps),
        )
        return jax.lax.scan(step, (measured(start), jnp.ones((), start.dtype)), inputs)[0][0][0]
