from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import csr_array

import omle_jax as om
from omle_jax.planning import discounted_sum
from omle_jax.planning.chain import laid_out
from omle_jax.planning.units import RewardUnits
from omle_jax.planning.value import value_function
from tests.endless import TIGER, tiger_graph, truncated_value

KEY = jax.random.key(0)


def world(states=3, discount=0.8, seed=0):
    rng = np.random.default_rng(seed)
    return om.POMDP.from_probs(
        rng.dirichlet(np.ones(states)),
        rng.dirichlet(np.ones(states) / 2, (2, states)),
        rng.dirichlet(np.ones(3), states),
        reward=rng.normal(size=3),
        state_reward=rng.normal(size=(2, states)),
        discount=discount,
    )


def graph(nodes, seed=0):
    rng = np.random.default_rng(seed)
    edges = rng.integers(nodes, size=(1, nodes, 2, 4)), rng.integers(nodes, size=(1, 4))
    arrays = np.eye(2)[rng.integers(2, size=(1, nodes))], *edges, np.ones(1)
    return om.Policy(*map(jnp.asarray, arrays), is_endless=True)


def brute(model, policy, steps=120):
    hot, probs = np.eye(policy.action_probs.shape[1]), np.asarray(policy.action_probs, float)[0]
    start, later = hot[np.asarray(policy.entries)[0]], hot[np.asarray(policy.successors)[0, ..., :-1]]
    return truncated_value(model, start, probs, later, model.discount, steps)


def tiger_value(discount):
    """From the equations of its nodes, by symmetry: level, a right lead, a wrong lead."""
    right, wrong = 0.85 * discount, 0.15 * discount
    rows = [[1, -right, -wrong], [-right * discount - wrong, 1, 0], [-wrong * discount - right, 0, 1]]
    return np.linalg.solve(rows, [-1, -1 + 10 * right, -1 - 100 * wrong])[0]


@pytest.fixture(params=["direct", "series"])
def either_solve(request, monkeypatch):
    """A discount of its own for each, so that neither reuses the other's program."""
    if request.param == "series":
        monkeypatch.setattr(discounted_sum, "_MOST_DIRECT", 0)
    return 1e-12 * (request.param == "series")


def test_the_optimal_graph_of_tiger_has_its_published_value():
    assert om.value(TIGER, tiger_graph()) == pytest.approx(19.3714, abs=1e-3)


@pytest.mark.parametrize("nodes", [4, 150])
def test_it_is_the_limit_of_the_truncated_sum(nodes):
    assert om.value(world(), graph(nodes)) == pytest.approx(brute(world(), graph(nodes)), abs=2e-5)


@pytest.mark.parametrize("nodes", [4, 150])
def test_sparse_tables_give_the_same(nodes):
    dense = world()
    sparse = om.SparsePOMDP.from_probs(
        dense.start,
        [csr_array(np.asarray(matrix)) for matrix in dense.transition],
        dense.emission,
        reward=dense.reward,
        state_reward=dense.state_reward,
        discount=dense.discount,
    )
    assert om.value(sparse, graph(nodes)) == pytest.approx(brute(dense, graph(nodes)), abs=2e-5)


def test_a_psr_gives_the_same():
    assert om.value(om.PSR.from_pomdp(world()), graph(4)) == pytest.approx(brute(world(), graph(4)), abs=1e-3)


def test_a_mixture_over_regions_is_worth_what_it_is_with_a_long_horizon():
    model = om.GaussianPOMDP.from_probs(
        [0.5, 0.5],
        world(2).transition,
        [[-1.0], [1.0]],
        [[[1.0]], [[1.0]]],
        state_reward=np.eye(2),
        discount=0.7,
    )

    def mixture(horizon):
        rules = [om.Policy.reactive([0, 1], horizon).with_regions([[-1.0], [c]]) for c in (1.0, 3.0)]
        return om.Policy.mixture([*rules, om.Policy.uniform(2, horizon)], [1, 0, 2])

    assert om.value(model, mixture(None)) == pytest.approx(float(om.value(model, mixture(50))), abs=1e-5)


