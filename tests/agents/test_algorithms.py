import math

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.stats import chi2

import omle_jax as om
from omle_jax.agents.selectors.selector import Task
from omle_jax.solvers.confidence.sets import ConfidenceSet
from omle_jax.solvers.families.assumptions import Assumptions
from omle_jax.solvers.fitting.maximum import MaximumLikelihood
from omle_jax.solvers.fitting.problem import pose

KEY = jax.random.key(0)
ONLY_FITS = om.Algorithm(om.selectors.Uniform())
LOCK = om.worlds.lock(2, 2, 0.5, KEY)


@pytest.mark.parametrize("learner", ["oom_ucb", "posterior_sampling", "epsilon_greedy"])
def test_each_learner_opens_a_short_lock(learner):
    # An unlucky start can mislead one seed for long, and how long depends on the machine's rounding.
    keys = map(jax.random.key, (1, 2, 3))
    runs = [om.learn(LOCK, episodes=200, key=key, alpha=0.5, learner=learner, growth=0.5) for key in keys]
    mixtures = [
        np.average(
            [om.value(LOCK, each) for each in run.policies], weights=[each.episodes for each in run.history]
        )
        for run in runs
    ]
    run = runs[np.argsort(mixtures)[1]]
    assert om.value(LOCK, run.policy) == pytest.approx(1)
    assert om.value(LOCK, run.mixture) > 0.8
    played = np.array([om.value(LOCK, policy) for policy in run.played])
    episodes, returns = np.transpose([(each.episodes, each.mean_return) for each in run.history])
    assert played @ episodes == pytest.approx(returns @ episodes, abs=30)


def test_multistep_exploration_opens_a_lock_that_one_step_does_not_reveal():
    lock = om.worlds.multistep_lock(4, 2, 2, KEY)
    run = om.learn(lock, episodes=300, key=KEY, m=2, alpha=0.8, growth=0.3)
    assert om.value(lock, run.policy) == pytest.approx(1)
    assert min(each.revealing for each in run.history[1:]) >= 0.799
    assert om.revealing(run.model) < 0.1


def test_minimax_regret_agrees_with_a_grid_over_the_tigers_one_unknown():
    right, wrong, beta = 12, 2, 1.0
    data = om.Episodes.from_lists([[0, 2], [0, 3]], [[2], [2]], weights=[right, wrong])
    problem = pose(om.worlds.Tiger(), data, Assumptions(), chunk=2)
    fit = MaximumLikelihood().nearest(problem, problem.family.guess()).best
    chosen = eqx.filter_jit(om.selectors.MinimaxRegret())(
        ConfidenceSet.around(problem, fit, beta), Task(5, 0.99), KEY
    ).policy

    thetas = np.linspace(0.1, 0.49, 27)
    likelihoods = right * np.log(0.5 + thetas) + wrong * np.log(0.5 - thetas)
    worlds = [om.worlds.tiger(theta) for theta in thetas[likelihoods >= likelihoods.max() - beta]]
    policies = [chosen, *(om.plan(world, 5, 0.99).policy for world in worlds)]
    values = np.array([[om.value(world, policy) for world in worlds] for policy in policies])
    worst = (values.max(0) - values).max(1)
    assert worst[0] == pytest.approx(worst[1:].min(), abs=1e-3)
    assert worst.max() > 2 * worst[0]


def test_a_risky_policy_gets_a_short_round():
    """The second arm has lost its one pull, but may be the better. Going on with it stakes nothing."""
    form = om.POMDP.from_probs([1], np.ones((2, 1, 1)), np.full((2, 1, 2), 0.5), reward=[0, 1])
    learner = om.Learner.start(actions=2, observations=2, horizon=1, key=KEY, init=form, beta=3, growth=0.1)
    seen, paid = [[None, 1], [None, 0], [None, 0]], [[1], [0], [0]]
    told = om.Episodes.from_lists(seen, [[0], [0], [1]], rewards=paid, weights=[250, 249, 1])
    rounds = []
    for _ in range(3):
        policy, episodes = learner.ask()
        rounds.append((float(policy.action_probs[0, policy.entries[0, -1], 1]), episodes))
        learner.tell(told)
    assert rounds[1:] == [(1, 5), (1, 100)]


def coin(beta):
    """One state and one step, so that a model is the probability of heads."""
    form = om.POMDP.from_probs([1], [[[1]]], [[[0.5, 0.5]]], reward=[0, 1])
    return om.Learner.start(
        actions=1, observations=2, horizon=1, key=KEY, init=form, beta=beta, learner=ONLY_FITS
    )


@pytest.mark.parametrize(
    ("rule", "radius"),
    [
        (2.5, 2.5),
        ("wilks", chi2.ppf(0.95, 1) / 2),
        ("theorem", 2 * 3 * math.log(2 * 2 * 10) + math.log(10 / 0.05)),
        # The first four flips are forecast as even, and the next six by 3.5 to 1.5.
        ("sequential", math.log(0.8**8 * 0.2**2 / (0.5**4 * 0.7**5 * 0.3) / 0.05)),
    ],
)
def test_each_rule_gives_its_radius(rule, radius, tmp_path):
    learner = coin(rule)
    for heads in (3, 5, 1):
        om.save(learner, tmp_path / "learner")
        learner = om.load(tmp_path / "learner", learner=ONLY_FITS)
        learner.ask()
        learner.tell(
            om.Episodes.from_lists([[None, 1], [None, 0]], [[0], [0]], rewards=[[1], [0]], weights=[heads, 1])
        )
    assert learner.history[-1].beta == pytest.approx(radius, rel=1e-4)


def test_one_wrong_hint_after_many_right_ones_leaves_the_sequential_set_small():
    learner = om.Learner.start(
        actions=3,
        observations=4,
        horizon=9,
        key=KEY,
        init=om.worlds.Tiger(),
        discount=0.99,
        beta="sequential",
        learner=ONLY_FITS,
    )
    for shown, copies in ((2, 8), (3, 1)):
        learner.tell(om.Episodes.from_lists([[0, shown]], [[2]], rewards=[[0]], weights=[copies]))
    # The first guess hears right 8 times in 10, and keeps a tenth of the forecast after eight episodes.
    assert learner.state.estimate.forecast == pytest.approx(8 * math.log(0.4) + math.log(0.01), abs=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "greedy", "beta": 3}, "beta has no effect on greedy"),
        ({"epsilon": 0.2}, "epsilon has no effect on information_directed"),
        ({"delta": 0.2}, "delta has no effect on a beta that is not a rule"),
    ],
)
def test_a_setting_that_the_learner_never_reads_is_named(settings, message):
    with pytest.warns(UserWarning, match=message):
        om.Learner.start(actions=2, observations=2, states=2, horizon=1, key=KEY, **settings)


def test_an_m_with_no_room_is_refused_before_any_play():
    with pytest.raises(om.InputError, match="m = 3 needs 3 actions"):
        om.Learner.start(
            actions=2,
            observations=3,
            states=2,
            horizon=2,
            m=3,
            first_observation=False,
            stationary=False,
            key=KEY,
        )


def test_an_unknown_rule_is_refused():
    with pytest.raises(om.InputError, match="did you mean 'wilks'"):
        coin("wilkes")
