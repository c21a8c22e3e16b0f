"""Rules that turn the chosen policy into the one played, by putting random actions in it.

An episode follows one row of a *dither*, drawn uniformly, which says where the policy is overruled.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from omle_jax.agents.settings import ANY_ACTION, Settings
from omle_jax.core.limits import check_size
from omle_jax.core.policy import Policy


class Dither(NamedTuple):
    probabilities: Float[np.ndarray, "rows H"]
    actions: Int[np.ndarray, "rows H"] | int = ANY_ACTION  # taken in the policy's place


Explorer = Callable[[Settings], Dither]


def as_chosen(settings: Settings) -> Dither:
    return Dither(np.zeros((1, settings.horizon)))


def at_every_step(settings: Settings) -> Dither:
    return Dither(np.full((1, settings.horizon), settings.epsilon))


def after_each_prefix(settings: Settings) -> Dither:
    """Multi-step OMLE: uniform actions after any prefix that leaves room for m - 1 of them."""
    if settings.core_actions is not None:
        return by_core_tests(settings) if settings.core_actions else as_chosen(settings)
    if settings.m == 1:
        return as_chosen(settings)
    return Dither(1 - np.tri(settings.horizon - settings.m + 2, settings.horizon, k=-1))


def by_core_tests(settings: Settings) -> Dither:
    """After any prefix, one uniform action and then those of a core test. The policy then goes on."""
    horizon, tests = settings.horizon, settings.core_actions or ()
    check_size("the exploration", horizon, len(tests), horizon)
    probabilities, actions = (
        np.zeros((horizon, len(tests), horizon)),
        np.full((horizon, len(tests), horizon), ANY_ACTION),
    )
    for prefix, number in np.ndindex(horizon, len(tests)):
        forced = (ANY_ACTION, *tests[number])[: horizon - prefix]
        place = prefix, number, slice(prefix, prefix + len(forced))
        probabilities[place], actions[place] = 1, forced
    return Dither(probabilities.reshape(-1, horizon), actions.reshape(-1, horizon))


def around_each_step(settings: Settings) -> Dither:
    """OOM-UCB: row t forces the action into step t and the action out of it."""
    return Dither(np.eye(settings.horizon) + np.eye(settings.horizon, k=-1))


def explored(policy: Policy, dither: Dither) -> Policy:
    if not dither.probabilities.any():
        return policy
    check_size("the exploring policy", len(dither.probabilities), *policy.successors.shape)
    return Policy.mixture(
        [dataclasses.replace(policy, action_probs=each) for each in dithered(policy, dither)]
    )


def row_chances(
    policy: Policy, dither: Dither, observations: np.ndarray, actions: np.ndarray
) -> Float[np.ndarray, "N rows"]:
    """The probability that each episode followed each row, given its actions. Zeros if it followed none."""
    probs, successors = dithered(policy, dither), np.asarray(policy.successors)
    slots = np.minimum(observations, successors.shape[-1] - 1)
    nodes, probabilities = np.asarray(policy.entries)[0, slots[:, 0]], np.ones((len(probs), len(actions)))
    for t, action in enumerate(actions.T):
        probabilities *= np.where(action < 0, 1, probs[:, t, nodes, action])
        probabilities /= np.maximum(probabilities.sum(0), np.finfo(float).tiny)
        nodes = successors[t, nodes, action, slots[:, t + 1]]
    return probabilities.T


def dithered(policy: Policy, dither: Dither) -> Float[np.ndarray, "rows H N A"]:
    own, probability = np.asarray(policy.action_probs), dither.probabilities[..., None, None]
    forced = np.asarray(dither.actions)[..., None, None]
    instead = np.where(forced == ANY_ACTION, 1 / policy.actions, forced == np.arange(policy.actions))
    return ((1 - probability) * own + probability * instead).astype(own.dtype)
