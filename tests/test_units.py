"""Results do not depend on the units of measurements: their offset, their scale, or the columns' order."""

import dataclasses
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import omle_jax as om
from omle_jax.core.matching import matched
from omle_jax.solvers.families.normals import middle_and_variances

KEY, N, H = jax.random.key(0), 128, 7
EPOCH = np.array([1.7e9, -1e7])
MEANS = np.array([[0.0, 0], [4, 1]])
COVARIANCES = np.array([[[1, 0.5], [0.5, 1]], [[1, 0], [0, 2]]])
MOVES = [[[0.9, 0.1], [0.1, 0.9]], [[0.5, 0.5], [0.5, 0.5]]]

few = settings(max_examples=4, derandomize=True, deadline=None, database=None)
scales = st.tuples(*[st.sampled_from([1e-6, 1e-2, 1.0, 37.0, 1e4])] * 2).map(np.array)
shifts = st.tuples(*[st.sampled_from([0.0, 300.0, -2e4, 1e7, 1.7e9])] * 2).map(np.array)  # in deviations
orders = st.permutations([0, 1])


def world(shift=0.0, scale=(1.0, 1.0), **rest):
    covariances = COVARIANCES * np.outer(scale, scale)
    rest = {"state_reward": [[1, -1], [0, 0]], "column_names": ["x", "y"]} | rest
    return om.GaussianPOMDP.from_probs([0.5, 0.5], MOVES, (MEANS + shift) * scale, covariances, **rest)


def drawn(means, deviations=1.0):
    """Readings [N, H + 1, D] of sticky states, and those states."""
    rng, means = np.random.default_rng(0), np.array(means, float)
    states = np.cumsum((rng.random((N, H + 1)) < 0.2), axis=1) + rng.integers(len(means), size=(N, 1))
    states %= len(means)
    noise = rng.normal(size=(N, H + 1, means.shape[1])) * np.broadcast_to(deviations, means.shape)[states]
    return means[states] + noise, states


POINTS, ACTIONS = drawn(MEANS)[0], np.random.default_rng(1).integers(2, size=(N, H))


def log(points, order=(0, 1)):
    data = om.Episodes.from_arrays(points[..., order], ACTIONS)
    return dataclasses.replace(data, names=data.names._replace(columns=tuple("xy"[at] for at in order)))


def fitted(points, states=2, **options):
    return om.fit(om.Episodes.from_arrays(points, ACTIONS), states, key=KEY, **options)


@pytest.fixture(scope="module")
def plain():
    return fitted(POINTS)


def check_moments(fit, points, states):
    """Far states are as good as seen, so each has the moments of its own readings."""
    variances = np.diagonal(fit.model.covariances, axis1=1, axis2=2)
    for state, (mean, variance) in enumerate(zip(np.asarray(fit.model.means), variances, strict=True)):
        own = points[states == state]
        np.testing.assert_allclose((mean - own.mean(0)) / own.std(0), 0, atol=0.15)
        np.testing.assert_allclose(variance, own.var(0), rtol=0.05)
    assert fit.converged and not fit.notes


@pytest.mark.parametrize(
    ("means", "deviations"),
    [
        ([[0, 0], [1e3, 0]], 1),
        ([[0, 0], [1e6, -1e6]], 1),
        ([[1.7e9, 0], [1.7e9 + 1e6, 5]], 1),
        ([[0, 0], [1e6, 0]], [[1e-3, 1], [1e4, 1]]),
    ],
)
def test_far_states_keep_their_variances(means, deviations):
    points, states = drawn(means, deviations)
    check_moments(fitted(points), points, states)


@pytest.mark.parametrize(("columns", "covariance"), [(1, "full"), (3, "diagonal")])
def test_so_do_more_states_of_any_form(columns, covariance):
    for places in ([0, 1e3, 2e3], [0, 10, 1e6], [-1e6, 0, 1e6]):
        points, states = drawn(np.outer(places, np.ones(columns)))
        check_moments(fitted(points, 3, covariance=covariance), points, states)


def test_far_rewards_keep_their_noise():
    paid = np.random.default_rng(0).normal(size=(N, H)) + 1e5 * ACTIONS
    data = om.Episodes.from_arrays(np.zeros((N, H + 1), int), ACTIONS, rewards=paid)
    fit = om.fit(data, 1, normal_rewards=True, key=KEY, restarts=1)
    assert fit.model.reward_noise == pytest.approx(1, abs=0.05) and not fit.notes


def test_repeated_values_still_meet_a_floor_which_traces():
    points = np.where(POINTS < 2, 0, POINTS).reshape(-1, 2) * [1, 0]
    for found in (middle_and_variances(points), jax.jit(middle_and_variances)(points)):
        np.testing.assert_allclose(found[2], found[1], rtol=1e-5)
        assert found[2][0] > 1


