"""The one loop, with each further kind of model."""

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.agents.selectors.selector import Task
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import posed
from omle_jax.solvers.fitting.search import Effort, generation
from tests.measured import Poisson, arguments

KEY = jax.random.key(0)


class Cliff(gymnasium.Env):
    """A reading hints at the safe side. The other ends the episode, and the safe one pays about 0.5."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.reading(), {}

    def step(self, action):
        is_safe = action == self.side
        return self.reading(), self.np_random.normal(0.5 * is_safe, 0.1), not is_safe, False, {}

    def reading(self):
        self.side = self.np_random.integers(2)
        return self.np_random.normal([100 + 4 * self.side, 0], [1, 50]).astype(np.float32)


def test_a_box_with_noisy_rewards_and_endings(tmp_path):
    options = {
        "states": 2,
        "horizon": 3,
        "covariance": "diagonal",
        "normal_rewards": True,
        "growth": 1,
        "learner": "omle",
    }
    om.save(om.learn(Cliff(), episodes=150, key=KEY, **options), tmp_path / "run")
    run = om.load(tmp_path / "run")
    assert [run.policy.act(run.policy.start([x, y])) for x in (101, 103) for y in (-60, 60)] == [0, 0, 1, 1]
    np.testing.assert_allclose(np.sort(run.model.means[:2, 0]), [100, 104], atol=0.3)
    assert run.model.reward_noise == pytest.approx(0.1, abs=0.02)
    assert 1 < om.value(run.model, run.mixture) < om.value(run.model, run.policy) < 1.5


def test_a_psr_opens_a_lock(tmp_path):
    lock = om.worlds.lock(2, 2, 0.5, KEY)
    run = om.learn(lock, init=om.KrausPSR.of(2, 2, 3, horizon=2), episodes=200, growth=0.5, key=KEY)
    om.save(run, tmp_path / "run")
    run = om.load(tmp_path / "run")
    assert om.value(lock, run.policy) > 0.99 and om.value(lock, run.mixture) > 0.8
    assert om.value(lock, run.played[-1]) == pytest.approx((1 / 4 + 1 / 2) / 2)


@pytest.mark.slow
def test_the_interval_of_a_psr_holds_the_truth():
    lock = om.worlds.lock(2, 2, 0.5, KEY)
    init = om.KrausPSR.of(2, 2, 3, horizon=2)
    data = om.simulate(lock, uniform := om.Policy.uniform(2, 2), 500, KEY)
    low, high = om.value_interval(om.fit(data, init=init, key=KEY, restarts=2), data, uniform)
    assert low < 0.25 < high < low + 0.1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dimensions": 3}, "init shows vectors of length 1, but the world shows vectors of length 3"),
        ({"components": 5}, "components=5 contradicts init"),
        ({"normal_rewards": True}, "normal_rewards=True contradicts init"),
        ({"learner": "oom_ucb"}, "finitely many observations"),
        ({"core_actions": [[7]]}, "action must be"),
    ],
)
def test_what_init_cannot_be_is_refused_at_the_start(given, message):
    init = om.worlds.gaussian_lock(2, 2, 1, KEY)
    with pytest.raises(om.InputError, match=message):
        om.Learner.start(actions=2, horizon=2, key=KEY, init=init, **{"dimensions": 1} | given)


@pytest.mark.parametrize(
    "make",
    [
        lambda: om.GaussianPOMDP.from_probs(**arguments("mixed by action"), reward_noise=1.0),
        lambda: om.POMDP.from_probs(
            [1, 0], np.full((2, 2, 2), 0.5), density=Poisson(jnp.eye(2)), state_reward=np.eye(2)
        ),
        lambda: om.KrausPSR.of(2, 2, 2, reward_values=[0, 1]),
    ],
    ids=["Gaussian", "own density", "PSR"],
)
@pytest.mark.slow
def test_a_float32_model_keeps_its_precision_where_float64_is_on(make):
    """As when the command loads one. Tracing is enough to show it."""
    model = make()
    shape = 4, 3, *filter(None, [model.tables().dimensions])
    with jax.enable_x64():
        data = om.Episodes.from_arrays(np.ones(shape), rewards=np.eye(4, 2))
        problem, _ = posed(model, data, Assumptions(0.1 * isinstance(model, om.POMDP)))

        def a_round(problem, guess):
            fit = generation(problem, guess[None], problem.family.probs(guess), 2, Effort(1, 1, 1), KEY).best
            return om.selectors.Optimism()(ConfidenceSet.around(problem, fit, 2), Task(2, 1.0), KEY).params

        assert eqx.filter_eval_shape(a_round, problem, problem.family.guess()).dtype == np.float32
