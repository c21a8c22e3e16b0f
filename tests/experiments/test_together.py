import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents import loop
from omle_jax.core.calls import Call, alone
from omle_jax.envs.simulated import Simulated
from omle_jax.experiments.together import Job, together


def finished(works, width):
    results = {}

    def kept(number, work):
        results[number] = yield from work

    together([Job(kept(*each), lambda seconds: None) for each in enumerate(works)], width)
    return [results[number] for number in range(len(works))]


@pytest.mark.parametrize("width", [1, 3])
def test_each_job_gets_its_own_answers_and_errors(width, float64):
    def work(size, rounds):
        numbers = np.arange(size) + rounds / 3
        try:
            for _ in range(rounds):
                numbers = yield Call(jnp.subtract, (numbers, np.ones(1 if size < 4 else 2)))
        except (TypeError, ValueError):
            return "refused"
        return np.asarray(numbers).tolist()

    requests = [(size, rounds) for size in (2, 3, 5) for rounds in range(1, 8)]
    found = finished([work(*request) for request in requests], width)
    assert found == [alone(work(*request)) for request in requests[:14]] + ["refused"] * 7


def test_jobs_that_change_shape_in_different_rounds_share_programs_again(monkeypatch):
    programs = []
    monkeypatch.setattr(
        "omle_jax.experiments.together._side_by_side",
        lambda function, lanes: programs.append(lanes) or [None] * len(lanes),
    )

    def work(change):
        for number in range(30):
            yield Call(jnp.negative, (np.zeros(1 + (number >= change)),))

    finished([work(change) for change in range(1, 9)], width=8)
    assert len(programs) == 30 + 7


def test_a_sweep_over_many_shapes_lets_go_of_its_programs():
    def work(size):
        yield Call(jnp.negative, (np.zeros(size),))

    finished([work(size) for size in range(1, 100)], width=1)
    assert len(jax.extend.backend.get_backend().live_executables()) < 60


@pytest.mark.optimised
@pytest.mark.slow
def test_seeds_and_swept_numbers_share_programs_and_do_not_touch_each_other(compilations):
    def learning(seed, alpha):
        key = jax.random.key(seed)
        env = Simulated(om.worlds.lock(2, 2, alpha, key))
        learner = om.Learner.facing(env.spec, key, None, alpha=alpha, growth=0.5)
        return loop.run(env, learner, 40, key, None)

    first = finished([learning(0, 0.5), learning(1, 0.5)], width=2)
    with compilations() as compiled:
        again = finished([learning(2, 0.7), learning(1, 0.5), learning(3, 0.3)], width=2)
    assert not [program for program in compiled if "side_by_side" in program["fun_name"]]
    np.testing.assert_array_equal(again[1].history, first[1].history)
    assert om.value(om.worlds.lock(2, 2, 0.7, jax.random.key(2)), again[0].policy) == pytest.approx(1)
    assert min(played.revealing for played in again[0].history[1:]) >= 0.699
