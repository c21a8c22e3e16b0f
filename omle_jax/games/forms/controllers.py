"""Policy graphs on the host, in a layout in which those of several players multiply and add."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from omle_jax.core.errors import InputError
from omle_jax.core.limits import check_size
from omle_jax.core.matching import policy_in
from omle_jax.core.policy import Policy, check_policy, game_horizon
from omle_jax.core.spec import Spec
from omle_jax.games.forms.policies import JointPolicy
from omle_jax.games.forms.seats import Seat


class Controller(NamedTuple):
    """In a game only o_0 can be missing, for which `opening` has a last row."""

    opening: Float[np.ndarray, "O+1 N"]  # the probability of each first node, given o_0
    probs: Float[np.ndarray, "H N A"]
    successors: Int[np.ndarray, "H N A O"]

    @property
    def width(self) -> int:
        return self.opening.shape[1]

    def widened(self, width: int) -> "Controller":
        """With further nodes, which nothing leads to."""
        spare, nodes = width - self.width, np.arange(width) % self.width
        return Controller(
            np.pad(self.opening, ((0, 0), (0, spare))), self.probs[:, nodes], self.successors[:, nodes]
        )


def minimal(opening: np.ndarray, probs: Iterable[np.ndarray], successors: Iterable[np.ndarray]) -> Controller:
    """The controller of these layers, which may differ in width, with no node unreachable or repeated.

    An action that a node never takes leads where its likeliest does.
    """
    reached, layers = np.flatnonzero(opening.any(0)), []
    opening = opening[:, reached]
    for probabilities, following in zip(probs, successors, strict=True):
        probabilities, following = probabilities[reached], following[reached]
        likeliest = following[np.arange(len(reached)), probabilities.argmax(1), None]
        following = np.where(probabilities[..., None] > 0, following, likeliest)
        reached, renumbered = np.unique(following, return_inverse=True)
        layers.append((probabilities, renumbered.reshape(following.shape)))
    merged, same = [], np.zeros(len(reached), int)
    for probabilities, following in reversed(layers):
        following = same[following]
        rows = np.hstack([probabilities, following.reshape(len(probabilities), -1)])
        _, kept, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        merged.append((probabilities[kept], following[kept]))
    nodes = np.arange(max(len(probabilities) for probabilities, _ in merged))
    stacked = (
        np.stack([part[nodes % len(part)] for part in parts]) for parts in zip(*merged[::-1], strict=True)
    )
    return Controller(opening @ (same[:, None] == nodes), *stacked)


def product(controllers: Sequence[Controller], horizon: int) -> Controller:
    """Several players as one, with joint actions and observations. Each part still reads only its own."""

    def of_two(one: Controller, other: Controller) -> Controller:
        sizes = zip(one.successors.shape[1:], other.successors.shape[1:], strict=True)
        shape = horizon, *(a * b for a, b in sizes)
        check_size("the players' policies together", *shape)
        shown, missing = (np.kron(one.opening[rows], other.opening[rows]) for rows in np.s_[:-1, -1:])
        probs = one.probs[:, :, None, :, None] * other.probs[:, None, :, None]
        following = (
            one.successors[:, :, None, :, None, :, None] * other.width
            + other.successors[:, None, :, None, :, None]
        )
        return Controller(np.vstack([shown, missing]), probs.reshape(shape[:3]), following.reshape(shape))

    nobody = Controller(np.ones((2, 1)), np.ones((horizon, 1, 1)), np.zeros((horizon, 1, 1, 1), int))
    return reduce(of_two, controllers, nobody)


def mixed(controllers: Sequence[Controller], weights: np.ndarray) -> Controller:
    offsets = np.cumsum([0, *(each.width for each in controllers[:-1])])
    return minimal(
        np.hstack([each.opening * weight for each, weight in zip(controllers, weights, strict=True)]),
        np.concatenate([each.probs for each in controllers], axis=1),
        np.concatenate([each.successors + at for each, at in zip(controllers, offsets, strict=True)], axis=1),
    )


def of_the_others(joint: JointPolicy, player: int) -> Controller:
    """All the players but one as a single controller, from a joint policy of controllers."""
    horizon, profiles = len(joint.pools[player][0].probs), joint.replacing(player, None).profiles
    profiles, group = np.unique(profiles, axis=0, return_inverse=True)
    others = ([each for at, each in enumerate(joint.members(row)) if at != player] for row in profiles)
    return mixed([product(each, horizon) for each in others], np.bincount(group, joint.weights))


@dataclass(frozen=True)
class Controllers:
    """A player's controllers in a POMG, and the `Policy` that each is to a user."""

    seat: Seat
    horizon: int
    discount: float

    def uniform(self) -> Controller:
        shape, slots = (self.horizon, 1, self.seat.actions), self.seat.observations
        return Controller(
            np.ones((slots + 1, 1)), np.full(shape, 1 / shape[2]), np.zeros((*shape, slots), int)
        )

    def key(self, controller: Controller) -> bytes:
        return b"".join(part.round(9).tobytes() for part in controller)

    def policy(self, controller: Controller, labelled: bool = True) -> Policy:
        """For a controller that o_0 alone starts. A later observation that is missing counts as the first."""
        following = np.concatenate([controller.successors, controller.successors[..., :1]], axis=-1)
        entries = controller.opening.argmax(1)[None].astype(np.int32)
        on_host: Any = controller.probs, following.astype(np.int32), entries, np.ones(1)
        policy = Policy(*on_host, discount=self.discount)
        return policy.named(self.seat.names) if labelled else policy

    def strategy(self, policy: Policy) -> Controller:
        seat = self.seat
        discount = check_policy(policy, seat.names).discount_or(self.discount)
        if (game_horizon(policy), discount) != (self.horizon, self.discount):
            raise InputError(
                f"every player's policy needs the horizon {self.horizon} and the discount {self.discount:g},"
                f" not {policy.horizon} and {discount:g}"
            )
        with jax.ensure_compile_time_eval():
            own = jax.device_get(policy_in(jax.device_get(policy), Spec(*seat.sizes, names=seat.names)))
        probs, shares = (np.asarray(each, float) for each in (own.action_probs, own.entry_probs))
        opening = np.einsum(
            "m,mon->on", shares / shares.sum(), own.entries[..., None] == np.arange(probs.shape[1])
        )
        return minimal(opening, probs / probs.sum(-1, keepdims=True), own.successors[..., :-1].astype(int))
