import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import omle_jax as om
from omle_jax.envs import structured
from tests.cases import slow

KEY, CALLS = jax.random.key(0), itertools.count()


@pytest.mark.parametrize(
    "model",
    [
        structured.factored_mdp(2, 2, KEY),
        slow(structured.linear_mdp(3, 2, 2, KEY)),
        slow(structured.sparse_bandit(3, 2, 1, KEY)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_our_classes_conform(model):
    even = eqx.tree_at(lambda model: model.logits, model, jax.tree.map(jnp.zeros_like, model.logits))
    assert om.check_model(even, horizon=2, key=KEY) is None


@pytest.mark.parametrize(
    "model",
    [om.KrausPSR.of(2, 2, 2, reward=[0, 1]), om.worlds.gaussian_lock(2, 2, 1, KEY)],
    ids=["PSR", "Gaussian"],
)
@pytest.mark.slow
def test_so_do_those_with_other_observations_or_states(model):
    assert om.check_model(model, horizon=2, key=KEY) is None


class Coin(eqx.Module):
    logit: jax.Array
    chance_of: object = eqx.field(static=True)
    reward: object = eqx.field(static=True, default=(0, 1))

    def pomdp(self):
        heads = self.chance_of(self.logit)
        return om.POMDP.from_probs([1], [[[1]]], [[1 - heads, heads]], reward=self.reward)


@pytest.mark.parametrize(
    ("chance_of", "message"),
    [
        (lambda logit: 1 / (1 + np.exp(-logit)), "fails under jit"),
        (lambda logit: 0.5 + logit, "no valid model"),
        (lambda logit: jax.nn.sigmoid(logit + next(CALLS) % 3), "another model under jit"),
        (
            lambda logit: jax.nn.sigmoid(logit + jax.lax.stop_gradient(logit)),
            "differs from finite differences",
        ),
    ],
)
def test_a_fault_is_named(chance_of, message):
    with pytest.raises(om.InputError, match=message):
        om.check_model(Coin(jnp.zeros(()), chance_of), horizon=2, key=KEY)


def test_a_class_without_rewards_is_named():
    with pytest.raises(om.InputError, match="states no rewards"):
        om.check_model(Coin(jnp.zeros(()), jax.nn.sigmoid, None), horizon=2, key=KEY)
