import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import MaximumLikelihood, posed
from omle_jax.solvers.fitting.merging import StateMerging
from omle_jax.solvers.fitting.search import Effort, generation

KEY = jax.random.key(0)


def test_states_are_merged_at_just_the_steps_where_the_world_has_one():
    """After its first action the world shows its state. Later on there is only noise."""
    even, told = np.full((2, 2), 0.5), np.array([[0.9, 0.1], [0.1, 0.9]])
    moves = np.array([[[[1, 0]] * 2, [[0, 1]] * 2], [even] * 2, [even] * 2])
    world = om.POMDP.from_probs([0.5, 0.5], moves, [even, told, even, even], stationary=False)
    data = om.simulate(world, om.Policy.uniform(2, 3), 300, KEY)
    fit = om.fit(data, 2, stationary=False, key=KEY)
    problem, _ = posed(fit.model, data, Assumptions())
    merged = eqx.filter_jit(StateMerging())(
        problem, MaximumLikelihood().nearest(problem, problem.family.guess()).best, np.float32(2)
    )
    visits = problem.family.unpack(np.asarray(merged.fit.counts)).emission.sum(-1)
    assert np.sum(visits > 1, axis=1).tolist() == [1, 2, 1, 1]
    kept = om.log_likelihood(problem.family.model(merged.fit.params), data).sum()
    assert merged.loss == pytest.approx(fit.log_likelihood - float(kept), abs=0.05)


def test_a_copied_path_remembers_a_cue_along_a_corridor():
    """A cue, three blank steps, and the cue again. A forgetful model guesses twice."""
    data = om.Episodes.from_lists([[0, 2, 2, 2, 3], [1, 2, 2, 2, 4]], weights=[50, 50])
    moves = np.eye(10)[[2, 2, 3, 4, 5, 5, 6, 5, 5, 5]]
    moves[4, 5:7] = 0.5
    tables = np.eye(10)[:2].mean(0), [moves], np.eye(5)[[0, 1, 2, 2, 2, 3, 4, 2, 2, 2]]
    forgetful = om.POMDP.from_probs(
        *(np.add(p, 1e-7) / np.add(p, 1e-7).sum(-1, keepdims=True) for p in tables)
    )
    problem, _ = posed(forgetful, data, Assumptions())
    start = problem.evaluate(problem.family.guess())
    assert problem.total(start.log_probs) == pytest.approx(200 * np.log(0.5), abs=0.1)
    found = generation(problem, np.array([start.params]), start.counts, 24, Effort(3, 0, 1), KEY)
    assert found.log_likelihood == pytest.approx(100 * np.log(0.5), abs=1)
