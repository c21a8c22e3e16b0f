"""Each sampler's draws against a posterior worked out on a grid."""

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.stats import kstest

import omle_jax as om
from omle_jax.solvers.confidence.posterior import Posterior
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import MaximumLikelihood
from omle_jax.solvers.fitting.problem import pose

pytestmark = pytest.mark.optimised
GRID = np.linspace(0, 1, 2001)[1:-1]


def drawn_models(template, data, assumptions):
    problem = pose(template, data, assumptions, chunk=8)
    draw = eqx.filter_jit(jax.vmap(Posterior(), (None, None, 0)))
    return problem.family, draw(
        problem,
        MaximumLikelihood().nearest(problem, problem.family.guess()).best,
        jax.random.split(jax.random.key(0), 300),
    )


def assert_drawn_from(draws, density):
    assert kstest(draws, lambda x: np.interp(x, GRID, np.cumsum(density) / density.sum())).pvalue > 0.001


def test_gibbs_draws_the_share_of_a_hidden_state():
    model = om.POMDP.from_probs([0.5, 0.5], [np.eye(2)], [[0.8, 0.2], [0.3, 0.7]])
    data = om.Episodes.from_lists([[0, 0], [0, 1], [1, 1]], [[0]] * 3, weights=[7, 3, 2])
    pinned = np.arange(5)[:, None] + np.zeros(2) > 0
    _, params = drawn_models(model, data, Assumptions(pinned=pinned))
    probabilities = np.outer(GRID, [0.64, 0.16, 0.04]) + np.outer(1 - GRID, [0.09, 0.21, 0.49])
    prior = (GRID * (1 - GRID)) ** (Posterior.row_prior - 1)
    assert_drawn_from(params[:, 0, 0], prior * np.prod(probabilities ** [7, 3, 2], axis=1))


@pytest.mark.parametrize(("right", "wrong"), [(40, 12), (6, 0)])
@pytest.mark.slow
def test_langevin_draws_the_tigers_one_unknown(right, wrong):
    # The tiger is heard on the left, and then the right door is opened.
    data = om.Episodes.from_lists([[0, 2], [0, 3]], [[2], [2]], weights=[right, wrong])
    family, params = drawn_models(om.worlds.Tiger(), data, Assumptions())
    heard = 0.6 + 0.4 * GRID
    thetas = jax.vmap(lambda each: family.model(each).theta)(params)
    assert_drawn_from((thetas - 0.1) / 0.4, heard**right * (1 - heard) ** wrong)
