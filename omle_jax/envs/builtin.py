"""The benchmark worlds, each as the POMDP that it is.

They trace in their keys and real numbers. Draws have 32 bits, so a key gives one world in either precision.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from omle_jax.core.errors import InputError, array_module, check_count, check_key, check_traceable, is_traced
from omle_jax.core.limits import MAX_HORIZON, check_size
from omle_jax.core.tracing import unflattened
from omle_jax.core.types import AnyArray
from omle_jax.inference import linalg
from omle_jax.models.gaussian_pomdp import GaussianPOMDP
from omle_jax.models.pomdp import POMDP

RIVERSWIM_HORIZON = 39
TIGER_HORIZON, TIGER_DISCOUNT = 9, 0.99
_BLENDS = 200


def lock(length: int, actions: int, alpha: ArrayLike, key: PRNGKeyArray) -> POMDP:
    """A combination lock (Liu et al. 2022, arXiv:2204.08967): only a secret code keeps the state good.

    Args:
        length: the digits of the code, which is the horizon. Ending good pays 1.
        actions: the values of a digit.
        alpha: the probability that the state shows, which is σ_S. It always shows after the last action.
        key: draws the code.
    """
    code = _code(length, actions, key)
    return lock_of(code, actions, check_traceable("alpha", alpha, 0, 1) * np.ones(len(code)))


def multistep_lock(length: int, actions: int, every: int, key: PRNGKeyArray) -> POMDP:
    """A `lock` whose state shows at the start, after each `every` actions and at the end, and never between.

    It is revealing with σ_S ≥ 1 in `every` steps, and in no fewer.
    """
    code = _code(length, actions, key)
    return lock_of(code, actions, np.arange(len(code)) % check_count("every", every) == 0)


def gaussian_lock(length: int, actions: int, noise: ArrayLike, key: PRNGKeyArray) -> GaussianPOMDP:
    """A `lock` that shows +1 while good and -1 once bad, plus normal noise of deviation `noise`."""
    transition = _lock_transition(_code(length, actions, key), actions)
    return GaussianPOMDP.from_probs(
        (1, 0),
        transition,
        [[1], [-1]],
        check_traceable("noise", noise, 1e-6, 1e6) ** 2 * np.ones((2, 1)),
        state_reward=transition[..., 0] * (np.arange(length) == length - 1)[:, None, None],
        stationary=False,
        state_names=("good", "bad"),
    )


def lock_of(code: Int[ArrayLike, " H"], actions: int, shown: Float[ArrayLike, " H"]) -> POMDP:
    """The lock with this code. `shown` is the probability that the state shows before each action."""
    transition = _lock_transition(code, actions)
    visible = array_module(shown).append(shown, 1.0)[:, None, None]
    reward = np.zeros((len(visible), 3))
    reward[-1, 0] = 1
    return POMDP.from_probs(
        start=(1, 0),
        transition=transition,
        emission=visible * np.eye(2, 3) + (1 - visible) * np.array([0, 0, 1]),
        reward=reward,
        stationary=False,
        state_names=("good", "bad"),
        observation_names=("good", "bad", "blank"),
    )


def _code(length: int, actions: int, key: PRNGKeyArray) -> Int[Array, " H"]:
    length, actions = check_count("length", length, 1, MAX_HORIZON), check_count("actions", actions)
    check_size("the transition table", length, actions, 2, 2)
    return _digits(check_key(key), length, actions)


@jax.jit(static_argnums=(1, 2))
def _digits(key: PRNGKeyArray, length: int, base: int) -> Int[Array, " H"]:
    # This compiles faster than randint, and its bias is at most base / 2³².
    return (jax.random.bits(key, (length,), jnp.uint32) % base).astype(jnp.int32)


def _lock_transition(code: Int[ArrayLike, " H"], actions: int) -> Float[Array, "H A 2 2"]:
    xp = array_module(code)
    is_right = xp.asarray(code)[:, None, None, None] == np.arange(actions)[:, None, None]
    return xp.where(is_right, np.eye(2), np.array([0.0, 1.0]))


def riverswim() -> POMDP:
    """RiverSwim (Strehl and Littman 2008) of six states, seen through noise. The far bank pays most."""
    left = np.eye(6, k=-1)
    left[0, 0] = 1
    right = 0.05 * np.eye(6, k=-1) + 0.6 * np.eye(6) + 0.35 * np.eye(6, k=1)
    right[0, 1] = right[5, 4] = 0.4
    emission = [
        [1.0, 0, 0, 0, 0, 0],
        [0, 0.6, 0.4, 0, 0, 0],
        [0, 0.2, 0.6, 0.2, 0, 0],
        [0, 0, 0.2, 0.6, 0.2, 0],
        [0, 0, 0, 0.4, 0.6, 0],
        [0, 0, 0, 0, 0, 1.0],
    ]
    return POMDP.from_probs(
        start=np.eye(6)[0],
        transition=[left, right],
        emission=emission,
        reward=[0.005, 0, 0, 0, 0, 1],
        action_names=("left", "right"),
    )


def tmaze(length: int) -> POMDP:
    """The passive T-maze of Ni et al. 2023, to be played for `length` + 1 actions. Its optimum is 1.

    The first observation is a cue, and `length` steps forward lead to a junction, where the cued arm pays 1.
    Any other step that is not forward costs 1 / `length`.
    """
    length = check_count("length", length, 1, MAX_HORIZON - 1)
    arms, places = ("up", "down"), ("cue", *range(length + 1))
    check_size("the transition table", 4, states := 2 * len(places) + 1, states)
    arrivals, shown = np.full((4, states), states - 1), np.full(states, 4)
    paid = np.zeros((4, states))
    for cue, first in enumerate((0, len(places))):
        cells, own = np.r_[0, 0 : length + 1], slice(first, first + len(places))
        arrivals[:, own] = first + 1 + np.clip(cells + np.array([[1], [-1], [0], [0]]), 0, length)
        shown[own], paid[1:, own] = [cue, *[2] * length, 3], -1 / length
        junction = own.stop - 1
        arrivals[2:, junction], paid[2:, junction] = states - 1, np.eye(2)[cue]
    return POMDP.from_probs(
        start=(shown < 2) / 2,
        transition=np.eye(states)[arrivals],
        emission=np.eye(5)[shown],
        state_reward=paid,
        state_names=(*(f"{arm}-{place}" for arm in arms for place in places), "arm"),
        action_names=("forward", "back", *arms),
        observation_names=("cue-up", "cue-down", "corridor", "junction", "arm"),
    )


class Tiger(eqx.Module):
    """`tiger` with one unknown: theta, which lies between 0.1 and 0.5."""

    logit: Float[Array, ""] = eqx.field(default_factory=lambda: jnp.zeros(()))

    @property
    def theta(self) -> Float[Array, ""]:
        return 0.1 + 0.4 * jax.nn.sigmoid(self.logit)

    def pomdp(self) -> POMDP:
        return tiger(self.theta)


def tiger(theta: ArrayLike) -> POMDP:
    """The tiger of Kaelbling, Littman and Cassandra 1998. A hint is right with probability 0.5 + `theta`."""
    edge = check_traceable("theta", theta, 0, 0.5)
    left, right, rich, eaten = np.eye(4)
    heard, misheard = 0.5 + edge, 0.5 - edge
    return POMDP.from_probs(
        start=(left + right) / 2,
        transition=[[left, right, rich, eaten], [eaten, rich, rich, eaten], [rich, eaten, rich, eaten]],
        emission=[heard * left + misheard * right, misheard * left + heard * right, rich, eaten],
        state_reward=TIGER_DISCOUNT * np.array([[-1, -1, 0, 0], [-100, 10, 0, 0], [10, -100, 0, 0]]),
        state_names=("tiger-left", "tiger-right", "rich", "eaten"),
        action_names=("listen", "open-left", "open-right"),
        observation_names=("hear-left", "hear-right", "treasure", "tiger"),
    )


def random(states: int, actions: int, observations: int, alpha: ArrayLike, key: PRNGKeyArray) -> POMDP:
    """Flat Dirichlet tables of these sizes, and a reward from 0 to 1 for each observation.

    The emission is blended towards one observation for each state until σ_S is at least `alpha`.
    """
    *probs, reward = random_tables(states, actions, observations, alpha, key, (observations,))
    return POMDP.from_probs(*probs, reward=reward)


def random_tables(
    states: int, actions: int, observations: int, alpha: ArrayLike, key: PRNGKeyArray, paid: tuple[int, ...]
) -> list[Array]:
    """The start, the transition, the emission, and rewards of the shape `paid`."""
    states, actions = check_count("states", states), check_count("actions", actions)
    observations, least = check_count("observations", observations), check_traceable("alpha", alpha, 0, 1)
    check_size("the transition table", actions, states, states)
    check_size("the emission table", states, observations)
    if observations < states and not is_traced(least) and least > 0:
        raise InputError(
            f"alpha={least:g} cannot hold with {states} states and only {observations} observations:"
            f" use observations={states} or more, or alpha=0"
        )
    shapes = (states,), (actions, states, states), (states, observations), paid, (observations,)
    return _drawn_tables(check_key(key), least, shapes)


@jax.jit(static_argnums=2)
def _drawn_tables(key: PRNGKeyArray, alpha: Array, shapes: tuple[tuple[int, ...], ...]) -> list[AnyArray]:
    flat = jax.random.uniform(key, (sum(map(math.prod, shapes)),), jnp.float32, minval=2**-24)
    *rows, reward, order = unflattened(flat, shapes)
    start, transition, emission = (jnp.log(each) / jnp.log(each).sum(-1, keepdims=True) for each in rows)
    if len(order) >= len(start):
        emission = _revealing(emission, jnp.argsort(order)[: len(start)], alpha.astype(jnp.float32))
    return [table.astype(float) for table in (start, transition, emission, reward)]


def _revealing(emission: Float[Array, "S O"], own: Int[Array, " S"], alpha: Array) -> Float[Array, "S O"]:
    """The first blend towards each state's `own` observation whose σ_S reaches `alpha`."""

    def blend(step: Array) -> Array:
        share = jnp.where(step < _BLENDS, step / _BLENDS, 1)  # the compiled quotient may miss 1
        return (1 - share) * emission + share * (own[:, None] == jnp.arange(emission.shape[1]))

    def falls_short(step: Array) -> Array:
        return (step < _BLENDS) & (linalg.svdvals(blend(step))[-1] < alpha)

    return blend(jax.lax.while_loop(falls_short, lambda step: step + 1, jnp.float32(0)))