@few
@given(shifts, scales, orders)
@example(EPOCH, np.ones(2), [0, 1])
def test_a_fit_moves_with_its_data(plain, shift, scale, order):
    fit, back = fitted(((POINTS + shift) * scale)[..., order]), np.argsort(order)
    means = np.asarray(fit.model.means, float)[:, back] / scale - shift
    covariances = np.asarray(fit.model.covariances)[:, back][..., back] / np.outer(scale, scale)
    np.testing.assert_allclose(means, plain.model.means, atol=2e-3)
    np.testing.assert_allclose(covariances, plain.model.covariances, atol=5e-3)
    assert fit.log_likelihood + N * (H + 1) * np.log(scale).sum() == pytest.approx(
        plain.log_likelihood, abs=0.05
    )
    assert fit.converged and not fit.notes


@few
@given(shifts, scales, orders)
def test_a_likelihood_moves_with_its_data(shift, scale, order):
    found = om.log_likelihood(world(shift, scale), log((POINTS + shift) * scale, order))
    expected = om.log_likelihood(world(), log(POINTS)) - (H + 1) * np.log(scale).sum()
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_ordinary_data_and_models_have_no_origin():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(3000, 2, 1))
    columns = [
        normal,
        310 + normal / 2,
        np.exp(3 * normal),
        (97 + 2 * normal).clip(max=100),
        0 * normal + 0.1,
    ]
    data = om.Episodes.from_arrays(np.concatenate([*columns, np.round(70 + 5 * normal), np.nan * normal], -1))
    assert data.centred is None and isinstance(data.observations, jax.Array)
    assert world(300.0).names.origin is None


