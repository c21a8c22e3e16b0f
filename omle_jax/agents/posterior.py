"""A draw from the posterior over models, by a Markov chain that starts at a fit."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from omle_jax.inference.paths import sampled_counts
from omle_jax.solvers.families.family import Params
from omle_jax.solvers.families.tabular import Tabular
from omle_jax.solvers.fitting.preconditioner import Preconditioner
from omle_jax.solvers.fitting.problem import Candidate, Problem

_SWEEPS = 60
ROW_PRIOR = 0.5  # Jeffreys's, in each cell
_TUNING_STEPS, _STEPS = 60, 120
_AIMED_ACCEPTANCE = 0.57  # the best for Langevin proposals


def posterior_draw(problem: Problem, fit: Candidate, key: PRNGKeyArray) -> Params:
    """The chain ignores the revealing condition. Its draw then moves to the nearest model that meets it."""
    preconditioner = Preconditioner.around(problem, fit)
    drawn = (
        preconditioner.point(gibbs(problem, fit.params, key))
        if isinstance(problem.family, Tabular)
        else langevin(preconditioner, fit, key)
    )
    return preconditioner.params(preconditioner.repaired(drawn)[0])


def gibbs(problem: Problem, start: Params, key: PRNGKeyArray) -> Params:
    """Draw the states given the tables, and then each row of the tables from its Dirichlet posterior."""
    family = problem.family
    assert isinstance(family, Tabular)

    def sweep(params: Params, key: PRNGKeyArray) -> tuple[Params, None]:
        path_key, table_key = jax.random.split(key)
        counts = family.gathered(sampled_counts(family.tables(params), problem.data, path_key))
        return family.member(jax.random.gamma(table_key, counts + ROW_PRIOR, dtype=counts.dtype)), None

    return jax.lax.scan(sweep, start, jax.random.split(key, _SWEEPS))[0]


def langevin(preconditioner: Preconditioner, fit: Candidate, key: PRNGKeyArray) -> Array:
    """Metropolis-adjusted Langevin steps, whose size is tuned in the first of them."""
    problem = preconditioner.problem

    def log_prior(point: Array) -> Array:
        return problem.family.log_prior(preconditioner.params(point))

    def measured(point: Array) -> tuple[Array, Array, Array]:
        (here, uphill), (prior, inward) = preconditioner.evaluate(point), jax.value_and_grad(log_prior)(point)
        return point, problem.total(here.scores - fit.scores) + prior, uphill + inward

    def step(state: tuple[tuple[Array, ...], Array], inputs: tuple[Array, ...]) -> tuple[tuple, None]:
        ((point, height, gradient), size), (noise, draw, tuning) = state, inputs
        proposed = measured(point + size**2 / 2 * gradient + size * noise)
        back = noise + size / 2 * (gradient + proposed[2])
        odds = jnp.nan_to_num(jnp.exp(proposed[1] - height + jnp.sum(noise**2 - back**2) / 2)).clip(max=1)
        kept = optax.tree.where(draw < odds, proposed, (point, height, gradient))
        return (kept, size * jnp.exp(tuning * (odds - _AIMED_ACCEPTANCE))), None

    start, (noise_key, draw_key) = preconditioner.point(fit.params), jax.random.split(key)
    inputs = (
        jax.random.normal(noise_key, (_STEPS, *start.shape), start.dtype),
        jax.random.uniform(draw_key, (_STEPS,), start.dtype),
        jax.nn.relu(1 - jnp.arange(_STEPS, dtype=start.dtype) / _TUNING_STEPS),
    )
    return jax.lax.scan(step, (measured(start), jnp.ones((), start.dtype)), inputs)[0][0][0]
