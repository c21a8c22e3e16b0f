"""The benchmark worlds, each as the POMDP or the game that it is."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from omle_jax.core.draws import generator
from omle_jax.core.errors import InputError, check_count, check_key, check_number
from omle_jax.core.limits import MAX_HORIZON, MAX_PLAYERS, check_size
from omle_jax.games.forms.pomg import POMG
from omle_jax.models.gaussian_pomdp import GaussianPOMDP
from omle_jax.models.pomdp import POMDP

RIVERSWIM_HORIZON = 39
TIGER_HORIZON, TIGER_DISCOUNT = 9, 0.99


def lock(length: int, actions: int, alpha: float, key: PRNGKeyArray) -> POMDP:
    """A combination lock: the state stays good only on each step's digit of a secret code.

    The state shows with probability `alpha`, which is σ_S, and always after the last action. Ending good
    pays 1.
    """
    length = check_count("length", length, 1, MAX_HORIZON)
    return _lock(np.full(length, check_number("alpha", alpha, 0, 1)), actions, key)


def multistep_lock(length: int, actions: int, every: int, key: PRNGKeyArray) -> POMDP:
    """A lock whose state shows at the start, after each `every` actions and at the end, and never between.

    It is revealing with σ_S ≥ 1 in `every` steps, and in no fewer.
    """
    length = check_count("length", length, 1, MAX_HORIZON)
    return _lock(np.arange(length) % check_count("every", every) == 0, actions, key)


def gaussian_lock(length: int, actions: int, noise: float, key: PRNGKeyArray) -> GaussianPOMDP:
    """A lock that shows +1 while good and -1 once bad, plus normal noise. Ending good pays 1."""
    moves = np.asarray(lock(length, actions, 1, key).transition)
    paid = np.zeros(moves.shape[:-1])
    paid[-1] = moves[-1, ..., 0]
    variances = np.full((2, 1), check_number("noise", noise, 1e-6, 1e6) ** 2)
    return GaussianPOMDP.from_probs(
        (1, 0),
        moves,
        [[1], [-1]],
        variances,
        state_reward=paid,
        stationary=False,
        state_names=("good", "bad"),
    )


def _lock(shown_before: np.ndarray, actions: int, key: PRNGKeyArray) -> POMDP:
    """`shown_before` is the probability that the state shows before each action."""
    length, actions = len(shown_before), check_count("actions", actions)
    check_size("the transition table", length, actions, 2, 2)
    good, bad = 0, 1
    transition = np.zeros((length, actions, 2, 2))
    transition[..., bad] = 1
    transition[np.arange(length), generator(key).integers(actions, size=length), good] = (1, 0)
    shown = np.append(shown_before, 1.0)[:, None, None]
    reward = np.zeros((length + 1, 3))
    reward[-1, good] = 1
    return POMDP.from_probs(
        start=(1, 0),
        transition=transition,
        emission=shown * np.eye(2, 3) + (1 - shown) * np.array([0, 0, 1]),
        reward=reward,
        stationary=False,
        state_names=("good", "bad"),
        observation_names=("good", "bad", "blank"),
    )


def riverswim() -> POMDP:
    """Six states in a river, seen through noise. The near bank pays a little, and the far one much."""
    left = np.eye(6, k=-1)
    left[0, 0] = 1
    right = 0.05 * np.eye(6, k=-1) + 0.6 * np.eye(6) + 0.35 * np.eye(6, k=1)
    right[0, 1] = right[5, 4] = 0.4
    emission = [
        [1, 0, 0, 0, 0, 0],
        [0, 0.6, 0.4, 0, 0, 0],
        [0, 0.2, 0.6, 0.2, 0, 0],
        [0, 0, 0.2, 0.6, 0.2, 0],
        [0, 0, 0, 0.4, 0.6, 0],
        [0, 0, 0, 0, 0, 1],
    ]
    return POMDP.from_probs(
        start=np.eye(6)[0],
        transition=[left, right],
        emission=emission,
        reward=[0.005, 0, 0, 0, 0, 1],
        action_names=("left", "right"),
    )


def tiger(theta: float) -> POMDP:
    """A tiger behind one of two doors. A hint, right with probability 0.5 + `theta`, follows each listen."""
    return _tiger(np, check_number("theta", theta, 0, 0.5))


class Tiger(eqx.Module):
    """`tiger` with one unknown: theta, which lies between 0.1 and 0.5."""

    logit: Float[Array, ""] = eqx.field(default_factory=lambda: jnp.zeros(()))

    @property
    def theta(self) -> Float[Array, ""]:
        return 0.1 + 0.4 * jax.nn.sigmoid(self.logit)

    def pomdp(self) -> POMDP:
        return _tiger(jnp, self.theta)


def _tiger(xp: Any, theta: Any) -> POMDP:
    left, right, rich, eaten = np.eye(4)
    heard, misheard = 0.5 + theta, 0.5 - theta
    return POMDP.from_probs(
        start=(left + right) / 2,
        transition=[[left, right, rich, eaten], [eaten, rich, rich, eaten], [rich, eaten, rich, eaten]],
        emission=xp.stack([heard * left + misheard * right, misheard * left + heard * right, rich, eaten]),
        state_reward=TIGER_DISCOUNT * np.array([[-1, -1, 0, 0], [-100, 10, 0, 0], [10, -100, 0, 0]]),
        state_names=("tiger-left", "tiger-right", "rich", "eaten"),
        action_names=("listen", "open-left", "open-right"),
        observation_names=("hear-left", "hear-right", "treasure", "tiger"),
    )


def random(states: int, actions: int, observations: int, alpha: float, key: PRNGKeyArray) -> POMDP:
    """Flat Dirichlet tables, and a reward from 0 to 1 for each observation.

    The emission is blended towards one observation for each state until σ_S is at least `alpha`.
    """
    states, actions = check_count("states", states), check_count("actions", actions)
    observations, alpha = check_count("observations", observations), check_number("alpha", alpha, 0, 1)
    check_size("the transition table", actions, states, states)
    check_size("the emission table", states, observations)
    if alpha > 0 and observations < states:
        raise InputError(
            f"alpha={alpha:g} cannot hold with {states} states and only {observations} observations:"
            f" use observations={states} or more, or alpha=0"
        )
    rng = generator(key)
    drawn = emission = rng.dirichlet(np.ones(observations), states)
    if alpha > 0:
        own = rng.permutation(observations)[:states, None] == np.arange(observations)
        blends = ((1 - share) * drawn + share * own for share in np.linspace(0, 1, 201))
        emission = next((blend for blend in blends if np.linalg.svdvals(blend)[-1] >= alpha), own)
    return POMDP.from_probs(
        start=rng.dirichlet(np.ones(states)),
        transition=rng.dirichlet(np.ones(states), (actions, states)),
        emission=emission,
        reward=rng.random(observations),
    )


def random_game(
    players: int, states: int, actions: int, observations: int, alpha: float, key: PRNGKeyArray
) -> POMG:
    """A general-sum game whose joint actions and observations are those of a `random` world.

    Each player has a reward from 0 to 1 for each joint action and state.
    """
    players = check_count("players", players, 1, MAX_PLAYERS)
    each_acts, each_sees = (
        (check_count(name, count),) * players
        for name, count in (("actions", actions), ("observations", observations))
    )
    world_key, reward_key = jax.random.split(check_key(key))
    world = random(states, math.prod(each_acts), math.prod(each_sees), alpha, world_key)
    return POMG.from_probs(
        world.start,
        np.reshape(world.transition, (*each_acts, states, states)),
        np.reshape(world.emission, (states, *each_sees)),
        state_reward=generator(reward_key).random((players, *each_acts, states)),
    )


def dectiger() -> POMG:
    """Two listeners and one tiger (Nair and others, 2003). They do best to open the same door together."""
    listen, hears = 0, np.array([[0.85, 0.15], [0.15, 0.85]])
    transition, emission = np.full((3, 3, 2, 2), 0.5), np.full((3, 3, 2, 2, 2), 0.25)
    transition[listen, listen], emission[listen, listen] = np.eye(2), hears[:, :, None] * hears[:, None]
    tiger_left = np.array([[-2, -101, 9], [-101, -50, -100], [9, -100, 20]])
    reward = np.stack([tiger_left, tiger_left[[0, 2, 1]][:, [0, 2, 1]]], axis=-1)
    return POMG.from_probs(
        [0.5, 0.5],
        transition,
        emission,
        state_reward=[reward] * 2,
        state_names=("tiger-left", "tiger-right"),
        action_names=[("listen", "open-left", "open-right")] * 2,
        observation_names=[("hear-left", "hear-right")] * 2,
    )