def test_every_source_keeps_the_digits(tmp_path):
    points = POINTS[:20] + EPOCH
    episode, step = np.indices(points.shape[:2]).reshape(2, -1)
    frame = {"episode": episode, "step": step, "x": points[..., 0].ravel(), "y": points[..., 1].ravel()}
    rows = [frame, *zip(*frame.values(), strict=True)]
    (tmp_path / "log.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    om.save(om.Episodes.from_arrays(POINTS + EPOCH), tmp_path / "log.omle")
    for data in (
        om.Episodes.from_lists(points.tolist()),
        om.Episodes.from_frame(frame, numeric=["x", "y"]),
        om.read_log(tmp_path / "log.csv", numeric=["x", "y"]),
        om.load(tmp_path / "log.omle")[:20],
    ):
        np.testing.assert_allclose(data.observations - EPOCH, POINTS[:20], atol=1e-6)
        once = matched(jax.jit(lambda data: data)(data), tables := world(EPOCH).tables())
        np.testing.assert_allclose(once.observations, POINTS[:20], atol=1e-4)
        np.testing.assert_array_equal(matched(once, tables).observations, once.observations)


def test_beliefs_are_those_of_the_centred_data():
    model, data, expected = world(EPOCH), log(POINTS + EPOCH), om.beliefs(world(), log(POINTS))
    np.testing.assert_allclose(eqx.filter_jit(om.beliefs)(model, data), expected, atol=1e-4)
    replaced = dataclasses.replace(data, observations=jnp.asarray(POINTS))
    np.testing.assert_allclose(om.beliefs(world(), replaced), expected, atol=1e-4)
    belief = om.first_belief(model, POINTS[0, 0] + EPOCH)
    belief = om.update_belief(model, belief, ACTIONS[0, 0], POINTS[0, 1] + EPOCH)[0]
    np.testing.assert_allclose(belief, expected[0, 1], atol=1e-4)


def test_a_model_shows_and_keeps_its_means(tmp_path):
    om.save(world(EPOCH + 0.25), tmp_path / "model.omle")
    model = om.load(tmp_path / "model.omle")
    np.testing.assert_array_equal(model.means - EPOCH, MEANS + 0.25)
    assert "1700000004.25" in str(model)
    env = om.to_gymnasium(model, 3)
    seen = np.array([env.reset(seed=seed)[0] for seed in range(50)])
    assert seen[0] in env.observation_space and 1.5 < (seen - EPOCH)[:, 0].std() < 3


def test_a_rule_reads_raw_readings_in_any_model(tmp_path):
    rule = om.Policy.reactive([0, 1], 3)
    near, far = rule.with_regions(MEANS), rule.with_regions(MEANS + EPOCH)
    om.export(far, tmp_path / "policy.json")
    om.save(far, tmp_path / "policy.omle")
    assert json.loads((tmp_path / "policy.json").read_text())["entries"][0]["centres"][1][0] == 1.7e9 + 4
    mixed = om.Policy.mixture([rule.with_regions(MEANS + EPOCH + 3e3), far], [0, 1])
    for policy in (far, mixed, om.load(tmp_path / "policy.json"), om.load(tmp_path / "policy.omle")):
        assert [policy.act(policy.start(EPOCH + np.array([x, 0.5]), key=KEY)) for x in (1.99, 2.01)] == [0, 1]
    assert om.value(world(EPOCH + 90), rule.with_regions(MEANS + EPOCH + 90)) == pytest.approx(
        float(om.value(world(), near)), abs=2e-3
    )
    expected, found = om.simulate(world(), near, 20, KEY), om.simulate(world(EPOCH), far, 20, KEY)
    np.testing.assert_allclose(found.observations - EPOCH, expected.observations, atol=1e-4)
    np.testing.assert_array_equal(found.actions, expected.actions)


@pytest.mark.slow
def test_plans_intervals_and_comparisons_are_those_of_the_centred_data():
    def results(shift):
        data = log(POINTS + shift)
        comparison = om.compare_states(data, [2], key=KEY)
        fit = comparison.fits[2].with_rewards(state_reward=[[1, -1], [0, 0]])
        plan, refit = om.plan(fit.model, 3), om.fit(data, init=world(shift + 1), key=KEY)
        acts = [plan.policy.act(plan.policy.start(mean + shift)) for mean in MEANS]
        ends, truth = om.value_interval(fit, data, plan.policy), om.value(world(shift), plan.policy)
        means = om.align(refit.model, world(shift)).means - shift
        return [comparison.held_out[2], plan.value, *acts, *ends, truth, *means.ravel()]

    np.testing.assert_allclose(results(EPOCH), results(np.zeros(2)), atol=0.02)


@pytest.mark.slow
def test_a_learner_takes_the_origin_of_its_world_or_of_its_first_episodes(tmp_path):
    model, form = world(EPOCH), {"horizon": 3, "states": 2, "learner": "greedy", "key": KEY}
    learner = om.Learner.start(actions=2, dimensions=["y", "x"], **form)
    for key in jax.random.split(KEY):
        learner.tell(om.simulate(model, learner.ask().policy, 100, key))
        om.save(learner, tmp_path / "learner.omle")
        learner = om.load(tmp_path / "learner.omle")
    for run, order in ((learner.result(), [1, 0]), (om.learn(model, episodes=200, **form), [0, 1])):
        np.testing.assert_allclose(np.sort(run.model.means[:, order] - EPOCH, 0), MEANS, atol=0.4)
        assert om.value(model, run.policy) > 1


class Laplace(eqx.Module):
    places: jax.Array

    def log_density(self, points):
        return -jnp.abs(points[:, None] - self.places).sum(-1) - 2 * np.log(2)

    def sample(self, key, count):
        return self.places + jax.random.laplace(key, (count, *self.places.shape))


class Threshold(eqx.Module):
    at: float

    def start(self, observation):
        return (observation[0] > self.at).astype(int)

    def act(self, memory):
        return memory

    def update(self, memory, observation):
        return self.start(observation)


def test_a_policy_of_ones_own_sees_raw_readings():
    data = om.simulate(world(1e5), Threshold(1e5 + 2), 20, KEY, horizon=3)
    np.testing.assert_array_equal(data.actions, data.observations[:, :-1, 0] > 1e5 + 2)


def test_what_float32_must_blur_is_refused_by_column():
    model, data = world(EPOCH), log(POINTS + EPOCH)
    rule = om.Policy.reactive([0, 1], 3).with_regions(MEANS + EPOCH)
    own = om.POMDP.from_probs([0.5, 0.5], MOVES, density=Laplace(jnp.asarray(MEANS + EPOCH)))
    for call in (
        lambda: jax.jit(lambda seen: om.first_belief(model, seen))(EPOCH),
        lambda: jax.jit(lambda seen: om.log_likelihood(model, om.Episodes.from_arrays(seen)))(POINTS),
        lambda: jax.jit(lambda seen: rule.start(seen))(EPOCH),
        lambda: om.simulate(model, Threshold(0.0), 2, KEY, horizon=2),
        lambda: om.log_likelihood(own, data),
        lambda: om.fit(data, init=own, key=KEY),
        lambda: fitted(drawn([[0, 0], [1e9, 0]])[0]),
    ):
        with pytest.raises(om.InputError, match=r"column '[x0]'.*JAX_ENABLE_X64"):
            call()
    with pytest.raises(om.InputError, match="too far from the others"):
        om.GaussianPOMDP.from_probs([0.5, 0.5], MOVES, [[0], [1e9 + 20]], [[1], [1]])


@pytest.mark.parametrize("count", [10, 100_000])
def test_rewards_that_float32_blurs_are_refused(count):
    def paying(rewards):
        return om.Episodes.from_arrays(np.zeros((count, 2), int), rewards=np.resize(rewards, (count, 1)))

    rng = np.random.default_rng(0)
    for rewards in ([1e6, 1e6 + 0.03], [-1e6, -1e6 + 0.03, *np.zeros(count)]):
        with pytest.raises(om.InputError, match="cannot keep apart"):
            paying(rewards)
        with jax.enable_x64():
            paying(rewards)
    for rewards in (np.exp(rng.normal(9, 2, count)).round(2), [0, 1e6 + 0.03], [1e6, 1e6 + 1]):
        paying(rewards)
