"""Random worlds of the structured classes, each as a member of its class."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.errors import check_count
from omle_jax.core.limits import check_size
from omle_jax.models.structured import FactoredMDP, LinearMDP, SparseBandit

_CONCENTRATION = 0.3  # of Dirichlet rows: far from even, so that actions matter
_MOST_FACTORS = 12
_LOG_ZERO = -30.0


def factored_mdp(factors: int, actions: int, key: PRNGKeyArray) -> FactoredMDP:
    """A ring of bits, each moved by itself and the one before. A step pays the share of them that are set."""
    factors, rng = check_count("factors", factors, 1, _MOST_FACTORS), generator(key)
    ring = [((at - 1) % factors, at) for at in range(factors)]
    set_bits = np.bitwise_count(np.arange(2**factors))
    even = FactoredMDP.of(ring, actions, start=np.full(2**factors, 0.5**factors), reward=set_bits / factors)
    return replace(even, logits=tuple(_logits(rng, *each.shape) for each in even.logits))


def linear_mdp(states: int, actions: int, features: int, key: PRNGKeyArray) -> LinearMDP:
    """Dirichlet features and kernel, and a reward from 0 to 1 for each state."""
    states, actions, features = map(
        check_count, ("states", "actions", "features"), (states, actions, features)
    )
    check_size("the transition table", actions, states, max(states, features))
    check_size("the kernel", features, features)
    rng = generator(key)
    phi, psi = (
        jax.nn.softmax(_logits(rng, *shape)) for shape in ((actions, states, features), (features, states))
    )
    even = LinearMDP.of(phi, psi, start=np.full(states, 1 / states), reward=rng.random(states))
    return replace(even, logits=_logits(rng, features, features))


def sparse_bandit(actions: int, features: int, sparsity: int, key: PRNGKeyArray) -> SparseBandit:
    """Arms with features from -1 to 1, of which `sparsity` matter, equally and with random signs."""
    check_size("the features", check_count("actions", actions), check_count("features", features))
    sparsity, rng = check_count("sparsity", sparsity, 1, features), generator(key)
    logits = np.full((2, features), _LOG_ZERO)
    logits[rng.integers(2, size=sparsity), rng.choice(features, sparsity, replace=False)] = -_LOG_ZERO
    return replace(
        SparseBandit.of(rng.uniform(-1, 1, (actions, features))), logits=jnp.asarray(logits, float)
    )


def _logits(rng: np.random.Generator, *shape: int) -> jax.Array:
    return jnp.asarray(np.log(rng.gamma(_CONCENTRATION, size=shape)).clip(_LOG_ZERO), float)