def test_float32_is_accurate_at_a_discount_near_1(either_solve):
    discount = 0.999 + either_solve
    found = om.value(TIGER, replace(tiger_graph(), discount=discount))
    assert found == pytest.approx(tiger_value(discount), rel=1e-5)
    ending = om.POMDP.from_probs(
        [1, 0], [[[0.7, 0.3], [0, 1]]], [[0.3, 0.7], [0.9, 0.1]], state_reward=[[1, 0]], discount=discount
    )
    assert om.value(ending, om.Policy.uniform(1, None)) == pytest.approx(1 / (1 - 0.7 * discount), rel=1e-5)


def test_a_long_cycle_does_not_stall_the_iteration():
    nodes, discount = 500, 0.999
    edges = np.broadcast_to(np.roll(np.arange(nodes), -1)[None, :, None, None], (1, nodes, 2, 2))
    arrays = np.eye(2)[None, [1] + [0] * (nodes - 1)], edges, np.zeros((1, 2), int), np.ones(1)
    model = om.POMDP.from_probs([1], [[[1]]] * 2, [[1]], state_reward=[[0], [1]], discount=discount)
    found = om.value(model, om.Policy(*map(jnp.asarray, arrays), is_endless=True))
    assert found == pytest.approx(1 / (1 - discount**nodes), rel=5e-5)


@pytest.mark.parametrize(
    ("either_solve", "discount"), [("direct", 0.99), ("series", 0.8)], indirect=["either_solve"]
)
def test_two_derivatives_match_differences_of_the_truncated_sum(either_solve, discount):
    model, discount = world(), discount + either_solve

    def parts(x):
        logits = model.logits._replace(transition=model.logits.transition.at[0, 0, 1].add(x))
        table = jax.nn.softmax(jnp.array([[1.0, 0], [0, 1], [2, 0]]) * (0.5 + x))
        return replace(model, logits=logits, discount=discount), om.Policy.reactive(table, None)

    slope = jax.grad(lambda x: om.value(*parts(x)))
    found = jax.jit(lambda x: jax.jvp(slope, (x,), (1.0,)))(0.0)
    low, middle, high = (brute(*parts(x), steps=int(20 / (1 - discount))) for x in (-0.03, 0, 0.03))
    assert found == pytest.approx(((high - low) / 0.06, (high - 2 * middle + low) / 0.03**2), rel=1e-2)


def test_only_reachable_nodes_and_their_own_actions_are_followed():
    policy = graph(3000)
    policy = eqx.tree_at(
        lambda p: (p.successors, p.entries), policy, (policy.successors % 1000, policy.entries % 1000)
    )
    bare, moves = laid_out(policy, 3)
    assert np.count_nonzero(moves.probs) == bare.action_probs.shape[1] <= 1000
    assert moves.probs.size < 1500


def test_a_search_sees_the_same_value():
    model, policy = world(), graph(4)
    found = RewardUnits.of(model.tables()).restored(
        value_function(policy, model)(model), model.tables(), policy
    )
    assert found == pytest.approx(brute(model, policy), abs=1e-4)


def test_a_discount_of_1_is_refused():
    with pytest.raises(om.InputError, match="needs a discount below 1"):
        om.value(world(discount=1), graph(4))


@pytest.mark.parametrize(
    "convert", [lambda policy: policy, om.Controller.from_policy], ids=["policy", "controller"]
)
@pytest.mark.slow
def test_an_interval_holds_the_true_value(convert):
    model = om.POMDP.from_probs(
        [0.6, 0.4],
        [[[0.7, 0.3], [0.2, 0.8]], [[0.1, 0.9], [0.6, 0.4]]],
        [[0.9, 0.1], [0.2, 0.8]],
        reward=[3, 4],
        discount=0.9,
    )
    data, policy = (
        om.simulate(model, om.Policy.uniform(2, 8), 400, KEY),
        convert(om.Policy.reactive([1, 0], None)),
    )
    low, high = om.value_interval(om.fit(data, init=model, key=KEY, restarts=0), data, policy, 0.99)
    assert low < om.value(model, policy) < high < low + 1.5
