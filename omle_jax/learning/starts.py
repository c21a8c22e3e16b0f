"""Where searches begin: fresh models, and changes to a fitted one."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from omle_jax.base.tables import EXACT, Distributions
from omle_jax.learning.problem import Problem


def newcomers(problem: Problem, counts: Distributions, size: int, key: PRNGKeyArray) -> Distributions:
    """`size` starts: half are split-and-merge moves of the fit with these `counts`, and half are fresh."""
    move_key, fresh_key = jax.random.split(key)
    moved = jax.vmap(lambda key: _split_and_merged(problem, counts, key))(jax.random.split(move_key, size // 2))
    drawn = fresh_models(problem, size - size // 2, fresh_key)
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), moved, drawn)


@eqx.filter_jit
def fresh_models(problem: Problem, size: int, key: PRNGKeyArray) -> Distributions:
    return jax.vmap(lambda key: _fresh(problem, key))(jax.random.split(key, size))


def _fresh(problem: Problem, key: PRNGKeyArray) -> Distributions:
    """A random model. In half of them each state leans to an observation of its own, as real ones often do."""
    noise_key, lean_key, order_key = jax.random.split(key, 3)
    template = problem.template
    probs = problem.normalised(_noise(noise_key, template.logits))
    order = jnp.argsort(jax.random.uniform(order_key, (template.observations,)))
    own = jax.nn.one_hot(order[jnp.arange(template.states) % template.observations], template.observations)
    lean = jnp.where(jax.random.bernoulli(lean_key), 4 * own, 0).astype(probs.emission.dtype)
    return problem.normalised(probs._replace(emission=probs.emission + lean))


def jittered(problem: Problem, counts: Distributions, thin: Array, noise: Array, key: PRNGKeyArray) -> Distributions:
    """The fit with `noise` random observations added to each row, and rows of under `thin` counts redrawn."""

    def rows(count: Array, draw: Array) -> Array:
        kept = jnp.where(count.sum(-1, keepdims=True) < thin, 0, count)
        return kept + noise * draw / draw.sum(-1, keepdims=True)

    return problem.normalised(jax.tree.map(rows, counts, _noise(key, counts)))


def _split_and_merged(problem: Problem, counts: Distributions, key: PRNGKeyArray) -> Distributions:
    """Merge two states that act alike, and use the one set free to split a busy state in two.

    EM cannot make this move: at a local maximum it typically has two states for one, and one for two.
    """
    pair_key, busy_key, noise_key, jitter_key = jax.random.split(key, 4)
    states = problem.template.states
    by_state = [jnp.moveaxis(n, -2, 0).reshape(states, -1) for n in jax.tree.leaves(counts[1:])]
    behaviour = jnp.concatenate(by_state, axis=1)
    visits = behaviour.sum(1) + 1e-6
    roots = jnp.sqrt(behaviour / visits[:, None])
    distance = jnp.maximum(1 - jnp.dot(roots, roots.T, precision=EXACT), 0)
    cost = distance / (1 / visits[:, None] + 1 / visits) + 1e-3 * visits.mean()
    pair = jax.random.categorical(pair_key, jnp.where(jnp.eye(states, dtype=bool), -jnp.inf, -2 * jnp.log(cost)).ravel())
    freed, kept = jax.nn.one_hot(jnp.stack(jnp.divmod(pair, states)), states, dtype=visits.dtype)
    merge = jnp.eye(states, dtype=visits.dtype) + jnp.outer(freed, kept - freed)
    busy = jax.nn.one_hot(jax.random.categorical(busy_key, jnp.log(visits @ merge)), states, dtype=visits.dtype)
    move = merge + jnp.outer(merge @ busy, freed - busy) / 2

    moved = jax.tree.map(lambda n: jnp.einsum("...sx,su->...ux", n, move), counts._replace(start=None))
    moved = moved._replace(start=counts.start @ move, transition=moved.transition @ move)
    # The two halves start as copies; noise on all that leads into or out of them lets EM tell them apart.
    halves = (busy + freed) > 0
    noise = _noise(noise_key, counts)
    touched = jax.tree.map(lambda _: halves[:, None], counts)._replace(start=halves, transition=halves[:, None] | halves)
    moved = jax.tree.map(lambda n, draw, where: jnp.where(where, n * draw, n), moved, noise, touched)
    return jittered(problem, moved, jnp.zeros(()), 0.02 * counts.transition.sum(-1).mean() + 0.1, jitter_key)


def _noise(key: PRNGKeyArray, like: Distributions) -> Distributions:
    """Exponential draws, which make each row a flat Dirichlet sample once it is normalised."""
    flat, unravel = ravel_pytree(like)
    return unravel(jax.random.exponential(key, flat.shape, flat.dtype))
